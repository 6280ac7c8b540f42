"""examples/generate.c decodes with a small Llama, through two entries that share a cache."""

import os
import subprocess

import pytest
import torch

import models
from hgc.native import path_of
from hgc_export import export_entries
from running import DEVICE, compiled

PROMPT, COUNT = [17, 4, 200, 31, 9], 64


def generator(cache):
    torch.manual_seed(0)
    network = models.generator(True, torch.float32, cache)
    return network.module.eval(), export_entries(network.module, network.entries)


def pytorchs_tokens(module):
    tokens, given = list(PROMPT), PROMPT
    with torch.no_grad():
        while len(tokens) < len(PROMPT) + COUNT:
            positions = torch.arange(len(tokens) - len(given), len(tokens))
            given = module(torch.tensor([given]), positions).tolist()
            tokens += given
    return tokens[len(PROMPT) :]


@pytest.mark.parametrize("threads", [[], ["--threads", "2"]])
def test_the_tokens_are_pytorchs(threads):
    module, exported = generator(128)
    model = compiled(exported, dims={"length": (1, 8)})
    simulator = {"HGC_HIP_LIBRARY": str(path_of("libhgc-sim.so"))} if DEVICE == "sim" else {}
    command = [path_of("generate"), model.path, str(COUNT), *threads, *map(str, PROMPT)]
    done = subprocess.run(command, env=os.environ | simulator, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    expected = pytorchs_tokens(module)
    assert [*map(int, done.stdout.splitlines()[0].split())] == expected
    assert len(set(expected)) > COUNT / 3  # or the model would show little
