"""Arrays of any library, used where they lie through DLPack."""

import ctypes
import functools
import math
import struct
import threading
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

from numpy.typing import NDArray

from .errors import Error
from .handle import Buffer, Handle
from .memory import Description, Placed, download
from .tensors import Shape, Tensor

CPU, CUDA, ROCM = 1, 2, 10
CUDA_DEFAULT_STREAM = 1  # DLPack's number for it
CAPSULE_NAME = b"dltensor"
TYPE_CODES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "bool": (6, 8),
    "float8_e4m3fn": (10, 8),
    "float8_e4m3fnuz": (11, 8),
    "float8_e5m2": (12, 8),
    "float8_e5m2fnuz": (13, 8),
    "float8_e8m0fnu": (14, 8),
}
TYPE_NAMES = {code: name for name, code in TYPE_CODES.items()}
Callback = ctypes.CFUNCTYPE(None, c_void_p)


class ManagedTensor(ctypes.Structure):
    """DLManagedTensor, with its inner structures spelt out."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("context", c_void_p),
        ("deleter", Callback),
    )


def python_function(name: str, *types: Any) -> Any:
    return ctypes.PYFUNCTYPE(*types)((name, ctypes.pythonapi))


new_capsule = python_function("PyCapsule_New", ctypes.py_object, c_void_p, c_char_p, Callback)
# These take the capsule's address, since one that is being destroyed must get no new reference.
capsule_pointer = python_function("PyCapsule_GetPointer", c_void_p, c_void_p, c_char_p)
is_capsule_named = python_function("PyCapsule_IsValid", ctypes.c_int, c_void_p, c_char_p)
read = python_function("PyBytes_FromStringAndSize", ctypes.py_object, c_void_p, ctypes.c_ssize_t)
HEADER = struct.Struct("QiiiBB2xQQQ")  # the start of a ManagedTensor
LENT: dict[int, object] = {}  # by a ManagedTensor's address, what must outlive its borrower


@Callback  # type: ignore[untyped-decorator]
def take_back(address: int, lent: dict[int, object] = LENT) -> None:
    lent.pop(address)


@Callback  # type: ignore[untyped-decorator]
def drop_capsule(capsule: int) -> None:
    if is_capsule_named(capsule, CAPSULE_NAME):  # a consumer would have renamed it
        take_back(capsule_pointer(capsule, CAPSULE_NAME))


def device_of(handle: Handle) -> tuple[int, int]:
    if handle.is_simulated:
        return CPU, 0
    return ROCM if handle.arch.startswith("gfx") else CUDA, handle.ordinal


def dlpack_stream(handle: Handle, stream: int) -> int | None:
    kind, _ = device_of(handle)
    return None if kind == CPU else stream or (CUDA_DEFAULT_STREAM if kind == CUDA else 0)


class DeviceArray:
    """An output in device memory. Any library's `from_dlpack` takes it without a copy."""

    def __init__(self, handle: Handle, tensor: Tensor, stream: int) -> None:
        self.shape, self.dtype = tensor.shape, tensor.dtype
        self._buffer, self._tensor, self._stream = Buffer(handle, tensor.bytes), tensor, stream

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        self._buffer.handle.check_faults(self._stream)
        return download(self._buffer.handle, self._buffer.address, self._tensor)

    def __dlpack_device__(self) -> tuple[int, int]:
        return device_of(self._buffer.handle)

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        handle, device, rank = self._buffer.handle, self.__dlpack_device__(), len(self.shape)
        if options.get("copy") or options.get("dl_device") not in (None, device):
            raise BufferError("a DeviceArray is lent where it lies; its numpy() makes a copy")
        if stream not in (-1, dlpack_stream(handle, self._stream)):
            handle.check_faults(self._stream)
        sizes = [(c_int64 * rank)(*values) for values in (self.shape, self._tensor.strides)]
        code = TYPE_CODES[self.dtype]
        managed = ManagedTensor(
            self._buffer.address, *device, rank, *code, 1, *sizes, 0, None, take_back
        )
        LENT[ctypes.addressof(managed)] = managed, self
        return new_capsule(ctypes.addressof(managed), CAPSULE_NAME, drop_capsule)


class Workspaces(threading.local):
    """A thread's workspace for each stream. Allocating one at each call would wait for the GPU."""

    def __init__(self) -> None:
        self.by_stream: dict[int, Buffer] = {}


@functools.lru_cache(1024)
def described(dims: bytes, strides: bytes | None, code: int, bits: int) -> Description:
    shape = tuple(memoryview(dims).cast("q"))
    packed = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    given = packed if strides is None else memoryview(strides).cast("q")
    return shape, tuple(given), TYPE_NAMES.get((code, bits), "of an unknown type")


class DlpackMemory:
    def __init__(self, handle: Handle, stream: int, workspaces: Workspaces) -> None:
        self.handle, self.stream, self.workspaces = handle, stream, workspaces.by_stream
        self.device = device_of(handle)
        self.lender_stream = dlpack_stream(handle, stream)
        self.borrowed: dict[int, Placed] = {}  # capsules, by their arrays' identities
        self.strides: Shape = ()  # of the array that was described last

    def describe(self, value: Any) -> Description:
        try:
            capsule = value.__dlpack__(stream=self.lender_stream)
        except (AttributeError, BufferError, RuntimeError, ValueError) as error:
            raise Error(f"cannot borrow a {type(value).__name__} for the GPU: {error}") from error
        # Reading a Structure's members one by one would take most of a call's time.
        header = read(capsule_pointer(id(capsule), CAPSULE_NAME), HEADER.size)
        data, kind, number, rank, code, bits, shape, strides, offset = HEADER.unpack(header)
        if (kind, number) != self.device:
            raise Error(f"the arrays must all be on the model's device; a {type(value)} is not")
        self.borrowed[id(value)] = capsule, data + offset
        sizes = read(shape, 8 * rank), read(strides, 8 * rank) if strides else None
        description = described(*sizes, code, bits)
        self.strides = description[1]
        return description

    def place_input(self, value: Any, tensor: Tensor, has_strides: bool) -> Placed:
        if not has_strides:
            raise Error(f'"{tensor.name}" needs the strides {tensor.strides}')
        return self.borrowed[id(value)]

    def place_output(self, tensor: Tensor, given: Any) -> Placed:
        if given is None:
            array = DeviceArray(self.handle, tensor, self.stream)
            return array, array._buffer.address
        has_strides = tensor.has_strides(self.strides)  # the entry has just checked it
        return given, self.place_input(given, tensor, has_strides)[1]

    def place_workspace(self, size: int) -> Placed:
        buffer = self.workspaces.get(self.stream)
        if not buffer or buffer.size < size:
            buffer = self.workspaces[self.stream] = Buffer(self.handle, size)
        return buffer, buffer.address

    def finish(self, outputs: list[Any], tensors: list[Tensor]) -> list[Any]:
        if self.handle.is_simulated:
            self.handle.check_faults(self.stream)  # which also runs the kernels
        return outputs
