"""What a model says of its tensors and symbols."""

from dataclasses import dataclass

from .native import CTensor

# By hgc_type from 1, in numpy's and PyTorch's names.
TYPES = """float64 float32 float16 bfloat16 int64 int32 int8 uint8 int4 bool float8_e4m3fn
    float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu float6_e2m3fn float6_e3m2fn
    float4_e2m1fn bit int16 uint16 uint32 uint64""".split()
# Neither library packs these as hgc does, so they are passed as a vector of their bytes.
PACKED = ("int4", "float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn", "bit")
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Symbol:
    """A dimension that is chosen at each call."""

    name: str
    min: int
    max: int
    typical: int


@dataclass(frozen=True)
class Tensor:
    """An input, an output or a state tensor. `strides` count elements, and `bytes` includes any
    gaps. With symbols, an entry lists the largest sizes, and its `shapes` gives those of a call."""

    name: str
    dtype: str
    shape: Shape
    strides: Shape
    bytes: int
    alignment: int
    uid: int
    role: int

    def has_shape(self, shape: Shape) -> bool:
        """A graph has no tensors of rank 0."""
        return shape == self.shape or (not shape and self.shape == (1,))

    def has_strides(self, strides: Shape) -> bool:
        columns = zip(self.shape, self.strides, strides)
        return 0 in self.shape or all(size == 1 or own == other for size, own, other in columns)


def described(tensor: CTensor, shape: Shape, strides: Shape, size: int) -> Tensor:
    dtype = TYPES[tensor.type - 1]
    if dtype in PACKED:
        dtype, shape, strides = "uint8", (size,), (1,)
    name = tensor.name.decode(errors="replace")
    return Tensor(name, dtype, shape, strides, size, tensor.alignment, tensor.uid, tensor.role)


def largest(tensor: CTensor) -> Tensor:
    shape, strides = (tuple(sizes[: tensor.rank]) for sizes in (tensor.dims, tensor.strides))
    return described(tensor, shape, strides, tensor.bytes)
