"""nn.MultiheadAttention and nn.TransformerEncoder, restated for tracing.

In inference they have fast paths, which tracing does not take and whose results differ. While a
module is traced, each of them is let to choose as it would in eager PyTorch. If it reaches for its
fused operator, it is called again without fast paths, and made to give that operator's result.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
import torch.export._trace  # as it loads, it lists the functions that are replaced below
from torch import nn
from torch.nn import functional
from torch.nn.modules import activation, transformer

Mask = torch.Tensor | None
ATTENTION = nn.MultiheadAttention.forward
LAYER = nn.TransformerEncoderLayer.forward
ENCODER = nn.TransformerEncoder.forward


class TakesFastPath(Exception):
    """Raised in place of a fused operator."""


@contextlib.contextmanager
def without_fast_paths() -> Iterator[None]:
    with mock.patch.object(torch.backends.mha, "get_fastpath_enabled", lambda: False):
        yield


def as_boolean(mask: Mask) -> Mask:
    """A fused operator hides whatever a mask would add to, even a finite number."""
    return mask if mask is None or mask.dtype == torch.bool else mask != 0


def with_nan_where_blind(y: torch.Tensor, heads: int, mask: Mask, padding: Mask) -> torch.Tensor:
    """A fused operator gives NaN for a query that sees no key. `y` is [batch, length, width]."""
    parts = []
    if mask is not None:
        parts.append(mask.unflatten(0, (-1, heads)) if mask.dim() == 3 else mask[None, None])
    if padding is not None:
        parts.append(padding[:, None, None, :])
    if not parts:
        return y
    hidden = parts[0] | parts[1] if parts[1:] else parts[0]
    return y.masked_fill(hidden.all(-1).any(1)[..., None], torch.nan)


def batch_first_attention(module: nn.MultiheadAttention, x: torch.Tensor) -> torch.Tensor:
    """PyTorch's own code moves the batch behind the sequence and back. hgc would follow those
    views, but the products around them would then read and write their rows out of order."""
    packed = functional.linear(x, module.in_proj_weight, module.in_proj_bias)
    q, k, v = (part.unflatten(-1, (module.num_heads, -1)) for part in packed.chunk(3, dim=-1))
    attended = functional.scaled_dot_product_attention(*(t.transpose(1, 2) for t in (q, k, v)))
    merged = attended.transpose(1, 2).flatten(2)
    return functional.linear(merged, module.out_proj.weight, module.out_proj.bias)


def attention(
    module: nn.MultiheadAttention,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    key_padding_mask: Mask = None,
    need_weights: bool = True,
    attn_mask: Mask = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[torch.Tensor, Mask]:
    is_plain = not (module.training or module.add_zero_attn or module.bias_k is not None)
    is_batched_self_attention = query is key is value and query.dim() == 3 and module.batch_first
    has_options = need_weights or is_causal or attn_mask is not None or key_padding_mask is not None
    if is_plain and is_batched_self_attention and not has_options:
        return batch_first_attention(module, query), None
    arguments = (query, key, value, key_padding_mask, need_weights, attn_mask, average_attn_weights)
    with contextlib.suppress(TakesFastPath):
        return ATTENTION(module, *arguments, is_causal)
    with without_fast_paths():
        y, weights = ATTENTION(module, *arguments)
    return with_nan_where_blind(y, module.num_heads, attn_mask, key_padding_mask), weights


def encoder_layer(
    module: nn.TransformerEncoderLayer,
    src: torch.Tensor,
    src_mask: Mask = None,
    src_key_padding_mask: Mask = None,
    is_causal: bool = False,
) -> torch.Tensor:
    with contextlib.suppress(TakesFastPath):
        return LAYER(module, src, src_mask, src_key_padding_mask, is_causal)
    masks = as_boolean(src_mask), as_boolean(src_key_padding_mask)
    with without_fast_paths():
        y = LAYER(module, src, *masks)
    return with_nan_where_blind(y, module.self_attn.num_heads, *masks)


def encoder(
    module: nn.TransformerEncoder,
    src: torch.Tensor,
    mask: Mask = None,
    src_key_padding_mask: Mask = None,
    is_causal: bool | None = None,
) -> torch.Tensor:
    """Its fast path drops the padding, and puts 0 there afterwards. With `mask_check`, it does so
    only if all padding is at the end, which a graph must work out at each launch."""
    with contextlib.suppress(TakesFastPath), mock.patch.object(module, "mask_check", False):
        return ENCODER(module, src, mask, src_key_padding_mask, is_causal)
    assert src_key_padding_mask is not None
    given = src_key_padding_mask != 0
    places = torch.arange(src.shape[1], device=src.device)
    dropped = padding = places >= (~given).sum(1, keepdim=True)
    if module.mask_check:
        dropped, padding = given & (given == dropped).all(), given
    x = src.masked_fill(dropped[..., None], 0)
    for layer in module.layers:
        x = layer(x, src_mask=None, is_causal=False, src_key_padding_mask=padding)
    x = x.masked_fill(dropped[..., None], 0)
    return x if module.norm is None else module.norm(x)


def is_said_to_be_causal(_mask: object, is_causal: bool | None = None, *_: object) -> bool:
    """nn.TransformerEncoder would look at the mask's values, which tracing does not know."""
    return bool(is_causal)


def fused_operator(*_: object, **__: object) -> None:
    raise TakesFastPath


@contextlib.contextmanager
def traceable_attention() -> Iterator[None]:
    replacements: list[tuple[object, str, Callable[..., Any]]] = [
        (nn.MultiheadAttention, "forward", attention),
        (nn.TransformerEncoderLayer, "forward", encoder_layer),
        (nn.TransformerEncoder, "forward", encoder),
        (transformer, "_detect_is_causal_mask", is_said_to_be_causal),
        (torch, "_native_multi_head_attention", fused_operator),
        (torch, "_transformer_encoder_layer_fwd", fused_operator),
        (torch, "_nested_tensor_from_mask", fused_operator),
        # By these two the modules would notice the tracing.
        (torch.overrides, "has_torch_function", lambda _: False),
        (activation, "_is_make_fx_tracing", lambda: False),
    ]
    with contextlib.ExitStack() as stack:
        for owner, name, replacement in replacements:
            stack.enter_context(mock.patch.object(owner, name, replacement))
        yield
