"""Builds the compiler and the libraries with make, and puts them in the wheel."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PRODUCTS = ("hgc", "libhgc.so", "libhgc-sim.so")
# Every Linux system has these. Any other library that a product links goes into the wheel with it.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s)\.so")
# Unlike a RUNPATH, an RPATH also serves the libraries' own libraries.
FIND_BESIDE = "-Wl,--disable-new-dtags,-rpath,'$$ORIGIN'"
ADVICE = (
    "cannot build hgc. It needs make, a C compiler and the libraries that docs/building.md lists. "
    "On Debian, `make deps` in a checkout installs them."
)


def linked_libraries(program: Path) -> dict[str, Path]:
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    found = re.findall(r"(\S+) => (/.+) \(0x", listing)
    return {name: Path(path) for name, path in found if not SYSTEM_LIBRARY.match(name)}


class NativeBuild(BuildHookInterface):  # type: ignore[type-arg]
    def make(self, folder: Path, *settings: str) -> None:
        goals = [str(folder / product) for product in PRODUCTS]
        jobs = len(os.sched_getaffinity(0))
        try:
            command = ["make", "--silent", f"-j{jobs}", f"BUILD={folder}", *settings, *goals]
            subprocess.run(command, cwd=self.root, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise RuntimeError(ADVICE) from error

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="hgc-wheel-")
        if version == "editable":  # the package then finds the checkout's own build
            self.make(Path("build"))
            return
        built, native = Path(self.scratch.name, "build"), Path(self.scratch.name, "native")
        flags = os.environ.get("CFLAGS", "-O2"), os.environ.get("LDFLAGS", "")
        self.make(built, f"CFLAGS={flags[0]}", f"LDFLAGS={flags[1]} -s {FIND_BESIDE}")
        native.mkdir()
        for product in PRODUCTS:
            for name, path in {
                product: built / product,
                **linked_libraries(built / product),
            }.items():
                shutil.copy(path, native / name)
        platform = re.sub(r"\W", "_", sysconfig.get_platform())
        build_data.update(pure_python=False, tag=f"py3-none-{platform}")
        build_data["force_include"][str(native)] = "hgc/bin"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
