"""Reading and writing parts of a tensor."""

from collections.abc import Sequence

import torch

from .call import Call, fixed, product, translates
from .conversions import convert, finish
from .graph import ExportError, Size, Tensor

Start = int | torch.SymInt


def take(call: Call, x: Tensor, axis: int, start: Start, length: Size, step: int = 1) -> Tensor:
    """`length` elements of one axis. A negative start counts from the end."""
    axis %= x.rank
    size = x.dims[axis]
    if length == size:
        return x
    if isinstance(start, int) and isinstance(size, int) and start < 0:
        start = max(start + size, 0)
    if isinstance(start, int) and isinstance(length, int):
        needed = -start if start < 0 else start + (length - 1) * step + 1
        if needed > call.least(size):  # tracing takes every dynamic size for 2 or more
            raise ExportError(f"it needs {size} to be at least {needed}; raise the range's min")
    is_prefix = isinstance(start, int) and start == 0 and step == 1
    if not isinstance(start, int) or start < 0 or (isinstance(length, str) and not is_prefix):
        # A slice node's start is fixed, and only a prefix may have a dynamic length.
        first = start if isinstance(start, int) else call.number(start.node.expr)
        places = call.step("add", call.step("mul", call.positions(length), step), first)
        return gather(call, x, axis, from_start(call, places, size))
    end = length if is_prefix else start + (int(length) - 1) * step + 1
    return call.emit(
        "slice",
        "y",
        call.result([*x.dims[:axis], length, *x.dims[axis + 1 :]], x.dtype),
        x=x,
        slices=[[start, end] if i == axis else None for i in range(x.rank)],
        slice_strides=[1] * axis + [step] if step != 1 else None,
    )


@translates("slice")
def slice_(
    call: Call, x: Tensor, axis: int, start: Start | None, _end: object, step: int
) -> Tensor:
    return take(call, x, axis, 0 if start is None else start, call.dims()[axis], step)


@translates("narrow")
def narrow(call: Call, x: Tensor, axis: int, start: Start, _length: object) -> Tensor:
    return take(call, x, axis, start, call.dims()[axis])


@translates("select")
def select(call: Call, x: Tensor, axis: int, index: Start) -> Tensor:
    return call.reshape(take(call, x, axis, index, 1), call.dims())


@translates("flip")
def flip(call: Call, x: Tensor, axes: Sequence[int]) -> Tensor:
    for axis in axes if x.rank else ():
        size = x.dims[axis]
        places = call.step("sub", call.count(size), call.step("add", call.positions(size), 1))
        x = gather(call, x, axis % x.rank, places)
    return x


@translates("diff")
def difference(
    call: Call, x: Tensor, order: int, axis: int, before: Tensor | None, after: Tensor | None
) -> Tensor:
    """Joining `before` to `x` would make a size that is no product, if that of `x` is dynamic."""
    is_one_before = before and before.dims[axis] == 1 and before.dtype == x.dtype != torch.bool
    if order != 1 or after or not before or not is_one_before:
        raise ExportError("on a dynamic axis, only a first difference with one value prepended")
    axis %= x.rank
    places = call.step("max", call.step("sub", call.positions(x.dims[axis]), 1), 0)
    is_later = call.step("cmp_gt", call.positions(x.dims[axis], x.rank - 1 - axis), 0)
    previous = call.pointwise("binary_select", gather(call, x, axis, places), before, is_later)
    return finish(call, "sub", x, previous)


@translates("slice_scatter")
def write_slice(
    call: Call, x: Tensor, part: Tensor, axis: int, start: int | None, _end: object, step: int
) -> Tensor:
    """What `x[start:end:step] = part` leaves."""
    axis %= x.rank
    part = convert(call, part, x.dtype)
    if part.dims == x.dims:
        return part
    first = fixed(call.size(0 if start is None else start), "the start of a written slice")
    last = fixed(part.dims[axis], "the length of a written slice") - 1
    if first < 0 and isinstance(size := x.dims[axis], int):
        first = max(first, -size)
    origin = call.step("add", call.positions(1), first)
    origin = from_start(call, origin, x.dims[axis]) if first < 0 else origin
    offsets = call.step("sub", call.positions(x.dims[axis]), origin)
    places = call.step("min", call.step("max", call.step("div", offsets, step), 0), last)
    is_written = call.step("cmp_eq", call.step("mul", places, step), offsets)
    is_written = call.reshape(is_written, is_written.dims + [1] * (x.rank - 1 - axis))
    return call.pointwise("binary_select", gather(call, part, axis, places), x, is_written)


