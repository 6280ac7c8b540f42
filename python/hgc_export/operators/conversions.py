"""PyTorch's conversions between types, and its rules for the types inside an operator."""

from typing import overload

import torch

from ..call import Call
from ..graph import Operand, Tensor

SIXTEEN_BITS = (torch.float16, torch.bfloat16)
# Integers that hgc computes with in a wider type, and that must then be wrapped.
NARROW_INTEGERS = (torch.int8, torch.uint8, torch.int16, torch.uint16, torch.uint32)
# For each type, the others that hold all of its values.
HELD_BY = {
    torch.int8: (torch.int32, torch.int64, *SIXTEEN_BITS, torch.float32, torch.float64),
    torch.uint8: (torch.int32, torch.int64, *SIXTEEN_BITS, torch.float32, torch.float64),
    torch.int16: (torch.int32, torch.int64, torch.float32, torch.float64),
    torch.int32: (torch.int64, torch.float64),
    torch.float16: (torch.float32, torch.float64),
    torch.bfloat16: (torch.float32, torch.float64),
    torch.float32: (torch.float64,),
}


def holds(wider: torch.dtype, dtype: torch.dtype) -> bool:
    return dtype in (wider, torch.bool) or wider in HELD_BY.get(dtype, ())


def opmath(dtype: torch.dtype) -> torch.dtype:
    """The type of the values inside one operator on `dtype`. Integers are wrapped afterwards."""
    if dtype in (torch.uint16, torch.uint32):  # PyTorch does not promote these
        return torch.int64
    return torch.promote_types(dtype, torch.float32 if dtype.is_floating_point else torch.int32)


@overload
def convert(call: Call, x: Tensor, dtype: torch.dtype) -> Tensor: ...
@overload
def convert(call: Call, x: float, dtype: torch.dtype) -> Operand: ...
def convert(call: Call, x: Operand, dtype: torch.dtype) -> Operand:
    """`x.to(dtype)`, for a tensor or a Python number."""
    x = call.operand(x)
    if not isinstance(x, Tensor):
        given = torch.float64 if isinstance(x, float) else torch.uint64 if x > 0 else torch.int64
        return call.operand(torch.tensor(x, dtype=given).to(dtype).item())
    return x if x.dtype == dtype else call.composite("cast", call.result(x.dims, dtype), x=x)


@overload
def promote(call: Call, x: Tensor, dtype: torch.dtype) -> Tensor: ...
@overload
def promote(call: Call, x: float, dtype: torch.dtype) -> Operand: ...
def promote(call: Call, x: Operand, dtype: torch.dtype) -> Operand:
    """The values of `x.to(dtype)`, for a node that widens its operands by itself."""
    return x if isinstance(x, Tensor) and holds(dtype, x.dtype) else convert(call, x, dtype)


def promoted(call: Call, *operands: Operand, dtype: torch.dtype | None = None) -> list[Operand]:
    """The operands in their common type, which is by default that of the call's result."""
    return [promote(call, operand, dtype or call.dtype) for operand in operands]


def finish(call: Call, mode: str, *operands: Operand, **options: object) -> Tensor:
    """The last pointwise node of a call, which rounds or wraps to the type of its result."""
    dtype = opmath(call.dtype) if call.dtype in NARROW_INTEGERS else call.dtype
    result = call.pointwise(mode, *operands, result=call.result(dtype=dtype), **options)
    return convert(call, result, call.dtype)
