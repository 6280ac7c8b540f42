"""Exports networks and operators, runs them with hgc, and compares with PyTorch in double."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional

import models
from hgc_export import ExportError, Range, export
from running import Function, Model, compiled, node_types


def agree(model, module, inputs, names, tolerance):
    """The expected values come from the same weights and inputs, in float64."""
    results = model.run(inputs)
    with torch.no_grad():
        wide = (t.double() if t.is_floating_point() else t for t in inputs.values())
        expected = copy.deepcopy(module).double()(*wide)
    expected = expected if isinstance(expected, tuple) else (expected,)
    assert sorted(results) == sorted(names)
    for name, want in zip(names, expected, strict=True):
        assert results[name].shape == (want.shape or (1,)), name
        error = (results[name].double() - want.double()).norm() / want.double().norm()
        assert error.item() < tolerance, name


class Compiling:
    @pytest.fixture(autouse=True)
    def take_folder(self, tmp_path):
        self.folder = tmp_path


class TestNetworks(Compiling):
    """Small versions, in half precision, between them on every AMD target."""

    def network(self, name, arch, sizes, *, dynamic=False):
        network = models.build(name, small=True)
        example = network.inputs(batch=2, length=16) if dynamic else network.inputs(**sizes[0])
        ranges = network.dynamic if dynamic else None
        exported = export(network.module, example, dynamic=ranges, outputs=network.outputs)
        model = Model(exported, self.folder, arch)
        for size in sizes:
            agree(model, network.module, network.inputs(**size), network.outputs, 5e-3)
        return node_types(exported)

    def test_resnet(self):
        types = self.network("resnet", "gfx942", [{"batch": 2}])
        assert types.count("batchnorm_inference") == types.count("conv")

    def test_mobilenet(self):
        self.network("mobilenet", "gfx1100", [{"batch": 1}, {"batch": 3}], dynamic=True)

    def test_vit(self):
        types = self.network("vit", "gfx950", [{"batch": 2}])
        assert (types.count("sdpa"), types.count("layernorm")) == (2, 5)

    def test_bert(self):
        sizes = [{"batch": 1, "length": 1}, {"batch": 3, "length": 37}]
        self.network("bert", "gfx90a", sizes, dynamic=True)

    def test_llama(self):
        sizes = [{"batch": 1, "length": 5}, {"batch": 2, "length": 19}]
        types = self.network("llama", "gfx1201", sizes, dynamic=True)
        assert (types.count("sdpa"), types.count("rmsnorm")) == (1, 2)


class TestOperators(Compiling):
    """What the networks do not use, in single precision."""

    def check(self, module, **inputs):
        with torch.no_grad():
            results = module(*inputs.values())
        names = [f"y{i}" for i in range(len(results))]
        exported = export(module, inputs, outputs=names)
        model = Model(exported, self.folder)
        agree(model, module, inputs, names, 1e-5)
        return node_types(exported)

    def test_pointwise(self):
        def function(_, x, y):
            return (
                functional.hardswish(x) + functional.hardsigmoid(y) * functional.leaky_relu(x, 0.2),
                torch.add(x, y, alpha=3) - (2 - x).clamp(min=0.5) / (y**2 + 1) + x**3,
                torch.where((x > 0) & ~(y > 1), x, y).masked_fill(x < -1, 7.0).clamp(-0.5, 8),
                functional.gelu(x, approximate="tanh") + functional.elu(y) + functional.mish(x),
                (x * 3).long() + torch.arange(2, 20, 3),
                x.triu(1) + 2 * y.tril() + torch.full((6,), 0.25) + torch.ones_like(x),
                x,
            )

        self.check(Function(function), x=torch.randn(4, 6), y=torch.randn(4, 6))

    def test_movement(self):
        def function(_, x, places):
            a, b = x.split([2, 4], dim=1)
            return (
                torch.cat([b[:, 1::2], a, x[:, -1:]], dim=1).permute(2, 0, 1),
                torch.stack(x.unbind(0), dim=-1)[2, :, 1:],
                x[:, places] + x.index_select(1, places.abs()),
                x[places[1:, None], places],
                x.gather(1, places.abs().expand(2, 4, 3)),
                functional.pad(
                    x.repeat(2, 1, 1).repeat_interleave(2, dim=2), (1, 0, 2, 3), value=4
                ),
                x.softmax(1).amax(0) + x.mean((0, 2), keepdim=True)[0] + x.sum(),
            )

        self.check(Function(function), x=torch.randn(3, 6, 5), places=torch.tensor([5, -2, 0]))

    def test_images(self):
        def function(m, x):
            return (
                functional.max_pool2d(x, 3, 2, ceil_mode=True),
                functional.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
                functional.adaptive_avg_pool2d(x, (3, 4)),
                functional.interpolate(x, scale_factor=2),
                functional.interpolate(x, size=(11, 7), mode="bilinear"),
                m.norm(m.conv(x)),
            )

        conv, norm = nn.Conv2d(4, 6, (5, 3), padding="same", groups=2), nn.GroupNorm(2, 6)
        nn.init.normal_(norm.weight)
        self.check(Function(function, conv=conv, norm=norm), x=torch.randn(2, 4, 8, 10))

    def test_products(self):
        def function(m, x):
            return (
                x @ m.w @ m.w.t() @ m.v,
                torch.einsum("bij,bik->jk", x, x),
                torch.addmm(m.v, x[0], m.w @ m.w.t(), beta=2, alpha=0.5),
            )

        module = Function(function, w=torch.randn(8, 3), v=torch.randn(8))
        self.check(module, x=torch.randn(2, 5, 8))

    def test_masked_encoder_layer(self):
        layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        module = Function(lambda m, x, pad: (m.layer(x, src_key_padding_mask=pad),), layer=layer)
        pad = torch.arange(5) >= torch.tensor([[3], [5]])
        assert "sdpa" in self.check(module, x=torch.randn(2, 5, 16), pad=pad)

    def test_dynamic_size_as_an_operand(self):
        module = Function(lambda _, x, i: x[i, i] / x.shape[1])

        def inputs(rows):
            return {"x": torch.randn(3, rows), "i": torch.tensor([-1, 0, 2])}

        model = Model(
            export(module, inputs(4), dynamic={"x": {1: Range("rows", 3, 50)}}), self.folder
        )
        agree(model, module, inputs(37), ["output"], 1e-6)

    def test_spelled_out_norm_and_grouping_become_single_nodes(self):
        def function(m, q, kv):
            q = m.weight * (q * torch.rsqrt(q.pow(2).mean(-1, keepdim=True) + 1e-6))
            kv = kv[:, :, None].expand(1, 2, 3, 5, 8).reshape(1, 6, 5, 8)
            return (functional.scaled_dot_product_attention(q, kv, kv, is_causal=True),)

        module = Function(function, weight=torch.randn(8))
        types = self.check(module, q=torch.randn(1, 6, 5, 8), kv=torch.randn(1, 2, 5, 8))
        assert [type_ for type_ in types if type_ != "reshape"] == ["rmsnorm", "sdpa"]

    @pytest.mark.parametrize(("cubic", "joined"), [(0.044715, True), (0.05, False)])
    def test_a_gelu_that_is_spelt_out_in_half_becomes_one_node(self, cubic, joined):
        def function(_, x):
            inner = (2 / torch.pi) ** 0.5 * (x + cubic * torch.pow(x, 3.0))
            return 0.5 * x * (1.0 + torch.tanh(inner)), x * 0.5 * (1.0 + torch.erf(x / 2**0.5))

        x = torch.linspace(-60, 60, 999).half()
        exported = export(Function(function), {"x": x})
        types = node_types(exported)
        assert ("gelu_approx_tanh_fwd" in types) == joined and "gelu_fwd" in types
        got = Model(exported, self.folder).run({"x": x})
        for index, wanted in enumerate(function(None, x.float())):
            torch.testing.assert_close(got[f"output_{index}"].float(), wanted, rtol=2e-3, atol=2e-3)

    @pytest.mark.parametrize(("shift", "is_read"), [(0, False), (9, False), (1, True)])
    def test_a_constant_mask_is_dropped_if_it_is_plain(self, shift, is_read):
        def function(_, q, kv):
            mask = torch.arange(6) <= torch.arange(5)[:, None] + shift
            return (functional.scaled_dot_product_attention(q, kv, kv, attn_mask=mask, scale=0.3),)

        inputs = {"q": torch.randn(1, 2, 5, 8), "kv": torch.randn(1, 2, 6, 8)}
        self.check(Function(function), **inputs)
        assert ('"attn_mask"' in export(Function(function), inputs).graph) == is_read

    def test_a_mask_that_hides_nothing_leaves_attention_causal(self):
        def function(_, x):
            attend = functional.scaled_dot_product_attention
            return (attend(x, x, x, torch.ones(8, 8, dtype=torch.bool), is_causal=True),)

        self.check(Function(function), x=torch.randn(1, 2, 8, 16))

    def test_an_output_may_be_channels_last(self):
        module, inputs = nn.AvgPool2d(3, 1, 1), {"x": torch.randn(2, 8, 5, 6)}
        got = compiled(export(module, inputs, channels_last=["output"]))(inputs)["output"]
        assert got.is_contiguous(memory_format=torch.channels_last)
        torch.testing.assert_close(got, module(inputs["x"]))
        with pytest.raises(ExportError, match="channels_last must list .*: output"):
            export(module, inputs, channels_last=["y"])

    def test_rounding_writing_and_operators_that_pytorch_restates(self):
        def function(m, x, i):
            y = x.clone()
            y[-1, 1::2] = x[0, :3]
            y[x > 1] = 5
            return (
                i // -4 + 10 * (i % 3) + 100 * x.argmax(1, keepdim=True),
                y.roll(2, 1) + x.std(1, keepdim=True) + x.log_softmax(1) + m.w.sort()[0],
                m.w * (x * torch.rsqrt(torch.add(x.pow(2).mean(-1, True), 0.5, alpha=3))),
            )

        module = Function(function, w=torch.randn(6))
        self.check(module, x=torch.randn(4, 6), i=torch.arange(-12, 12).view(4, 6))

    def test_what_language_models_do_with_a_dynamic_length(self):
        def function(_, x, turns):
            length = x.shape[1]
            pairs, turns = (torch.view_as_complex(t.unflatten(-1, (4, 2))) for t in (x, turns))
            x = torch.view_as_real(pairs * turns[:length]).flatten(2)
            later = torch.ones(length, length, dtype=torch.bool).triu(1)
            x = (x @ x.transpose(1, 2) / 3).masked_fill(later, -torch.inf).softmax(-1) @ x
            return x.diff(dim=1, prepend=x[:, -1:]).flip(1).cumsum(1) + x / (length + 1) ** 0.5

        def inputs(length):
            return {"x": torch.randn(2, length, 8), "turns": torch.randn(9, 8)}

        module = Function(function)
        exported = export(module, inputs(4), dynamic={"x": {1: Range("length", 1, 9)}})
        model = Model(exported, self.folder)
        assert any(name.startswith("attention") for name in model.kernel_names())
        for length in (1, 7):
            agree(model, module, inputs(length), ["output"], 1e-5)


def test_the_first_export_of_a_process():
    """Other tests find the tracer loaded already."""
    script = "import torch, hgc_export; hgc_export.export(torch.nn.ReLU(), {'x': torch.ones(1)})"
    subprocess.run(
        [sys.executable, "-Bc", script], cwd=Path(__file__).parents[2] / "python", check=True
    )


class TestInputs:
    def test_they_go_by_keyword_and_one_example_may_serve_several(self):
        class Difference(nn.Module):
            def forward(self, a, unused=None, b=None):
                return a - b

        x = torch.ones(3)
        (node,) = json.loads(export(Difference(), {"b": x, "a": x}).graph)["nodes"]
        assert (node["in_0"], node["in_1"]) == ("a", "b")

    def test_an_encoder_takes_a_mask(self):
        encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 8, batch_first=True), 1)
        inputs = {"src": torch.randn(2, 3, 8), "mask": torch.randn(3, 3)}
        assert "sdpa" in node_types(export(encoder.eval(), inputs))


class TestRefusals:
    def test_every_unmapped_operator_is_named(self):
        inner = Function(lambda _, x: x.det())
        module = Function(lambda m, x: m.inner(x).relu() + torch.rand_like(x), inner=inner)
        with pytest.raises(ExportError, match=r"aten.*det.*\(in inner\)\n.*aten.rand_like"):
            export(module, {"x": torch.randn(4, 4)})

    def test_training_mode(self):
        with pytest.raises(ExportError, match=r"\.eval\(\)"):
            export(nn.Dropout(), {"x": torch.randn(4, 3)})

    def test_size_that_depends_on_values(self):
        with pytest.raises(ExportError, match="nonzero"):
            export(Function(lambda _, x: x.nonzero().sum()), {"x": torch.randn(4, 3)})

    def test_part_that_the_least_size_lacks(self):
        module, dynamic = Function(lambda _, x: x[-2:]), {"x": {0: Range("rows", 1, 9)}}
        with pytest.raises(ExportError, match="needs rows to be at least 2"):
            export(module, {"x": torch.randn(4)}, dynamic=dynamic)

    def test_bad_ranges_and_names(self):
        with pytest.raises(ExportError, match="typical <= max"):
            Range("rows", 1, 9, 10)
        with pytest.raises(ExportError, match="names axis 1"):
            export(nn.ReLU(), {"x": torch.randn(4)}, dynamic={"x": {1: Range("rows", 1, 9)}})
        with pytest.raises(ExportError, match="no other input or output"):
            export(nn.ReLU(), {"x": torch.randn(4)}, outputs=["x"])
