"""Norms and grouped attention that a module spells out in smaller operators."""

from typing import Any

from torch import fx

from .call import Call, operator_name
from .graph import Tensor


def arguments_of(node: object, *names: str) -> tuple[Any, ...]:
    """The arguments of a call to one of these operators; none for any other node."""
    return node.args if isinstance(node, fx.Node) and operator_name(node) in names else ()


def past_copies(node: object) -> object:
    """What `node` is a copy of, or a conversion between floating-point types."""
    while arguments := arguments_of(node, "clone", "contiguous", "_to_copy", "to", "type_as"):
        if not arguments[0].meta["val"].is_floating_point():
            break
        node = arguments[0]
    return node


def both_ways(node: object, name: str) -> list[tuple[Any, Any]]:
    """The operands of a commutative operator, in either order."""
    pair = arguments_of(past_copies(node), name)
    return [(pair[0], pair[1]), (pair[1], pair[0])] if len(pair) == 2 else []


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


def before_repeating_heads(call: Call, node: object) -> Tensor:
    """K or V before each of its heads was repeated for a group of query heads, if it was."""
    assert isinstance(node, fx.Node)
    tensor: Tensor = call.values[node]
    repeats = arguments_of(node, "repeat_interleave")
    if repeats and isinstance(repeats[1], int) and (*repeats, node.kwargs.get("dim"))[2] in (1, -3):
        tensor = call.values[repeats[0]]
    for merged in arguments_of(node, "view", "reshape", "_unsafe_view")[:1]:
        for narrow in arguments_of(past_copies(merged), "expand")[:1]:
            while arguments_of(narrow, "slice", "alias") and (
                call.values[narrow] is call.values[narrow.args[0]]
            ):
                narrow = narrow.args[0]
            source, axis = arguments_of(narrow, "unsqueeze") or (None, None)
            original = call.values.get(source)
            if (
                axis == 2
                and isinstance(original, Tensor)
                and original.dtype == tensor.dtype
                and original.dims[:1] + original.dims[2:] == tensor.dims[:1] + tensor.dims[2:]
            ):
                return original
    return tensor
