"""Translates a traced program call by call."""

import functools
import operator
import warnings
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from . import operators  # noqa: F401  (it fills the tables)
from .call import TAKE_EMPTY, TRANSLATORS, Call, operator_name, schema_arguments
from .errors import ExportError, refusing_errors
from .graph import Complex, Graph, Tensor, type_name
from .masks import MOST_ELEMENTS, causal_flag
from .operators.complex_numbers import translate_complex
from .restating import record, restatements_of

MOST_NESTED = 12  # restatements, each of a call in the last
LARGE_BYTES = 2**20  # of a constant that is better computed at launch than stored


class NoNode(ExportError):
    def __init__(self, target: object, caller: object = None) -> None:
        self.target = target
        is_own = caller is None or caller == target
        super().__init__(f"no hgc node corresponds to {'it' if is_own else f'its part {target}'}")


@dataclass
class Failures:
    """The calls that have no translation."""

    places: dict[str, list[str]] = field(default_factory=dict)  # modules' paths, by reason

    def add(self, node: fx.Node, error: ExportError) -> None:
        self.places.setdefault(f"{node.target}: {error}", []).append(node.meta.get("module", ""))

    def error(self) -> ExportError:
        lines = ["cannot map these operators:"]
        for reason, places in self.places.items():
            first, *others = (path or "the module itself" for path in places)
            lines.append(f"  {reason} (in {first}{f' and {len(others)} more' if others else ''})")
        return ExportError("\n".join(lines), (p for paths in self.places.values() for p in paths))


def stored(graph: Graph, name: str, data: torch.Tensor) -> Tensor | Complex:
    if not data.is_complex():
        return graph.weights(name, data)
    return Complex(
        graph.weights(f"{name}.real", data.real), graph.weights(f"{name}.imag", data.imag)
    )


def stand_in(call: Call, node: fx.Node) -> Any:
    """For a result that the graph does not compute: its shape and type alone."""

    def size(size: int | torch.SymInt) -> Any:
        try:
            return call.size(size)
        except ExportError:
            return str(size)

    def like(example: torch.Tensor) -> Tensor | Complex:
        tensor = Tensor("", [*map(size, example.shape)], example.dtype.to_real())
        return Complex(tensor, tensor) if example.is_complex() else tensor

    return pytree.tree_map_only(torch.Tensor, like, node.meta.get("val"))


def is_empty(value: object) -> bool:
    return isinstance(value, Tensor) and 0 in value.dims


def checked(call: Call, result: Any) -> Any:
    """A translator that overlooks a form of its operator must not pass for right."""
    for index, tensor in enumerate(result if isinstance(result, list | tuple) else [result]):
        if isinstance(tensor, Tensor) and call.example(index) is not None:
            if tensor.dtype != call.example(index).dtype or tensor.dims != call.dims(index):
                raise ExportError("this form of it is not supported")
    return result


def translate_directly(call: Call) -> Any:
    name = operator_name(call.node)
    arguments: Any = fx.node.map_arg(schema_arguments(call.node), call.values.get) if name else []
    operands = pytree.tree_leaves(arguments)
    for tensor in operands:
        if isinstance(tensor, Tensor):
            type_name(tensor.dtype)
    if name not in TAKE_EMPTY and any(map(is_empty, operands)):
        raise ExportError("an operand is empty")
    examples = [x for x in pytree.tree_leaves(call.node.meta["val"]) if x is not None]
    if examples[0].is_complex() or any(isinstance(operand, Complex) for operand in operands):
        return translate_complex(call, *arguments)
    if name not in TRANSLATORS:
        if hasattr(call.node.target, "tags") and not is_repeatable(call.node):
            advice = "; call .eval() first" * ("dropout" in name)
            raise ExportError(f"it draws random numbers{advice}")
        raise NoNode(call.node.target)
    return TRANSLATORS[name](call, *arguments)


def translate_restated(call: Call, failure: ExportError, outer: tuple[Any, ...]) -> Any:
    node = call.node
    is_circular = outer.count(node.target) > 1 or len(outer) == MOST_NESTED
    for restatement in () if is_circular else restatements_of(node):
        try:
            with refusing_errors("PyTorch cannot restate it"):
                recording, sources, result = record(node, *restatement)
            call.values.update({own: call.values.get(given) for own, given in sources.items()})
            for own, data in recording.constants.items():
                call.values[own] = stored(call.graph, f"{node.name}:constant", data)
            for part in recording.graph.nodes:
                if part not in call.values:
                    call.values[part] = translate(call, part, (*outer, node.target))
            call.node = node
            return checked(call, fx.node.map_arg(result, call.values.__getitem__))
        except ExportError as error:
            if isinstance(failure, NoNode):
                is_primitive = isinstance(error, NoNode) and str(error.target).startswith("prims.")
                failure = failure if is_primitive else error
    if isinstance(failure, NoNode):
        raise NoNode(failure.target, node.target)
    raise failure


