"""Holds a trace against the module itself, on the example.

A module can tell that it is being traced and do something else, and tracing accepts calls that
PyTorch's kernels reject. Running both is the only way to see either.
"""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from .errors import ExportError, refusing_errors
from .holders import restoring
from .program import Program

# A larger example can take minutes on a CPU, so it is run only if the trace is suspect.
MOST_ELEMENTS = 2**24
CALLS = 2  # state shows only from the second on
# PyTorch picks other kernels for the two, so they differ by rounding: normwise, by type size.
TOLERANCES = {2: 0.1, 4: 1e-3}


def is_near(traced: torch.Tensor, eager: torch.Tensor, tolerance: float) -> bool:
    finite = eager.isfinite()
    if not torch.allclose(traced[~finite], eager[~finite], equal_nan=True):
        return False
    traced, eager = traced[finite].double(), eager[finite].double()
    return bool((traced - eager).norm() <= tolerance * (eager.norm() + tolerance))


def agree(traced: torch.Tensor, eager: torch.Tensor, float_bytes: int) -> bool:
    if traced.shape != eager.shape or traced.dtype != eager.dtype:
        return False
    if eager.is_floating_point():
        return is_near(traced, eager, TOLERANCES[float_bytes])
    return float_bytes == 2 or torch.equal(traced, eager)  # 16 bits often tie in an argmax


def tensors_of(results: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(results) if isinstance(leaf, torch.Tensor)]


@contextlib.contextmanager
def keeping_state(module: torch.nn.Module, program: Program) -> Iterator[None]:
    saved = [(program.weights[node], program.weights[node].clone()) for node in program.updates]
    try:
        with restoring(module):
            yield
    finally:
        for tensor, values in saved:
            tensor.copy_(values)


def eager_calls(module: torch.nn.Module, program: Program) -> list[list[torch.Tensor]]:
    signature = program.signature
    with keeping_state(module, program):
        calls = (signature.invoke(module, signature.examples()) for _ in range(CALLS))
        return [[result.clone() for result in tensors_of(results)] for results in calls]


def traced_calls(program: Program) -> list[list[torch.Tensor]]:
    given = {
        node: program.weights[node] if node in program.weights else program.signature.inputs[name]
        for node, name in program.names.items()
    }
    calls, count = [], len(program.updates)
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        for _ in range(CALLS if program.updates else 1):
            results = fx.Interpreter(program.exported.graph_module).run(*given.values())
            given.update(zip(program.updates, results))  # they come first
            calls.append(tensors_of(results[count:]))
    return calls


def check_against_eager(module: torch.nn.Module, program: Program) -> None:
    values = tensors_of([node.meta.get("val") for node in program.graph.nodes])
    sizes = (value.numel() for value in values)
    elements = sum(size if isinstance(size, int) else size.node.hint or 0 for size in sizes)
    if elements > MOST_ELEMENTS and not program.is_suspect:
        return
    with refusing_errors("PyTorch cannot run the module on the example"):
        try:
            calls = zip(eager_calls(module, program), itertools.cycle(traced_calls(program)))
        except RuntimeError as error:
            if "not implemented for" in str(error):  # for this type on this device, but on others
                return
            raise
    has_16_bits = any(value.is_floating_point() and value.itemsize <= 2 for value in values)
    for eager, traced in calls:
        if len(traced) != len(eager):
            raise ExportError(
                f"the module returns {len(eager)} tensors, and {len(traced)} if traced"
            )
        for index, pair in enumerate(zip(traced, eager)):
            if not agree(*pair, 2 if has_16_bits else 4):
                raise ExportError(
                    f"result {index} of the module differs from that of its trace, on the example: "
                    "it keeps state outside its buffers, or takes another path while it is traced"
                )
