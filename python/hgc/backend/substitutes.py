"""Functions that are replaced before autograd sees them, so that their gradients suit hgc."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch.nn import functional

from . import attention

PYTORCHS_CROSS_ENTROPY = functional.cross_entropy
PLAIN_LOSS = {"weight": None, "size_average": None, "reduce": None, "label_smoothing": 0}


def cross_entropy(*args: Any, **kwargs: Any) -> torch.Tensor:
    """PyTorch would save every log-probability in float, which for a language model is the largest
    tensor of a step. This form saves the scores that exist already, and one number for each row."""
    bound = inspect.signature(PYTORCHS_CROSS_ENTROPY).bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    x, target, reduction = given["input"], given["target"], given["reduction"]
    is_plain = all(not torch.is_tensor(given[k]) and given[k] == v for k, v in PLAIN_LOSS.items())
    has_classes = x.dim() == 2 and target.dtype == torch.int64 and target.shape == x.shape[:1]
    if not (
        is_plain
        and has_classes
        and x.dtype in attention.TYPES
        and reduction in ("none", "sum", "mean")
    ):
        return PYTORCHS_CROSS_ENTROPY(*args, **kwargs)
    scores, counts = x.float(), target != given["ignore_index"]
    is_target = torch.arange(x.shape[1], device=x.device) == target[:, None]
    top = scores.detach().amax(1, keepdim=True)
    losses = (scores - top).exp().sum(1).log() - (
        torch.where(is_target, scores, 0).sum(1) - top[:, 0]
    )
    is_valid = ~counts | (target >= 0) & (target < x.shape[1])
    losses = torch.where(counts, losses * torch.where(is_valid, 1, torch.nan), 0)
    if reduction != "none":
        losses = losses.sum() / (counts.sum() if reduction == "mean" else 1)
    result: torch.Tensor = (
        losses if torch.is_autocast_enabled(x.device.type) else losses.to(x.dtype)
    )
    return result


SUBSTITUTES: dict[Any, Any] = {
    attention.PYTORCHS: attention.scaled_dot_product_attention,
    PYTORCHS_CROSS_ENTROPY: cross_entropy,
}


@contextlib.contextmanager
def substituting(module: fx.GraphModule) -> Iterator[None]:
    for part in module.modules():
        if isinstance(part, fx.GraphModule):
            for node in part.graph.nodes:
                node.target = SUBSTITUTES.get(node.target, node.target)
            part.recompile()
    # nn.MultiheadAttention calls it from within a function that the graph has as one node.
    with mock.patch.object(
        functional, "scaled_dot_product_attention", SUBSTITUTES[attention.PYTORCHS]
    ):
        yield
