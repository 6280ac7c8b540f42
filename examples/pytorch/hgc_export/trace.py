"""Traces a module with torch.export, and translates it call by call."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import fx
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from . import layers, movement, pointwise  # noqa: F401  (they fill TRANSLATORS)
from .call import TRANSLATORS, Call, operator_name
from .graph import ExportError, Graph, Range, Tensor
from .multihead import traceable_attention

Dynamic = Mapping[str, Mapping[int, Range]]


@dataclass
class Exported:
    """A graph's JSON text, and its weights by name."""

    graph: str
    weights: dict[str, torch.Tensor]

    def save(self, stem: str | Path) -> None:
        """Writes STEM.json and STEM.safetensors."""
        Path(f"{stem}.json").write_text(self.graph, encoding="utf-8")
        safetensors.torch.save_file(self.weights, f"{stem}.safetensors")


def export(
    module: torch.nn.Module,
    inputs: Mapping[str, torch.Tensor],
    *,
    dynamic: Dynamic | None = None,
    outputs: Sequence[str] = (),
    name: str | None = None,
) -> Exported:
    """Exports `module(*inputs.values())`, for inference.

    `inputs` names the graph's inputs and gives an example of each. `dynamic` gives a Range for some
    axes of some inputs; the example's size there must be at least 2. `outputs` names the results,
    which are otherwise "output", or "output_0" and so on.

    Raises ExportError, which lists every operator that it cannot map.
    """
    dynamic = dynamic or {}
    check_dynamic(inputs, dynamic)
    program = trace(module, inputs, dynamic)
    floats = [t.dtype for t in (*module.parameters(), *inputs.values()) if t.is_floating_point()]
    ranges = list(dict.fromkeys(r for axes in dynamic.values() for r in axes.values()))
    graph = Graph(name or type(module).__name__, floats[0] if floats else torch.float32, ranges)
    graph.names.update(("inf", "-inf", "nan"), outputs)

    call = Call(graph, program.graph.output_node(), {}, {})
    declare_inputs(call, program, inputs, dynamic)
    translate_calls(call, program)
    declare_outputs(call, program, outputs)
    weights = {
        tensor.name: tensor.data.detach().cpu().clone(memory_format=torch.contiguous_format)
        for tensor in graph.live_weights()
        if tensor.data is not None
    }
    return Exported(graph.to_json(), weights)


def check_dynamic(inputs: Mapping[str, torch.Tensor], dynamic: Dynamic) -> None:
    for key, axes in dynamic.items():
        if key not in inputs:
            raise ExportError(f"dynamic names {key!r}, but the inputs are {', '.join(inputs)}")
        for axis, allowed in axes.items():
            if not max(allowed.min, 2) <= inputs[key].shape[axis] <= allowed.max:
                raise ExportError(
                    f"{key} has size {inputs[key].shape[axis]} in dimension {axis}; an example of "
                    f"{allowed.name} must be in its range, and at least 2"
                )


def trace(
    module: torch.nn.Module, inputs: Mapping[str, torch.Tensor], dynamic: Dynamic
) -> ExportedProgram:
    shapes: Any = torch.export.ShapesCollection()
    dims = {
        r: Dim(r.name, min=r.min, max=r.max) for axes in dynamic.values() for r in axes.values()
    }
    for key, axes in dynamic.items():
        shapes[inputs[key]] = {axis % inputs[key].dim(): dims[r] for axis, r in axes.items()}

    with torch.no_grad(), traceable_attention(module), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # PyTorch's, about itself
        program = torch.export.export(
            module, tuple(inputs.values()), dynamic_shapes=shapes if dynamic else None
        )
        # An empty table removes mutation, and leaves attention and the norms whole.
        functional: ExportedProgram = program.run_decompositions({})
    return functional


def layout_of(example: torch.Tensor) -> str | None:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    if example.is_contiguous() or example.dim() not in formats:
        return None
    return "channels_last" if example.is_contiguous(memory_format=formats[example.dim()]) else None


