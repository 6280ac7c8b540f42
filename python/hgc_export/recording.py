"""Records the ATen calls that a function makes on fake tensors, as a graph without mutation."""

import operator
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from .errors import ExportError
from .symbols import SYMBOLIC

aten = torch.ops.aten


def storage_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def layout_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    return list(tensor.shape), list(tensor.stride()), tensor.storage_offset()


def without_mutation(target: Any) -> Any:
    """Such as add.Tensor for add_.Tensor."""
    if target is torch.ops.prims.copy_to.default:
        return aten.copy.default
    name = target._schema.name.removeprefix("aten::")
    plain = name.replace("__i", "__") if name.startswith("__i") else name.removesuffix("_")
    wanted = [argument.name for argument in target._schema.arguments]
    packet = getattr(aten, plain, None) if plain != name else None
    for overload in (getattr(packet, own) for own in packet.overloads()) if packet else ():
        types = [[str(a.type) for a in o._schema.arguments] for o in (overload, target)]
        if [a.name for a in overload._schema.arguments] == wanted and types[0] == types[1]:
            return overload
    raise ExportError(f"its restatement writes in place, by {target}")


class Recording(TorchDispatchMode):
    """A write makes a new value for the tensor that owns the memory, and its views are then taken
    from that again."""

    def __init__(self, module_path: str) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.graph, self.module_path = fx.Graph(), module_path
        self.constants: dict[fx.Node, torch.Tensor] = {}
        self.nodes: dict[int, fx.Node] = {}  # by the identity of the tensor
        self.sharers: dict[int, list[torch.Tensor]] = {}  # by storage; the first is its owner
        self.owners: dict[int, fx.Node] = {}  # the value of each storage

    def note(self, node: fx.Node, value: Any) -> fx.Node:
        # A copy of its description, since a call such as unsqueeze_ changes a tensor's.
        is_fake = isinstance(value, FakeTensor)
        node.meta.update(val=value.detach() if is_fake else value, module=self.module_path)
        if isinstance(value, torch.Tensor):
            self.nodes[id(value)] = node
            self.sharers.setdefault(storage_of(value), []).append(value)
            self.owners.setdefault(storage_of(value), node)
        for index, item in enumerate(value if isinstance(value, list | tuple) else ()):
            self.note(self.graph.call_function(operator.getitem, (node, index)), item)
        return node

    def operand(self, example: Any) -> fx.Node:
        return self.note(self.graph.placeholder("operand"), example)

    def node_of(self, tensor: torch.Tensor) -> fx.Node:
        if id(tensor) in self.nodes:
            return self.nodes[id(tensor)]
        if owner := self.owners.get(storage_of(tensor)):
            return self.note(
                self.call_node(aten.as_strided.default, owner, *layout_of(tensor)), tensor
            )
        if isinstance(tensor, FakeTensor):
            raise ExportError("its restatement reads a tensor of unknown origin")
        self.constants[node := self.operand(tensor)] = tensor
        return node

    def call_node(self, target: Any, *args: Any, **kwargs: Any) -> fx.Node:
        given = pytree.tree_map_only(torch.Tensor, self.node_of, (args, kwargs))
        return self.graph.call_function(
            target, *pytree.tree_map_only(SYMBOLIC, self.operand, given)
        )

    def call(self, target: Any, *args: Any, **kwargs: Any) -> Any:
        result = target(*args, **kwargs)
        has_tensors = any(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(result))
        if has_tensors or target is aten._local_scalar_dense.default:
            self.note(self.call_node(target, *args, **kwargs), result)
        return result

    def write(self, tensor: torch.Tensor, value: torch.Tensor) -> None:
        storage = storage_of(tensor)
        if (owner := self.owners[storage]).op == "placeholder":
            raise ExportError("its restatement writes into an operand")
        whole = new = self.node_of(self.call(aten._to_copy.default, value, dtype=tensor.dtype))
        if str(layout_of(tensor)) != str(layout_of(owner.meta["val"])):
            whole = self.call_node(aten.as_strided_scatter.default, owner, new, *layout_of(tensor))
        whole.meta.update(owner.meta)
        self.owners[storage] = whole
        for sharer in self.sharers[storage]:
            self.nodes.pop(id(sharer), None)
        new.meta["val"], self.nodes[id(tensor)] = tensor.detach(), new

    def __torch_dispatch__(
        self, target: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not target._schema.is_mutable:
            return self.call(target, *args, **kwargs)
        value = self.call(without_mutation(target), *args, **kwargs)
        if torch.Tag.inplace_view in target.tags:
            self.nodes[id(args[0])] = self.node_of(value)
            return target(*args, **kwargs)
        self.write(args[0], value)
        return args[0]
