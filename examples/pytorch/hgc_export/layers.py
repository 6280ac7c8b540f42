"""Products, convolution, attention, norms, pooling and reductions."""

import math
from collections.abc import Sequence
from fractions import Fraction

import torch

from .call import Call, fixed, operator_name, product, translates
from .graph import ExportError, Tensor
from .patterns import before_repeating_heads


@translates("matmul", "mm", "bmm")
def matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    if b.rank == 1:
        b = call.reshape(b, [*b.dims, 1])
    rank = max(a.rank, b.rank)
    a, b = call.padded(a, rank), call.padded(b, rank)
    batch = [m if m != 1 else n for m, n in zip(a.dims[:-2], b.dims[:-2], strict=True)]
    y = call.emit("matmul", "c", call.result([*batch, a.dims[-2], b.dims[-1]]), a=a, b=b)
    return call.reshape(y, call.dims())


@translates("linear")
def linear(call: Call, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y = matmul(call, x, call.swap(call.padded(weight, max(x.rank, 2)), -2, -1))
    return call.pointwise("add", y, bias) if bias else y


@translates("addmm", "baddbmm")
def addmm(call: Call, bias: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    y = call.emit("matmul", "c", a=a, b=b)
    if alpha != 1:
        y = call.pointwise("mul", y, alpha)
    if beta not in (0, 1):
        bias = call.pointwise("mul", bias, beta, result=call.result(bias.dims))
    return call.pointwise("add", y, bias) if beta else y


@translates("outer")
def outer(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return call.pointwise("mul", call.reshape(a, [*a.dims, 1]), b)


@translates("einsum")
def einsum(call: Call, equation: str, operands: list[Tensor], _path: object) -> Tensor:
    if len(operands) > 2 or "." in equation:
        raise ExportError("only one or two operands, without an ellipsis, are supported")
    return call.emit(
        "contraction", "d", equation=equation, **dict(zip("ab", operands, strict=False))
    )


def per_axis(values: Sequence[int], count: int) -> list[int]:
    return list(values) * count if len(values) == 1 else list(values)


@translates("conv1d", "conv2d", "conv3d")
def convolution(
    call: Call,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int] | str,
    dilation: Sequence[int],
    _groups: int,
) -> Tensor:
    if x.rank != weight.rank:
        raise ExportError("the input needs a batch dimension")
    spatial = x.rank - 2
    dilation = per_axis(dilation, spatial)
    sides: dict[str, list[int]] = {}
    if padding == "same":
        reach = [d * (int(r) - 1) for d, r in zip(dilation, weight.dims[2:], strict=True)]
        sides = {
            "pre_padding": [r // 2 for r in reach],
            "post_padding": [r - r // 2 for r in reach],
        }
    elif not isinstance(padding, str):
        sides = {"padding": per_axis(padding, spatial)}
    steps = {"stride": per_axis(stride, spatial), "dilation": dilation}
    options = sides | {key: value for key, value in steps.items() if set(value) != {1}}
    y = call.emit("conv", "y", None, x=x, w=weight, **options)
    return call.pointwise("add", y, call.per_channel(bias, x.rank)) if bias else y


@translates("scaled_dot_product_attention")
def attention(
    call: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float,
    causal: bool,
    scale: float | None,
    _grouped: bool,
) -> Tensor:
    if dropout:
        raise ExportError("the module is in training mode; call .eval() first")
    if q.rank > 4:
        raise ExportError("attention takes at most 4 dimensions")
    if q.rank == 4:
        k, v = (before_repeating_heads(call, node) for node in call.node.args[1:3])
    if mask and mask.dtype == torch.bool:
        additive = call.result(mask.dims, q.dtype)
        mask = call.pointwise("binary_select", 0, -math.inf, mask, result=additive)
    q, k, v = (call.padded(tensor, 4) for tensor in (q, k, v))
    o = call.emit(
        "sdpa",
        "o",
        call.result([*q.dims[:3], v.dims[3]]),
        q=q,
        k=k,
        v=v,
        attn_mask=mask,
        causal_mask=causal or None,
        attn_scale_value=fixed(q.dims[3], "a head's size") ** -0.5 if scale is None else scale,
    )
    return call.reshape(o, call.dims())


@translates("softmax", "_softmax", "_safe_softmax")
def softmax(call: Call, x: Tensor, axis: int, *_: object) -> Tensor:
    rows = call.swap(x, axis, -1)
    return call.swap(call.emit("softmax", "s", call.result(rows.dims), p=rows), axis, -1)


@translates("_native_batch_norm_legit_no_training")
def batch_norm(
    call: Call,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    _momentum: float,
    epsilon: float,
) -> list[Tensor]:
    operands = {
        "mean": mean,
        "variance": variance,
        "scale": weight or call.filled(1, mean.dims, x.dtype),
        "bias": bias or call.filled(0, mean.dims, x.dtype),
    }
    fields = {role: call.per_channel(tensor, x.rank) for role, tensor in operands.items()}
    return [call.emit("batchnorm_inference", "y", None, x=x, **fields, epsilon=epsilon)]


@translates("layer_norm")
def layer_norm(
    call: Call,
    x: Tensor,
    shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    _cudnn: bool,
) -> Tensor:
    return call.emit(
        "layernorm",
        "y",
        x=x,
        scale=weight or call.filled(1, shape, x.dtype),
        bias=bias or call.filled(0, shape, x.dtype),
        epsilon=epsilon,
        normalized_dim_count=len(shape),
    )


@translates("rms_norm")
def rms_norm(
    call: Call, x: Tensor, shape: Sequence[int], weight: Tensor | None, epsilon: float | None
) -> Tensor:
    if epsilon is None:
        epsilon = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
    scale = weight or call.filled(1, shape, x.dtype)
    axes = list(range(-len(shape), 0))
    return call.emit("rmsnorm", "y", x=x, scale=scale, epsilon=epsilon, axes=axes)


@translates("group_norm")
def group_norm(
    call: Call,
    x: Tensor,
    groups: int,
    weight: Tensor | None,
    bias: Tensor | None,
    epsilon: float,
    _cudnn: bool,
) -> Tensor:
    size = fixed(x.dims[1], "the channels") // groups
    grouped = call.reshape(x, [x.dims[0], groups, size, product(x.dims[2:])])
    scale, shift = (
        call.reshape(given or call.filled(value, x.dims[1:2], x.dtype), [groups, size, 1])
        for given, value in ((weight, 1), (bias, 0))
    )
    result = call.result(grouped.dims)
    y = call.emit(
        "layernorm", "y", result, x=grouped, scale=scale, bias=shift, epsilon=epsilon, axes=[2, 3]
    )
    return call.reshape(y, x.dims)


REDUCTIONS = {"sum": "add", "mean": "avg", "amax": "max", "amin": "min"}


def reduce(call: Call, mode: str, x: Tensor, axes: Sequence[int]) -> Tensor:
    axes = sorted(axis % x.rank for axis in axes)
    kept = call.result([1 if i in axes else size for i, size in enumerate(x.dims)])
    exact = None if kept.dtype.is_floating_point else "int64"
    y = call.emit(
        "reduction", "out", kept, **{"in": x}, mode=mode, axes=axes, compute_data_type=exact
    )
    return call.reshape(y, call.dims())


@translates(*REDUCTIONS)
def reduction(call: Call, x: Tensor, axes: object = None, *_: object) -> Tensor:
    chosen = axes if isinstance(axes, list) and axes else range(x.rank)
    return reduce(call, REDUCTIONS[operator_name(call.node)], x, chosen)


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


@translates("adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d")
def adaptive_average_pool(call: Call, x: Tensor, size: Sequence[int]) -> Tensor:
    if set(size) == {1}:
        return reduce(call, "avg", x, range(-spatial_count(call, x), 0))
    window = spelled(ratios(call, x))
    return call.emit("resample", "y", x=x, mode="avgpool_exclude_padding", window=window)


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


READ_WEIGHTS_ONCE = (linear, convolution, batch_norm, group_norm)
"""Translators that use a parameter in one shape only, and do not hand it on."""
