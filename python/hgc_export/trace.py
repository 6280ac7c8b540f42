"""Exports a module: traces it, translates the trace, and declares its inputs and outputs."""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch

from .call import TRANSLATORS, Call, operator_name
from .eager import check_against_eager
from .graph import MOST_DIMS, MOST_SYMBOLS, TYPE_NAMES, Complex, ExportError, Graph, Range, Tensor
from .layers import READ_WEIGHTS_ONCE
from .program import Dynamic, Inputs, Program, refusing_errors, trace
from .size_one import agree_at_one
from .translate import is_empty, stored, translate_calls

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
    inputs: Inputs,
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

    The graph gives what the module does under torch.no_grad(), for all sizes in those ranges. If
    it could not, this raises ExportError, which lists every operator that it cannot map.
    """
    dynamic = checked_ranges(inputs, dynamic or {})
    if isinstance(outputs, str) or len({*inputs, *outputs}) != len(inputs) + len(outputs):
        raise ExportError("outputs must be a list of names that no other input or output has")
    types = (tensor.dtype for tensor in (*module.parameters(), *inputs.values()))
    floats = [dtype for dtype in types if dtype.is_floating_point and dtype in TYPE_NAMES]
    ranges = list(dict.fromkeys(r for axes in dynamic.values() for r in axes.values()))
    if len(ranges) > MOST_SYMBOLS:
        raise ExportError(f"{len(ranges)} dimensions are dynamic; hgc has at most {MOST_SYMBOLS}")
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # PyTorch's, about itself
        program = traced = trace(module, inputs, dynamic)
        for _ in range(MOST_DECOMPOSITIONS):
            graph = Graph(name or type(module).__name__, (*floats, torch.float32)[0], ranges)
            graph.names.update(inputs, outputs)
            symbols = {symbol: allowed.name for symbol, allowed in program.ranges.items()}
            call = Call(graph, program.graph.output_node(), {}, symbols)
            declare_inputs(call, program)
            failures = translate_calls(call, program.graph, program.weights)
            if not (simpler := failures.decompositions()):
                break
            try:
                program = program.decomposed(simpler)
            except ExportError as error:
                raise failures.error() from error
        if failures.places:
            raise failures.error()
        declare_outputs(call, program, outputs)
        check_against_eager(module, program)
        check_size_one(module, traced)
    weights = {
        tensor.name: tensor.data.detach().cpu().clone(memory_format=torch.contiguous_format)
        for tensor in graph.live_weights()
        if tensor.data is not None
    }
    return Exported(graph.to_json(), weights)


def checked_ranges(inputs: Inputs, dynamic: Dynamic) -> Dynamic:
    """With axes counted from the front, and without the ranges that hold one value."""
    for key, example in inputs.items():
        if not isinstance(example, torch.Tensor) or example.is_complex() or not example.numel():
            raise ExportError(f"the example of {key} must be a tensor, neither complex nor empty")
        if example.layout != torch.strided or example.is_nested or example.dim() > MOST_DIMS:
            raise ExportError(f"{key} must be dense, and have at most {MOST_DIMS} dimensions")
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


def check_size_one(module: torch.nn.Module, program: Program) -> None:
    """Traces again for each set of dynamic dimensions that can all be 1."""
    names = sorted({allowed.name for allowed in program.ranges.values() if allowed.min == 1})
    sets = (itertools.combinations(names, count + 1) for count in range(len(names)))
    for ones in itertools.chain.from_iterable(sets):
        inputs = dict(program.inputs)
        dynamic: dict[str, dict[int, Range]] = {}
        for key, axes in program.dynamic.items():
            for axis, allowed in axes.items():
                if allowed.name in ones:
                    inputs[key] = inputs[key].narrow(axis, 0, 1)
                else:
                    dynamic.setdefault(key, {})[axis] = allowed
        try:
            special = trace(module, inputs, dynamic)
            with refusing_errors("the traces cannot be compared"):
                if not agree_at_one(program, special, ones):
                    raise ExportError("the module takes another path, by an `if` or a `squeeze`")
            if special.is_suspect:
                check_against_eager(module, special)
        except ExportError as error:
            where = " and ".join(f"{name} is 1" for name in ones)
            advice = "Start the range at 2, and export size 1 by itself"
            raise ExportError(f"where {where}, {error}. {advice}") from error


def layout_of(example: torch.Tensor) -> str | None:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    if example.is_contiguous() or example.dim() not in formats:
        return None
    return "channels_last" if example.is_contiguous(memory_format=formats[example.dim()]) else None


def declare_inputs(call: Call, program: Program) -> None:
    for node, name in program.names.items():
        if node in program.weights:
            call.values[node] = tensor = stored(call.graph, name, program.weights[node])
            if isinstance(tensor, Tensor):
                tensor.has_one_reader = len(node.users) == 1 and all(
                    TRANSLATORS.get(operator_name(user)) in READ_WEIGHTS_ONCE
                    and user.args.count(node) == 1
                    for user in node.users
                )
            continue
        example, layout = node.meta["val"], layout_of(program.inputs[name])
        dims = [call.size(size) for size in example.shape]
        call.values[node] = Tensor(name, dims, example.dtype, is_bound=True, layout=layout)
        call.graph.inputs.append(call.values[node])


def declare_outputs(call: Call, program: Program, names: Sequence[str]) -> None:
    results: list[torch.fx.Node] = []
    for node in program.results:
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
