"""PyTorch's associative_scan, restated for tracing. State-space models such as Mamba use it."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree as pytree


def scan(
    longest: int,
    combine_fn: Callable[[Any, Any], Any],
    xs: Any,
    dim: int,
    reverse: bool = False,
    combine_mode: str = "",
) -> Any:
    """Each pass doubles the run of elements that a result has taken in. There are enough passes
    for the longest axis, so that their number does not depend on a dynamic size."""
    rows = pytree.tree_map(lambda x: (x.flip(dim) if reverse else x).movedim(dim, 0), xs)
    first = pytree.tree_leaves(rows)[0]
    length = first.shape[0]
    most = max(longest, length) if isinstance(length, int) else longest
    torch._check(length <= most)
    places = torch.arange(length, device=first.device)
    for power in range((most - 1).bit_length()):
        sources, has_earlier = (places - 2**power).clamp(min=0), places >= 2**power
        earlier = pytree.tree_map(functools.partial(torch.index_select, dim=0, index=sources), rows)
        rows = pytree.tree_map(
            functools.partial(chosen, has_earlier), combine_fn(earlier, rows), rows
        )
    return pytree.tree_map(lambda x: (x.flip(0) if reverse else x).movedim(0, dim), rows)


def chosen(is_new: torch.Tensor, new: torch.Tensor, old: torch.Tensor) -> torch.Tensor:
    return torch.where(is_new.view(-1, *[1] * (old.dim() - 1)), new, old)
