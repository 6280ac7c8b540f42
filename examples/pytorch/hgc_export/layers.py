"""Products, convolution and norms."""

from collections.abc import Sequence
from typing import Any

import torch

from .attention import spelled_out_attention
from .call import Call, broadcast, fixed, product, translates
from .graph import ExportError, Tensor


@translates("matmul", "mm", "bmm")
def matmul_or_attention(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return spelled_out_attention(call) or matmul(call, a, b)


def matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    if b.rank == 1:
        b = call.reshape(b, [*b.dims, 1])
    rank = max(a.rank, b.rank)
    a, b = call.padded(a, rank), call.padded(b, rank)
    batch = broadcast(a.dims[:-2], b.dims[:-2])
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
    letters = equation.replace(" ", "").replace(",", "").partition("->")[0]
    if len(set(zip(letters, (size for x in operands for size in x.dims)))) > len(set(letters)):
        raise ExportError("a letter must have one size")
    return call.emit(
        "contraction", "d", equation=equation, **dict(zip("ab", operands, strict=False))
    )


def per_axis(values: Sequence[int], count: int) -> list[int]:
    return list(values) * count if len(values) == 1 else list(values)


def convolved_axes(x: Tensor, weight: Tensor) -> int:
    if x.rank != weight.rank:
        raise ExportError("the input needs a batch dimension")
    return len([fixed(size, "a convolved size") for size in x.dims[2:]])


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
    spatial = convolved_axes(x, weight)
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


@translates("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def transposed_convolution(
    call: Call,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    _output_padding: Sequence[int],
    _groups: int,
    dilation: Sequence[int],
) -> Tensor:
    spatial = convolved_axes(x, weight)
    given = {"stride": stride, "padding": padding, "dilation": dilation}
    options = {key: per_axis(values, spatial) for key, values in given.items()}
    y = call.emit("conv_dgrad", "dx", None, dy=x, w=weight, **options)
    y.declares_dims = True
    return call.pointwise("add", y, call.per_channel(bias, x.rank)) if bias else y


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
        scale=weight or call.filled(1, x.dims[-len(shape) :], x.dtype),
        bias=bias or call.filled(0, x.dims[-len(shape) :], x.dtype),
        epsilon=epsilon,
        normalized_dim_count=len(shape),
    )


@translates("rms_norm")
def rms_norm(
    call: Call, x: Tensor, shape: Sequence[int], weight: Tensor | None, epsilon: float | None
) -> Tensor:
    if epsilon is None:
        epsilon = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
    scale = weight or call.filled(1, x.dims[-len(shape) :], x.dtype)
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


@translates("instance_norm")
def instance_norm(
    call: Call, x: Tensor, weight: Tensor | None, bias: Tensor | None, *options: Any
) -> Tensor:
    mean, variance, of_input, momentum, epsilon, _cudnn = options
    if not of_input:
        return batch_norm(call, x, weight, bias, mean, variance, momentum, epsilon)[0]
    return group_norm(call, x, fixed(x.dims[1], "the channels"), weight, bias, epsilon, False)


READ_WEIGHTS_ONCE = (linear, convolution, batch_norm, group_norm)
"""Translators that use a parameter in one shape only, and do not hand it on."""
