"""Pooling and interpolation."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import torch

from ..call import Call, operator_name, translates
from ..errors import ExportError
from ..graph import Operand, Tensor
from ..sizes import bounds, factored
from .conversions import convert, finish, opmath
from .indexing import gather
from .layers import per_axis
from .reductions import kept, reduce


def spatial_count(call: Call, x: Tensor) -> int:
    count = int(operator_name(call.node)[-2])
    if x.rank != count + 2:
        raise ExportError("the input needs a batch dimension")
    return count


def integer_pool(call: Call, mode: str, x: Tensor, *geometry: Sequence[int]) -> Tensor:
    """A mean of integers is their exact sum, divided and truncated. It goes axis by axis."""
    divisor: Operand = 1
    dtype = x.dtype if mode == "maxpool" else torch.int64
    for axis, (window, stride, padding) in enumerate(zip(*geometry), 2):
        size, out = x.dims[axis], call.dims()[axis]
        starts = call.step("sub", call.step("mul", call.positions(out, 1), stride), padding)
        places = call.step("add", starts, call.positions(window))
        nearest = call.step("min", call.step("max", places, 0), call.count(size - 1))
        taps, later = gather(call, x, axis, nearest), [1] * (x.rank - 1 - axis)
        if mode != "maxpool":
            inside = call.step("cmp_eq", places, nearest)
            taps = call.step("binary_select", taps, 0, call.reshape(inside, [out, window, *later]))
            if mode == "avgpool_include_padding":
                inside = call.step("cmp_lt", places, call.count(size + padding))
            counts = call.reshape(kept(call, "add", inside, [1], dtype), [out, *later])
            divisor = call.step("mul", counts, divisor)
        total = kept(call, "max" if mode == "maxpool" else "add", taps, [axis + 1], dtype)
        x = call.reshape(total, [*x.dims[:axis], out, *x.dims[axis + 1 :]])
    return x if mode == "maxpool" else finish(call, "div", x, divisor)


def pool(call: Call, mode: str, x: Tensor, *geometry: Sequence[int]) -> Tensor:
    """`geometry` is window, stride and padding. More padding at the end stands for ceil_mode."""
    count = spatial_count(call, x)
    window, stride, pre = (per_axis(g or geometry[0], count) for g in geometry)
    if not x.dtype.is_floating_point:
        return integer_pool(call, mode, x, window, stride, pre)
    post = []
    for i, (size, out) in enumerate(zip(x.dims[2:], call.dims()[2:], strict=True)):
        last = (out - 1) * stride[i] + window[i] - pre[i]
        post.append(max(pre[i], bounds(last - size)[1]))
    if post != pre and mode == "avgpool_include_padding":
        if any(pre):
            raise ExportError("ceil_mode with padding needs count_include_pad=False")
        mode = "avgpool_exclude_padding"
    options = {"window": window, "stride": stride, "pre_padding": pre, "post_padding": post}
    return call.emit("resample", "y", None, x=x, mode=mode, **options)


@translates("max_pool1d", "max_pool2d", "max_pool3d")
def max_pool(call: Call, x: Tensor, *options: Sequence[int]) -> Tensor:
    window, stride, padding, dilation, _ceil_mode = options
    if set(dilation) != {1}:
        raise ExportError("dilation is not supported")
    return pool(call, "maxpool", x, window, stride, padding)


@translates("avg_pool1d", "avg_pool2d", "avg_pool3d")
def average_pool(call: Call, x: Tensor, *options: Sequence[int]) -> Tensor:
    window, stride, padding, _ceil_mode, counts_padding, *divisor = options
    if any(divisor):
        raise ExportError("divisor_override is not supported")
    mode = "avgpool_include_padding" if counts_padding else "avgpool_exclude_padding"
    return pool(call, mode, x, window, stride, padding)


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


@translates(*(f"adaptive_{kind}_pool{count}d" for kind in ("avg", "max") for count in (1, 2, 3)))
def adaptive_pool(call: Call, x: Tensor, size: Sequence[int]) -> Tensor | list[Tensor]:
    averages = "avg" in operator_name(call.node)
    if set(size) == {1}:
        y = reduce(
            call, "avg" if averages else "max", x, range(-int(operator_name(call.node)[-2]), 0)
        )
    elif not x.dtype.is_floating_point:
        raise ExportError("integers are not supported")
    else:
        mode = "avgpool_exclude_padding" if averages else "maxpool"
        y = call.emit("resample", "y", x=x, mode=mode, window=spelled(ratios(call, x)))
    return y if averages else [y]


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
