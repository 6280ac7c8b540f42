"""One way to call a module: its inputs, their dynamic sizes, and its outputs' names."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from .errors import ExportError
from .graph import MOST_DIMS, MOST_SYMBOLS
from .sizes import Formula, Range, Size, as_size, ranges_of, value_at
from .symbols import Requirement, parse_requirement

Inputs = Mapping[str, torch.Tensor]
Dynamic = Mapping[str, Mapping[int, Range | Size]]


@dataclass(frozen=True)
class Entry:
    """A call of a module. All members but `call` are `export`'s arguments of those names.

    `call` names the method or submodule to call, such as "decode"; by default it is the module.
    """

    inputs: Inputs
    dynamic: Dynamic | None = None
    outputs: Sequence[str] = ()
    requires: Sequence[str] = ()
    call: str | None = None
    channels_last: Sequence[str] = ()


@dataclass(frozen=True)
class Signature:
    """An entry that has been checked."""

    inputs: Inputs
    outputs: Sequence[str]
    call: str | None
    axes: dict[tuple[str, int], Formula] = field(default_factory=dict)  # by input and axis
    values: dict[Range, int] = field(default_factory=dict)  # in the examples
    requirements: Sequence[Requirement] = ()

    def invoke(self, module: torch.nn.Module, tensors: Sequence[torch.Tensor]) -> Any:
        """By keyword if the function has parameters of the inputs' names, and else in order."""
        function: Callable[..., Any] = (
            operator.attrgetter(self.call)(module) if self.call else module
        )
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
        names = {p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        if self.inputs.keys() <= names:
            return function(**dict(zip(self.inputs, tensors)))
        return function(*tensors)

    def examples(self) -> tuple[torch.Tensor, ...]:
        """Copies. PyTorch would take one example that is given twice for one input, and a view for
        its base."""
        return tuple(example.detach().clone() for example in self.inputs.values())

    def fixing(self, fixed: Mapping[Range, int]) -> "Signature":
        """With some of the ranges at values that are less than the examples'."""
        inputs = dict(self.inputs)
        for (key, axis), size in self.axes.items():
            inputs[key] = inputs[key].narrow(axis, 0, value_at(size, {**self.values, **fixed}))
        axes = {place: value_at(size, fixed) for place, size in self.axes.items()}
        return replace(
            self,
            inputs=inputs,
            axes={place: size for place, size in axes.items() if isinstance(size, Formula)},
            values={r: value for r, value in self.values.items() if r not in fixed},
            requirements=[requirement.fixing(fixed) for requirement in self.requirements],
        )


def check_examples(inputs: Inputs) -> None:
    for key, example in inputs.items():
        if not isinstance(example, torch.Tensor) or example.is_complex():
            raise ExportError(f"the example of {key} must be a tensor, and not complex")
        if example.layout != torch.strided or example.is_nested or example.dim() > MOST_DIMS:
            raise ExportError(f"{key} must be dense, and have at most {MOST_DIMS} dimensions")


def dynamic_axes(inputs: Inputs, dynamic: Dynamic) -> dict[tuple[str, int], Size]:
    axes = {}
    for key, sizes in dynamic.items():
        if key not in inputs:
            raise ExportError(f"dynamic names {key!r}, but the inputs are {', '.join(inputs)}")
        rank = inputs[key].dim()
        for axis, size in sizes.items():
            if not -rank <= axis < rank:
                raise ExportError(f"{key} has {rank} dimensions; dynamic names axis {axis}")
            axes[key, axis % rank] = as_size(size)
    return axes


def example_values(inputs: Inputs, axes: Mapping[tuple[str, int], Size]) -> dict[Range, int]:
    """Solves for each range on an axis where it is the only unknown."""
    ranges = ranges_of(*axes.values())
    values = {allowed: allowed.min for allowed in ranges if allowed.min == allowed.max}
    for (key, axis), size in [*axes.items()] * (len(ranges) + 1):
        given, size = inputs[key].shape[axis], value_at(size, values)
        unknown = ranges_of(size)
        if len(unknown) == 1:
            (allowed,) = unknown
            start, after = (value_at(size, {allowed: value}) for value in (0, 1))
            values[allowed] = (given - start) // max(after - start, 1)
            if not max(allowed.min, 2) <= values[allowed] <= allowed.max:
                raise ExportError(
                    f"{key} has size {given} in dimension {axis}; an example of "
                    f"{allowed.name} must be in its range, and at least 2"
                )
        elif not unknown and size != given:
            wanted = f"{axes[key, axis]}, which is {size} in the examples"
            raise ExportError(f"{key} has size {given} in dimension {axis}; need {wanted}")
    if missing := [allowed.name for allowed in ranges if allowed not in values]:
        raise ExportError(f"the inputs' sizes do not tell {' from '.join(missing)}")
    return values


def signature_of(entry: Entry) -> Signature:
    inputs, outputs = entry.inputs, entry.outputs
    check_examples(inputs)
    if isinstance(outputs, str) or len({*inputs, *outputs}) != len(inputs) + len(outputs):
        raise ExportError("outputs must be a list of names that no other input or output has")
    if isinstance(entry.requires, str):
        raise ExportError("requires must be a list of conditions")
    axes = dynamic_axes(inputs, entry.dynamic or {})
    ranges = list(dict.fromkeys(r for size in axes.values() for r in ranges_of(size)))
    by_name: dict[str, Range] = {}
    for allowed in ranges:
        if by_name.setdefault(allowed.name, allowed) != allowed:
            raise ExportError(f"one name has two ranges: {by_name[allowed.name]} and {allowed}")
    values = example_values(inputs, axes)
    requirements = [parse_requirement(text, ranges) for text in entry.requires]
    for requirement in requirements:
        if value_at(requirement.larger - requirement.smaller, values) < 0:
            raise ExportError(f"the examples do not meet the requirement {requirement}")
    formulas = {place: size for place, size in axes.items() if isinstance(size, Formula)}
    ordered = {allowed: values[allowed] for allowed in ranges}
    signature = Signature(inputs, outputs, entry.call, formulas, ordered, requirements)
    signature = signature.fixing({r: r.min for r in ranges if r.min == r.max})
    if (count := len(signature.values)) > MOST_SYMBOLS:
        raise ExportError(f"{count} dimensions are dynamic; hgc has at most {MOST_SYMBOLS}")
    return signature
