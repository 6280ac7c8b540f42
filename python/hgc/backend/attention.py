"""Attention as one operator with one gradient.

For autograd, PyTorch would choose among kernels whose saved statistics differ by device and type,
or spell attention out, which writes every score to memory.
"""

import math
from typing import Any

import torch
from torch.nn import functional

from hgc_export import graph
from hgc_export.call import Call, translates
from hgc_export.operators.attention import LARGEST_HEAD

Tensor = torch.Tensor
PYTORCHS = functional.scaled_dot_product_attention
TYPES = (torch.float16, torch.bfloat16, torch.float32)


def scores_of(q: Tensor, k: Tensor, mask: Tensor | None, scale: float, causal: bool) -> Tensor:
    scores = q.float() @ spread(k, q).mT * scale + (0 if mask is None else mask)
    if not causal:
        return scores
    return scores.masked_fill(
        scores.new_ones(scores.shape[-2:], dtype=torch.bool).triu(1), -math.inf
    )


def spread(shared: Tensor, q: Tensor) -> Tensor:
    return shared.float().repeat_interleave(q.shape[1] // shared.shape[1], 1)


def weights_of(scores: Tensor, stats: Tensor) -> Tensor:
    return (scores - stats).exp().masked_fill(stats.isneginf(), 0)


def by_position(like: Tensor, size: int) -> Tensor:
    """Laid out as a projection's result is, so that the transposes around attention are free."""
    batch, heads, length, _ = like.shape
    return like.new_empty(batch, length, heads, size).transpose(1, 2)


# These two bodies run only if the compiler refuses the region that has them.
@torch.library.custom_op("hgc::attention", mutates_args=())
def attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, causal: bool
) -> tuple[Tensor, Tensor]:
    scores = scores_of(q, k, mask, scale, causal)
    stats = scores.logsumexp(-1, keepdim=True)
    return by_position(q, v.shape[3]).copy_(weights_of(scores, stats) @ spread(v, q)), stats


@torch.library.custom_op("hgc::attention_backward", mutates_args=())
def attention_backward(
    do: Tensor, saved: list[Tensor], mask: Tensor | None, scale: float, causal: bool
) -> tuple[Tensor, Tensor, Tensor]:
    q, k, v, o, stats = saved
    weights, do = weights_of(scores_of(q, k, mask, scale, causal), stats), do.float()
    slopes = weights * (do @ spread(v, q).mT - (do * o).sum(-1, keepdim=True)) * scale
    gradients = slopes @ spread(k, q), slopes.mT @ q.float(), weights.mT @ do
    dq, dk, dv = (
        by_position(x, x.shape[3]).copy_(gradient.unflatten(1, (x.shape[1], -1)).sum(2))
        for x, gradient in zip(saved, gradients)
    )
    return dq, dk, dv


@attention.register_fake
def attention_shapes(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return by_position(q, v.shape[3]), q.new_empty((*q.shape[:3], 1), dtype=torch.float32)


@attention_backward.register_fake
def gradient_shapes(do: Tensor, saved: list[Tensor], *_: Any) -> tuple[Tensor, ...]:
    return tuple(by_position(x, x.shape[3]) for x in saved[:3])


def save(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:3], *output, inputs[3])
    ctx.mark_non_differentiable(output[1])
    ctx.options = inputs[4:]


def differentiate(ctx: Any, do: Tensor, _stats: object) -> tuple[Tensor | None, ...]:
    *saved, mask = ctx.saved_tensors
    return *attention_backward(do, saved, mask, *ctx.options), None, None, None


attention.register_autograd(differentiate, setup_context=save)


def node_options(mask: graph.Tensor | None, scale: float, causal: bool) -> dict[str, Any]:
    return {"attn_mask": mask, "attn_scale_value": scale, "causal_mask": causal or None}


@translates("hgc::attention")
def translate_forward(call: Call, q: Any, k: Any, v: Any, *options: Any) -> list[graph.Tensor]:
    results = {"o": call.result(), "stats": call.result_like(1)}
    return call.emit_several("sdpa", results, q=q, k=k, v=v, **node_options(*options))


@translates("hgc::attention_backward")
def translate_backward(call: Call, do: Any, saved: Any, *options: Any) -> list[graph.Tensor]:
    results = {role: call.result_like(index) for index, role in enumerate(("dq", "dk", "dv"))}
    operands = dict(zip(("q", "k", "v", "o", "stats"), saved), do=do)
    return call.emit_several("sdpa_bwd", results, **operands, **node_options(*options))


def fits_the_node(q: Tensor, k: Tensor, v: Tensor, is_grouped: bool) -> bool:
    if {q.dim(), k.dim(), v.dim()} != {4} or not (q.dtype == k.dtype == v.dtype in TYPES):
        return False
    # Taking a size as an int fixes it, which the node needs.
    heads, key_heads, value_heads = (int(x.shape[1]) for x in (q, k, v))
    sizes = [int(x.shape[3]) for x in (q, k, v)]
    return bool(
        q.shape[0] == k.shape[0] == v.shape[0]
        and k.shape[2] == v.shape[2]
        and sizes[0] == sizes[1]
        and max(sizes) <= LARGEST_HEAD
        and all(x.numel() > 0 for x in (q, k, v))
        and all(heads == n or (is_grouped and heads % n == 0) for n in (key_heads, value_heads))
    )


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    q, k, v, mask, device = query, key, value, attn_mask, query.device.type
    if torch.is_autocast_enabled(device):
        dtype = torch.get_autocast_dtype(device)
        q, k, v = (x.to(dtype) if x.dtype in TYPES else x for x in (q, k, v))
        mask = mask.to(dtype) if mask is not None and mask.dtype in TYPES else mask
    has_plain_mask = mask is None or not (mask.requires_grad or is_causal or mask.dim() < 2)
    # Only PyTorch's own dropout draws the numbers that eager PyTorch would.
    if dropout_p or not has_plain_mask or not fits_the_node(q, k, v, enable_gqa):
        options: Any = {"scale": scale, "enable_gqa": enable_gqa}
        return PYTORCHS(query, key, value, attn_mask, dropout_p, is_causal, **options)
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.zeros_like(mask, dtype=q.dtype).masked_fill(~mask, -math.inf)
    factor = int(q.shape[3]) ** -0.5 if scale is None else float(scale)
    result: Tensor = attention(q, k, v, mask, factor, bool(is_causal))[0]
    return result
