"""Enough of the graph format to build a peer: every input and output must state its dims."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

KINDS = {
    "MatmulAttributes": "matmul",
    "ConvolutionFwdAttributes": "conv",
    "ConvolutionBwdAttributes": "conv_dgrad",
    "ConvolutionWrwAttributes": "conv_wgrad",
    "BatchnormAttributes": "batchnorm",
    "BatchnormBackwardAttributes": "batchnorm_bwd",
    "LayernormAttributes": "layernorm",
    "LayernormBackwardAttributes": "layernorm_bwd",
    "RMSNormAttributes": "rmsnorm",
    "ReductionAttributes": "reduction",
    "ResampleFwdAttributes": "resample",
    "ContractionAttributes": "contraction",
    "SdpaAttributes": "sdpa",
    "SdpaBackwardAttributes": "sdpa_bwd",
}
RESULT_ROLES = ("out_0", "out", "y", "s", "d", "dx", "dw", "dq", "dk", "dv", "dscale", "dbias")
OTHER_RESULT_ROLES = {
    "matmul": ("c",),
    "sdpa": ("o",),
    "batchnorm": ("mean", "inv_variance"),
    "layernorm": ("mean", "inv_variance"),
    "resample": ("index",),
    "sort": ("index",),
    "custom": ("outputs",),
}


@dataclass(frozen=True)
class Tensor:
    """An input or an output."""

    name: str
    data_type: str
    dims: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True)
class Node:
    """Its keys are the short form's: a role holds a tensor's name, or a constant."""

    kind: str
    keys: dict[str, Any]

    def results(self) -> dict[str, str]:
        roles = RESULT_ROLES + OTHER_RESULT_ROLES.get(self.kind, ())
        named = {role: self.keys[role] for role in roles if role in self.keys}
        return {role: name[0] if isinstance(name, list) else name for role, name in named.items()}


@dataclass(frozen=True)
class Graph:
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    nodes: list[Node]

    def kinds(self) -> list[str]:
        return [node.kind for node in self.nodes]

    def dims(self, name: str) -> tuple[int, ...]:
        return (self.inputs | self.outputs)[name].dims


def packed_strides(dims: list[int], layout: str) -> tuple[int, ...]:
    axes = list(range(len(dims)))
    outermost_first = {
        "row_major": axes,
        "nchw": axes,
        "nhwc": [0, *axes[2:], 1],
        "bshd": [0, 2, 1, 3],
    }[layout]
    strides, stride = [0] * len(dims), 1
    for axis in reversed(outermost_first):
        strides[axis], stride = stride, stride * dims[axis]
    return tuple(strides)


def read_node(node: dict[str, Any], by_uid: dict[int, str | float]) -> Node:
    flat = dict(node)
    for group in ("inputs", "outputs", "parameters", "attributes"):
        if isinstance(node.get(group), dict):
            flat |= flat.pop(group)
    keys = {
        key.removesuffix("_tensor_uid"): by_uid[value] if key.endswith("_tensor_uid") else value
        for key, value in flat.items()
        if value is not None and value != []
    }
    return Node(keys.get("operation", KINDS.get(node["type"], node["type"])), keys)


def read_graph(path: Path) -> Graph:
    """Tensors must have unique names, and nodes must come in order."""
    document = json.loads(path.read_text())
    by_uid = {t["uid"]: t.get("value", t["name"]) for t in document["tensors"] if "uid" in t}
    nodes = [read_node(node, by_uid) for node in document["nodes"]]
    written = {name for node in nodes for name in node.results().values()}
    graph = Graph({}, {}, nodes)
    for t in document["tensors"]:
        if t.get("virtual") or "value" in t:
            continue
        strides = t.get("strides") or packed_strides(t["dims"], t.get("layout", "row_major"))
        data_type = t.get("data_type", document.get("io_data_type"))
        side = graph.outputs if t["name"] in written else graph.inputs
        side[t["name"]] = Tensor(t["name"], data_type, tuple(t["dims"]), tuple(strides))
    return graph
