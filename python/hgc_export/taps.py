"""A module that also returns its submodules' results, for hgc.compare."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from .eager import tensors_of
from .entry import Inputs, Signature
from .holders import restoring


class Tapped(nn.Module):
    def __init__(self, module: nn.Module, inputs: Inputs, taps_all: bool) -> None:
        super().__init__()
        signature = Signature(inputs, (), None)
        self.module, self.taps_all = module, taps_all
        self.signature: Callable[[], Signature] = lambda: signature  # its examples are no constants

    def results(self, tensors: tuple[torch.Tensor, ...]) -> list[tuple[str, torch.Tensor]]:
        """With the paths of the modules that returned them, in that order."""
        results: list[tuple[str, torch.Tensor]] = []

        def keep(path: str, _module: object, _inputs: object, result: Any) -> None:
            # Copies, since a later module may work in place.
            results.extend((path, t.clone()) for t in tensors_of(result) if not t.is_complex())

        with contextlib.ExitStack() as hooks:
            for path, part in self.module.named_modules() if self.taps_all else ():
                if path:
                    hooks.enter_context(part.register_forward_hook(functools.partial(keep, path)))
            keep("", None, None, self.signature().invoke(self.module, tensors))
        return results

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        return [tensor for _, tensor in self.results(tensors)]

    def eager(self) -> list[tuple[str, torch.Tensor]]:
        """Leaves the module's state as it was."""
        with torch.no_grad(), restoring(self.module) as holdings:
            saved = [
                (slot.tensor, slot.tensor._version, slot.tensor.clone()) for slot in holdings.slots
            ]
            try:
                return self.results(self.signature().examples())
            finally:
                for tensor, version, values in saved:
                    if tensor._version != version or not tensor.equal(values):
                        tensor.copy_(values)
