"""Each architecture exports unchanged, and one model matches PyTorch at several sizes.

`make test-architectures` tries them all, and with SAMPLE=1 a few.
"""

import os
import re
from pathlib import Path

import pytest
import torch
from torch.utils import _pytree as pytree

from architectures import ARCHITECTURES, built
from hgc_export import export
from running import Model

SAMPLE = ["Bloom", "Mixtral"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ARCHITECTURES if os.environ.get("ALL_ARCHITECTURES") else SAMPLE)
def test_it_matches_pytorch(name, tmp_path):
    architecture, module = ARCHITECTURES[name], built(name)
    example = architecture.inputs(*architecture.sizes[0])
    model = Model(export(module, example, dynamic=architecture.dynamic), tmp_path)
    for sizes in architecture.sizes[1:]:
        inputs = architecture.inputs(*sizes)
        results = model.run(inputs)
        expected = [x for x in pytree.tree_leaves(module(**inputs)) if torch.is_tensor(x)]
        assert len(results) == len(expected)
        for index, want in enumerate(expected):
            got = results["output" if len(expected) == 1 else f"output_{index}"]
            scale = want[want.abs() < 1e30].abs().max().item()
            torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4 * scale)


def test_the_manual_lists_them():
    manual = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text()
    rows = re.findall(r"^\| (?:transformers|timm|torchvision|diffusers) \| (.*) \|$", manual, re.M)
    assert sorted(", ".join(rows).split(", ")) == sorted(ARCHITECTURES)
