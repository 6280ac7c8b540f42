"""Building a language model's file, and keeping it for the next time."""

import hashlib
import os
import tempfile
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from ..backend.cache import TOOL_VARIABLES
from ..compiling import compile, default_archs, listed
from ..errors import CompileWarning
from ..model import Place
from ..native import path_of
from .checkpoint import folder_of, shard_names
from .exporting import Progress, export, weight_files
from .settings import Settings


def quiet(_message: str) -> None:
    pass


def build(
    model: Place,
    output: Place,
    settings: Settings = Settings(),  # noqa: B008
    *,
    arch: str | Sequence[str] = (),
    options: Sequence[str] = (),
    progress: Progress = quiet,
) -> None:
    """Writes the file for a Hugging Face name or folder. See `hgc.compile` for the options."""
    folder, archs = folder_of(os.fspath(model)), listed(arch) or default_archs("auto")
    # Beside the output there is room for weights, where /tmp may be memory.
    with tempfile.TemporaryDirectory(dir=Path(output).absolute().parent, prefix=".hgc-") as scratch:
        graphs, needed = export(folder, settings, Path(scratch), progress)
        weights = weight_files(needed, Path(scratch), progress)
        progress(f"compiling for {', '.join(archs)}")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            compile(graphs, arch=archs, weights=weights, options=options, output=output)
    # The checkpoint's files also have the weights that were converted.
    for line in (line for warning in caught for line in str(warning.message).splitlines()):
        if not any(line.startswith(f"{path}: warning") for path in weights):
            warnings.warn(line, CompileWarning, stacklevel=2)


def stamp(path: Path) -> object:
    return (str(path.resolve()), path.stat().st_size, path.stat().st_ctime_ns)


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = Path(os.environ.get("HGC_CACHE_DIR") or Path(caches, "hgc"))
    for folder in (root, root / "models"):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def cached(
    model: Place,
    settings: Settings = Settings(),  # noqa: B008
    *,
    arch: str | Sequence[str] = (),
    options: Sequence[str] = (),
    progress: Progress = quiet,
) -> Path:
    """The model's file in hgc's cache. It is built if there is none, or if the checkpoint or a tool
    has changed, and then replaces the old one."""
    folder, archs = folder_of(os.fspath(model)), listed(arch) or default_archs("auto")
    sources = [folder / name for name in ("config.json", *shard_names(folder))]
    packages = Path(__file__).parents[2]
    code = [path for name in ("hgc", "hgc_export") for path in (packages / name).rglob("*.py")]
    stamps = [stamp(path) for path in (*sources, path_of("hgc"), *sorted(code)) if path.exists()]
    tools = [*map(version, ("torch", "transformers")), *map(os.environ.get, TOOL_VARIABLES)]
    origin = folder.resolve() if Path(model).is_dir() else model
    kind = digest(str(origin), settings, archs, [*options])
    path = cache_folder() / f"{kind}-{digest(stamps, tools)}.hgc"
    if not path.is_file():
        build(folder, path, settings, arch=archs, options=options, progress=progress)
        for stale in {*path.parent.glob(f"{kind}-*.hgc")} - {path}:
            stale.unlink(missing_ok=True)
    return path
