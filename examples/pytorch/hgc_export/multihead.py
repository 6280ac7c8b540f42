"""nn.MultiheadAttention, restated for tracing.

Its own code moves the batch behind the sequence and back. hgc would follow those views, but the
products around them would then read and write their rows out of order.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.nn import functional
from torch.nn.modules import transformer


def self_attention(
    module: nn.MultiheadAttention, *inputs: Any, **options: Any
) -> tuple[torch.Tensor, torch.Tensor | None]:
    x = inputs[0] if inputs else None
    masks = [options.get(key) for key in ("attn_mask", "key_padding_mask")]
    if (
        x is None
        or x.dim() != 3
        or [given is x for given in inputs] != [True] * 3
        or options.get("need_weights", True)
        or any(mask is not None for mask in masks)
    ):
        return type(module).forward(module, *inputs, **options)
    packed = functional.linear(x, module.in_proj_weight, module.in_proj_bias)
    q, k, v = (part.unflatten(-1, (module.num_heads, -1)) for part in packed.chunk(3, dim=-1))
    attended = functional.scaled_dot_product_attention(*(t.transpose(1, 2) for t in (q, k, v)))
    return module.out_proj(attended.transpose(1, 2).flatten(2)), None


def is_said_to_be_causal(_mask: object, is_causal: bool | None = None, *_: object) -> bool:
    """nn.TransformerEncoder would look at the mask's values, which tracing does not know."""
    return bool(is_causal)


@contextlib.contextmanager
def traceable_attention(root: nn.Module) -> Iterator[None]:
    """Also turns off the fast path, which would hide a whole layer in one operator."""
    plain = [
        module
        for module in root.modules()
        if type(module) is nn.MultiheadAttention
        and module.batch_first
        and not (module.training or module.add_zero_attn or module.bias_k is not None)
        and "forward" not in vars(module)
    ]
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    for module in plain:
        vars(module)["forward"] = functools.partial(self_attention, module)
    try:
        with mock.patch.object(transformer, "_detect_is_causal_mask", is_said_to_be_causal):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
        for module in plain:
            del vars(module)["forward"]
