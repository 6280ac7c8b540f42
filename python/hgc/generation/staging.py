"""The weights of a traced model: stand-ins for them, and the files that the compiler reads.

A weight that the checkpoint has as it is needed stays there. The others are made a piece at a time
and written to one more file, so that a model never has to fit in memory.
"""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from ..errors import Error
from .checkpoint import Stored
from .formats import Parts

PIECE_ELEMENTS = 1 << 19
FLOATS = {torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}
FILE_TYPES = FLOATS | {
    torch.float64: "F64",
    torch.float8_e4m3fn: "F8_E4M3",
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}
# How a file holds the types that the exporter does not have.
NARROW_TYPES = {
    "int8": torch.int8,
    "int4": torch.uint8,
    "fp4_e2m1": torch.uint8,
    "fp8_e8m0": torch.uint8,
    "fp8_e4m3": torch.float8_e4m3fn,
}


@dataclass
class Weight:
    """`type` is PyTorch's, or hgc's name for a narrow one."""

    key: str
    shape: Sequence[int]
    type: torch.dtype | str
    is_used: bool = False  # by some entry

    @property
    def stored_type(self) -> torch.dtype:
        return NARROW_TYPES[self.type] if isinstance(self.type, str) else self.type


Pieces = Callable[[], Iterable[Parts]]  # each has the next elements of each of some weights


def row_pieces(tensor: torch.Tensor, elements: int = PIECE_ELEMENTS) -> Sequence[torch.Tensor]:
    rows = max(1, elements // math.prod(tensor.shape[1:]))
    return [*torch.atleast_1d(tensor).split(rows)]


class Weights:
    def __init__(self) -> None:
        self.stand_ins: dict[str, nn.Parameter] = {}  # by key
        self.weights: dict[int, Weight] = {}  # by the identity of its stand-in
        self.jobs: list[tuple[Sequence[Weight], Pieces]] = []
        self.shards: set[Path] = set()

    def stand_in(self, weight: Weight) -> nn.Parameter:
        """It has the weight's shape, and takes no memory."""
        dtype = torch.int8 if isinstance(weight.type, str) else weight.type
        tensor = nn.Parameter(torch.zeros((), dtype=dtype).expand(tuple(weight.shape)), False)
        self.stand_ins[weight.key], self.weights[id(tensor)] = tensor, weight
        return tensor

    def made(self, weights: Sequence[Weight], pieces: Pieces) -> list[nn.Parameter]:
        """Their keys get a prefix, which keeps them apart from the checkpoint's."""
        for weight in weights:
            weight.key = f"hgc.{weight.key}"
        if weights[0].key not in self.stand_ins:
            self.jobs.append((weights, pieces))
            return [self.stand_in(weight) for weight in weights]
        return [self.stand_ins[weight.key] for weight in weights]

    def given(self, name: str, data: torch.Tensor) -> nn.Parameter:
        """Equal values under one name are stored once."""
        weight = Weight(name, data.shape, data.dtype)
        digest = hashlib.sha256(repr(weight).encode() + bytes_of(data.detach(), weight))
        weight.key += f".{digest.hexdigest()[:16]}"
        return self.made([weight], lambda: [(data.detach(),)])[0]

    def taken(self, stored: Stored, dtype: torch.dtype) -> nn.Parameter:
        weight = Weight(stored.key, stored.shape, dtype)
        if dtype.is_floating_point and stored.dtype not in (*FLOATS.values(), "F64"):
            raise Error(f"{stored.key} in {stored.path} is {stored.dtype}; need 16 bits or more")
        is_widened = dtype == torch.float32 and stored.dtype in FLOATS.values()
        if stored.dtype != FILE_TYPES[dtype] and not is_widened:
            return self.made([weight], lambda: ((rows,) for rows in row_pieces(stored.read())))[0]
        self.shards.add(stored.path)
        return self.stand_ins[weight.key] if weight.key in self.stand_ins else self.stand_in(weight)

    def write(self, path: Path) -> Iterator[float]:
        """Yields the share that is done. The safetensors library cannot write in pieces."""
        header, places, size = {}, {}, 0
        jobs = [(some, pieces) for some, pieces in self.jobs if some[0].is_used]
        weights = [weight for some, _ in jobs for weight in some]
        for weight in sorted(weights, key=lambda w: -w.stored_type.itemsize):  # so each is aligned
            places[weight.key] = size
            size += math.prod(weight.shape) * weight.stored_type.itemsize
            header[weight.key] = {
                "dtype": FILE_TYPES[weight.stored_type],
                "shape": [*weight.shape],
                "data_offsets": [places[weight.key], size],
            }
        text, done = json.dumps(header).encode(), 0
        text += b" " * (-len(text) % 8)
        with path.open("wb") as file:
            start = file.write(len(text).to_bytes(8, "little") + text)
            for some, pieces in jobs:
                for parts in pieces():
                    for weight, part in zip(some, parts):
                        file.seek(start + places[weight.key])
                        written = file.write(bytes_of(part, weight))
                        places[weight.key] += written
                        done += written
                yield done / max(size, 1)


def bytes_of(part: torch.Tensor, weight: Weight) -> memoryview:
    data = part.to(weight.stored_type)
    if data.dtype == torch.float16 != part.dtype and (data.isinf() & part.isfinite()).any():
        raise Error(f"{weight.key.removeprefix('hgc.')} has a value too large for float16")
    return data.contiguous().view(-1).view(torch.uint8).cpu().numpy().data
