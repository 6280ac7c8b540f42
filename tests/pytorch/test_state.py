"""Indexed stores, buffers that become state, and entries that share them."""

import copy
import json

import pytest
import torch
import transformers
from torch import nn

from hgc_export import Entry, ExportError, Range, export, export_entries
from running import Function, agree, compiled

T = torch.tensor


def with_buffers(function, **buffers):
    module = Function(function)
    for name, tensor in buffers.items():
        module.register_buffer(name, tensor)
    return module


def node_kinds(exported):
    return [node["type"] for node in json.loads(exported.graph)["nodes"]]


def test_stores_with_repeated_indices():
    def function(_, x, rows, places, y):
        written = x.clone()
        written[rows[:2], 1:3] = y[:2, :2]
        return (
            x.index_copy(0, rows[:2], y[:2]),
            x.index_add(0, rows, y, alpha=2),
            x.index_put((rows - 4, places[:, 0]), y[:, 0], accumulate=True),
            x.scatter(1, places[:, :1], 7.0),
            x.scatter_add(1, places, y),
            *(
                x.scatter_reduce(1, places, y, mode, include_self=False)
                for mode in ("amax", "mean")
            ),
            x.index_fill(1, places[0] - 5, -1),
            written,
        )

    inputs = {
        "x": torch.randn(4, 5),
        "rows": T([3, 0, 3]),
        "places": T([[1, 4, 1], [0, 0, 0], [1, 2, 3]]),
    }
    inputs["y"], module = torch.randn(3, 5), Function(function)
    agree(compiled(export(module, inputs)), module, inputs)


def test_buffers_that_change_are_state_with_their_values():
    def function(m, x):
        before = m.total * 1
        m.total += x
        m.last, m.earlier = x, m.last
        return before + m.earlier + m.steps.add_(1)

    buffers = {name: torch.randn(3) for name in ("total", "last", "earlier")}
    module = with_buffers(function, **buffers, steps=T(5), fixed=torch.ones(3))
    reference = copy.deepcopy(module)
    model = compiled(export(module, {"x": torch.randn(3)}))
    assert all(a.equal(b) for a, b in zip(module.buffers(), reference.buffers()))
    assert sorted(model.state) == ["earlier", "last", "steps", "total"]
    for _ in range(3):
        agree(model, reference, {"x": torch.randn(3)}, double=False)
    assert model.state["steps"].item() == 8


@pytest.mark.parametrize(
    "write",
    [
        lambda cache, x, at: cache[1].index_copy_(1, at, x),
        lambda cache, x, at: cache.__setitem__((1, slice(None), at), x),
        lambda cache, x, at: cache[:, :, 3:5].copy_(x),
        lambda cache, x, at: cache[0, :, 1:5:2, :2].copy_(x[..., :2]),
    ],
)
def test_a_write_into_part_of_a_buffer_is_one_store(write):
    def function(m, x, at):
        write(m.cache, x, at)
        return m.cache.sum(3)

    module = with_buffers(function, cache=torch.randn(2, 3, 6, 4))
    exported = export(module, {"x": torch.randn(3, 2, 4), "at": T([4, 1])})
    assert node_kinds(exported).count("index_copy") == 1
    model = compiled(exported)
    for at in ([4, 1], [0, 5]):
        agree(model, module, {"x": torch.randn(3, 2, 4), "at": T(at)}, double=False)


def test_a_batch_norm_in_training_keeps_its_statistics():
    module = nn.BatchNorm1d(3)
    model = compiled(export(module, {"x": torch.randn(4, 3)}))
    for _ in range(2):
        agree(model, module, {"x": torch.randn(4, 3)}, double=False)
    torch.testing.assert_close(T(model.state["running_var"]), module.running_var)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_an_attribute_that_is_only_assigned_is_no_state():
    module = nn.utils.weight_norm(nn.Linear(3, 3))
    assert '"state"' not in export(module, {"x": torch.randn(2, 3)}).graph


class Memory(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(3, 3)
        self.register_buffer("kept", torch.randn(3))

    def write(self, x):
        self.kept.copy_(self.project(x) * T([1.0, 2, 3]))

    def read(self, x):
        return self.project(x) * T([4.0, 5, 6]) + self.kept


def test_entries_share_weights_and_state(tmp_path):
    module, x = Memory().requires_grad_(False), {"x": torch.randn(3)}
    entries = {name: Entry(x, call=name) for name in ("read", "write", "project")}
    exported = export_entries(module, entries)
    assert sum("project" in key for key in exported.weights) == 2
    files = ["m.read.json", "m.write.json", "m.project.json", "m.safetensors"]
    assert [path.name for path in exported.save(tmp_path / "m")] == files
    model = compiled(exported)
    for name in ("read", "write", "read", "project"):
        x = torch.randn(3)
        torch.testing.assert_close(model[name](x=x).get("output"), getattr(module, name)(x))


class Cached(nn.Module):
    def __init__(self, is_made=True):
        super().__init__()
        sizes = {
            "vocab_size": 50,
            "hidden_size": 32,
            "intermediate_size": 48,
            "num_hidden_layers": 2,
        }
        config = transformers.LlamaConfig(
            **sizes, num_attention_heads=2, num_key_value_heads=1, initializer_range=0.2
        )
        self.model = transformers.LlamaForCausalLM(config).eval()
        self.cache = transformers.StaticCache(config, max_cache_len=16)
        if is_made:
            self.cache.early_initialization(1, 1, 16, torch.float32, "cpu")

    def forward(self, input_ids):
        return self.model(input_ids, past_key_values=self.cache).logits


def test_a_hugging_face_model_with_a_static_cache():
    module, dynamic = Cached(), {"input_ids": {1: Range("length", 1, 8)}}
    entries = {
        "prefill": Entry({"input_ids": torch.ones(1, 4).long()}, dynamic),
        "decode": Entry({"input_ids": torch.ones(1, 1).long()}),
    }
    model = compiled(export_entries(module, entries))
    for name, length in (("prefill", 5), ("decode", 1), ("decode", 1), ("prefill", 3)):
        agree(
            model[name], module, {"input_ids": torch.randint(50, (1, length))}, 1e-4, double=False
        )


def test_a_cache_that_is_made_on_the_first_call_is_refused():
    module = Cached(is_made=False)
    with pytest.raises(ExportError, match="early_initialization"):
        export(module, {"input_ids": torch.ones(1, 4).long()})
    assert not module.cache.layers[0].is_initialized
