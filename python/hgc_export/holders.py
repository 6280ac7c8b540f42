"""Where a module keeps its tensors, and how to leave it as it was found.

Besides its buffers, a module may hold tensors in plain attributes and in objects such as a Hugging
Face cache. torch.export takes those for constants, so they are lent to it as buffers.
"""

import contextlib
import copy
import inspect
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import torch
from torch import nn

DEEPEST = 4  # containers and objects between a module and a tensor
MODULE_INTERNALS = frozenset(vars(nn.Module()))
Container = dict[Any, Any] | list[Any]


@dataclass
class Slot:
    """A place that holds a tensor."""

    path: str
    container: Container
    key: Any
    tensor: torch.Tensor
    is_in_object: bool  # under an attribute that is neither a module nor a list or dict


@dataclass
class Holdings:
    """All that can be reached from a module, but for its parameters."""

    slots: list[Slot] = field(default_factory=list)
    containers: dict[int, Container] = field(default_factory=dict)
    settings: list[object] = field(default_factory=list)  # enough to see that one has changed

    def visit(self, container: Container, path: str, depth: int, is_in_object: bool) -> None:
        if id(container) in self.containers or depth > DEEPEST:
            return
        self.containers[id(container)] = container
        items = container.items() if isinstance(container, dict) else enumerate(container)
        for key, value in items:
            if depth == 0 and key in MODULE_INTERNALS:
                continue
            place = f"{path}.{key}".lstrip(".")
            if isinstance(value, torch.Tensor):
                if value.layout == torch.strided and not value.is_nested:
                    self.slots.append(Slot(place, container, key, value, is_in_object))
            elif isinstance(value, int | float | str | None):
                self.settings.append((place, repr(value)))
            elif type(value) in (list, dict):
                self.visit(value, place, depth + 1, is_in_object)
            elif isinstance(value, set):
                self.settings.append((place, len(value)))
            elif is_plain_object(value):
                self.visit(cast(Container, vars(value)), place, depth + 1, True)


def is_plain_object(value: object) -> bool:
    has_attributes = type(getattr(value, "__dict__", None)) is dict
    return has_attributes and not callable(value) and not inspect.ismodule(value)


def holdings_of(module: nn.Module) -> Holdings:
    holdings = Holdings()
    for path, part in module.named_modules():
        holdings.visit(part._buffers, path, 1, False)
        # A module that adds hooks on its first call notes that in an attribute. Both are undone.
        hooks = (
            value for key, value in vars(part).items() if key in MODULE_INTERNALS and "hooks" in key
        )
        holdings.containers.update({id(table): table for table in hooks})
    for path, part in module.named_modules():
        holdings.visit(vars(part), path, 0, False)
    return holdings


def is_unchanged(container: Container, saved: Container) -> bool:
    if isinstance(container, dict) and isinstance(saved, dict):
        same_keys = container.keys() == saved.keys()
        return same_keys and all(container[key] is saved[key] for key in saved)
    return len(container) == len(saved) and all(a is b for a, b in zip(container, saved))


@contextlib.contextmanager
def restoring(module: nn.Module) -> Iterator[Holdings]:
    """Undoes assignments to attributes and items, though not writes into a tensor."""
    holdings = holdings_of(module)
    saved = [(container, copy.copy(container)) for container in holdings.containers.values()]
    try:
        yield holdings
    finally:
        for container, contents in saved:
            if is_unchanged(container, contents):
                continue
            if isinstance(container, dict):
                container.clear()
                container.update(contents)
            else:
                container[:] = contents
