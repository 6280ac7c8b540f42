"""examples/generate.c decodes with a small Llama, through two entries that share a cache."""

import os
import re
import subprocess

import torch

import models
from hgc.native import path_of
from hgc_export import export_entries
from running import DEVICE, compiled, hgc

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


def test_the_tokens_are_pytorchs():
    module, exported = generator(128)
    model = compiled(exported, dims={"length": (1, 8)})
    simulator = {"HGC_HIP_LIBRARY": str(path_of("libhgc-sim.so"))} if DEVICE == "sim" else {}
    expected = pytorchs_tokens(module)
    assert len(set(expected)) > COUNT / 3  # or the model would show little
    for threads in ([], ["--threads", "2"]):
        command = [path_of("generate"), model.path, str(COUNT), *threads, *map(str, PROMPT)]
        done = subprocess.run(command, env=os.environ | simulator, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert [*map(int, done.stdout.splitlines()[0].split())] == expected


def test_what_a_step_writes_does_not_grow_with_the_cache(tmp_path):
    """A step writes its workspace, its token and rows of the cache. A kernel that copied the cache
    would need a larger grid, or a larger region of the workspace."""

    def writes(cache):
        generator(cache)[1].save(tmp_path / "m")
        files = [tmp_path / "m.decode.json", "--weights", tmp_path / "m.safetensors"]
        plan = hgc("compile", *files, "--arch=gfx942", "--compute-units=4", "--dump=plan")
        return re.findall(r"grid: .*", plan), re.findall(r"(\d+) bytes at", plan)

    grids, regions = writes(4096)
    assert len(grids) > 10 and sum(map(int, regions)) < 4096 * 32  # a cache's keys have 128 each
    assert writes(16384) == (grids, regions)
