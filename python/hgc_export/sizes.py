"""Sizes that are chosen at launch, and arithmetic on them.

A size is a number, or a polynomial whose factors are ranges, quotients and extremes. Its form is
canonical, so that `(n - 1) // 2 + 1 == (n + 1) // 2`.
"""

import collections
import functools
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy
import sympy

from .errors import ExportError

MOST_TRIED = 2**16  # values of the ranges, to find exact bounds


@dataclass(frozen=True)
class Range:
    """A dimension that is chosen at launch. Kernels are tuned for `typical`, or else for `max`.

    An axis may also be a sum or a multiple of ranges: `past + length`, or `8 * rows`.
    """

    name: str
    min: int
    max: int
    typical: int | None = None

    def __post_init__(self) -> None:
        if not (self.name.isidentifier() and self.name.isascii()):
            raise ExportError(f"{self}: a name is letters, digits and _, and no digit first")
        typical = self.max if self.typical is None else self.typical
        if not 0 <= self.min <= typical <= self.max < 2**31:
            raise ExportError(f"{self}: need 0 <= min <= typical <= max < 2^31")

    def __add__(self, other: "Range | Size") -> "Size":
        return as_size(self) + as_size(other)

    def __mul__(self, other: int) -> "Size":
        return as_size(self) * other

    __radd__, __rmul__ = __add__, __mul__


@dataclass(frozen=True)
class Operation:
    """A factor that is "/", "min" or "max" of two sizes. A quotient rounds down."""

    kind: str
    first: "Size"
    second: "Size"


Factor = Range | Operation
Term = tuple[Factor, ...]


