"""Calls that run as one hgc model."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch import fx

from hgc_export import Exported, ExportError
from hgc_export.exporting import gathered_weights

from ..compiling import default_archs
from ..errors import CompileError
from ..handle import Device
from ..memory import HostMemory
from ..model import Model
from .cache import compiled
from .symbols import GraphSymbols, Span, named
from .translating import new_call, region_graph

LOG = logging.getLogger("hgc")
Runner = Callable[[Sequence[int], Sequence[torch.Tensor]], list[torch.Tensor]]


@dataclass(frozen=True)
class Options:
    """`flags` are passed to `hgc compile`. Without `fallback`, what hgc cannot take is an error."""

    arch: str | None = None
    device: Device = "auto"
    flags: Sequence[str] = ()
    fallback: bool = True


@dataclass
class Part:
    """What a region computes."""

    inputs: list[fx.Node]
    nodes: list[fx.Node]
    outputs: list[fx.Node]
    symbols: list[sympy.Symbol]
    device: torch.device


def arch_of(device: torch.device, options: Options) -> list[str]:
    if options.arch or device.type == "cpu":
        return [options.arch] if options.arch else default_archs(options.device)
    chip = torch.cuda.get_device_properties(device)
    return [
        chip.gcnArchName.partition(":")[0] if torch.version.hip else f"sm_{chip.major}{chip.minor}"
    ]


class Region:
    """Takes the symbols' values and the input tensors, and returns the output tensors."""

    def __init__(
        self, part: Part, symbols: GraphSymbols, eager: Callable[[], Runner], options: Options
    ) -> None:
        self.part, self.symbols, self.eager, self.options = part, symbols, eager, options
        self.runners: list[tuple[list[Span], Runner]] = []
        self.compiling = threading.Lock()

    def run(self, values: Sequence[int], tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        for spans, runner in self.runners:
            if all(span[0] <= value <= span[1] for span, value in zip(spans, values)):
                return runner(values, tensors)
        device = self.part.device
        with (
            self.compiling,
            torch.cuda.device(device) if device.type == "cuda" else contextlib.nullcontext(),
        ):
            self.runners.append(self.compile(values))
        return self.run(values, tensors)

    def compile(self, values: Sequence[int]) -> tuple[list[Span], Runner]:
        """The compiler does not know PyTorch's guards, such as that a size is even. So if it
        refuses a range, it gets a narrower one, and at last these sizes alone."""
        part, start = self.part, time.monotonic()
        for spans in self.symbols.spans(dict(zip(part.symbols, values))):
            call = new_call(part.nodes[0], *named(part.symbols, spans))
            try:
                graph = region_graph(
                    call, part.inputs, part.nodes, part.outputs, self.symbols.environment
                )
                weights = gathered_weights({"region": graph})
                archs, flags = arch_of(part.device, self.options), self.options.flags
                device = "gpu" if part.device.type == "cuda" else self.options.device
                model, was_cached = compiled(
                    Exported(graph.to_json(), weights), archs, flags, device
                )
            except (ExportError, CompileError) as error:
                LOG.debug("a region cannot have the sizes %s: %s", spans, error)
                failure = error
                continue
            how = "loaded from the cache" if was_cached else "compiled"
            sizes = "".join(f", {r.name} from {r.min} to {r.max}" for r in graph.ranges)
            LOG.info(
                "%s %d calls in %.1f s%s", how, len(part.nodes), time.monotonic() - start, sizes
            )
            return spans, self.runner_of(model)
        if not self.options.fallback:
            raise failure
        LOG.warning(
            "%d calls run in eager PyTorch, as hgc refuses them: %s", len(part.nodes), failure
        )
        return spans, self.eager()

    def runner_of(self, model: Model) -> Runner:
        entry, part = model.first, self.part
        inputs = [int(name.removeprefix("in:")) for name in entry.inputs]
        outputs = [[*entry.outputs].index(f"out:{index}") for index in range(len(part.outputs))]
        symbols = [(name, int(name.removeprefix("s"))) for name in entry.symbols]
        scalars = [i for i, node in enumerate(part.outputs) if not node.meta["val"].dim()]
        is_in_place = part.device.type == "cuda" or model.is_simulated
        memory: Any = entry._torch_memory if is_in_place else HostMemory(entry._handle, True)

        def run(values: Sequence[int], tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            given = {name: values[index] for name, index in symbols}
            results = entry._run(memory, [tensors[index] for index in inputs], given)
            results = [results[index] for index in outputs]
            for index in scalars:  # in place, since PyTorch does not expect a view
                results[index].squeeze_(0)
            return results

        return run
