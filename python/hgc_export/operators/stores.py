"""Writing parts of a tensor. A write into state is an indexed store, which hgc makes in place."""

from collections.abc import Sequence
from typing import Any

import torch

from ..call import Call, operator_name, translates
from ..errors import ExportError
from ..graph import Node, Operand, Tensor
from ..sizes import Size, product
from .conversions import NARROW_INTEGERS, convert, opmath, promote
from .indexing import (
    Start,
    first_place,
    flat_index,
    from_start,
    gather,
    indexed_axes,
    is_mask,
    spaced,
    take,
)

MODES = {
    "sum": "add",
    "add": "add",
    "mean": "add",
    "prod": "mul",
    "multiply": "mul",
    "amax": "max",
    "amin": "min",
}


def store(
    call: Call, type_: str, x: Tensor, axis: int, indices: Tensor, updates: Tensor, mode: str
) -> Tensor:
    """A scatter or index_copy node. PyTorch's integer sums wrap, where hgc's would saturate."""
    if 0 in indices.dims or 0 in updates.dims:
        return x
    dtype = x.dtype
    if mode in ("add", "mul") and dtype == torch.bool:
        mode = "max" if mode == "add" else "min"
    wide = opmath(dtype) if mode in ("add", "mul") and dtype in NARROW_INTEGERS else dtype
    fields = {"x": convert(call, x, wide), "updates": convert(call, updates, wide)}
    y = call.emit(
        type_, "y", call.result(x.dims, wide), **fields, indices=indices, axis=axis, mode=mode
    )
    return convert(call, y, dtype)


def store_rows(
    call: Call, x: Tensor, axis: int, indices: Tensor, updates: Tensor, mode: str = "replace"
) -> Tensor:
    """The inverse of a gather. `updates` is broadcast."""
    if 0 in indices.dims:
        return x
    before, after = x.dims[:axis], x.dims[axis + 1 :]
    updates = call.expand(updates, [*before, *indices.dims, *after])
    updates = call.reshape(updates, [*before, *(indices.dims or [1]), *after])
    return store(call, "index_copy", x, axis, indices, updates, mode)


def combined(
    call: Call, type_: str, x: Tensor, axis: int, indices: Tensor, updates: Tensor, *options: Any
) -> Tensor:
    """`options` is a reduction's name, and whether the old values take part in it."""
    reduction, includes_old = (*options, True)[:2] if options else (None, True)
    if 0 in indices.dims:
        return x

    def stored(x: Tensor, updates: Tensor | int, mode: str) -> Tensor:
        given = updates if isinstance(updates, Tensor) else call.filled(updates, dims, x.dtype)
        return store(call, type_, x, axis, indices, given, mode)

    mode, dims = MODES[reduction] if reduction else "replace", updates.dims
    if not includes_old:  # any of the updates is neutral in their own maximum
        x = stored(x, {"add": 0, "mul": 1}.get(mode, updates), "replace")
    y = stored(x, updates, mode)
    if reduction != "mean":
        return y
    counts = stored(call.filled(int(includes_old), x.dims, torch.int32), 1, "add")
    counts = convert(call, call.step("max", counts, 1), x.dtype)
    if x.dtype.is_floating_point:
        return call.step("div", y, counts)
    counts = call.step("binary_select", counts, 1, counts)
    return call.composite("floor_div", call.result(y.dims), a=y, b=counts)


@translates("scatter", "scatter_add", "scatter_reduce", takes_empty=True)
def scatter(
    call: Call, x: Tensor, axis: int, indices: Tensor, updates: Operand, *options: Any
) -> Tensor:
    if 0 in indices.dims:
        return x
    x, indices = call.padded(x, 1), call.padded(indices, 1)
    if isinstance(updates, Tensor):
        source = call.padded(updates, 1)
        for i, size in enumerate(indices.dims):
            source = take(call, source, i, 0, size)
    else:
        source = call.filled(promote(call, updates, x.dtype), indices.dims, x.dtype)
    options = ("sum",) if operator_name(call.node) == "scatter_add" else options
    y = combined(call, "scatter", x, axis % x.rank, indices, source, *options)
    return call.reshape(y, call.dims())


