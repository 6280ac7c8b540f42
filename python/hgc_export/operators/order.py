"""Running totals, sorting, and what is made of them."""

from typing import Any

import torch

from ..call import Call, compute_type, fixed, operator_name, translates
from ..graph import Tensor, type_name
from .conversions import convert, opmath, promote


def scanned(call: Call, mode: str, x: Tensor, axis: int, dtype: torch.dtype) -> Tensor:
    fields = {"axis": axis, "mode": mode, "compute_data_type": type_name(compute_type(dtype, [x]))}
    return call.emit("scan", "y", call.result(x.dims, dtype), x=x, **fields)


@translates("cumsum", "cumprod")
def running_total(call: Call, x: Tensor, axis: int, *_: object) -> Tensor:
    mode = "add" if operator_name(call.node) == "cumsum" else "mul"
    dtype = call.dtype if call.dtype.is_floating_point else opmath(call.dtype)
    return convert(call, scanned(call, mode, promote(call, x, call.dtype), axis, dtype), call.dtype)


@translates("cummax", "cummin")
def running_extreme(call: Call, x: Tensor, axis: int) -> list[Tensor]:
    """Of equals, and of NaNs, the last so far gives the index."""
    x = call.padded(x, 1)
    axis %= x.rank
    best = scanned(call, operator_name(call.node)[3:], x, axis, x.dtype)
    wins = call.step("logical_or", call.step("cmp_eq", x, best), call.step("cmp_neq", x, x))
    places = call.step("binary_select", call.positions(x.dims[axis], x.rank - 1 - axis), 0, wins)
    results = best, scanned(call, "max", places, axis, torch.int64)
    return [call.reshape(result, call.dims()) for result in results]


def ordered(call: Call, x: Tensor, axis: int, descending: bool) -> list[Tensor]:
    """As many of the sorted elements as the call's result has, and their places."""
    if not x.rank:
        return [x, call.filled(0, [], torch.int64)]
    results = {"y": call.result(dtype=x.dtype), "index": call.result(dtype=torch.int64)}
    fields = {"x": x, "axis": axis, "descending": descending}
    if call.dims() != x.dims:
        fields["count"] = fixed(call.dims()[axis], "k")
    return call.emit_several("sort", results, **fields)


@translates("sort", "argsort")
def sort(call: Call, x: Tensor, *options: Any) -> Tensor | list[Tensor]:
    results = ordered(call, x, *options[-2:])  # `stable` may come first, and hgc's sort always is
    return results if operator_name(call.node) == "sort" else results[1]


@translates("topk")
def top(
    call: Call, x: Tensor, _count: int, axis: int, largest: bool, _sorted: bool
) -> list[Tensor]:
    return ordered(call, x, axis, largest)
