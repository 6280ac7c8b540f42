"""What a trace assumed of the dynamic sizes, checked over their ranges.

Tracing records a guard wherever the module, or PyTorch on its behalf, branches on a size. PyTorch
can prove few of them, so it is told to defer them to run time, and they are settled here.
"""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy
import sympy
from torch import fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils import _pytree as pytree

from .call import operator_name
from .errors import ExportError
from .sizes import Range, as_size, bounds, factored, grid, point_count, ranges_of, value_at
from .symbols import ARITHMETIC, Symbols

MOST_POINTS = 2**24  # about a second for one guard
ON_ARRAYS: dict[str, Callable[..., Any]] = ARITHMETIC | {
    "Equality": numpy.equal,
    "Unequality": numpy.not_equal,
    "LessThan": numpy.less_equal,
    "StrictLessThan": numpy.less,
    "GreaterThan": numpy.greater_equal,
    "StrictGreaterThan": numpy.greater,
    "And": numpy.logical_and,
    "Or": numpy.logical_or,
    "Not": numpy.logical_not,
    "Min": numpy.minimum,
    "Max": numpy.maximum,
    "Pow": numpy.float_power,
    "PowByNatural": numpy.power,
    "FloatPow": numpy.float_power,
    "IntTrueDiv": numpy.divide,
    "FloatTrueDiv": numpy.divide,
    "ToFloat": numpy.float64,
    "TruncToInt": numpy.trunc,
    "FloorToInt": numpy.floor,
    "CeilToInt": numpy.ceil,
    "RoundToInt": numpy.rint,
    "OpaqueUnaryFn_sqrt": numpy.sqrt,
}


class GuardError(ExportError):
    """The trace does not hold for all sizes. `where` has one that it fails at, by name."""

    def __init__(self, message: str, where: Mapping[str, int] | None = None) -> None:
        super().__init__(message)
        self.where = where or {}


def is_nonzero(size: Any) -> bool:
    return any(
        all(low > 0 or high < 0 for low, high in map(bounds, parts))
        for parts in ([size], [factored(size)[0], *factored(size)[1]])
    )


def is_proved(guard: sympy.Basic, symbols: Symbols) -> bool:
    """By canonical forms and bounds, without trying values."""
    if isinstance(guard, sympy.And | sympy.Or):
        settle = all if isinstance(guard, sympy.And) else any
        return settle(is_proved(part, symbols) for part in guard.args)
    if isinstance(guard, sympy.Rel):
        with contextlib.suppress(ExportError):
            if guard.rel_op in ("==", "!="):
                difference = symbols.read(guard.lhs) - symbols.read(guard.rhs)
                return difference == 0 if guard.rel_op == "==" else is_nonzero(difference)
            strict = guard.rel_op in ("<", ">")
            return symbols.is_at_most(symbols.read(guard.lts) + strict, symbols.read(guard.gts))
    return bool(guard == sympy.true)


def on_arrays(expression: sympy.Basic, values: Mapping[sympy.Symbol, Any]) -> Any:
    if expression in values:
        return values[expression]
    if expression.is_number:
        return int(expression) if expression.is_Integer else float(expression)
    if not (function := ON_ARRAYS.get(type(expression).__name__)):
        raise GuardError(f"the trace has a condition on sizes that cannot be checked: {expression}")
    parts = [on_arrays(part, values) for part in expression.args]
    return functools.reduce(function, parts) if parts[1:] else function(*parts)


def first_points(ranges: list[Range]) -> list[Range]:
    """Narrowed, the widest first, until there are few enough combinations to try."""
    ranges = list(ranges)
    while point_count(ranges) > MOST_POINTS:
        widest = max(ranges, key=lambda allowed: allowed.max - allowed.min)
        ranges[ranges.index(widest)] = Range(
            widest.name, widest.min, (widest.min + widest.max) // 2
        )
    return ranges


def check_guard(guard: sympy.Basic, symbols: Symbols) -> None:
    if is_proved(guard, symbols):
        return
    ranges = ranges_of(*(symbols.sizes[symbol] for symbol in guard.free_symbols))
    slacks = [r.larger - r.smaller for r in symbols.requirements]
    slacks = [slack for slack in slacks if set(ranges_of(slack)) & set(ranges)]
    ranges = ranges_of(*slacks, *map(as_size, ranges))
    tried = first_points(ranges)
    points = dict(zip(ranges, grid(tried).values()))
    with numpy.errstate(all="ignore"):
        holds = on_arrays(
            guard, {s: value_at(symbols.sizes[s], points) for s in guard.free_symbols}
        )
        for slack in slacks:
            holds = holds | (value_at(slack, points) < 0)
    problem = f"the trace holds only if {symbols.named(guard)}"
    if not numpy.all(holds):
        place = numpy.unravel_index(numpy.argmin(holds), numpy.shape(holds))
        values = {allowed.name: allowed.min + int(offset) for allowed, offset in zip(ranges, place)}
        where = ", ".join(f"{name} is {value}" for name, value in values.items())
        advice = "; if no launch has such sizes, say so in `requires`" * (len(ranges) > 1)
        raise GuardError(f"{problem}, and so not where {where}{advice}", values)
    if point_count(ranges) > MOST_POINTS:
        raise GuardError(
            f"{problem}, which cannot be checked for more than {MOST_POINTS} sizes; "
            f"narrow the range of {' or '.join(allowed.name for allowed in ranges)}"
        )


def assumptions(environment: ShapeEnv, symbols: Symbols) -> Iterator[sympy.Basic]:
    deferred = itertools.chain.from_iterable(environment.deferred_runtime_asserts.values())
    recorded: list[Any] = [*environment.guards, *deferred]
    yield from (record.expr for record in recorded)
    # PyTorch also keeps what it has learnt by replacing a symbol, or by narrowing its range.
    for symbol in symbols.sizes:
        known = environment.var_to_range[symbol]
        yield sympy.Eq(symbol, environment.replacements.get(symbol, symbol), evaluate=False)
        yield sympy.Ge(symbol, known.lower, evaluate=False)
        if known.upper.is_Integer:
            yield sympy.Le(symbol, known.upper, evaluate=False)


def unsqueezed_sizes(graph: fx.Graph) -> Iterator[sympy.Basic]:
    """PyTorch may take a dynamic size that `squeeze` meets for more than 1, and record no guard."""
    for node in graph.nodes:
        if operator_name(node) == "squeeze":
            shape, given = (
                node.all_input_nodes[0].meta["val"].shape,
                pytree.tree_leaves(node.args[1:]),
            )
            for size in (shape[axis] for axis in given) if given and shape else shape:
                if not isinstance(size, int) and size.node.hint != 1:
                    yield sympy.Ne(size.node.expr, 1, evaluate=False)


def check_guards(
    environment: ShapeEnv, symbols: Symbols, least: Mapping[Range, int], graph: fx.Graph
) -> None:
    """Sizes below `least` are checked by traces of their own."""
    traced = {
        allowed: as_size(dataclasses.replace(allowed, min=least[allowed], typical=None))
        for allowed in ranges_of(*symbols.sizes.values())
    }
    symbols = Symbols(
        {symbol: value_at(size, traced) for symbol, size in symbols.sizes.items()},
        [requirement.fixing(traced) for requirement in symbols.requirements],
    )
    for guard in dict.fromkeys([*assumptions(environment, symbols), *unsqueezed_sizes(graph)]):
        # Any other symbol stands for a tensor's value. Such a guard is an assertion, not a branch.
        if guard.free_symbols <= symbols.sizes.keys():
            check_guard(guard, symbols)
