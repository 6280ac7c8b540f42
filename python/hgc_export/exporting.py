"""Exports a module: traces its entries, translates the traces, and gathers their weights."""

import contextlib
import os
import tempfile
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch

from .declaring import graph_of, make_channels_last
from .eager import check_against_eager
from .entry import Dynamic, Entry, Inputs, signature_of
from .errors import ExportError
from .graph import Graph
from .program import Program, trace_over_ranges
from .small_sizes import check_small_sizes

Weights = dict[str, torch.Tensor]


@dataclass
class Exported:
    """A graph's JSON text, and by name its weights and the initial values of its state."""

    graph: str
    weights: Weights

    def save(self, stem: str | Path) -> list[Path]:
        """Writes STEM.json and STEM.safetensors, and returns their paths."""
        return save_files({Path(f"{stem}.json"): self.graph}, self.weights, stem)


@dataclass
class ExportedEntries:
    """The JSON text of each entry's graph, and the weights and state that they share."""

    graphs: dict[str, str]
    weights: Weights

    def save(self, stem: str | Path) -> list[Path]:
        """Writes STEM.NAME.json for each entry and STEM.safetensors, and returns their paths."""
        texts = {Path(f"{stem}.{name}.json"): text for name, text in self.graphs.items()}
        return save_files(texts, self.weights, stem)


def save_files(texts: Mapping[Path, str], weights: Weights, stem: str | Path) -> list[Path]:
    """None replaces an earlier file until all are written."""
    paths = [*texts, Path(f"{stem}.safetensors")]
    with tempfile.TemporaryDirectory(dir=paths[-1].parent) as folder:
        drafts = [Path(folder, path.name) for path in paths]
        for draft, text in zip(drafts, texts.values()):
            draft.write_text(text, encoding="utf-8")
        safetensors.torch.save_file(weights, drafts[-1])
        for draft, path in zip(drafts, paths):
            os.replace(draft, path)
    return paths


def export(
    module: torch.nn.Module,
    inputs: Inputs,
    *,
    dynamic: Dynamic | None = None,
    outputs: Sequence[str] = (),
    name: str | None = None,
    requires: Sequence[str] = (),
    channels_last: Sequence[str] = (),
) -> Exported:
    """Exports a call of `module`, for inference: by keyword if `inputs` has the names of parameters
    of its `forward`, and else in order.

    `inputs` names the graph's inputs and gives an example of each. `dynamic` gives a Range for some
    axes of some inputs; the example's size there must be at least 2. `requires` has conditions on
    those ranges, such as "past + length <= 4096". `outputs` names the results, which are otherwise
    "output", or "output_0" and so on. They are row-major, but for those that `channels_last` names.
    A buffer that the call changes becomes state.

    The graph gives what the module does under torch.no_grad(), for all sizes in those ranges. If
    it could not, this raises ExportError, which lists every operator that it cannot map.
    """
    name = name or type(module).__name__
    entry = Entry(inputs, dynamic, outputs, requires, channels_last=channels_last)
    graphs, weights = export_graphs(module, {name: entry})
    return Exported(graphs[name], weights)


def export_entries(module: torch.nn.Module, entries: Mapping[str, Entry]) -> ExportedEntries:
    """Exports several calls of `module` as `export` does one, for a model whose entries have these
    names. They share weights, and a buffer that any of them changes is state in all."""
    if not entries or not all(name.isidentifier() for name in entries):
        raise ExportError("there must be an entry, and its name must be letters, digits and _")
    return ExportedEntries(*export_graphs(module, entries))


@contextlib.contextmanager
def naming_entry(name: str, entries: Collection[str]) -> Iterator[None]:
    try:
        yield
    except ExportError as error:
        if len(entries) > 1:
            error.args = (f"in the entry {name}: {error}",)
        raise


def export_graphs(
    module: torch.nn.Module, entries: Mapping[str, Entry]
) -> tuple[dict[str, str], Weights]:
    programs: dict[str, Program] = {}
    graphs: dict[str, Graph] = {}
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # PyTorch's, about itself
        for name, entry in entries.items():
            with naming_entry(name, entries):
                programs[name] = trace_over_ranges(module, signature_of(entry))
        state = {p.names[node] for p in programs.values() for node in p.updates}
        # Weights go by name, so none may have that of any entry's input.
        reserved = {key for entry in entries.values() for key in (*entry.inputs, *entry.outputs)}
        for name, program in programs.items():
            with naming_entry(name, entries):
                graphs[name] = graph_of(name, program, state, reserved)
                make_channels_last(graphs[name], entries[name].channels_last)
                program.check_guards()  # restatements add some
                check_against_eager(module, program)
                check_small_sizes(module, program, state)
    drop_unread_state(graphs.values(), keep=dict(module.named_buffers()))
    weights = gathered_weights(graphs)
    return {name: graph.to_json() for name, graph in graphs.items()}, weights


def drop_unread_state(graphs: Collection[Graph], keep: Collection[str]) -> None:
    """A plain attribute that is only assigned, as weight_norm's is, is no state."""
    read = {tensor.name for graph in graphs for tensor in graph.live_operands() if tensor.is_state}
    for graph in graphs:
        unread = [t for t in graph.outputs if t.updates and t.updates.name not in {*read, *keep}]
        graph.outputs = [tensor for tensor in graph.outputs if tensor not in unread]
        for tensor in unread:
            tensor.is_bound, tensor.updates, tensor.layout = False, None, None


def gathered_weights(graphs: Mapping[str, Graph]) -> Weights:
    """A constant of one entry may have the name of another's, and then gets a new one."""
    sources: Weights = {}
    for name, graph in graphs.items():
        for tensor in graph.live_weights():
            assert tensor.data is not None
            if tensor.is_state:  # which starts as zeros by itself
                if tensor.data.reshape(-1).contiguous().view(torch.uint8).any():
                    sources[tensor.name] = tensor.data
                continue
            while sources.setdefault(tensor.name, tensor.data) is not tensor.data:
                tensor.name = graph.tensor(f"{name}:{tensor.name}", [], tensor.dtype).name
    return {
        key: data.detach().cpu().clone(memory_format=torch.contiguous_format)
        for key, data in sources.items()
    }
