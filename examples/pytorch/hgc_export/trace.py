"""Traces a module with torch.export, and declares its inputs, weights and outputs."""

import inspect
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

from .call import TRANSLATORS, Call, operator_name
from .graph import Complex, ExportError, Graph, Range, Tensor
from .layers import READ_WEIGHTS_ONCE
from .multihead import traceable_attention
from .translate import is_empty, stored, translate_calls

Dynamic = Mapping[str, Mapping[int, Range]]
MOST_DECOMPOSITIONS = 4  # the pieces of one may need another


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
    """Exports a call of `module`, for inference: by keyword if `inputs` has the names of parameters
    of its `forward`, and else in order.

    `inputs` names the graph's inputs and gives an example of each. `dynamic` gives a Range for some
    axes of some inputs; the example's size there must be at least 2. `outputs` names the results,
    which are otherwise "output", or "output_0" and so on.

    Raises ExportError, which lists every operator that it cannot map.
    """
    dynamic = checked_ranges(inputs, dynamic or {})
    if isinstance(outputs, str) or len({*inputs, *outputs}) != len(inputs) + len(outputs):
        raise ExportError("outputs must be a list of names that no other input or output has")
    floats = [t.dtype for t in (*module.parameters(), *inputs.values()) if t.is_floating_point()]
    ranges = list(dict.fromkeys(r for axes in dynamic.values() for r in axes.values()))
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # PyTorch's, about itself
        program = trace(module, inputs, dynamic)
        for _ in range(MOST_DECOMPOSITIONS):
            graph = Graph(name or type(module).__name__, (*floats, torch.float32)[0], ranges)
            graph.names.update(("inf", "-inf", "nan"), inputs, outputs)
            call = Call(graph, program.graph.output_node(), {}, {})
            known = declare_inputs(call, program, inputs, dynamic)
            failures = translate_calls(call, program.graph, known)
            if not (simpler := failures.decompositions()):
                break
            program = program.run_decompositions(simpler)
    if failures.places:
        raise failures.error()
    declare_outputs(call, program, outputs)
    weights = {
        tensor.name: tensor.data.detach().cpu().clone(memory_format=torch.contiguous_format)
        for tensor in graph.live_weights()
        if tensor.data is not None
    }
    return Exported(graph.to_json(), weights)


def checked_ranges(inputs: Mapping[str, torch.Tensor], dynamic: Dynamic) -> Dynamic:
    """With axes counted from the front, and without the ranges that hold one value."""
    for key, example in inputs.items():
        if not isinstance(example, torch.Tensor) or example.is_complex() or not example.numel():
            raise ExportError(f"the example of {key} must be a tensor, neither complex nor empty")
    checked: dict[str, dict[int, Range]] = {}
    by_name: dict[str, Range] = {}
    for key, axes in dynamic.items():
        if key not in inputs:
            raise ExportError(f"dynamic names {key!r}, but the inputs are {', '.join(inputs)}")
        shape = inputs[key].shape
        for axis, allowed in axes.items():
            if by_name.setdefault(allowed.name, allowed) != allowed:
                raise ExportError(f"one name has two ranges: {by_name[allowed.name]} and {allowed}")
            if not -len(shape) <= axis < len(shape):
                raise ExportError(f"{key} has {len(shape)} dimensions; dynamic names axis {axis}")
            if allowed.min == shape[axis] == allowed.max:
                continue
            if not max(allowed.min, 2) <= shape[axis] <= allowed.max:
                raise ExportError(
                    f"{key} has size {shape[axis]} in dimension {axis}; an example of "
                    f"{allowed.name} must be in its range, and at least 2"
                )
            checked.setdefault(key, {})[axis % len(shape)] = allowed
    return checked


def takes_by_keyword(module: torch.nn.Module, inputs: Mapping[str, torch.Tensor]) -> bool:
    parameters = inspect.signature(module.forward).parameters.values()
    return inputs.keys() <= {
        p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    }


def trace(
    module: torch.nn.Module, inputs: Mapping[str, torch.Tensor], dynamic: Dynamic
) -> ExportedProgram:
    # PyTorch would take one example that is given twice for one input, and a view for its base.
    examples = {key: example.detach().clone() for key, example in inputs.items()}
    shapes: Any = torch.export.ShapesCollection()
    dims = {
        r: Dim(r.name, min=r.min, max=r.max) for axes in dynamic.values() for r in axes.values()
    }
    for key, axes in dynamic.items():
        shapes[examples[key]] = {axis: dims[r] for axis, r in axes.items()}
    args, kwargs = ((), examples) if takes_by_keyword(module, inputs) else (examples.values(), {})
    with traceable_attention(module):
        program = torch.export.export(
            module, tuple(args), kwargs, dynamic_shapes=shapes if dynamic else None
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
) -> dict[fx.Node, torch.Tensor]:
    """Returns the values of the weights."""
    placeholders = program.graph.find_nodes(op="placeholder")
    state, known = {**program.state_dict, **program.constants}, {}
    names = iter(inputs)
    for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
        if spec.kind != InputKind.USER_INPUT:
            known[node] = state[spec.target]
            call.values[node] = tensor = stored(call.graph, spec.target, known[node])
            if isinstance(tensor, Tensor):
                tensor.has_one_reader = len(node.users) == 1 and all(
                    TRANSLATORS.get(operator_name(user)) in READ_WEIGHTS_ONCE
                    and user.args.count(node) == 1
                    for user in node.users
                )
            continue
        key, example = next(names), node.meta["val"]
        for axis, allowed in dynamic.get(key, {}).items():
            size = example.shape[axis]
            if isinstance(size, int) or not size.node.expr.is_Symbol:
                raise ExportError(f"an operator of the module needs {allowed.name} to be fixed")
            call.symbols[size.node.expr] = allowed.name
        dims = [call.size(size) for size in example.shape]
        call.values[node] = Tensor(key, dims, example.dtype, is_bound=True)
        call.values[node].layout = layout_of(inputs[key])
        call.graph.inputs.append(call.values[node])
    return known


def declare_outputs(call: Call, program: ExportedProgram, names: Sequence[str]) -> None:
    results: list[fx.Node] = []
    nodes: Any = program.graph.output_node().args[0]
    for node, spec in zip(nodes, program.graph_signature.output_specs, strict=True):
        if spec.kind != OutputKind.USER_OUTPUT:
            raise ExportError(f"the module changes {spec.target}, which an hgc graph cannot do")
        if isinstance(call.values.get(node), Complex) or is_empty(call.values.get(node)):
            raise ExportError(f"result {len(results)} of the module is complex or empty")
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
