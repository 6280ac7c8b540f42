"""A matrix of a GPTQ or an AWQ checkpoint.

Both store a matrix of N outputs and K inputs as unsigned codes in 32-bit words, the first in the
lowest bits. A weight is (code - zero) * scale, with a zero point and a scale for each group of
inputs: `qzeros` is [groups, N], packed along N, and `scales` is [groups, N].

    GPTQ  `qweight` is [K, N], packed along K. `g_idx` may give each input's group. The first
          version of the format stores each zero point less 1.
    AWQ   `qweight` is [K, N], packed along N. A word holds the columns 0, 2, 4, 6, 1, 3, 5, 7.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch

from ..errors import Error
from .checkpoint import Checkpoint
from .formats import Parts, nibbles

AWQ_PLACES = [0, 4, 1, 5, 2, 6, 3, 7]  # of a word's columns


def packing_of(config: Any) -> Mapping[str, Any] | None:
    """A checkpoint's `quantization_config`, with `layout` for its kind."""
    if not (given := getattr(config, "quantization_config", None)):
        return None
    method = str(given.get("quant_method")).lower()
    keys = ("checkpoint_format", "format") if method == "gptq" else ("version", "format")
    usual = "gptq" if method == "gptq" else "gemm"
    layout = str(next((given[key] for key in keys if given.get(key)), usual)).lower()
    if (method, layout) not in (("gptq", "gptq"), ("gptq", "gptq_v2"), ("awq", "gemm")):
        kind = f"{method} in the layout {layout}" if method in ("gptq", "awq") else method
        raise Error(f"the checkpoint is quantised by {kind}; hgc reads GPTQ, and AWQ's GEMM layout")
    return {**given, "layout": layout}


def unpacked(words: torch.Tensor, bits: int) -> torch.Tensor:
    """Along the last axis, a byte for each code."""
    data = words.contiguous().view(torch.uint8)
    return torch.stack([data >> at & 2**bits - 1 for at in range(0, 8, bits)], -1).flatten(-2)


class PackedMatrix:
    def __init__(self, checkpoint: Checkpoint, stem: str, rows: int, width: int) -> None:
        if (packing := packing_of(checkpoint.config)) is None:
            raise Error(f"{checkpoint.folder} has {stem}.qweight, but no quantization_config")
        self.packing, self.is_awq = packing, packing["layout"] == "gemm"
        count = math.prod(checkpoint.tensors[f"{stem}.qweight"].shape)
        self.bits = 32 * count // (rows * width)  # a checkpoint may choose for each matrix
        if self.bits not in ((4,) if self.is_awq else (2, 4, 8)):
            raise Error(f"{stem} has {self.bits} bits a weight; need 4, or with GPTQ 2 or 8")
        each = 32 // self.bits
        shape = (width, rows // each) if self.is_awq else (width // each, rows)
        self.words = checkpoint.need(f"{stem}.qweight", *shape)

        if f"{stem}.g_idx" in checkpoint.tensors:
            groups = checkpoint.need(f"{stem}.g_idx", width).read().long()
        else:
            size = packing.get("group_size", 128)
            groups = torch.arange(width) // (size if size > 0 else width)
        if groups.min() < 0 or groups.max() >= width:
            raise Error(f"{stem}.g_idx has a group that does not exist")
        self.scales = checkpoint.need(f"{stem}.scales", int(groups.max()) + 1, rows)
        self.zero_words = checkpoint.need(f"{stem}.qzeros", self.scales.shape[0], rows // each)
        if {self.words.dtype, self.zero_words.dtype} != {"I32"}:
            raise Error(f"{stem}.qweight and {stem}.qzeros must be int32")
        # With the inputs in this order, each group's lie together.
        self.groups, self.order = groups.sort(stable=True)
        self.is_reordered = not torch.equal(self.groups, groups)
        self.group_size = math.gcd(*groups.bincount().tolist())
        self.has_zeros = bool((self.zeros() != 2 ** (self.bits - 1)).any())

    def columns(self, words: torch.Tensor) -> torch.Tensor:
        """What is packed along N, with N first."""
        codes = unpacked(words, self.bits)
        return (codes.unflatten(1, (-1, 8))[..., AWQ_PLACES].flatten(1) if self.is_awq else codes).T

    def zeros(self) -> torch.Tensor:
        words, mask = self.zero_words.read(), 2**self.bits - 1
        if self.packing["layout"] != "gptq":
            return self.columns(words)
        # GPTQModel subtracts from whole words, so a zero point of 0 borrows from its neighbour.
        if "gptqmodel" in str(self.packing.get("meta")).lower():
            return self.columns(words + 0xFFFFFFFF // mask)
        return (self.columns(words) + 1).bitwise_and(mask)

    def signed(self, codes: torch.Tensor) -> torch.Tensor:
        if self.bits == 8:
            return (codes ^ 128).view(torch.int8)
        return nibbles(codes.to(torch.int8) - 2 ** (self.bits - 1))

    def parts(self, group_size: int) -> Parts:
        """`group_size` divides the matrix's own."""
        words, groups = self.words.read(), self.groups[::group_size]
        codes = self.columns(words) if self.is_awq else unpacked(words.T, self.bits)
        codes = codes[:, self.order] if self.is_reordered else codes
        scales, zeros = self.scales.read().T[:, groups, None], self.zeros()[:, groups, None]
        return self.signed(codes).unflatten(1, (-1, group_size)), scales, self.signed(zeros)
