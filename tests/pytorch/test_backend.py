"""torch.compile with hgc as its back end, against eager PyTorch."""

import copy
import logging
import re
from pathlib import Path

import pytest
import torch
import torchvision
import transformers
from torch import nn
from torch.nn import functional

import hgc
from hgc.backend import backend, region
from running import DEVICE, Function

PLACE = "cuda" if DEVICE == "gpu" else "cpu"


class Log(logging.Handler):
    def __init__(self):
        super().__init__()
        self.lines, self.graphs = [], []

    def emit(self, record):
        self.lines.append(record.getMessage())

    def count(self, text):
        return sum(text in line for line in self.lines)


@pytest.fixture(autouse=True)
def log(monkeypatch):
    """The back end's messages, and the graphs that it compiled."""
    handler, logger, compiled = Log(), logging.getLogger("hgc"), region.compiled

    def noted(exported, *options):
        handler.graphs.append(exported.graph)
        return compiled(exported, *options)

    monkeypatch.setattr(region, "compiled", noted)
    torch._dynamo.reset()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    with torch.device(PLACE), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield handler
    logger.removeHandler(handler)


def with_hgc(module, fallback=False, dynamic=None, **options):
    options |= {"fallback": fallback, "device": DEVICE}
    return torch.compile(module, backend=backend, dynamic=dynamic, options=options)


def check_steps(module, batches, tolerance=1e-4, **options):
    """Each step must give eager's result, gradients and buffers."""
    twin = copy.deepcopy(module)
    compiled = with_hgc(twin, **options)

    def step(function, owner, inputs):
        torch.manual_seed(1)
        owner.zero_grad()
        result = function(*inputs)
        (result * torch.randn(result.shape)).sum().backward()
        gradients = {name: p.grad for name, p in owner.named_parameters()}
        return {"result": result.detach(), **gradients, **dict(owner.named_buffers())}

    for inputs in batches:
        got, want = step(compiled, twin, inputs), step(module, module, inputs)
        floor = 1e-2 * max(
            p.grad.float().norm() for p in module.parameters()
        )  # some are 0 by rights
        for name, value in want.items():
            assert (got[name].shape, got[name].dtype) == (value.shape, value.dtype), name
            error = (got[name].double() - value).norm()
            assert error <= tolerance * max(value.double().norm(), floor), name


def has_nodes(log, *types):
    return all(any(f'"type": "{type_}"' in graph for graph in log.graphs) for type_ in types)


def test_training_a_resnet(log):
    block = torchvision.models.resnet.BasicBlock(8, 8)
    stem = [nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    module = nn.Sequential(*stem, block, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 5))
    module.to(memory_format=torch.channels_last)
    images = (
        torch.randn(2, 3, 14, 14).contiguous(memory_format=torch.channels_last) for _ in range(2)
    )
    check_steps(module, [[image] for image in images])
    assert len(log.graphs) == 2
    assert has_nodes(log, "conv_dgrad", "conv_wgrad", "batchnorm_bwd", "resample_bwd")


def test_training_gpt2_with_dropout(log):
    config = transformers.GPT2Config(
        vocab_size=40, n_positions=16, n_embd=32, n_layer=1, n_head=2, attn_pdrop=0
    )
    model = transformers.GPT2LMHeadModel(config)
    model.loss_type = "ForCausalLM"  # or a warning about it breaks the graph
    module = Function(lambda m, x: m.model(x, labels=x, use_cache=False).loss, model=model).train()
    check_steps(module, [[torch.randint(40, (2, 9))]])
    assert len(log.graphs) == 2
    assert has_nodes(log, "sdpa", "sdpa_bwd", "layernorm_bwd")


@pytest.mark.parametrize(
    ("allows", "is_read"),
    [
        (lambda row, column, _: column <= row, False),
        (lambda row, column, _: column + row >= 0, False),
        (lambda row, column, _: column <= row + 1, True),
        (lambda row, column, x: (column <= row) | (x.sum() > 1e9), True),
    ],
    ids=["causal", "open", "shifted", "from an input"],
)
def test_a_mask_is_dropped_only_if_it_is_known_to_be_plain(allows, is_read, log):
    def function(m, x):
        places = torch.arange(6, device=x.device)
        q, kv = m.layer(x[:, :, :5]), m.layer(x)
        return functional.scaled_dot_product_attention(
            q, kv, kv, allows(places[:5, None], places, x)
        )

    check_steps(Function(function, layer=nn.Linear(8, 8)), [[torch.randn(1, 2, 6, 8)]])
    assert has_nodes(log, "sdpa", "sdpa_bwd")
    assert ['"attn_mask"' in graph for graph in log.graphs] == [is_read] * 2


def test_training_with_dynamic_sizes_and_autocast(log):
    def function(m, x):
        with torch.autocast(PLACE, torch.bfloat16):
            return m.layer(x).float()

    layer = nn.TransformerEncoderLayer(16, 2, 16, 0, "gelu", batch_first=True)
    module = Function(function, layer=layer).train()
    check_steps(module, [[torch.randn(3, n, 16)] for n in (5, 12)], 3e-2, dynamic=True)
    assert len(log.graphs) == 2 and has_nodes(log, "sdpa_bwd")


