"""Operators that work element by element, and those that make a tensor from nothing.

Each converts its operands to their common type, works in that type's opmath, and rounds once.
"""

from typing import Any

import torch
from torch import fx

from ..call import Call, operator_name, translates
from ..errors import ExportError
from ..graph import Operand, Tensor
from .conversions import SIXTEEN_BITS, convert, finish, opmath, promote, promoted
from .division import factor_type

SAME_NAME = (
    "abs neg ceil floor exp log sqrt rsqrt erf sin cos tan sinh cosh asin acos atan reciprocal "
    "asinh acosh atanh sigmoid tanh mish exp2 expm1 log2 log10 log1p erfc erfinv lgamma "
    "atan2 hypot copysign nextafter"
)
MODES = {name: name for name in SAME_NAME.split()} | {"silu": "swish"}
COMPARISONS = {
    "eq": "cmp_eq",
    "ne": "cmp_neq",
    "gt": "cmp_gt",
    "ge": "cmp_ge",
    "lt": "cmp_lt",
    "le": "cmp_le",
    "logical_and": "logical_and",
    "logical_or": "logical_or",
}
BITS = {
    **{f"bitwise_{name}": f"bit_{name}" for name in ("and", "or", "xor", "not")},
    **{f"__{name}__": f"bit_{name}" for name in ("and", "or", "xor")},
    **{f"bitwise_{way}_shift": f"shift_{way}" for way in ("left", "right")},
    **{f"__{way[0]}shift__": f"shift_{way}" for way in ("left", "right")},
}
OF_BOOLEANS = {
    "bit_and": "logical_and",
    "bit_or": "logical_or",
    "bit_xor": "cmp_neq",
    "bit_not": "logical_not",
}
# Except in half, PyTorch takes these powers as roots, which differ from pow at -0 and -infinity.
ROOTS = {0.5: "sqrt", -0.5: "rsqrt"}


@translates(*MODES)
def function(call: Call, *operands: Operand) -> Tensor:
    name = operator_name(call.node)
    if name == "nextafter" and call.dtype in SIXTEEN_BITS:
        raise ExportError("the node is for float32 and float64")
    return finish(call, MODES[name], *promoted(call, *operands))


@translates("round")
def nearest_whole(call: Call, x: Tensor, decimals: int = 0) -> Tensor:
    if not x.dtype.is_floating_point or not decimals:
        return call.pointwise("round", x) if x.dtype.is_floating_point else x
    there, back = ("mul", "div") if decimals > 0 else ("div", "mul")
    scaled = call.step(there, x, 10.0 ** abs(decimals), dtype=opmath(x.dtype))
    return call.pointwise(back, call.step("round", scaled), 10.0 ** abs(decimals))


@translates("signbit")
def has_minus_sign(call: Call, x: Tensor) -> Tensor:
    return call.pointwise(
        "cmp_lt", call.step("copysign", 1, x) if x.dtype.is_floating_point else x, 0
    )


@translates(*COMPARISONS)
def compare(call: Call, a: Operand, b: Operand) -> Tensor:
    examples: Any = fx.node.map_arg(call.node.args, lambda node: node.meta["val"])
    # Only the kind of a Python number counts, and a dynamic one would become fixed.
    kinds = {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}
    common = torch.result_type(*(kinds.get(type(example), example) for example in examples))
    operands = promoted(call, a, b, dtype=common)
    return call.pointwise(COMPARISONS[operator_name(call.node)], *operands)


@translates(*BITS)
def bitwise(call: Call, *operands: Operand) -> Tensor:
    mode = BITS[operator_name(call.node)]
    if call.dtype == torch.bool:
        return call.pointwise(OF_BOOLEANS[mode], *operands)
    return call.pointwise(mode, *(convert(call, operand, call.dtype) for operand in operands))


@translates("logical_not")
def is_zero(call: Call, x: Tensor) -> Tensor:
    return call.pointwise("logical_not", x)


