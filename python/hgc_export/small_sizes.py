"""Whether a trace also holds where a dynamic size is 0 or 1.

Tracing takes such a size to be at least 2, and records no guard for that. So the module is traced
again with the size fixed, and both traces must compute the same expression. They are compared by
value numbering, which sees through the views and copies that PyTorch leaves out for those sizes.
"""

import contextlib
import itertools
import math
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from .call import operator_name, schema_arguments
from .eager import check_against_eager
from .errors import ExportError, refusing_errors
from .program import Program, trace_over_ranges
from .sizes import Range, value_at
from .symbols import SYMBOLIC, Symbols
from .translate import is_repeatable

# With as many elements in the result as in the operand, these leave each in its row-major place.
KEEP_ORDER = (
    "view _unsafe_view reshape flatten unflatten squeeze unsqueeze expand repeat slice select "
    "clone alias detach _to_copy lift_fresh_copy"
).split()
TRANSPOSE = ("t", "transpose", "permute")
MOST_EVALUATED = 2**16  # elements of a constant that is compared by its values


class Numbering:
    """Gives equal numbers to equal expressions, also of different programs."""

    def __init__(self, fixed: Mapping[Range, int], state: Collection[str]) -> None:
        self.fixed, self.state = fixed, state
        self.numbers: dict[Hashable, int] = {}

    def number(self, *key: Hashable) -> int:
        return self.numbers.setdefault(key, len(self.numbers))

    def of_results(self, program: Program) -> list[Hashable]:
        trace = NumberedTrace(self, program)
        for node in program.graph.nodes:
            if node.op != "output":
                trace.add(node)
        updates = {program.names[old]: trace.key(new) for old, new in program.updates.items()}
        return [*map(trace.key, program.results), *sorted(updates.items())]


