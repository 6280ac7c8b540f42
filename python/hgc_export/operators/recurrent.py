"""nn.LSTM, nn.GRU and nn.RNN. PyTorch would trace each step, and so fix a dynamic length."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import graph
from ..call import Call, translates

Tensor = torch.Tensor
# PyTorch's functions, and each one's node with its options.
NODES: dict[str, tuple[str, dict[str, str]]] = {
    "lstm": ("lstm", {}),
    "gru": ("gru", {}),
    "rnn_tanh": ("rnn", {}),
    "rnn_relu": ("rnn", {"activation": "relu"}),
}


@torch.library.custom_op("hgc::recurrent", mutates_args=())
def one_direction(
    kind: str, x: Tensor, states: list[Tensor], weights: list[Tensor], reverse: bool
) -> list[Tensor]:
    """The outputs of one layer, and then its last states."""
    first = [state[None] for state in states]
    options = len(weights) == 4, 1, 0.0, False, False, False
    steps = x.flip(0) if reverse else x
    y, *last = getattr(torch, kind)(steps, first if kind == "lstm" else first[0], weights, *options)
    return [(y.flip(0) if reverse else y).contiguous(), *(state[0].clone() for state in last)]


@one_direction.register_fake
def shapes(kind: str, x: Tensor, states: list[Tensor], *_: Any) -> list[Tensor]:
    return [x.new_empty(x.shape[0], *states[0].shape), *(s.new_empty(s.shape) for s in states)]


@translates("hgc::recurrent")
def translate(
    call: Call, kind: str, x: Any, states: Any, weights: Any, reverse: bool
) -> list[graph.Tensor]:
    type_, options = NODES[kind]
    operands = dict(zip(("w", "r", "bias", "recurrent_bias"), weights), x=x, reverse=reverse)
    operands.update(zip(("initial_h", "initial_c"), states))
    roles = ("y", "final_h", "final_c")[: 1 + len(states)]
    results = {role: call.result_like(index) for index, role in enumerate(roles)}
    return call.emit_several(type_, results, **operands, **options)


def substitute(kind: str) -> Callable[..., Any]:
    """For the function of that name in torch._VF."""

    def layers(x: Tensor, given: Any, weights: Sequence[Tensor], *options: Any) -> Any:
        has_bias, count, dropout, trains, is_two_way, is_batch_first = options
        ways = 1 + is_two_way
        each = 4 if has_bias is True else 2
        is_packed = not isinstance(has_bias, bool)  # the arguments are then in another order
        if is_packed or len(weights) != each * count * ways or (dropout and trains):
            return getattr(torch, kind)(x, given, weights, *options)
        first, last = list(given) if kind == "lstm" else [given], []
        x = x.transpose(0, 1) if is_batch_first else x
        for layer in range(count):
            outputs = []
            for index in range(layer * ways, (layer + 1) * ways):
                own = list(weights[index * each : (index + 1) * each])
                y, *states = one_direction(
                    kind, x, [s[index] for s in first], own, index % ways == 1
                )
                outputs.append(y)
                last.append(states)
            x = torch.cat(outputs, 2)
        return x.transpose(0, 1) if is_batch_first else x, *map(torch.stack, zip(*last))

    return layers
