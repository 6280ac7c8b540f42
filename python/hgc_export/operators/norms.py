"""Batch, layer, RMS and group norms."""

from collections.abc import Sequence
from typing import Any

import torch

from ..call import Call, fixed, operator_name, translates
from ..errors import ExportError
from ..graph import Tensor
from ..sizes import Size, product
from .conversions import convert, opmath

Maybe = Tensor | None


def or_filled(call: Call, given: Maybe, value: int, dims: Sequence[Size], x: Tensor) -> Tensor:
    """For a parameter that the module leaves out."""
    return call.reshape(given, dims) if given else call.filled(value, dims, x.dtype)


def channel_dims(x: Tensor) -> list[Size]:
    return [1, x.dims[1]] + [1] * (x.rank - 2)


def shaped(call: Call, results: Sequence[Tensor]) -> list[Tensor]:
    """With the dims of the call's results."""
    return [call.reshape(result, call.dims(index)) for index, result in enumerate(results)]


def affine(
    call: Call, x: Tensor, weight: Maybe, bias: Maybe, dims: Sequence[Size]
) -> dict[str, Any]:
    return {"scale": or_filled(call, weight, 1, dims, x), "bias": or_filled(call, bias, 0, dims, x)}


@translates("_native_batch_norm_legit_no_training")
def batch_norm_of_running(
    call: Call, x: Tensor, weight: Maybe, bias: Maybe, mean: Tensor, variance: Tensor, *options: Any
) -> list[Tensor]:
    dims = channel_dims(x)
    fields = {"mean": call.reshape(mean, dims), "variance": call.reshape(variance, dims)}
    fields |= affine(call, x, weight, bias, dims)
    results = [call.emit("batchnorm_inference", "y", None, x=x, **fields, epsilon=options[-1])]
    if isinstance(call.node.meta["val"], tuple | list) and 0 not in call.dims(1):  # as on a GPU
        inverse = call.step("rsqrt", call.step("add", variance, options[-1], dtype=opmath(x.dtype)))
        results += [convert(call, t, call.example(i).dtype) for i, t in ((1, mean), (2, inverse))]
    return results


@translates("native_batch_norm", "_native_batch_norm_legit", "_native_batch_norm_legit_functional")
def batch_norm(call: Call, x: Tensor, weight: Maybe, bias: Maybe, *options: Any) -> list[Tensor]:
    *running, trains, momentum, epsilon = options
    updates = operator_name(call.node).endswith("functional")
    if not trains:
        results = batch_norm_of_running(call, x, weight, bias, *running, epsilon)
        return [*results, None, None][:3] + running if updates else results  # type: ignore[return-value]
    if any(running) and not updates:
        raise ExportError("it changes its running statistics without declaring so")
    dims = channel_dims(x)
    fields = affine(call, x, weight, bias, dims)
    roles = ["mean", "inv_variance"]
    if updates:
        roles += ["next_running_mean", "next_running_variance"]
        old_mean, old_variance = (call.reshape(tensor, dims) for tensor in running)
        fields |= {"prev_running_mean": old_mean, "prev_running_variance": old_variance}
        fields["momentum"] = momentum
    made = {"y": call.result()} | {
        role: call.result_like(i, dims) for i, role in enumerate(roles, 1)
    }
    return shaped(call, call.emit_several("batchnorm", made, x=x, epsilon=epsilon, **fields))


def row_dims(x: Tensor, shape: Sequence[object]) -> tuple[list[Size], list[Size]]:
    """Those of a layer norm's parameters, and of its statistics."""
    return x.dims[-len(shape) :], x.dims[: -len(shape)] + [1] * len(shape)


@translates("layer_norm", "native_layer_norm")
def layer_norm(
    call: Call,
    x: Tensor,
    shape: Sequence[int],
    weight: Maybe,
    bias: Maybe,
    epsilon: float,
    *_: bool,
) -> Tensor | list[Tensor]:
    fields = affine(call, x, weight, bias, row_dims(x, shape)[0])
    fields |= {"x": x, "epsilon": epsilon, "normalized_dim_count": len(shape)}
    if operator_name(call.node) == "layer_norm":
        return call.emit("layernorm", "y", **fields)
    results = {"y": call.result(), "mean": call.result_like(1), "inv_variance": call.result_like(2)}
    return call.emit_several("layernorm", results, **fields)


@translates("rms_norm", "_fused_rms_norm")
def rms_norm(
    call: Call, x: Tensor, shape: Sequence[int], weight: Maybe, epsilon: float | None
) -> Tensor | list[Tensor]:
    if epsilon is None:
        epsilon = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps
    scale = or_filled(call, weight, 1, row_dims(x, shape)[0], x)
    fields: Any = {"x": x, "scale": scale, "epsilon": epsilon, "axes": [*range(-len(shape), 0)]}
    if operator_name(call.node) == "rms_norm":
        return call.emit("rmsnorm", "y", **fields)
    return call.emit_several(
        "rmsnorm", {"y": call.result(), "inv_rms": call.result_like(1)}, **fields
    )


@translates("group_norm")
def group_norm(
    call: Call, x: Tensor, groups: int, weight: Maybe, bias: Maybe, epsilon: float, _cudnn: bool
) -> Tensor:
    fixed(x.dims[1], "the channels")
    return call.emit("groupnorm", "y", x=x, scale=weight, bias=bias, epsilon=epsilon, groups=groups)


def group_dims(x: Tensor, groups: int) -> tuple[list[Size], list[Size], list[Size]]:
    """Those of x, of the parameters and of the statistics, with an axis for the groups."""
    members = fixed(x.dims[1], "the channels") // groups
    rows = [x.dims[0], groups, members, product(x.dims[2:])]
    return rows, [1, groups, members, 1], [x.dims[0], groups, 1, 1]


@translates("native_group_norm")
def group_norm_with_statistics(
    call: Call, x: Tensor, weight: Maybe, bias: Maybe, *options: Any
) -> list[Tensor]:
    rows, parameters, statistics = group_dims(x, options[3])
    results = {"y": call.result(rows)}
    results |= {
        role: call.result_like(i, statistics) for i, role in ((1, "mean"), (2, "inv_variance"))
    }
    fields = affine(call, x, weight, bias, parameters) | {"epsilon": options[4], "axes": [2, 3]}
    return shaped(call, call.emit_several("layernorm", results, x=call.reshape(x, rows), **fields))


@translates("instance_norm")
def instance_norm(call: Call, x: Tensor, weight: Maybe, bias: Maybe, *options: Any) -> Tensor:
    mean, variance, of_input, _momentum, epsilon, _cudnn = options
    if not of_input:
        return batch_norm_of_running(call, x, weight, bias, mean, variance, epsilon)[0]
    if mean or variance:
        raise ExportError("it changes its running statistics; call .eval() first")
    return group_norm(call, x, fixed(x.dims[1], "the channels"), weight, bias, epsilon, False)
