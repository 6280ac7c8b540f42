"""Pooling and interpolation."""

import math
from collections.abc import Sequence
from fractions import Fraction

from .call import Call, fixed, operator_name, translates
from .graph import ExportError, Tensor
from .layers import per_axis
from .reductions import reduce


def spatial_count(call: Call, x: Tensor) -> int:
    count = int(operator_name(call.node)[-2])
    if x.rank != count + 2:
        raise ExportError("the input needs a batch dimension")
    return count


def pool(call: Call, mode: str, x: Tensor, *geometry: Sequence[int]) -> Tensor:
    """`geometry` is window, stride and padding. More padding at the end stands for ceil_mode."""
    count = spatial_count(call, x)
    window, stride, pre = (per_axis(g or geometry[0], count) for g in geometry)
    post = []
    for i, (size, out) in enumerate(zip(x.dims[2:], call.dims()[2:], strict=True)):
        last = (fixed(out, "a pooled size") - 1) * stride[i] + window[i] - pre[i]
        post.append(max(pre[i], last - fixed(size, "a pooled size")))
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


def ratios(call: Call, x: Tensor) -> list[Fraction]:
    """Input pixels for each output pixel."""
    spatial_count(call, x)
    pairs = zip(x.dims[2:], call.dims()[2:], strict=True)
    return [Fraction(fixed(a, "a resampled size"), fixed(b, "a resampled size")) for a, b in pairs]


def spelled(fractions: Sequence[Fraction]) -> list[list[int]]:
    return [[fraction.numerator, fraction.denominator] for fraction in fractions]


@translates(*(f"adaptive_{kind}_pool{count}d" for kind in ("avg", "max") for count in (1, 2, 3)))
def adaptive_pool(call: Call, x: Tensor, size: Sequence[int]) -> Tensor | list[Tensor]:
    averages = "avg" in operator_name(call.node)
    if set(size) == {1}:
        y = reduce(
            call, "avg" if averages else "max", x, range(-int(operator_name(call.node)[-2]), 0)
        )
    else:
        mode = "avgpool_exclude_padding" if averages else "maxpool"
        y = call.emit("resample", "y", x=x, mode=mode, window=spelled(ratios(call, x)))
    return y if averages else [y]


@translates("upsample_nearest2d", "upsample_bilinear2d")
def upsample(call: Call, x: Tensor, _size: object, *options: object) -> Tensor:
    stride, nearest = ratios(call, x), "nearest" in operator_name(call.node)
    scales = options[-1] if isinstance(options[-1], list) else []
    if not nearest and options[0]:
        raise ExportError("align_corners=True is not supported")
    if any(not math.isclose(s * float(r), 1) for s, r in zip(scales, stride, strict=False)):
        raise ExportError("scale_factor must give a whole number of pixels")
    if nearest and any(ratio.numerator != 1 for ratio in stride):
        raise ExportError("nearest upsampling needs a whole factor")
    return call.emit(
        "resample",
        "y",
        x=x,
        mode="nearest" if nearest else "bilinear",
        stride=spelled(stride),
        pre_padding=[[1, 2]] * len(stride),
        post_padding=spelled([Fraction(3, 2) - ratio for ratio in stride]),
    )
