"""PyTorch's own operator samples, through the exporter and hgc, against eager PyTorch.

Each sample is exported with its own values, and then also run on extreme ones. It is right, refused
or wrong; a crash of the exporter, and a graph that hgc rejects, count as wrong. One that gives
nothing to compare with is skipped.
"""

import contextlib
import random
import re
import tempfile
import traceback
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, SampleInput, UnaryUfuncInfo
from torch.utils import _pytree as pytree

from extremes import all_pairs, extremes, with_large, with_not_finite
from hgc_export import Exported, ExportError, export
from hgc_export.graph import TYPE_NAMES
from running import DEVICE, HgcError, Model

TYPES = (torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.bool)
TOLERANCES = {torch.float64: 1e-6, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
# Operators that return memory which nothing wrote have no right result.
OPERATORS = {
    op.full_name: op
    for op in op_db
    if not getattr(op, "has_nondeterministic_output", False) and "empty" not in op.name
}
# Given values that are not finite, PyTorch's algorithm for these makes NaN where the operator's
# definition has none. Such elements are not compared.
STRAY_NAN = {
    "var_mean",  # the running mean of (inf, 1) is NaN, and that of (1, inf) is inf
    "std_mean",
    "mode",  # it sorts with a comparison that NaN leaves undefined
    "native_group_norm",  # they return such a mean
    "native_layer_norm",
    "native_batch_norm",
    "nn.functional.interpolate",  # at an edge, it multiplies the next pixel by a weight of 0
    "nn.functional.upsample_bilinear",
    "nn.functional.grid_sample",
    "grid_sampler_2d",
    "grid_sampler_3d",
}
# PyTorch does not say which of equal elements these give the index of, unless a sort is asked to be
# stable. The number is the place of the axis among the arguments after the first.
ANY_OF_EQUALS = {
    "topk": 1,
    "kthvalue": 1,
    "mode": 0,
    "median": 0,
    "nanmedian": 0,
    "sort": 0,
    "argsort": 0,
}
MOST_ELEMENTS = 2**24 if DEVICE == "gpu" else 20_000  # in a sample's inputs
RUNS = ("its own values", "large values", "values that are not finite")
Tensors = list[torch.Tensor]


def is_input(leaf: object) -> bool:
    """Whether a graph can take it. Any other argument becomes a constant of the module."""
    return (
        isinstance(leaf, torch.Tensor)
        and leaf.dtype in TYPE_NAMES
        and leaf.layout == torch.strided
        and leaf.numel() > 0
    )


class Operator(nn.Module):
    """One sample's call, as a function of its tensors."""

    def __init__(self, op: Any, sample: SampleInput) -> None:
        super().__init__()
        leaves, self.tree = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
        self.function, self.leaves = op.op, [... if is_input(x) else [x] for x in leaves]

    def forward(self, *inputs: torch.Tensor) -> Tensors:
        given = iter(inputs)
        leaves = [next(given) if leaf is ... else leaf[0] for leaf in self.leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self.tree)
        results = pytree.tree_leaves(self.function(*args, **kwargs))
        return [result for result in results if isinstance(result, torch.Tensor)]


def without_zero_divisors(inputs: Tensors) -> Tensors:
    """PyTorch raises on those, if they are integers."""
    if len(inputs) < 2 or inputs[1].is_floating_point():
        return inputs
    return [inputs[0], inputs[1].masked_fill(inputs[1] == 0, 1), *inputs[2:]]


class Case:
    """A sample, its runs and its verdict. `label` is its number, or "extremes"."""

    def __init__(self, op: Any, dtype: torch.dtype, label: object, sample: SampleInput) -> None:
        self.op, self.dtype, self.label = op, dtype, label
        self.name = f"{op.full_name} {str(dtype).removeprefix('torch.')} {label}"
        self.summary, self.module = sample.summary(), Operator(op, sample)
        self.is_elementwise = isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo)
        self.args, self.kwargs = sample.args, sample.kwargs
        self.inputs: list[Tensors] = []  # for each run
        self.expected: list[Tensors] = []
        self.verdict = self.reason = ""
        leaves = pytree.tree_leaves(((sample.input, *sample.args), sample.kwargs))
        own = [leaf.detach().clone() for leaf in leaves if is_input(leaf)]
        if sum(x.numel() for x in own) > MOST_ELEMENTS:
            self.settle("skipped", "it is too large")
            return
        self.add_run(own)
        if not self.expected:
            self.settle("skipped", "PyTorch raises, or returns no tensor")

    def eager(self, inputs: Tensors) -> Tensors:
        """No tensors, if PyTorch raises."""
        copies = (x.clone() if x.is_contiguous() else x for x in inputs)
        with contextlib.suppress(Exception), torch.no_grad():
            return list(self.module(*copies))
        return []

    def add_run(self, *candidates: Tensors) -> None:
        """Takes the first set of inputs that PyTorch accepts."""
        for inputs in candidates:
            if results := self.eager(inputs):
                self.inputs.append(inputs)
                self.expected.append(results)
                return

    def add_extreme_runs(self) -> None:
        own = self.inputs[0]
        del self.inputs[1:], self.expected[1:]
        torch.default_generator.manual_seed(zlib.crc32(self.name.encode()))
        changed = len(own) if self.is_elementwise else 1  # later tensors may be indices, or filters
        for change in (with_large, with_not_finite):
            inputs = [*map(change, own[:changed]), *own[changed:]]
            if self.label == "extremes" and change is with_large:
                inputs = list(all_pairs(extremes(self.dtype), extremes(self.dtype)))[: len(own)]
            if inputs and self.op.full_name == "div.trunc_rounding" and self.dtype == torch.int64:
                inputs[0] = inputs[0].clamp(min=1 - 2**63)  # the least over -1 crashes PyTorch
            if self.op.name in ("gcd", "lcm") and self.dtype == torch.int64:  # likewise
                inputs = [x.clamp(min=1 - 2**63) for x in inputs]
            self.add_run(inputs, without_zero_divisors(inputs), own)

    def has_usual_results(self) -> bool:
        """Whether a graph could have them. A complex one is always refused."""
        return bool(self.expected) and all(
            y.dtype in TYPE_NAMES and y.layout == torch.strided for y in self.expected[0]
        )

    def settle(self, verdict: str, reason: object = "") -> None:
        self.verdict, self.reason = verdict, str(reason)


