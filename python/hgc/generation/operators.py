"""Operators for the nodes that PyTorch has no word for. They are only ever traced, so each has a
rule for its result's shape and a translation, but no kernel."""

from collections.abc import Callable
from typing import Any

import torch

from hgc_export.call import Call, translates
from hgc_export.graph import Tensor
from hgc_export.operators import layers

LIBRARY = torch.library.Library("hgc_generation", "DEF")


def operator(signature: str, shape_rule: Callable[..., torch.Tensor]) -> Callable[[Any], Any]:
    """Makes an operator of its translation."""

    def define(translation: Any) -> Any:
        name = translation.__name__
        LIBRARY.define(f"{name}{signature} -> Tensor")
        torch.library.register_fake(f"{LIBRARY.ns}::{name}", shape_rule, lib=LIBRARY)
        translates(f"{LIBRARY.ns}::{name}")(translation)
        return getattr(getattr(torch.ops, LIBRARY.ns), name)

    return define


@operator(
    "(Tensor codes, Tensor scales, Tensor? zeros, ScalarType dtype)",
    lambda codes, _scales, _zeros, dtype: codes.new_empty(codes.shape, dtype=dtype),
)
def dequantize(call: Call, codes: Tensor, scales: Tensor, zeros: Tensor | None, _: Any) -> Tensor:
    if zeros:
        is_byte = codes.data is not None and getattr(codes.data, "narrow_type", "") == "int8"
        codes = call.step("sub", codes, zeros, dtype=torch.int16 if is_byte else torch.int8)
    return call.emit("dequantize", "y", x=codes, scale=scales, block_size=codes.dims[-1:])


@operator(
    "(Tensor x, Tensor weight, Tensor? bias)",
    lambda x, weight, _bias: x.new_empty(*x.shape[:-1], weight.shape[0], dtype=torch.float32),
)
def unrounded_linear(call: Call, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Logits in 16 bits would often tie."""
    return layers.linear(call, x, weight, bias)


@operator(
    "(Tensor x, Tensor weights, Tensor groups)",
    lambda x, weights, _groups: x.new_empty(x.shape[0], weights.shape[1]),
)
def grouped_linear(call: Call, x: Tensor, weights: Tensor, groups: Tensor) -> Tensor:
    return call.emit("grouped_matmul", "y", x=x, w=call.swap(weights, 1, 2), indices=groups)


@operator(
    "(Tensor rows, Tensor positions, str name, int context)",
    lambda rows, _at, _name, context: rows.new_empty(*rows.shape[:2], context, rows.shape[3]),
)
def cached(call: Call, rows: Tensor, positions: Tensor, name: str, _context: int) -> Tensor:
    """Stores keys or values in the state of that name, and gives all of it."""
    state = call.graph.weights(name, torch.empty(call.example().shape, device="meta"))
    state.dtype, state.is_state = rows.dtype, True
    stored = call.emit("index_copy", "y", x=state, indices=positions, updates=rows, axis=2)
    stored.is_bound, stored.updates = True, state
    call.graph.outputs.append(stored)
    return stored


@operator(
    "(Tensor q, Tensor k, Tensor v, Tensor count, Tensor length, Tensor? sinks, float scale, "
    "int? window)",
    lambda q, _k, v, *_: q.new_empty(*q.shape[:3], v.shape[3]),
)
def attend(
    call: Call,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    count: Tensor,
    length: Tensor,
    sinks: Tensor | None,
    scale: float,
    window: int | None,
) -> Tensor:
    """Causally, to the first `length` keys, of which the `count` queries' own are the last."""
    fields: dict[str, Any] = {"q": q, "k": k, "v": v, "sink_token": sinks}
    if q.dims[2] != 1 or window:
        fields |= {"right_bound": 0, "left_bound": window, "diagonal_alignment": "bottom_right"}
    return call.emit(
        "sdpa", "o", seq_len_q=count, seq_len_kv=length, attn_scale_value=scale, **fields
    )
