"""Interpolation and sampling."""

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
from .conversions import convert
from .indexing import take

SAMPLING_MODES = ("linear", "nearest", "cubic")
PADDING_MODES = ("zeros", "border", "reflection")
FINEST_SCALE = 2**20  # the denominator of a scale factor


def spatial_count(call: Call, x: Tensor) -> int:
    count = int(re.findall(r"(\d)d", operator_name(call.node))[0])
    if x.rank != count + 2:
        raise ExportError("the input needs a batch dimension")
    return count


def fixed_ratios(call: Call, x: Tensor) -> list[Fraction] | None:
    """Input pixels for each output pixel, if that is the same at all sizes."""
    spatial_count(call, x)
    pairs = [(factored(a), factored(b)) for a, b in zip(x.dims[2:], call.dims()[2:], strict=True)]
    if any(a[1] != b[1] for a, b in pairs):
        return None
    return [Fraction(a[0], b[0]) for a, b in pairs]


def ratios(call: Call, x: Tensor) -> list[Fraction]:
    if (found := fixed_ratios(call, x)) is None:
        raise ExportError("the ratio of the sizes cannot be dynamic")
    return found


def spelled(fractions: Sequence[Fraction]) -> list[list[int]]:
    return [[fraction.numerator, fraction.denominator] for fraction in fractions]


def given_scales(x: Tensor, options: Sequence[Any]) -> list[float | None]:
    """The scale factors of the spatial axes, which come one by one, or as an optional list."""
    scales = options[0] if len(options) == 1 and isinstance(options[0], list | None) else options
    if not all(isinstance(scale, int | float | None) for scale in scales or ()):
        raise ExportError("a scale factor cannot be dynamic")
    return list(scales or [None] * (x.rank - 2))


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
    """At other ratios PyTorch's choice of a pixel turns on how float rounds, which its own
    restatement keeps, and the exact positions of a resize node would not."""
    stride = ratios(call, x)
    if not has_own_ratios(given_scales(x, options), stride):
        raise ExportError("scale_factor must give a whole number of pixels")
    if any(ratio.numerator != 1 for ratio in stride):
        raise ExportError("nearest upsampling needs a whole factor")
    return resampled(call, "nearest", x, stride)


@translates(
    "upsample_linear1d",
    "upsample_bilinear2d",
    "upsample_trilinear3d",
    "upsample_bicubic2d",
    "_upsample_bilinear2d_aa",
    "_upsample_bicubic2d_aa",
    is_final=True,
)
def blend(call: Call, x: Tensor, _size: object, aligns: bool, *options: Any) -> Tensor:
    name, scales, dims = operator_name(call.node), given_scales(x, options), call.dims()
    if not x.dtype.is_floating_point:
        raise ExportError("PyTorch blends integers in fixed point, which is not supported")
    stride = fixed_ratios(call, x)
    if stride and has_own_ratios(scales, stride):
        if name == "upsample_bilinear2d" and not aligns:
            return resampled(call, "bilinear", x, stride)
        scales = [None] * len(scales)
    fields: dict[str, Any] = {"mode": "cubic" if "cubic" in name else "linear", "dim": dims}
    if aligns:
        fields["coordinates"] = "align_corners"
    elif any(scales):
        if not all(scales):
            raise ExportError("either every axis has a scale factor, or none")
        # An axis that keeps its size is copied, whatever its factor.
        kept = (
            name.startswith("upsample") and "linear" in name and a == b
            for a, b in zip(x.dims[2:], dims[2:])
        )
        factors = (Fraction(1 if is_kept else scale or 1) for is_kept, scale in zip(kept, scales))
        fields["scales"] = [1, 1, *spelled([f.limit_denominator(FINEST_SCALE) for f in factors])]
    if name.endswith("_aa"):
        if aligns:
            raise ExportError("antialiasing with align_corners is not supported")
        fields |= {"antialias": True, "exclude_outside": True}
        fields["cubic_coefficient"] = -0.5 if "cubic" in name else None
    return call.emit("resize", "y", x=x, **fields)


@translates("grid_sampler", "grid_sampler_2d", "grid_sampler_3d", "cudnn_grid_sampler")
def sample(
    call: Call, x: Tensor, grid: Tensor, mode: int = 0, padding: int = 0, aligns: bool = True
) -> Tensor:
    fields = {"mode": SAMPLING_MODES[mode], "padding_mode": PADDING_MODES[padding]}
    return call.emit("grid_sample", "y", None, x=x, grid=grid, align_corners=aligns, **fields)


@translates("torchvision::roi_align")
def align_regions(call: Call, x: Tensor, regions: Tensor, scale: float, *options: Any) -> Tensor:
    rows, columns, samples, is_aligned = options
    images = call.reshape(
        convert(call, take(call, regions, 1, 0, 1), torch.int64), regions.dims[:1]
    )
    fields = {"output_size": [rows, columns], "spatial_scale": scale, "aligned": is_aligned}
    boxes = take(call, regions, 1, 1, 4)
    return call.emit(
        "roi_align",
        "y",
        None,
        x=x,
        boxes=boxes,
        indices=images,
        sampling_ratio=max(samples, 0),
        **fields,
    )
