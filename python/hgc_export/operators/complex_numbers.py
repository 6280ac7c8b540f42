"""Complex tensors, as far as rope needs them: made, moved, multiplied and taken apart."""

from typing import Any

from ..call import TRANSLATORS, Call, operator_name
from ..errors import ExportError
from ..graph import Complex, Tensor
from . import indexing, movement, pointwise

MOVE_EACH_PART = (
    movement.reshape,
    movement.permute,
    movement.transpose,
    movement.expand,
    indexing.slice_,
    indexing.select,
    indexing.index,
    pointwise.cast,
)


def translate_complex(call: Call, x: Any, *rest: Any) -> Tensor | Complex:
    """A call with a complex operand or result."""
    name, translator = operator_name(call.node), TRANSLATORS.get(operator_name(call.node))
    if name == "view_as_complex":
        return Complex(*(indexing.select(call, x, -1, part) for part in (0, 1)))
    if name == "view_as_real":
        return movement.stack(call, [x.real, x.imaginary], -1)
    if name == "polar":
        return Complex(*(call.pointwise("mul", x, call.step(f, *rest)) for f in ("cos", "sin")))
    if isinstance(x, Complex) and call.example().is_complex():
        if translator in MOVE_EACH_PART:
            parts: Any = [translator(call, part, *rest) for part in (x.real, x.imaginary)]
            return Complex(*parts)
        if name == "mul" and isinstance(y := rest[0], Complex) and x.real.dtype == y.real.dtype:
            rr, ri, ir, ii = (
                call.pointwise("mul", a, b)
                for a in (x.real, x.imaginary)
                for b in (y.real, y.imaginary)
            )
            return Complex(call.pointwise("sub", rr, ii), call.pointwise("add", ri, ir))
    raise ExportError("complex tensors can only be moved, and multiplied by each other")
