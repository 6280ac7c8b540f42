"""Calling one graph of a loaded model."""

import ctypes
import functools
import importlib
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from .dlpack import CPU, DlpackMemory, Workspaces
from .errors import Error
from .handle import Handle
from .memory import Description, HostMemory, Memory, is_torch
from .native import SCALAR, LaunchArgs, call, library
from .shapes import Shapes, Sizes
from .state import State
from .tensors import Symbol, Tensor, largest

MOST_REMEMBERED = 1024  # combinations of shapes whose sizes are kept
ARGS_BYTES = ctypes.sizeof(LaunchArgs)
NO_SYMBOLS: Mapping[str, int] = {}


def stream_address(stream: Any) -> int:
    """Of a number, or of PyTorch's or CuPy's stream."""
    return int(getattr(stream, "cuda_stream", getattr(stream, "ptr", stream)))


def check_fit(tensor: Tensor, found: Description) -> None:
    shape, dtype = found[0], str(found[2]).removeprefix("torch.")
    if not tensor.has_shape(shape) or dtype != tensor.dtype:
        need = f"{tensor.dtype} {list(tensor.shape)}"
        raise Error(f'"{tensor.name}" is {dtype} {list(shape)}; need {need}')


def scalar_of(value: Any, tensor: Tensor) -> Any:
    try:
        scalar = numpy.array(value.item() if hasattr(value, "item") else value, tensor.dtype)
        if scalar.size == 1 and ("float" in tensor.dtype or scalar.item() == value):
            return scalar
    except (OverflowError, TypeError, ValueError):
        pass
    raise Error(f'"{tensor.name}" must be one number that fits {tensor.dtype}, not {value!r}')


