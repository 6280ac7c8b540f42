"""What a trace assumed of the dynamic sizes, checked over their ranges.

Tracing records a guard wherever the module, or PyTorch on its behalf, branches on a size. PyTorch
can prove few of them, so it is told to defer them to run time, and they are settled here.
"""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import sympy
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP, ShapeEnv
from torch.utils._sympy.functions import Max, Min
from torch.utils._sympy.printers import PythonPrinter
from torch.utils._sympy.value_ranges import ValueRanges, bound_sympy

from .graph import ExportError, Range

MOST_POINTS = 2**22  # a second or two for one guard
Bounds = dict[sympy.Symbol, Any]


def without_settled_extremes(guard: sympy.Basic, bounds: Bounds) -> sympy.Basic:
    """Makes min(2*n, 8*n) into 2*n. A view of repeated heads compares such strides."""

    def settle(extreme: sympy.Expr) -> sympy.Expr:
        sign = 1 if isinstance(extreme, Max) else -1
        for winner in extreme.args:
            leads = (sympy.factor(sign * (winner - other)) for other in extreme.args)
            if all(bound_sympy(lead, bounds).lower >= 0 for lead in leads):
                return winner
        return extreme

    return guard.replace(lambda part: isinstance(part, Min | Max), settle)


def check_guard(guard: sympy.Basic, ranges: Mapping[sympy.Symbol, Range]) -> None:
    # Tracing knows nothing of size 1, which is checked by a trace of its own.
    bounds = {symbol: ValueRanges(max(r.min, 2), r.max) for symbol, r in ranges.items()}
    guard = without_settled_extremes(guard, bounds)
    if guard == sympy.true or bound_sympy(guard, bounds).lower == sympy.true:
        return
    symbols = sorted(guard.free_symbols, key=lambda symbol: ranges[symbol].name)
    names = [ranges[symbol].name for symbol in symbols]
    named = guard.xreplace({s: sympy.Symbol(n, integer=True) for s, n in zip(symbols, names)})
    holds = sympy.lambdify(symbols, guard, [SYMPY_INTERP], printer=PythonPrinter)
    values = [range(bounds[s].lower, bounds[s].upper + 1) for s in symbols]
    for point in itertools.islice(
        itertools.product(*(v[:MOST_POINTS] for v in values)), MOST_POINTS
    ):
        if not holds(*point):
            where = ", ".join(f"{name} is {value}" for name, value in zip(names, point))
            raise ExportError(f"the trace holds only if {named}, and so not where {where}")
    if math.prod(map(len, values)) > MOST_POINTS:
        raise ExportError(
            f"the trace holds only if {named}, which cannot be checked for more than "
            f"{MOST_POINTS} sizes; narrow the range of {' or '.join(names)}"
        )


def check_guards(environment: ShapeEnv, ranges: Mapping[sympy.Symbol, Range]) -> None:
    deferred = itertools.chain.from_iterable(environment.deferred_runtime_asserts.values())
    recorded: list[Any] = [*environment.guards, *deferred]
    for guard in dict.fromkeys(environment.replace(record.expr) for record in recorded):
        # Any other symbol stands for a tensor's value. Such a guard is an assertion, not a branch.
        if guard.free_symbols <= ranges.keys():
            check_guard(guard, ranges)
