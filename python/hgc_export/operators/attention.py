"""PyTorch's attention operator.

Attention that a module spells out is exported as it is written. The compiler recognises that form,
and keeps its rules for NaN and for a row with no visible key, which are not those of an sdpa node.
"""

import math

import torch

from ..call import Call, fixed, translates
from ..errors import ExportError
from ..graph import Tensor

LARGEST_HEAD = 512


def attend(
    call: Call, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float, causal: bool
) -> Tensor:
    if max(q.rank, k.rank, v.rank) > 4 or q.dtype == torch.float64:
        raise ExportError("attention takes at most 4 dimensions, and single precision")
    q, k, v = (call.padded(tensor, 4) for tensor in (q, k, v))
    batch, heads = ([1, 1] + call.dims())[-4:-2]
    if not isinstance(heads, int) and batch == 1:  # only the batch may be dynamic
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
    if not isinstance(scale, int | float | None):
        raise ExportError("the scale cannot be dynamic")
    if mask and mask.dtype == torch.bool:
        mask = call.step("binary_select", 0, -math.inf, mask, dtype=q.dtype)
    scale = fixed(q.dims[-1], "a head's size") ** -0.5 if scale is None else scale
    return attend(call, q, k, v, mask, scale, causal)
