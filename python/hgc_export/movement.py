"""Operators that only move elements."""

from collections.abc import Sequence

import torch

from .call import Call, fixed, translates
from .conversions import convert
from .graph import ExportError, Size, Tensor
from .indexing import take


@translates("view", "reshape", "_unsafe_view", "flatten", "unflatten", "squeeze", "unsqueeze")
def reshape(call: Call, x: Tensor, *_: object) -> Tensor:
    if call.dtype != x.dtype:
        raise ExportError("a view cannot change the type")
    return call.reshape(x, call.dims())


@translates("permute")
def permute(call: Call, x: Tensor, order: Sequence[int]) -> Tensor:
    return call.permute(x, order)


@translates("transpose", "t", "mT")
def transpose(call: Call, x: Tensor, first: int = -2, second: int = -1) -> Tensor:
    return call.swap(x, first, second)


@translates("expand", "expand_as", "broadcast_to")
def expand(call: Call, x: Tensor, *_: object) -> Tensor:
    return call.expand(x, call.dims())


def repeated(call: Call, x: Tensor, narrow: list[Size], wide: list[Size]) -> Tensor:
    """Gives `x` the dims `narrow`, spreads their 1s to `wide`, and takes the result's shape."""
    return call.reshape(call.spread("identity", call.reshape(x, narrow), wide), call.dims())


@translates("repeat")
def repeat(call: Call, x: Tensor, counts: Sequence[int | torch.SymInt]) -> Tensor:
    narrow: list[Size] = []
    wide: list[Size] = []
    for count, size in zip(map(call.size, counts), [1] * (len(counts) - x.rank) + x.dims):
        narrow += [1] * (count != 1) + [size]
        wide += [count] * (count != 1) + [size]
    return repeated(call, x, narrow, wide)


@translates("repeat_interleave")
def repeat_interleave(
    call: Call, x: Tensor, count: object = None, axis: int | None = None, *_: object
) -> Tensor:
    if not isinstance(count, int) or call.node.target == torch.ops.aten.repeat_interleave.Tensor:
        raise ExportError("the number of repeats must be one fixed integer")
    end = x.rank if axis is None or not x.rank else axis % x.rank + 1
    before, after = x.dims[:end], x.dims[end:]
    return repeated(call, x, [*before, 1, *after], [*before, count, *after])


@translates("split", "split_with_sizes", "chunk")
def split(call: Call, x: Tensor, _sizes: object, axis: int) -> list[Tensor]:
    parts, start = [], 0
    for index in range(len(call.node.meta["val"])):
        length = fixed(call.dims(index)[axis], "a split axis")
        parts.append(take(call, x, axis, start, length))
        start += length
    return parts


@translates("unbind")
def unbind(call: Call, x: Tensor, axis: int) -> list[Tensor]:
    count = fixed(x.dims[axis], "an unbound axis")
    return [call.reshape(take(call, x, axis, i, 1), call.dims()) for i in range(count)]


@translates("cat")
def concatenate(call: Call, parts: list[Tensor], axis: int) -> Tensor:
    parts = [convert(call, p, call.dtype) for p in parts if 0 not in p.dims]
    fixed(call.dims()[axis], "a concatenated axis")
    return call.emit("concatenate", "y", inputs=parts, axis=axis) if parts[1:] else parts[0]


@translates("stack")
def stack(call: Call, parts: list[Tensor], axis: int) -> Tensor:
    dims = call.dims()
    dims[axis] = 1
    return concatenate(call, [call.reshape(part, dims) for part in parts], axis)


@translates("pad")
def pad(call: Call, x: Tensor, sides: Sequence[int], mode: str, value: float | None) -> Tensor:
    if mode != "constant":
        raise ExportError(f"this {mode} padding is not supported")
    return pad_with_constant(call, x, sides, value)


@translates("constant_pad_nd")
def pad_with_constant(call: Call, x: Tensor, sides: Sequence[int], value: float | None) -> Tensor:
    filler = convert(call, 0 if value is None else value, x.dtype)
    pre, post, dims = [0] * x.rank, [0] * x.rank, list(x.dims)
    for i, (before, after) in enumerate(zip(sides[::2], sides[1::2])):
        axis = x.rank - 1 - i
        before, after = (fixed(call.size(side), "padding") for side in (before, after))
        if not before and not after:
            continue
        dims[axis] = total = before + fixed(x.dims[axis], "a padded axis") + after
        pre[axis], post[axis] = max(before, 0), max(after, 0)
        if (left := total - pre[axis] - post[axis]) <= 0:  # nothing of x remains
            return call.spread("identity", filler)
        x = take(call, x, axis, max(-before, 0), left)
    if x.dims == dims:
        return x
    padding = {"pre_padding": pre, "post_padding": post}
    return call.emit("pad", "y", call.result(dims), x=x, value=filler, **padding)
