"""From a checkpoint to the graphs and the tensor files that the compiler takes."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from hgc_export import ExportError

from ..errors import Error
from .checkpoint import Checkpoint
from .entries import Decoder, entries_of, graph_text
from .matrices import Matrices
from .packed import packing_of
from .rotary import tabulate_rope
from .settings import USUAL_CONTEXT, Settings
from .skeleton import skeleton
from .staging import FLOATS, Weights

Progress = Callable[[str], object]
PROGRESS_SECONDS = 5


def limit_of(config: Any) -> int | None:
    """The longest text that the model was made for."""
    return getattr(config.get_text_config(), "max_position_embeddings", None)


def context_of(config: Any, settings: Settings) -> int:
    limit = limit_of(config)
    if limit and settings.context and settings.context > limit:
        raise Error(f"a context of {settings.context} is more than the model's {limit} positions")
    return settings.context or min(limit or USUAL_CONTEXT, USUAL_CONTEXT)


def dtype_of(checkpoint: Checkpoint, settings: Settings) -> torch.dtype:
    stored = {name: dtype for dtype, name in FLOATS.items()}
    found = (stored[t.dtype] for t in checkpoint.tensors.values() if t.dtype in stored)
    dtype: torch.dtype = (
        getattr(torch, settings.dtype)
        if settings.dtype
        else checkpoint.config.dtype or next(found, torch.float32)
    )
    if dtype not in FLOATS:
        raise Error(f"the checkpoint's type is {dtype}; choose a dtype")
    is_slow = dtype == torch.float32 and settings.quantize and not settings.dtype
    return torch.bfloat16 if is_slow else dtype


def export(
    model: Path, settings: Settings, folder: Path, progress: Progress
) -> tuple[list[Path], Weights]:
    """Writes the entries' graphs into `folder`."""
    checkpoint, weights, graphs = Checkpoint(model), Weights(), []
    if packing_of(checkpoint.config) and settings.quantize:
        raise Error(f"{model} is quantised already")
    context = context_of(checkpoint.config, settings)
    matrices = Matrices(checkpoint, weights, settings, dtype_of(checkpoint, settings))
    decoder = Decoder(skeleton(matrices), context)
    tabulate_rope(decoder.model, context, matrices.dtype)
    if matrices.unquantized:
        progress(f"{matrices.unquantized} matrices stay unquantised: no group divides their rows")
    for name, (module, entry) in entries_of(decoder).items():
        progress(f"exporting {name}")
        graphs.append(folder / f"{name}.json")
        try:
            graphs[-1].write_text(graph_text(name, module, entry, weights), encoding="utf-8")
        except ExportError as error:
            if isinstance(error.__cause__, Error):
                raise error.__cause__ from None
            raise Error(f"cannot export {type(decoder.model).__name__}: {error}") from error
    return graphs, weights


def weight_files(weights: Weights, folder: Path, progress: Progress) -> list[Path]:
    """Writes what has to be converted into `folder`. The other files are the checkpoint's own."""
    made, start = folder / "weights.safetensors", time.monotonic()
    for share in weights.write(made):
        if time.monotonic() > start + PROGRESS_SECONDS:
            progress(f"converting weights: {share:.0%}")
            start = time.monotonic()
    return [made] * any(some[0].is_used for some, _ in weights.jobs) + sorted(weights.shards)