class Batch(nn.Module):
    def __init__(self, cases: Sequence[Case]) -> None:
        super().__init__()
        self.parts = nn.ModuleList(case.module for case in cases)
        self.counts = [len(case.inputs[0]) for case in cases]

    def forward(self, *inputs: torch.Tensor) -> Tensors:
        given = iter(inputs)
        pairs = zip(self.parts, self.counts)
        return [y for part, count in pairs for y in part(*(next(given) for _ in range(count)))]


def shuffled_samples(op: Any, dtype: torch.dtype, seed: int) -> list[tuple[object, SampleInput]]:
    """With their labels. For an elementwise operator, the first is on every pair of extremes."""
    if not op.supports_dtype(dtype, "cpu"):
        return []
    seed = zlib.crc32(f"{op.full_name} {dtype} {seed}".encode())
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    samples: list[tuple[object, SampleInput]]
    samples = list(enumerate(op.sample_inputs("cpu", dtype, set_seed=False)))
    random.shuffle(samples)
    if isinstance(op, UnaryUfuncInfo | BinaryUfuncInfo) and samples:
        first, ones = samples[0][1], torch.ones(len(extremes(dtype)) ** 2, dtype=dtype)
        rest = (ones,) if isinstance(op, BinaryUfuncInfo) else first.args
        if not any(map(is_input, pytree.tree_leaves([first.kwargs, first.args[len(rest) :]]))):
            samples.insert(0, ("extremes", SampleInput(ones, args=rest, kwargs=first.kwargs)))
    return samples


def named_inputs(cases: Sequence[Case], run: int) -> dict[str, torch.Tensor]:
    return {f"x{i}": x for i, x in enumerate(x for case in cases for x in case.inputs[run])}


def export_cases(cases: list[Case]) -> Iterator[tuple[list[Case], Exported]]:
    """Settles the cases that are refused, and yields the others in as few graphs as it can."""
    if not cases:
        return
    names = [f"y{i}" for i in range(sum(len(case.expected[0]) for case in cases))]
    try:
        exported = export(Batch(cases), named_inputs(cases, 0), outputs=names)
    except ExportError as error:
        numbers = {int(n[1]) for path in error.modules if (n := re.match(r"parts\.(\d+)", path))}
        for number in numbers if cases[1:] else [0]:
            cases[number].settle("refused", error)
        rest = [case for case in cases if not case.verdict]
        for group in [rest] if numbers else [[case] for case in rest]:
            yield from export_cases(group)
    except Exception:
        if not cases[1:]:
            cases[0].settle("wrong", traceback.format_exc(-3))
        for case in cases:
            yield from export_cases([] if case.verdict else [case])
    else:
        yield cases, exported


