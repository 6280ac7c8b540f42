"""Drops the attention masks that hgc_export.masks finds plain."""

import functools
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._python_dispatch import _disable_current_modes

from hgc_export.masks import MOST_ELEMENTS, causal_flag

from . import attention  # noqa: F401  (it defines the operators)

# Where each has its mask. The scale and the causal flag follow.
MASK_PLACES = {torch.ops.hgc.attention.default: 3, torch.ops.hgc.attention_backward.default: 2}


def is_known(node: fx.Node) -> bool:
    """Whether it follows from its operands alone."""
    target, example = node.target, node.meta.get("val")
    return (
        isinstance(target, torch._ops.OpOverload)
        and target.namespace in ("aten", "prims")
        and torch.Tag.nondeterministic_seeded not in target.tags
        and not target._schema.is_mutable
        and "empty" not in target.name()
        and isinstance(example, torch.Tensor)
        and all(isinstance(size, int) for size in example.shape)
        and example.numel() <= MOST_ELEMENTS
    )


def value_of(mask: fx.Node) -> torch.Tensor | None:
    """Nothing if it depends on an input."""
    needed, waiting = {mask}, [mask]
    while waiting:
        node = waiting.pop()
        if not is_known(node):
            return None
        waiting += set(node.all_input_nodes) - needed
        needed.update(node.all_input_nodes)
    values: dict[fx.Node, Any] = {}
    for node in sorted(needed):
        args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
        values[node] = node.target(*args, **kwargs)  # type: ignore[operator]
    result: torch.Tensor = values[mask]
    return result


def flag_for(mask: fx.Node, lengths: tuple[int, int]) -> bool | None:
    with unset_fake_temporarily(), _disable_current_modes(), torch._C._DisableAutocast():
        return None if (value := value_of(mask)) is None else causal_flag(value, lengths)


def drop_plain_masks(graph: fx.Graph) -> None:
    flag_of = functools.cache(flag_for)
    for target, place in MASK_PLACES.items():
        for node in graph.find_nodes(op="call_function", target=target):
            args: Any = node.args
            q, k = (args[1] if place == 2 else args)[:2]
            lengths = q.meta["val"].shape[2], k.meta["val"].shape[2]
            if args[place] is None or not all(isinstance(length, int) for length in lengths):
                continue
            if (flag := flag_of(args[place], lengths)) is not None:
                node.update_arg(place, None)
                node.update_arg(place + 2, flag)
    for node in reversed(graph.nodes) if flag_of.cache_info().currsize else ():
        if not node.users and is_known(node):
            graph.erase_node(node)
