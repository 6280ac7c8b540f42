"""Products and convolution."""

from collections.abc import Sequence
from typing import Any

import torch

from ..call import Call, broadcast, compute_type, fixed, translates
from ..errors import ExportError
from ..graph import Operand, Tensor, type_name
from ..sizes import Size
from .conversions import convert, finish, opmath, promote
from .movement import pad_with_constant


def sum_of_products(
    call: Call, type_: str, role: str, dims: Sequence[Size], has_bias: bool, **fields: object
) -> Tensor:
    """A node that sums products. PyTorch adds a bias to the sum before it rounds it."""
    is_rounded = call.dtype.is_floating_point and not has_bias
    result = call.result(dims, call.dtype if is_rounded else opmath(call.dtype))
    if not call.dtype.is_floating_point:
        fields["compute_data_type"] = type_name(compute_type(call.dtype, []))
    return call.emit(type_, role, result, **fields)


def with_bias(call: Call, total: Tensor, bias: Operand | None) -> Tensor:
    return convert(call, total, call.dtype) if bias is None else finish(call, "add", total, bias)


def matrix_product(call: Call, a: Tensor, b: Tensor, has_bias: bool) -> Tensor:
    if a.dims[-1] == 0:
        return call.filled(0, call.dims(), call.dtype)
    if b.rank == 1:
        b = call.reshape(b, [*b.dims, 1])
    rank = max(a.rank, b.rank)
    a, b = call.padded(a, rank), call.padded(b, rank)
    dims = [*broadcast(a.dims[:-2], b.dims[:-2]), a.dims[-2], b.dims[-1]]
    return call.reshape(sum_of_products(call, "matmul", "c", dims, has_bias, a=a, b=b), call.dims())


@translates("matmul", "mm", "bmm", takes_empty=True)
def matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return with_bias(call, matrix_product(call, a, b, False), None)


@translates("linear", takes_empty=True)
def linear(call: Call, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if weight.rank > 1:
        weight = call.swap(call.padded(weight, x.rank), -2, -1)
    return with_bias(call, matrix_product(call, x, weight, bias is not None), bias)


@translates("_grouped_mm", "transformers::grouped_mm_fallback")
def grouped_product(call: Call, a: Tensor, b: Tensor, ends: Tensor | None, *options: Any) -> Tensor:
    """A row's group is the number of groups that end at or before it. PyTorch leaves the rows past
    the last end undefined."""
    if (a.rank, b.rank) != (2, 3) or ends is None or any(o is not None for o in options):
        raise ExportError("only rows by a stack of matrices are supported, with `offs` alone")
    passed = call.step("cmp_ge", call.positions(a.dims[0], 1), ends, dtype=torch.int32)
    counts = call.result([a.dims[0], 1], torch.int32)
    call.emit("reduction", "out", counts, mode="add", axes=[1], **{"in": passed})
    groups = call.step("min", call.reshape(counts, a.dims[:1]), fixed(b.dims[0], "the groups") - 1)
    return call.emit("grouped_matmul", "y", x=a, w=b, indices=groups)


@translates("addmm", "baddbmm", takes_empty=True)
def addmm(call: Call, bias: Tensor, a: Tensor, b: Tensor, *factors: Any) -> Tensor:
    if len(factors) != 2:
        raise ExportError("out_dtype is not supported")
    wide = opmath(call.dtype)
    beta, alpha = (promote(call, factor, wide) for factor in factors)
    y = matrix_product(call, a, b, True)
    if alpha != 1:  # with a factor of 0, NaN in its operands does not count
        y = call.step("mul", y, alpha) if alpha != 0 else call.spread("identity", 0)
    if beta != 1:
        bias = call.step("mul", bias, beta, dtype=wide)
    return with_bias(call, y, bias if beta != 0 else None)


@translates("outer")
def outer(call: Call, a: Tensor, b: Tensor) -> Tensor:
    a, b = promote(call, a, call.dtype), promote(call, b, call.dtype)
    return finish(call, "mul", call.reshape(a, [*a.dims, 1]), b)


@translates("einsum")
def einsum(call: Call, equation: str, operands: list[Tensor], _path: object) -> Tensor:
    if len(operands) > 2 or "." in equation:
        raise ExportError("only one or two operands, without an ellipsis, are supported")
    letters = equation.replace(" ", "").replace(",", "").partition("->")[0]
    if len(set(zip(letters, (size for x in operands for size in x.dims)))) > len(set(letters)):
        raise ExportError("a letter must have one size")
    roles = {role: promote(call, x, call.dtype) for role, x in zip("ab", operands, strict=False)}
    y = sum_of_products(call, "contraction", "d", call.dims(), False, equation=equation, **roles)
    return with_bias(call, y, None)


def per_axis(values: Sequence[int], count: int) -> list[int]:
    return list(values) * count if len(values) == 1 else list(values)


def convolved_axes(x: Tensor, weight: Tensor) -> int:
    if x.rank != weight.rank:
        raise ExportError("the input needs a batch dimension")
    for size in (x.dims[1], *weight.dims):
        fixed(size, "the channels and the filter")
    return x.rank - 2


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
        reach = [
            d * (fixed(r, "a filter") - 1) for d, r in zip(dilation, weight.dims[2:], strict=True)
        ]
        sides = {
            "pre_padding": [r // 2 for r in reach],
            "post_padding": [r - r // 2 for r in reach],
        }
    elif not isinstance(padding, str):
        sides = {"padding": per_axis(padding, spatial)}
    steps = {"stride": per_axis(stride, spatial), "dilation": dilation}
    options = sides | {key: value for key, value in steps.items() if set(value) != {1}}
    y = sum_of_products(call, "conv", "y", call.dims(), bias is not None, x=x, w=weight, **options)
    return with_bias(call, y, bias and call.per_channel(bias, x.rank))


@translates("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def transposed_convolution(
    call: Call,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    output_padding: Sequence[int],
    _groups: int,
    dilation: Sequence[int],
) -> Tensor:
    spatial = convolved_axes(x, weight)
    given = {"stride": stride, "padding": padding, "dilation": dilation}
    options = {key: per_axis(values, spatial) for key, values in given.items()}
    # With dilation, the output's padding may be a stride or more. The convolution that this is the
    # gradient of then has more results than x has elements, and the rest are 0.
    extra = [
        size // step for size, step in zip(per_axis(output_padding, spatial), options["stride"])
    ]
    x = pad_with_constant(call, x, [side for count in extra[::-1] for side in (0, count)], 0)
    has_bias = bias is not None
    y = sum_of_products(call, "conv_dgrad", "dx", call.dims(), has_bias, dy=x, w=weight, **options)
    y.declares_dims = True
    return with_bias(call, y, bias and call.per_channel(bias, x.rank))


@translates("convolution", "_convolution")
def any_convolution(
    call: Call, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any
) -> Tensor:
    stride, padding, dilation, is_transposed, output_padding, groups = options[:6]
    if not is_transposed:
        return convolution(call, x, weight, bias, stride, padding, dilation, groups)
    geometry = stride, padding, output_padding, groups, dilation
    return transposed_convolution(call, x, weight, bias, *geometry)
