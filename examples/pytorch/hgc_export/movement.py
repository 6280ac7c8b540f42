"""Operators that only move elements."""

from collections.abc import Sequence

import torch

from .call import Call, fixed, product, translates
from .graph import ExportError, Size, Tensor


@translates("view", "reshape", "_unsafe_view", "flatten", "unflatten", "squeeze", "unsqueeze")
def reshape(call: Call, x: Tensor, *_: object) -> Tensor:
    if call.example().dtype != x.dtype:
        raise ExportError("a view cannot change the type")
    return call.reshape(x, call.dims())


@translates("permute")
def permute(call: Call, x: Tensor, order: Sequence[int]) -> Tensor:
    return call.permute(x, order)


@translates("transpose", "t", "mT")
def transpose(call: Call, x: Tensor, first: int = -2, second: int = -1) -> Tensor:
    return call.swap(x, first, second) if x.rank > 1 else x


@translates("expand", "expand_as", "broadcast_to")
def expand(call: Call, x: Tensor, *_: object) -> Tensor:
    return x if call.dims() == x.dims else call.spread("identity", x)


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
    call: Call, x: Tensor, count: object, axis: int | None = None, *_: object
) -> Tensor:
    if not isinstance(count, int):
        raise ExportError("the number of repeats must be one fixed integer")
    end = x.rank if axis is None else axis % x.rank + 1
    before, after = x.dims[:end], x.dims[end:]
    return repeated(call, x, [*before, 1, *after], [*before, count, *after])


def take(call: Call, x: Tensor, axis: int, start: int, length: Size, step: int = 1) -> Tensor:
    """`length` elements of one axis. A negative start counts from the end."""
    axis %= x.rank
    if length == x.dims[axis]:
        return x
    if start < 0:
        start = max(start + fixed(x.dims[axis], "an axis indexed from its end"), 0)
    end = length if not start and step == 1 else start + (fixed(length, "a slice") - 1) * step + 1
    return call.emit(
        "slice",
        "y",
        call.result([*x.dims[:axis], length, *x.dims[axis + 1 :]]),
        x=x,
        slices=[[start, end] if i == axis else None for i in range(x.rank)],
        slice_strides=[1] * axis + [step] if step != 1 else None,
    )


@translates("slice")
def slice_(
    call: Call, x: Tensor, axis: int, start: int | torch.SymInt | None, _end: object, step: int
) -> Tensor:
    first = fixed(call.size(0 if start is None else start), "a slice's start")
    return take(call, x, axis, first, call.dims()[axis], step)


@translates("narrow")
def narrow(call: Call, x: Tensor, axis: int, start: int, _length: object) -> Tensor:
    return take(call, x, axis, fixed(call.size(start), "a slice's start"), call.dims()[axis])


@translates("select")
def select(call: Call, x: Tensor, axis: int, index: int) -> Tensor:
    return call.reshape(take(call, x, axis, fixed(call.size(index), "an index"), 1), call.dims())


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
    parts = [part for part in parts if 0 not in part.dims]
    fixed(call.dims()[axis], "a concatenated axis")
    if len(parts) == 1 and parts[0].dtype == call.example().dtype:
        return parts[0]
    return call.emit("concatenate", "y", inputs=parts, axis=axis)


@translates("stack")
def stack(call: Call, parts: list[Tensor], axis: int) -> Tensor:
    dims = call.dims()
    dims[axis] = 1
    return call.emit("concatenate", "y", inputs=[call.reshape(p, dims) for p in parts], axis=axis)


@translates("pad")
def pad(call: Call, x: Tensor, sides: Sequence[int], mode: str, value: float | None) -> Tensor:
    if mode != "constant" or min(sides) < 0:
        raise ExportError("only adding a constant is supported")
    for i, (before, after) in enumerate(zip(sides[::2], sides[1::2])):
        axis = x.rank - 1 - i
        if not before and not after:
            continue
        total = before + fixed(x.dims[axis], "a padded axis") + after
        first, last, whole = (
            [*x.dims[:axis], size, *x.dims[axis + 1 :]] for size in (before, after, total)
        )
        parts = [call.spread("identity", value or 0, first)] if before else []
        parts += [x, call.spread("identity", value or 0, last)] if after else [x]
        x = call.emit("concatenate", "y", call.result(whole), inputs=parts, axis=axis)
    return x


@translates("embedding")
def embedding(call: Call, table: Tensor, indices: Tensor, *_: object) -> Tensor:
    return gather(call, table, 0, indices)


@translates("index_select")
def index_select(call: Call, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    return gather(call, x, axis % x.rank, indices)


def flat_index(call: Call, indices: Sequence[Tensor], sizes: Sequence[Size]) -> Tensor:
    """The row-major position that these indices, broadcast together, have among those sizes."""
    rank = max(index.rank for index in indices)
    columns = zip(*([*[1] * (rank - index.rank), *index.dims] for index in indices))
    dims = [next((size for size in column if size != 1), 1) for column in columns]
    flat = indices[0]
    for index, size in zip(indices[1:], sizes[1:]):
        row = call.pointwise(
            "mul", flat, call.count(size), result=call.result(flat.dims, torch.int64)
        )
        flat = call.pointwise("add", row, index, result=call.result(dims, torch.int64))
        flat.declares_dims = True
    return flat


def from_start(call: Call, index: Tensor, size: Size) -> Tensor:
    """PyTorch counts a negative index from the end."""
    negative, wrapped, result = (
        call.result(index.dims, t) for t in (torch.bool, *[torch.int64] * 2)
    )
    call.pointwise("cmp_lt", index, 0, result=negative)
    call.pointwise("add", index, call.count(size), result=wrapped)
    return call.pointwise("binary_select", wrapped, index, negative, result=result)


@translates("index")
def index(call: Call, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    given = {axis: tensor for axis, tensor in enumerate(indices) if tensor is not None}
    start, end = min(given), max(given) + 1
    if len(given) != end - start or any(tensor.dtype == torch.bool for tensor in given.values()):
        raise ExportError("only indexing neighbouring axes by integers is supported")
    places = [from_start(call, tensor, x.dims[axis]) for axis, tensor in given.items()]
    merged = call.reshape(x, [*x.dims[:start], product(x.dims[start:end]), *x.dims[end:]])
    return gather(call, merged, start, flat_index(call, places, x.dims[start:end]))


@translates("gather")
def gather_elements(call: Call, x: Tensor, axis: int, indices: Tensor, _sparse: bool) -> Tensor:
    axes = [i for i in range(x.rank) if i == axis % x.rank or x.dims[i] != 1]
    places = [
        indices
        if i == axis % x.rank
        else call.pointwise("gen_index", indices, result=call.result(dtype=torch.int64), axis=i)
        for i in axes
    ]
    flat = flat_index(call, places, [x.dims[i] for i in axes])
    return gather(call, call.reshape(x, [product(x.dims)]), 0, flat)


def gather(call: Call, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    dims = [*x.dims[:axis], *(indices.dims or [1]), *x.dims[axis + 1 :]]
    taken = call.emit("gather", "y", call.result(dims), x=x, indices=indices, axis=axis)
    return call.reshape(taken, call.dims())
