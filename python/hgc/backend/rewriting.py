"""Changes to PyTorch's graph that let more of it be one region."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx

from hgc_export.call import operator_name
from hgc_export.operators.pooling import INDEX_IS_PRIVATE

from .masks import drop_plain_masks

aten = torch.ops.aten
STAYS_EAGER = "hgc_stays_eager"  # in a node's notes, for a call that is no loss there


def prepare_joint(joint: fx.Graph) -> None:
    """For the graph of both passes, before PyTorch chooses what the first saves for the second."""
    drop_plain_masks(joint)
    for node in joint.nodes:
        if node.target is aten.detach.default:  # it would save all that lies behind a detach
            node.target = aten.alias.default
        if operator_name(node).endswith("d_with_indices"):
            readers = [user for item in node.users if item.args[1:] == (1,) for user in item.users]
            node.meta[INDEX_IS_PRIVATE] = all("backward" in operator_name(r) for r in readers)


def added(
    graph: fx.Graph, example: Any, target: Callable[..., Any], *args: Any, **kwargs: Any
) -> fx.Node:
    node = graph.call_function(target, args, kwargs)
    node.meta["val"] = example
    return node


def empty_like(graph: fx.Graph, node: fx.Node) -> fx.Node:
    """Reads nothing of `node`, since a dynamic size is worked out from the graph's inputs."""
    example = node.meta["val"]

    def sizes(query: Any, values: Any) -> list[Any]:
        return [
            size if isinstance(size, int) else added(graph, size, query, node, axis)
            for axis, size in enumerate(values)
        ]

    layout = sizes(aten.sym_size.int, example.shape), sizes(aten.sym_stride.int, example.stride())
    options = {"dtype": example.dtype, "device": example.device}
    empty = added(graph, example, aten.empty_strided.default, *layout, **options)
    empty.meta[STAYS_EAGER] = True
    return empty


def draw_mask_beforehand(graph: fx.Graph, node: fx.Node) -> None:
    """PyTorch draws the mask that it would in eager mode, but from no value of the graph, so that
    a region need not end there. Applying a mask is what dropout's gradient does."""
    x: Any = node.args[0]
    probability, trains = node.args[1:]
    if not isinstance(probability, float) or trains is False or not 0 < probability < 1:
        return
    y_example, mask_example = node.meta["val"]
    with graph.inserting_before(node):
        node.update_arg(0, empty_like(graph, x))
    node.meta[STAYS_EAGER] = True
    for item in [user for user in node.users if user.args[1:] == (0,)]:
        with graph.inserting_before(item):
            mask = added(graph, mask_example, operator.getitem, node, 1)
            scale = 1 / (1 - probability)
            y = added(graph, y_example, aten.native_dropout_backward.default, x, mask, scale)
        item.replace_all_uses_with(y)


def rewrite(graph: fx.Graph) -> None:
    drop_plain_masks(graph)
    for node in graph.find_nodes(op="call_function", target=aten.native_dropout.default):
        draw_mask_beforehand(graph, node)
