"""A call of a module, traced by torch.export."""

import contextlib
import functools
import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any
from unittest import mock

import torch
from torch import fx, nn
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental import _config as tracing_options
from torch.fx.experimental.symbolic_shapes import ShapeEnv, statically_known_true

from .entry import Signature
from .errors import ExportError, refusing_errors
from .guards import GuardError, check_guards
from .holders import Slot, holdings_of, restoring
from .multihead import traceable_attention
from .sizes import Formula, Range, bounds
from .substitutes import substituting, without_needless_guards
from .symbols import Symbols

# By these a module can tell that it is being traced.
QUESTIONS = ("is_compiling", "is_exporting", "is_dynamo_compiling")
MOST_SMALL_SIZES = 4  # of one range, that have traces of their own


class FixedSizeError(GuardError):
    """The trace holds for one size only."""


@dataclass
class Notes:
    signature: Signature
    lent: list[tuple[Slot, str]]  # with the path of the buffer that stands in for each
    is_suspect: bool = False


class Caller(nn.Module):
    """What is traced: one call of the module, whose other tensors are this one's buffers."""

    def __init__(self, module: nn.Module, signature: Signature) -> None:
        super().__init__()
        self.module = module
        registered = [*module.named_parameters(), *module.named_buffers()]
        self.names = {id(tensor): name for name, tensor in registered}  # by the tensor's identity
        lent = {id(tensor): f"module.{name}" for name, tensor in registered}
        slots = holdings_of(module).slots
        for slot in slots:
            if id(slot.tensor) not in lent:
                self.names[id(slot.tensor)] = slot.path
                lent[id(slot.tensor)] = name = f"held_{len(lent)}"
                self.register_buffer(name, slot.tensor)
        notes = Notes(signature, [(slot, lent[id(slot.tensor)]) for slot in slots])
        # In a closure, where torch.export does not look for constants, and undoes nothing.
        self.notes: Callable[[], Notes] = lambda: notes

    def forward(self, *tensors: torch.Tensor) -> Any:
        signature = self.notes().signature
        inputs, sizes = dict(zip(signature.inputs, tensors)), {}  # type: ignore[var-annotated]
        for (key, axis), formula in signature.axes.items():
            size = inputs[key].shape[axis]
            torch._check(sizes.setdefault(formula, size) == size)
            torch._check(size <= bounds(formula)[1])
        with restoring(self.module) as before:
            traced = [(slot, operator.attrgetter(name)(self)) for slot, name in self.notes().lent]
            for slot, tensor in traced:
                slot.container[slot.key] = tensor
            results = signature.invoke(self.module, tensors)
            after = holdings_of(self.module)
            self.notes().is_suspect = after.settings != before.settings
            self.note_assignments({slot.path: tensor for slot, tensor in traced}, after.slots)
        return results

    def note_assignments(self, old: dict[str, torch.Tensor], slots: list[Slot]) -> None:
        """Makes `self.total = self.total + x` a write into the buffer."""
        writes = []
        for slot in slots:
            tensor, new = old.get(slot.path), slot.tensor
            if tensor is None and slot.is_in_object:
                raise ExportError(
                    f"the module makes {slot.path} on its first call; make it beforehand, "
                    "as a StaticCache's early_initialization does"
                )
            if tensor is None or not is_like(tensor, new):
                self.notes().is_suspect = True
            elif new is not tensor and not isinstance(tensor, nn.Parameter):
                writes.append((tensor, new.clone()))  # it may be another that is about to change
        for tensor, new in writes:
            tensor.copy_(new)


def is_like(first: torch.Tensor, second: torch.Tensor) -> bool:
    same_sizes = all(statically_known_true(a == b) for a, b in zip(first.shape, second.shape))
    return first.dtype == second.dtype and first.dim() == second.dim() and same_sizes


@dataclass(frozen=True)
class Manner:
    """How a module is traced. Traces that are compared must have the same."""

    longest: int  # of the dynamic axes
    is_oblivious: bool = False  # PyTorch takes no short cut for a size that may be 1
    hides_export: bool = False  # the module is told that it is being compiled, and not exported
    least: dict[Range, int] = field(default_factory=dict)  # the trace must hold from these on


