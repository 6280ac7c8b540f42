"""Random inputs for a graph, and the comparison of outputs."""

import math

import torch
from torch import Tensor

import graph_file
from graph_file import Graph
from operators import Call, Tensors

DTYPES = {
    "double": torch.float64,
    "float": torch.float32,
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
    "int32": torch.int32,
    "int64": torch.int64,
}
# Normwise and element, as in docs/verification.md, from the finest type to the coarsest.
TOLERANCES = {
    "double": (1e-12, 1e-11),
    "float": (5e-5, 2e-4),
    "half": (2e-3, 8e-3),
    "bfloat16": (1e-2, 4e-2),
}


def allocate(tensor: graph_file.Tensor, device: str) -> Tensor:
    dtype = DTYPES[tensor.data_type]
    return torch.empty_strided(tensor.dims, tensor.strides, dtype=dtype, device=device)


def save_statistics(n: Call, axes: list[int]) -> None:
    variance, mean = torch.var_mean(n["x"].float(), axes, correction=0, keepdim=True)
    n["mean"].copy_(mean)
    n["inv_variance"].copy_((variance + 1e-5).rsqrt())


def save_attention(n: Call) -> None:
    """A head at a time, in float: all the scores at once would take gigabytes."""
    heads = n["q"].shape[1]
    group = heads // n["k"].shape[1]
    for h in range(heads):
        q, k, v = (
            n["q"][:, h].float(),
            n["k"][:, h // group].float(),
            n["v"][:, h // group].float(),
        )
        scores = q @ k.mT * n.option("attn_scale_value")
        if n.option("causal_mask"):
            scores += torch.full_like(scores[0], -math.inf).triu(1)
        n["stats"][:, h] = scores.logsumexp(-1, keepdim=True)
        n["o"][:, h] = scores.softmax(-1) @ v


def suit_role(n: Call) -> None:
    kind, keys = n.node.kind, n.node.keys
    if kind == "matmul" and keys["b"] in n.values:
        n["b"].div_(math.sqrt(n["b"].shape[-2]))
    elif kind in ("conv", "conv_dgrad"):
        n["w"].div_(math.sqrt(n["w"][0].numel()))
    elif kind == "conv_wgrad":
        n["dy"].div_(math.sqrt(n["dy"][:, 0].numel()))
    elif kind == "batchnorm_bwd":
        save_statistics(n, [0, 2, 3])
    elif kind == "layernorm_bwd":
        save_statistics(n, [-1])
    elif kind == "sdpa_bwd":
        save_attention(n)
    elif kind == "sort" and "count" in keys:
        # PyTorch's top-k breaks ties in no stated way, so there must be none.
        n["x"].copy_(n["x"].argsort().float() - n["x"].shape[-1] // 2)
    elif kind == "gather":
        n["indices"].random_(n["x"].shape[n.option("axis", 0)])


def make_inputs(graph: Graph, device: str) -> Tensors:
    torch.manual_seed(0)
    inputs = {
        name: allocate(tensor, device).copy_(torch.randn(tensor.dims, device=device))
        for name, tensor in graph.inputs.items()
    }
    for node in graph.nodes:
        suit_role(Call(graph, node, inputs))
    return inputs


def coarsest_type(graph: Graph) -> str:
    used = {tensor.data_type for tensor in (graph.inputs | graph.outputs).values()}
    return [name for name in TOLERANCES if name in used][-1]


def disagreement(graph: Graph, got: Tensors, expected: Tensors) -> str | None:
    """Says what is wrong, if anything. Floats are judged by the graph's coarsest type."""
    limits = TOLERANCES[coarsest_type(graph)]
    for name, tensor in graph.outputs.items():
        wide = torch.float64 if tensor.data_type == "double" else torch.float32
        wanted = expected[name].reshape(tensor.dims).to(wide)
        error = got[name].reshape(tensor.dims).to(wide) - wanted
        normwise = (error.norm() / wanted.norm()).item()
        element = (error.abs().max() / wanted.abs().max()).item()
        exact = tensor.data_type not in TOLERANCES
        if not (element == 0 if exact else normwise <= limits[0] and element <= limits[1]):
            return f"{name}: normwise error {normwise:.2g}, element {element:.2g}"
    return None
