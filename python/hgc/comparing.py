"""Finds where a compiled module departs from PyTorch."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .compiling import compile
from .errors import CompileWarning
from .handle import Device

if TYPE_CHECKING:
    import torch

# Normwise, by the coarsest type among the module's parameters and results.
TOLERANCES = {"torch.bfloat16": 4e-2, "torch.float16": 5e-3, "torch.float32": 1e-4}
FINEST_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Comparison:
    """True if the results agree.

    `error` is the largest of the results' errors, each relative to its norm. If it is above
    `tolerance`, `submodule` is the path of the first whose result is, and "" is the module itself.
    `errors` then has each submodule's, in the order in which they returned.
    """

    error: float
    tolerance: float
    submodule: str | None = None
    errors: tuple[tuple[str, float], ...] = ()

    def __bool__(self) -> bool:
        return self.submodule is None

    def __str__(self) -> str:
        figures = f"by {self.error:.2g}, with a tolerance of {self.tolerance:.2g}"
        if self:
            return f"the results agree: they differ {figures}"
        return (
            f"{self.submodule or 'the module itself'} departs first; the results differ {figures}"
        )


def error_of(got: "torch.Tensor", want: "torch.Tensor") -> float:
    got, want = got.cpu().flatten(), want.cpu().flatten()
    if not want.is_floating_point():
        return 0 if got.equal(want) else math.inf
    finite = want.isfinite()
    if not got[~finite].allclose(want[~finite], equal_nan=True) or not got[finite].isfinite().all():
        return math.inf
    distance = float((got[finite].double() - want[finite].double()).norm())
    scale = float(want[finite].double().norm())
    return distance / scale if scale else math.inf if distance else 0


def compare(
    module: "torch.nn.Module",
    inputs: Mapping[str, "torch.Tensor"],
    *,
    tolerance: float | None = None,
    arch: str | Sequence[str] = (),
    options: Sequence[str] = (),
    device: Device = "auto",
) -> Comparison:
    """Exports and compiles `module`, and runs both on `inputs`, which are as for `export`.

    Only if the results differ is it compiled again, with every submodule's result as an output,
    since that changes what is fused. The other arguments are `compile`'s.
    """
    from hgc_export import export
    from hgc_export.taps import Tapped

    def run_both(taps_all: bool) -> list[tuple[str, Any, Any]]:
        tapped = Tapped(module, inputs, taps_all)
        expected = tapped.eager()
        names = [f"result:{index}" for index in range(len(expected))]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", CompileWarning)  # an unread input is no fault here
            exported = export(tapped, inputs, outputs=names)
            model = compile(exported, arch=arch, options=options, device=device)
        got = model({name: tensor.cpu() for name, tensor in inputs.items()})
        return [(path, got[name], want) for name, (path, want) in zip(names, expected)]

    results = run_both(taps_all=False)
    if tolerance is None:
        tensors = [*module.parameters(), *inputs.values(), *(want for _, _, want in results)]
        tolerance = max(TOLERANCES.get(str(tensor.dtype), FINEST_TOLERANCE) for tensor in tensors)
    error = max(error_of(got, want) for _, got, want in results)
    if error <= tolerance:
        return Comparison(error, tolerance)
    errors = tuple((path, error_of(got, want)) for path, got, want in run_both(taps_all=True))
    first = next((path for path, own in errors if own > tolerance), "")
    return Comparison(error, tolerance, first, errors)