@dataclass(frozen=True, repr=False)
class Formula:
    """A size that is not a number: terms and their coefficients."""

    terms: frozenset[tuple[Term, int]]

    def __add__(self, other: "Range | Size") -> "Size":
        return from_terms([*self.terms, *terms_of(as_size(other))])

    def __mul__(self, other: "Size") -> "Size":
        return from_terms((a + b, m * n) for a, m in self.terms for b, n in terms_of(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Size":
        return self * -1

    def __sub__(self, other: "Size") -> "Size":
        return self + -other

    def __rsub__(self, other: int) -> "Size":
        return -self + other

    def __floordiv__(self, other: "Size") -> "Size":
        return quotient(self, other)

    def __rfloordiv__(self, other: int) -> "Size":
        return quotient(other, self)

    def __mod__(self, other: "Size") -> "Size":
        return self - self // other * other

    def __rmod__(self, other: int) -> "Size":
        return other - other // self * self

    def __repr__(self) -> str:
        return spelled(self)


Size = int | Formula


def as_size(value: Factor | Size) -> Size:
    return value if isinstance(value, int | Formula) else Formula(frozenset({((value,), 1)}))


def terms_of(size: Size) -> Iterable[tuple[Term, int]]:
    return [((), size)] if isinstance(size, int) else size.terms


def from_terms(terms: Iterable[tuple[Term, int]]) -> Size:
    sums: collections.Counter[Term] = collections.Counter()
    for term, coefficient in terms:
        sums[tuple(sorted(term, key=spelled_factor))] += coefficient
    kept = frozenset(item for item in sums.items() if item[1])
    return Formula(kept) if any(term for term, _ in kept) else sums[()]


def product(sizes: Iterable[Size]) -> Size:
    return functools.reduce(lambda a, b: a * b, sizes, as_size(1))


@functools.lru_cache(4096)
def factored(size: Size) -> tuple[int, tuple[Size, ...]]:
    """A number, and the sizes that multiply it."""
    if isinstance(size, int):
        return size, ()
    if len(size.terms) == 1:
        ((term, coefficient),) = size.terms
        return coefficient, tuple(map(as_size, term))
    factors = sorted({factor for term, _ in size.terms for factor in term}, key=spelled_factor)
    symbols = sympy.symbols(f"f:{len(factors)}")
    powers = {tuple(map(term.count, factors)): number for term, number in size.terms}
    number, polynomials = sympy.Poly.from_dict(powers, *symbols).factor_list()
    parts: list[Size] = []
    for polynomial, count in polynomials:
        part = from_terms(
            (tuple(f for f, power in zip(factors, powers) for _ in range(power)), int(coefficient))
            for powers, coefficient in polynomial.terms()
        )
        is_negative = sum(interval(part)) < 0
        parts += [-part if is_negative else part] * count
        number *= (-1) ** (count * is_negative)
    return int(number), tuple(parts)


def quotient(dividend: Size, divisor: Size) -> Size:
    if isinstance(divisor, Formula):
        (above, upper), (below, lower) = factored(dividend), factored(divisor)
        if collections.Counter(lower) - collections.Counter(upper):
            return as_size(Operation("/", dividend, divisor)) if dividend else 0
        left = collections.Counter(upper) - collections.Counter(lower)
        return above * product(left.elements()) // below
    if divisor < 0:
        return -dividend // -divisor
    # Multiples of the divisor leave the quotient, and so does all but the constant's remainder.
    whole = from_terms((t, n // divisor) for t, n in terms_of(dividend) if not (t and n % divisor))
    rest = dividend - whole * divisor
    if isinstance(rest, int):
        return whole
    if all(number < 0 for term, number in rest.terms if term):  # as in -n % 8
        return whole - (divisor - 1 - rest) // divisor
    if (common := math.gcd(divisor, *(n for term, n in rest.terms if term))) > 1:
        return whole + from_terms((t, n // common) for t, n in rest.terms) // (divisor // common)
    for term, number in sorted(rest.terms, key=str):
        inner = term[0] if len(term) == 1 and number == 1 else None
        if isinstance(inner, Operation) and inner.kind == "/" and isinstance(inner.second, int):
            merged = inner.first + (rest - as_size(inner)) * inner.second
            return whole + merged // (inner.second * divisor)
    return whole + as_size(Operation("/", rest, divisor))


def extreme(kind: str, first: Size, second: Size) -> Size:
    """The "min" or "max" of two sizes."""
    low, high = bounds(first - second)
    if low >= 0 or high <= 0:
        return first if (low >= 0) == (kind == "max") else second
    return as_size(Operation(kind, *sorted((first, second), key=str)))


def ranges_of(*sizes: Size) -> list[Range]:
    found: set[Range] = set()
    for factor in (f for size in sizes for term, _ in terms_of(size) for f in term):
        is_range = isinstance(factor, Range)
        found.update([factor] if is_range else ranges_of(factor.first, factor.second))  # type: ignore[list-item,union-attr]
    return sorted(found, key=lambda allowed: allowed.name)


def value_at(size: Size, values: Mapping[Range, Any]) -> Any:
    """With numbers, sizes or arrays for some of the ranges."""

    def of_factor(factor: Factor) -> Any:
        if isinstance(factor, Range):
            return values.get(factor, as_size(factor))
        first, second = value_at(factor.first, values), value_at(factor.second, values)
        if factor.kind == "/":
            return first // second
        if isinstance(first, numpy.ndarray) or isinstance(second, numpy.ndarray):
            return getattr(numpy, f"{factor.kind}imum")(first, second)
        return extreme(factor.kind, first, second)

    return sum(number * math.prod(map(of_factor, term)) for term, number in terms_of(size))


def point_count(ranges: Sequence[Range]) -> int:
    return math.prod(allowed.max - allowed.min + 1 for allowed in ranges)


def grid(ranges: Sequence[Range]) -> dict[Range, Any]:
    """Arrays that broadcast to every combination of values."""
    return dict(zip(ranges, numpy.ix_(*(numpy.arange(r.min, r.max + 1) for r in ranges))))


def factor_bounds(factor: Factor) -> tuple[int, int]:
    if isinstance(factor, Range):
        return factor.min, factor.max
    first, second = bounds(factor.first), bounds(factor.second)
    if factor.kind == "/":
        ends = [a // max(b, 1) for a in first for b in second]
        return min(ends), max(ends)
    low, high = map(min if factor.kind == "min" else max, first, second)
    return low, high


def interval(size: Size) -> tuple[int, int]:
    """Takes each factor as its least value plus an excess, which shows that n*m - n >= 0."""
    sums: collections.Counter[Term] = collections.Counter()
    for term, number in terms_of(size):
        for picks in itertools.product((False, True), repeat=len(term)):
            least = (factor_bounds(f)[0] for f, is_excess in zip(term, picks) if not is_excess)
            sums[tuple(itertools.compress(term, picks))] += number * math.prod(least)
    start = sums.pop((), 0)
    spans = [
        number * math.prod(high - low for low, high in map(factor_bounds, term))
        for term, number in sums.items()
    ]
    return start + sum(min(s, 0) for s in spans), start + sum(max(s, 0) for s in spans)


@functools.lru_cache(4096)
def bounds(size: Size) -> tuple[int, int]:
    """No value of the size lies outside these."""
    if isinstance(size, int):
        return size, size
    if point_count(ranges := ranges_of(size)) > MOST_TRIED:
        return interval(size)
    with numpy.errstate(divide="ignore"):
        values = value_at(size, grid(ranges))
    return int(values.min()), int(values.max())


@functools.lru_cache(4096)
def spelled_factor(factor: Factor) -> str:
    if isinstance(factor, Range):
        return factor.name
    if factor.kind != "/":
        return f"{factor.kind}({factor.first}, {factor.second})"
    first, second = (
        text if text.replace("_", "").isalnum() else f"({text})"
        for text in (str(factor.first), str(factor.second))
    )
    return f"({first} / {second})"


def spelled_sum(size: Size) -> str:
    def order(item: tuple[Term, int]) -> tuple[object, ...]:
        return item[1] < 0, not item[0], [*map(spelled_factor, item[0])]

    text = ""
    for term, number in sorted(terms_of(size), key=order):
        parts = [str(abs(number))] * (abs(number) != 1 or not term) + [*map(spelled_factor, term)]
        text += f" {'-' if number < 0 else '+'} {'*'.join(parts)}"
    return text[3:] if text.startswith(" +") else f"0{text}"


def spelled(size: Formula) -> str:
    """As a graph's JSON has it. The compiler matches a reshape's sizes by their factors."""
    number, parts = factored(size)
    if number < 0 or (number == 1 and len(parts) == 1):
        return spelled_sum(size)
    texts = (f"({spelled_sum(p)})" if len([*terms_of(p)]) > 1 else spelled_sum(p) for p in parts)
    return "*".join([str(number)] * (number != 1) + sorted(texts))