def declare_inputs(
    call: Call, program: ExportedProgram, inputs: Mapping[str, torch.Tensor], dynamic: Dynamic
) -> None:
    placeholders = program.graph.find_nodes(op="placeholder")
    stored = {**program.state_dict, **program.constants}
    names = iter(inputs)
    call.graph.names.update(inputs)
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        if spec.kind != InputKind.USER_INPUT:
            call.values[node] = tensor = call.graph.weights(spec.target, stored[spec.target])
            tensor.has_one_reader = len(node.users) == 1 and all(
                TRANSLATORS.get(operator_name(user)) in layers.READ_WEIGHTS_ONCE
                and user.args.count(node) == 1
                for user in node.users
            )
            continue
        key, example = next(names), node.meta["val"]
        for axis, allowed in dynamic.get(key, {}).items():
            call.symbols[example.shape[axis].node.expr] = allowed.name
        dims = [call.size(size) for size in example.shape]
        call.values[node] = Tensor(key, dims, example.dtype, is_bound=True)
        call.values[node].layout = layout_of(inputs[key])
        call.graph.inputs.append(call.values[node])


def arguments_of(call: Call) -> list[Any]:
    """All of the operator's arguments in its schema's order, with tensors translated."""
    node = call.node
    schema = node.target._schema  # type: ignore[union-attr]
    rest = [node.kwargs.get(a.name, a.default_value) for a in schema.arguments[len(node.args) :]]
    return [fx.node.map_arg(value, call.values.__getitem__) for value in (*node.args, *rest)]


def makes_tensors(node: fx.Node) -> bool:
    value = node.meta.get("val")
    first = value[0] if isinstance(value, list | tuple) and value else value
    return isinstance(first, torch.Tensor)


def translate(call: Call) -> object:
    node = call.node
    if not makes_tensors(node):
        return node.meta.get("val")  # a size, or an assertion
    if node.target is operator.getitem:
        return call.values[node.args[0]][node.args[1]]  # type: ignore[index]
    if operator_name(node) not in TRANSLATORS:
        training = "batch_norm" in operator_name(node) or "dropout" in operator_name(node)
        raise ExportError("call .eval() first" if training else "no hgc node corresponds to it")
    return TRANSLATORS[operator_name(node)](call, *arguments_of(call))


def translate_calls(call: Call, program: ExportedProgram) -> None:
    """Goes on past a failure, so that one run names them all."""
    failures: dict[str, list[str]] = {}
    for node in program.graph.nodes:
        if node.op != "call_function":
            continue
        call.node = node
        try:
            call.values[node] = translate(call)
        except ExportError as error:
            where = call.module_path() or "the module itself"
            failures.setdefault(f"{node.target}: {error}", []).append(where)
            call.values[node] = torch.utils._pytree.tree_map_only(
                torch.Tensor,
                lambda t: Tensor(
                    "", [s if isinstance(s, int) else str(s) for s in t.shape], t.dtype
                ),
                node.meta["val"],
            )
    if failures:
        lines = [
            f"  {what} (in {places[0]}{f' and {len(places) - 1} more' if places[1:] else ''})"
            for what, places in failures.items()
        ]
        raise ExportError("\n".join(["cannot map these operators:", *lines]))


def declare_outputs(call: Call, program: ExportedProgram, names: Sequence[str]) -> None:
    results = []
    nodes: Any = program.graph.output_node().args[0]
    for node, spec in zip(nodes, program.graph_signature.output_specs, strict=True):
        if spec.kind != OutputKind.USER_OUTPUT:
            raise ExportError(f"the module changes {spec.target}, which an hgc graph cannot do")
        if isinstance(call.values.get(node), Tensor):
            results.append(node)
    if not results or (names and len(names) != len(results)):
        raise ExportError(f"the module returns {len(results)} tensors; {len(names)} are named")
    for index, node in enumerate(results):
        call.node, tensor = node, call.values[node]
        if tensor.is_bound or tensor.data is not None:
            tensor = call.pointwise("identity", tensor)
        usual = "output" if len(results) == 1 else f"output_{index}"
        tensor.name = names[index] if names else call.graph.tensor(usual, [], tensor.dtype).name
        tensor.is_bound, tensor.layout = True, "row_major"
        call.graph.outputs.append(tensor)