@dataclass
class Program:
    """A trace without mutation, which holds for each range from its value in `least` on."""

    exported: ExportedProgram
    signature: Signature
    tensor_names: dict[int, str]  # of the module's tensors, by identity
    is_suspect: bool  # the module asked whether it was being traced, or changed an attribute
    manner: Manner

    def __post_init__(self) -> None:
        self.graph: fx.Graph = self.exported.graph
        self.names: dict[fx.Node, str] = {}  # of inputs and weights
        self.weights: dict[fx.Node, torch.Tensor] = {}
        self.results: list[Any] = []
        self.updates: dict[fx.Node, fx.Node] = {}  # for a buffer that changes, its next value
        self.symbols = Symbols(requirements=self.signature.requirements)
        self.environment: ShapeEnv | None = None
        self.read_results(self.read_inputs())
        self.least = {r: max(r.min, 2) for r in self.signature.values} | self.manner.least
        self.check_guards()
        for node in self.graph.nodes:
            paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
            node.meta["module"] = paths[-1].removeprefix("module").lstrip(".") if paths else ""

    def read_inputs(self) -> dict[str, fx.Node]:
        """Returns the placeholders by the names that the results know them by."""
        placeholders, targets = self.graph.find_nodes(op="placeholder"), {}
        state = {**self.exported.state_dict, **self.exported.constants}
        keys = iter(self.signature.inputs)
        for node, spec in zip(placeholders, self.exported.graph_signature.input_specs, strict=True):
            targets[spec.target or node.name] = node
            if spec.kind == InputKind.USER_INPUT:
                self.names[node] = next(keys)
            elif isinstance(tensor := state.get(spec.target), torch.Tensor):
                own = spec.target.removeprefix("module.")
                self.names[node], self.weights[node] = (
                    self.tensor_names.get(id(tensor), own),
                    tensor,
                )
            else:
                raise ExportError("the module has an effect, or an object that is no tensor")
        inputs = {name: node for node, name in self.names.items() if node not in self.weights}
        for (key, axis), formula in self.signature.axes.items():
            self.name_size(inputs[key].meta["val"].shape[axis], formula)
        return targets

    def name_size(self, size: int | torch.SymInt, formula: Formula) -> None:
        if (
            isinstance(size, int)
            or size.node.shape_env.bound_sympy(size.node.expr).is_singleton()
            and bounds(formula)[1] > 2
        ):
            raise FixedSizeError(f"a loop or an operator of the module needs {formula} to be fixed")
        self.environment, symbol = size.node.shape_env, size.node._expr
        if (
            symbol.is_Symbol
            and (other := self.symbols.sizes.setdefault(symbol, formula)) != formula
        ):
            raise GuardError(f"the trace holds only if {formula} equals {other}")

    def check_guards(self) -> None:
        """As a last resort, the few least values of a range are left to traces of their own. They
        are where a feature map shrinks to one pixel."""
        while self.environment:
            try:
                return check_guards(self.environment, self.symbols, self.least, self.graph)
            except GuardError as error:
                allowed = next(
                    (r for r, n in self.least.items() if error.where == {r.name: n}), None
                )
                if not allowed or not self.manner.is_oblivious or self.manner.least:
                    raise
                if self.least[allowed] >= min(
                    allowed.min + MOST_SMALL_SIZES, self.signature.values[allowed]
                ):
                    raise
                self.least[allowed] += 1

    def read_results(self, targets: dict[str, fx.Node]) -> None:
        results: Any = self.graph.output_node().args[0]
        for result, spec in zip(results, self.exported.graph_signature.output_specs, strict=True):
            node = targets.get(spec.target or "")
            if spec.kind == OutputKind.USER_OUTPUT:
                self.results.append(result)
            elif node and spec.kind == OutputKind.BUFFER_MUTATION:
                self.updates[node] = result
            else:
                name = self.names[node] if node else spec.target
                raise ExportError(f"the module changes {name}, and only a buffer can be state")


@contextlib.contextmanager
def noting_questions(hides_export: bool) -> Iterator[set[str]]:
    """Collects the Python modules, other than PyTorch's, that ask whether they are being traced."""
    askers: set[str] = set()

    def noted(question: Callable[[], bool]) -> Callable[[], bool]:
        @functools.wraps(question)
        def ask() -> bool:
            if (asker := sys._getframe(1).f_globals.get("__name__", "")).startswith("torch."):
                return question()
            askers.add(asker)
            return question() and not (hides_export and question.__name__ == "is_exporting")

        return ask

    questions: Any = {name: noted(getattr(torch.compiler, name)) for name in QUESTIONS}
    with mock.patch.multiple(torch.compiler, **questions):
        yield askers


def trace(module: nn.Module, signature: Signature, manner: Manner) -> Program:
    caller, examples = Caller(module, signature), signature.examples()
    shapes: dict[str, dict[int, Any]] = {key: {} for key in signature.inputs}
    for (key, axis), formula in signature.axes.items():
        low, high = bounds(formula)
        shapes[key][axis] = Dim.AUTO(min=max(low, 2), max=high)
    with (
        refusing_errors(),
        tracing_options.patch(backed_size_oblivious=manner.is_oblivious),  # type: ignore[attr-defined]
        # Guards are checked here. PyTorch would add them to the trace, and fails on some.
        mock.patch("torch._export.utils.insert_deferred_runtime_asserts"),
        mock.patch("torch.export.exported_program.insert_deferred_runtime_asserts"),
        without_needless_guards(),
    ):
        with (
            traceable_attention(),
            substituting(module, manner.longest),
            noting_questions(manner.hides_export) as askers,
        ):
            exported = torch.export.export(
                caller,
                examples,
                dynamic_shapes=(tuple(shapes.values()),) if signature.axes else None,
                strict=False,
                prefer_deferred_runtime_asserts_over_guards=True,
            )
        # An empty table removes mutation, and leaves attention and the norms whole.
        functional = exported.run_decompositions({})
    is_suspect = bool(askers) or caller.notes().is_suspect
    return Program(functional, signature, caller.names, is_suspect, manner)


def trace_over_ranges(
    module: nn.Module, signature: Signature, manner: Manner | None = None
) -> Program:
    """A trace that does not hold for all sizes is tried again in another manner.

    PyTorch asks whether a size is 1 to find strides, and a small image's feature map may be. And a
    library may loop over a length only when it is exported, as transformers does in Mamba.
    """
    manner = manner or Manner(max((bounds(size)[1] for size in signature.axes.values()), default=1))
    try:
        return trace(module, signature, manner)
    except GuardError as error:
        is_fixed = isinstance(error, FixedSizeError)
        other = (
            replace(manner, hides_export=True) if is_fixed else replace(manner, is_oblivious=True)
        )
        if other == manner:
            raise
        try:
            return trace_over_ranges(module, signature, other)
        except GuardError:
            raise
        except ExportError:
            raise error from None
