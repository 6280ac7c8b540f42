"""The compiler and the libraries that come with the package, and hgc.h as ctypes sees it."""

import ctypes
import functools
import os
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from .errors import LoaderError, ToolchainError

MAX_RANK = 16
WORKSPACE_ALIGNMENT = 256
INPUT, OUTPUT, SCALAR = 1, 2, 3
STATUSES = """OK BAD_ARGUMENT IO_ERROR BAD_FILE UNSUPPORTED NO_DRIVER NO_DEVICE WRONG_ARCH
    WRONG_DEVICE BAD_BINDING BAD_WORKSPACE BAD_SYMBOL OUT_OF_MEMORY DEVICE_ERROR BAD_INDEX BAD_STATE
    BAD_WEIGHTS""".split()
Message = ctypes.c_char * 512


class CTensor(ctypes.Structure):
    _fields_ = (
        ("uid", c_int64),
        ("name", c_char_p),
        ("role", c_int),
        ("type", c_int),
        ("alignment", c_size_t),
        ("bytes", c_size_t),
        ("rank", c_size_t),
        ("dims", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
    )


class CSymbol(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("min", c_int64), ("max", c_int64), ("typical", c_int64))


class CShape(ctypes.Structure):
    _fields_ = (
        ("bytes", c_size_t),
        ("rank", c_size_t),
        ("dims", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
    )


class LaunchArgs(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("bindings", c_void_p),
        ("binding_count", c_size_t),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("stream", c_void_p),
        ("symbols", c_void_p),
        ("symbol_count", c_size_t),
        ("state", c_void_p),
    )


class LoadArgs(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("path", c_char_p),
        ("data", c_void_p),
        ("size", c_size_t),
        ("weights_path", c_char_p),
        ("weights_memory", c_void_p),
        ("weights_bytes", c_size_t),
    )


# The result and then the parameters, without the `why` that ends those whose result is a status.
STATUS, P = object(), c_void_p
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "load": (STATUS, P, P),
    "replace_weights": (STATUS, P, c_char_p),
    "unload": (None, P),
    "arch": (c_char_p, P),
    "entry_count": (c_size_t, P),
    "entry_at": (P, P, c_size_t),
    "entry_name": (c_char_p, P),
    "tensor_count": (c_size_t, P),
    "tensor_at": (POINTER(CTensor), P, c_size_t),
    "symbol_count": (c_size_t, P),
    "symbol_at": (POINTER(CSymbol), P, c_size_t),
    "workspace_size_at": (STATUS, P, P, c_size_t, P),
    "tensor_shape": (STATUS, P, c_int64, P, c_size_t, P),
    "launch": (STATUS, P, P),
    "check_faults": (STATUS, P, P),
    "state_create": (STATUS, P, P),
    "state_reset": (STATUS, P, P),
    "state_free": (None, P),
    "state_tensor_count": (c_size_t, P),
    "state_tensor_at": (POINTER(CTensor), P, c_size_t),
    "state_memory": (P, P, c_size_t),
    "device_alloc": (STATUS, P, c_size_t, P),
    "device_free": (None, P, P),
    "copy_to_device": (STATUS, P, P, P, c_size_t),
    "copy_to_host": (STATUS, P, P, P, c_size_t),
}


def path_of(name: str) -> Path:
    """In $HGC_BUILD if that is set; else in the package, or in the checkout that it is part of."""
    package = Path(__file__).resolve().parent
    chosen = os.environ.get("HGC_BUILD")
    folders = [Path(chosen)] if chosen else [package / "bin", package.parents[1] / "build"]
    for folder in folders:
        if (folder / name).is_file():
            return (folder / name).absolute()
    places = " or ".join(map(str, folders))
    raise ToolchainError(f"there is no {name} in {places}: install hgc with pip, or run make")


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(path_of("libhgc.so")))
    for name, (result, *parameters) in FUNCTIONS.items():
        function = getattr(loaded, f"hgc_{name}")
        function.restype = c_int if result is STATUS else result
        function.argtypes = [*parameters, P] if result is STATUS else parameters
    return loaded


def call(function: Any, *arguments: object) -> None:
    """For a function that returns a status."""
    why = Message()
    if status := function(*arguments, why):
        name = f"HGC_{STATUSES[status]}" if status < len(STATUSES) else str(status)
        raise LoaderError(why.value.decode(errors="replace"), name)