class NumberedTrace:
    def __init__(self, numbering: Numbering, program: Program) -> None:
        self.number, self.program, self.state = numbering.number, program, numbering.state
        fixed, symbols = numbering.fixed, program.symbols
        self.symbols = Symbols(
            {symbol: value_at(size, fixed) for symbol, size in symbols.sizes.items()},
            [r.fixing(fixed) for r in symbols.requirements],
        )
        self.elements: dict[fx.Node, int] = {}  # the number of its values, whatever their shape
        self.constants: dict[fx.Node, Any] = {}  # what depends on no input, at these sizes

    def scalar(self, value: Any) -> Any:
        if not isinstance(value, SYMBOLIC):
            return value
        if not value.node.expr.free_symbols <= self.symbols.sizes.keys():
            return value  # an element of a tensor
        with contextlib.suppress(ExportError):
            if isinstance(value, torch.SymInt):
                return self.symbols.size(value)
        expression = self.symbols.named(value.node.expr)
        is_fixed = not expression.free_symbols
        return value.node.pytype(expression) if is_fixed else expression

    def shape(self, node: Any) -> tuple[Any, ...]:
        return tuple(map(self.scalar, getattr(node.meta.get("val"), "shape", ())))

    def key(self, argument: Any) -> Hashable:
        if isinstance(argument, list | tuple):
            return tuple(map(self.key, argument))
        if isinstance(argument, fx.Node) and argument in self.elements:
            return self.elements[argument], self.shape(argument)
        if isinstance(argument, fx.Node):
            argument = self.scalar(argument.meta.get("val"))
        # sympy and Python may round a root differently.
        return f"{argument:.14e}" if isinstance(argument, float) else str(argument)

    def constant(self, node: fx.Node) -> Any:
        """Its value, if it is small and depends on neither inputs nor dynamic sizes."""
        example = node.meta.get("val")
        if not isinstance(example, torch.Tensor):
            value = self.scalar(example)
            return value if isinstance(value, int | float) else None
        count = math.prod(self.shape(node))
        if not isinstance(count, int) or count > MOST_EVALUATED:
            return None
        if not count and all(isinstance(size, int) for size in self.shape(node)):
            return torch.zeros(self.shape(node), dtype=example.dtype, device=example.device)
        if not count:
            return None
        if node.op == "placeholder":
            return (
                None if self.program.names[node] in self.state else self.program.weights.get(node)
            )
        if not is_repeatable(node) or not self.constants.keys() >= set(node.all_input_nodes):
            return None
        if "empty" in operator_name(node):
            return torch.zeros(self.shape(node), dtype=example.dtype, device=example.device)
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), self.constants.__getitem__)
        return node.target(*args, **kwargs).reshape(self.shape(node))  # type: ignore[operator]

    def copied(self, node: fx.Node) -> fx.Node | None:
        """The operand whose elements are those of `node`."""
        name = operator_name(node)
        is_one_line = sum(size != 1 for size in self.shape(node)) <= 1
        source = None
        if name in KEEP_ORDER or (name in TRANSPOSE and is_one_line):
            source = node.args[0]
        elif name == "slice_scatter":
            source = node.args[1 if math.prod(self.shape(node.args[1])) else 0]
        elif name == "cat" and len(parts := self.arguments(node)[0]) == 1:
            source = parts[0]
        if not isinstance(source, fx.Node) or source.meta["val"].dtype != node.meta["val"].dtype:
            return None
        return source if math.prod(self.shape(source)) == math.prod(self.shape(node)) else None

    def add(self, node: fx.Node) -> None:
        if (value := self.constant(node)) is not None:
            self.constants[node] = value
        if not any(isinstance(x, torch.Tensor) for x in pytree.tree_leaves(node.meta.get("val"))):
            return
        if 0 in self.shape(node):
            self.elements[node] = self.number("empty")
        elif value is not None:
            data = value.detach().cpu().flatten().clone(memory_format=torch.contiguous_format)
            self.elements[node] = self.number(data.dtype, data.view(torch.uint8).numpy().tobytes())
        elif node.op == "placeholder":
            self.elements[node] = self.number(
                node in self.program.weights, self.program.names[node]
            )
        elif source := self.copied(node):
            self.elements[node] = self.elements[source]
        else:
            self.elements[node] = self.number(
                node.target, self.shape(node), self.key(self.arguments(node))
            )

    def arguments(self, node: fx.Node) -> list[Any]:
        name = operator_name(node)
        arguments: list[Any] = schema_arguments(node) if name else list(node.args)
        if name == "scaled_dot_product_attention" and self.shape(arguments[1])[-2] == 1:
            arguments[5] = False  # is_causal hides nothing of a single key
        if name == "slice":  # its end follows from its shape
            arguments[2:4] = [arguments[2] or 0]
        if name == "cat":
            arguments[0] = [part for part in arguments[0] if 0 not in self.shape(part)]
        return arguments


def check_small_sizes(module: torch.nn.Module, general: Program, state: Collection[str]) -> None:
    """Traces again for each way in which some dynamic dimensions can be below the trace's."""
    ranges = sorted(general.signature.values, key=lambda allowed: allowed.name)
    for values in itertools.product(*([None, *range(r.min, general.least[r])] for r in ranges)):
        fixed = {allowed: value for allowed, value in zip(ranges, values) if value is not None}
        if not fixed or not all(r.fixing(fixed).can_hold() for r in general.symbols.requirements):
            continue
        signature = general.signature.fixing(fixed)
        try:
            special = trace_over_ranges(
                module, signature, replace(general.manner, least=general.least)
            )
            with refusing_errors("the traces cannot be compared"):
                numbering = Numbering(fixed, state)
                if numbering.of_results(general) != numbering.of_results(special):
                    raise ExportError("the module takes another path, by an `if` or a `squeeze`")
            if special.is_suspect:
                check_against_eager(module, special)
        except ExportError as error:
            where = " and ".join(f"{allowed.name} is {value}" for allowed, value in fixed.items())
            size = max(fixed.values())
            advice = f"Start the range at {size + 1}, and export size {size} by itself"
            raise ExportError(f"where {where}, {error}. {advice}") from error