def test_the_other_gradient_nodes(log):
    layers = [nn.ConvTranspose2d(2, 4, 3, 2, output_padding=1), nn.GroupNorm(2, 4), nn.SiLU()]
    module = nn.Sequential(*layers, nn.AvgPool2d(2), nn.RMSNorm(4), nn.Upsample(scale_factor=2))
    check_steps(module, [[torch.randn(2, 2, 3, 3, requires_grad=True)]])


@pytest.mark.parametrize(
    "options", [{}, {"reduction": "none"}, {"weight": torch.rand(7, device=PLACE)}]
)
def test_cross_entropy_with_ignored_rows(options):
    module = Function(
        lambda m, y: functional.cross_entropy(m.x * 9, y, ignore_index=-1, **options),
        x=torch.randn(4, 7),
    )
    check_steps(module, [[torch.tensor([6, -1, 0, 3])]])


def test_a_range_grows_with_the_sizes(log):
    compiled = with_hgc(
        lambda x: (torch.cat([x, x[:1]]).relu() / x.shape[0], x.shape[0] * 2), dynamic=True
    )
    for rows in (3, 40, 100, 5):
        x = torch.randn(rows)
        torch.testing.assert_close(compiled(x), (torch.cat([x, x[:1]]).relu() / rows, rows * 2))
    assert len(log.graphs) == 2


def test_a_guard_that_the_compiler_cannot_know():
    compiled = with_hgc(lambda x: x.view(-1, 2).sum(1), dynamic=True)
    for size in (6, 10):
        x = torch.randn(size)
        torch.testing.assert_close(compiled(x), x.view(-1, 2).sum(1))


def test_what_hgc_cannot_take_runs_in_eager_and_is_logged(log):
    def function(x):
        return torch.linalg.inv(x.t() * 2 + torch.rand_like(x)).sin() + x

    x = torch.randn(3, 3) + 4 * torch.eye(3)
    torch.manual_seed(1)
    expected = function(x)
    torch.manual_seed(1)
    torch.testing.assert_close(with_hgc(function, fallback=True)(x), expected)
    assert log.count("linalg_inv") == 1 and log.count("draws random numbers") == 1
    assert len(log.graphs) == 2
    torch._dynamo.reset()
    with pytest.raises(Exception, match="linalg_inv"):
        with_hgc(function)(x)


def test_a_region_that_the_compiler_refuses_runs_in_eager(log):
    def function(m, x):
        return functional.scaled_dot_product_attention(x, m.k, m.v, is_causal=True, enable_gqa=True)

    module = Function(function, k=torch.randn(1, 1, 5, 8), v=torch.randn(1, 1, 5, 8))
    check_steps(module, [[torch.randn(1, 2, 5, 8)]], fallback=True, flags=["--no-such-option"])
    assert log.count("no-such-option") == 2


def test_views_writes_and_layouts():
    def function(x, y):
        y.mul_(2)
        z = (x + y).t()
        return z, z[1:], x.view(-1), z.sum(), x.new_zeros(0)

    x, y = torch.randn(9)[1:].view(2, 4), torch.randn(2, 8)[:, ::2]
    twin = y.clone()
    got, want = with_hgc(function)(x, y), function(x, twin)
    torch.testing.assert_close((got, y), (want, twin))
    assert [t.stride() for t in got[:3]] == [t.stride() for t in want[:3]]
    assert got[2].data_ptr() == x.data_ptr()
    got[0].zero_()
    assert not got[1].any()


def test_the_cache_on_disk(log, tmp_path, monkeypatch):
    monkeypatch.setenv("HGC_CACHE_DIR", str(tmp_path))
    for loads in (0, 1, 1):
        torch._dynamo.reset()
        x = torch.randn(5)
        torch.testing.assert_close(with_hgc(lambda x: x.exp() + 1)(x), x.exp() + 1)
        assert log.count("loaded from the cache") == loads
        (entry,) = (tmp_path / "torch").iterdir()
        if loads:
            entry.write_bytes(entry.read_bytes()[:-9])


class TestCompare:
    def test_a_module_that_agrees(self):
        module = nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True))
        comparison = hgc.compare(module, {"x": torch.randn(2, 4)}, device=DEVICE)
        assert comparison and comparison.error < 1e-6

    def test_the_first_submodule_that_departs_is_named(self):
        """The sine of a large number shows the last bit of a sum, whose order is hgc's own."""
        chaos = Function(lambda _, x: (x.sum(1) * 1e9).sin())
        module = nn.Sequential(nn.ReLU(), nn.Sequential(chaos), nn.ReLU(inplace=True))
        comparison = hgc.compare(module, {"x": torch.randn(16, 999)}, device=DEVICE)
        assert not comparison and comparison.submodule == "1.0"
        assert [path for path, _ in comparison.errors] == ["0", "1.0", "1", "2", ""]


def test_the_readmes_example_runs(log, monkeypatch, tmp_path):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    example = re.findall(r"```python\n(.*?)```", readme, re.S)[1]
    monkeypatch.chdir(tmp_path)
    names = {"backend": backend}  # only pip registers its name
    exec(example.replace('backend="hgc"', "backend=backend"), names)
    module, x = names["module"], names["x"]
    torch.testing.assert_close(hgc.load("model.hgc")(x=x)["output"], module(x))
    assert len(log.graphs) == 2 and module[0].weight.grad.any()
