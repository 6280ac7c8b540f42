"""An entry's sizes at given values of its symbols, and those values from the inputs' sizes."""

import ctypes
import dataclasses
import functools
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .errors import Error, LoaderError
from .native import OUTPUT, CShape, call, library
from .tensors import Shape, Symbol, Tensor, described, largest


@dataclass(frozen=True)
class Sizes:
    """All that a launch needs to know of one choice of the symbols."""

    symbols: "array[int]"
    inputs: list[Tensor]
    outputs: list[Tensor]
    workspace: int


@dataclass(frozen=True)
class Axis:
    """An input's size that is a constant plus multiples of symbols."""

    input: int
    axis: int
    constant: int
    slopes: dict[int, int]  # by the symbol's number


class Shapes:
    def __init__(self, graph: int) -> None:
        self.graph, hgc = graph, library()
        self.tensors = [hgc.hgc_tensor_at(graph, i)[0] for i in range(hgc.hgc_tensor_count(graph))]
        symbols = (hgc.hgc_symbol_at(graph, i)[0] for i in range(hgc.hgc_symbol_count(graph)))
        self.symbols = [Symbol(s.name.decode(), s.min, s.max, s.typical) for s in symbols]
        # hipDNN's graphs need not name their tensors.
        names = [largest(tensor).name for tensor in self.tensors]
        repeated = (
            {name for name in names if names.count(name) > 1}
            if len(set(names)) < len(names)
            else set()
        )
        self.names = [
            str(tensor.uid) if not name or name in repeated else name
            for name, tensor in zip(names, self.tensors)
        ]

    def by_role(self, tensors: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        named = [dataclasses.replace(t, name=name) for t, name in zip(tensors, self.names)]
        return [t for t in named if t.role != OUTPUT], [t for t in named if t.role == OUTPUT]

    def at(self, values: Sequence[int]) -> Sizes:
        symbols, shape, workspace = array("q", values), CShape(), ctypes.c_size_t()
        given, hgc, tensors = symbols.buffer_info(), library(), []
        call(hgc.hgc_workspace_size_at, self.graph, *given, ctypes.byref(workspace))
        for tensor in self.tensors:
            call(hgc.hgc_tensor_shape, self.graph, tensor.uid, *given, ctypes.byref(shape))
            dims, strides = tuple(shape.dims[: shape.rank]), tuple(shape.strides[: shape.rank])
            tensors.append(described(tensor, dims, strides, shape.bytes))
        return Sizes(symbols, *self.by_role(tensors), workspace.value)

    def probe(self, values: Sequence[int]) -> list[Shape] | None:
        """Nothing if the values are out of range, or fail a requirement."""
        try:
            return [tensor.shape for tensor in self.at(values).inputs]
        except LoaderError:
            return None

    @functools.cached_property
    def linear_axes(self) -> list[Axis]:
        """The loader computes sizes but does not show their formulas, so they are probed."""
        choices = ([getattr(s, end) for s in self.symbols] for end in ("typical", "min", "max"))
        base = next(filter(self.probe, choices), [])
        shapes = self.probe(base) or []
        probes = [
            (number, value - start, moved)
            for number, (start, symbol) in enumerate(zip(base, self.symbols))
            for value in {start - 2, start - 1, start + 1, start + 2, symbol.min, symbol.max}
            if value != start
            and (moved := self.probe([*base[:number], value, *base[number + 1 :]]))
        ]
        axes = []
        for place, shape in enumerate(shapes):
            for axis, size in enumerate(shape):
                rises = [(number, run, moved[place][axis] - size) for number, run, moved in probes]
                slopes = {number: rise // run for number, run, rise in rises if rise // run}
                if slopes and all(rise == run * slopes.get(n, 0) for n, run, rise in rises):
                    constant = size - sum(slope * base[n] for n, slope in slopes.items())
                    axes.append(Axis(place, axis, constant, slopes))
        return sorted(axes, key=lambda axis: len(axis.slopes))

    def solve(self, shapes: Sequence[Shape], given: Mapping[str, int]) -> list[int]:
        """The caller must still compare the shapes with those at these values."""
        numbers = {symbol.name: number for number, symbol in enumerate(self.symbols)}
        if unknown := given.keys() - numbers.keys():
            raise Error(f"there is no symbol {min(unknown)}; the symbols are {list(numbers)}")
        values = {
            n: symbol.min for n, symbol in enumerate(self.symbols) if symbol.min == symbol.max
        }
        values |= {numbers[name]: value for name, value in given.items()}
        for axis in self.linear_axes * len(numbers) if len(values) < len(numbers) else ():
            missing = axis.slopes.keys() - values.keys()
            if len(missing) == 1 and axis.axis < len(shape := shapes[axis.input] or (1,)):
                known = sum(slope * values.get(n, 0) for n, slope in axis.slopes.items())
                number = missing.pop()
                values[number] = (shape[axis.axis] - axis.constant - known) // axis.slopes[number]
        if lacking := [name for name, number in numbers.items() if number not in values]:
            raise Error(f"the inputs' shapes do not give {', '.join(lacking)}; pass `symbols`")
        return [values[number] for number in range(len(numbers))]
