"""Cuts a graph into regions for hgc, and calls for eager PyTorch.

Calls are put in stages: a region, and then the eager calls that need it. Views and dynamic numbers
belong to no stage. They cost nothing, so they are made again on whichever side reads them.
"""

import collections
import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from hgc_export import ExportError
from hgc_export.call import Call
from hgc_export.symbols import SYMBOLIC
from hgc_export.translate import is_repeatable

from ..errors import CompileError
from .region import LOG, Options, Part, Region, Runner
from .rewriting import STAYS_EAGER
from .symbols import GraphSymbols, evaluator, named, symbols_of
from .translating import new_call, translate_call

COPY_INTO = torch.ops.aten.copy_.default
BEFORE_REGIONS = -1


def tensors_of(node: fx.Node) -> list[torch.Tensor]:
    return [x for x in pytree.tree_leaves(node.meta.get("val")) if isinstance(x, torch.Tensor)]


def producer(node: fx.Node) -> fx.Node:
    """The call that a result is one of."""
    return node.all_input_nodes[0] if node.target is operator.getitem else node


def is_view(node: fx.Node) -> bool:
    target = producer(node).target
    return bool(getattr(target, "is_view", False)) or target is torch.ops.aten._unsafe_view.default


class Placement:
    """Which side runs each node, and when."""

    def __init__(self, graph: fx.Graph) -> None:
        self.symbols = GraphSymbols(graph)
        devices = [x.device for node in graph.nodes for x in tensors_of(node)]
        self.device = next((d for d in devices if d.type == "cuda"), torch.device("cpu"))
        self.compiled: set[fx.Node] = set()
        self.free: set[fx.Node] = set()
        self.reasons: collections.Counter[str] = collections.Counter()
        examples = self.symbols.examples
        names = named([*examples], self.symbols.spans(examples)[0])
        trial = new_call(graph.output_node(), *names)
        for node in graph.nodes:
            if isinstance(node.meta.get("val"), SYMBOLIC) and node.op == "call_function":
                self.free.update([node] if symbols_of([node]) <= examples.keys() else [])
            elif node.op == "call_function" and node.target is not operator.getitem:
                self.try_call(trial, node)
        self.stages = self.find_stages(graph)

    def try_call(self, trial: Call, node: fx.Node) -> None:
        results = tensors_of(node)
        if STAYS_EAGER in node.meta or node.target is COPY_INTO or not results:
            return
        group = [node, *(user for user in node.users if user.target is operator.getitem)]
        try:
            operands = [x for operand in node.all_input_nodes for x in tensors_of(operand)]
            if other := {x.device for x in results + operands} - {self.device}:
                raise ExportError(f"it has a tensor on {other.pop()}")
            if not hasattr(node.target, "tags"):
                raise ExportError("it is no ATen operator")
            if node.target._schema.is_mutable:  # type: ignore[union-attr]
                raise ExportError("it changes an input")
            for member in group:
                translate_call(trial, member, self.symbols.environment)
        except ExportError as error:
            self.reasons[f"{node.target}: {error}"] += 1
            for member in group:
                trial.values.pop(member, None)
        else:
            (self.free if is_view(node) else self.compiled).update(group)

    def sources(self, nodes: Iterable[fx.Node]) -> dict[fx.Node, None]:
        """The nodes that have stages, behind any views."""
        found: dict[fx.Node, None] = {}
        for node in nodes:
            if node not in self.free:
                found[node] = None
            elif tensors_of(node):
                found |= self.sources(node.all_input_nodes)
        return found

    def find_stages(self, graph: fx.Graph) -> dict[fx.Node, int]:
        stages: dict[fx.Node, int] = {}
        ordered = BEFORE_REGIONS  # the stage of the last call that draws numbers or has an effect
        for node in graph.nodes:
            if node in self.free or node.op == "output":
                continue
            sources = self.sources(node.all_input_nodes)
            if node in self.compiled:
                stages[node] = max(
                    (stages[s] + (s not in self.compiled) for s in sources), default=0
                )
                continue
            stage = max((stages[source] for source in sources), default=BEFORE_REGIONS)
            if node.op == "call_function" and (node.is_impure() or not is_repeatable(node)):
                # A write into an input must also follow every read of it.
                writes = getattr(getattr(node.target, "_schema", None), "is_mutable", False)
                stage = ordered = max([stage, ordered, *(stages.values() if writes else ())])
            stages[node] = stage
        return stages