@translates("maximum", "minimum")
def larger_or_smaller(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return call.pointwise(operator_name(call.node)[:3], *promoted(call, a, b))


@translates("add", "sub", "rsub")
def add(call: Call, a: Operand, b: Operand, alpha: float) -> Tensor:
    name = operator_name(call.node)
    a, b, factor = promoted(call, *((b, a) if name == "rsub" else (a, b)), alpha)
    mode = "add" if name == "add" else "sub"
    # PyTorch fuses the multiply and the add, so the product alone does not overflow.
    enlarges = not isinstance(factor, int | float) or abs(factor) > 1
    if enlarges and call.dtype in (torch.float32, torch.bfloat16) and isinstance(b, Tensor):
        product = call.step("mul", convert(call, b, torch.float64), factor)
        return convert(call, call.step(mode, a, product, dtype=torch.float64), call.dtype)
    if factor != 1:
        b = call.step("mul", b, factor, dtype=opmath(call.dtype))
    return finish(call, mode, a, b)


@translates("mul")
def multiply(call: Call, a: Operand, b: Operand) -> Tensor:
    return finish(call, "mul", promote(call, a, call.dtype), promote(call, b, factor_type(call, b)))


@translates("sign", "trunc", "isinf", "hardsigmoid", "hardswish")
def same_composite(call: Call, x: Tensor) -> Tensor:
    return call.composite(operator_name(call.node), x=x)


@translates("isnan")
def is_nan(call: Call, x: Tensor) -> Tensor:
    return call.pointwise("cmp_neq", x, x)


@translates("pow", "square")
def power(call: Call, x: Operand, given: Operand = 2) -> Tensor:
    x, exponent = promoted(call, x, given)
    if not isinstance(given, int | float):
        return finish(call, "pow", x, exponent)
    if given in ROOTS and call.dtype != torch.float16:
        return finish(call, ROOTS[given], x)
    if given in (2, 3):
        lower = x if given == 2 else call.step("mul", x, x, dtype=opmath(call.dtype))
        return finish(call, "mul", lower, x)
    return finish(call, "pow", x, exponent)


@translates("logit")
def logit(call: Call, x: Tensor, epsilon: float | None) -> Tensor:
    """Unlike most, PyTorch's kernel rounds every step to the result's type."""
    x = convert(call, x, call.dtype)
    if epsilon is not None and epsilon >= 0:
        low = promote(call, epsilon, call.dtype)
        high = promote(call, 1 - low if isinstance(low, float) else 1, call.dtype)
        below = call.step("binary_select", high, x, call.step("cmp_gt", x, high), dtype=call.dtype)
        x = call.step("binary_select", low, below, call.step("cmp_lt", x, low), dtype=call.dtype)
    return call.pointwise("log", call.step("div", x, call.step("sub", 1, x)))


@translates("gelu")
def gelu(call: Call, x: Tensor, approximate: str) -> Tensor:
    return call.pointwise("gelu_approx_tanh" if approximate == "tanh" else "gelu", x)


@translates("relu")
def relu(call: Call, x: Tensor) -> Tensor:
    return call.pointwise("relu", x) if x.dtype.is_floating_point else clamp(call, x, 0)


@translates("leaky_relu")
def leaky_relu(call: Call, x: Tensor, slope: float) -> Tensor:
    return call.composite("leaky_relu", x=x, alpha=slope)


@translates("elu")
def elu(call: Call, x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    if scale == input_scale == alpha == 1:
        return call.pointwise("elu", x)
    return call.composite("selu", x=x, alpha=alpha, beta=input_scale, scale=scale)


@translates("softplus")
def softplus(call: Call, x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = call.step("mul", x, beta, dtype=opmath(x.dtype))
    smooth = call.step("div", call.step("softplus", scaled), beta)
    return call.pointwise("binary_select", x, smooth, call.step("cmp_gt", scaled, threshold))


@translates("clamp", "clamp_min", "hardtanh")
def clamp(call: Call, x: Tensor, low: Operand | None, high: Operand | None = None) -> Tensor:
    for mode, bound in (("max", low), ("min", high)):
        if bound is not None:
            x = call.step(mode, *promoted(call, x, bound), dtype=call.dtype)
    return x


@translates("clamp_max")
def clamp_max(call: Call, x: Tensor, high: Operand) -> Tensor:
    return clamp(call, x, None, high)


@translates("relu6")
def relu6(call: Call, x: Tensor) -> Tensor:
    return clamp(call, x, 0, 6)


@translates("where")
def where(call: Call, condition: Tensor, a: Operand, b: Operand) -> Tensor:
    return call.pointwise("binary_select", *promoted(call, a, b), condition)


@translates("masked_fill")
def masked_fill(call: Call, x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return where(call, mask, value, x)


@translates(
    "clone", "contiguous", "alias", "detach", "lift_fresh_copy", "_to_copy", "to", "type_as"
)
def cast(call: Call, x: Tensor, *_: object) -> Tensor:
    return convert(call, x, call.dtype)


@translates("copy")
def copy(call: Call, _old: Tensor, x: Tensor, _non_blocking: bool) -> Tensor:
    return call.expand(cast(call, x), call.dims())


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
    return call.spread("identity", promote(call, arguments[position], call.dtype))


@translates("arange")
def arange(call: Call, *_: object) -> Tensor:
    given: Any = fx.node.map_arg(call.node.args, call.values.__getitem__)
    start = given[0] if len(given) > 1 else 0
    step: Any = given[2] if len(given) > 2 else call.node.kwargs.get("step", 1)
    is_whole = all(isinstance(number, int | torch.SymInt) for number in (start, step))
    dtype = torch.float64 if call.dtype.is_floating_point and not is_whole else torch.int64
    start, step = promoted(call, start, step, dtype=dtype)
    index = call.positions(call.dims()[0])
    if step != 1:
        index = call.step("mul", index, step, dtype=dtype)
    if start != 0:
        index = call.step("add", index, start, dtype=dtype)
    return cast(call, index)


@translates("triu", "tril")
def triangle(call: Call, x: Tensor, diagonal: int) -> Tensor:
    return call.composite(operator_name(call.node), x=x, diagonal=diagonal)
