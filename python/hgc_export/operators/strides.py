"""Views that are given by strides, over the layout that the operand has in eager PyTorch."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from ..call import Call, translates
from ..errors import ExportError
from ..graph import Tensor
from ..restating import restates
from ..sizes import Size, product
from .indexing import Start, gather, take
from .stores import store_rows


def packed_order(dims: Sequence[Size], strides: Sequence[Size]) -> list[int] | None:
    """The axes from the outermost in memory, if the elements have no gaps and no overlap."""
    left = [axis for axis, size in enumerate(dims) if size != 1]
    order: list[int] = []
    while left:
        span = product(dims[axis] for axis in order)
        if (inner := next((axis for axis in left if strides[axis] == span), None)) is None:
            return None
        order.insert(0, inner)
        left.remove(inner)
    return [axis for axis, size in enumerate(dims) if size == 1] + order


def memory_of(call: Call, x: Tensor, *view: Any) -> tuple[list[int], list[Size], list[Size], Size]:
    """The order of the axes of `x`, and the view's dims, strides and start within it."""
    example = call.node.all_input_nodes[0].meta["val"]
    order = packed_order(x.dims, call.symbols.dims(example.stride()))
    dims, strides = map(call.symbols.dims, view[:2])
    start = 0 if view[2] is None else call.size(view[2]) - call.size(example.storage_offset())
    last = sum(((size - 1) * stride for size, stride in zip(dims, strides)), start)
    is_within = call.symbols.is_at_most(0, start) and call.symbols.is_at_most(
        last + 1, product(x.dims)
    )
    if order is None or not is_within:
        raise ExportError("it may reach memory that is not its operand's")
    return order, dims, strides, start


def places_of(call: Call, dims: Sequence[Size], strides: Sequence[Size], start: Size) -> Tensor:
    terms = (
        call.step("mul", call.positions(size, len(dims) - 1 - axis), call.count(stride))
        for axis, (size, stride) in enumerate(zip(dims, strides))
    )
    origin = call.filled(call.count(start), [], torch.int64)
    return functools.reduce(lambda total, term: call.step("add", total, term), terms, origin)


def unpermuted(call: Call, flat: Tensor, dims: Sequence[Size], order: Sequence[int]) -> Tensor:
    ordered = call.reshape(flat, [dims[axis] for axis in order])
    return call.permute(ordered, [order.index(axis) for axis in range(len(dims))])


@translates("as_strided", "as_strided_copy")
def strided_view(call: Call, x: Tensor, *view: Sequence[Start] | Start | None) -> Tensor:
    order, dims, strides, start = memory_of(call, x, *view)
    flat = call.reshape(call.permute(x, order), [product(x.dims)])
    if (own := packed_order(dims, strides)) is not None:
        return unpermuted(call, take(call, flat, 0, start, product(dims)), dims, own)
    return gather(call, flat, 0, places_of(call, dims, strides, start))


@translates("as_strided_scatter")
def write_strided(call: Call, x: Tensor, part: Tensor, *view: Any) -> Tensor:
    order, dims, strides, start = memory_of(call, x, *view)
    if (own := packed_order(dims, strides)) is not None and product(dims) == product(x.dims):
        return unpermuted(call, call.permute(part, own), x.dims, order)
    flat = call.reshape(call.permute(x, order), [product(x.dims)])
    flat = store_rows(call, flat, 0, places_of(call, dims, strides, start), part)
    return unpermuted(call, flat, x.dims, order)


# PyTorch restates these by strides, which would need a packed operand.
@restates("diagonal", "diagonal_copy")
def diagonal(x: torch.Tensor, offset: int, first: int, second: int) -> torch.Tensor:
    length = torch.sym_min(x.shape[first] + min(offset, 0), x.shape[second] - max(offset, 0))
    steps = torch.arange(length, device=x.device)
    return x.movedim((first, second), (-2, -1))[
        ..., steps + max(-offset, 0), steps + max(offset, 0)
    ]


@restates("unfold", "unfold_copy")
def windows(x: torch.Tensor, axis: int, size: int, step: int) -> Any:
    if not x.dim():
        return x.reshape(1)
    axis %= x.dim()
    starts = torch.arange((x.shape[axis] - size) // step + 1, device=x.device) * step
    places = starts[:, None] + torch.arange(size, device=x.device)
    return (
        x.index_select(axis, places.flatten()).unflatten(axis, places.shape).movedim(axis + 1, -1)
    )
