"""One ATen call being translated, and the table of translators."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import sympy
import torch
from torch import fx
from torch.utils import _pytree as pytree

from .errors import ExportError
from .graph import MOST_DIMS, Graph, Operand, Tensor, type_name
from .sizes import Size
from .symbols import Symbols

Translator = Callable[..., Tensor | Sequence[Tensor | None]]
Function = TypeVar("Function", bound=Translator)
TRANSLATORS: dict[str, Translator] = {}
TAKE_EMPTY: set[str] = set()  # operators whose translators take operands with no elements
FINAL: set[str] = set()  # operators that PyTorch restates wrongly where their translators refuse

# The pointwise mode for each kind of expression in PyTorch's arithmetic on dynamic sizes.
SIZE_MODES = {
    "Add": "add",
    "Mul": "mul",
    "Max": "max",
    "Min": "min",
    "Pow": "pow",
    "FloatPow": "pow",
    "IntTrueDiv": "div",
    "FloatTrueDiv": "div",
    "ToFloat": "identity",
    "OpaqueUnaryFn_sqrt": "sqrt",
    "OpaqueUnaryFn_log": "log",
    "FloorToInt": "floor",
    "CeilToInt": "ceil",
    "Equality": "cmp_eq",
    "Unequality": "cmp_neq",
    "LessThan": "cmp_le",
    "StrictLessThan": "cmp_lt",
    "GreaterThan": "cmp_ge",
    "StrictGreaterThan": "cmp_gt",
}


def translates(
    *names: str, takes_empty: bool = False, is_final: bool = False
) -> Callable[[Function], Function]:
    """Registers a function for ATen operators. It takes a Call, and then every argument of the
    operator in its schema's order, with the defaults filled in."""

    def register(function: Function) -> Function:
        TRANSLATORS.update(dict.fromkeys(names, function))
        FINAL.update(names if is_final else ())
        TAKE_EMPTY.update(names if takes_empty else ())
        return function

    return register


def operator_name(node: object) -> str:
    """Such as "linear", or "" for what is no ATen call."""
    schema = getattr(getattr(node, "target", None), "_schema", None)
    return str(schema.name).removeprefix("aten::") if schema else ""


def schema_arguments(node: fx.Node) -> list[Any]:
    """All of an ATen call's arguments in its schema's order, with the defaults filled in."""
    schema = node.target._schema  # type: ignore[union-attr]
    rest = [node.kwargs.get(a.name, a.default_value) for a in schema.arguments[len(node.args) :]]
    return [*node.args, *rest]


def compute_type(result: torch.dtype, operands: Sequence[Operand]) -> torch.dtype:
    """The narrowest of hgc's arithmetic types that serves a node."""
    types = {result, *(operand.dtype for operand in operands if isinstance(operand, Tensor))}
    if any(dtype.is_floating_point for dtype in types):
        return torch.float64 if torch.float64 in types else torch.float32
    is_large = any(not isinstance(o, Tensor) and not -(2**31) <= o < 2**31 for o in operands)
    return torch.int64 if is_large or types & {torch.int64, torch.uint32} else torch.int32


def in_range_of(dtype: torch.dtype, value: Operand) -> Operand:
    """hgc refuses a constant that would overflow or vanish, where PyTorch rounds it."""
    if isinstance(value, Tensor) or not dtype.is_floating_point:
        return value
    rounded = torch.tensor(float(value), dtype=dtype).item()
    is_plain = isinstance(value, float) and torch.finfo(dtype).tiny < abs(rounded) < 1e38
    return value if is_plain or (rounded == value and abs(value) < 2**24) else rounded


