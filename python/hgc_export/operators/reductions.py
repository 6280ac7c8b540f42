"""Reductions, and what is made of them."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..call import Call, compute_type, operator_name, translates
from ..errors import ExportError
from ..graph import Tensor, type_name
from ..sizes import product
from .conversions import convert, opmath, promote
from .pointwise import larger_or_smaller

MODES = {"sum": "add", "mean": "avg", "prod": "mul", "amax": "max", "amin": "min"}


def chosen_axes(x: Tensor, axes: object) -> Sequence[int]:
    """An operator takes one axis, several, or none for all."""
    if type(axes) is int:
        return [axes]
    return axes if isinstance(axes, list) and axes else range(x.rank)


def kept(
    call: Call, mode: str, x: Tensor, axes: Sequence[int], dtype: torch.dtype | None = None
) -> Tensor:
    """Reduces those axes to a size of 1."""
    axes = sorted(axis % max(x.rank, 1) for axis in axes) or [0]
    result = call.result([1 if i in axes else size for i, size in enumerate(x.dims)], dtype)
    compute = type_name(compute_type(result.dtype, [x]))
    fields = {"in": x, "mode": mode, "axes": axes, "compute_data_type": compute}
    return call.emit("reduction", "out", result, **fields)


def reduce(call: Call, mode: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    """As PyTorch does, it first converts the elements to the type of the result."""
    wraps = mode in ("add", "mul") and not call.dtype.is_floating_point
    dtype = opmath(call.dtype) if wraps else call.dtype
    total = kept(call, mode, promote(call, x, call.dtype), axes, dtype)
    return call.reshape(convert(call, total, call.dtype), call.dims())


@translates(*MODES)
def reduction(call: Call, x: Tensor, axes: object = None, *_: object) -> Tensor:
    return reduce(call, MODES[operator_name(call.node)], x, chosen_axes(x, axes))


@translates("any", "all")
def any_or_all(call: Call, x: Tensor, axes: object = None, *_: object) -> Tensor:
    mode = "max" if operator_name(call.node) == "any" else "min"
    if axes == []:  # unlike the other reductions, these take that for no axis
        return call.pointwise("cmp_neq", x, 0)
    return reduce(call, mode, call.step("cmp_neq", x, 0), chosen_axes(x, axes))


def first_extreme(call: Call, mode: str, x: Tensor, axis: int) -> list[Tensor]:
    """The largest or smallest along an axis, and where it first is."""
    best = kept(call, mode, x, [axis], x.dtype)
    first = call.emit(f"arg{mode}", "index", call.result(best.dims, torch.int64), x=x, axis=axis)
    return [call.reshape(result, call.dims()) for result in (best, first)]


@translates("max", "min")
def extreme(call: Call, x: Tensor, other: Any = None, *_: object) -> Tensor | list[Tensor]:
    mode = operator_name(call.node)
    if isinstance(other, Tensor):
        return larger_or_smaller(call, x, other)
    if other is None:
        return reduce(call, mode, x, range(x.rank))
    return first_extreme(call, mode, call.padded(x, 1), other)


@translates("argmax", "argmin")
def place_of_extreme(call: Call, x: Tensor, axis: int | None, _keeps: bool) -> Tensor:
    rows = call.reshape(x, [product(x.dims)]) if axis is None else call.padded(x, 1)
    return first_extreme(call, operator_name(call.node)[3:], rows, axis or 0)[1]


@translates("var", "std", "var_mean", "std_mean")
def variance(
    call: Call, x: Tensor, axes: object = None, correction: Any = None, *_: object
) -> Tensor | list[Tensor]:
    name, wide = operator_name(call.node), opmath(x.dtype)
    if isinstance(axes, bool):  # var(x, unbiased)
        axes, correction = None, axes
    chosen = chosen_axes(x, axes)
    mean = kept(call, "avg", x, chosen, wide)
    fields = {
        "axes": [axis % max(x.rank, 1) for axis in chosen] or [0],
        "correction": call.operand(1 if correction is None else correction),
    }
    spread = call.emit("variance", "y", call.result(mean.dims, wide), x=x, **fields)
    if name.startswith("std"):
        spread = call.step("sqrt", spread)
    results = [call.reshape(convert(call, r, call.dtype), call.dims()) for r in (spread, mean)]
    return results if name.endswith("mean") else results[0]


@translates("linalg_vector_norm")
def vector_norm(call: Call, x: Tensor, order: float, axes: object, *_: object) -> Tensor:
    modes = {1: "norm1", 2: "norm2", math.inf: "amax"}
    if order not in modes:
        raise ExportError("the order must be 1, 2 or infinity")
    return reduce(call, modes[order], x, chosen_axes(x, axes))


@translates("softmax", "_softmax", "log_softmax", "_log_softmax")
def softmax(call: Call, x: Tensor, axis: int, *_: object) -> Tensor:
    """Not the softmax node, which would give 0 for a row of -infinity, and not NaN."""
    type_ = "log_softmax" if "log" in operator_name(call.node) else "softmax_along"
    return call.emit(type_, "y", x=promote(call, x, call.dtype), axis=axis)


@translates("_safe_softmax")
def safe_softmax(call: Call, x: Tensor, axis: int, *_: object) -> Tensor:
    rows = call.swap(convert(call, x, call.dtype), axis, -1)
    return call.swap(call.emit("softmax", "s", call.result(rows.dims), p=rows), axis, -1)
