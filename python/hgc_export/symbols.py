"""From the symbols and expressions of a PyTorch trace to sizes."""

import ast
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import sympy
import torch

from .errors import ExportError
from .sizes import Formula, Range, Size, as_size, bounds, extreme, value_at

# By the name of the expression's class in sympy or PyTorch, and of the node's in Python's ast.
ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Mult": operator.mul,
    "Div": operator.floordiv,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "CeilDiv": lambda a, b: (a + b - 1) // b,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
}
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
ROUNDINGS = {"TruncToInt": "FloorDiv", "FloorToInt": "FloorDiv", "CeilToInt": "CeilDiv"}
FINEST_FRACTION = 2**16  # a product with a finer one may be rounded


@dataclass(frozen=True)
class Requirement:
    """`smaller <= larger`, which every launch must meet."""

    smaller: Size
    larger: Size

    def __str__(self) -> str:
        return f"{self.smaller} <= {self.larger}"

    def fixing(self, values: Mapping[Range, Size]) -> "Requirement":
        return Requirement(value_at(self.smaller, values), value_at(self.larger, values))

    def can_hold(self) -> bool:
        return bounds(self.larger - self.smaller)[1] >= 0


def parse_requirement(text: str, ranges: Sequence[Range]) -> Requirement:
    names = {allowed.name: as_size(allowed) for allowed in ranges}
    problem = f"cannot read the requirement {text!r}: it must compare sizes by <=, <, >= or >"

    def size(node: ast.expr) -> Size:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id=name) if name in names:
                return names[name]
            case ast.Name(id=name):
                raise ExportError(f"the requirement {text!r} names {name}, which is not dynamic")
            case ast.BinOp(left, op, right) if type(op).__name__ in ARITHMETIC:
                result: Size = ARITHMETIC[type(op).__name__](size(left), size(right))
                return result
        raise ExportError(problem)

    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Compare(left, [ast.LtE() | ast.Lt() as op], [right]):
                return Requirement(size(left), size(right) - isinstance(op, ast.Lt))
            case ast.Compare(left, [ast.GtE() | ast.Gt() as op], [right]):
                return Requirement(size(right), size(left) - isinstance(op, ast.Gt))
    except (SyntaxError, ZeroDivisionError) as error:
        raise ExportError(problem) from error
    raise ExportError(problem)


@dataclass
class Symbols:
    """What each symbol of a trace stands for."""

    sizes: dict[sympy.Symbol, Size] = field(default_factory=dict)
    requirements: Sequence[Requirement] = ()
    known: dict[sympy.Expr, Size] = field(default_factory=dict)

    def is_at_most(self, smaller: Size, larger: Size) -> bool:
        """Whether that is sure, by the ranges and at most one requirement."""
        slacks = (0, *(r.larger - r.smaller for r in self.requirements))
        return any(bounds(larger - smaller - slack)[0] >= 0 for slack in slacks)

    def extreme(self, kind: str, first: Size, second: Size) -> Size:
        for smaller, larger in ((first, second), (second, first)):
            if self.is_at_most(smaller, larger):
                return smaller if kind == "min" else larger
        return extreme(kind, first, second)

    def size(self, size: Size | torch.SymInt) -> Size:
        return size if isinstance(size, int | Formula) else self.read(size.node.expr)

    def dims(self, shape: Iterable[Size | torch.SymInt]) -> list[Size]:
        return [self.size(size) for size in shape]

    def named(self, expression: sympy.Basic) -> sympy.Basic:
        """In the caller's names for the dynamic dimensions."""
        if not expression.free_symbols <= self.sizes.keys():
            raise ExportError("a size cannot depend on a tensor's values")

        def name(size: Size) -> sympy.Expr:
            if isinstance(size, int):
                return sympy.Integer(size)
            text = str(size)
            return sympy.Symbol(text if text.isidentifier() else f"({text})", integer=True)

        return expression.xreplace({s: name(self.sizes[s]) for s in expression.free_symbols})

    def read(self, expression: sympy.Expr) -> Size:
        if expression not in self.known:
            self.known[expression] = self.convert(expression)
        return self.known[expression]

    def convert(self, expression: sympy.Expr) -> Size:
        kind, parts = type(expression).__name__, expression.args
        result: Size
        if expression.is_Integer:
            result = int(expression)
        elif expression in self.sizes:
            result = self.sizes[expression]
        elif kind in ARITHMETIC:
            result = functools.reduce(ARITHMETIC[kind], map(self.read, parts))
        elif kind in ("Min", "Max"):
            pick = functools.partial(self.extreme, kind.lower())
            result = functools.reduce(pick, map(self.read, parts))
        elif kind in ("Pow", "PowByNatural") and parts[1].is_Integer and parts[1] > 0:
            result = functools.reduce(operator.mul, [self.read(parts[0])] * int(parts[1]))
        elif kind in ROUNDINGS:
            above, below = self.fraction(parts[0])
            if bounds(below)[0] < 0 or (kind == "TruncToInt" and bounds(above)[0] < 0):
                raise ExportError(f"the size {self.named(expression)} may be negative")
            result = ARITHMETIC[ROUNDINGS[kind]](above, below)
        else:
            raise ExportError(f"hgc cannot compute the size {self.named(expression)}")
        return result

    def fraction(self, expression: sympy.Expr) -> tuple[Size, Size]:
        """A real number that Python would compute without an error that could move its floor."""
        kind, parts = type(expression).__name__, expression.args
        if expression.is_Float:
            if Fraction(float(expression)).denominator > FINEST_FRACTION:
                raise ExportError(f"a dynamic size times {float(expression)} would be rounded")
            return float(expression).as_integer_ratio()
        if kind == "ToFloat":
            return self.read(parts[0]), 1
        if kind not in ("Mul", "Add", "IntTrueDiv", "FloatTrueDiv"):
            return self.read(expression), 1
        fractions = [self.fraction(part) for part in parts]
        if not all(isinstance(below, int) and below.bit_count() == 1 for _, below in fractions):
            raise ExportError(f"hgc cannot compute the size {self.named(expression)}")
        above, below = fractions[0]
        for upper, lower in fractions[1:]:
            if kind == "Add":
                above, below = above * lower + upper * below, below * lower
            elif kind == "Mul":
                above, below = above * upper, below * lower
            else:
                above, below = above * lower, below * upper
        return above, below
