"""The choices that shape a language model's file."""

from dataclasses import dataclass

from ..errors import Error

DTYPES = ("float32", "float16", "bfloat16")
QUANTIZATIONS = ("fp8", "int8", "int4", "int4-symmetric", "mxfp4")
USUAL_CONTEXT = 4096
LEAST_GROUP = 32


@dataclass(frozen=True)
class Settings:
    """`context` is the most tokens that the cache holds: by default the model's own limit, up to
    4096. `dtype` is that of the activations, the cache and unquantised weights: by default the
    checkpoint's. `quantize` names a format for the matrices, and with integers `group_size` weights
    share a scale."""

    context: int | None = None
    dtype: str | None = None
    quantize: str | None = None
    group_size: int = 128

    def __post_init__(self) -> None:
        if self.context is not None and self.context < 2:
            raise Error(f"the context must be at least 2, not {self.context}")
        for value, known in ((self.dtype, DTYPES), (self.quantize, QUANTIZATIONS)):
            if value is not None and value not in known:
                raise Error(f"{value!r} is none of {', '.join(known)}")
        if self.group_size <= 0 or self.group_size % LEAST_GROUP:
            raise Error(f"the group size must be a multiple of {LEAST_GROUP}")
