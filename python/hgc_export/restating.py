"""A call that has no translator, restated as calls of simpler operators.

A restatement is a Python function on tensors: one of ours, or one of PyTorch's decompositions. It
is run on the call's fake operands, and the calls that it makes are recorded for translation.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
import torch._decomp
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensorMode, dispatch_functionalize
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from .call import operator_name, schema_arguments
from .errors import ExportError

Restatement = Callable[..., Any]
Function = TypeVar("Function", bound=Restatement)
RESTATEMENTS: dict[str, Restatement] = {}


def restates(*names: str) -> Callable[[Function], Function]:
    """Registers a function of tensors for ATen operators. It takes every argument in the schema's
    order, with the defaults filled in, and returns NotImplemented for a form that it lacks."""

    def register(function: Function) -> Function:
        RESTATEMENTS.update(dict.fromkeys(names, function))
        return function

    return register


@functools.cache
def decompositions() -> dict[Any, Restatement]:
    return {**torch._decomp.decomposition_table, **torch._decomp.core_aten_decompositions()}


def restatements_of(node: fx.Node) -> Iterator[tuple[Restatement, Any, Any]]:
    """Each with the arguments and keywords to give it. PyTorch's are not used beside one of ours,
    which often exists because they differ from the operator's kernel."""
    target: Any = node.target
    if not isinstance(target, torch._ops.OpOverload):
        return
    if operator_name(node) in RESTATEMENTS:
        yield RESTATEMENTS[operator_name(node)], schema_arguments(node), {}
        return
    if hasattr(target, "impl_aten"):  # one of the primitives that decompositions end in
        yield target.impl_aten, node.args, node.kwargs
    if target._can_decompose():
        yield target.decompose, node.args, node.kwargs
    if target in decompositions():
        yield decompositions()[target], node.args, node.kwargs


class WritesInPlace(Exception):
    pass


class Recording(TorchDispatchMode):
    """The calls that a function makes, as a graph."""

    def __init__(self, module_path: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph, self.module_path = fx.Graph(), module_path
        self.nodes: dict[
            int, fx.Node
        ] = {}  # by the identity of their values, which they keep alive
        self.constants: dict[fx.Node, torch.Tensor] = {}

    def note(self, node: fx.Node, value: Any) -> fx.Node:
        node.meta.update(val=value, module=self.module_path)
        if isinstance(value, torch.Tensor):
            self.nodes[id(value)] = node
        for index, item in enumerate(value if isinstance(value, list | tuple) else ()):
            self.note(self.graph.call_function(operator.getitem, (node, index)), item)
        return node

    def node_of(self, tensor: torch.Tensor) -> fx.Node:
        if id(tensor) not in self.nodes:
            if isinstance(tensor, FakeTensor):
                raise ExportError("its restatement reads a tensor of unknown origin")
            self.constants[self.note(self.graph.placeholder("constant"), tensor)] = tensor
        return self.nodes[id(tensor)]

    def __torch_dispatch__(
        self, target: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if target._schema.is_mutable:
            raise WritesInPlace
        result = target(*args, **(kwargs or {}))
        has_tensors = any(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(result))
        if has_tensors or target is torch.ops.aten._local_scalar_dense.default:
            args, kwargs = pytree.tree_map_only(torch.Tensor, self.node_of, (args, kwargs or {}))
            self.note(self.graph.call_function(target, args, kwargs), result)
        return result


def record(
    node: fx.Node, function: Restatement, args: Any, kwargs: Any
) -> tuple[Recording, dict[fx.Node, fx.Node], Any]:
    """Also returns the operand of `node` that each placeholder stands for, and the result."""
    operands = {operand: operand.meta.get("val") for operand in node.all_input_nodes}
    mode: Any = detect_fake_mode(pytree.tree_leaves(node.meta["val"]))
    shapes = mode.shape_env
    ignoring = shapes.ignore_fresh_unbacked_symbols() if shapes else contextlib.nullcontext()
    with mode, ignoring, enable_python_dispatcher(), torch.no_grad(), torch._C._DisableAutocast():
        examples = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, operands)
        given, keywords = fx.node.map_arg((args, kwargs), examples.__getitem__)

        def run(function: Restatement) -> tuple[Recording, dict[fx.Node, fx.Node], Any]:
            recording = Recording(node.meta.get("module", ""))
            sources = {
                recording.note(recording.graph.placeholder(operand.name), example): operand
                for operand, example in examples.items()
            }
            with recording:
                result = function(*given, **keywords)
            if result is NotImplemented:
                raise ExportError("this form of it is not supported")
            return recording, sources, pytree.tree_map_only(torch.Tensor, recording.node_of, result)

        try:
            return run(function)
        except WritesInPlace:
            return run(dispatch_functionalize(function, FunctionalTensorMode()))
