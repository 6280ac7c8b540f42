"""Compiled regions on disk, beside the compiler's own cache of kernels."""

import contextlib
import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch

from hgc_export import Exported

from ..compiling import compile
from ..errors import LoaderError
from ..handle import Device
from ..model import Model, load
from ..native import path_of

MOST_BYTES = 2**30
ENTRY = re.compile(r"[0-9a-f]{64}\.hgc")
# These choose the tools that make a model's code.
TOOL_VARIABLES = ("HGC_CLANG", "HGC_LLD", "HGC_OCML", "HGC_HIPRTC", "HGC_NVRTC", "ROCM_PATH")


def cache_folder() -> Path | None:
    """Nothing if the cache is off, or cannot be written."""
    if os.environ.get("HGC_NO_CACHE", "0") not in ("", "0"):
        return None
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = Path(os.environ.get("HGC_CACHE_DIR") or Path(caches, "hgc"))
    try:
        for folder in (root, root / "torch"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def key_of(exported: Exported, archs: Sequence[str], flags: Sequence[str]) -> str:
    program = path_of("hgc").stat()
    # A flag may name a file, such as a tuning file.
    named = (Path(flag.partition("=")[2] or flag) for flag in flags)
    files = [path.read_bytes() for path in named if os.path.isfile(path)]
    tools = [os.environ.get(name) for name in TOOL_VARIABLES]
    facts = program.st_size, program.st_mtime_ns, tools, [*archs], [*flags], files, exported.graph
    return hashlib.sha256(
        repr(facts).encode() + safetensors.torch.save(exported.weights)
    ).hexdigest()


def trim(folder: Path) -> None:
    """Deletes the entries that were used longest ago. Another process may be doing so too."""
    with contextlib.suppress(OSError):
        entries = [(path.stat(), path) for path in folder.iterdir() if ENTRY.fullmatch(path.name)]
        total = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
            if (total := total + status.st_size) > MOST_BYTES:
                path.unlink()


def compiled(
    exported: Exported, archs: Sequence[str], flags: Sequence[str], device: Device
) -> tuple[Model, bool]:
    """Loaded. Also says whether the cache had it."""
    folder = cache_folder()
    path = folder / f"{key_of(exported, archs, flags)}.hgc" if folder else None
    if path:
        with contextlib.suppress(LoaderError, OSError):  # it is missing, or damaged
            os.utime(path)
            return load(path, device=device), True
    model = compile(exported, arch=archs, options=flags, device=device)
    if folder and path:
        with contextlib.suppress(OSError):
            model.save(path)
            trim(folder)
    model.first  # noqa: B018
    return model, False
