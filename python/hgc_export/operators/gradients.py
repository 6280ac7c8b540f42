"""The operators of backward graphs that have nodes of their own."""

from collections.abc import Sequence
from typing import Any

from ..call import Call, operator_name, translates
from ..errors import ExportError
from ..graph import Tensor
from ..sizes import Size
from .layers import convolved_axes, per_axis
from .norms import Maybe, channel_dims, group_dims, or_filled, row_dims
from .pooling import pooling_options
from .reductions import kept

ACTIVATIONS = {"silu_backward": "swish_bwd", "gelu_backward": "gelu_bwd"}


@translates("convolution_backward")
def convolution_gradients(
    call: Call, dy: Tensor, x: Tensor, weight: Tensor, _bias: object, *options: Any
) -> list[Maybe]:
    stride, padding, dilation, is_transposed, output_padding, _groups, wanted = options
    spatial = convolved_axes(x, weight)
    given = {"stride": stride, "padding": padding, "dilation": dilation}
    fields: Any = {key: per_axis(values, spatial) for key, values in given.items()}
    if any(size >= step for size, step in zip(per_axis(output_padding, spatial), fields["stride"])):
        raise ExportError("the output's padding must be less than the stride")
    results: list[Maybe] = [None] * 3
    if wanted[0] and is_transposed:
        results[0] = call.emit("conv", "y", call.result_like(0), x=dy, w=weight, **fields)
    elif wanted[0]:
        results[0] = call.emit("conv_dgrad", "dx", call.result_like(0), dy=dy, w=weight, **fields)
    if wanted[1]:
        operands = {"x": dy, "dy": x} if is_transposed else {"x": x, "dy": dy}
        results[1] = call.emit("conv_wgrad", "dw", call.result_like(1), **operands, **fields)
    if wanted[2]:
        total = kept(call, "add", dy, [0, *range(2, dy.rank)], call.example(2).dtype)
        results[2] = call.reshape(total, call.dims(2))
    return results


def norm_gradients(
    call: Call, type_: str, x: Tensor, scale: Tensor, wanted: Sequence[bool], **fields: object
) -> list[Maybe]:
    """The node makes every gradient, and the compiler drops those that nothing reads."""
    results = {}
    for index, (role, is_wanted) in enumerate(zip(("dx", "dscale", "dbias"), wanted)):
        like = scale if index else x
        results[role] = call.result(
            like.dims, call.example(index).dtype if is_wanted else like.dtype
        )
        results[role].declares_dims = True
    made = call.emit_several(type_, results, x=x, scale=scale, **fields)
    return [call.reshape(t, call.dims(i)) if wanted[i] else None for i, t in enumerate(made)]


def statistics(call: Call, mean: Tensor, inverse: Tensor, dims: Sequence[Size]) -> dict[str, Any]:
    return {"mean": call.reshape(mean, dims), "inv_variance": call.reshape(inverse, dims)}


@translates("native_batch_norm_backward", takes_empty=True)
def batch_norm_gradients(
    call: Call, dy: Tensor, x: Tensor, weight: Maybe, *options: Any
) -> list[Maybe]:
    _running_mean, _running_variance, mean, inverse, trains, _epsilon, wanted = options
    if not trains or 0 in x.dims:
        raise ExportError("the node is for a norm by the batch's own statistics")
    dims = channel_dims(x)
    fields = statistics(call, mean, inverse, dims)
    scale = or_filled(call, weight, 1, dims, x)
    return norm_gradients(call, "batchnorm_bwd", x, scale, wanted, dy=dy, **fields)


@translates("native_layer_norm_backward")
def layer_norm_gradients(
    call: Call, dy: Tensor, x: Tensor, shape: Sequence[int], *options: Any
) -> list[Maybe]:
    mean, inverse, weight, _bias, wanted = options
    parameters, saved = row_dims(x, shape)
    fields = statistics(call, mean, inverse, saved) | {"normalized_dim_count": len(shape)}
    scale = or_filled(call, weight, 1, parameters, x)
    return norm_gradients(call, "layernorm_bwd", x, scale, wanted, dy=dy, **fields)


@translates("_fused_rms_norm_backward")
def rms_norm_gradients(
    call: Call, dy: Tensor, x: Tensor, shape: Sequence[int], *options: Any
) -> list[Maybe]:
    inverse, weight, wanted = options
    parameters, saved = row_dims(x, shape)
    fields = {"inv_rms": call.reshape(inverse, saved), "axes": [*range(-len(shape), 0)]}
    scale = or_filled(call, weight, 1, parameters, x)
    return norm_gradients(call, "rmsnorm_bwd", x, scale, wanted, dy=dy, **fields)


@translates("native_group_norm_backward")
def group_norm_gradients(call: Call, dy: Tensor, x: Tensor, *options: Any) -> list[Maybe]:
    mean, inverse, weight, *_sizes, groups, wanted = options
    rows, parameters, saved = group_dims(x, groups)
    fields = statistics(call, mean, inverse, saved) | {"dy": call.reshape(dy, rows), "axes": [2, 3]}
    scale = or_filled(call, weight, 1, parameters, x)
    return norm_gradients(call, "layernorm_bwd", call.reshape(x, rows), scale, wanted, **fields)


@translates("max_pool2d_with_indices_backward", "max_pool3d_with_indices_backward")
def max_pool_gradient(call: Call, dy: Tensor, x: Tensor, *options: Any) -> Tensor:
    *geometry, dilation, _ceil_mode, index = options
    if set(dilation) != {1}:
        raise ExportError("dilation is not supported")
    fields = pooling_options(call, "maxpool", x, dy.dims, *geometry)
    return call.emit("resample_bwd", "dx", call.result_like(0), dy=dy, index=index, **fields)


@translates("avg_pool2d_backward", "avg_pool3d_backward")
def average_pool_gradient(call: Call, dy: Tensor, x: Tensor, *options: Any) -> Tensor:
    *geometry, _ceil_mode, counts_padding, divisor = options
    if divisor:
        raise ExportError("divisor_override is not supported")
    mode = "avgpool_include_padding" if counts_padding else "avgpool_exclude_padding"
    fields = pooling_options(call, mode, x, dy.dims, *geometry)
    return call.emit("resample_bwd", "dx", call.result_like(0), dy=dy, **fields)


@translates(*ACTIVATIONS)
def activation_gradient(call: Call, dy: Tensor, x: Tensor, approximate: str = "none") -> Tensor:
    mode = (
        "gelu_approx_tanh_bwd" if approximate == "tanh" else ACTIVATIONS[operator_name(call.node)]
    )
    return call.pointwise(mode, dy, x)
