"""The example networks, with random weights: each at full size, and small enough to simulate."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torchvision
from torch import nn
from torch.nn import functional

from hgc_export import Range


class BertLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.attention_norm, self.output_norm = (nn.LayerNorm(width, eps=1e-12) for _ in range(2))

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        q, k, v = (
            project(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)
        x = self.attention_norm(x + self.output(attended.transpose(1, 2).flatten(2)))
        result: torch.Tensor = self.output_norm(x + self.down(functional.gelu(self.up(x))))
        return result


class Bert(nn.Module):
    """Returns the hidden states, and the pooled first token. `mask` is 0 at padding."""

    def __init__(self, words: int, positions: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.words, self.positions = nn.Embedding(words, width), nn.Embedding(positions, width)
        self.segments = nn.Embedding(2, width)
        self.norm = nn.LayerNorm(width, eps=1e-12)
        self.layers = nn.ModuleList(BertLayer(width, heads) for _ in range(layers))
        self.pooler = nn.Linear(width, width)

    def forward(
        self, tokens: torch.Tensor, segments: torch.Tensor, mask: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        places = torch.arange(tokens.shape[1], device=tokens.device)
        x = self.norm(self.words(tokens) + self.segments(segments) + self.positions(places))
        visible = mask[:, None, None, :] != 0
        for layer in self.layers:
            x = layer(x, visible)
        return x, torch.tanh(self.pooler(x[:, 0]))


class LlamaBlock(nn.Module):
    """A decoder block with rope, grouped causal attention and SwiGLU."""

    cos: torch.Tensor
    sin: torch.Tensor

    def __init__(self, positions: int, width: int, heads: int, kv_heads: int, hidden: int) -> None:
        super().__init__()
        self.size = width // heads
        self.attention_norm, self.mlp_norm = (nn.RMSNorm(width, eps=1e-5) for _ in range(2))
        self.query, self.output = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (
            nn.Linear(width, kv_heads * self.size, bias=False) for _ in range(2)
        )
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)
        rates = 500000 ** -(torch.arange(0, self.size, 2) / self.size)
        angles = torch.outer(torch.arange(positions), rates).repeat(1, 2)
        self.register_buffer("cos", angles.cos())
        self.register_buffer("sin", angles.sin())

    def rotate(self, x: torch.Tensor) -> torch.Tensor:
        first, second = x.chunk(2, dim=-1)
        length = x.shape[2]
        return x * self.cos[:length] + torch.cat((-second, first), dim=-1) * self.sin[:length]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        normed = self.attention_norm(x)
        q, k, v = (
            project(normed).unflatten(-1, (-1, self.size)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(
            self.rotate(q), self.rotate(k), v, is_causal=True, enable_gqa=True
        )
        x = x + self.output(attended.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        result: torch.Tensor = x + self.down(functional.silu(self.gate(normed)) * self.up(normed))
        return result


@dataclass
class Network:
    """A module, and how to make its inputs at given sizes, as in `inputs(batch=8)`."""

    module: nn.Module
    inputs: Callable[..., dict[str, torch.Tensor]]
    dynamic: dict[str, dict[int, Range]]
    outputs: list[str] = field(default_factory=lambda: ["output"])


BATCH = Range("batch", 1, 64, 16)


def image_network(module: nn.Module, side: int, dtype: torch.dtype) -> Network:
    def inputs(batch: int, **_: int) -> dict[str, torch.Tensor]:
        image = torch.randn(batch, 3, side, side, dtype=dtype)
        return {"image": image.contiguous(memory_format=torch.channels_last)}

    # As built, the statistics are 0 and 1 and some layers are all 0, which would hide faults.
    # Those of real activations also keep every layer's values in the range of 16 bits.
    with torch.no_grad():
        for parameter in module.parameters():
            if not parameter.any():
                parameter.normal_(std=0.05)
        norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
        for norm in norms:
            norm.momentum = 1
            norm.weight.uniform_(0.2, 0.6)
            norm.bias.uniform_(0.1, 0.5)
        if norms:
            module.train()(torch.randn(4, 3, side, side))
    return Network(module, inputs, {"image": {0: BATCH}})


def resnet(small: bool, dtype: torch.dtype) -> Network:
    if not small:
        return image_network(torchvision.models.resnet50(), 224, dtype)
    module = torchvision.models.ResNet(torchvision.models.resnet.Bottleneck, [1, 1, 1, 1])
    module.layer3 = module.layer4 = nn.Identity()
    module.fc = nn.Linear(512, 10)
    return image_network(module, 32, dtype)


def mobilenet(small: bool, dtype: torch.dtype) -> Network:
    if not small:
        return image_network(torchvision.models.mobilenet_v2(), 224, dtype)
    blocks = [[1, 16, 1, 1], [6, 24, 2, 2]]
    module = torchvision.models.MobileNetV2(10, 0.5, inverted_residual_setting=blocks)
    return image_network(module, 16, dtype)


def vit(small: bool, dtype: torch.dtype) -> Network:
    if not small:
        return image_network(torchvision.models.vit_b_16(), 224, dtype)
    module = torchvision.models.VisionTransformer(32, 8, 2, 2, 64, 128, num_classes=10)
    return image_network(module, 32, dtype)


def bert(small: bool, _dtype: torch.dtype) -> Network:
    module = Bert(100, 512, 64, 2, 2) if small else Bert(30522, 512, 768, 12, 12)

    def inputs(batch: int, length: int) -> dict[str, torch.Tensor]:
        real = torch.randint((length + 1) // 2, length + 1, (batch, 1))
        return {
            "tokens": torch.randint(module.words.num_embeddings, (batch, length)),
            "segments": torch.randint(2, (batch, length)),
            "mask": (torch.arange(length) < real).long(),
        }

    axes = {0: BATCH, 1: Range("length", 1, 512, 128)}
    dynamic = dict.fromkeys(("tokens", "segments", "mask"), axes)
    return Network(module, inputs, dynamic, ["hidden", "pooled"])


def llama(small: bool, dtype: torch.dtype) -> Network:
    """At full size, a block of Llama 3.2 1B."""
    module = LlamaBlock(2048, 128, 4, 2, 192) if small else LlamaBlock(2048, 2048, 32, 8, 8192)

    def inputs(batch: int, length: int) -> dict[str, torch.Tensor]:
        return {"x": torch.randn(batch, length, module.query.in_features, dtype=dtype)}

    axes = {0: Range("batch", 1, 8, 2), 1: Range("length", 1, 2048, 512)}
    return Network(module, inputs, {"x": axes})


NETWORKS = {"resnet": resnet, "mobilenet": mobilenet, "vit": vit, "bert": bert, "llama": llama}


def build(name: str, *, small: bool = False, dtype: torch.dtype = torch.float16) -> Network:
    """The same weights on every call."""
    torch.manual_seed(0)
    network = NETWORKS[name](small, dtype)
    network.module.eval().to(dtype).requires_grad_(False)
    return network
