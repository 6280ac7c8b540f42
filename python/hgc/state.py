"""State: device memory that lasts between calls, such as a KV cache."""

import ctypes
from collections.abc import Iterator, Mapping
from typing import Any

from numpy.typing import NDArray

from .errors import Error
from .handle import Handle, release_with
from .memory import as_numpy, download, upload
from .native import call, library
from .tensors import Tensor, largest


def state_tensors(handle: Handle) -> list[Tensor]:
    count = library().hgc_state_tensor_count(handle.graph)
    return [largest(library().hgc_state_tensor_at(handle.graph, i)[0]) for i in range(count)]


def free(handle: Handle, address: int) -> None:
    handle.wait()
    library().hgc_state_free(address)


class State(Mapping[str, NDArray[Any]]):
    """One copy of a model's state tensors, for one sequence of calls at a time.

    `state[name]` is a copy on the host, and assigning to it sets the tensor.
    """

    def __init__(self, handle: Handle) -> None:
        made = ctypes.c_void_p()
        call(library().hgc_state_create, handle.graph, ctypes.byref(made))
        self._handle, self._address = handle, made.value or 0
        release_with(self, free, handle, self._address)
        self._tensors = {
            tensor.name: (library().hgc_state_memory(self._address, index), tensor)
            for index, tensor in enumerate(state_tensors(handle))
        }

    def reset(self) -> None:
        """Returns to the initial values, after the calls so far."""
        self._handle.wait()
        call(library().hgc_state_reset, self._address, None)
        self._handle.check_faults()

    def __getitem__(self, name: str) -> NDArray[Any]:
        self._handle.wait()
        return download(self._handle, *self._tensors[name])

    def __setitem__(self, name: str, value: Any) -> None:
        (address, tensor), array = self._tensors[name], as_numpy(value)
        if not tensor.has_shape(array.shape) or array.dtype.name != tensor.dtype:
            need = f"{tensor.dtype} {list(tensor.shape)}"
            raise Error(f'"{name}" is {array.dtype} {list(array.shape)}; need {need}')
        self._handle.wait()
        upload(self._handle, address, tensor, array)

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)
