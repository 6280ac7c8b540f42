"""Selecting, searching and counting, restated with sorts, scans and stores."""

import math
from typing import Any

import torch
from torch import Tensor

from ..restating import restates
from .algebra import evenly_spaced


def picked(x: Tensor, axis: int, keeps: bool, rank_of: Any) -> tuple[Tensor, Tensor]:
    """The element of some rank along an axis, and its index. `rank_of` gets the sorted rows."""
    values, places = x.reshape(x.shape or 1).sort(stable=True, dim=axis)
    rank = rank_of(values)
    results = values.gather(axis, rank), places.gather(axis, rank)
    return results if keeps and x.dim() else (results[0].squeeze(axis), results[1].squeeze(axis))


@restates("kthvalue")
def kth_value(x: Tensor, k: int, axis: int, keeps: bool) -> tuple[Tensor, Tensor]:
    def rank_of(values: Tensor) -> Tensor:
        return torch.full_like(values.narrow(axis, 0, 1), k - 1, dtype=torch.int64)

    return picked(x, axis, keeps, rank_of)


def middle(x: Tensor, counts_nan: bool, axis: int | None = None, keeps: bool = False) -> Any:
    """The lower of two. NaNs sort last, and if they count then the first is the result."""
    if axis is None:
        return middle(x.flatten(), counts_nan, 0)[0]

    def rank_of(values: Tensor) -> Tensor:
        numbers = (values == values).sum(axis, keepdim=True)
        rank = (numbers - 1).clamp(min=0) // 2
        return torch.where(numbers < values.shape[axis], numbers, rank) if counts_nan else rank

    return picked(x, axis, keeps, rank_of)


@restates("median")
def median(x: Tensor, *options: Any) -> Any:
    return middle(x, True, *options)


@restates("nanmedian")
def median_of_numbers(x: Tensor, *options: Any) -> Any:
    return middle(x, False, *options)


@restates("mode")
def commonest(x: Tensor, axis: int, keeps: bool) -> tuple[Tensor, Tensor]:
    """The least of those that are equally common, at its last place."""

    def rank_of(values: Tensor) -> Tensor:
        rows = values.movedim(axis, -1)
        steps = torch.arange(rows.shape[-1], device=x.device)
        starts = torch.where(rows != rows[..., (steps - 1).clamp(min=0)], steps, 0).cummax(-1)[0]
        return (steps - starts).argmax(-1, keepdim=True).movedim(-1, axis)

    return picked(x, axis, keeps, rank_of)


@restates("searchsorted")
def search_sorted(rows: Tensor, given: Any, *options: Any) -> Tensor:
    """PyTorch's own steps of halving, so that NaN and rows out of order give its results."""
    is_int32, right, side, sorter = options
    dtype = torch.result_type(rows, given)
    values = given.to(dtype) if torch.is_tensor(given) else rows.new_full((), given, dtype=dtype)
    rows = (rows if sorter is None else rows.gather(-1, sorter)).to(dtype)
    low = torch.zeros_like(values, dtype=torch.int64)
    high = low + rows.shape[-1]
    for _ in range(int(rows.shape[-1]).bit_length()):
        half = (low + high) // 2
        places = half.clamp(max=rows.shape[-1] - 1)
        found = (
            rows[places.flatten()].view(places.shape)
            if rows.dim() == 1
            else rows.gather(-1, places)
        )
        is_after = ~(found > values) if right or side == "right" else ~(found >= values)
        low, high = (
            torch.where(is_after & (low < high), half + 1, low),
            torch.where(is_after, high, half),
        )
    return low.int() if is_int32 else low


@restates("bucketize")
def bucketize(values: Any, bounds: Tensor, is_int32: bool, right: bool) -> Tensor:
    return search_sorted(bounds, values, is_int32, right, None, None)


@restates("isin")
def is_in(values: Any, choices: Any, _are_unique: bool, inverts: bool) -> Tensor:
    values = values.unsqueeze(-1) if torch.is_tensor(values) else values
    found: Tensor = (values == (choices.flatten() if torch.is_tensor(choices) else choices)).any(-1)
    return ~found if inverts else found


@restates("histc")
def histogram(x: Tensor, bins: int, low: Any, high: Any) -> Any:
    values = x.flatten() if x.is_floating_point() else x.flatten().double()
    if low == high and x.numel():
        low, high = values.min(), values.max()
        low, high = low - (low == high).to(low.dtype), high + (low == high).to(low.dtype)
    places = ((values - low) * bins / (high - low)).long().clamp(0, bins - 1)
    counts = ((values >= low) & (values <= high)).long()
    return counts.new_zeros(bins).index_add(0, places, counts).to(x.dtype)


@restates("histogram")
def histogram_and_edges(x: Tensor, bins: Any, *options: Any) -> tuple[Tensor, Tensor]:
    *limits, weight, is_density = options
    values, edges = x.flatten(), bins
    if not torch.is_tensor(bins):
        low, high = (
            map(x.new_tensor, limits[0] or (0, 1))
            if limits[0] or not x.numel()
            else values.aminmax()
        )
        low, high = low - (low == high) / 2, high + (low == high) / 2
        edges = evenly_spaced(low, high, bins + 1, x.dtype, None, x.device)
    places = (torch.searchsorted(edges, values, right=True) - 1).clamp(0, len(edges) - 2)
    weights = torch.ones_like(values) if weight is None else weight.flatten()
    weights = torch.where((values >= edges[0]) & (values <= edges[-1]), weights, 0)
    counts = x.new_zeros(len(edges) - 1).index_add(0, places, weights)
    return counts / counts.sum() / edges.diff() if is_density else counts, edges


