"""Whether a trace also holds where a dynamic size is 1.

Tracing takes such a size to be at least 2, and records no guard for that. So the module is traced
again with the size fixed at 1, and both traces must compute the same expression. They are compared
by value numbering, which sees through the views and copies that PyTorch leaves out for size 1.
"""

import math
from collections.abc import Collection, Hashable
from typing import Any

import sympy
import torch
from torch import fx
from torch.utils import _pytree as pytree

from .call import operator_name, schema_arguments
from .program import Program
from .translate import is_repeatable

# With as many elements in the result as in the operand, these leave each in its row-major place.
KEEP_ORDER = (
    "view _unsafe_view reshape flatten unflatten squeeze unsqueeze expand repeat slice select "
    "clone alias detach _to_copy lift_fresh_copy"
).split()
TRANSPOSE = ("t", "transpose", "permute")
MOST_EVALUATED = 2**16  # elements of a constant that is compared by its values
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


class Numbering:
    """Gives equal numbers to equal expressions, also of different programs."""

    def __init__(self, ones: Collection[str]) -> None:
        self.ones = ones
        self.numbers: dict[Hashable, int] = {}

    def number(self, *key: Hashable) -> int:
        return self.numbers.setdefault(key, len(self.numbers))

    def of_results(self, program: Program) -> list[Hashable]:
        trace = NumberedTrace(self, program)
        for node in program.graph.nodes:
            if node.op != "output":
                trace.add(node)
        return [trace.key(result) for result in program.results]


class NumberedTrace:
    def __init__(self, numbering: Numbering, program: Program) -> None:
        self.number, self.program = numbering.number, program
        self.sizes = {
            symbol: 1
            if r.name in numbering.ones
            else sympy.Symbol(r.name, integer=True, positive=True)
            for symbol, r in program.ranges.items()
        }
        self.elements: dict[fx.Node, int] = {}  # the number of its values, whatever their shape
        self.constants: dict[fx.Node, Any] = {}  # what depends on no input, at these sizes

    def scalar(self, value: Any) -> Any:
        if not isinstance(value, SYMBOLIC):
            return value
        expression = sympy.sympify(value.node.expr.xreplace(self.sizes))
        is_fixed = not expression.free_symbols
        return value.node.pytype(expression) if is_fixed else expression

    def shape(self, node: fx.Node) -> tuple[Any, ...]:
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
        if not isinstance(count, int) or not 0 < count <= MOST_EVALUATED:
            return None
        if node.op == "placeholder":
            return self.program.weights.get(node)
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
            source = node.args[1]
        if not isinstance(source, fx.Node) or source.meta["val"].dtype != node.meta["val"].dtype:
            return None
        return source if math.prod(self.shape(source)) == math.prod(self.shape(node)) else None

    def add(self, node: fx.Node) -> None:
        if (value := self.constant(node)) is not None:
            self.constants[node] = value
        if not any(isinstance(x, torch.Tensor) for x in pytree.tree_leaves(node.meta.get("val"))):
            return
        if value is not None:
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
        return arguments


def agree_at_one(general: Program, special: Program, ones: Collection[str]) -> bool:
    """`special` was traced with the dimensions `ones` fixed at 1."""
    numbering = Numbering(ones)
    return numbering.of_results(general) == numbering.of_results(special)
