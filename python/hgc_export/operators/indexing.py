"""Reading parts of a tensor."""

from collections.abc import Sequence

import torch

from ..call import Call, translates
from ..errors import ExportError
from ..graph import Tensor
from ..sizes import Size, bounds, product

Start = Size | torch.SymInt


def first_place(call: Call, start: Start, size: Size) -> Size | Tensor:
    """Where a slice starts: a size, or an element that the graph computes."""
    if isinstance(start, torch.SymInt) and start.node.expr.free_symbols & call.elements.keys():
        element = call.number(start.node.expr)
        assert isinstance(element, Tensor)
        return from_start(call, element, size)
    first = call.size(start)
    if bounds(first)[1] < 0:
        return call.symbols.extreme("max", first + size, 0)
    if not call.symbols.is_at_most(0, first):
        raise ExportError(f"the start {first} may be negative or not")
    return first


def spaced(call: Call, first: Size | Tensor, length: Size, step: int) -> Tensor:
    origin = first if isinstance(first, Tensor) else call.count(first)
    return call.step("add", call.step("mul", call.positions(length), step), origin)


def take(call: Call, x: Tensor, axis: int, start: Start, length: Size, step: int = 1) -> Tensor:
    """`length` elements of one axis. A negative start counts from the end."""
    axis %= x.rank
    size, dims = x.dims[axis], [*x.dims[:axis], length, *x.dims[axis + 1 :]]
    if length == size:
        return x
    if length == 0:
        return Tensor("", dims, x.dtype)
    if isinstance(start, int) and isinstance(length, int) and not isinstance(size, int):
        needed = -start if start < 0 else start + (length - 1) * step + 1
        if not call.symbols.is_at_most(needed, size):  # tracing takes it for 2 or more
            raise ExportError(f"it needs {size} to be at least {needed}; raise the range's min")
    first = first_place(call, start, size)
    if isinstance(first, Tensor) or not (step == 1 or isinstance(length, int)):
        return gather(call, x, axis, spaced(call, first, length, step))
    end = first + (length - 1) * step + 1
    if not (call.symbols.is_at_most(end, size) and call.symbols.is_at_most(0, length)):
        return gather(call, x, axis, spaced(call, first, length, step))  # which checks as it reads
    return call.emit(
        "slice",
        "y",
        call.result(dims, x.dtype),
        x=x,
        slices=[[first, end] if i == axis else None for i in range(x.rank)],
        slice_strides=[1] * axis + [step] if step != 1 else None,
    )


@translates("slice")
def slice_(
    call: Call, x: Tensor, axis: int, start: Start | None, _end: object, step: int
) -> Tensor:
    return take(call, x, axis, 0 if start is None else start, call.dims()[axis], step)


@translates("narrow")
def narrow(call: Call, x: Tensor, axis: int, start: Start | Tensor, _length: object) -> Tensor:
    if isinstance(start, Tensor):
        first = from_start(call, start, x.dims[axis])
        return gather(call, x, axis % x.rank, spaced(call, first, call.dims()[axis], 1))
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


def is_mask(index: Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


def indexed_axes(
    call: Call, x: Tensor, indices: Sequence[Tensor | None]
) -> tuple[Tensor, int, Tensor, list[int]]:
    """Merges the axes that have indices. Returns that tensor, the merged axis, the places along it,
    and the order that the axes were put in."""
    given = {axis: tensor for axis, tensor in enumerate(indices) if tensor is not None}
    start, order = min(given), list(range(x.rank))
    if len(given) != max(given) + 1 - start:  # PyTorch then puts the indices' axes first
        start, order = 0, [*given, *(i for i in order if i not in given)]
    x = call.permute(x, order)
    sizes = x.dims[start : start + len(given)]
    places = [from_start(call, tensor, size) for tensor, size in zip(given.values(), sizes)]
    merged = call.reshape(x, [*x.dims[:start], product(sizes), *x.dims[start + len(sizes) :]])
    return merged, start, flat_index(call, places, sizes), order


@translates("index", "_unsafe_index")
def index(call: Call, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    if any(is_mask(tensor) for tensor in indices if tensor):
        raise ExportError("indexing by a mask gives a size that depends on its values")
    return gather(call, *indexed_axes(call, x, indices)[:3])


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
