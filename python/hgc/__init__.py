"""Compiles tensor graphs for GPUs, and runs them. See docs/python.md.

Only `compare` and the package `hgc.backend` need PyTorch.
"""

from .comparing import Comparison, compare
from .compiling import compile
from .dlpack import DeviceArray
from .entry import Entry
from .errors import CompileError, CompileWarning, Error, LoaderError, ToolchainError
from .model import Model, load
from .state import State
from .tensors import Symbol, Tensor

__all__ = [
    "Comparison",
    "CompileError",
    "CompileWarning",
    "DeviceArray",
    "Entry",
    "Error",
    "LoaderError",
    "Model",
    "State",
    "Symbol",
    "Tensor",
    "ToolchainError",
    "compare",
    "compile",
    "load",
]
