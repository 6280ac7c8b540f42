"""Recognising what a module spells out in smaller operators, such as an RMS norm."""

from typing import Any

from torch import fx

from .call import Call, operator_name
from .graph import Tensor


def arguments_of(node: object, *names: str) -> tuple[Any, ...]:
    """The arguments of a call to one of these operators; none for any other node."""
    return node.args if isinstance(node, fx.Node) and operator_name(node) in names else ()


def past_copies(node: object) -> object:
    """What `node` is a copy of, or a conversion between floating-point types."""
    while arguments := arguments_of(
        node, "clone", "contiguous", "_to_copy", "to", "type_as", "dropout"
    ):
        types = [n.meta["val"].dtype for n in (node, arguments[0]) if isinstance(n, fx.Node)]
        if not all(dtype.is_floating_point for dtype in types):
            break
        node = arguments[0]
    return node


def both_ways(node: object, name: str) -> list[tuple[Any, Any]]:
    """The operands of a commutative operator, in either order."""
    node = past_copies(node)
    pair = arguments_of(node, name)
    is_plain = len(pair) == 2 and not getattr(node, "kwargs", None)  # such as add's alpha
    return [(pair[0], pair[1]), (pair[1], pair[0])] if is_plain else []


def epsilon_of(factor: object, x: fx.Node) -> float | None:
    """If `factor` is rsqrt(mean(x*x over the last dim) + epsilon), that epsilon."""
    for total in arguments_of(past_copies(factor), "rsqrt"):
        for mean, epsilon in both_ways(total, "add"):
            square, axes, keeps = (*arguments_of(mean, "mean"), None, None, None)[:3]
            operands = [past_copies(a) for a in arguments_of(square, "pow", "mul", "square")]
            is_square = operands in ([x], [x, x]) or (
                operands == [x, 2] and operator_name(square) == "pow"
            )
            last = axes in ([-1], [x.meta["val"].dim() - 1])
            if is_square and last and keeps and isinstance(epsilon, float):
                return epsilon
    return None


def rms_norm_of(call: Call) -> Tensor | None:
    """weight * (x * rsqrt(mean(x*x) + epsilon)) as one node, if this product is that."""
    for weight, normalised in both_ways(call.node, "mul"):
        for operand, factor in both_ways(normalised, "mul"):
            source = past_copies(operand)
            if not isinstance(source, fx.Node) or not isinstance(weight, fx.Node):
                continue
            x, scale, epsilon = call.values[source], call.values[weight], epsilon_of(factor, source)
            if epsilon is not None and isinstance(scale, Tensor) and scale.dims == x.dims[-1:]:
                return call.emit("rmsnorm", "y", x=x, scale=scale, epsilon=epsilon, axes=[-1])
    return None
