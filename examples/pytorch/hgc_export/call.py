"""One ATen call being translated, and the table of translators."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import sympy
import torch
from torch import fx

from .graph import ExportError, Graph, Operand, Size, Tensor, type_name

Translator = Callable[..., Tensor | Sequence[Tensor]]
Function = TypeVar("Function", bound=Translator)
TRANSLATORS: dict[str, Translator] = {}


def translates(*names: str) -> Callable[[Function], Function]:
    """Registers a function for ATen operators. It takes a Call, and then every argument of the
    operator in its schema's order, with the defaults filled in."""

    def register(function: Function) -> Function:
        TRANSLATORS.update(dict.fromkeys(names, function))
        return function

    return register


def operator_name(node: object) -> str:
    """Such as "linear", or "" for what is no ATen call."""
    schema = getattr(getattr(node, "target", None), "_schema", None)
    return str(schema.name).removeprefix("aten::") if schema else ""


@dataclass
class Call:
    graph: Graph
    node: fx.Node
    values: dict[fx.Node, Any]
    symbols: dict[sympy.Symbol, str]

    def size(self, size: int | torch.SymInt) -> Size:
        if isinstance(size, int):
            return size
        number, symbolic = size.node.expr.as_coeff_Mul()
        factors: list[Size] = [int(number)]
        for symbol, power in symbolic.as_powers_dict().items() if symbolic != 1 else ():
            if symbol not in self.symbols or not number.is_Integer or power < 1:
                named = size.node.expr.subs({s: sympy.Symbol(n) for s, n in self.symbols.items()})
                raise ExportError(f"the size {named} is not a product of dynamic dimensions")
            factors += [self.symbols[symbol]] * int(power)
        return product(factors)

    def module_path(self) -> str:
        """Of the innermost module that makes the call, such as "layer1.0.conv1"."""
        modules = list(self.node.meta.get("nn_module_stack", {}).values())
        return str(modules[-1][0]) if modules else ""

    def example(self, index: int = 0) -> torch.Tensor:
        """A stand-in for the call's result, with its shape and type."""
        value = self.node.meta["val"]
        result: torch.Tensor = value[index] if isinstance(value, list | tuple) else value
        return result

    def dims(self, index: int = 0) -> list[Size]:
        return [self.size(size) for size in self.example(index).shape]

    def result(
        self, dims: Sequence[Size] | None = None, dtype: torch.dtype | None = None
    ) -> Tensor:
        """A new tensor, by default like the call's result."""
        dims = self.dims() if dims is None else dims
        if 0 in dims:
            raise ExportError("hgc has no empty tensors")
        path = ".".join(self.module_path().split(".")[-3:])
        name = f"{path}:{operator_name(self.node)}".lstrip(":") or self.node.name
        return self.graph.tensor(name, dims, dtype or self.example().dtype)

    def emit(self, type_: str, role: str, result: Tensor | None = None, **fields: object) -> Tensor:
        return self.graph.add(type_, role, result or self.result(), fields)

    def pointwise(
        self, mode: str, *operands: Operand, result: Tensor | None = None, **options: object
    ) -> Tensor:
        result = result or self.result()
        fields = {f"in_{i}": self.operand(operand) for i, operand in enumerate(operands)}
        types = [result.dtype] + [o.dtype for o in operands if isinstance(o, Tensor)]
        fractional = any(isinstance(o, float) and not o.is_integer() for o in operands)
        if not fractional and not any(dtype.is_floating_point for dtype in types):
            options["compute_data_type"] = type_name(
                torch.int64 if torch.int64 in types else torch.int32
            )
        return self.emit(mode, "out_0", result, **fields, **options)

    def operand(self, value: Operand) -> Operand:
        if isinstance(value, torch.SymFloat):
            raise ExportError("a real number cannot depend on a dynamic dimension")
        if isinstance(value, torch.SymInt):
            return self.count(self.size(value))
        return int(value) if isinstance(value, bool) else value

    def count(self, size: Size) -> Operand:
        """A size as an operand. A graph has no such thing for a dynamic one, so it counts 1s."""
        if isinstance(size, int):
            return size
        ones = self.pointwise("identity", 1, result=self.result([size], torch.int64))
        ones.declares_dims = True
        fields = {"in": ones, "mode": "add", "axes": [0], "compute_data_type": "int64"}
        return self.graph.add("reduction", "out", self.result([1], torch.int64), fields)

    def spread(
        self, mode: str, value: Operand, dims: Sequence[Size] | None = None, **options: object
    ) -> Tensor:
        """A pointwise node whose result is larger than its operand."""
        result = self.pointwise(mode, value, result=self.result(dims), **options)
        result.declares_dims = True
        return result

    def reshape(self, x: Tensor, dims: Sequence[Size]) -> Tensor:
        dims = list(dims)
        if x.dims == dims:
            return x
        # A tensor file's shape need only match apart from 1s, so weights can be declared as used.
        if x.data is not None and x.has_one_reader and squeezed(x.dims) == squeezed(dims):
            return replace(x, dims=dims)
        return self.emit("reshape", "y", self.result(dims, x.dtype), x=x, dim=dims or [1])

    def padded(self, x: Tensor, rank: int) -> Tensor:
        return self.reshape(x, [1] * (rank - x.rank) + x.dims)

    def per_channel(self, x: Tensor, rank: int) -> Tensor:
        return self.reshape(x, [1, *x.dims] + [1] * (rank - 2))

    def permute(self, x: Tensor, order: Sequence[int]) -> Tensor:
        order = [axis % x.rank for axis in order]
        if order == sorted(order):
            return x
        result = self.result([x.dims[axis] for axis in order], x.dtype)
        return self.emit("transpose", "y", result, x=x, permutation=order)

    def swap(self, x: Tensor, first: int, second: int) -> Tensor:
        order = list(range(x.rank))
        order[first], order[second] = order[second], order[first]
        return self.permute(x, order)

    def filled(self, value: float, dims: Sequence[Size], dtype: torch.dtype) -> Tensor:
        """Weights for a parameter that the module leaves out."""
        shape = [fixed(size, "a normalised size") for size in dims]
        data = torch.full(shape, value, dtype=dtype)
        return self.graph.weights(f"{self.node.name}.{'ones' if value else 'zeros'}", data)


def squeezed(dims: Sequence[Size]) -> list[Size]:
    return [size for size in dims if size != 1]


def fixed(size: Size, what: str) -> int:
    if isinstance(size, str):
        raise ExportError(f"{what} cannot be dynamic")
    return size


def product(dims: Sequence[Size]) -> Size:
    factors = [factor for size in dims for factor in str(size).split("*")]
    number = math.prod(int(factor) for factor in factors if factor.isdigit())
    names = sorted(factor for factor in factors if not factor.isdigit())
    return "*".join([str(number)] * (number != 1) + names) if names else number
