"""The narrow formats of a matrix, and rounding to them.

A matrix [N, K] becomes codes [N, K/G, G], with a scale and perhaps a zero point for each group of
G. Its values are (code - zero) * scale. A type below 8 bits has one element in each byte.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from .settings import LEAST_GROUP

Parts = tuple[torch.Tensor, ...]  # the codes, the scales, and any zero points
FP4_MAGNITUDES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
FP8_LARGEST = 448
E8M0_BIAS = 127


def rounded_up(scales: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """So that no code overflows, and none is divided by 0."""
    near = scales.clamp_min(1e-30).to(dtype)
    above = torch.nextafter(near, near.new_tensor(math.inf))
    return torch.where((near < scales) | (near == 0), above, near)


def nibbles(values: torch.Tensor) -> torch.Tensor:
    """Two's complement."""
    return values.to(torch.int8).view(torch.uint8).bitwise_and_(15)


def largest(groups: torch.Tensor) -> torch.Tensor:
    return groups.abs().amax(-1, keepdim=True)


def to_fp8(groups: torch.Tensor, dtype: torch.dtype) -> Parts:
    scales = rounded_up(largest(groups) / FP8_LARGEST, dtype)
    return (groups / scales).to(torch.float8_e4m3fn), scales


def to_int8(groups: torch.Tensor, dtype: torch.dtype) -> Parts:
    scales = rounded_up(largest(groups) / 127, dtype)
    return (groups / scales).round_().to(torch.int8), scales


def to_int4(groups: torch.Tensor, dtype: torch.dtype) -> Parts:
    low, high = groups.amin(-1, True).clamp_max(0), groups.amax(-1, True).clamp_min(0)
    scales = rounded_up((high - low) / 15, dtype)
    zeros = (-low / scales).round_() - 8
    return nibbles((groups / scales).round_().add_(zeros).clamp_(-8, 7)), scales, nibbles(zeros)


def to_symmetric_int4(groups: torch.Tensor, dtype: torch.dtype) -> Parts:
    """The scale's sign gives the code -8, which has no opposite, to the largest magnitude."""
    low, high = groups.amin(-1, True), groups.amax(-1, True)
    scales = rounded_up(torch.maximum(high, -low) / 8, dtype)
    scales = torch.where(high > -low, -scales, scales)
    return nibbles((groups / scales).round_().clamp_(-8, 7)), scales


def to_mxfp4(groups: torch.Tensor, _dtype: torch.dtype) -> Parts:
    """As OCP's Microscaling specification has it: the largest magnitude comes to lie in [4, 8)."""
    exponents = (torch.frexp(largest(groups)).exponent - 3).clamp_(1 - E8M0_BIAS, E8M0_BIAS)
    sizes = groups.abs().mul_(torch.exp2(-exponents.float()))
    # The steps are 1/2 up to 2, 1 up to 4 and 2 beyond, and each line lies above the others' parts.
    codes = torch.minimum(sizes * 2, torch.minimum(sizes + 2, sizes / 2 + 4)).round_().clamp_(max=7)
    return codes.add_(groups < 0, alpha=8).to(torch.uint8), (exponents + E8M0_BIAS).to(torch.uint8)


@dataclass(frozen=True)
class Format:
    """The types have hgc's names. Without `scales`, those are of the model's type."""

    codes: str
    quantize: Callable[[torch.Tensor, torch.dtype], Parts]
    has_zeros: bool = False
    scales: str | None = None

    def group_size(self, width: int, wanted: int) -> int | None:
        """The largest that fits a row, if any does."""
        if self.codes == "fp8_e4m3":
            return width
        most = LEAST_GROUP if self.scales else wanted
        return next((size for size in range(most, 0, -LEAST_GROUP) if width % size == 0), None)

    def values(self, parts: Parts) -> torch.Tensor:
        """In float, as [N, K]."""

        def decoded(bits: torch.Tensor) -> torch.Tensor:
            if self.codes == "fp4_e2m1":
                table = torch.tensor(FP4_MAGNITUDES, device=bits.device)
                return torch.cat([table, -table])[bits.int()]
            return (bits ^ 8).float() - 8 if self.codes == "int4" else bits.float()

        codes = decoded(parts[0]) - (decoded(parts[2]) if self.has_zeros else 0)
        scales = torch.exp2(parts[1].float() - E8M0_BIAS) if self.scales else parts[1]
        return (codes * scales).flatten(-2)


FORMATS = {
    "fp8": Format("fp8_e4m3", to_fp8),
    "int8": Format("int8", to_int8),
    "int4": Format("int4", to_int4, has_zeros=True),
    "int4-symmetric": Format("int4", to_symmetric_int4),
    "mxfp4": Format("fp4_e2m1", to_mxfp4, scales="fp8_e8m0"),
}


def format_of(quantize: str, is_head: bool) -> Format:
    """An error in the last product goes straight into the logits, so that one has int8."""
    return FORMATS["int8" if is_head else quantize]
