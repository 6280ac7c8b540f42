"""Holds a trace against the module itself, on the example.

A module can tell that it is being traced and do something else, and tracing accepts calls that
PyTorch's kernels reject. Running both is the only way to see either.
"""

from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from .graph import ExportError
from .program import Program, arguments_for, refusing_errors

# A larger example can take minutes on a CPU, so it is run only if the trace is suspect.
MOST_ELEMENTS = 2**24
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


def eager_results(module: torch.nn.Module, program: Program) -> list[torch.Tensor]:
    args, kwargs = arguments_for(module, program.inputs)
    return tensors_of(module(*args, **kwargs))


def check_against_eager(module: torch.nn.Module, program: Program) -> None:
    values = tensors_of([node.meta.get("val") for node in program.graph.nodes])
    sizes = (value.numel() for value in values)
    elements = sum(size if isinstance(size, int) else size.node.hint or 0 for size in sizes)
    if elements > MOST_ELEMENTS and not program.is_suspect:
        return
    given = [
        program.weights[node] if node in program.weights else program.inputs[name].clone()
        for node, name in program.names.items()
    ]
    with refusing_errors("PyTorch cannot run the module on the example"):
        try:
            # State shows only from the second call on.
            calls = [eager_results(module, program) for _ in range(2)]
            with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
                traced = tensors_of(fx.Interpreter(program.exported.graph_module).run(*given))
        except RuntimeError as error:
            if "not implemented for" in str(error):  # for this type on this device, but on others
                return
            raise
    has_16_bits = any(value.is_floating_point() and value.itemsize <= 2 for value in values)
    for eager in calls:
        if len(traced) != len(eager):
            raise ExportError(
                f"the module returns {len(eager)} tensors, and {len(traced)} if traced"
            )
        for index, pair in enumerate(zip(traced, eager)):
            if not agree(*pair, 2 if has_16_bits else 4):
                raise ExportError(
                    f"result {index} of the module differs from that of its trace, on the example: "
                    "it keeps state, or takes another path while it is traced"
                )