@translates("index_copy", "index_reduce", "index_add", takes_empty=True)
def index_copy(
    call: Call, x: Tensor, axis: int, indices: Tensor, updates: Tensor, *options: Any
) -> Tensor:
    if 0 in indices.dims:
        return x
    x, indices = call.padded(x, 1), call.padded(indices, 1)
    axis %= x.rank
    updates = call.reshape(updates, [*x.dims[:axis], *indices.dims, *x.dims[axis + 1 :]])
    if operator_name(call.node) == "index_add":
        if (alpha := promote(call, options[0], x.dtype)) != 1:
            updates = convert(
                call, call.step("mul", updates, alpha, dtype=opmath(x.dtype)), x.dtype
            )
        options = ("sum",)
    y = combined(call, "index_copy", x, axis, indices, updates, *options)
    return call.reshape(y, call.dims())


@translates("index_fill", takes_empty=True)
def index_fill(call: Call, x: Tensor, axis: int, indices: Tensor, value: Operand) -> Tensor:
    if 0 in indices.dims:
        return x
    x = call.padded(x, 1)
    axis %= x.rank
    value = call.filled(promote(call, value, x.dtype), [], x.dtype)
    y = store_rows(call, x, axis, from_start(call, indices, x.dims[axis]), value)
    return call.reshape(y, call.dims())


@translates("index_put", "_unsafe_index_put", takes_empty=True)
def index_put(
    call: Call, x: Tensor, indices: list[Tensor | None], values: Tensor, accumulates: bool
) -> Tensor:
    given = [tensor for tensor in indices if tensor is not None]
    if any(0 in tensor.dims for tensor in given):
        return x
    values = convert(call, values, x.dtype)
    if any(map(is_mask, given)):
        if len(given) > 1:
            raise ExportError("a mask cannot be one of several indices")
        return write_masked(call, x, indices.index(given[0]), given[0], values, accumulates)
    merged, axis, places, order = indexed_axes(call, x, indices)
    y = store_rows(call, merged, axis, places, values, "add" if accumulates else "replace")
    y = call.reshape(y, [x.dims[i] for i in order])
    return call.permute(y, [order.index(i) for i in range(x.rank)])


def write_masked(
    call: Call, x: Tensor, axis: int, mask: Tensor, values: Tensor, accumulates: bool
) -> Tensor:
    """`values` has one axis for the places that the mask selects."""
    later = x.rank - axis - mask.rank
    rank = axis + 1 + later
    values = call.padded(call.reshape(values, values.dims[-rank:]), rank)
    if values.dims[axis] == 1:
        values = call.reshape(
            values, [*values.dims[:axis], *[1] * mask.rank, *values.dims[axis + 1 :]]
        )
    else:
        flags = convert(call, call.reshape(mask, [product(mask.dims)]), torch.bool)
        ranks = call.result(flags.dims, torch.int64)
        call.emit("scan", "y", ranks, x=flags, axis=0, mode="add", exclusive=True)
        ranks = call.step("binary_select", ranks, 0, flags)
        values = gather(call, values, axis, call.reshape(ranks, mask.dims))
    if accumulates:
        values = convert(call, call.step("add", x, values, dtype=opmath(x.dtype)), x.dtype)
    return call.pointwise("binary_select", values, x, call.reshape(mask, mask.dims + [1] * later))


def unshaped(call: Call, x: Tensor) -> Tensor:
    while (node := call.graph.producers.get(x)) and node.type == "reshape":
        x = node.fields["x"]
    return x


def lies_in_state(call: Call, x: Tensor) -> bool:
    while (node := call.graph.producers.get(x)) and node.type in (
        "reshape",
        "slice",
        "index_copy",
        "scatter",
    ):
        x = node.fields["x"]
    return x.is_state


