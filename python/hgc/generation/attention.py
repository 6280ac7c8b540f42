"""The attention that a model is traced with. It keeps the cache, so the model needs none."""

import math
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import nn

from ..errors import Error
from . import operators

IMPLEMENTATION = "hgc"
LAYER_TYPES = ("full_attention", "sliding_attention")
# The tensors that a model may pass, other than those that are named below, and that change nothing.
IGNORED = ("position_ids", "cache_position")


@dataclass
class Step:
    """One call of the model."""

    config: Any
    context: int
    positions: torch.Tensor
    count: torch.Tensor  # of this step's tokens
    length: torch.Tensor  # of the text, with them
    calls: int = 0  # of attention, so far


STEP: ContextVar[Step] = ContextVar("step")


def check_attention_only(model: Any) -> None:
    """Whatever else carries a token's effect to later ones would lose it between launches."""
    config = model.config.get_text_config()
    others = {*(getattr(config, "layer_types", None) or ())} - {*LAYER_TYPES}
    if any(isinstance(module, nn.Conv1d) for module in model.modules()):
        others.add("convolution")
    if getattr(model, "_is_stateful", False):
        others.add("recurrent")
    if getattr(config, "use_bidirectional_attention", False):
        others.add("bidirectional")
    if getattr(config, "attention_chunk_size", None):
        others.add("chunked_attention")
    if others:
        kinds = ", ".join(sorted(others))
        raise Error(f"{type(model).__name__} has {kinds} layers; need causal attention alone")


def window_of(config: Any, layer: int, is_told: bool) -> int | None:
    """As the model's masks have it. Not every model tells its attention, and a configuration may
    have a window that its model knows nothing of."""
    if types := getattr(config, "layer_types", None):
        slides = types[layer] == "sliding_attention"
    else:
        slides = is_told or hasattr(type(config), "sliding_window")
    return getattr(config, "sliding_window", None) if slides else None


def capped_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, scale: float, cap: float, window: int | None
) -> torch.Tensor:
    """An sdpa node cannot cap its scores, so these are written out, for the whole cache."""
    step, (_, heads, length, width) = STEP.get(), q.shape
    scores = q.reshape(1, k.shape[1], -1, width) @ k.transpose(2, 3)
    scores = torch.tanh(scores.float().view(1, heads, length, -1) * (scale / cap)) * cap
    distances = step.positions[:, None] - torch.arange(step.context)
    hidden = (distances < 0) | (distances >= (window or step.context))
    odds = scores.masked_fill(hidden, -math.inf).softmax(-1).to(v.dtype)
    return (odds.view(1, k.shape[1], -1, step.context) @ v).view(1, heads, length, -1)


def attention(
    module: nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: torch.Tensor | None = None,
    is_causal: bool | None = None,
    **others: Any,
) -> tuple[torch.Tensor, None]:
    step = STEP.get()
    others["attention_mask"], others["s_aux"] = attention_mask, s_aux if softcap else None
    unknown = [name for name, x in others.items() if torch.is_tensor(x) and name not in IGNORED]
    if unknown:
        raise Error(f"{type(module).__name__} attends with {unknown[0]}, which hgc cannot")
    if not (getattr(module, "is_causal", True) if is_causal is None else is_causal):
        raise Error(f"{type(module).__name__} is not causal")
    if step.calls == step.config.num_hidden_layers:
        raise Error(f"{type(module).__name__} is called more often than the model has layers")
    window = window_of(step.config, step.calls, "sliding_window" in others)
    window = window if window and window < step.context else None
    key = operators.cached(key, step.positions, f"keys.{step.calls}", step.context)
    value = operators.cached(value, step.positions, f"values.{step.calls}", step.context)
    step.calls += 1
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    if softcap:
        return capped_attention(query, key, value, scale, softcap, window).transpose(1, 2), None
    sinks = None if s_aux is None else s_aux.float().view(1, -1, 1, 1)
    mixed = operators.attend(query, key, value, step.count, step.length, sinks, scale, window)
    return mixed.transpose(1, 2).contiguous(), None


transformers.AttentionInterface.register(IMPLEMENTATION, attention)
