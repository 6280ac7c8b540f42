"""A compiled model: a .hgc file, with its entries and its state."""

import functools
import os
import shutil
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any, NamedTuple, get_args

from .entry import Entry, stream_address
from .errors import Error
from .handle import Device, Handle
from .native import call, library
from .state import State, state_tensors

Place = str | os.PathLike[str]


class Loaded(NamedTuple):
    handle: Handle
    entries: dict[str, Entry]
    state: State | None


class Model:
    """What `compile` and `load` return. Calling it calls its first entry: see Entry."""

    def __init__(self, path: Place, weights: Place | None = None, device: Device = "auto") -> None:
        if device not in get_args(Device):
            raise Error(f"device must be one of {get_args(Device)}, not {device!r}")
        self.path = Path(path).absolute()
        self._weights, self._device = Path(weights).absolute() if weights else None, device
        self._loading, self._loaded_once = threading.Lock(), list[Loaded]()

    @functools.cached_property
    def _loaded(self) -> Loaded:
        """On first use, so that a model can be compiled for another machine."""
        with self._loading:
            if not self._loaded_once:
                handle, hgc = Handle(self.path, self._weights, self._device), library()
                state = State(handle) if state_tensors(handle) else None
                count = hgc.hgc_entry_count(handle.graph)
                graphs = (hgc.hgc_entry_at(handle.graph, index) for index in range(count))
                entries = [Entry(handle, graph, state) for graph in graphs]
                self._loaded_once.append(Loaded(handle, {e.name: e for e in entries}, state))
        return self._loaded_once[0]

    @functools.cached_property
    def first(self) -> Entry:
        """The first entry, and for most models the only one."""
        return next(iter(self.entries.values()))

    @property
    def entries(self) -> dict[str, Entry]:
        return self._loaded.entries

    @property
    def arch(self) -> str:
        """The chip whose code was loaded, such as "gfx942"."""
        return self._loaded.handle.arch

    @property
    def is_simulated(self) -> bool:
        return self._loaded.handle.is_simulated

    @property
    def state(self) -> State:
        """The state that a call uses unless it is given another."""
        if self._loaded.state is None:
            raise Error("the model has no state")
        return self._loaded.state

    def new_state(self) -> State:
        """At the initial values."""
        return State(self._loaded.handle)

    def __getitem__(self, name: str) -> Entry:
        if name not in self.entries:
            raise Error(f"there is no entry {name!r}; the entries are {list(self.entries)}")
        return self.entries[name]

    def __call__(self, *inputs: Any, **named: Any) -> dict[str, Any]:
        return self.first(*inputs, **named)

    def check_faults(self, stream: Any = None) -> None:
        """Waits for a stream, by default PyTorch's current one or else the default stream, and
        raises LoaderError if a call on it has read an index that is out of range."""
        handle = self._loaded.handle
        if stream is None and "torch" in handle.waits:
            stream = sys.modules["torch"].cuda.current_stream(handle.ordinal)
        handle.check_faults(stream_address(stream or 0))

    def replace_weights(self, path: Place) -> None:
        """With a file from `hgc weights`, after the calls so far."""
        self._loaded.handle.wait()
        self._loaded.handle.check_faults()
        call(library().hgc_replace_weights, self._loaded.handle.graph, os.fsencode(path))

    def save(self, path: Place) -> None:
        """Copies the .hgc file, whole or not at all."""
        target = Path(path).resolve()
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(shutil.copyfile(self.path, Path(folder, target.name)))
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def load(path: Place, *, weights: Place | None = None, device: Device = "auto") -> Model:
    """Loads a .hgc file on the current GPU, or with no GPU in the simulator.

    `weights` is a file from `hgc compile --weights-file` or `hgc weights`, in place of the model's
    own. `device` may insist on "gpu" or "sim".
    """
    model = Model(path, weights, device)
    model.first  # noqa: B018  (a bad file is reported here)
    return model
