"""Plain Llama decoders with random weights: as a checkpoint, and in PyTorch."""

import json
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch.nn import functional

HEADS, KEY_HEADS, VOCABULARY, CONTEXT = 32, 8, 128256, 1024
EPSILON, THETA = 1e-5, 500000.0
DEVICE = "cuda"
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
Fetch = Callable[[str], torch.Tensor]


@dataclass(frozen=True)
class Decoder:
    layers: int
    width: int
    hidden: int

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        width, hidden, keys = self.width, self.hidden, self.width // HEADS * KEY_HEADS
        layer = {
            "input_layernorm": (width,),
            "self_attn.q_proj": (width, width),
            "self_attn.k_proj": (keys, width),
            "self_attn.v_proj": (keys, width),
            "self_attn.o_proj": (width, width),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (hidden, width),
            "mlp.up_proj": (hidden, width),
            "mlp.down_proj": (width, hidden),
        }
        ends = {
            EMBEDDING: (VOCABULARY, width),
            "model.norm.weight": (width,),
            HEAD: (VOCABULARY, width),
        }
        return ends | {key_of(i, n): s for i in range(self.layers) for n, s in layer.items()}

    def weight(self, key: str) -> torch.Tensor:
        """The same in every process. The layers add little enough for errors not to blow up."""
        shape, random = self.shapes[key], torch.Generator(DEVICE)
        random.manual_seed(zlib.crc32(key.encode()))
        values = torch.randn(shape, generator=random, device=DEVICE, dtype=torch.bfloat16)
        if len(shape) == 1:
            return values * 0.1 + 1
        return values if key == EMBEDDING else values.mul_(shape[1] ** -0.5)

    def bytes_a_token(self, bytes_of: Callable[[str], float]) -> float:
        """All the matrices but the embedding, at so many bytes an element, and a full cache."""
        matrices = {k: s for k, s in self.shapes.items() if len(s) == 2 and k != EMBEDDING}
        cache = self.layers * 2 * CONTEXT * (self.width // HEADS * KEY_HEADS) * 2
        return cache + sum(math.prod(shape) * bytes_of(key) for key, shape in matrices.items())

    def save_shard(self, folder: Path, number: int, count: int) -> None:
        """The first also writes the index and the configuration."""
        keys = [*self.shapes]
        tensors = {key: self.weight(key).cpu() for key in keys[number::count]}
        safetensors.torch.save_file(tensors, folder / f"{number}.safetensors")
        if number:
            return
        index = {"weight_map": {key: f"{i % count}.safetensors" for i, key in enumerate(keys)}}
        config = {
            "model_type": "llama",
            "dtype": "bfloat16",
            "vocab_size": VOCABULARY,
            "hidden_size": self.width,
            "intermediate_size": self.hidden,
            "num_hidden_layers": self.layers,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KEY_HEADS,
            "max_position_embeddings": CONTEXT,
            "rms_norm_eps": EPSILON,
            "rope_theta": THETA,
        }
        (folder / "model.safetensors.index.json").write_text(json.dumps(index))
        (folder / "config.json").write_text(json.dumps(config))


DECODERS = {"small": Decoder(16, 2048, 8192), "large": Decoder(32, 4096, 14336)}


def key_of(layer: int, name: str) -> str:
    return f"model.layers.{layer}.{name}.weight"


def text() -> torch.Tensor:
    tokens = torch.randint(VOCABULARY, (1, CONTEXT), generator=torch.Generator().manual_seed(0))
    return tokens.to(DEVICE)


def normed(x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + EPSILON)).to(x.dtype) * gain


def rotated(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    first, second = x.float().chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


def with_joined_projections(fetch: Fetch) -> Fetch:
    def joined(key: str) -> torch.Tensor:
        if "qkv" not in key:
            return fetch(key)
        return torch.cat([fetch(key.replace("qkv", part)) for part in "qkv"])

    return joined


class Peer:
    """As gpt-fast writes it: a static cache, and one product for Q, K and V."""

    def __init__(self, decoder: Decoder, dtype: torch.dtype) -> None:
        self.layers, size = decoder.layers, decoder.width // HEADS
        steps = THETA ** -(torch.arange(0, size, 2, device=DEVICE) / size)
        angles = torch.arange(CONTEXT, device=DEVICE)[:, None] * steps
        self.cos, self.sin = angles.cos(), angles.sin()
        self.caches = [
            [torch.zeros(1, KEY_HEADS, CONTEXT, size, dtype=dtype, device=DEVICE) for _ in "kv"]
            for _ in range(self.layers)
        ]

    def __call__(
        self, fetch: Fetch, tokens: torch.Tensor, positions: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Takes a text from its start, or the last token of a full cache, which needs no mask.
        Gives the next token and its logits."""
        length, linear = tokens.shape[1], functional.linear
        x = functional.embedding(tokens, fetch(EMBEDDING))
        cos, sin = self.cos[positions], self.sin[positions]
        for i, (keys, values) in enumerate(self.caches):
            y = normed(x, fetch(key_of(i, "input_layernorm")))
            y = linear(y, fetch(key_of(i, "self_attn.qkv_proj")))
            heads = y.view(1, length, HEADS + 2 * KEY_HEADS, -1).transpose(1, 2)
            q, k, v = heads.split([HEADS, KEY_HEADS, KEY_HEADS], 1)
            q, k = rotated(q, cos, sin), rotated(k, cos, sin)
            keys[:, :, positions], values[:, :, positions] = k, v
            k, v = (keys, values) if length == 1 else (k, v)
            y = functional.scaled_dot_product_attention(
                q, k, v, is_causal=length > 1, enable_gqa=True
            )
            x = x + linear(y.transpose(1, 2).flatten(2), fetch(key_of(i, "self_attn.o_proj")))
            y = normed(x, fetch(key_of(i, "post_attention_layernorm")))
            gate = functional.silu(linear(y, fetch(key_of(i, "mlp.gate_proj"))))
            y = gate * linear(y, fetch(key_of(i, "mlp.up_proj")))
            x = x + linear(y, fetch(key_of(i, "mlp.down_proj")))
        logits = linear(normed(x[:, -1], fetch("model.norm.weight")), fetch(HEAD))[0]
        return logits.argmax(), logits


def exact_logits(decoder: Decoder, fetch: Fetch) -> torch.Tensor:
    """After the whole text, in float. No more than a layer's weights are held at once."""
    wide = with_joined_projections(lambda key: fetch(key).float())
    return Peer(decoder, torch.float32)(wide, text(), torch.arange(CONTEXT, device=DEVICE))[1]