@translates("select_scatter")
def write_one(call: Call, x: Tensor, part: Tensor, axis: int, index: int) -> Tensor:
    dims = list(x.dims)
    dims[axis] = 1
    return write_slice(call, x, call.reshape(part, dims), axis, index, None, 1)


@translates("index_put")
def write_masked(
    call: Call, x: Tensor, indices: list[Tensor | None], value: Tensor, accumulates: bool
) -> Tensor:
    mask = indices[0] if len(indices) == 1 else None
    if not mask or mask.dtype != torch.bool or product(value.dims) != 1 or accumulates:
        raise ExportError("only writing one value through a boolean mask is supported")
    mask = call.reshape(mask, mask.dims + [1] * (x.rank - mask.rank))
    return call.pointwise("binary_select", convert(call, call.reshape(value, []), x.dtype), x, mask)


@translates("embedding")
def embedding(call: Call, table: Tensor, indices: Tensor, *_: object) -> Tensor:
    return gather(call, table, 0, indices)


@translates("index_select")
def index_select(call: Call, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    x = call.padded(x, 1)
    return call.reshape(gather(call, x, axis % x.rank, indices), call.dims())


def flat_index(call: Call, indices: Sequence[Tensor], sizes: Sequence[Size]) -> Tensor:
    """The row-major position that these indices, broadcast together, have among those sizes.

    It is -1 if any is out of range, so that the launch faults and reads no other row.
    """
    if len(indices) == 1:
        return indices[0]
    flat = indices[0]
    for index, size in zip(indices[1:], sizes[1:]):
        flat = call.step("add", call.step("mul", flat, call.count(size), dtype=torch.int64), index)
    for index, size in zip(indices, sizes):
        above, below = call.step("cmp_ge", index, 0), call.step("cmp_lt", index, call.count(size))
        flat = call.step("binary_select", flat, -1, call.step("logical_and", above, below))
    return flat


def from_start(call: Call, index: Tensor, size: Size) -> Tensor:
    """PyTorch counts a negative index from the end."""
    wrapped = call.step("add", index, call.count(size), dtype=torch.int64)
    return call.step("binary_select", wrapped, index, call.step("cmp_lt", index, 0))


@translates("index", "_unsafe_index")
def index(call: Call, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    given = {axis: tensor for axis, tensor in enumerate(indices) if tensor is not None}
    if any(tensor.dtype in (torch.bool, torch.uint8) for tensor in given.values()):
        raise ExportError("indexing by a mask gives a size that depends on its values")
    start = min(given)
    if len(given) != max(given) + 1 - start:  # PyTorch then puts the indices' axes first
        x, start = call.permute(x, [*given, *(i for i in range(x.rank) if i not in given)]), 0
    sizes = x.dims[start : start + len(given)]
    places = [from_start(call, tensor, size) for tensor, size in zip(given.values(), sizes)]
    merged = call.reshape(x, [*x.dims[:start], product(sizes), *x.dims[start + len(sizes) :]])
    return gather(call, merged, start, flat_index(call, places, sizes))


@translates("gather")
def gather_elements(call: Call, x: Tensor, axis: int, indices: Tensor, _sparse: bool) -> Tensor:
    x, indices = call.padded(x, 1), call.padded(indices, 1)
    axes = [i for i in range(x.rank) if i == axis % x.rank or x.dims[i] != 1]
    places = [
        indices if i == axis % x.rank else call.positions(indices.dims[i], x.rank - 1 - i)
        for i in axes
    ]
    flat = flat_index(call, places, [x.dims[i] for i in axes])
    return call.reshape(gather(call, call.reshape(x, [product(x.dims)]), 0, flat), call.dims())


def gather(call: Call, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    """The dims of `indices` replace that axis."""
    before, after = x.dims[:axis], x.dims[axis + 1 :]
    result = call.result([*before, *(indices.dims or [1]), *after], x.dtype)
    taken = call.emit("gather", "y", result, x=x, indices=indices, axis=axis)
    return call.reshape(taken, [*before, *indices.dims, *after])