def store_through_slice(
    call: Call, x: Tensor, inner: Node, axis: int, first: Size, step: int, length: Size
) -> Tensor:
    """Stores into `x` what `inner` stores into a slice of it, so that the slice is not copied."""
    view, view_axis, rows = (inner.fields[key] for key in ("x", "axis", "indices"))
    run, later = product(view.dims[view_axis + 1 :]), product(x.dims[axis + 1 :])
    unit = run if later % run == 0 else 1  # elements that stay together
    sizes = [product(view.dims[:view_axis]), view.dims[view_axis], run // unit]
    rows = call.reshape(rows, [product(rows.dims), 1])
    flat = flat_index(call, [call.positions(sizes[0], 2), rows, call.positions(sizes[2])], sizes)
    stride = call.count(later // unit)
    line = call.step("div", flat, stride)
    along = call.step("mul", call.step("mod", line, call.count(length)), step)
    places = flat_index(
        call,
        [
            call.step("div", line, call.count(length)),
            call.step("add", along, call.count(first)),
            call.step("mod", flat, stride),
        ],
        [product(x.dims[:axis]), x.dims[axis], later // unit],
    )
    places = call.step("binary_select", places, -1, call.step("cmp_ge", flat, 0))
    updates = call.reshape(inner.fields["updates"], [*places.dims, unit])
    merged = call.reshape(x, [product(x.dims) // unit, unit])
    return call.reshape(store_rows(call, merged, 0, places, updates, inner.fields["mode"]), x.dims)


def is_slice_of(call: Call, part: Tensor, x: Tensor, slices: Sequence[object], step: int) -> bool:
    node = call.graph.producers.get(unshaped(call, part))
    if not node or node.type != "slice" or node.fields["slices"] != slices:
        return False
    whole = node.fields["x"]
    same_step = node.fields.get("slice_strides", [1])[-1] == step
    return same_step and whole.dims == x.dims and unshaped(call, whole) is unshaped(call, x)


@translates("slice_scatter", takes_empty=True)
def write_slice(
    call: Call, x: Tensor, part: Tensor, axis: int, start: Start | None, _end: object, step: int
) -> Tensor:
    """What `x[start:end:step] = part` leaves."""
    if 0 in part.dims:
        return x
    axis %= x.rank
    part, length = convert(call, part, x.dtype), part.dims[axis]
    if part.dims == x.dims:
        return part
    first = first_place(call, 0 if start is None else start, x.dims[axis])
    if lies_in_state(call, x):
        inner = call.graph.producers.get(unshaped(call, part))
        if inner and inner.type == "index_copy" and not isinstance(first, Tensor):
            span = [first, first + (length - 1) * step + 1]
            slices = [span if i == axis else None for i in range(x.rank)]
            if is_slice_of(call, inner.fields["x"], x, slices, step):
                return store_through_slice(call, x, inner, axis, first, step, length)
        return store_rows(call, x, axis, spaced(call, first, length, step), part)
    # A selection fuses with what makes and reads it, where a store would need a copy of x.
    origin = first if isinstance(first, Tensor) else call.count(first)
    offsets = call.step("sub", call.positions(x.dims[axis]), origin)
    steps = call.step("max", call.step("div", offsets, step), 0)
    places = call.step("min", steps, call.count(length - 1))
    is_written = call.step("cmp_eq", call.step("mul", places, step), offsets)
    is_written = call.reshape(is_written, is_written.dims + [1] * (x.rank - 1 - axis))
    return call.pointwise("binary_select", gather(call, part, axis, places), x, is_written)


@translates("select_scatter")
def write_one(call: Call, x: Tensor, part: Tensor, axis: int, index: Start) -> Tensor:
    dims = list(x.dims)
    dims[axis] = 1
    return write_slice(call, x, call.reshape(part, dims), axis, index, None, 1)
