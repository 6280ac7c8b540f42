"""Tiny checkpoints of Hugging Face language models, and holding a file against transformers."""

import os

import pytest
import torch
import transformers

from hgc.generation import Generator, Settings, build
from running import DEVICE

PROMPT, VOCABULARY, CONTEXT = [17, 4, 90, 31, 9, 55, 3], 97, 32
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": CONTEXT,
    "bos_token_id": 0,
    "eos_token_id": None,
    "pad_token_id": None,
}
ALTERNATING = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
FAMILIES = {
    "gpt2": {},
    "llama": {},
    "qwen2": {"use_sliding_window": True, **ALTERNATING},
    "qwen3": {},
    "gemma": {},
    "gemma2": {"attn_logit_softcapping": 1.0, "query_pre_attn_scalar": 16, **ALTERNATING},
    "gemma3_text": ALTERNATING,
    "mistral": {"sliding_window": 5},
    "mixtral": {"num_local_experts": 4, "sliding_window": 9},
    "qwen2_moe": {"shared_expert_intermediate_size": 32, **EXPERTS},
    "qwen3_moe": EXPERTS,
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 2, **ALTERNATING},
    "phi3": {},
    "gpt_neox": {},
}


def only_in_full(*values):
    reason = "make test-generation runs it, without SAMPLE"
    is_left_out = not os.environ.get("ALL_LANGUAGE_MODELS")
    return pytest.param(*values, marks=pytest.mark.skipif(is_left_out, reason=reason))


def tiny(family, **changes):
    """Its weights are large enough for attention and position to matter."""
    config = transformers.AutoConfig.for_model(family, **SIZES | FAMILIES.get(family, {}) | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    with torch.no_grad():
        for parameter in model.parameters():
            scale = 1.5 * config.hidden_size**-0.5 if parameter.dim() > 1 else 0.1
            parameter.add_(torch.randn_like(parameter), alpha=scale)
    return model.eval()


def generator_of(folder, **settings):
    arch = os.environ.get("HGC_ARCH") or ("gfx942" if DEVICE == "sim" else "native")
    options = ["--compute-units=4"] * (DEVICE == "sim")
    build(folder, folder / "model.hgc", Settings(**settings), arch=arch, options=options)
    return Generator(folder / "model.hgc", DEVICE)


def assert_follows(generator, model, prompt=PROMPT, count=12, tolerance=1e-4):
    """At each step the logits are the model's, normwise. Returns the tokens, and the model's."""
    steps = [(t, torch.from_numpy(generator.logits)) for t in generator.tokens(prompt, count)]
    tokens, found = [token for token, _ in steps], torch.stack([logits for _, logits in steps])
    with torch.no_grad():
        expected = model(torch.tensor([prompt + tokens[:-1]])).logits[0, -count:].float()
    assert ((found - expected).norm(dim=1) / expected.norm(dim=1)).max() < tolerance
    assert tokens == found.argmax(1).tolist()
    return tokens, expected.argmax(1).tolist()
