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
    "asinh acosh atanh relu sigmoid tanh mish logical_and logical_or logical_not"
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
    "bitwise_xor": "cmp_neq",
    "__xor__": "cmp_neq",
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
    elif alpha != 1 and not isinstance(b, Tensor):
        b = b * alpha
    return call.pointwise("add" if name == "add" else "sub", a, b)


@translates("mul")
def multiply(call: Call, a: Operand, b: Operand) -> Tensor:
    return rms_norm_of(call) or call.pointwise("mul", a, b)


@translates("sign")
def sign(call: Call, x: Tensor) -> Tensor:
    return call.pointwise("sub", call.step("cmp_gt", x, 0), call.step("cmp_lt", x, 0))


def was_rounded_up(call: Call, rest: Tensor, divisor: Operand) -> Tensor:
    """Whether truncating rounded a quotient up: its remainder's sign is then not the divisor's."""
    return call.step("cmp_lt", call.step("mul", sign(call, rest), divisor), 0)


@translates("remainder")
def remainder(call: Call, a: Operand, b: Operand) -> Tensor:
    rest = call.pointwise("mod", a, b)
    wrapped = call.pointwise("add", rest, b)
    return call.pointwise("binary_select", wrapped, rest, was_rounded_up(call, rest, b))


@translates("floor_divide")
def floor_divide(call: Call, a: Operand, b: Operand) -> Tensor:
    return divide(call, a, b, "floor")


@translates("div")
def divide(call: Call, a: Operand, b: Operand, rounding: str | None = None) -> Tensor:
    if rounding != "floor":
        quotient = call.pointwise("div", a, b)
        return truncate(call, quotient) if rounding else quotient
    rest = call.pointwise("mod", a, b)
    quotient = call.pointwise("div", call.pointwise("sub", a, rest), b)
    if quotient.dtype.is_floating_point:  # it is whole but for rounding
        quotient = call.pointwise("floor", call.pointwise("add", quotient, 0.5))
    return call.pointwise("sub", quotient, was_rounded_up(call, rest, b))


@translates("trunc")
def truncate(call: Call, x: Tensor) -> Tensor:
    if not x.dtype.is_floating_point:
        return x
    up, down = call.step("ceil", x), call.step("floor", x)
    return call.pointwise("binary_select", up, down, call.step("cmp_lt", x, 0))


@translates("isnan")
def is_nan(call: Call, x: Tensor) -> Tensor:
    return call.pointwise("cmp_neq", x, x)


@translates("isinf")
def is_infinite(call: Call, x: Tensor) -> Tensor:
    return call.pointwise("cmp_eq", call.step("abs", x), math.inf)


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
    if scale == input_scale == 1:
        return call.pointwise("elu", x, elu_alpha=alpha)
    below = call.pointwise("elu", call.step("mul", x, input_scale), elu_alpha=alpha)
    unscaled = call.step("binary_select", x, below, call.step("cmp_gt", x, 0))
    return call.pointwise("mul", unscaled, scale)


@translates("softplus")
def softplus(call: Call, x: Tensor, beta: float, threshold: float) -> Tensor:
    if threshold < 20:  # from there on, the function is x in single precision anyway
        raise ExportError("the threshold must be at least 20")
    return call.pointwise("softplus", x, softplus_beta=beta)


@translates("clamp", "clamp_min", "hardtanh")
def clamp(call: Call, x: Tensor, low: Operand | None, high: Operand | None = None) -> Tensor:
    bounds = [bound for bound in (low, high) if isinstance(bound, int | float)]
    is_range = len(bounds) == 2 and -math.inf < bounds[0] <= bounds[1] < math.inf
    if is_range and x.dtype in (torch.float16, torch.bfloat16, torch.float32):
        return call.pointwise("relu", x, relu_lower_clip=low, relu_upper_clip=high)
    if low is not None:
        x = call.step("max", x, low, dtype=call.example().dtype)
    return x if high is None else call.pointwise("min", x, high)


@translates("clamp_max")
def clamp_max(call: Call, x: Tensor, high: Operand) -> Tensor:
    return clamp(call, x, None, high)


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
    dtype = call.example().dtype.to_real()
    if x.dtype == dtype:
        return x
    if x.dtype.is_floating_point and not dtype.is_floating_point and dtype != torch.bool:
        return truncate(call, x)  # hgc would round
    return call.pointwise("identity", x)


@translates("copy")
def copy(call: Call, _old: Tensor, x: Tensor, _non_blocking: bool) -> Tensor:
    return convert(call, call.expand(x, call.dims()))


@translates("dropout")
def dropout(_call: Call, x: Tensor, probability: float, training: bool) -> Tensor:
    if training and probability:
        raise ExportError("the module is in training mode; call .eval() first")
    return x


@translates(*(f.format(x) for f in ("{}", "{}_like", "new_{}") for x in ("zeros", "ones", "empty")))
def zeros_or_ones(call: Call, *_: object) -> Tensor:
    return call.spread("identity", int("ones" in operator_name(call.node)))


@translates("full", "full_like", "new_full", "scalar_tensor", "fill")
def full(call: Call, *arguments: Operand) -> Tensor:
    position = {"scalar_tensor": 0, "new_full": 2}.get(operator_name(call.node), 1)
    return call.spread("identity", arguments[position])


@translates("arange")
def arange(call: Call, *_: object) -> Tensor:
    given: Any = fx.node.map_arg(call.node.args, call.values.__getitem__)
    start, step = given[0] if len(given) > 1 else 0, given[2] if len(given) > 2 else 1
    index = call.spread("gen_index", 0, axis=0)
    if not isinstance(step, int) or step != 1:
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
