"""Max and average pooling. What the resample node lacks is restated as a gather of each window."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from ..call import Call, operator_name, translates
from ..errors import ExportError
from ..graph import Tensor
from ..restating import RESTATEMENTS
from ..sizes import Size, bounds
from .conversions import opmath
from .images import ratios, spatial_count, spelled
from .layers import per_axis
from .reductions import reduce

# In a call's notes: only its gradient reads the index, so it need not be PyTorch's among NaNs.
INDEX_IS_PRIVATE = "hgc_index_is_private"
Windows = list[tuple[torch.Tensor, torch.Tensor]]  # for each axis, the taps' places and which count


def names(*patterns: str) -> list[str]:
    return [pattern.format(count) for pattern in patterns for count in (1, 2, 3)]


def pooling_options(
    call: Call, mode: str, x: Tensor, pooled: Sequence[Size], *geometry: Sequence[int]
) -> dict[str, Any]:
    """`geometry` is window, stride and padding. More padding at the end stands for ceil_mode."""
    count = spatial_count(call, x)
    if not x.dtype.is_floating_point:
        raise ExportError("the node is for real numbers")
    if not all(isinstance(size, int) for sizes in geometry for size in sizes):
        raise ExportError("the window cannot be dynamic")
    window, stride, pre = (per_axis(g or geometry[0], count) for g in geometry)
    post = []
    for i, (size, out) in enumerate(zip(x.dims[2:], pooled[2:], strict=True)):
        last = (out - 1) * stride[i] + window[i] - pre[i]
        post.append(max(pre[i], bounds(last - size)[1]))
    if post != pre and mode == "avgpool_include_padding":
        if any(pre):
            raise ExportError("ceil_mode with padding needs count_include_pad=False")
        mode = "avgpool_exclude_padding"
    return {
        "mode": mode,
        "window": window,
        "stride": stride,
        "pre_padding": pre,
        "post_padding": post,
    }


def has_index_reader(call: Call) -> bool:
    return any(user.args[1:] == (1,) and user.users for user in call.node.users)


@translates(*names("max_pool{}d", "max_pool{}d_with_indices"))
def max_pool(call: Call, x: Tensor, *options: Sequence[int]) -> Tensor | list[Tensor]:
    window, stride, padding, dilation, _ceil_mode = options
    if set(dilation) != {1}:
        raise ExportError("the node has no dilation")
    fields = pooling_options(call, "maxpool", x, call.dims(), window, stride, padding)
    if not operator_name(call.node).endswith("indices"):
        return call.emit("resample", "y", x=x, **fields)
    if has_index_reader(call) and not call.node.meta.get(INDEX_IS_PRIVATE):
        raise ExportError("the node's index is not PyTorch's among NaNs")
    results = {"y": call.result(), "index": call.result_like(1)}
    return call.emit_several("resample", results, x=x, **fields)


@translates(*names("avg_pool{}d"))
def average_pool(call: Call, x: Tensor, *options: Sequence[int]) -> Tensor:
    window, stride, padding, _ceil_mode, counts_padding, *divisor = options
    if any(divisor):
        raise ExportError("the node has no divisor_override")
    mode = "avgpool_include_padding" if counts_padding else "avgpool_exclude_padding"
    fields = pooling_options(call, mode, x, call.dims(), window, stride, padding)
    return call.emit("resample", "y", x=x, **fields)


@translates(*names("adaptive_avg_pool{}d", "_adaptive_avg_pool{}d", "adaptive_max_pool{}d"))
def adaptive_pool(call: Call, x: Tensor, size: Sequence[int]) -> Tensor | list[Tensor]:
    averages = "avg" in operator_name(call.node)
    if not averages and (has_index_reader(call) or not call.node.users):
        raise ExportError("the node has no index for uneven windows")
    if all(isinstance(length, int) and length == 1 for length in size):
        y = reduce(call, "avg" if averages else "max", x, range(-len(size), 0))
    elif not x.dtype.is_floating_point:
        raise ExportError("the node is for real numbers")
    else:
        mode = "avgpool_exclude_padding" if averages else "maxpool"
        y = call.emit("resample", "y", x=x, mode=mode, window=spelled(ratios(call, x)))
    return y if averages else [y]


def regular_windows(x: torch.Tensor, count: int, ceil_mode: bool, *geometry: Any) -> Windows:
    """`geometry` is window, stride, padding and dilation. Taps count within the padding."""
    windows, columns = [], (per_axis(g or geometry[0], count) for g in geometry)
    for size, window, stride, padding, dilation in zip(x.shape[-count:], *columns):
        reach = dilation * (window - 1) + 1
        after = min(padding + stride - 1, reach - 1) if ceil_mode else padding
        starts = torch.arange((size + padding + after - reach) // stride + 1, device=x.device)
        places = (
            starts[:, None] * stride - padding + torch.arange(window, device=x.device) * dilation
        )
        windows.append((places, places < size + padding))
    return windows


def adaptive_windows(x: torch.Tensor, pooled: Sequence[int]) -> Windows:
    windows = []
    for size, out in zip(x.shape[-len(pooled) :], pooled):
        steps = torch.arange(out, device=x.device)[:, None]
        places = steps * size // out + torch.arange((size + out - 1) // out + 1, device=x.device)
        windows.append((places, places < ((steps + 1) * size + out - 1) // out))
    return windows


def taps_of(x: torch.Tensor, windows: Windows) -> tuple[torch.Tensor, ...]:
    """Each has an axis for the taps after those of the result: the values, their row-major places,
    whether they count, and whether they also lie in `x`."""
    count = len(windows)
    flat: Any = 0
    counts: Any = True
    inside: Any = True
    for axis, (size, (places, is_counted)) in enumerate(zip(x.shape[-count:], windows)):
        shape = [1] * (2 * count)
        shape[axis], shape[count + axis] = places.shape
        places, counts = places.reshape(shape), is_counted.reshape(shape) & counts
        flat = flat * size + places.clamp(0, size - 1)
        inside = (places >= 0) & (places < size) & inside
    flat, counts, inside = (t.flatten(count) for t in (flat, counts, counts & inside))
    return x.flatten(-count)[..., flat], flat, counts, inside


def largest(x: torch.Tensor, windows: Windows) -> tuple[torch.Tensor, torch.Tensor]:
    """The index is that of the first maximum, or of the last NaN."""
    values, places, _, inside = taps_of(x, windows)
    lowest = -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min
    best = torch.where(inside, values, lowest).amax(-1)
    first = torch.where(inside & (values == best[..., None]), places, 2**62).amin(-1)
    last_nan = torch.where(inside & values.isnan(), places, -1).amax(-1)
    return best, torch.where(best.isnan(), last_nan, first)


def mean(
    x: torch.Tensor, windows: Windows, counts_padding: bool, divisor: Any = None
) -> torch.Tensor:
    """That of integers is their exact sum, divided and truncated."""
    values, _, counts, inside = taps_of(x, windows)
    total = torch.where(inside, values, 0).sum(
        -1, dtype=opmath(x.dtype) if x.is_floating_point() else None
    )
    divisor = divisor or (counts if counts_padding else inside).sum(-1)
    return total.div(divisor, rounding_mode=None if x.is_floating_point() else "trunc").to(x.dtype)


def restatements(count: int) -> dict[str, Any]:
    def with_indices(x: torch.Tensor, *options: Any) -> tuple[torch.Tensor, torch.Tensor]:
        return largest(x, regular_windows(x, count, options[4], *options[:4]))

    def average(x: torch.Tensor, *options: Any) -> torch.Tensor:
        return mean(x, regular_windows(x, count, options[3], *options[:3], [1]), *options[4:])

    def adaptive_average(x: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
        return mean(x, adaptive_windows(x, per_axis(size, count)), False)

    return {
        f"max_pool{count}d": lambda *arguments: with_indices(*arguments)[0],
        f"max_pool{count}d_with_indices": with_indices,
        f"avg_pool{count}d": average,
        f"adaptive_avg_pool{count}d": adaptive_average,
        f"_adaptive_avg_pool{count}d": adaptive_average,
        f"adaptive_max_pool{count}d": lambda x, size: largest(
            x, adaptive_windows(x, per_axis(size, count))
        ),
    }


RESTATEMENTS.update(restatements(1) | restatements(2) | restatements(3))
