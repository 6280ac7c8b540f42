"""A short-form graph under construction."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .errors import ExportError
from .sizes import Formula, Range, Size
from .symbols import Requirement

TYPE_NAMES = {
    torch.float64: "double",
    torch.float32: "float",
    torch.float16: "half",
    torch.bfloat16: "bfloat16",
    torch.int64: "int64",
    torch.int32: "int32",
    torch.int16: "int16",
    torch.int8: "int8",
    torch.uint16: "uint16",
    torch.uint32: "uint32",
    torch.uint8: "uint8",
    torch.bool: "boolean",
}
MOST_DIMS = 16
MOST_SYMBOLS = 8


@dataclass(eq=False)
class Tensor:
    """A tensor of the graph. `dims` is empty for a scalar, as in PyTorch."""

    name: str
    dims: list[Size]
    dtype: torch.dtype
    data: torch.Tensor | None = None  # of weights
    is_bound: bool = False  # an input or an output
    has_one_reader: bool = False
    declares_dims: bool = False  # a result whose dims hgc could not infer
    layout: str | None = None
    strides: list[Size] | None = None
    is_state: bool = False  # an input that lasts between launches
    updates: "Tensor | None" = None  # the state whose next value this output is

    @property
    def rank(self) -> int:
        return len(self.dims)


Operand = Tensor | float


@dataclass
class Complex:
    """hgc has no complex types, so such a tensor is two real ones."""

    real: Tensor
    imaginary: Tensor


@dataclass(eq=False)
class Node:
    """`fields` holds operands by role, and options by key."""

    type: str
    name: str
    fields: dict[str, Any]
    results: dict[str, Tensor]

    def operands(self) -> Iterator[Tensor]:
        for value in self.fields.values():
            for item in value if isinstance(value, list) else [value]:
                if isinstance(item, Tensor):
                    yield item


def type_name(dtype: torch.dtype) -> str:
    if dtype not in TYPE_NAMES:
        raise ExportError(f"hgc has no type for {dtype}")
    return TYPE_NAMES[dtype]


@dataclass
class Graph:
    name: str
    io_type: torch.dtype
    ranges: list[Range]
    requirements: Sequence[Requirement] = ()
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    producers: dict[Tensor, Node] = field(default_factory=dict)  # in the order of their making
    names: set[str] = field(default_factory=set)
    counts: dict[str, int] = field(default_factory=dict)  # the last number given to each name

    def tensor(self, name: str, dims: Sequence[Size], dtype: torch.dtype) -> Tensor:
        """A new tensor, with `name` or one like it."""
        unique = name
        while unique in self.names:
            count = self.counts[name] = self.counts.get(name, 1) + 1
            unique = f"{name}:{count}"
        self.names.add(unique)
        return Tensor(unique, list(dims), dtype)

    def weights(self, name: str, data: torch.Tensor) -> Tensor:
        # In a tensor file, a key that is a number means a uid.
        tensor = self.tensor(f"_{name}" if name.isdigit() else name, data.shape, data.dtype)
        tensor.data = data
        return tensor

    def add(self, type_: str, results: dict[str, Tensor], fields: dict[str, Any]) -> None:
        given = {key: value for key, value in fields.items() if value is not None}
        node = Node(type_, next(iter(results.values())).name, given, results)
        self.producers.update(dict.fromkeys(results.values(), node))

    def live_nodes(self) -> list[Node]:
        """Those that an output needs."""
        needed, live = set(self.outputs), []
        for node in reversed(dict.fromkeys(self.producers.values())):
            if needed.intersection(node.results.values()):
                needed.update(node.operands())
                live.append(node)
        return live[::-1]

    def live_operands(self) -> list[Tensor]:
        return list(dict.fromkeys(t for node in self.live_nodes() for t in node.operands()))

    def live_weights(self) -> list[Tensor]:
        """With the state, whose data is its initial value."""
        updated = (output.updates for output in self.outputs if output.updates)
        tensors = dict.fromkeys([*self.live_operands(), *updated])
        return [tensor for tensor in tensors if tensor.data is not None]

    def declaration(self, tensor: Tensor) -> dict[str, Any]:
        entry: dict[str, Any] = {"name": tensor.name}
        if tensor.updates:
            return entry | {"updates": tensor.updates.name}
        is_virtual = not tensor.is_bound and tensor.data is None
        if not is_virtual or tensor.declares_dims:
            entry["dims"] = tensor.dims or [1]
        if tensor.dtype != self.io_type:
            entry["data_type"] = type_name(tensor.dtype)
        if tensor.strides:
            entry["strides"] = tensor.strides
        elif tensor.layout:
            entry["layout"] = tensor.layout
        if tensor.is_state:
            entry["state"] = True
        if is_virtual and len(entry) > 1:
            entry["virtual"] = True
        return entry

    def to_json(self) -> str:
        """One tensor or node a line."""
        live = self.live_nodes()
        results = [t for node in live for t in node.results.values() if not t.is_bound]
        declared = self.inputs + self.outputs + self.live_weights() + results
        tensors = [entry for entry in map(self.declaration, declared) if len(entry) > 1]
        infinities: dict[str, dict[str, Any]] = {}

        def spell(value: object) -> object:
            if isinstance(value, list):
                return [spell(item) for item in value]
            if isinstance(value, float) and not math.isfinite(value):  # JSON has no such number
                if str(value) not in infinities:
                    name = self.tensor(str(value), [], torch.float32).name
                    entry = {"name": name, "value": str(value), "data_type": "float"}
                    infinities[str(value)] = entry
                return infinities[str(value)]["name"]
            return value.name if isinstance(value, Tensor) else value

        nodes = [
            {"type": node.type, "name": node.name}
            | {key: spell(value) for key, value in node.fields.items()}
            | {role: result.name for role, result in node.results.items()}
            for node in live
        ]
        head: dict[str, Any] = {"name": self.name, "io_data_type": type_name(self.io_type)}
        if self.ranges:
            head["symbols"] = {
                r.name: {"min": r.min, "max": r.max, "typical": r.typical or r.max}
                for r in self.ranges
            }
        if self.requirements:
            head["requires"] = [str(requirement) for requirement in self.requirements]
        lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in head.items()]
        for key, rows in (("tensors", tensors + list(infinities.values())), ("nodes", nodes)):
            body = ",\n".join(f"    {json.dumps(row, default=Formula.__repr__)}" for row in rows)
            lines.append(f'  "{key}": [\n{body}\n  ]')
        return "{\n" + ",\n".join(lines) + "\n}\n"
