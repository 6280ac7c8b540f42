"""A call of a module, traced by torch.export."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from unittest import mock

import sympy
import torch
from torch import fx
from torch.export import Dim, ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

from .graph import ExportError, Range
from .guards import check_guards
from .multihead import traceable_attention

Inputs = Mapping[str, torch.Tensor]
Dynamic = Mapping[str, Mapping[int, Range]]
# By these a module can tell that it is being traced.
QUESTIONS = ("is_compiling", "is_exporting", "is_dynamo_compiling")


@dataclass
class Program:
    """A trace without mutation, which holds for all sizes in `ranges` from 2 on."""

    exported: ExportedProgram
    inputs: Inputs
    dynamic: Dynamic
    is_suspect: bool  # the module asked whether it was being traced, or changed an attribute

    def __post_init__(self) -> None:
        self.graph: fx.Graph = self.exported.graph
        self.names: dict[fx.Node, str] = {}  # of inputs and weights
        self.weights: dict[fx.Node, torch.Tensor] = {}
        self.ranges: dict[sympy.Symbol, Range] = {}
        self.read_inputs()
        self.results = self.read_results()

    def read_inputs(self) -> None:
        placeholders = self.graph.find_nodes(op="placeholder")
        state, keys = {**self.exported.state_dict, **self.exported.constants}, iter(self.inputs)
        environment = None
        for node, spec in zip(placeholders, self.exported.graph_signature.input_specs, strict=True):
            if spec.kind == InputKind.USER_INPUT:
                self.names[node] = key = next(keys)
                for axis, allowed in self.dynamic.get(key, {}).items():
                    self.name_size(size := node.meta["val"].shape[axis], allowed)
                    environment = size.node.shape_env
            elif isinstance(state.get(spec.target), torch.Tensor):
                self.names[node], self.weights[node] = spec.target, state[spec.target]
            else:
                raise ExportError("the module has an effect, or an object that is no tensor")
        if environment:
            check_guards(environment, self.ranges)

    def name_size(self, size: int | torch.SymInt, allowed: Range) -> None:
        if isinstance(size, int) or not size.node.expr.is_Symbol:
            raise ExportError(f"an operator of the module needs {allowed.name} to be fixed")
        if (other := self.ranges.setdefault(size.node.expr, allowed)) != allowed:
            raise ExportError(f"the trace holds only if {allowed.name} equals {other.name}")

    def read_results(self) -> list[Any]:
        for spec in self.exported.graph_signature.output_specs:
            if spec.kind != OutputKind.USER_OUTPUT:
                advice = "; call .eval() first" if "running_" in str(spec.target) else ""
                raise ExportError(
                    f"the module changes {spec.target}, which an hgc graph cannot do{advice}"
                )
        results: Any = self.graph.output_node().args[0]
        return list(results)

    def decomposed(self, table: dict[Any, Callable[..., Any]]) -> "Program":
        with refusing_errors():
            simpler = self.exported.run_decompositions(table)
        return Program(simpler, self.inputs, self.dynamic, self.is_suspect)


@contextlib.contextmanager
def refusing_errors(what: str = "PyTorch cannot trace the module") -> Iterator[None]:
    try:
        yield
    except ExportError:
        raise
    except Exception as error:
        raise ExportError(f"{what}: {type(error).__name__}: {error}") from error


def arguments_for(
    module: torch.nn.Module, inputs: Inputs
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Copies of the inputs, by keyword if `forward` has parameters of those names.

    PyTorch would take one example that is given twice for one input, and a view for its base.
    """
    copies = {key: example.detach().clone() for key, example in inputs.items()}
    parameters = inspect.signature(module.forward).parameters.values()
    keywords = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    return ((), copies) if inputs.keys() <= keywords else (tuple(copies.values()), {})


@contextlib.contextmanager
def noting_questions() -> Iterator[set[str]]:
    """Collects the Python modules, other than PyTorch's, that ask whether they are being traced."""
    askers: set[str] = set()

    def noted(question: Callable[[], bool]) -> Callable[[], bool]:
        @functools.wraps(question)
        def ask() -> bool:
            if not (asker := sys._getframe(1).f_globals.get("__name__", "")).startswith("torch."):
                askers.add(asker)
            return question()

        return ask

    questions: Any = {name: noted(getattr(torch.compiler, name)) for name in QUESTIONS}
    with mock.patch.multiple(torch.compiler, **questions):
        yield askers


def attributes_of(module: torch.nn.Module) -> list[object]:
    """Enough of the plain Python attributes of all submodules to see that one has changed."""
    values = [item for part in module.modules() for item in vars(part).items()]
    plain = [(k, v) for k, v in values if isinstance(v, int | float | str | None)]
    return [*plain, *((k, len(v)) for k, v in values if type(v) in (list, dict, set))]


@contextlib.contextmanager
def noting_changes(module: torch.nn.Module) -> Iterator[list[bool]]:
    """Notes whether each call changes an attribute, which torch.export would silently undo.

    A hook would turn off PyTorch's fast paths, so this wraps `forward`.
    """
    forward, changes = module.forward, []

    @functools.wraps(forward)
    def watched(*args: Any, **kwargs: Any) -> Any:
        before = attributes_of(module)
        results = forward(*args, **kwargs)
        changes.append(attributes_of(module) != before)
        return results

    with mock.patch.object(module, "forward", watched):
        yield changes


def trace(module: torch.nn.Module, inputs: Inputs, dynamic: Dynamic) -> Program:
    args, kwargs = arguments_for(module, inputs)
    examples = kwargs or dict(zip(inputs, args))
    shapes: Any = torch.export.ShapesCollection()
    with refusing_errors():
        ranges = {r for axes in dynamic.values() for r in axes.values()}
        dims = {r: Dim(r.name, min=r.min, max=r.max) for r in ranges}
        for key, axes in dynamic.items():
            shapes[examples[key]] = {axis: dims[r] for axis, r in axes.items()}
        with traceable_attention(), noting_questions() as askers, noting_changes(module) as changes:
            exported = torch.export.export(
                module,
                args,
                kwargs,
                dynamic_shapes=shapes if ranges else None,
                strict=False,
                prefer_deferred_runtime_asserts_over_guards=True,
            )
        # An empty table removes mutation, and leaves attention and the norms whole.
        functional = exported.run_decompositions({})
    return Program(functional, inputs, dynamic, bool(askers) or any(changes))
