"""PyTorch's tensors, used where they lie and on PyTorch's current stream.

Asking a tensor for its address is several times quicker than its `__dlpack__`, and PyTorch's
allocator needs no call to the driver. This is imported only once a call has such a tensor.
"""

import functools
from typing import Any

import torch

from .errors import Error
from .handle import Handle
from .memory import Description, Placed
from .native import WORKSPACE_ALIGNMENT
from .tensors import Tensor


def device_of(handle: Handle) -> torch.device:
    return torch.device("cpu") if handle.is_simulated else torch.device("cuda", handle.ordinal)


class TorchMemory:
    """Keeps nothing of a call, so one serves them all."""

    def __init__(self, handle: Handle) -> None:
        self.handle, self.device = handle, device_of(handle)
        if not handle.is_simulated:
            handle.waits["torch"] = functools.partial(torch.cuda.synchronize, self.device)

    @property
    def stream(self) -> int:
        if self.handle.is_simulated:
            return 0
        return torch._C._cuda_getCurrentRawStream(self.handle.ordinal)

    def describe(self, value: Any) -> Description:
        if not isinstance(value, torch.Tensor) or value.device != self.device:
            found = getattr(value, "device", type(value).__name__)
            raise Error(f"the tensors must all be PyTorch's, on {self.device}; found {found}")
        return value.shape, value.stride(), value.dtype

    def place_input(self, value: Any, tensor: Tensor, has_strides: bool) -> Placed:
        address = value.data_ptr()
        if has_strides and not address % tensor.alignment and not value.is_neg():
            return value, address
        copy, address = self.place_output(tensor, None)
        return copy.copy_(value.detach()), address

    def place_output(self, tensor: Tensor, given: Any) -> Placed:
        if given is None:
            dtype = getattr(torch, tensor.dtype)
            given = torch.empty_strided(
                tensor.shape, tensor.strides, dtype=dtype, device=self.device
            )
        elif not tensor.has_strides(given.stride()):
            raise Error(f'"{tensor.name}" needs the strides {tensor.strides}, not {given.stride()}')
        return given, given.data_ptr()

    def place_workspace(self, size: int) -> Placed:
        memory = torch.empty(size + WORKSPACE_ALIGNMENT, dtype=torch.uint8, device=self.device)
        return memory, -(-memory.data_ptr() // WORKSPACE_ALIGNMENT) * WORKSPACE_ALIGNMENT

    def finish(self, outputs: list[Any], tensors: list[Tensor]) -> list[Any]:
        if self.handle.is_simulated:
            self.handle.check_faults()  # which also runs the kernels
        return outputs
