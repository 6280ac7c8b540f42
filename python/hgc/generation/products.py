"""The modules that take the place of a model's linear layers and experts."""

import functools
from typing import Any

import torch
from torch import nn
from transformers.integrations import moe

from ..errors import Error
from . import operators
from .matrices import Matrices, Matrix, PlainMatrix, Source


class Linear(nn.Module):
    def __init__(self, matrix: Matrix, bias: nn.Parameter | None, is_head: bool) -> None:
        super().__init__()
        self.matrix, self.bias, self.is_head = matrix, bias, is_head

    @property
    def weight(self) -> torch.Tensor:
        """Some models ask for its type."""
        values: torch.Tensor = self.matrix()
        return values

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.matrix.order is not None:
            x = x.index_select(-1, self.matrix.order)
        linear: Any = operators.unrounded_linear if self.is_head else nn.functional.linear
        y: torch.Tensor = linear(x, self.weight, self.bias)
        return y


def is_experts(module: nn.Module) -> bool:
    """transformers gives these to each module whose experts it can run in several ways."""
    return all(hasattr(module, name) for name in ("has_gate", "is_transposed", "down_proj"))


def part_of(whole: torch.Tensor, expert: int, rows: slice, is_transposed: bool) -> torch.Tensor:
    return (whole[expert].T if is_transposed else whole[expert])[rows]


def expert_matrices(matrices: Matrices, module: Any, path: str, name: str) -> list[Matrix]:
    """The gate and the up projection are kept apart, so that one kernel can pair their rows."""
    checkpoint, stored_shape, full = (
        matrices.checkpoint,
        getattr(module, name).shape,
        f"{path}.{name}",
    )
    count, rows, width = stored_shape
    rows, width = (width, rows) if module.is_transposed else (rows, width)
    cuts = [slice(None)]
    if name == "gate_up_proj":
        rows //= 2
        is_concatenated = getattr(module, "is_concatenated", True)
        halves, turns = [slice(rows), slice(rows, None)], [slice(0, None, 2), slice(1, None, 2)]
        cuts = halves if is_concatenated else turns
    sources: list[list[Source]]
    if apart := checkpoint.expert_keys.get(full):
        if [*map(len, apart)] != [count] * len(cuts):
            raise Error(f"{checkpoint.folder} does not have {count} experts in {full}")
        sources = [[matrices.source(key, rows, width) for key in keys] for keys in apart]
    else:
        stored = checkpoint.need(checkpoint.key_of(full), *stored_shape)
        view = functools.partial(part_of, is_transposed=module.is_transposed)
        sources = [
            [PlainMatrix(stored, functools.partial(view, expert=e, rows=cut)) for e in range(count)]
            for cut in cuts
        ]
    delattr(module, name)
    shape = count, rows, width
    return [matrices.matrix(f"{full}.{i}", shape, some) for i, some in enumerate(sources)]


def grouped(x: torch.Tensor, matrix: Matrix, experts: torch.Tensor) -> torch.Tensor:
    if matrix.order is not None:
        x = x.gather(1, matrix.order.index_select(0, experts).long())
    y: torch.Tensor = operators.grouped_linear(x, matrix(), experts)
    return y


class Experts(nn.Module):
    """`rest` is the model's own module, less its matrices."""

    def __init__(self, matrices: Matrices, rest: Any, path: str) -> None:
        super().__init__()
        self.first = "gate_up_proj" if rest.has_gate else "up_proj"
        self.ups = nn.ModuleList(expert_matrices(matrices, rest, path, self.first))
        (self.down,) = expert_matrices(matrices, rest, path, "down_proj")
        self.rest = rest

    def biased(self, y: torch.Tensor, name: str, experts: torch.Tensor) -> torch.Tensor:
        if not self.rest.has_bias:
            return y
        bias: torch.Tensor = getattr(self.rest, f"{name}_bias")
        return y + bias.index_select(0, experts)

    def hidden(self, rows: torch.Tensor, experts: torch.Tensor) -> Any:
        rest, ups = self.rest, [grouped(rows, matrix, experts) for matrix in self.ups]  # type: ignore[arg-type]
        if not rest.has_gate:
            return rest.act_fn(self.biased(ups[0], self.first, experts))
        if type(rest)._apply_gate is moe._default_apply_gate and not rest.has_bias:
            return rest.act_fn(ups[0]) * ups[1]
        joined = torch.stack(ups, 1 if getattr(rest, "is_concatenated", True) else 2).flatten(1)
        return rest._apply_gate(self.biased(joined, self.first, experts))

    def forward(
        self, hidden_states: torch.Tensor, top_k_index: torch.Tensor, top_k_weights: torch.Tensor
    ) -> torch.Tensor:
        (tokens, chosen), experts = top_k_index.shape, top_k_index.flatten()
        rows = hidden_states[:, None].expand(tokens, chosen, -1).flatten(0, 1)
        y = grouped(self.hidden(rows, experts), self.down, experts)
        y = self.biased(y, "down_proj", experts)
        if getattr(self.rest, "has_post_expert_norm", False):
            y = self.rest._apply_post_expert_norm(y, experts)
        shares = y.view(tokens, chosen, -1).float() * top_k_weights[..., None]
        return shares.sum(1).to(hidden_states.dtype)
