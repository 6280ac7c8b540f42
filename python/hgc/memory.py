"""The ways in which a call's tensors reach the device. This file has the one that copies."""

import sys
from collections.abc import Hashable
from typing import Any, Protocol

import ml_dtypes  # noqa: F401  (it gives numpy bfloat16 and the 8-bit floats)
import numpy
from numpy.typing import NDArray

from .errors import Error
from .handle import Buffer, Handle
from .native import call, library
from .tensors import Shape, Tensor

Description = tuple[
    Shape, Shape, Hashable
]  # shape, strides, and a type whose text ends in its name
Placed = tuple[Any, int]  # an object that keeps device memory alive, and its address


class Memory(Protocol):
    """Serves one call."""

    stream: int

    def describe(self, value: Any) -> Description: ...

    def place_input(self, value: Any, tensor: Tensor, has_strides: bool) -> Placed: ...

    def place_output(self, tensor: Tensor, given: Any) -> Placed:
        """`given` is the caller's array for it, or None."""

    def place_workspace(self, size: int) -> Placed: ...

    def finish(self, outputs: list[Any], tensors: list[Tensor]) -> list[Any]:
        """After the launch, makes the results from what place_output gave."""


def is_torch(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def as_numpy(value: Any) -> NDArray[Any]:
    """A view of host memory. PyTorch cannot hand over a type that numpy lacks, but its bits."""
    if is_torch(value):
        if value.device.type != "cpu":
            raise Error(f"a tensor is on {value.device}, and another on the host")
        bits = getattr(sys.modules["torch"], f"int{8 * value.element_size()}")
        dtype = str(value.dtype).removeprefix("torch.")
        return numpy.asarray(value.detach().resolve_neg().view(bits).numpy().view(dtype))
    is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, numpy.ndarray)
    return numpy.from_dlpack(value) if is_foreign else numpy.asarray(value)


def as_torch(array: NDArray[Any]) -> Any:
    torch = sys.modules["torch"]
    bits = torch.from_numpy(array.view(f"int{8 * array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def laid_out(tensor: Tensor) -> tuple[NDArray[Any], NDArray[Any]]:
    """Zeroed host bytes, and the tensor that lies in them."""
    data, dtype = numpy.zeros(tensor.bytes, numpy.uint8), numpy.dtype(tensor.dtype)
    strides = [stride * dtype.itemsize for stride in tensor.strides]
    return data, numpy.ndarray(tensor.shape, dtype, data, strides=strides)


def upload(handle: Handle, address: int, tensor: Tensor, value: Any) -> None:
    data, view = laid_out(tensor)
    view[...] = as_numpy(value)
    if tensor.bytes:
        call(library().hgc_copy_to_device, handle.graph, address, data.ctypes.data, tensor.bytes)


def download(handle: Handle, address: int, tensor: Tensor) -> NDArray[Any]:
    data, view = laid_out(tensor)
    if tensor.bytes:
        call(library().hgc_copy_to_host, handle.graph, data.ctypes.data, address, tensor.bytes)
    return view


class HostMemory:
    """Copies arrays to the device and back, and waits."""

    stream = 0

    def __init__(self, handle: Handle, gives_torch: bool) -> None:
        self.handle, self.gives_torch = handle, gives_torch
        handle.wait()  # for earlier calls on other streams, which may share its state

    def describe(self, value: Any) -> Description:
        array = as_numpy(value)
        return array.shape, (), array.dtype.name

    def place_input(self, value: Any, tensor: Tensor, has_strides: bool) -> Placed:
        buffer = Buffer(self.handle, tensor.bytes)
        upload(self.handle, buffer.address, tensor, value)
        return buffer, buffer.address

    def place_output(self, tensor: Tensor, given: Any) -> Placed:
        if given is not None and not (is_torch(given) or isinstance(given, numpy.ndarray)):
            raise Error(f'`out` must have a numpy array for "{tensor.name}"')
        buffer = Buffer(self.handle, tensor.bytes)
        return (buffer, given), buffer.address

    def place_workspace(self, size: int) -> Placed:
        buffer = Buffer(self.handle, size)
        return buffer, buffer.address

    def finish(self, outputs: list[Any], tensors: list[Tensor]) -> list[Any]:
        self.handle.check_faults()
        results = []
        for (buffer, given), tensor in zip(outputs, tensors):
            array = download(self.handle, buffer.address, tensor)
            if given is not None:
                as_numpy(given)[...] = array.reshape(given.shape)
            results.append(
                given if given is not None else as_torch(array) if self.gives_torch else array
            )
        return results
