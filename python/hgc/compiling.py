"""Running the compiler."""

import functools
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, runtime_checkable

from .errors import CompileError, CompileWarning, ToolchainError
from .handle import Device
from .model import Model, Place
from .native import path_of

SIMULATED_ARCH = "gfx942"
BAD_INPUT, BAD_USAGE = 1, 2  # exit statuses


@runtime_checkable
class Exported(Protocol):
    """What hgc_export makes."""

    weights: dict[str, Any]

    def save(self, stem: str | Path) -> list[Path]: ...


if TYPE_CHECKING:
    from torch.export import ExportedProgram

Graph: TypeAlias = "Place | Mapping[str, Any] | Exported | ExportedProgram"


def run_hgc(*arguments: object) -> str:
    command = [str(path_of("hgc")), *map(str, arguments)]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    message = done.stderr.strip()
    if done.returncode in (BAD_INPUT, BAD_USAGE):
        raise CompileError(message)
    if done.returncode < 0:
        raise CompileError(f"hgc ended with signal {-done.returncode}\n{message}".strip())
    if done.returncode:
        raise ToolchainError(message)
    if message:
        warnings.warn(message, CompileWarning, stacklevel=3)
    return done.stdout


@functools.cache
def present_archs() -> list[str]:
    return run_hgc("targets", "--native").replace(",", " ").split()


def default_archs(device: Device) -> list[str]:
    if chosen := os.environ.get("HGC_ARCH"):
        return [chosen]
    return (present_archs() if device != "sim" else []) or [SIMULATED_ARCH]


def listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def arguments_for(graph: Graph, stem: Path) -> list[object]:
    """Writes out what is no file yet."""
    if isinstance(graph, str | os.PathLike):
        return [Path(graph).absolute() if os.fspath(graph).startswith("-") else graph]
    if isinstance(graph, Mapping):
        stem.with_suffix(".json").write_text(json.dumps(dict(graph)), encoding="utf-8")
        return [stem.with_suffix(".json")]
    if "torch.export" in sys.modules and isinstance(
        graph, sys.modules["torch.export"].ExportedProgram
    ):
        graph = importlib.import_module("hgc_export.from_program").export_program(graph)
    if not isinstance(graph, Exported):
        raise TypeError(
            f"cannot compile a {type(graph).__name__}: need a path, a graph as a dict, "
            "or a module that hgc_export or torch.export has exported"
        )
    *graphs, weights = graph.save(stem)
    return [*graphs, *([f"--weights={weights}"] if graph.weights else [])]


def compile(
    graph: "Graph | Sequence[Graph]",
    *,
    arch: str | Sequence[str] = (),
    weights: Place | Sequence[Place] = (),
    dims: Mapping[str, int | tuple[int, ...]] | None = None,
    options: Sequence[str] = (),
    output: Place | None = None,
    device: Device = "auto",
) -> Model:
    """Compiles the path of a JSON or ONNX file, a graph as a dict, or an exported module. Several
    graphs become the entries of one model.

    `arch` is by default $HGC_ARCH, or else the GPUs that are present, or else gfx942 for the
    simulator. `weights` names tensor files. `dims` fixes a symbol, or gives it (min, max) or
    (min, max, typical). `options` are passed to `hgc compile`. Without `output` the file is
    temporary. The model is loaded when it is first used, as `load` would with `device`.
    """
    folder = Path(tempfile.mkdtemp(prefix="hgc-"))
    try:
        model = Model(output or folder / "model.hgc", device=device)
        with tempfile.TemporaryDirectory(dir=folder) as sources:
            stems = ((part, Path(sources, f"graph{i}")) for i, part in enumerate(listed(graph)))
            run_hgc(
                "compile",
                *(argument for part, stem in stems for argument in arguments_for(part, stem)),
                f"--arch={','.join(listed(arch) or default_archs(device))}",
                *(f"--weights={os.fspath(path)}" for path in listed(weights)),
                *(f"--dim={k}={':'.join(map(str, listed(v)))}" for k, v in (dims or {}).items()),
                *listed(options),
                f"--output={model.path}",
            )
    except BaseException:
        shutil.rmtree(folder)
        raise
    weakref.finalize(model, remove_folder, folder, os.getpid())
    return model


def remove_folder(folder: Path, maker: int) -> None:
    if os.getpid() == maker:  # and not a forked worker that ends
        shutil.rmtree(folder, ignore_errors=True)
