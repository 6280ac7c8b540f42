"""Operators that only move elements."""

from collections.abc import Sequence

import torch

from ..call import Call, fixed, operator_name, translates
from ..errors import ExportError
from ..graph import Tensor
from ..sizes import Size, bounds
from .conversions import convert
from .indexing import Start, gather, spaced, take
from .reductions import kept

INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}  # by their bytes


@translates("view", "reshape", "_unsafe_view", "flatten", "unflatten", "squeeze", "unsqueeze")
def reshape(call: Call, x: Tensor, *_: object) -> Tensor:
    return call.reshape(x if call.dtype == x.dtype else reinterpreted(call, x), call.dims())


def reinterpreted(call: Call, x: Tensor) -> Tensor:
    """The bits of `x` as the call's type. The first narrow element is lowest in a wide one."""
    if torch.bool in (x.dtype, call.dtype):
        raise ExportError("a view cannot change the type to or from bool")
    old, new = (INTEGERS[dtype.itemsize] for dtype in (x.dtype, call.dtype))
    bits, width = call.step("bitcast", x, dtype=old), 8 * min(old.itemsize, new.itemsize)
    if old.itemsize > new.itemsize:
        shifts = call.step("mul", call.positions(old.itemsize // new.itemsize), width)
        bits = call.step("shift_right", call.reshape(bits, [*x.dims, 1]), shifts)
    elif old.itemsize < new.itemsize:
        parts = call.reshape(bits, [*call.dims(), count := new.itemsize // old.itemsize])
        parts = call.step("bit_and", convert(call, parts, torch.int64), 2**width - 1)
        parts = call.step("shift_left", parts, call.step("mul", call.positions(count), width))
        bits = kept(call, "add", parts, [-1], torch.int64)
    return call.step("bitcast", convert(call, bits, new), dtype=call.dtype)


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
    parts: list[Tensor] = []
    start: Size = 0
    for index in range(len(call.node.meta["val"])):
        length = call.dims(index)[axis]
        parts.append(take(call, x, axis, start, length))
        start += length
    return parts


@translates("unbind")
def unbind(call: Call, x: Tensor, axis: int) -> list[Tensor]:
    count = fixed(x.dims[axis], "an unbound axis")
    return [call.reshape(take(call, x, axis, i, 1), call.dims()) for i in range(count)]


@translates("cat", takes_empty=True)
def concatenate(call: Call, parts: list[Tensor], axis: int) -> Tensor:
    parts = [convert(call, p, call.dtype) for p in parts if 0 not in p.dims]
    return call.emit("concatenate", "y", inputs=parts, axis=axis) if parts[1:] else parts[0]


@translates("stack")
def stack(call: Call, parts: list[Tensor], axis: int) -> Tensor:
    dims = call.dims()
    dims[axis] = 1
    return concatenate(call, [call.reshape(part, dims) for part in parts], axis)


@translates("pad")
def pad(call: Call, x: Tensor, sides: Sequence[int], mode: str, value: float | None) -> Tensor:
    if mode == "constant":
        return pad_with_constant(call, x, sides, value)
    for axis, before in zip(range(x.rank - 1, -1, -1), call.symbols.dims(sides[::2])):
        size, length = x.dims[axis], call.dims()[axis]
        if before == 0 and length == size:
            continue
        places, last = spaced(call, -before, length, 1), call.count(size - 1)
        if mode == "replicate":
            places = call.step("min", call.step("max", places, 0), last)
        elif mode == "reflect":
            beyond = call.step("abs", call.step("sub", call.step("abs", places), last))
            places = call.step("sub", last, beyond)
        elif all(bounds(side)[0] >= 0 for side in (before, length - size - before)):
            places = call.step("mod", call.step("add", places, call.count(size)), call.count(size))
        else:
            raise ExportError("circular padding cannot crop")
        x = gather(call, x, axis, places)
    return x


@translates(*(f"{mode}_pad{n}d" for mode in ("reflection", "replication") for n in (1, 2, 3)))
def pad_from_edges(call: Call, x: Tensor, sides: Sequence[int]) -> Tensor:
    mode = "reflect" if "reflection" in operator_name(call.node) else "replicate"
    return pad(call, x, sides, mode, None)


@translates("constant_pad_nd", takes_empty=True)
def pad_with_constant(call: Call, x: Tensor, sides: Sequence[Start], value: float | None) -> Tensor:
    """A negative side crops."""
    filler = convert(call, 0 if value is None else value, x.dtype)
    given = call.symbols.dims(sides) + [0] * (2 * x.rank - len(sides))
    pre, post = given[-2::-2], given[::-2]
    dims = [before + size + after for before, size, after in zip(pre, x.dims, post)]
    for axis, size in enumerate(x.dims):
        cuts = [call.symbols.extreme("max", -side[axis], 0) for side in (pre, post)]
        if bounds(left := size - cuts[0] - cuts[1])[1] <= 0:  # nothing of x remains
            return call.filled(filler, dims, x.dtype)
        if all(isinstance(cut, int) for cut in cuts):
            x = take(call, x, axis, cuts[0], left)
            pre[axis], post[axis] = pre[axis] + cuts[0], post[axis] + cuts[1]
    if all(side == 0 for side in pre + post):
        return x
    padding = {"pre_padding": pre, "post_padding": post}
    return call.emit("pad", "y", call.result(dims, x.dtype), x=x, value=filler, **padding)
