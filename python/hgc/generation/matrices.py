"""The matrices of a model's products, from the checkpoint into the format that the file holds."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import nn

from ..errors import Error
from . import operators
from .checkpoint import Checkpoint, Stored
from .formats import Format, Parts, format_of
from .packed import PackedMatrix
from .settings import Settings
from .staging import FLOATS, PIECE_ELEMENTS, Weight, Weights, row_pieces

GPU_PIECE_ELEMENTS = 1 << 25


@dataclass
class PlainMatrix:
    """`view` finds it, as [N, K], in the stored tensor."""

    stored: Stored
    view: Callable[[torch.Tensor], torch.Tensor]

    def __post_init__(self) -> None:
        if self.stored.dtype not in (*FLOATS.values(), "F64"):
            raise Error(f"{self.stored.key} is {self.stored.dtype}; need 16 bits or more")

    def pieces(self, elements: int = PIECE_ELEMENTS) -> Sequence[torch.Tensor]:
        return row_pieces(self.view(self.stored.read()), elements)


Source = PlainMatrix | PackedMatrix


class Matrix(nn.Module):
    """[N, K], or for experts [E, N, K]. With `order`, column k belongs to input order[k]."""

    def __init__(
        self, parts: Sequence[nn.Parameter], dtype: torch.dtype, order: nn.Parameter | None = None
    ) -> None:
        super().__init__()
        self.parts, self.dtype, self.order = nn.ParameterList(parts), dtype, order

    def forward(self) -> torch.Tensor:
        codes, scales, zeros = [*self.parts, None, None][:3]
        if scales is None:
            return cast(torch.Tensor, codes)
        values: torch.Tensor = operators.dequantize(codes, scales, zeros, self.dtype)
        return values.flatten(-2)


@dataclass
class Matrices:
    """Makes a model's matrices."""

    checkpoint: Checkpoint
    weights: Weights
    settings: Settings
    dtype: torch.dtype
    unquantized: int = 0  # how many have rows that no group divides

    def source(self, key: str, rows: int, width: int, is_transposed: bool = False) -> Source:
        if key not in self.checkpoint.tensors:
            return PackedMatrix(self.checkpoint, key.removesuffix(".weight"), rows, width)
        if is_transposed:
            return PlainMatrix(self.checkpoint.need(key, width, rows), torch.t)
        return PlainMatrix(self.checkpoint.need(key, rows, width), lambda whole: whole)

    def matrix(
        self, name: str, shape: Sequence[int], sources: Sequence[Source], is_head: bool = False
    ) -> Matrix:
        """There is a source for each expert, or else one."""
        plain = [source for source in sources if isinstance(source, PlainMatrix)]
        if not plain:
            return self.unpacked(name, shape, [s for s in sources if isinstance(s, PackedMatrix)])
        if len(plain) < len(sources):
            raise Error(f"only some experts of {name} are quantised")
        if self.settings.quantize:
            form = format_of(self.settings.quantize, is_head)
            if group := form.group_size(shape[-1], self.settings.group_size):
                return self.quantized(name, shape, plain, form, group)
            self.unquantized += 1
        weight = Weight(name, shape, self.dtype)
        made = self.weights.made([weight], lambda: ((p,) for s in plain for p in s.pieces()))
        return Matrix(made, self.dtype)

    def quantized(
        self,
        name: str,
        shape: Sequence[int],
        sources: Sequence[PlainMatrix],
        form: Format,
        group: int,
    ) -> Matrix:
        def pieces() -> Iterator[Parts]:
            on_gpu = torch.cuda.is_initialized()
            for source in sources:
                for rows in source.pieces(GPU_PIECE_ELEMENTS if on_gpu else PIECE_ELEMENTS):
                    groups = (rows.cuda() if on_gpu else rows).float().unflatten(1, (-1, group))
                    if not groups.sum().isfinite():
                        raise Error(f"{source.stored.key} is not finite, so it cannot be quantised")
                    yield form.quantize(groups.contiguous(), self.dtype)

        parts = parts_of(name, shape, group, form.codes, form.scales or self.dtype)
        return Matrix(self.weights.made(parts[: 2 + form.has_zeros], pieces), self.dtype)

    def unpacked(self, name: str, shape: Sequence[int], sources: Sequence[PackedMatrix]) -> Matrix:
        if len({source.bits for source in sources}) > 1:
            raise Error(f"the experts of {name} differ in their bits")
        group = math.gcd(*(source.group_size for source in sources))
        scales = next((t for t, n in FLOATS.items() if n == sources[0].scales.dtype), torch.float32)
        parts = parts_of(name, shape, group, "int8" if sources[0].bits == 8 else "int4", scales)
        parts = parts[: 2 + any(source.has_zeros for source in sources)]
        order = None
        if any(source.is_reordered for source in sources):
            # Q, K and V have one order. Under one name it is applied once, and they can merge.
            orders = torch.stack([source.order for source in sources]).int().view(*shape[:-2], -1)
            order = self.weights.given("order", orders)
        made = self.weights.made(parts, lambda: (source.parts(group) for source in sources))
        return Matrix(made, self.dtype, order)


def parts_of(
    name: str, shape: Sequence[int], group: int, codes: str, scales: torch.dtype | str
) -> list[Weight]:
    groups = [*shape[:-1], shape[-1] // group]
    return [
        Weight(f"{name}.codes", [*groups, group], codes),
        Weight(f"{name}.scales", [*groups, 1], scales),
        Weight(f"{name}.zeros", [*groups, 1], codes),
    ]
