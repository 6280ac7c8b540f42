"""Recurrent layers, scans, sampling and packed weights, against PyTorch."""

import importlib

import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional

from hgc_export import Range, export
from running import Function, agree, compiled


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True),
        lambda: nn.GRU(3, 4, batch_first=True, bias=False),
        lambda: nn.RNN(3, 4, nonlinearity="relu", batch_first=True),
    ],
)
def test_a_recurrent_layer_with_a_dynamic_length(make):
    module, dynamic = make().eval(), {"input": {1: Range("length", 1, 3)}}
    model = compiled(export(module, {"input": torch.randn(2, 3, 3)}, dynamic=dynamic))
    for length in (1, 2, 3):
        agree(model, module, {"input": torch.randn(2, length, 3)})


def test_an_associative_scan():
    def function(_, x):
        home = importlib.import_module("torch._higher_order_ops.associative_scan")
        return home.associative_scan(torch.add, x, 1, reverse=True, combine_mode="generic")

    module = Function(
        lambda m, x: (
            function(m, x) if torch.compiler.is_compiling() else x.flip(1).cumsum(1).flip(1)
        )
    )
    model = compiled(export(module, {"x": torch.randn(2, 4)}, dynamic={"x": {1: Range("n", 2, 5)}}))
    for length in (2, 5):
        agree(model, module, {"x": torch.randn(2, length)})


def test_sampling():
    def function(_, x, grid, regions):
        return (
            functional.grid_sample(x, grid, padding_mode="border", align_corners=False),
            torchvision.ops.roi_align(x, regions, (2, 3), 0.5, 2, aligned=True),
            functional.interpolate(x, (3, 4), mode="bicubic", antialias=True),
        )

    regions = torch.tensor([[1, 0.5, 1, 9, 7], [0, 3, 2, 14, 11]])
    inputs = {"x": torch.randn(2, 2, 6, 7), "grid": torch.randn(2, 3, 3, 2), "regions": regions}
    module = Function(function)
    agree(compiled(export(module, inputs)), module, inputs)


def nibbles_of_bytes(packed):
    return torch.stack([packed & 15, packed >> 4], -1).flatten(1)


def nibbles_of_words(packed):
    return (packed.view(torch.int32)[..., None] >> torch.arange(0, 32, 4) & 15).flatten(1)


@pytest.mark.parametrize(
    "unpack", [nibbles_of_bytes, nibbles_of_words, lambda p: p.view(torch.int8)]
)
def test_packed_weights_stay_packed(unpack):
    def function(m, x):
        codes = unpack(m.packed).half().unflatten(1, (8, -1))
        return functional.linear(x, ((codes - 8) * m.scales).flatten(1))

    module = Function(function, scales=torch.rand(1024, 8, 1).half() / 64)
    module.register_buffer("packed", torch.randint(256, (1024, 512), dtype=torch.uint8))
    inputs = {"x": torch.randn(2, unpack(module.packed).shape[1]).half()}
    exported = export(module, inputs)
    assert compiled(exported, options=["--strip"]).path.stat().st_size < 1.2 * module.packed.nbytes
    agree(compiled(exported), module, inputs, 2e-3, double=False)
