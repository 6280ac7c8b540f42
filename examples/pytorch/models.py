"""The example networks, with random weights: each at full size, and small enough to simulate."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torchvision
from torch import nn
from torch.nn import functional

from hgc_export import Entry, Range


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

    def rotate(self, x: torch.Tensor, positions: torch.Tensor | slice) -> torch.Tensor:
        first, second = x.chunk(2, dim=-1)
        return x * self.cos[positions] + torch.cat((-second, first), dim=-1) * self.sin[positions]

    def attend(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, _positions: torch.Tensor | slice
    ) -> torch.Tensor:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    def forward(self, x: torch.Tensor, positions: torch.Tensor | None = None) -> torch.Tensor:
        places = slice(x.shape[1]) if positions is None else positions
        normed = self.attention_norm(x)
        q, k, v = (
            project(normed).unflatten(-1, (-1, self.size)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        attended = self.attend(self.rotate(q, places), self.rotate(k, places), v, places)
        x = x + self.output(attended.transpose(1, 2).flatten(2))
        normed = self.mlp_norm(x)
        result: torch.Tensor = x + self.down(functional.silu(self.gate(normed)) * self.up(normed))
        return result


class CachingBlock(LlamaBlock):
    """Keeps the keys and values of one sequence in buffers, which become the model's state."""

    keys: torch.Tensor
    values: torch.Tensor

    def __init__(self, positions: int, width: int, heads: int, kv_heads: int, hidden: int) -> None:
        super().__init__(positions, width, heads, kv_heads, hidden)
        for name in ("keys", "values"):
            self.register_buffer(name, torch.zeros(1, kv_heads, positions, self.size))

    def attend(
        self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, positions: torch.Tensor | slice
    ) -> torch.Tensor:
        assert isinstance(positions, torch.Tensor)
        self.keys.index_copy_(2, positions, k)
        self.values.index_copy_(2, positions, v)
        visible = torch.arange(self.keys.shape[2], device=q.device) <= positions[:, None]
        return functional.scaled_dot_product_attention(
            q, self.keys, self.values, attn_mask=visible, enable_gqa=True
        )


class Llama(nn.Module):
    """Takes tokens and their positions, and returns the likeliest token after the last."""

    def __init__(self, words: int, layers: int, positions: int, width: int, *sizes: int) -> None:
        super().__init__()
        self.words, self.norm = nn.Embedding(words, width), nn.RMSNorm(width, eps=1e-5)
        self.layers = nn.ModuleList(CachingBlock(positions, width, *sizes) for _ in range(layers))
        self.head = nn.Linear(width, words, bias=False)
        # With the default weights the next token would hardly depend on the cache.
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.normal_(layer.weight, std=1.5 * layer.in_features**-0.5)

    def forward(self, tokens: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        x = self.words(tokens)
        for layer in self.layers:
            x = layer(x, positions)
        scores: torch.Tensor = self.head(self.norm(x[:, -1]))
        return scores.argmax(-1)


def two_convolutions(given: int, made: int) -> nn.Sequential:
    layers = (
        (nn.Conv2d(channels, made, 3, padding=1, bias=False), nn.BatchNorm2d(made), nn.ReLU())
        for channels in (given, made)
    )
    return nn.Sequential(*(layer for three in layers for layer in three))


class UNet(nn.Module):
    """Halving drops an odd row or column, so on the way up each map is padded to its partner."""

    def __init__(self, widths: list[int], classes: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(two_convolutions, [3, *widths], widths))
        pairs = list(zip(widths[:0:-1], widths[-2::-1]))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for wide, narrow in pairs)
        self.up = nn.ModuleList(two_convolutions(2 * narrow, narrow) for _, narrow in pairs)
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        maps = [self.down[0](image)]
        for block in self.down[1:]:
            maps.append(block(functional.max_pool2d(maps[-1], 2)))
        x = maps.pop()
        for grow, block in zip(self.grow, self.up):
            x, skipped = grow(x), maps.pop()
            rows, columns = skipped.shape[2] - x.shape[2], skipped.shape[3] - x.shape[3]
            x = functional.pad(
                x, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2]
            )
            x = block(torch.cat([skipped, x], dim=1))
        result: torch.Tensor = self.head(x)
        return result


@dataclass
class Network:
    """A module, and how to make its inputs at given sizes, as in `inputs(batch=8)`."""

    module: nn.Module
    inputs: Callable[..., dict[str, torch.Tensor]]
    dynamic: dict[str, dict[int, Range]]
    outputs: list[str] = field(default_factory=lambda: ["output"])
    entries: dict[str, Entry] = field(default_factory=dict)  # if it has several


BATCH = Range("batch", 1, 64, 16)
IMAGE_SIZE = {2: Range("height", 32, 1024, 224), 3: Range("width", 32, 1024, 224)}


def image_network(module: nn.Module, side: int, dtype: torch.dtype) -> Network:
    def inputs(
        batch: int, height: int = side, width: int = side, **_: int
    ) -> dict[str, torch.Tensor]:
        image = torch.randn(batch, 3, height, width, dtype=dtype)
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


def unet(small: bool, dtype: torch.dtype) -> Network:
    module = UNet([8, 8, 16], 2) if small else UNet([32, 64, 128, 256], 8)
    return image_network(module, 32 if small else 224, dtype)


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


def generator(small: bool, _dtype: torch.dtype, cache: int | None = None) -> Network:
    """A small Llama with a cache of that many tokens, for examples/generate.c."""
    positions = cache or (128 if small else 1024)
    module = (
        Llama(256, 2, positions, 64, 4, 2, 96)
        if small
        else Llama(8192, 4, positions, 512, 8, 2, 1536)
    )

    def inputs(length: int, **_: int) -> dict[str, torch.Tensor]:
        tokens = torch.randint(module.words.num_embeddings, (1, length))
        return {"tokens": tokens, "positions": torch.arange(length)}

    length = Range("length", 1, positions, 16)
    dynamic = {"tokens": {1: length}, "positions": {0: length}}
    entries = {
        "prefill": Entry(inputs(8), dynamic, ["next"]),
        "decode": Entry(inputs(1), outputs=["next"]),
    }
    return Network(module, inputs, dynamic, ["next"], entries)


NETWORKS: dict[str, Callable[[bool, torch.dtype], Network]] = {
    make.__name__: make for make in (resnet, mobilenet, vit, unet, bert, llama, generator)
}


def build(name: str, *, small: bool = False, dtype: torch.dtype = torch.float16) -> Network:
    """The same weights on every call."""
    torch.manual_seed(0)
    network = NETWORKS[name](small, dtype)
    network.module.eval().to(dtype).requires_grad_(False)
    return network
