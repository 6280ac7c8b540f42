"""Losses whose restatement by PyTorch is slow, or differs from its kernel."""

from typing import Any

import torch

from ..restating import restates

MEAN, SUM = 1, 2  # of the reductions of a loss


def reduced(losses: torch.Tensor, reduction: int) -> torch.Tensor:
    return losses.mean() if reduction == MEAN else losses.sum() if reduction == SUM else losses


def positive_part(margins: torch.Tensor) -> torch.Tensor:
    """The kernels pass over a margin that is NaN."""
    return torch.where(margins > 0, margins, 0)


def margin_loss(x: torch.Tensor, target: torch.Tensor, power: int, *options: Any) -> torch.Tensor:
    margin, weight, reduction = options
    rows, classes = torch.atleast_2d(x), target.reshape(-1, 1)
    terms = positive_part(margin - rows.gather(1, classes) + rows) ** power
    terms = terms if weight is None else terms * weight[classes]
    is_other = torch.arange(rows.shape[1], device=x.device) != classes
    losses = torch.where(is_other, terms, 0).sum(1) / rows.shape[1]
    return reduced(losses.view(target.shape), reduction)


def margin_loss_of_sets(x: torch.Tensor, target: torch.Tensor, reduction: int) -> Any:
    """A row's classes end at its first -1."""
    rows, classes = torch.atleast_2d(x, target)
    counts = (classes < 0).cumsum(1) == 0
    classes = torch.where(counts, classes, 0)
    is_named = classes[:, :, None] == torch.arange(rows.shape[1], device=x.device)
    is_target = (is_named & counts[:, :, None]).any(1)
    terms = positive_part(1 - rows.gather(1, classes)[:, :, None] + rows[:, None])
    losses = (
        torch.where(counts[:, :, None] & ~is_target[:, None], terms, 0).sum((1, 2)) / rows.shape[1]
    )
    return reduced(losses.view(x.shape[:-1]), reduction)


@restates("nll_loss_backward")
def likelihood_gradient(
    dy: torch.Tensor, x: torch.Tensor, target: torch.Tensor, weight: Any, *options: Any
) -> torch.Tensor:
    """A comparison fuses into the softmax's gradient, where PyTorch's scatter would write zeros."""
    reduction, ignored, total_weight = options
    counts = target != ignored
    if reduction == MEAN:
        dy = dy / total_weight
    if weight is not None:
        dy = dy * weight[torch.where(counts, target, 0)]
    is_target = torch.arange(x.shape[-1], device=x.device) == target.unsqueeze(-1)
    return torch.where(is_target & counts.unsqueeze(-1), -dy.unsqueeze(-1), 0).reshape(x.shape)