def is_close(got: torch.Tensor, want: torch.Tensor, is_elementwise: bool) -> torch.Tensor:
    """By element. The error of a sum goes with its terms, for which the largest result stands."""
    if not got.is_floating_point():
        return got == want
    tolerance, want = TOLERANCES[got.dtype], want.to(got.dtype).double()
    scale = 0.1 if is_elementwise else max(want.nan_to_num(0, 0, 0).abs().max().item(), 1)
    return torch.isclose(
        got.double(),
        want,
        tolerance,
        min(tolerance, 1e-5 if is_elementwise else 1) * scale,
        equal_nan=True,
    )


def second_opinion(case: Case, run: int) -> Tensors:
    """PyTorch's kernels disagree among themselves. An elementwise operator is run again on strided
    inputs, which avoids its vector code; any other in double, where the order of sums is moot."""
    if case.is_elementwise:
        return case.eager([torch.stack([x, x], -1)[..., 0] for x in case.inputs[run]])
    with sdpa_kernel(SDPBackend.MATH):  # the flash kernel can give 0 for a query that holds NaN
        return case.eager([x.double() if x.is_floating_point() else x for x in case.inputs[run]])


def indexed(case: Case, run: int, places: torch.Tensor) -> torch.Tensor:
    """The elements that a result's indices point at."""
    x, position = case.inputs[run][0], ANY_OF_EQUALS[case.op.name]
    axis = case.args[position] if case.args[position:] else case.kwargs.get("dim", -1)
    return x.gather(axis, places if places.dim() == x.dim() else places.unsqueeze(axis))


def difference(case: Case, run: int, index: int, got: torch.Tensor) -> str:
    """How a result departs from PyTorch's, or nothing."""
    want = case.expected[run][index]
    if got.dtype != want.dtype or got.shape != (want.shape or (1,)):
        return f"got {got.dtype} {list(got.shape)}; want {want.dtype} {list(want.shape)}"
    if not want.numel():
        return ""
    is_free = case.op.name in ANY_OF_EQUALS and not case.kwargs.get("stable")
    is_places = index == (0 if case.op.name == "argsort" else 1)
    if is_free and is_places and not got.flatten().equal(want.flatten()):
        got, want = (indexed(case, run, places.view(want.shape)) for places in (got, want))
    got, want = got.flatten(), want.flatten()
    right = is_close(got, want, case.is_elementwise)
    # A causal mask is added to the scores, which makes NaN of a hidden one that is infinite.
    has_stray_nan = case.op.name in STRAY_NAN or case.kwargs.get("is_causal")
    if has_stray_nan and not all(x.isfinite().all() for x in case.inputs[run]):
        right |= want.isnan()
    if not right.all() and got.is_floating_point() and (other := second_opinion(case, run)):
        exact = other[index].flatten()
        right |= is_close(got, exact, case.is_elementwise)
        if not case.is_elementwise:  # where terms cancel, PyTorch's own error is the measure
            right |= (got - exact).abs() <= 2 * (want - exact).abs().nan_to_num(0, 0, 0)
    if right.all():
        return ""
    places = (~right).nonzero()[:4, 0]
    given = [x.flatten()[places].tolist() for x in case.inputs[run] if x.numel() == got.numel()]
    return (
        f"{(~right).sum()} of {len(right)} differ; at {places.tolist()} of {given}, "
        f"got {got[places].tolist()}; want {want[places].tolist()}"
    )


def run_cases(cases: list[Case], exported: Exported) -> None:
    for case in cases:
        case.add_extreme_runs()
    try:
        with tempfile.TemporaryDirectory() as folder:
            model = Model(exported, Path(folder))
            runs = [model.run(named_inputs(cases, run)) for run in range(len(RUNS))]
    except HgcError as error:
        if not cases[1:]:
            cases[0].settle("wrong", error)
        for half in (cases[::2], cases[1::2]) if cases[1:] else ():
            judge(half)
        return
    first = 0
    for case in cases:
        faults = [
            f"on {RUNS[run]}, result {index}: {fault}"
            for run, results in enumerate(runs)
            for index in range(len(case.expected[0]))
            if (fault := difference(case, run, index, results[f"y{first + index}"]))
        ]
        case.settle("wrong" if faults else "right", "\n".join(faults))
        first += len(case.expected[0])


def judge(cases: list[Case]) -> None:
    """Gives each case its verdict. They share a graph, as starting hgc costs more than a case."""
    cases = [case for case in cases if case.expected]
    # A result that no graph can have would fail a whole batch, and the error not say which.
    groups = [[case for case in cases if case.has_usual_results()]]
    groups += [[case] for case in cases if not case.has_usual_results()]
    for group in groups:
        for accepted, exported in export_cases(group):
            run_cases(accepted, exported)
