"""Drawing a token, in operators that the exporter translates."""

import torch

# SplitMix64's constants, as signed numbers.
GOLDEN = 0x9E3779B97F4A7C15 - 2**64
ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1))
FRACTION_BITS = 24


def high_bits(x: torch.Tensor, shift: int) -> torch.Tensor:
    return (x >> shift) & ((1 << 64 - shift) - 1)


def mixed(x: torch.Tensor) -> torch.Tensor:
    for shift, factor in ROUNDS:
        x = (x ^ high_bits(x, shift)) * factor
    return x


def uniform(seed: torch.Tensor, position: torch.Tensor) -> torch.Tensor:
    """In [0, 1). It depends on these two alone, so no generator's state has to be kept."""
    bits = mixed(mixed(seed) + (position + 1) * GOLDEN)
    return high_bits(bits, 64 - FRACTION_BITS).float() / (1 << FRACTION_BITS)


def draw(
    logits: torch.Tensor,
    temperature: torch.Tensor,
    top_k: torch.Tensor,
    top_p: torch.Tensor,
    chance: torch.Tensor,
) -> torch.Tensor:
    """Applies the temperature, then top-k, then top-p, as transformers does."""
    logits, tokens = logits.sort(descending=True, stable=True)
    ranks = torch.arange(len(logits))
    odds = ((logits - logits[:1]) / temperature).exp()
    odds = torch.where((ranks < top_k) | (top_k <= 0), odds, 0)
    totals = odds.cumsum(0)
    is_kept = (totals - odds < top_p * totals[-1:]) & (odds > 0) & (temperature > 0)
    goal = chance * torch.where(is_kept, totals, 0).amax(0, keepdim=True)
    # The last token that is kept and starts at or before the goal, or else the likeliest.
    rank = torch.where(is_kept & (totals - odds <= goal), ranks, 0).amax(0, keepdim=True)
    return tokens.index_select(0, rank)
