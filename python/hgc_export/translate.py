"""Translates a traced program call by call."""

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from . import attention, division, images, indexing, layers, movement, reductions  # noqa: F401
from .call import TRANSLATORS, Call, operator_name, schema_arguments
from .complex_numbers import translate_complex
from .graph import Complex, ExportError, Graph, Size, Tensor, type_name
from .program import refusing_errors

NOTE = "hgc_failure"
# PyTorch's restatement of these differs from its kernels: the first three round otherwise, and the
# loss counts a term that is NaN, which the kernel passes over.
INEXACTLY_RESTATED = (
    "aten.linspace.Tensor",
    "aten.linspace.Scalar_Tensor",
    "aten.logspace.",
    "aten.multilabel_margin_loss",
)
IN_TRAINING = "call .eval() first; a batch norm also needs running statistics"


@functools.cache
def default_decompositions() -> dict[Any, Callable[..., Any]]:
    return torch.export.default_decompositions().materialize()


@dataclass
class Failures:
    """The calls that have no translation."""

    operators: set[Any] = field(default_factory=set)
    places: dict[str, dict[str, str]] = field(default_factory=dict)  # by reason, then by node

    def add(self, call: Call, error: ExportError) -> None:
        # The pieces of a decomposed call inherit its "custom" notes, so the report names what the
        # module called.
        node = call.node
        own = (f"{node.target}: {error}", node.name)
        reason, name = node.meta.setdefault("custom", {}).setdefault(NOTE, own)
        self.operators.add(node.target)
        self.places.setdefault(reason, {})[name] = call.module_path()

    def decompositions(self) -> dict[Any, Callable[..., Any]]:
        """PyTorch's own restatements of these calls in simpler operators."""

        def where_failed(restate: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            has_failed = NOTE in fx.traceback.get_current_meta().get("custom", {})
            return restate(*args, **kwargs) if has_failed else NotImplemented

        table = default_decompositions() if self.operators else {}
        table = {o: r for o, r in table.items() if not str(o).startswith(INEXACTLY_RESTATED)}
        return {o: functools.partial(where_failed, table[o]) for o in self.operators if o in table}

    def error(self) -> ExportError:
        lines = ["cannot map these operators:"]
        for reason, places in self.places.items():
            first, *others = (path or "the module itself" for path in places.values())
            lines.append(f"  {reason} (in {first}{f' and {len(others)} more' if others else ''})")
        modules = (path for places in self.places.values() for path in places.values())
        return ExportError("\n".join(lines), modules)


def stored(graph: Graph, name: str, data: torch.Tensor) -> Tensor | Complex:
    if not data.is_complex():
        return graph.weights(name, data)
    return Complex(
        graph.weights(f"{name}.real", data.real), graph.weights(f"{name}.imag", data.imag)
    )


def stand_in(node: fx.Node) -> Any:
    """For a result that the graph does not compute: its shape and type alone."""

    def like(example: torch.Tensor) -> Tensor | Complex:
        dims: list[Size] = [size if isinstance(size, int) else str(size) for size in example.shape]
        tensor = Tensor("", dims, example.dtype.to_real())
        return Complex(tensor, tensor) if example.is_complex() else tensor

    return pytree.tree_map_only(torch.Tensor, like, node.meta["val"])


def is_empty(value: object) -> bool:
    return isinstance(value, Tensor) and 0 in value.dims


def translate(call: Call) -> object:
    node, name = call.node, operator_name(call.node)
    results = pytree.tree_leaves(node.meta.get("val"))
    if not results or not isinstance(results[0], torch.Tensor):
        return node.meta.get("val")  # a size, or an assertion
    if node.target is operator.getitem:
        whole: Any = node.args[0]
        index: Any = node.args[1]
        if index >= len(call.values[whole]):
            raise ExportError(f"only the first result of {whole.target} is supported")
        return call.values[whole][index]
    if is_empty(stand_in(node)):
        return stand_in(node)
    arguments: Any = fx.node.map_arg(schema_arguments(node), call.values.get) if name else []
    for tensor in pytree.tree_leaves(arguments):
        if isinstance(tensor, Tensor):
            type_name(tensor.dtype)
    if name != "cat" and any(map(is_empty, pytree.tree_leaves(arguments))):
        raise ExportError("hgc has no empty tensors")
    if results[0].is_complex() or any(
        isinstance(a, Complex) for a in pytree.tree_leaves(arguments)
    ):
        return translate_complex(call, *arguments)
    if name not in TRANSLATORS:
        training = "batch_norm" in name or "dropout" in name
        raise ExportError(IN_TRAINING if training else "no hgc node corresponds to it")
    result = TRANSLATORS[name](call, *arguments)
    for index, tensor in enumerate(result if isinstance(result, list) else [result]):
        # A translator that overlooks a form of its operator must not pass for right.
        if tensor.dtype != call.example(index).dtype or tensor.dims != call.dims(index):
            raise ExportError("this form of it is not supported")
    return result


def is_repeatable(node: fx.Node) -> bool:
    tags = getattr(node.target, "tags", None)
    return node.target is operator.getitem or (
        tags is not None and torch.Tag.nondeterministic_seeded not in tags
    )


def evaluate(node: fx.Node, known: dict[fx.Node, Any]) -> Any:
    if known[node] is None:
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), lambda n: evaluate(n, known))
        known[node] = node.target(*args, **kwargs)  # type: ignore[operator]
    return known[node]


def translate_calls(call: Call, traced: fx.Graph, weights: dict[fx.Node, Any]) -> Failures:
    """Goes on past a failure, so that one run names them all. A call that fails but reads no
    input of the graph is made now, and its result becomes weights."""
    failures, known = Failures(), dict(weights)
    for node in traced.nodes:
        if node.op != "call_function":
            continue
        call.node = node
        if is_repeatable(node) and all(operand in known for operand in node.all_input_nodes):
            known[node] = None
        try:
            call.values[node] = translate(call)
        except ExportError as error:
            if node not in known:
                failures.add(call, error)
                call.values[node] = stand_in(node)
                continue
            name = f"{call.module_path()}:{node.name}".lstrip(":")
            with refusing_errors(f"PyTorch cannot run {node.target}"):
                value = evaluate(node, known)
            store = functools.partial(stored, call.graph, name)
            call.values[node] = pytree.tree_map_only(torch.Tensor, store, value)
    return failures
