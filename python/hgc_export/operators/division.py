"""Quotients and remainders."""

import torch

from ..call import Call, operator_name, translates
from ..errors import ExportError
from ..graph import Operand, Tensor
from ..sizes import product
from .conversions import NARROW_INTEGERS, SIXTEEN_BITS, convert, finish, opmath, promote, promoted


def factor_type(call: Call, second: Operand) -> torch.dtype:
    """A 16-bit tensor is multiplied or divided by a single number without rounding that number."""
    is_single = not isinstance(second, Tensor) or product(second.dims) == 1
    return opmath(call.dtype) if is_single and call.dtype in SIXTEEN_BITS else call.dtype


def check_divisor(call: Call, divisor: Operand) -> None:
    if divisor == 0 and not call.dtype.is_floating_point:
        raise ExportError("it divides an integer by 0")


@translates("fmod", "remainder", is_final=True)
def remainder(call: Call, a: Operand, b: Operand) -> Tensor:
    a, b = promoted(call, a, b)
    check_divisor(call, b)
    if operator_name(call.node) == "fmod":
        return call.pointwise("mod", a, b)
    return call.composite("remainder", a=a, b=b)


@translates("div", is_final=True)
def divide(call: Call, a: Operand, b: Operand, rounding: str | None = None) -> Tensor:
    dtype = factor_type(call, b)
    a, b = promote(call, a, call.dtype), promote(call, b, dtype)
    check_divisor(call, b)
    if rounding == "floor":
        wide = call.result(dtype=opmath(dtype) if dtype in NARROW_INTEGERS else dtype)
        return convert(call, call.composite("floor_div", wide, a=a, b=b), call.dtype)
    if not dtype.is_floating_point or not rounding:
        return finish(call, "div", a, b)
    return call.composite("trunc", x=call.step("div", a, b, dtype=dtype))


@translates("floor_divide", is_final=True)
def floor_divide(call: Call, a: Operand, b: Operand) -> Tensor:
    return divide(call, a, b, "floor")
