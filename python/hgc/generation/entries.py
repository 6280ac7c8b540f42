"""A model's entries, as modules and as graphs."""

import inspect
import json
import warnings
from typing import Any

import torch
from torch import nn

from hgc_export import Entry, Range
from hgc_export.declaring import graph_of
from hgc_export.entry import signature_of
from hgc_export.program import trace_over_ranges

from ..errors import Error
from .attention import STEP, Step
from .sampling import draw, uniform
from .staging import Weights

STATE = ("position", "token", "logits")
TYPICAL_PROMPT = 512


class Text(nn.Module):
    """The state that is no cache: how many tokens the cache holds, the one that comes next, and the
    logits that it was chosen from."""

    position: torch.Tensor
    token: torch.Tensor
    logits: torch.Tensor

    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.register_buffer("position", torch.zeros(1, dtype=torch.int64))
        self.register_buffer("token", torch.zeros(1, dtype=torch.int64))
        self.register_buffer("logits", torch.zeros(vocabulary))

    def sample(
        self,
        temperature: torch.Tensor,
        top_k: torch.Tensor,
        top_p: torch.Tensor,
        seed: torch.Tensor,
    ) -> torch.Tensor:
        token = draw(self.logits, temperature, top_k, top_p, uniform(seed, self.position))
        self.token.copy_(token)
        return token


class Decoder(Text):
    def __init__(self, model: Any, context: int) -> None:
        super().__init__(model.config.get_text_config().vocab_size)
        self.model, self.context = model, context
        parameters = inspect.signature(model.forward).parameters
        if "position_ids" not in parameters:
            raise Error(f"{type(model).__name__} takes no position_ids")
        self.options = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}

    def prefill(self, tokens: torch.Tensor) -> torch.Tensor:
        config, count = self.model.config.get_text_config(), tokens.shape[1]
        is_one = isinstance(count, int) and count == 1
        positions = self.position if is_one else self.position + torch.arange(count)
        length = self.position + count
        lengths = torch.full((1, 1, 1, 1), count), length.view(1, 1, 1, 1)
        step = Step(config, self.context, positions, *lengths)
        before = STEP.set(step)
        try:
            results = self.model(
                input_ids=tokens, position_ids=positions[None], use_cache=False, **self.options
            )
        finally:
            STEP.reset(before)
        if step.calls != config.num_hidden_layers:
            raise Error(f"only {step.calls} of the model's layers use the attention interface")
        logits: torch.Tensor = results.logits[0, -1].float()
        token = logits.topk(1).indices  # in one pass, where argmax takes two
        self.position.copy_(length)
        self.token.copy_(token)
        self.logits.copy_(logits)
        return token

    def decode(self) -> torch.Tensor:
        return self.prefill(self.token[None])


def graph_text(name: str, module: nn.Module, entry: Entry, weights: Weights) -> str:
    """`export` would run the module to check its trace, which stand-ins for weights cannot. Nor is
    a prompt of one token traced by itself: by causality it is the start of any longer one."""
    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
        program = trace_over_ranges(module, signature_of(entry))
        known = {}
        for node, tensor in program.weights.items():
            if weight := weights.weights.get(id(tensor)):
                # Without values, nothing can be worked out from a stand-in by mistake.
                program.weights[node] = blank = nn.Parameter(tensor.to("meta"), False)
                blank.narrow_type, known[id(blank)] = weight.type, weight  # type: ignore[attr-defined]
        graph = graph_of(name, program, STATE, {*entry.inputs, *entry.outputs})
        program.check_guards()
    for each in graph.live_weights():
        assert each.data is not None
        if each.is_state:
            continue
        if not (weight := known.get(id(each.data))):
            if each.data.is_meta:
                raise Error(f"hgc cannot compute {each.name} from the weights")
            weight = weights.weights[id(weights.given(each.name, each.data))]
        each.name, weight.is_used = weight.key, True
    narrow = {weight.key: weight.type for weight in known.values() if isinstance(weight.type, str)}
    document = json.loads(graph.to_json())
    for declared in document["tensors"]:
        if declared["name"] in narrow:
            declared["data_type"] = narrow[declared["name"]]
    return json.dumps(document, separators=(",", ":"))


def entries_of(decoder: Decoder) -> dict[str, tuple[nn.Module, Entry]]:
    length = Range("length", 1, decoder.context, min(TYPICAL_PROMPT, decoder.context))
    prompt = {"tokens": torch.zeros(1, 2, dtype=torch.int64)}
    real, whole = torch.ones(1), torch.ones(1, dtype=torch.int64)
    choices = {"temperature": real, "top_k": whole, "top_p": real, "seed": whole}
    return {
        "prefill": (decoder, Entry(prompt, {"tokens": {1: length}}, ["next"], call="prefill")),
        "decode": (decoder, Entry({}, outputs=["next"], call="decode")),
        "sample": (Text(len(decoder.logits)), Entry(choices, outputs=["next"], call="sample")),
    }
