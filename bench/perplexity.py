"""The perplexity of a Hugging Face model on a text, with its matrices rounded to each of hgc's
formats. PyTorch runs the model, in float, so this shows what the rounding alone costs.

    python3 bench/perplexity.py HuggingFaceTB/SmolLM2-135M-Instruct book.txt
"""

import argparse
import math
import re
from pathlib import Path
from typing import Any

import torch
import transformers

from hgc.generation.formats import FORMATS, format_of


def perplexity(model: Any, windows: torch.Tensor) -> float:
    losses = [model(input_ids=ids[None], labels=ids[None]).loss.item() for ids in windows]
    return math.exp(sum(losses) / len(losses))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n\n")[0])
    parser.add_argument("model", help="one whose products are all nn.Linear")
    parser.add_argument("text", type=Path)
    parser.add_argument("--skip", type=int, default=4096, help="tokens of front matter")
    parser.add_argument("--windows", type=int, default=8)
    parser.add_argument("--length", type=int, default=512, help="of a window")
    given = parser.parse_args()
    text = re.sub(r"(?<=\S)\n(?=\S)", " ", given.text.read_text(encoding="utf-8-sig"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(given.model)
    ids = torch.tensor(tokenizer(text, verbose=False).input_ids[given.skip :])
    if len(ids) < given.windows * given.length:
        parser.error("the text is too short")
    windows = ids[: given.windows * given.length].view(given.windows, -1)
    model = transformers.AutoModelForCausalLM.from_pretrained(given.model, dtype=torch.float32)
    exact = {m: m.weight for m in model.modules() if isinstance(m, torch.nn.Linear)}
    print(f"unquantised: {perplexity(model, windows):.2f}", flush=True)
    for name, group in [(name, 128) for name in FORMATS] + [("int4", 32)]:
        for module, weight in exact.items():
            form = format_of(name, module is model.get_output_embeddings())
            if size := form.group_size(weight.shape[1], group):
                parts = form.quantize(weight.unflatten(1, (-1, size)), torch.bfloat16)
                module.weight = torch.nn.Parameter(form.values(parts))
        print(f"{name}, --group-size {group}: {perplexity(model, windows):.2f}", flush=True)


if __name__ == "__main__":
    with torch.no_grad():
        main()
