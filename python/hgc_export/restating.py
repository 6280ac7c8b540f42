"""A call that has no translator, restated as calls of simpler operators.

A restatement is a Python function on tensors: one of ours, or one of PyTorch's decompositions. It
is run on the call's fake operands, and the calls that it makes are recorded for translation.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
import torch._decomp
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch.utils import _pytree as pytree

from .call import FINAL, operator_name, schema_arguments
from .errors import ExportError
from .recording import Recording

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
    if not isinstance(target, torch._ops.OpOverload) or operator_name(node) in FINAL:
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


def record(
    node: fx.Node, function: Restatement, args: Any, kwargs: Any
) -> tuple[Recording, dict[fx.Node, fx.Node], Any]:
    """Also returns the operand of `node` that each placeholder stands for, and the result."""
    operands = {operand: operand.meta.get("val") for operand in node.all_input_nodes}
    mode: Any = detect_fake_mode(pytree.tree_leaves(node.meta["val"]))
    shapes, recording = mode.shape_env, Recording(node.meta.get("module", ""))
    ignoring = shapes.ignore_fresh_unbacked_symbols() if shapes else contextlib.nullcontext()
    with mode, ignoring, enable_python_dispatcher(), torch.no_grad(), torch._C._DisableAutocast():
        examples = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, operands)
        sources = {recording.operand(example): operand for operand, example in examples.items()}
        given, keywords = with_plain_lists(fx.node.map_arg((args, kwargs), examples.__getitem__))
        with recording:
            result = function(*given, **keywords)
        if result is NotImplemented:
            raise ExportError("this form of it is not supported")
        return recording, sources, pytree.tree_map_only(torch.Tensor, recording.node_of, result)


def with_plain_lists(value: Any) -> Any:
    """Those of fx cannot be changed."""
    if isinstance(value, dict):
        return {key: with_plain_lists(item) for key, item in value.items()}
    return [*map(with_plain_lists, value)] if isinstance(value, list | tuple) else value
