"""Attention masks that only spell out causality, or hide nothing.

Under a tracer, transformers builds such a mask from ranges. Attention would read it for every
score, and could skip none.
"""

import math

import torch

MOST_ELEMENTS = 1 << 28  # of a tensor that is worked out to look at a mask


def causal_flag(mask: torch.Tensor, lengths: tuple[int, int]) -> bool | None:
    """The flag that does what the mask does, if there is one."""
    if mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, -math.inf)
    if not mask.any():
        return False
    if mask.shape[-2:] != lengths:
        return None
    causal = torch.full(lengths, -math.inf, device=mask.device).triu(1)
    return True if (mask == causal).all() else None
