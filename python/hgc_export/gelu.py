"""Turns a GELU that is spelt out in 16 bits, as GPT-2's is, into one node.

The compiler does that only in single precision, since a graph may count on each step's rounding.
A module does not: torch.compile drops that rounding too.
"""

import itertools
import math
from collections import defaultdict

import torch

from .graph import Graph, Node, Tensor

# Coefficients, by the power of x and the power of the tanh or erf.
Polynomial = dict[tuple[int, int], float]
X: Polynomial = {(1, 0): 1}
GELU: Polynomial = {(1, 0): 0.5, (1, 1): 0.5}
SLOPE = math.sqrt(2 / math.pi)
# For each function: its argument in a GELU, and the node for that GELU.
FORMS: dict[str, tuple[Polynomial, str]] = {
    "erf": ({(1, 0): math.sqrt(0.5)}, "gelu"),
    "tanh": ({(1, 0): SLOPE, (3, 0): 0.044715 * SLOPE}, "gelu_approx_tanh"),
}
REACH = 8  # nodes on each side of the function


def is_near(a: Polynomial, b: Polynomial) -> bool:
    return a.keys() == b.keys() and all(math.isclose(a[k], b[k], rel_tol=1e-5) for k in a)


def combined(operation: str, a: Polynomial, b: Polynomial) -> Polynomial:
    result: Polynomial = defaultdict(float)
    if operation == "add":
        for powers, factor in (*a.items(), *b.items()):
            result[powers] += factor
    elif operation == "mul":
        for (p, f), (q, g) in itertools.product(a.items(), b.items()):
            result[p[0] + q[0], p[1] + q[1]] += f * g
    elif operation == "div" and b.keys() == {(0, 0)} and b[0, 0]:
        return {powers: factor / b[0, 0] for powers, factor in a.items()}
    return result


def last_node(nearby: list[Node], function: Node, x: Tensor) -> Node | None:
    """The node whose result is the GELU of x, if there is one."""
    known = {x: X}
    for node in nearby:
        result = node.results.get("out_0")
        given = (node.fields[role] for role in ("in_0", "in_1") if role in node.fields)
        terms = [known.get(v, {}) if isinstance(v, Tensor) else {(0, 0): v} for v in given]
        if not result or result is x or not result.dtype.is_floating_point or not all(terms):
            continue
        if node is function and is_near(terms[0], FORMS[node.type][0]):
            known[result] = {(0, 1): 1}
        elif len(terms) == 2:
            known[result] = combined(node.type, *terms)
            if is_near(known[result], GELU) and result.dtype == x.dtype:
                return node
    return None


def join_gelus(graph: Graph) -> None:
    nodes = graph.live_nodes()
    for place, function in enumerate(nodes):
        if function.type not in FORMS:
            continue
        nearby = nodes[max(place - REACH, 0) : place + REACH]
        for x in dict.fromkeys(tensor for node in nearby for tensor in node.operands()):
            if x.dtype in (torch.float16, torch.bfloat16) and (
                last := last_node(nearby, function, x)
            ):
                last.type, last.fields = FORMS[function.type][1], {"in_0": x}
                break
