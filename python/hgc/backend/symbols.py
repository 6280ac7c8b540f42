"""The dynamic sizes of a graph from torch.compile."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, free_symbols
from torch.utils import _pytree as pytree
from torch.utils._sympy.printers import PythonPrinter

from hgc_export.sizes import Range, Size, as_size
from hgc_export.symbols import SYMBOLIC, Symbols

LEAST_TOP = 64  # of a range
HEADROOM = 4  # of a range, over the size that it was compiled for
Span = tuple[int, int, int]  # least, greatest and typical


def symbols_of(nodes: Iterable[fx.Node]) -> set[sympy.Symbol]:
    examples = pytree.tree_leaves([node.meta.get("val") for node in nodes])
    sizes = (x.shape if isinstance(x, torch.Tensor) else [x] for x in examples)
    return {s for shape in sizes for x in shape if isinstance(x, SYMBOLIC) for s in free_symbols(x)}


class GraphSymbols:
    """Those whose values can be read from the graph's inputs, in the order of those."""

    def __init__(self, graph: fx.Graph) -> None:
        self.sources: dict[sympy.Symbol, tuple[fx.Node, int | None]] = {}
        self.environment: Any = None
        self.examples: dict[sympy.Symbol, int] = {}
        for node in graph.find_nodes(op="placeholder"):
            example = node.meta.get("val")
            sizes: Any = (
                enumerate(example.shape) if isinstance(example, torch.Tensor) else [(None, example)]
            )
            for axis, size in sizes:
                if (
                    isinstance(size, torch.SymInt)
                    and size.node.expr.is_Symbol
                    and size.node.has_hint()
                ):
                    self.environment = size.node.shape_env
                    if self.limits(size.node.expr)[0] >= 0:  # an int argument may be negative
                        self.sources.setdefault(size.node.expr, (node, axis))
                        self.examples[size.node.expr] = int(size.node.hint)

    def limits(self, symbol: sympy.Symbol) -> tuple[float, float]:
        """PyTorch's guards keep every call within these."""
        known = self.environment.var_to_range[symbol]
        least = int(known.lower) if known.lower.is_Integer else -math.inf
        return least, int(known.upper) if known.upper.is_Integer else math.inf

    def spans(self, values: Mapping[sympy.Symbol, int]) -> list[list[Span]]:
        """Ranges to compile for, the widest first. PyTorch gives a dynamic size no top."""
        wide = []
        for symbol, value in values.items():
            least, greatest = self.limits(symbol)
            top = max(LEAST_TOP, HEADROOM * 2 ** (value - 1).bit_length())
            wide.append((int(least), int(min(top, greatest, 2**31 - 1)), value))
        upward = [(value, top, value) for _, top, value in wide]
        fixed = [(value, value, value) for value in values.values()]
        return [list(spans) for spans in dict.fromkeys(map(tuple, (wide, upward, fixed)))]

    def read(
        self, graph: fx.Graph, inputs: Mapping[fx.Node, fx.Node]
    ) -> dict[sympy.Symbol, fx.Node]:
        """Adds nodes for their values to a graph that has these copies of the inputs."""
        return {
            symbol: inputs[node]
            if axis is None
            else graph.call_method("size", (inputs[node], axis))
            for symbol, (node, axis) in self.sources.items()
        }


def named(symbols: Sequence[sympy.Symbol], spans: Sequence[Span]) -> tuple[Symbols, list[Range]]:
    """PyTorch's names differ from run to run, and would defeat the cache."""
    ranges = [Range(f"s{index}", *span) for index, span in enumerate(spans)]
    sizes: list[Size] = [r.min if r.min == r.max else as_size(r) for r in ranges]
    return Symbols(dict(zip(symbols, sizes))), [r for r in ranges if r.min < r.max]


def evaluator(number: Any) -> tuple[Callable[..., Any], list[sympy.Symbol]]:
    """A function that computes a dynamic number, and the symbols to give it."""
    expression = number.node.expr
    symbols = sorted(expression.free_symbols, key=str)
    if expression.is_Symbol:
        return operator.pos, symbols
    function = sympy.lambdify(symbols, expression, [SYMPY_INTERP], printer=PythonPrinter)
    return lambda *values: function(*values), symbols  # fx needs a function that has a module
