"""Compiling and running what the exporter wrote.

HGC names the program, and HGC_TEST_DEVICE=gpu runs on the GPU and not in the simulator. HGC_ARCH
then names its target, which saves asking the driver for it.
"""

import copy
import json
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn
from torch.utils import _pytree as pytree

import hgc as package
from hgc.native import path_of
from hgc_export import Exported

HGC = os.environ.get("HGC") or str(path_of("hgc"))
DEVICE = os.environ.get("HGC_TEST_DEVICE", "sim")
# An empty list of devices is meant for PyTorch alone, which could not fork after starting CUDA.
ENVIRONMENT = {k: v for k, v in os.environ.items() if (k, v) != ("CUDA_VISIBLE_DEVICES", "")}


class HgcError(AssertionError):
    """hgc failed, or warned."""


def hgc(*arguments: object) -> str:
    command = [HGC, *map(str, arguments)]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    # A module need not read all of its inputs.
    if done.returncode or re.search("warning: (?!.*no node uses tensor)", done.stderr):
        raise HgcError(f"hgc {arguments[0]} gave {done.returncode}:\n{done.stderr}")
    return done.stdout


def node_types(exported: Exported) -> list[str]:
    """After the compiler has expanded composites and recognised patterns."""
    with tempfile.TemporaryDirectory() as folder:
        exported.save(f"{folder}/model")
        weights = ["--weights", f"{folder}/model.safetensors"] if exported.weights else []
        dump = hgc("compile", f"{folder}/model.json", *weights, "--arch=gfx942", "--dump=graph")
    return [line.split()[1] for line in dump.partition("\n\nnode ")[2].splitlines()[1:] if line]


class Model:
    """An export, compiled in a folder."""

    def __init__(self, exported: Exported, folder: Path, arch: str = "gfx942", *flags: str) -> None:
        stem, self.folder, self.path = folder / "model", folder, folder / "model.hgc"
        exported.save(stem)
        weights = ["--weights", f"{stem}.safetensors"] if exported.weights else []
        arch = os.environ.get("HGC_ARCH", "native") if DEVICE == "gpu" else arch
        hgc("compile", f"{stem}.json", "--arch", arch, *weights, *flags, "-o", self.path)

    def run(self, inputs: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        given, got = self.folder / "in.safetensors", self.folder / "out.safetensors"
        copies = {k: t.clone(memory_format=torch.contiguous_format) for k, t in inputs.items()}
        safetensors.torch.save_file(copies, given)
        hgc("run", self.path, "--device", DEVICE, "-i", given, "-o", got)
        return safetensors.torch.load(got.read_bytes())

    def kernel_names(self) -> list[str]:
        (target,) = json.loads(hgc("inspect", self.path, "--json"))["targets"]
        return [kernel["name"] for kernel in target["kernels"]]


def compiled(exported: Any, arch: str = "gfx942", **options: Any) -> package.Model:
    """Loaded in this process, which state needs."""
    return package.compile(exported, arch=() if DEVICE == "gpu" else arch, device=DEVICE, **options)


def agree(
    model: Any, module: nn.Module, inputs: Any, tolerance: float = 1e-5, double: bool = True
) -> None:
    """Normwise, and by default with a copy of the module in float64."""
    results = model(inputs)
    given = [t.double() if double and t.is_floating_point() else t for t in inputs.values()]
    with torch.no_grad():
        expected = pytree.tree_leaves(
            (copy.deepcopy(module).double() if double else module)(*given)
        )
    for (name, got), want in zip(results.items(), expected, strict=True):
        assert got.shape == (want.shape or (1,)), name
        assert (got.double() - want).norm() <= tolerance * want.double().norm(), name


class Function(nn.Module):
    """A module made of a function, which takes the module and then the inputs."""

    def __init__(self, function: Callable[..., Any], **parts: torch.Tensor | nn.Module) -> None:
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, nn.Parameter(part) if isinstance(part, torch.Tensor) else part)
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.function(self, *inputs)
