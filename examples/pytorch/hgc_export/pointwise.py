"""Operators that work element by element, and those that make a tensor from nothing."""

import math
from typing import Any

import torch
from torch import fx

from .call import TRANSLATORS, Call, Translator, operator_name, translates
from .graph import ExportError, Operand, Tensor
from .patterns import rms_norm_of

SAME_NAME = (
    "abs neg ceil floor exp log sqrt rsqrt erf sin cos tan sinh cosh asin acos atan reciprocal "
    "relu sigmoid tanh mish logical_and logical_or logical_not"
)
MODES = {name: name for name in SAME_NAME.split()} | {
    "silu": "swish",
    "maximum": "max",
    "minimum": "min",
    "fmod": "mod",
    "eq": "cmp_eq",
    "ne": "cmp_neq",
    "gt": "cmp_gt",
    "ge": "cmp_ge",
    "lt": "cmp_lt",
    "le": "cmp_le",
}
OF_BOOLEANS = {
    "bitwise_and": "logical_and",
    "__and__": "logical_and",
    "bitwise_or": "logical_or",
    "__or__": "logical_or",
    "bitwise_not": "logical_not",
}


def plain(mode: str) -> Translator:
    return lambda call, *operands: call.pointwise(mode, *operands)


TRANSLATORS.update({name: plain(mode) for name, mode in MODES.items()})


@translates(*OF_BOOLEANS)
def bitwise(call: Call, *operands: Operand) -> Tensor:
    if call.example().dtype != torch.bool:
        raise ExportError("only booleans are supported")
    return call.pointwise(OF_BOOLEANS[operator_name(call.node)], *operands)


@translates("add", "sub", "rsub")
def add(call: Call, a: Operand, b: Operand, alpha: float) -> Tensor:
    name = operator_name(call.node)
    if name == "rsub":
        a, b = b, a
    if alpha != 1 and isinstance(b, Tensor):
        b = call.pointwise("mul", b, alpha, result=call.result(b.dims))
    elif not isinstance(b, Tensor):
        b = b * alpha
    return call.pointwise("add" if name == "add" else "sub", a, b)


@translates("mul")
def multiply(call: Call, a: Operand, b: Operand) -> Tensor:
    return rms_norm_of(call) or call.pointwise("mul", a, b)


@translates("div")
def divide(call: Call, a: Operand, b: Operand, rounding: str | None = None) -> Tensor:
    if rounding:
        raise ExportError(f"rounding_mode={rounding!r} is not supported")
    return call.pointwise("div", a, b)


@translates("pow", "square")
def power(call: Call, x: Operand, exponent: Operand = 2) -> Tensor:
    if isinstance(exponent, Tensor) or exponent not in (2, 3):
        return call.pointwise("pow", x, exponent)
    square = call.pointwise("mul", x, x)
    return square if exponent == 2 else call.pointwise("mul", square, x)


@translates("gelu")
def gelu(call: Call, x: Tensor, approximate: str) -> Tensor:
    return call.pointwise("gelu_approx_tanh" if approximate == "tanh" else "gelu", x)


@translates("leaky_relu")
def leaky_relu(call: Call, x: Tensor, slope: float) -> Tensor:
    return call.pointwise("relu", x, relu_lower_clip_slope=slope)


@translates("elu")
def elu(call: Call, x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    if scale != 1 or input_scale != 1:
        raise ExportError("scale and input_scale must be 1")
    return call.pointwise("elu", x, elu_alpha=alpha)


@translates("softplus")
def softplus(call: Call, x: Tensor, beta: float, _threshold: float) -> Tensor:
    return call.pointwise("softplus", x, softplus_beta=beta)


@translates("clamp", "clamp_min", "hardtanh")
def clamp(call: Call, x: Tensor, low: Operand | None, high: Operand | None = None) -> Tensor:
    bounds = [bound for bound in (low, high) if isinstance(bound, int | float)]
    if len(bounds) == 2 and all(map(math.isfinite, bounds)) and x.dtype.is_floating_point:
        return call.pointwise("relu", x, relu_lower_clip=low, relu_upper_clip=high)
    if low is not None:
        x = call.pointwise("max", x, low)
    return x if high is None else call.pointwise("min", x, high)


@translates("relu6")
def relu6(call: Call, x: Tensor) -> Tensor:
    return call.pointwise("relu", x, relu_upper_clip=6)


@translates("hardsigmoid", "hardswish")
def hard_gate(call: Call, x: Tensor) -> Tensor:
    ramp = call.pointwise("add", call.pointwise("mul", x, 1 / 6), 0.5)
    gate = call.pointwise("relu", ramp, relu_upper_clip=1)
    return call.pointwise("mul", x, gate) if operator_name(call.node) == "hardswish" else gate


@translates("where")
def where(call: Call, condition: Tensor, a: Operand, b: Operand) -> Tensor:
    return call.pointwise("binary_select", a, b, condition)


@translates("masked_fill")
def masked_fill(call: Call, x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return call.pointwise("binary_select", value, x, mask)


@translates(
    "clone", "contiguous", "alias", "detach", "lift_fresh_copy", "_to_copy", "to", "type_as"
)
def convert(call: Call, x: Tensor, *_: object) -> Tensor:
    dtype = call.example().dtype
    if x.dtype == dtype:
        return x
    if x.dtype.is_floating_point and not dtype.is_floating_point and dtype != torch.bool:
        # PyTorch truncates, and hgc rounds.
        negative = call.pointwise("cmp_lt", x, 0, result=call.result(dtype=x.dtype))
        up, down = (
            call.pointwise(m, x, result=call.result(dtype=x.dtype)) for m in ("ceil", "floor")
        )
        return call.pointwise("binary_select", up, down, negative)
    return call.pointwise("identity", x)


@translates("dropout")
def dropout(_call: Call, x: Tensor, probability: float, training: bool) -> Tensor:
    if training and probability:
        raise ExportError("the module is in training mode; call .eval() first")
    return x


@translates("zeros", "zeros_like", "new_zeros", "ones", "ones_like", "new_ones")
def zeros_or_ones(call: Call, *_: object) -> Tensor:
    return call.spread("identity", int("ones" in operator_name(call.node)))


@translates("full", "full_like", "new_full", "scalar_tensor")
def full(call: Call, *arguments: Operand) -> Tensor:
    position = {"scalar_tensor": 0, "new_full": 2}.get(operator_name(call.node), 1)
    return call.spread("identity", arguments[position])


@translates("arange")
def arange(call: Call, *_: object) -> Tensor:
    given: Any = fx.node.map_arg(call.node.args, call.values.__getitem__)
    start, step = given[0] if len(given) > 1 else 0, given[2] if len(given) > 2 else 1
    index = call.spread("gen_index", 0, axis=0)
    if step != 1:
        index = call.pointwise("mul", index, step)
    return index if isinstance(start, int) and start == 0 else call.pointwise("add", index, start)


@translates("triu", "tril")
def triangle(call: Call, x: Tensor, diagonal: int) -> Tensor:
    row, column = (
        call.pointwise("gen_index", x, result=call.result(dtype=torch.int32), axis=axis)
        for axis in (-2, -1)
    )
    offset = call.pointwise("sub", column, row, result=call.result(dtype=torch.int32))
    mode = "cmp_ge" if operator_name(call.node) == "triu" else "cmp_le"
    kept = call.pointwise(mode, offset, diagonal, result=call.result(dtype=torch.bool))
    return call.pointwise("binary_select", x, 0, kept)
