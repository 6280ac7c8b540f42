"""Language models: sampling, the commands, the cache and the C examples."""

import collections
import json
import os
import subprocess
import sys

import pytest
import safetensors.torch
import tokenizers
import torch
import transformers

import hgc
from hgc.__main__ import run_language_command
from hgc.generation import Generator, Sampling, Settings, build, text
from hgc.native import path_of
from language_models import CONTEXT, PROMPT, VOCABULARY, assert_follows, tiny
from running import DEVICE

WORDS = " ".join(f"w{token}" for token in PROMPT)
SIMULATOR = {"HGC_HIP_LIBRARY": str(path_of("libhgc-sim.so"))} if DEVICE == "sim" else {}


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return tiny("llama", num_hidden_layers=1)


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    model.save_pretrained(folder)
    words = tokenizers.models.WordLevel({f"w{i}": i for i in range(VOCABULARY)}, "w0")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def file(folder):
    arch = os.environ.get("HGC_ARCH") or ("gfx942" if DEVICE == "sim" else "native")
    run_language_command("build", [str(folder), "--arch", arch, "-o", str(folder / "m.hgc")])
    return folder / "m.hgc"


@pytest.fixture(scope="module")
def generator(file):
    return Generator(file, DEVICE)


def generated(capsys, folder, *options):
    run_language_command("generate", [str(folder), WORDS, "--device", DEVICE, *map(str, options)])
    return capsys.readouterr()


def test_generate_prints_the_text_and_builds_once(model, folder, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("hgc.generation.building.cache_folder", lambda: tmp_path)
    ids = model.generate(torch.tensor([PROMPT]), max_new_tokens=6, do_sample=False)[0]
    first, second = (generated(capsys, folder, "--tokens", 6) for _ in range(2))
    assert first.out == second.out == " ".join(f"w{token}" for token in ids) + "\n"
    assert "compiling" in first.err and "compiling" not in second.err

    (old,) = tmp_path.iterdir()
    os.utime(folder / "model.safetensors")
    monkeypatch.setattr("hgc.generation.building.build", lambda _, path, *a, **k: old.rename(path))
    assert generated(capsys, folder, "--tokens", 6).out == first.out and not old.exists()


def test_generate_stops_at_the_end_token(folder, file, generator, capsys, monkeypatch):
    tokens = [*generator.tokens(PROMPT, 4)]
    end = next(token for token in tokens if token != tokens[0])
    monkeypatch.setattr(text, "end_tokens", lambda *_: {end})
    printed = generated(capsys, folder, "--file", file, "--tokens", 4).out.split()
    assert printed[len(PROMPT) :] == [f"w{token}" for token in tokens[: tokens.index(end)]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--context", 4], "the prompt has 7 tokens, and the context holds 4"),
        (["--tokens", 27], "has room for 26 tokens"),
        (["--context", 33], "more than the model's 32 positions"),
        (["--top-p", 0], "top-p must be above 0"),
        (["--quantize", "int3"], "none of fp8"),
    ],
)
def test_generate_refuses(options, message, folder, capsys):
    with pytest.raises(SystemExit, match=message):
        generated(capsys, folder, *options)
    assert capsys.readouterr().out == ""


