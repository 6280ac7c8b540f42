"""Part of a graph from torch.compile, as an hgc graph."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch.utils import _pytree as pytree

from hgc_export import ExportError
from hgc_export.call import Call
from hgc_export.declaring import declare_output
from hgc_export.graph import Graph, Tensor
from hgc_export.sizes import Range, Size
from hgc_export.symbols import Symbols
from hgc_export.translate import stand_in, translate


def new_call(node: fx.Node, symbols: Symbols, ranges: list[Range]) -> Call:
    return Call(Graph("region", torch.float32, ranges), node, {}, symbols)


@contextlib.contextmanager
def refusing_guards(environment: Any) -> Iterator[None]:
    """Once PyTorch has settled a graph's guards, it would ignore that of a restatement that
    branches on a size."""

    def check(guard: object, *_: object) -> None:
        if environment.frozen:
            raise ExportError(f"its restatement holds only if {guard}")

    with (
        mock.patch.object(environment, "_check_frozen", check)
        if environment
        else contextlib.nullcontext()
    ):
        yield


def translate_call(call: Call, node: fx.Node, environment: Any) -> None:
    """An operand that has no value yet stands for itself."""
    for operand in node.all_input_nodes:
        if operand not in call.values:
            call.values[operand] = stand_in(call, operand)
    for example in pytree.tree_leaves([n.meta.get("val") for n in (node, *node.all_input_nodes)]):
        if isinstance(example, torch.Tensor):
            if example.is_complex() or example.layout != torch.strided:
                raise ExportError("hgc has no complex or sparse tensors")
            call.symbols.dims(example.shape)
    with refusing_guards(environment):
        call.values[node] = translate(call, node)


def hint(size: int | torch.SymInt) -> int:
    return size if isinstance(size, int) else int(size.node.hint)


def strides_of(example: torch.Tensor, dims: Sequence[Size], keeps_gaps: bool) -> list[Size]:
    """Packed in the example's order. A fixed input may also keep its gaps, as a slice has."""
    given = example.stride()
    order = sorted(range(len(dims)), key=lambda axis: (hint(given[axis]) or float("inf"), -axis))
    if keeps_gaps and all(isinstance(size, int) for size in (*dims, *given)) and all(given):
        axes = [axis for axis in order if dims[axis] != 1]
        if all(given[a] * hint(example.shape[a]) <= given[b] for a, b in itertools.pairwise(axes)):
            return list(given)
    strides: list[Size] = [1] * len(dims)
    for inner, outer in itertools.pairwise(order):
        strides[outer] = strides[inner] * dims[inner]
    return strides


def region_graph(
    call: Call,
    inputs: Sequence[fx.Node],
    nodes: Sequence[fx.Node],
    outputs: Sequence[fx.Node],
    environment: Any,
) -> Graph:
    """Its tensors are "in:0" and "out:0" and so on. It has only the inputs that it reads."""
    graph, declared = call.graph, []
    for index, node in enumerate(inputs):
        example = node.meta["val"]
        dims = call.symbols.dims(example.shape)
        tensor = Tensor(f"in:{index}", dims, example.dtype, is_bound=True)
        tensor.strides, call.values[node] = strides_of(example, dims, keeps_gaps=True), tensor
        declared.append(tensor)
    graph.names.update(
        f"{side}:{i}" for side in ("in", "out") for i in range(len(inputs) + len(outputs))
    )
    for node in nodes:
        translate_call(call, node, environment)
    for index, node in enumerate(outputs):
        tensor = declare_output(call, node)
        tensor.name = f"out:{index}"
        tensor.strides = strides_of(node.meta["val"], tensor.dims, keeps_gaps=False)
    read = set(graph.live_operands())
    graph.inputs = [tensor for tensor in declared if tensor in read]
    return graph
