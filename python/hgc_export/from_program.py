"""Exports a program that torch.export has made already."""

from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from .errors import ExportError
from .exporting import Exported, export
from .sizes import Range, Size, as_size
from .symbols import Symbols


class FlatProgram(torch.nn.Module):
    """Takes the tensors among the program's arguments in order. The others are the example's."""

    def __init__(self, program: ExportedProgram) -> None:
        super().__init__()
        leaves, tree = pytree.tree_flatten(program.example_inputs)
        self.program = program.module()
        self.arguments = lambda tensors: pytree.tree_unflatten(
            [next(tensors) if torch.is_tensor(leaf) else leaf for leaf in leaves], tree
        )

    def forward(self, *tensors: torch.Tensor) -> Any:
        args, kwargs = self.arguments(iter(tensors))  # type: ignore[no-untyped-call]
        return self.program(*args, **kwargs)


def export_program(program: ExportedProgram) -> Exported:
    """Its inputs keep their names. A dynamic size is named after the first axis that has it, as in
    "x_0", and needs a greatest value."""
    if not program.example_inputs:
        raise ExportError("the program has no example inputs")
    names = program.graph_signature.user_inputs
    nodes = [node for node in program.graph.find_nodes(op="placeholder") if node.name in names]
    nodes = [node for node in nodes if torch.is_tensor(node.meta["val"])]
    examples = filter(torch.is_tensor, pytree.tree_leaves(program.example_inputs))
    symbols, dynamic = Symbols(), dict[str, dict[int, Size]]()
    for node in nodes:
        for axis, size in enumerate(node.meta["val"].shape):
            for symbol in sympy.sympify(size).free_symbols - symbols.sizes.keys():
                known = program.range_constraints[symbol]
                if not known.upper.is_Integer:
                    raise ExportError(f"axis {axis} of {node.name} needs a Dim that has a max")
                allowed = Range(f"{node.name}_{axis}", max(int(known.lower), 1), int(known.upper))
                symbols.sizes[symbol] = as_size(allowed)
            dynamic.setdefault(node.name, {})[axis] = symbols.size(size)
    inputs = {node.name: example for node, example in zip(nodes, examples, strict=True)}
    return export(FlatProgram(program), inputs, dynamic=dynamic, name="program")
