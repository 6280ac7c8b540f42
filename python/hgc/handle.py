"""A model that libhgc has loaded, and memory on its device."""

import ctypes
import os
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from .errors import LoaderError
from .native import LoadArgs, call, library, path_of

Device = Literal["auto", "gpu", "sim"]
DRIVER_VARIABLE = "HGC_HIP_LIBRARY"
SIMULATOR = "libhgc-sim.so"
LOADING = threading.Lock()  # libhgc is told of the simulator through the environment


def release_with(owner: object, function: Callable[..., object], *arguments: object) -> None:
    """Not at exit, when the GPU's runtime may have ended already."""
    weakref.finalize(owner, function, *arguments).atexit = False  # type: ignore[misc]


def open_graph(path: Path, weights: Path | None) -> int:
    args, graph = LoadArgs(ctypes.sizeof(LoadArgs), bytes(path)), ctypes.c_void_p()
    args.weights_path = bytes(weights) if weights else None
    call(library().hgc_load, ctypes.byref(args), ctypes.byref(graph))
    return graph.value or 0


def open_simulated(path: Path, weights: Path | None) -> int:
    before = os.environ.get(DRIVER_VARIABLE)
    os.environ[DRIVER_VARIABLE] = str(path_of(SIMULATOR))
    try:
        return open_graph(path, weights)
    finally:
        del os.environ[DRIVER_VARIABLE]
        if before is not None:
            os.environ[DRIVER_VARIABLE] = before


def open_on(device: Device, path: Path, weights: Path | None) -> tuple[int, bool]:
    """Also says whether it is in the simulator."""
    chosen = os.environ.get(DRIVER_VARIABLE, "")
    if device != "sim":
        try:
            return open_graph(path, weights), Path(chosen).name.startswith(SIMULATOR)
        except LoaderError as error:
            if device == "gpu" or chosen or error.status not in ("HGC_NO_DRIVER", "HGC_NO_DEVICE"):
                raise
    return open_simulated(path, weights), True


def unload(graph: int, waits: dict[object, Callable[[], object]]) -> None:
    for wait in waits.values():
        wait()
    library().hgc_unload(graph)


class Handle:
    """It is unloaded once nothing refers to it, so all that lies on its device refers to it."""

    def __init__(self, path: Path, weights: Path | None, device: Device) -> None:
        with LOADING:
            self.graph, is_simulated = open_on(device, path, weights)
        self.arch: str = library().hgc_arch(self.graph).decode()
        self.is_simulated = is_simulated and self.arch.startswith("gfx")
        torch = sys.modules.get("torch")
        self.ordinal: int = (
            torch.cuda.current_device() if torch and torch.cuda.is_initialized() else 0
        )
        self.waits: dict[object, Callable[[], object]] = {}  # for work on other libraries' streams
        release_with(self, unload, self.graph, self.waits)

    def check_faults(self, stream: int = 0) -> None:
        """Waits for the stream."""
        call(library().hgc_check_faults, self.graph, stream)

    def wait(self) -> None:
        for wait in list(self.waits.values()):
            wait()


def free(handle: Handle, address: int) -> None:
    library().hgc_device_free(handle.graph, address)


class Buffer:
    """Device memory."""

    def __init__(self, handle: Handle, size: int) -> None:
        memory = ctypes.c_void_p()
        call(library().hgc_device_alloc, handle.graph, size, ctypes.byref(memory))
        self.handle, self.size, self.address = handle, size, memory.value or 0
        release_with(self, free, handle, self.address)