class Entry:
    """One graph of a model. Threads may call it at once, each with a state of its own."""

    def __init__(self, handle: Handle, graph: int, state: State | None) -> None:
        self._handle, self._graph, self._state = handle, graph, state
        self._shapes, self._workspaces = Shapes(graph), Workspaces()
        self._remembered: dict[object, tuple[Sizes, list[bool]]] = {}
        self._launch = library().hgc_launch
        inputs, outputs = self._shapes.by_role([*map(largest, self._shapes.tensors)])
        self._scalars = [tensor.role == SCALAR for tensor in inputs]
        self._first_array = self._scalars.index(False) if False in self._scalars else None
        self.name: str = library().hgc_entry_name(graph).decode(errors="replace")
        self.inputs: dict[str, Tensor] = {tensor.name: tensor for tensor in inputs}
        self.outputs: dict[str, Tensor] = {tensor.name: tensor for tensor in outputs}
        self.symbols: dict[str, Symbol] = {symbol.name: symbol for symbol in self._shapes.symbols}

    def shapes(self, **symbols: int) -> dict[str, Tensor]:
        """The inputs and outputs at these values of the symbols."""
        if symbols.keys() != self.symbols.keys():
            raise Error(f"the symbols are {list(self.symbols)}, not {list(symbols)}")
        sizes = self._shapes.at([symbols[name] for name in self.symbols])
        return {tensor.name: tensor for tensor in sizes.inputs + sizes.outputs}

    def __call__(
        self,
        inputs: Mapping[str, Any] | None = None,
        /,
        *,
        out: Mapping[str, Any] | None = None,
        state: State | None = None,
        symbols: Mapping[str, int] | None = None,
        stream: Any = None,
        **named: Any,
    ) -> dict[str, Any]:
        """Runs the graph on inputs that are given by name, and returns its outputs by name.

        Arrays on the model's GPU are used where they lie, and the call does not wait. Those on the
        host are copied both ways. `out` has arrays to write outputs into. `state` is by default the
        model's own. `symbols` has values that the inputs' shapes do not give. `stream` is for
        DLPack arrays; PyTorch's tensors are always on its current stream.
        """
        if inputs:
            named = {**inputs, **named}
        if named.keys() != self.inputs.keys():
            raise Error(f"the inputs are {list(self.inputs)}, not {list(named)}")
        if out and not out.keys() <= self.outputs.keys():
            raise Error(f"the outputs are {list(self.outputs)}, not {list(out)}")
        values = [named[name] for name in self.inputs]
        sample = (
            next(iter((out or {}).values()), None)
            if self._first_array is None
            else values[self._first_array]
        )
        results = self._run(
            self._memory_for(sample, stream), values, symbols or NO_SYMBOLS, state, out
        )
        return dict(zip(self.outputs, results))

    @functools.cached_property
    def _torch_memory(self) -> Memory:
        memory: Memory = importlib.import_module("hgc.torch_memory").TorchMemory(self._handle)
        return memory

    def _memory_for(self, sample: Any, stream: Any) -> Memory:
        is_simulated = self._handle.is_simulated
        if is_torch(sample):
            if stream is not None:
                raise Error("for PyTorch's tensors, choose the stream with torch.cuda.stream")
            if is_simulated or sample.is_cuda:
                return self._torch_memory
        elif hasattr(sample, "__dlpack__") and not isinstance(sample, numpy.ndarray):
            if is_simulated or sample.__dlpack_device__()[0] != CPU:
                if stream is None:  # CuPy and Numba say which is current
                    stream = getattr(sample, "__cuda_array_interface__", {}).get("stream") or 0
                return DlpackMemory(self._handle, stream_address(stream), self._workspaces)
        return HostMemory(self._handle, is_torch(sample))

    def _sizes_for(
        self, found: tuple[Description | None, ...], symbols: Mapping[str, int]
    ) -> tuple[Sizes, list[bool]]:
        """Also whether each input has the strides that the graph was compiled for."""
        key = (found, *symbols.items()) if symbols else found
        if not (known := self._remembered.get(key)):
            sizes = self._shapes.at(self._shapes.solve([f[0] if f else () for f in found], symbols))
            for tensor, description in zip(sizes.inputs, found):
                if description:
                    check_fit(tensor, description)
            known = sizes, [not f or t.has_strides(f[1]) for t, f in zip(sizes.inputs, found)]
            if len(self._remembered) == MOST_REMEMBERED:
                self._remembered.clear()
            self._remembered[key] = known
        return known

    def _run(
        self,
        memory: Memory,
        values: Sequence[Any],
        symbols: Mapping[str, int],
        state: State | None = None,
        out: Mapping[str, Any] | None = None,
    ) -> list[Any]:
        describe = memory.describe
        found = [None if scalar else describe(v) for v, scalar in zip(values, self._scalars)]
        sizes, have_strides = self._sizes_for(tuple(found), symbols)
        alive, outputs, bindings = [], [], list[int]()
        for value, tensor, has_strides in zip(values, sizes.inputs, have_strides):
            if tensor.role == SCALAR:
                holder = scalar_of(value, tensor)
                address = holder.ctypes.data
            else:
                holder, address = memory.place_input(value, tensor, has_strides)
            alive.append(holder)
            bindings += tensor.uid, address
        for tensor in sizes.outputs:
            if (given := out.get(tensor.name) if out else None) is not None:
                check_fit(tensor, describe(given))
            holder, address = memory.place_output(tensor, given)
            outputs.append(holder)
            bindings += tensor.uid, address
        _workspace, address = memory.place_workspace(sizes.workspace) if sizes.workspace else (0, 0)
        state = self._state if state is None else state
        pairs = array("q", bindings)  # of hgc_binding
        args = LaunchArgs(
            ARGS_BYTES,
            pairs.buffer_info()[0],
            len(bindings) // 2,
            address,
            sizes.workspace,
            memory.stream,
            *sizes.symbols.buffer_info(),
            None if state is None else state._address,
        )
        call(self._launch, self._graph, ctypes.byref(args))
        return memory.finish(outputs, sizes.outputs)
