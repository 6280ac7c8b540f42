"""Rope's sines and cosines as tables, so that no kernel has to work them out."""

import inspect
from typing import Any

import torch
from torch import nn

from ..errors import Error


class Tables(nn.Module):
    """In place of a rotary embedding, which may have angles for each type of layer."""

    def __init__(self, results: dict[str | None, tuple[torch.Tensor, ...]]) -> None:
        super().__init__()
        for kind, (cos, sin) in results.items():
            self.register_buffer(f"cos_{kind}", cos[0])
            self.register_buffer(f"sin_{kind}", sin[0])

    def forward(
        self, x: torch.Tensor, position_ids: torch.Tensor, layer_type: str | None = None
    ) -> tuple[torch.Tensor, ...]:
        tables = (self.get_buffer(f"{name}_{layer_type}") for name in ("cos", "sin"))
        return tuple(nn.functional.embedding(position_ids, table) for table in tables)


def tables_of(module: Any, config: Any, context: int, dtype: torch.dtype) -> Tables | None:
    """Nothing for another kind of module."""
    parameters = [*inspect.signature(module.forward).parameters]
    if parameters[:2] != ["x", "position_ids"] or parameters[2:] not in ([], ["layer_type"]):
        return None
    x, positions, results = torch.zeros(1, dtype=dtype), torch.arange(context)[None], {}
    for kind in sorted({*config.layer_types}) if parameters[2:] else [None]:
        options = {"layer_type": kind} if kind else {}
        short, whole = (module(x, part, **options) for part in (positions[:, :2], positions))
        if not isinstance(whole, tuple) or [t.shape[:-1] for t in whole] != [(1, context)] * 2:
            return None
        if not all(torch.allclose(a, b[:, :2]) for a, b in zip(short, whole)):
            raise Error(f"rope's angles change as a text grows to {context}; lower the context")
        results[kind] = whole
    return Tables(results)


def tabulate_rope(model: Any, context: int, dtype: torch.dtype) -> None:
    for path, module in [*model.named_modules()]:
        if type(module).__name__.endswith("RotaryEmbedding") and not module.state_dict():
            if tables := tables_of(module, model.config.get_text_config(), context, dtype):
                model.set_submodule(path, tables)
