"""Interpolation."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import torch

from ..call import Call, operator_name, translates
from ..errors import ExportError
from ..graph import Tensor
from ..sizes import factored
from .conversions import convert, opmath
from .indexing import gather


def spatial_count(call: Call, x: Tensor) -> int:
    count = int(re.findall(r"(\d)d", operator_name(call.node))[0])
    if x.rank != count + 2:
        raise ExportError("the input needs a batch dimension")
    return count


def fixed_ratios(call: Call, x: Tensor) -> list[Fraction] | None:
    """Input pixels for each output pixel, if that is the same at all sizes."""
    spatial_count(call, x)
    pairs = [(factored(a), factored(b)) for a, b in zip(x.dims[2:], call.dims()[2:], strict=True)]
    if any(set(a[1]) != set(b[1]) for a, b in pairs):
        return None
    return [Fraction(a[0], b[0]) for a, b in pairs]


def ratios(call: Call, x: Tensor) -> list[Fraction]:
    if (found := fixed_ratios(call, x)) is None:
        raise ExportError("the ratio of the sizes cannot be dynamic")
    return found


def spelled(fractions: Sequence[Fraction]) -> list[list[int]]:
    return [[fraction.numerator, fraction.denominator] for fraction in fractions]


def given_scales(call: Call, options: Sequence[Any]) -> list[float | None]:
    """The scale factors of the spatial axes, which come one by one, or as an optional list."""
    count = int(operator_name(call.node)[-2])
    if len(options) == 1 and not isinstance(options[0], float):
        return options[0] or [None] * count
    return list(options)


def has_own_ratios(scales: Sequence[float | None], stride: Sequence[Fraction]) -> bool:
    """Whether the factors give whole numbers of pixels, and so say no more than the sizes do."""
    return all(not s or math.isclose(s * float(r), 1) for s, r in zip(scales, stride))


def resampled(call: Call, mode: str, x: Tensor, stride: Sequence[Fraction]) -> Tensor:
    return call.emit(
        "resample",
        "y",
        x=x,
        mode=mode,
        stride=spelled(stride),
        pre_padding=[[1, 2]] * len(stride),
        post_padding=spelled([Fraction(3, 2) - ratio for ratio in stride]),
    )


@translates("upsample_nearest2d")
def upsample_nearest(call: Call, x: Tensor, _size: object, *options: Any) -> Tensor:
    stride = ratios(call, x)
    if not has_own_ratios(given_scales(call, options), stride):
        raise ExportError("scale_factor must give a whole number of pixels")
    if any(ratio.numerator != 1 for ratio in stride):
        raise ExportError("nearest upsampling needs a whole factor")
    return resampled(call, "nearest", x, stride)


def source_places(call: Call, x: Tensor, axis: int, aligns: bool, scale: float | None) -> Tensor:
    """Where each pixel of the result lies in `x` along an axis, by PyTorch's arithmetic."""
    wide, places = opmath(x.dtype), call.positions(call.dims()[axis])
    size, out = (call.count(dims[axis]) for dims in (x.dims, call.dims()))
    span, steps = (call.step("sub", count, int(aligns), dtype=wide) for count in (size, out))
    ratio = call.step("div", span, call.step("max", steps, 1))
    if aligns:
        return call.step("mul", ratio, places)
    centres = call.step(
        "mul", call.step("add", places, 0.5, dtype=wide), 1 / scale if scale else ratio
    )
    return call.step("max", call.step("sub", centres, 0.5), 0)


def blended(call: Call, x: Tensor, axis: int, places: Tensor) -> Tensor:
    """Weights both neighbours. PyTorch's decomposition has a + w*(b - a), which is NaN if a is
    infinite, and its kernels do not."""
    last = call.step("sub", call.count(x.dims[axis]), 1, dtype=torch.int64)
    first = call.step("min", call.step("floor", places), last, dtype=torch.int64)
    second = call.step("min", call.step("add", first, 1), last)
    weight = call.step("min", call.step("sub", places, first), 1)
    weight = call.reshape(weight, weight.dims + [1] * (x.rank - 1 - axis))
    a, b = (gather(call, x, axis, index) for index in (first, second))
    rest = call.step("add", call.step("neg", weight), 1)
    total = call.step("add", call.step("mul", rest, a), call.step("mul", weight, b))
    return call.step("binary_select", total, a, weight)


@translates("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d")
def upsample_linear(call: Call, x: Tensor, _size: object, aligns: bool, *options: Any) -> Tensor:
    if not x.dtype.is_floating_point:
        raise ExportError("PyTorch blends integers in fixed point, which is not supported")
    scales, dims = given_scales(call, options), call.dims()
    stride = fixed_ratios(call, x) if x.rank == 4 and not aligns else None
    if stride and has_own_ratios(scales, stride):
        return resampled(call, "bilinear", x, stride)
    for axis, scale in reversed(list(enumerate(scales, 2))):
        if x.dims[axis] != dims[axis]:
            x = blended(call, x, axis, source_places(call, x, axis, aligns, scale))
    return convert(call, x, call.dtype)
