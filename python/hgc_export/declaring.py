"""A traced program as a graph: its inputs, weights, state and outputs."""

from collections.abc import Collection, Sequence

import torch
from torch import fx

from .call import TRANSLATORS, Call, operator_name
from .errors import ExportError
from .gelu import join_gelus
from .graph import TYPE_NAMES, Complex, Graph, Tensor
from .operators import layers, norms
from .program import Program
from .translate import stored, translate_calls

# These translators use a parameter in one shape only, and do not hand it on.
READ_WEIGHTS_ONCE = (layers.linear, layers.convolution, norms.batch_norm_of_running)


def graph_of(
    name: str, program: Program, state: Collection[str], reserved: Collection[str]
) -> Graph:
    signature = program.signature
    parameters = (t for t in program.weights.values() if isinstance(t, torch.nn.Parameter))
    types = (tensor.dtype for tensor in (*parameters, *signature.inputs.values()))
    floats = [dtype for dtype in types if dtype.is_floating_point and dtype in TYPE_NAMES]
    graph = Graph(name, (*floats, torch.float32)[0], [*signature.values], signature.requirements)
    graph.names.update(reserved, ["output"], (f"output_{i}" for i in range(len(program.results))))
    call = Call(graph, program.graph.output_node(), {}, program.symbols)
    declare_inputs(call, program, state)
    constants = {n: data for n, data in program.weights.items() if program.names[n] not in state}
    translate_calls(call, program.graph, constants)
    declare_outputs(call, program, signature.outputs)
    join_gelus(graph)
    return graph


def layout_of(example: torch.Tensor) -> str | None:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    if example.is_contiguous() or example.dim() not in formats:
        return None
    return "channels_last" if example.is_contiguous(memory_format=formats[example.dim()]) else None


def is_read_once(node: fx.Node) -> bool:
    return len(node.users) == 1 and all(
        TRANSLATORS.get(operator_name(user)) in READ_WEIGHTS_ONCE and user.args.count(node) == 1
        for user in node.users
    )


def declare_inputs(call: Call, program: Program, state: Collection[str]) -> None:
    tied: dict[str, Tensor | Complex] = {}  # one tensor may be several modules' parameter
    names = [program.names[node] for node in program.weights]
    for node, name in program.names.items():
        if node not in program.weights:
            example, layout = node.meta["val"], layout_of(program.signature.inputs[name])
            dims = call.symbols.dims(example.shape)
            call.values[node] = Tensor(name, dims, example.dtype, is_bound=True, layout=layout)
            call.graph.inputs.append(call.values[node])
            continue
        if name not in tied:
            tied[name] = stored(call.graph, name, program.weights[node])
        call.values[node] = tensor = tied[name]
        if isinstance(tensor, Tensor):
            tensor.is_state = name in state
            tensor.has_one_reader = (
                name not in state and is_read_once(node) and names.count(name) == 1
            )
        elif name in state:
            raise ExportError(f"the module changes {name}, and state cannot be complex")


def declare_output(call: Call, node: fx.Node) -> Tensor:
    """A tensor that is bound already, or that no node writes, is copied."""
    call.node = node
    tensor: Tensor = call.values[node]
    if 0 in tensor.dims:
        tensor = call.filled(0, tensor.dims, tensor.dtype)
    elif tensor.is_bound or tensor not in call.graph.producers:
        tensor = call.pointwise("identity", tensor)
    tensor.is_bound, tensor.layout = True, "row_major"
    call.graph.outputs.append(tensor)
    return tensor


def declare_outputs(call: Call, program: Program, names: Sequence[str]) -> None:
    for old, new in program.updates.items():  # first, so that a store itself writes the state
        declare_output(call, new).updates = call.values[old]
    results: list[fx.Node] = []
    for node in program.results:
        if isinstance(call.values.get(node), Complex):
            raise ExportError(f"result {len(results)} of the module is complex")
        if isinstance(call.values.get(node), Tensor):
            results.append(node)
    if not (results or program.updates) or (names and len(names) != len(results)):
        raise ExportError(f"the module returns {len(results)} tensors; {len(names)} are named")
    for index, node in enumerate(results):
        tensor = declare_output(call, node)
        usual = "output" if len(results) == 1 else f"output_{index}"
        if not names and usual in program.signature.inputs:
            usual = call.graph.tensor(usual, [], tensor.dtype).name
        tensor.name = names[index] if names else usual


def make_channels_last(graph: Graph, names: Sequence[str]) -> None:
    images = {t.name: t for t in graph.outputs if t.rank > 2 and not t.updates}
    if isinstance(names, str) or not images.keys() >= set(names):
        known = ", ".join(images) or "there is none"
        raise ExportError(f"channels_last must list outputs of 3 or more dimensions: {known}")
    for name in names:
        images[name].layout = "channels_last"