def test_help_needs_no_pytorch():
    program = (
        "import sys, runpy; sys.modules['torch'] = None; runpy.run_module('hgc', None, '__main__')"
    )
    command = [sys.executable, "-c", program, "generate"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    for more, message in ((["--help"], "--top-k"), (["a", "b"], "pip install 'hgc[generation]'")):
        done = subprocess.run(command + more, env=environment, capture_output=True, text=True)
        assert message in done.stdout + done.stderr


def test_a_text_may_fill_the_context_and_come_in_parts(model, generator):
    tokens, expected = assert_follows(generator, model, PROMPT * 4, CONTEXT - 4 * len(PROMPT) + 1)
    assert tokens == expected
    generator.model.state.reset()
    for part in (PROMPT, PROMPT * 3):
        last = generator.model["prefill"](tokens=torch.tensor([part]))["next"]
    assert last.item() == tokens[0]
    with pytest.raises(hgc.LoaderError, match="out of range"):
        generator.model["prefill"](tokens=torch.tensor([PROMPT]))


def drawn(generator, logits, seeds, temperature, top_k, top_p):
    generator.model.state["logits"] = logits
    given = {"temperature": [temperature], "top_k": [top_k], "top_p": [top_p]}
    for seed in seeds:
        inputs = {key: torch.tensor(value) for key, value in (given | {"seed": [seed]}).items()}
        yield generator.model["sample"](inputs)["next"].item()


@pytest.mark.parametrize("choices", [(1.0, 0, 1.0), (0.6, 4, 1.0), (1.5, 0, 0.7), (2.0, 5, 0.75)])
def test_samples_have_transformers_distribution(choices, generator):
    temperature, top_k, top_p = choices
    logits, count = torch.randperm(VOCABULARY) * -0.45, 300
    scores = transformers.TemperatureLogitsWarper(temperature)(None, logits[None])
    scores = transformers.TopKLogitsWarper(top_k or VOCABULARY)(None, scores)
    odds = transformers.TopPLogitsWarper(top_p)(None, scores)[0].softmax(0)
    counts = collections.Counter(drawn(generator, logits, range(count), *choices))
    found, expected = torch.tensor([counts[t] for t in range(VOCABULARY)]), odds * count
    assert not found[odds == 0].any() and found[odds > 0.05].all()
    assert ((found - expected).abs() <= 4 * (expected * (1 - odds)).sqrt() + 1).all()


@pytest.mark.parametrize("choices", [(0.0, 0, 1.0), (1e-30, 0, 1.0), (9.0, 1, 1.0), (9.0, 0, 1e-9)])
def test_narrow_sampling_is_greedy(choices, generator):
    logits = torch.randn(VOCABULARY).index_fill(0, torch.tensor(3), -torch.inf)
    assert {*drawn(generator, logits, range(8), *choices)} == {logits.argmax().item()}


def run_example(name, *arguments):
    command = [path_of(name), *map(str, arguments)]
    return subprocess.run(command, env=os.environ | SIMULATOR, capture_output=True, text=True)


def test_c_gives_the_same_tokens(model, file, generator):
    def printed(*command):
        return [*map(int, run_example(*command, *PROMPT).stdout.split())]

    greedy, sampled = [*generator.tokens(PROMPT, 10)], Sampling(1.5, 20, 0.9, 7)
    assert printed("generate", file, 10, "--threads", 2) == greedy
    assert printed("sample", file, 10, 0, 0, 1, 0) == greedy
    other = [*generator.tokens(PROMPT, 10, Sampling(1.5, 20, 0.9, 8))]
    tokens = [*generator.tokens(PROMPT, 10, sampled)]
    assert printed("sample", file, 10, 1.5, 20, 0.9, 7) == tokens not in (greedy, other)
    expected = model(torch.tensor([PROMPT + tokens[:-1]])).logits[0, -1]
    torch.testing.assert_close(torch.from_numpy(generator.logits), expected, atol=1e-4, rtol=0)
    refused = run_example("sample", file, 1, 0, 0, 1, 0, *PROMPT * 5)
    assert refused.returncode == 1 and "length" in refused.stderr and not refused.stdout


def test_a_character_of_several_tokens_is_printed_whole():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = transformers.GPT2Tokenizer({c: i for i, c in enumerate(alphabet)}, [])
    prompt, rest = (tokenizer(part).input_ids for part in ("日本語で", " é . 🙂!"))
    assert [*filter(None, text.pieces(tokenizer, prompt, rest))] == [*" é . 🙂!"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c, w: w.pop("model.norm.weight"), "lacks model.norm.weight"),
        (lambda c, w: c.update(intermediate_size=64), r"is \[96, 64\]; need \[64, 64\]"),
        (lambda c, w: c.update(model_type="vit"), "no causal language model"),
        (lambda c, w: c.update(model_type="mamba"), "attention interface"),
        (lambda c, w: c.update(model_type="lfm2", layer_types=["conv"]), "has conv"),
        (lambda c, w: c.update(quantization_config={"quant_method": "hqq"}), "quantised by hqq"),
    ],
)
def test_a_checkpoint_that_would_be_misread_is_refused(change, message, folder, tmp_path):
    config = json.loads((folder / "config.json").read_text())
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    change(config, weights)
    (tmp_path / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(hgc.Error, match=message):
        build(tmp_path, tmp_path / "m.hgc", Settings(), arch="gfx942")
    assert len([*tmp_path.iterdir()]) == 2
