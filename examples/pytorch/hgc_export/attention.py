"""Attention, as PyTorch's operator or spelt out with a softmax between two products."""

import contextlib
import math
from typing import Any

import torch
from torch import fx

from .call import Call, broadcast, fixed, translates
from .graph import ExportError, Tensor
from .patterns import arguments_of, both_ways, past_copies

LARGEST_HEAD = 512


def before_repeating_heads(call: Call, node: object) -> Tensor:
    """K or V before each of its heads was repeated for a group of query heads, if it was."""
    assert isinstance(node, fx.Node)
    tensor: Tensor = call.values[node]
    if tensor.rank != 4:
        return tensor
    repeats = arguments_of(node, "repeat_interleave")
    if repeats and isinstance(repeats[1], int) and (*repeats, node.kwargs.get("dim"))[2] in (1, -3):
        tensor = call.values[repeats[0]]
    for merged in arguments_of(node, "view", "reshape", "_unsafe_view")[:1]:
        for narrow in arguments_of(past_copies(merged), "expand")[:1]:
            while arguments_of(narrow, "slice", "alias") and (
                call.values[narrow] is call.values[narrow.args[0]]
            ):
                narrow = narrow.args[0]
            source, axis = arguments_of(narrow, "unsqueeze") or (None, None)
            original = call.values.get(source)
            if (
                axis == 2
                and isinstance(original, Tensor)
                and original.dtype == tensor.dtype
                and original.dims[:1] + original.dims[2:] == tensor.dims[:1] + tensor.dims[2:]
            ):
                return original
    return tensor


def attend(
    call: Call, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, causal: bool
) -> Tensor:
    if max(q.rank, k.rank, v.rank) > 4 or q.dtype == torch.float64:
        raise ExportError("attention takes at most 4 dimensions, and single precision")
    q, k, v = (call.padded(tensor, 4) for tensor in (q, k, v))
    batch, heads = ([1, 1] + call.dims())[-4:-2]
    if isinstance(heads, str) and batch == 1:  # only the batch may be dynamic
        q, k, v = (call.swap(tensor, 0, 1) for tensor in (q, k, v))
        mask, batch, heads = mask and call.swap(call.padded(mask, 4), 0, 1), heads, batch
    sizes = [fixed(size, "the number or size of heads") for size in (heads, q.dims[3], v.dims[3])]
    if max(sizes[1:]) > LARGEST_HEAD:
        raise ExportError(f"a head's size is at most {LARGEST_HEAD}")
    q = call.expand(q, [batch, heads, *q.dims[2:]])
    k, v = (call.expand(tensor, [batch, *tensor.dims[1:]]) for tensor in (k, v))
    result = call.result([*q.dims[:3], v.dims[3]])
    options = {"attn_mask": mask, "causal_mask": causal or None, "attn_scale_value": scale}
    return call.reshape(call.emit("sdpa", "o", result, q=q, k=k, v=v, **options), call.dims())


@translates("scaled_dot_product_attention")
def attention(
    call: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float,
    causal: bool,
    scale: float | None,
    _grouped: bool,
) -> Tensor:
    if dropout:
        raise ExportError("the module is in training mode; call .eval() first")
    if isinstance(scale, torch.SymFloat):
        raise ExportError("the scale cannot be dynamic")
    k, v = (before_repeating_heads(call, node) for node in call.node.args[1:3])
    if mask and mask.dtype == torch.bool:
        mask = call.step("binary_select", 0, -math.inf, mask, dtype=q.dtype)
    scale = fixed(q.dims[-1], "a head's size") ** -0.5 if scale is None else scale
    return attend(call, q, k, v, mask, scale, causal)


def scaled_product(scores: object) -> tuple[Any, Any, float] | None:
    """If `scores` is a @ b, perhaps times or over a number: a, b and the factor."""
    scores, factor = past_copies(scores), 1.0
    scaling = arguments_of(scores, "mul", "div")
    if scaling and isinstance(scaling[1], int | float) and scaling[1] > 0:
        if getattr(scores, "kwargs", None):  # a rounding mode
            return None
        factor = scaling[1] if arguments_of(scores, "mul") else 1 / scaling[1]
        scores = past_copies(scaling[0])
    operands = arguments_of(scores, "matmul", "bmm")
    return (operands[0], operands[1], factor) if operands else None


def spelled_out_attention(call: Call) -> Tensor | None:
    """softmax(scale * q @ k + mask) @ v as one node, if this product is that."""
    odds, v_node = arguments_of(call.node, "matmul", "mm", "bmm")
    scores, axis = (*arguments_of(past_copies(odds), "softmax", "_softmax"), None, None)[:2]
    if not isinstance(scores, fx.Node) or axis not in (-1, call.example().dim() - 1):
        return None
    filled = arguments_of(past_copies(scores), "masked_fill")
    hidden = filled[1] if filled and filled[2] == -math.inf else None
    for product, added in [(filled[0] if hidden else scores, None), *both_ways(scores, "add")]:
        if not (found := scaled_product(product)) or not isinstance(added, fx.Node | None):
            continue
        q_node, k_node, scale = found
        q, k, v = (call.values[node] for node in (q_node, k_node, v_node))
        mask = call.values[added] if added else None
        if not q.rank == k.rank == v.rank == call.example().dim() or q.rank < 3:
            return None
        dims = [*broadcast(q.dims[:-2], k.dims[:-2]), q.dims[-2], k.dims[-1]]
        if added and not (isinstance(mask, Tensor) and mask.dtype.is_floating_point):
            return None
        if not q.dtype == k.dtype == v.dtype or call.values[scores].dims != dims:
            return None
        if hidden:
            mask = call.step("binary_select", -math.inf, 0, call.values[hidden], dtype=q.dtype)
        source, *axes = arguments_of(k_node, "transpose") or [None]
        swaps_last = sorted(axis % k.rank for axis in axes) == [k.rank - 2, k.rank - 1]
        k = before_repeating_heads(call, source) if swaps_last else call.swap(k, -2, -1)
        with contextlib.suppress(ExportError):
            return attend(call, q, k, before_repeating_heads(call, v_node), mask, scale, False)
    return None