@dataclass
class Call:
    graph: Graph
    node: fx.Node
    values: dict[fx.Node, Any]
    symbols: Symbols
    elements: dict[sympy.Symbol, Tensor] = field(default_factory=dict)  # what `item` gave

    def size(self, size: Size | torch.SymInt) -> Size:
        return self.symbols.size(size)

    def module_path(self) -> str:
        """Of the innermost module that makes the call, such as "layer1.0.conv1"."""
        return str(self.node.meta.get("module", ""))

    def example(self, index: int = 0) -> torch.Tensor:
        """A stand-in for the call's result, with its shape and type."""
        value = self.node.meta["val"]
        result: torch.Tensor = value[index] if isinstance(value, list | tuple) else value
        return result

    @property
    def dtype(self) -> torch.dtype:
        """That of the call's result, or of each part of a complex one."""
        examples = pytree.tree_leaves(self.node.meta["val"])
        dtype: torch.dtype = next(x for x in examples if x is not None).dtype.to_real()
        return dtype

    def dims(self, index: int = 0) -> list[Size]:
        return self.symbols.dims(self.example(index).shape)

    def result(
        self, dims: Sequence[Size] | None = None, dtype: torch.dtype | None = None
    ) -> Tensor:
        """A new tensor, by default like the call's result."""
        dims = self.dims() if dims is None else dims
        path = ".".join(self.module_path().split(".")[-3:])
        name = f"{path}:{operator_name(self.node)}".lstrip(":") or self.node.name
        dtype = dtype or self.dtype
        type_name(dtype)  # refuses it here, where the operator can be named
        if len(dims) > MOST_DIMS:
            raise ExportError(f"it needs {len(dims)} dimensions; hgc has at most {MOST_DIMS}")
        return self.graph.tensor(name, dims, dtype)

    def emit(self, type_: str, role: str, result: Tensor | None = None, **fields: object) -> Tensor:
        result = result or self.result()
        self.graph.add(type_, {role: result}, fields)
        return result

    def emit_several(
        self, type_: str, results: dict[str, Tensor], **fields: object
    ) -> list[Tensor]:
        self.graph.add(type_, results, fields)
        return list(results.values())

    def result_like(self, index: int, dims: Sequence[Size] | None = None) -> Tensor:
        """A new tensor like one of the call's several results. It declares its dims."""
        result = self.result(self.dims(index) if dims is None else dims, self.example(index).dtype)
        result.declares_dims = True
        return result

    def pointwise(
        self, mode: str, *operands: Operand, result: Tensor | None = None, **options: object
    ) -> Tensor:
        result = result or self.result()
        given = [self.operand(operand) for operand in operands]
        compute = compute_type(result.dtype, given)
        fields = {f"in_{i}": in_range_of(compute, operand) for i, operand in enumerate(given)}
        reads_floats = any(isinstance(o, Tensor) and o.dtype.is_floating_point for o in given)
        if compute != torch.float32 or not reads_floats:
            options["compute_data_type"] = type_name(compute)
        return self.emit(mode, "out_0", result, **fields, **options)

    def step(self, mode: str, *operands: Operand, dtype: torch.dtype | None = None) -> Tensor:
        """A pointwise node on the way to the result, as large as its operands together. By
        default it has the type of the first tensor, or is a boolean if it compares."""
        tensors = [operand for operand in operands if isinstance(operand, Tensor)]
        dtype = dtype or (torch.bool if mode.startswith(("cmp_", "logical_")) else tensors[0].dtype)
        dims = broadcast([], *(tensor.dims for tensor in tensors))
        return self.pointwise(mode, *operands, result=self.result(dims, dtype))

    def composite(
        self, type_: str, result: Tensor | None = None, **operands: Operand | None
    ) -> Tensor:
        """A node that hgc expands into others, and whose result has the role "y"."""
        result = result or self.result()
        given = {role: self.operand(o) for role, o in operands.items() if o is not None}
        compute = compute_type(result.dtype, list(given.values()))
        fields = {role: in_range_of(compute, operand) for role, operand in given.items()}
        return self.emit(type_, "y", result, **fields)

    def operand(self, value: Operand) -> Operand:
        if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
            return self.number(value.node.expr)
        if isinstance(value, complex):
            raise ExportError(f"an operand cannot be a {type(value).__name__}")
        return int(value) if isinstance(value, bool) else value

    def number(self, expression: sympy.Expr) -> Operand:
        """Arithmetic on dynamic sizes, as an operand."""
        if isinstance(expression, sympy.Number):
            return int(expression) if expression.is_Integer else float(expression)
        if expression in (sympy.true, sympy.false):
            return int(bool(expression))
        if expression in self.elements:
            return self.elements[expression]
        with contextlib.suppress(ExportError):
            return self.count(self.symbols.read(expression))
        if type(expression).__name__ not in SIZE_MODES:
            raise ExportError(f"hgc cannot compute {self.symbols.named(expression)} at launch")
        dtype = torch.int64 if expression.is_integer else torch.float64
        if isinstance(expression, sympy.logic.boolalg.Boolean):
            dtype = torch.bool

        def apply(*operands: Operand) -> Operand:
            return self.step(SIZE_MODES[type(expression).__name__], *operands, dtype=dtype)

        parts = [self.number(part) for part in expression.args]
        return functools.reduce(apply, parts) if parts[1:] else apply(*parts)

    def note_element(self, number: Any, tensor: Tensor) -> None:
        """`number` is the symbol that the trace has for `tensor.item()`."""
        if isinstance(number, torch.SymInt | torch.SymFloat) and isinstance(tensor, Tensor):
            dtype = torch.int64 if isinstance(number, torch.SymInt) else torch.float64
            element = self.pointwise("identity", tensor, result=self.result(tensor.dims, dtype))
            self.elements[number.node.expr] = self.reshape(element, [])

    def count(self, size: Size) -> Operand:
        """A size as an operand."""
        if isinstance(size, int):
            return size
        return self.emit("size", "y", self.result([], torch.int64), dim=[size])

    def positions(self, size: Size, later_axes: int = 0) -> Tensor:
        """0, 1, 2 and so on, along an axis that has that many after it."""
        result = self.result([size] + [1] * later_axes, torch.int64)
        result.declares_dims = True
        return self.pointwise("gen_index", 0, result=result, axis=0)

    def spread(
        self, mode: str, value: Operand, dims: Sequence[Size] | None = None, **options: object
    ) -> Tensor:
        """A pointwise node whose result is larger than its operand."""
        result = self.pointwise(mode, value, result=self.result(dims), **options)
        result.declares_dims = True
        return result

    def expand(self, x: Tensor, dims: Sequence[Size]) -> Tensor:
        if x.rank > len(dims):  # a copy drops leading 1s
            x = self.reshape(x, x.dims[x.rank - len(dims) :])
        if x.dims == list(dims):
            return x
        result = self.pointwise("identity", x, result=self.result(dims, x.dtype))
        result.declares_dims = True
        return result

    def reshape(self, x: Tensor, dims: Sequence[Size]) -> Tensor:
        dims = list(dims)
        if x.dims != dims and (node := self.graph.producers.get(x)) and node.type == "reshape":
            x = node.fields["x"]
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
        if x.rank < 2:
            return x
        order = list(range(x.rank))
        order[first], order[second] = order[second], order[first]
        return self.permute(x, order)

    def filled(self, value: Operand, dims: Sequence[Size], dtype: torch.dtype) -> Tensor:
        result = self.pointwise("identity", value, result=self.result(dims, dtype))
        result.declares_dims = True
        return result


def broadcast(*shapes: Sequence[Size]) -> list[Size]:
    rank = max(map(len, shapes))
    columns = zip(*([*[1] * (rank - len(shape)), *shape] for shape in shapes))
    return [next((size for size in column if size != 1), 1) for column in columns]


def squeezed(dims: Sequence[Size]) -> list[Size]:
    return [size for size in dims if size != 1]


def fixed(size: Size, what: str) -> int:
    if not isinstance(size, int):
        raise ExportError(f"{what} cannot be dynamic")
    return size