class Builder:
    """A graph of copies of nodes. It makes views and dynamic numbers where they are first read."""

    def __init__(self, placement: Placement) -> None:
        self.placement, self.graph = placement, fx.Graph()
        self.copies: dict[fx.Node, fx.Node] = {}
        self.symbols: dict[Any, fx.Node] = {}

    def copy(self, node: fx.Node) -> fx.Node:
        if node not in self.copies and node in self.placement.free and not tensors_of(node):
            function, symbols = evaluator(node.meta["val"])
            self.copies[node] = self.graph.call_function(
                function, (*map(self.symbols.get, symbols),)
            )
        elif node not in self.copies:
            self.copies[node] = self.graph.node_copy(node, self.copy)
        return self.copies[node]


def part_of(placement: Placement, members: Sequence[fx.Node], read_outside: set[fx.Node]) -> Part:
    inputs: dict[fx.Node, None] = {}
    nodes: dict[fx.Node, None] = {}

    def add(node: fx.Node) -> None:
        for operand in node.all_input_nodes:
            if operand in nodes or not tensors_of(operand):
                continue
            if operand in placement.free:
                add(operand)
            else:
                inputs[operand] = None
        nodes[node] = None

    for member in members:
        add(member)
    operands = {operand for node in nodes for operand in node.all_input_nodes}
    used = symbols_of([*nodes, *operands])
    symbols = [symbol for symbol in placement.symbols.sources if symbol in used]
    outputs = [node for node in members if node in read_outside]
    return Part([*inputs], [*nodes], outputs, symbols, placement.device)


def eager_runner(placement: Placement, part: Part) -> Runner:
    builder = Builder(placement)
    builder.symbols = {symbol: builder.graph.placeholder(str(symbol)) for symbol in part.symbols}
    builder.copies = {node: builder.graph.placeholder(node.name) for node in part.inputs}
    copies = {node: builder.copy(node) for node in part.nodes}
    builder.graph.output([copies[node] for node in part.outputs])
    module = fx.GraphModule({}, builder.graph)
    return lambda values, tensors: list(module(*values, *tensors))


def copy_all(targets: list[torch.Tensor], sources: list[torch.Tensor]) -> None:
    torch._foreach_copy_(targets, sources)


def add_writes(builder: Builder, writes: Sequence[fx.Node]) -> None:
    """One kernel for each type, since a network may have hundreds of running statistics."""
    by_type = collections.defaultdict(list)
    for write in writes:
        by_type[write.meta["val"].dtype].append([*map(builder.copy, write.all_input_nodes)])
    for pairs in by_type.values():
        builder.graph.call_function(copy_all, tuple(map(list, zip(*pairs))))


def is_plain_write(node: fx.Node, placement: Placement) -> bool:
    """Of a region's result into an input, which nothing reads afterwards."""
    if node.target is not COPY_INTO or node.users or len(node.all_input_nodes) != 2:
        return False
    target, source = (operand.meta["val"] for operand in node.all_input_nodes)
    is_result = placement.sources(node.all_input_nodes[1:]).keys() <= placement.compiled
    return is_result and target.dtype == source.dtype and str(target.shape) == str(source.shape)


def report(placement: Placement, options: Options) -> None:
    lines = [
        f"  {reason}{f' ({count} calls)' * (count > 1)}"
        for reason, count in placement.reasons.items()
    ]
    if lines and not options.fallback:
        raise CompileError("\n".join(["hgc cannot take these operators:", *lines]))
    if lines:
        LOG.warning("\n".join(["these operators run in eager PyTorch:", *lines]))


def partitioned(module: fx.GraphModule, options: Options) -> fx.GraphModule:
    placement = Placement(module.graph)
    report(placement, options)
    builder, stages, compiled = Builder(placement), placement.stages, placement.compiled
    for node in module.graph.find_nodes(op="placeholder"):
        builder.copy(node)
    builder.symbols = placement.symbols.read(builder.graph, builder.copies)
    read_outside = {
        source
        for node in [*stages, module.graph.output_node()]
        for source in placement.sources(node.all_input_nodes)
        if node not in compiled or stages[node] != stages[source]
    }
    for stage in sorted(set(stages.values())):
        nodes = [node for node in stages if stages[node] == stage]
        part = part_of(placement, [node for node in nodes if node in compiled], read_outside)
        if part.outputs:
            eager = functools.partial(eager_runner, placement, part)
            region = Region(part, placement.symbols, eager, options)
            arguments = (
                [builder.symbols[s] for s in part.symbols],
                [*map(builder.copy, part.inputs)],
            )
            results = builder.graph.call_function(region.run, arguments)
            for index, node in enumerate(part.outputs):
                builder.copies[node] = builder.graph.call_function(
                    operator.getitem, (results, index)
                )
        writes = {node: None for node in nodes if is_plain_write(node, placement)}
        for node in nodes:
            if node not in compiled and node not in writes:
                builder.copy(node)
        add_writes(builder, [*writes])
    builder.copy(module.graph.output_node())
    return fx.GraphModule(module, builder.graph)
