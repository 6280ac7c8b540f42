"""Language models with narrow weights, rounded at build time or read from GPTQ and AWQ."""

import ctypes
import json

import ml_dtypes
import numpy
import pytest
import safetensors.torch
import torch

from hgc.generation.checkpoint import Checkpoint
from hgc.generation.formats import FORMATS, format_of
from hgc.generation.packed import PackedMatrix
from hgc.native import LoadArgs, call, library
from language_models import assert_follows, generator_of, only_in_full, tiny
from running import hgc

WIDE = {"hidden_size": 256, "head_dim": 64, "intermediate_size": 320, "num_hidden_layers": 1}
# The most that rounding may change a weight, as a share of its group's largest magnitude.
STEPS = {
    "fp8": 1 / 27,
    "int8": 1 / 252,
    "int4": 1 / 14.8,
    "int4-symmetric": 1 / 7.9,
    "mxfp4": 1 / 4,
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", FORMATS)
def test_rounding_stays_within_a_step(name, dtype):
    groups = torch.randn(50, 4, 32) * torch.logspace(-1, 3, 50)[:, None, None]
    groups[0, 0], groups[1, 0], groups[2, 0] = 0, groups[1, 0].abs() + 1, -3
    values = FORMATS[name].values(FORMATS[name].quantize(groups, dtype)).view_as(groups)
    assert ((values - groups).abs() <= STEPS[name] * groups.abs().amax(-1, keepdim=True)).all()


def test_mxfp4_has_the_codes_of_ml_dtypes():
    groups = torch.arange(-63, 65).clamp(max=63).view(-1, 1, 2) / 8
    groups = torch.cat([groups, torch.full_like(groups, 4)], 2)
    codes, scales = FORMATS["mxfp4"].quantize(groups / 32, torch.float16)
    expected = groups.numpy().astype(ml_dtypes.float4_e2m1fn).view(numpy.uint8)
    assert (codes.numpy() == expected).all()
    assert (scales.numpy().view(ml_dtypes.float8_e8m0fnu) == 1 / 32).all()


def round_matrices(model, name, dtype):
    if model.lm_head.weight is model.get_input_embeddings().weight:
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    for key, weight in model.named_parameters():
        if any(part in key for part in ("proj", "c_attn", "c_fc", "lm_head")) and weight.dim() > 1:
            matrix, form = (
                weight.data.T if ".c_" in key else weight.data,
                format_of(name, "lm_" in key),
            )
            groups = matrix.unflatten(-1, (-1, form.group_size(matrix.shape[-1], 128)))
            matrix.copy_(form.values(form.quantize(groups, dtype)))


@pytest.mark.parametrize(
    ("family", "name", "dtype"),
    [
        ("qwen2", "int4", "bfloat16"),
        only_in_full("llama", "int4", "float32"),
        only_in_full("gpt2", "int8", "float16"),
        only_in_full("llama", "fp8", "float32"),
        only_in_full("llama", "int4-symmetric", "float16"),
        only_in_full("llama", "mxfp4", "bfloat16"),
        only_in_full("mixtral", "int4", "float32"),
        only_in_full("qwen3_moe", "mxfp4", "float32"),
    ],
)
def test_a_model_is_that_of_the_rounded_weights(family, name, dtype, tmp_path):
    model = tiny(family, **WIDE, **{"layer_types": None} if family == "qwen2" else {})
    model.save_pretrained(tmp_path)
    generator = generator_of(tmp_path, quantize=name, dtype=dtype)
    round_matrices(model, name, getattr(torch, dtype))
    tolerance = {"float32": 1e-4, "float16": 5e-3, "bfloat16": 4e-2}[dtype]
    assert_follows(generator, model, count=4, tolerance=tolerance)
    if family == "qwen2":  # the entries share the codes, and Q, K and V take one kernel
        elements = sum(p.numel() for key, p in model.named_parameters() if "proj" in key)
        others = 3 * model.lm_head.weight.numel()
        size, file = ctypes.c_size_t(), tmp_path / "model.hgc"
        load = LoadArgs(ctypes.sizeof(LoadArgs), bytes(file))
        call(library().hgc_weights_size, ctypes.byref(load), ctypes.byref(size))
        assert size.value < 0.6 * elements + others
        assert hgc("inspect", file, "--entry=decode").count("(matvec)") == 5


def words(codes, bits, places=None):
    """Packs along the last axis: the element places[i] of each run goes to a word's field i."""
    runs = codes.long().unflatten(-1, (-1, 32 // bits))
    return sum(runs[..., p] << i * bits for i, p in enumerate(places or range(32 // bits))).int()


def packed(shape, method, bits=4, group_size=64, sym=False, desc_act=False, **config):
    """Random tensors in a checkpoint's layout, and the matrix that they stand for."""
    rows, width = shape
    groups = torch.arange(width) // (group_size if group_size > 0 else width)
    if desc_act:
        groups = groups[torch.randperm(width, generator=torch.Generator().manual_seed(width))]
    codes, count = torch.randint(2**bits, (width, rows)), int(groups.max()) + 1
    zeros = (
        torch.full((count, rows), 2 ** (bits - 1)) if sym else torch.randint(2**bits, (count, rows))
    )
    scales = ((torch.rand(count, rows) + 1) * 0.1 / 2**bits).half()
    if method == "awq":
        order = [0, 2, 4, 6, 1, 3, 5, 7]
        tensors = {"qweight": words(codes, 4, order), "qzeros": words(zeros, 4, order)}
    else:
        stored = words(zeros - 1 & 2**bits - 1, bits)
        if "meta" in config:
            stored = words(zeros, bits) - words(torch.ones_like(zeros), bits)
        if config.get("checkpoint_format") == "gptq_v2":
            stored = words(zeros, bits)
        qweight = words(codes.T, bits).T.contiguous()
        tensors = {"qweight": qweight, "qzeros": stored, "g_idx": groups.int()}
    return tensors | {"scales": scales}, ((codes - zeros[groups]) * scales[groups].float()).T


def save_packed(model, folder, method, **config):
    """Gives the model the values of the checkpoint."""
    model.save_pretrained(folder)
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    plain = {key: tensor.clone() for key, tensor in tensors.items()}
    for key in [key for key in tensors if "proj.weight" in key or ".experts." in key]:
        parts, plain[key] = packed(tensors.pop(key).shape, method, **config)
        tensors |= {key.replace("weight", name): part for name, part in parts.items()}
    safetensors.torch.save_file(tensors, folder / "model.safetensors")
    model = type(model).from_pretrained(None, config=model.config, state_dict=plain)
    quantization = {"quant_method": method, "bits": 4, "group_size": 64} | config
    described = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(
        json.dumps(described | {"quantization_config": quantization})
    )
    return model


@pytest.mark.parametrize(
    ("method", "config"),
    [
        ("awq", {"version": "GEMM"}),
        ("gptq", {"sym": True}),
        ("gptq", {"group_size": -1}),
        ("gptq", {"group_size": 128, "desc_act": True}),
        ("gptq", {"checkpoint_format": "gptq_v2"}),
        ("gptq", {"meta": {"quantizer": ["gptqmodel:2.2.0"]}}),
        ("gptq", {"bits": 2}),
        ("gptq", {"bits": 8}),
    ],
)
def test_a_packed_matrix_is_read(method, config, tmp_path):
    model = save_packed(tiny("llama", **WIDE), tmp_path, method, **config)
    matrix = PackedMatrix(Checkpoint(tmp_path), "model.layers.0.mlp.down_proj", 256, 320)
    codes, scales, zeros = matrix.parts(matrix.group_size)
    form = FORMATS["int8" if matrix.bits == 8 else "int4-symmetric"]
    values = form.values((codes, scales)) - form.values((zeros.expand_as(codes), scales))
    assert torch.equal(values, model.model.layers[0].mlp.down_proj.weight[:, matrix.order])
    assert matrix.has_zeros != config.get("sym", False)


@pytest.mark.parametrize(
    ("family", "method", "config"),
    [
        ("llama", "gptq", {"desc_act": True}),
        only_in_full("llama", "gptq", {"bits": 8}),
        only_in_full("qwen3", "awq", {}),
        only_in_full("mixtral", "gptq", {"desc_act": True, "sym": True}),
    ],
)
def test_a_packed_checkpoint_gives_its_models_tokens(family, method, config, tmp_path):
    model = save_packed(tiny(family, **WIDE), tmp_path, method, **config)
    tokens, expected = assert_follows(generator_of(tmp_path), model, count=4)
    assert tokens == expected