def translate(call: Call, node: fx.Node, outer: tuple[Any, ...] = (), restates: bool = True) -> Any:
    """`outer` has the operators in whose restatements the call is."""
    call.node, example = node, node.meta.get("val")
    if not any(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(example)):
        if operator_name(node) in ("item", "_local_scalar_dense") and hasattr(example, "node"):
            tensor: Any = call.values[node.all_input_nodes[0]]
            call.note_element(example, tensor)
        return example  # a size, or an assertion
    if node.target is operator.getitem:
        whole: Any = node.args[0]
        index: Any = node.args[1]
        if index < len(call.values[whole]) and call.values[whole][index] is not None:
            return call.values[whole][index]
    if all(x is None or is_empty(x) for x in pytree.tree_leaves(stand_in(call, node))):
        return stand_in(call, node)
    if node.target is operator.getitem:
        raise ExportError(f"result {index} of {whole.target} is not supported")
    try:
        return checked(call, translate_directly(call))
    except ExportError as error:
        if not restates:
            raise
        return translate_restated(call, error, outer)


def is_repeatable(node: fx.Node) -> bool:
    tags = getattr(node.target, "tags", None)
    return node.target is operator.getitem or (
        tags is not None and torch.Tag.nondeterministic_seeded not in tags
    )


class Constants:
    """The values of the calls that read no input of the graph, worked out when asked for."""

    def __init__(self, weights: dict[fx.Node, torch.Tensor]) -> None:
        self.values: dict[fx.Node, Any] = dict(weights)
        self.sources = {node: frozenset([node]) for node in weights}

    def consider(self, node: fx.Node) -> None:
        example = node.meta.get("val")
        if isinstance(example, torch.Tensor) and all(type(size) is int for size in example.shape):
            if not example.numel():
                self.values[node] = torch.empty(
                    example.shape, dtype=example.dtype, device=example.device
                )
                self.sources[node] = frozenset()
                return
        if is_repeatable(node) and self.sources.keys() >= set(node.all_input_nodes):
            self.sources[node] = frozenset().union(
                *map(self.sources.__getitem__, node.all_input_nodes)
            )

    def grows(self, node: fx.Node) -> bool:
        results = (x for x in pytree.tree_leaves(node.meta.get("val")) if torch.is_tensor(x))
        size = sum(x.numel() * x.itemsize for x in results)
        read = sum(self.values[source].nbytes for source in self.sources[node])
        return not isinstance(size, int) or size > (read or LARGE_BYTES)

    def value(self, node: fx.Node) -> Any:
        if node not in self.values:
            args, kwargs = fx.node.map_arg((node.args, node.kwargs), self.value)
            self.values[node] = node.target(*args, **kwargs)  # type: ignore[operator]
        return self.values[node]

    def store(self, graph: Graph, node: fx.Node) -> Any:
        with refusing_errors(f"PyTorch cannot run {node.target}"):
            value = self.value(node)
        if self.sources[node] and self.grows(node) and getattr(value, "nbytes", 0) > LARGE_BYTES:
            message = f"{node.target} has no translation, so its result is stored, which is larger"
            warnings.warn(f"{message} than the weights that it is made from", stacklevel=1)
        name = f"{node.meta.get('module', '')}:{node.name}".lstrip(":")
        return pytree.tree_map_only(torch.Tensor, functools.partial(stored, graph, name), value)


def drop_plain_mask(node: fx.Node, constants: Constants) -> None:
    """A mask that is made from weights stays, since the compiler may be given others."""
    if operator_name(node) != "scaled_dot_product_attention":
        return
    q, k, v, mask, dropout, is_causal, *_ = schema_arguments(node)
    lengths = q.meta["val"].shape[-2], k.meta["val"].shape[-2]
    is_known = constants.sources.get(mask) == frozenset() and all(type(n) is int for n in lengths)
    if is_known and mask.meta["val"].numel() <= MOST_ELEMENTS:
        with refusing_errors("PyTorch cannot work out the mask"):
            flag = causal_flag(constants.value(mask), lengths)
        if flag is not None:
            node.args = (q, k, v, None, dropout, flag or is_causal)
            kept = node.kwargs.keys() & {"scale", "enable_gqa"}
            node.kwargs = {key: node.kwargs[key] for key in kept}


def translate_calls(call: Call, traced: fx.Graph, weights: dict[fx.Node, Any]) -> None:
    """Goes on past a failure, so that one error names them all. A call that fails but reads only
    `weights` is made now, and its result becomes weights."""
    failures, constants, failed = Failures(), Constants(weights), set[fx.Node]()
    for node in traced.nodes:
        if node.op == "placeholder" and node not in weights:
            constants.consider(node)
        if node.op != "call_function":
            continue
        constants.consider(node)
        try:
            drop_plain_mask(node, constants)
            # PyTorch's own kernel is the best restatement, unless it would unpack weights.
            is_constant = node in constants.sources and not constants.grows(node)
            call.values[node] = translate(call, node, restates=not is_constant)
        except ExportError as error:
            if node in constants.sources:
                call.values[node] = constants.store(call.graph, node)
                continue
            # A size that depends on a tensor's values makes its readers fail too.
            if failed.isdisjoint(node.all_input_nodes) or "tensor's values" not in str(error):
                failures.add(node, error)
            failed.add(node)
            call.values[node] = stand_in(call, node)
    if failures.places:
        raise failures.error()
