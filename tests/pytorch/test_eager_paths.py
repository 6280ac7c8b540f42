"""The graph takes the path that eager PyTorch takes, at every size, or the export is refused."""

import pytest
import sympy
import torch
import transformers
from torch import nn
from torch.utils._sympy.functions import FloorDiv, Min

from hgc_export import ExportError, Range, export
from hgc_export.guards import check_guard
from hgc_export.sizes import as_size
from hgc_export.symbols import Symbols
from running import Function, Model, node_types

ROWS = {"x": {0: Range("rows", 1, 8)}}


def agree(model, module, inputs, tolerance=1e-5):
    with torch.no_grad():
        expected = module(*inputs.values())
    got = model.run(inputs)["output"]
    torch.testing.assert_close(got, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


class TestDynamicSizes:
    @pytest.mark.parametrize(
        "function",
        [
            lambda x: x * 2 if x.shape[0] == 1 else x + 100,
            lambda x: x.clamp(max=1e9) if x.shape[0] < 2 else x + 0,
            lambda x: x + torch.tensor(1.0 if x.shape[0] > 1 else 2.0),
            lambda x: x.squeeze().sum(0),
            lambda x: x.squeeze(0) + 1,
        ],
    )
    def test_another_path_at_size_one_is_refused(self, function):
        module, inputs = Function(lambda _, x: function(x)), {"x": torch.zeros(4, 3)}
        with pytest.raises(ExportError, match="where rows is 1"):
            export(module, inputs, dynamic=ROWS)
        export(module, inputs, dynamic={"x": {0: Range("rows", 2, 8)}})

    def test_so_is_one_that_needs_two_sizes_of_one(self):
        module = Function(lambda _, x: -x if x.numel() == 1 else x + 1)
        dynamic = {"x": {0: Range("a", 1, 8), 1: Range("b", 1, 8)}}
        with pytest.raises(ExportError, match="where a is 1 and b is 1"):
            export(module, {"x": torch.zeros(4, 3)}, dynamic=dynamic)

    def test_views_that_differ_at_size_one_are_no_other_path(self, tmp_path):
        def function(_, x):
            rows = x.shape[0]
            y = (x + 1).t().contiguous().t().reshape(-1).view(rows, 3).squeeze().view(rows, 3)
            y[:, 1] = x[:rows, 0] * torch.tensor(rows)
            causal = torch.ones(rows, rows).tril() if rows > 1 else torch.ones(1, 1)
            return causal @ y + x[:1].expand(rows, 3) / rows**0.5

        module = Function(function)
        model = Model(export(module, {"x": torch.randn(4, 3)}, dynamic=ROWS), tmp_path)
        for rows in (1, 5):
            agree(model, module, {"x": torch.randn(rows, 3)})

    @pytest.mark.parametrize(
        ("condition", "reason"),
        [
            (lambda a, b: a == 7, "not where a is 7"),
            (lambda a, b: a % 2, "not where a is 3"),
            (lambda a, b: a * b > 60, "not where a is 8, b is 8"),
            (lambda a, b: a > 6, "not where a is 7"),
        ],
    )
    def test_a_branch_within_the_range_is_refused(self, condition, reason):
        module = Function(lambda _, x: -x if condition(*x.shape) else x + 1)
        dynamic = {"x": {0: Range("a", 2, 8), 1: Range("b", 2, 8)}}
        with pytest.raises(ExportError, match=reason):
            export(module, {"x": torch.zeros(4, 5)}, dynamic=dynamic)

    def test_two_dimensions_are_not_taken_for_one(self):
        module = Function(lambda _, x: -x if x.shape[0] == x.shape[1] else x + 1)
        dynamic = {"x": {0: Range("a", 2, 8), 1: Range("b", 2, 8)}}
        with pytest.raises(ExportError, match="only if Eq|equals"):
            export(module, {"x": torch.zeros(4, 4)}, dynamic=dynamic)

    def test_guards_that_always_hold_pass(self):
        n = sympy.Symbol("s0", integer=True, positive=True)

        def up_to(most):
            return Symbols({n: as_size(Range("n", 2, most))})

        check_guard(sympy.Eq(Min(16 * n, 32 * n), 16 * n), up_to(2**30))
        halves = sympy.Eq(FloorDiv(n, 2) + FloorDiv(n + 1, 2), n)
        check_guard(halves, up_to(5000))
        with pytest.raises(ExportError, match="narrow the range of n"):
            check_guard(halves, up_to(2**30))


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_the_manuals_recipe_with_grouped_heads(tmp_path, attention):
    sizes = {"vocab_size": 100, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(
        **sizes,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.2,  # so that attention is far from uniform
        attn_implementation=attention,
    )
    module = transformers.LlamaForCausalLM(config).eval().bfloat16()
    module.config.use_cache = False
    axes = {0: Range("batch", 1, 8), 1: Range("length", 1, 2048, 512)}
    inputs = {"input_ids": torch.ones(2, 16).long(), "attention_mask": torch.ones(2, 16).long()}
    exported = export(module, inputs, dynamic=dict.fromkeys(inputs, axes), outputs=["logits"])
    assert node_types(exported).count("rmsnorm") == 3
    # The whole range takes several times the kernels.
    model = Model(exported, tmp_path, "gfx942", "--dim", "batch=1:3", "--dim", "length=1:19")
    assert any(name.startswith("attention") for name in model.kernel_names())
    for batch, length in ((1, 1), (3, 1), (3, 19)):
        mask = (torch.arange(length) < torch.tensor([[19], [7], [12]])[:batch]).long()
        inputs = {"input_ids": torch.randint(100, (batch, length)), "attention_mask": mask}
        with torch.no_grad():
            expected = module(**inputs).logits.float()
        assert (model.run(inputs)["logits"] - expected).norm() < 0.02 * expected.norm()


class TestFastPaths:
    @staticmethod
    def layer():
        return nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)

    @pytest.mark.filterwarnings("ignore:.*nested tensors")
    @pytest.mark.parametrize(
        "options", [{}, {"mask_check": False}, {"enable_nested_tensor": False}]
    )
    def test_an_encoder_with_a_padding_mask(self, tmp_path, options):
        encoder = nn.TransformerEncoder(self.layer(), 2, nn.LayerNorm(8), **options)
        nn.init.normal_(encoder.norm.bias)
        module = Function(lambda m, x, pad: m.e(x, src_key_padding_mask=pad).mean(1), e=encoder)
        x = torch.randn(2, 3, 8)
        model = Model(export(module, {"x": x, "pad": torch.zeros(2, 3).bool()}), tmp_path)
        for pad in ([[0, 0, 0], [0, 1, 1]], [[0, 0, 1], [1, 0, 0]], [[0, 0, 0], [1, 1, 1]]):
            agree(model, module, {"x": x, "pad": torch.tensor(pad).bool()})

    @pytest.mark.parametrize("is_enabled", [True, False])
    def test_a_layer_with_a_finite_mask(self, tmp_path, monkeypatch, is_enabled):
        monkeypatch.setattr(torch.backends.mha, "_is_fastpath_enabled", is_enabled)
        module, x = self.layer().eval(), torch.randn(2, 3, 8)
        model = Model(export(module, {"src": x, "src_mask": torch.zeros(3, 3)}), tmp_path)
        agree(model, module, {"src": x, "src_mask": torch.randn(3, 3).triu(1)})

    def test_attention_with_a_query_that_sees_nothing(self, tmp_path):
        def function(m, x, mask):
            return m.attention(x, x, x, attn_mask=mask, need_weights=False)[0]

        module = Function(function, attention=nn.MultiheadAttention(8, 2, batch_first=True))
        x = torch.randn(2, 3, 8)
        model = Model(export(module, {"x": x, "mask": torch.zeros(3, 3).bool()}), tmp_path)
        agree(model, module, {"x": x, "mask": torch.ones(3, 3).bool().triu()})


class TestModes:
    def test_hooks_run(self, tmp_path):
        module = nn.Linear(3, 3)
        module.register_forward_pre_hook(lambda _, inputs: (inputs[0] + 1,))
        module.register_forward_hook(lambda _, inputs, output: output * 2)
        inputs = {"x": torch.randn(2, 3)}
        agree(Model(export(module, inputs), tmp_path), module, inputs)

    @pytest.mark.parametrize("is_inside", [True, False])
    def test_autocast(self, tmp_path, is_inside):
        def function(m, x):
            with torch.autocast(
                "cpu", torch.bfloat16, enabled=is_inside or torch.is_autocast_enabled("cpu")
            ):
                return m.linear(x)

        module, inputs = Function(function, linear=nn.Linear(3, 3)), {"x": torch.randn(2, 3)}
        with torch.autocast("cpu", torch.bfloat16, enabled=not is_inside):
            agree(Model(export(module, inputs), tmp_path), module, inputs)

    @pytest.mark.parametrize("size", [4, 2**24])
    def test_a_module_that_asks_whether_it_is_traced(self, size):
        module = Function(lambda _, x: x * (2 if torch.compiler.is_compiling() else 3))
        with pytest.raises(ExportError, match="another path while it is traced"):
            export(module, {"x": torch.ones(size)})

    @pytest.mark.parametrize("size", [4, 2**24])
    def test_a_module_that_counts_its_calls(self, size):
        def function(m, x):
            m.calls += 1
            return x * m.calls

        module = Function(function)
        module.calls = 0
        with pytest.raises(ExportError, match="it keeps state"):
            export(module, {"x": torch.ones(size)})

    @pytest.mark.parametrize(
        ("function", "reason"),
        [
            (lambda m, x: x.add_(1), "changes x"),
            (lambda m, x: x.nonzero() + m.count.add_(1), "nonzero"),
            (lambda m, x: nn.functional.dropout(x), r"\.eval\(\)"),
            (lambda m, x: x if x.sum() > 0 else -x, "PyTorch cannot trace"),
        ],
    )
    def test_refusals_leave_the_module_as_it_was(self, function, reason):
        module, x = Function(function), torch.ones(3)
        module.register_buffer("count", torch.zeros(1))
        with pytest.raises(ExportError, match=reason):
            export(module, {"x": x})
        assert module.count.item() == 0 and x.equal(torch.ones(3))
