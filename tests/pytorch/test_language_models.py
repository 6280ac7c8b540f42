"""Language models continue a prompt as transformers does."""

import os

import pytest
import torch
import transformers

from hgc.__main__ import run_language_command
from language_models import FAMILIES, PROMPT, assert_follows, generator_of, only_in_full, tiny
from running import DEVICE

USUAL = ("gpt2", "mixtral")


@pytest.mark.parametrize("family", [f if f in USUAL else only_in_full(f) for f in FAMILIES])
def test_a_tiny_model_gives_transformers_tokens(family, tmp_path):
    model = tiny(family)
    model.save_pretrained(tmp_path, max_shard_size="100KB")
    generator = generator_of(tmp_path)
    for prompt, count in ((PROMPT, 12), (PROMPT[:1], 2), (PROMPT * 4, 5)):
        tokens, expected = assert_follows(generator, model, prompt, count)
        assert tokens == expected


@pytest.mark.skipif(not os.environ.get("PRETRAINED"), reason="set PRETRAINED=1 to download it")
@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"])
def test_a_pretrained_model_gives_transformers_text(name, capsys):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    for prompt in ("The capital of France is", "def fibonacci(n):\n", "Once"):
        inputs = tokenizer(prompt, return_tensors="pt")
        ids = model.generate(**inputs, max_new_tokens=24, do_sample=False)[0]
        expected = tokenizer.decode(ids, True, clean_up_tokenization_spaces=False)
        options = ["--tokens=24", f"--device={DEVICE}", "--dtype=float32"]
        run_language_command("generate", [name, prompt, *options])
        assert capsys.readouterr().out == expected + "\n"