@restates("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    ranks = torch.where(mask.flatten(), mask.flatten().cumsum(0) - 1, 0)
    return torch.where(mask, source.flatten().index_select(0, ranks).view(x.shape), x)


@restates("nonzero_static")
def first_nonzero(x: Tensor, size: int, filler: int) -> Tensor:
    is_set = x.flatten() != 0
    ranks = torch.where(is_set, is_set.cumsum(0) - 1, size).clamp(max=size)
    steps = torch.arange(x.numel(), device=x.device)
    flat = steps.new_full((size + 1,), -1).index_copy(0, ranks, steps)[:size]
    columns = [flat // math.prod(x.shape[axis + 1 :]) % x.shape[axis] for axis in range(x.dim())]
    return torch.where(flat[:, None] < 0, filler, torch.stack(columns, 1))


@restates("put")
def put(x: Tensor, places: Tensor, source: Tensor, accumulates: bool) -> Tensor:
    return x.flatten().index_put((places.flatten(),), source.flatten(), accumulates).view(x.shape)


@restates("repeat_interleave")
def repeat_each(x: Tensor, *options: Any) -> Any:
    """Only if the caller gives the result's size."""
    if options[-1] is None or not all(torch.is_tensor(counts) for counts in options[:-1][:1]):
        return NotImplemented
    counts = options[0] if options[1:] else x
    steps = torch.arange(options[-1], device=x.device)
    if not options[1:]:
        return torch.searchsorted(counts.cumsum(0), steps, right=True).to(x.dtype)
    x, axis = (x.flatten(), 0) if options[1] is None else (x, options[1])
    ends = counts.expand(x.shape[axis]).cumsum(0)
    return x.index_select(axis, torch.searchsorted(ends, steps, right=True))


def bags_of(offsets: Tensor, count: int) -> Tensor:
    """The bag that each index belongs to."""
    steps = torch.arange(count, device=offsets.device)
    return torch.searchsorted(offsets.long(), steps, right=True) - 1


@restates("embedding_bag")
def public_embedding_bag(table: Tensor, *others: Any) -> list[Tensor]:
    """Here a negative padding index counts from the end. In the inner operator it means none."""
    padding = [None if row is None else row % len(table) for row in others[7:]]
    return embedding_bag(table, *others[:7], *padding)


@restates("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(table: Tensor, indices: Tensor, offsets: Tensor, *options: Any) -> list[Tensor]:
    """The other results are for the gradient."""
    _by_frequency, mode, _is_sparse, factors, has_end, *padding = options
    count, indices = len(offsets) - has_end, indices.long()
    rows = table.index_select(0, indices).to(torch.promote_types(table.dtype, torch.float32))
    rows = rows if factors is None else rows * factors[:, None]
    bags = bags_of(offsets, len(indices))
    if padding and padding[0] is not None and padding[0] >= 0:
        bags = torch.where(indices == padding[0], count, bags)  # a spare one
    if mode == 2:  # the kernel passes over NaN, unless a bag starts with it
        steps = torch.arange(len(indices), device=table.device)
        firsts = steps.new_zeros(count + 1).scatter_reduce(
            0, bags, steps, "amin", include_self=False
        )
        rows = torch.where(rows.isnan() & (firsts[bags] != steps)[:, None], -math.inf, rows)
    results = rows.new_zeros(count + 1, table.shape[1])
    places = bags[:, None].expand_as(rows)
    results = results.scatter_reduce(
        0, places, rows, ("sum", "mean", "amax")[mode], include_self=False
    )
    return [results[:count].to(table.dtype)]


@restates("segment_reduce")
def reduce_segments(x: Tensor, reduction: str, lengths: Any, _indices: Any, *options: Any) -> Any:
    offsets, axis, _is_unsafe, initial = options
    ends = (lengths.cumsum(-1) if offsets is None else offsets[..., 1:]).long()
    starts = ends - lengths if offsets is None else offsets[..., :-1]
    steps = torch.arange(x.shape[axis], device=x.device)
    later = [1] * (x.dim() - ends.dim())
    inside = (steps >= starts[..., None]) & (steps < ends[..., None])
    neutral = {"max": -math.inf, "min": math.inf, "prod": 1}.get(reduction, 0)
    start = neutral if initial is None else initial
    members = torch.where(inside.view(*inside.shape, *later), x.unsqueeze(ends.dim() - 1), neutral)
    if reduction in ("max", "min"):
        best = getattr(members, f"a{reduction}")(ends.dim())
        return best.clamp(min=start) if reduction == "max" else best.clamp(max=start)
    if reduction == "prod":
        return members.prod(ends.dim()) * start
    counts = (ends - starts).view(*ends.shape, *later).clamp(min=initial is not None)
    return (members.sum(ends.dim()) + start) / (counts if reduction == "mean" else 1)
