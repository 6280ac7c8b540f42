"""Functions that are replaced while a module is traced."""

import contextlib
import importlib
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import torch

from .operators import losses, recurrent
from .scans import scan

# These choose a library and a layout for a convolution, which is no branch of the module's.
CONVOLUTION_CHOICES = ("_select_conv_backend", "_conv_determine_backend_memory_format")


def max_pool1d(
    input: torch.Tensor,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> torch.Tensor:
    """PyTorch's would fix a dynamic length."""
    given = kernel_size, stride or kernel_size, padding, dilation
    geometry = (
        [first, *(n if isinstance(n, list | tuple) else [n])]
        for first, n in zip((1, 1, 0, 1), given)
    )
    return torch.max_pool2d(input.unsqueeze(-2), *geometry, ceil_mode).squeeze(-2)  # type: ignore[call-arg,arg-type]


def length(value: Any) -> int:
    """Python's len gives an int, and so would fix a dynamic batch."""
    return value.shape[0] if isinstance(value, torch.Tensor) and value.dim() else len(value)


@contextlib.contextmanager
def substituting(module: torch.nn.Module, longest: int) -> Iterator[None]:
    """`longest` is the most that a dynamic axis can be."""
    scans = importlib.import_module("torch._higher_order_ops.associative_scan")
    substitutes = [
        (torch, "max_pool1d", max_pool1d),
        (scans, "associative_scan", partial(scan, longest)),
        *((torch._VF, kind, recurrent.substitute(kind)) for kind in recurrent.NODES),
        # Tracing would at once replace these two with restatements that differ from their kernels.
        (torch._C._nn, "multi_margin_loss", losses.margin_loss),
        (torch._C._nn, "multilabel_margin_loss", losses.margin_loss_of_sets),
    ]
    with contextlib.ExitStack() as stack:
        for home, name, substitute in substitutes:
            stack.enter_context(mock.patch.object(home, name, substitute))
        for source in {type(part).__module__ for part in module.modules()} & sys.modules.keys():
            home = sys.modules[source]
            if not source.startswith("torch.") and not hasattr(home, "len"):
                stack.enter_context(mock.patch.object(home, "len", length, create=True))
            if source.startswith("transformers.") and hasattr(home, "torch_int"):
                # Its name for an int() that a trace should keep dynamic.
                stack.enter_context(mock.patch.object(home, "torch_int", torch.sym_int))
        yield


@contextlib.contextmanager
def without_needless_guards() -> Iterator[None]:
    def unguarded(choose: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            mode = getattr(args[0] if args else kwargs["input"], "fake_mode", None)
            has_shapes = mode and mode.shape_env
            with has_shapes.suppress_guards() if has_shapes else contextlib.nullcontext():
                return choose(*args, **kwargs)

        return call

    choices: Any = {name: unguarded(getattr(torch._C, name)) for name in CONVOLUTION_CHOICES}
    # In PyTorch 2.11 the size of a pooling's result is rounded by a branch on the remainder.
    rounding = mock.patch("torch._meta_registrations.div_rtn", operator.floordiv, create=True)
    with mock.patch.multiple(torch._C, **choices), rounding:
        yield
