"""Sizes that are sums, quotients and extremes, against PyTorch at each size."""

import json
import random

import pytest
import torch
from torch import nn
from torch.nn import functional

import hgc
import models
from hgc_export import ExportError, Range, export
from hgc_export.sizes import as_size, bounds, extreme, value_at
from running import Function, agree, compiled

PAST, LENGTH = Range("past", 0, 12), Range("length", 1, 8)


def test_canonical_forms_keep_their_values():
    draw, ranges = random.Random(0), [Range("a", 0, 400), Range("b", 3, 300)]
    points = [(draw.randint(0, 400), draw.randint(3, 300)) for _ in range(8)] + [(0, 3), (400, 300)]

    def expression(depth):
        """A size, and its value at each point."""
        if not depth:
            which = draw.randrange(3)
            number = draw.randint(-5, 9)
            if which == 2:
                return number, [number] * len(points)
            return as_size(ranges[which]), [point[which] for point in points]
        (a, left), (b, right), n = (
            expression(depth - 1),
            expression(draw.randrange(depth)),
            draw.randint(2, 6),
        )
        size, function = draw.choice(
            [
                (a + b, lambda x, y: x + y),
                (a - b, lambda x, y: x - y),
                (a * b, lambda x, y: x * y),
                (a // n, lambda x, _: x // n),
                (a % n, lambda x, _: x % n),
                (extreme("min", a, b), min),
                (extreme("max", a, b), max),
            ]
        )
        return size, list(map(function, left, right))

    for _ in range(300):
        size, values = expression(3)
        low, high = bounds(size)
        for (a, b), value in zip(points, values):
            assert value_at(size, dict(zip(ranges, (a, b)))) == value, size
            assert eval(str(size).replace("/", "//"), {"a": a, "b": b}) == value, size
            assert low <= value <= high, size


@pytest.mark.parametrize(("name", "arch"), [("resnet", "gfx942"), ("unet", "gfx1100")])
def test_a_network_at_any_height_and_width(name, arch):
    network = models.build(name, small=True)
    exported = export(network.module, network.inputs(batch=1), dynamic={"image": models.IMAGE_SIZE})
    # The whole range takes several times the kernels.
    model = compiled(exported, arch, dims={"height": (32, 48), "width": (32, 48)})
    for height, width in ((32, 32), (33, 47), (46, 35)):
        agree(model, network.module, network.inputs(batch=1, height=height, width=width), 5e-3)


def test_a_feature_map_that_shrinks_to_one_pixel():
    layers = [
        nn.Conv2d(2, 2, 3, 2, 1),
        nn.BatchNorm2d(2),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(2, 2, 1),
    ]
    module = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()).eval()
    dynamic = {"x": {2: Range("height", 2, 12), 3: Range("width", 3, 12)}}
    model = compiled(export(module, {"x": torch.randn(2, 2, 9, 11)}, dynamic=dynamic))
    for size in ((2, 3), (4, 12), (7, 5)):
        agree(model, module, {"x": torch.randn(2, 2, *size)})


