"""Operators that only move elements."""

from collections.abc import Sequence

import torch

from .call import Call, fixed, translates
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


@translates("embedding")
def embedding(call: Call, table: Tensor, indices: Tensor, *_: object) -> Tensor:
    return gather(call, table, 0, indices)


@translates("index_select")
def index_select(call: Call, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    return gather(call, x, axis % x.rank, indices)


@translates("index")
def index(call: Call, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    given = [(axis, tensor) for axis, tensor in enumerate(indices) if tensor is not None]
    if len(given) != 1 or given[0][1].dtype == torch.bool:
        raise ExportError("only indexing one axis by integers is supported")
    axis, places = given[0]
    if isinstance(x.dims[axis], int):  # PyTorch counts negative indices from the end

        def like(dtype: torch.dtype) -> Tensor:
            return call.result(places.dims, dtype)

        negative = call.pointwise("cmp_lt", places, 0, result=like(torch.bool))
        wrapped = call.pointwise("add", places, int(x.dims[axis]), result=like(places.dtype))
        places = call.pointwise(
            "binary_select", wrapped, places, negative, result=like(places.dtype)
        )
    return gather(call, x, axis, places)


def gather(call: Call, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    dims = [*x.dims[:axis], *(indices.dims or [1]), *x.dims[axis + 1 :]]
    taken = call.emit("gather", "y", call.result(dims), x=x, indices=indices, axis=axis)
    return call.reshape(taken, call.dims())
