"""Arithmetic and products, restated with simpler operators."""

import math
from typing import Any

import torch
from torch import Tensor

from ..restating import RESTATEMENTS, restates
from .conversions import opmath

EUCLID_STEPS = {1: 13, 2: 24, 4: 47, 8: 93}  # the most that it can take, by the size of the type


def widened(*tensors: Tensor) -> list[Tensor]:
    return [x.to(opmath(x.dtype)) for x in tensors]


RESTATEMENTS["fmax"] = lambda a, b: torch.where(b.isnan() | (a >= b), a, b)
RESTATEMENTS["fmin"] = lambda a, b: torch.where(b.isnan() | (a <= b), a, b)
RESTATEMENTS["angle"] = lambda x: torch.where(
    x.isnan(), x, (x < 0).to(torch.result_type(x, 1.0)) * math.pi
)


@restates("gcd")
def greatest_common_divisor(a: Tensor, b: Tensor) -> Tensor:
    a, b = (x.to(torch.result_type(a, b)).abs() for x in torch.broadcast_tensors(a, b))
    for _ in range(EUCLID_STEPS[a.itemsize]):
        a, b = torch.where(a == 0, 0, b.fmod(a)), torch.where(a == 0, b, a)
    return b


@restates("linspace")
def evenly_spaced(
    start: Any, end: Any, count: int, dtype: Any, _layout: Any, device: Any, *_: Any
) -> Tensor:
    """As PyTorch's kernel does, it steps from the nearer end, and in the result's type."""
    dtype = dtype or torch.get_default_dtype()
    if not dtype.is_floating_point:
        # The kernel's last bit would decide how a step is truncated.
        return NotImplemented  # type: ignore[no-any-return]
    start, end = (
        torch.as_tensor(x, device=device).to(dtype)
        if torch.is_tensor(x)
        else torch.full((), x, dtype=dtype, device=device)
        for x in (start, end)
    )
    if count == 1:
        return torch.reshape(start, [1])
    step, places = (end - start) / (count - 1), torch.arange(count, device=start.device)
    from_start, from_end = start + step * places, end - step * (count - 1 - places)
    return torch.where(places < count // 2, from_start, from_end).to(dtype)


@restates("logspace")
def spaced_powers(start: Any, end: Any, count: int, base: float, dtype: Any, *options: Any) -> Any:
    if dtype not in (None, torch.float32, torch.float64):
        return NotImplemented  # the kernel rounds its steps to such a type
    dtype = dtype or torch.get_default_dtype()
    start, end = (x.to(dtype) if torch.is_tensor(x) else x for x in (start, end))
    return torch.pow(base, evenly_spaced(start, end, count, torch.float64, *options)).to(dtype)


@restates("logcumsumexp", "_logcumsumexp")
def running_log_sum(x: Tensor, axis: int) -> Tensor:
    """Each pass doubles the run of elements that a result has taken in."""
    (rows,) = widened(x.reshape(x.shape or 1).movedim(axis, -1))
    for power in range((int(rows.shape[-1]) - 1).bit_length()):
        earlier = torch.constant_pad_nd(rows, (2**power, -(2**power)), -math.inf)
        rows = torch.logaddexp(rows, earlier)
    return rows.movedim(-1, axis).reshape(x.shape).to(x.dtype)


@restates("addbmm")
def add_sum_of_products(bias: Tensor, a: Tensor, b: Tensor, beta: Any, alpha: Any) -> Tensor:
    return torch.addmm(bias, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


@restates("bilinear")
def bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    halfway = (a @ weight.transpose(0, 1).flatten(1)).unflatten(-1, (len(weight), b.shape[-1]))
    result = (halfway @ b.unsqueeze(-1)).squeeze(-1)
    return result if bias is None else result + bias


@restates("cdist", "_cdist_forward")
def distances(a: Tensor, b: Tensor, order: float, mode: int | None) -> Any:
    """PyTorch uses a product for many rows, or if told to, which rounds otherwise."""
    if order == 2 and (mode == 1 or (not mode and max(a.shape[-2], b.shape[-2]) > 25)):
        squares = a.square().sum(-1, keepdim=True) + b.square().sum(-1).unsqueeze(-2)
        return (squares - 2 * a @ b.mT).clamp(min=0).sqrt()
    differences = a.unsqueeze(-2) - b.unsqueeze(-3)
    if order == math.inf:  # this kernel passes over NaN, though pdist's does not
        differences = torch.where(differences.isnan(), 0, differences)
    return norm_of_differences(differences, order)


def norm_of_differences(differences: Tensor, order: float) -> Any:
    if order == 0:
        return differences.abs().ceil().clamp(max=1).sum(-1)
    return torch.linalg.vector_norm(differences, order, -1)


@restates("pdist", "_pdist_forward")
def distances_of_pairs(x: Tensor, order: float) -> Any:
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    return norm_of_differences(x[first] - x[second], order)


@restates("_weight_int8pack_mm")
def product_with_int8(x: Tensor, weight: Tensor, scales: Tensor) -> Tensor:
    return torch.nn.functional.linear(x, weight.to(x.dtype) * scales[:, None])


@restates("frexp")
def mantissa_and_exponent(x: Tensor) -> tuple[Tensor, Tensor] | Any:
    """As a double, every narrower number is normal, and its exponent is in its bits."""
    if x.dtype == torch.float64:
        return NotImplemented
    bits, is_plain = x.double().view(torch.int64), x.isfinite() & (x != 0)
    mantissa = (bits & ~(0x7FF << 52) | (1022 << 52)).view(torch.float64).to(x.dtype)
    return torch.where(is_plain, mantissa, x), torch.where(
        is_plain, (bits >> 52 & 0x7FF) - 1022, 0
    ).int()


@restates("nextafter")
def next_of_16_bits(a: Tensor, b: Tensor) -> Tensor:
    """Neighbouring numbers of one sign have neighbouring bits."""
    a, b = (x.to(torch.result_type(a, b)) for x in (a, b))
    step = torch.where((a < b) == (a > 0), 1, -1)
    bits = torch.where(a == 0, torch.where(b > 0, 1, 1 - 2**15), a.view(torch.int16) + step)
    return torch.where(
        a.isnan() | b.isnan(), a + b, torch.where(a == b, b, bits.short().view(a.dtype))
    )