def test_pooling_interpolation_padding_and_slicing():
    def function(_, x):
        half = functional.avg_pool2d(x, 2)
        return (
            functional.max_pool2d(x, 3, 2, ceil_mode=True),
            functional.adaptive_avg_pool2d(x, (3, 2)),
            functional.interpolate(half, size=x.shape[2:], mode="bilinear") + x,
            functional.interpolate(half, size=x.shape[2:]),
            functional.interpolate(x, scale_factor=2),
            functional.interpolate(x, scale_factor=1.5, mode="bilinear"),
            functional.pad(x, (1, x.shape[3] % 2, -1, 2), value=3),
            functional.pad(x, (2, 1, 0, 3), mode="reflect"),
            functional.pad(x, (0, -x.shape[3] % 4)).unflatten(3, (-1, 4)),
            torch.cat([x[:, :, 1::2], x[:, :, -3:], x[:, :, x.shape[2] // 2 :]], 2),
        )

    module, dynamic = (
        Function(function),
        {"x": {2: Range("height", 6, 16), 3: Range("width", 6, 16)}},
    )
    model = compiled(export(module, {"x": torch.randn(1, 2, 8, 10)}, dynamic=dynamic))
    for size in ((6, 7), (13, 16), (9, 6)):
        agree(model, module, {"x": torch.randn(1, 2, *size)})


def test_a_squeeze_of_a_feature_map_that_may_be_one_pixel_is_refused():
    module = Function(lambda _, x: functional.max_pool2d(x, 16).squeeze(2).sum(2))
    with pytest.raises(ExportError, match="where height is"):
        export(module, {"x": torch.ones(1, 2, 40, 32)}, dynamic={"x": {2: Range("height", 16, 64)}})


def test_a_program_from_torch_export():
    module, rows = nn.Linear(3, 2), torch.export.Dim("rows", min=1, max=8)
    model = compiled(torch.export.export(module, (torch.randn(4, 3),), dynamic_shapes=[{0: rows}]))
    assert model.first.symbols["input_0"].max == 8
    for count in (1, 7):
        agree(model, module, {"input": torch.randn(count, 3)}, double=False)


def test_an_axis_that_is_a_multiple():
    module = Function(lambda _, x: x + functional.max_pool1d(x, 4).repeat_interleave(4, 2))
    exported = export(
        module, {"x": torch.randn(1, 2, 12)}, dynamic={"x": {2: 4 * Range("n", 1, 9)}}
    )
    model = compiled(exported)
    for size in (4, 28):
        agree(model, module, {"x": torch.randn(1, 2, size)})


class TestAGrowingCache:
    dynamic = {"old": {2: PAST}, "x": {2: LENGTH}, "bias": {0: PAST + LENGTH}}

    @staticmethod
    def inputs(past, length):
        sizes = {"old": (1, 2, past, 8), "x": (1, 2, length, 8), "bias": (past + length,)}
        return {name: torch.randn(size) for name, size in sizes.items()}

    @staticmethod
    def attend(m, old, x, bias):
        past, length = old.shape[2], x.shape[2]
        keys = torch.cat([old, x + m.table[past : past + length]], 2)
        return functional.scaled_dot_product_attention(x, keys, keys, bias[None]), keys

    def test_it_may_be_empty_and_has_a_requirement(self):
        module, requires = Function(self.attend, table=torch.randn(16, 8)), ["past + length <= 16"]
        exported = export(module, self.inputs(3, 4), dynamic=self.dynamic, requires=requires)
        assert json.loads(exported.graph)["requires"] == ["length + past <= 16"]
        model = compiled(exported)
        for sizes in ((0, 1), (0, 5), (1, 1), (12, 4)):
            agree(model, module, self.inputs(*sizes))
        with pytest.raises(hgc.LoaderError, match="16"):
            model(self.inputs(12, 5))

    def test_a_requirement_must_be_stated(self):
        module = Function(self.attend, table=torch.randn(16, 8))
        with pytest.raises(ExportError, match="not where length is 5, past is 12.*requires"):
            export(module, self.inputs(3, 4), dynamic=self.dynamic)

    def test_another_path_where_it_is_empty_is_refused(self):
        module = Function(lambda _, old, x: torch.cat([old, x]) if old.shape[0] else -x)
        inputs = {"old": torch.ones(3), "x": torch.ones(2)}
        with pytest.raises(ExportError, match="where past is 0.*Start the range at 1"):
            export(module, inputs, dynamic={"old": {0: PAST}})

    @pytest.mark.parametrize(
        ("text", "reason"),
        [
            ("past + n <= 4", "names n"),
            ("past == 3", "must compare"),
            ("past +", "must compare"),
            ("past < 3", "do not meet"),
        ],
    )
    def test_bad_requirements(self, text, reason):
        with pytest.raises(ExportError, match=reason):
            export(nn.ReLU(), {"x": torch.ones(3)}, dynamic={"x": {0: PAST}}, requires=[text])
