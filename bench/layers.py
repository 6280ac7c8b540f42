"""Draws layers of real networks from timm, transformers and diffusers.

A network runs on fake tensors, so nothing is downloaded or computed. A layer is one of its
submodules that has few products, with the arguments that it was called with.
"""

import copy
import functools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

MOST_PRODUCTS, MOST_OPERATIONS = 4, 40  # in a layer
FEWEST_ELEMENTS, MOST_ELEMENTS = 1 << 17, 1 << 27  # in a layer's largest tensor
TYPES = [torch.float16] * 5 + [torch.bfloat16] * 4 + [torch.float32]
PRODUCTS = {"convolution", "mm", "addmm", "bmm", "baddbmm"}
Network = tuple[nn.Module, dict[str, Any]]


def timm_network(name: str, draw: random.Random) -> Network:
    import timm

    with torch.device("cpu"):  # some work out their widths with tensors
        module: Any = timm.create_model(name).to("meta")
    side = module.pretrained_cfg["input_size"][-1]
    if not module.pretrained_cfg.get("fixed_input_size"):
        side += draw.choice([0, 0, 32, 96])
    return module, {"x": torch.empty(draw.choice([1, 8, 32, 64]), 3, side, side)}


def transformers_network(name: str, draw: random.Random) -> Network:
    import transformers

    config = transformers.AutoConfig.for_model(name, use_cache=False)
    module = transformers.AutoModel.from_config(config)
    batch, length = draw.choice([(1, 512), (4, 197), (8, 384), (32, 128), (16, 512)])
    if name == "whisper":
        return module.encoder, {"input_features": torch.empty(batch, 80, 3000)}
    if name == "wav2vec2":
        return module, {"input_values": torch.empty(batch, 320 * length)}
    inputs = {"input_ids": torch.empty(batch, length, dtype=torch.long)}
    return (module.encoder if name == "t5" else module), inputs


def diffusers_network(name: str, draw: random.Random) -> Network:
    from diffusers.models.autoencoders.vae import Decoder
    from diffusers.models.unets.unet_2d_condition import UNet2DConditionModel

    batch, side = draw.choice([(1, 64), (2, 64), (2, 96), (8, 32)])
    latents = torch.empty(batch, 4, side, side)
    if name == "vae":
        blocks = {"up_block_types": ["UpDecoderBlock2D"] * 4, "layers_per_block": 2}
        return Decoder(4, 3, block_out_channels=(128, 256, 512, 512), **blocks), {"sample": latents}
    others = {"timestep": torch.empty(batch), "encoder_hidden_states": torch.empty(batch, 77, 768)}
    return UNet2DConditionModel(cross_attention_dim=768), {"sample": latents, **others}


SOURCES: dict[Callable[[str, random.Random], Network], str] = {
    timm_network: """resnet50 resnext50_32x4d densenet121 inception_v3 efficientnet_b3
        mobilenetv3_large_100 regnety_032 convnext_tiny swin_tiny_patch4_window7_224
        vit_base_patch16_224 poolformer_s24 mixer_b16_224 maxvit_tiny_rw_224 xception41""",
    transformers_network: "bert gpt2 t5 llama whisper wav2vec2",
    diffusers_network: "unet vae",
}
NETWORKS = {name: source for source, names in SOURCES.items() for name in names.split()}


def random_weight(key: str, like: torch.Tensor, device: str) -> torch.Tensor:
    """Such that activations keep their size."""
    values = torch.randn(like.shape, device=device)
    if like.dim() > 1:
        return values.mul_(like[0].numel() ** -0.5)
    return values * 0.1 + ("bias" not in key and "mean" not in key)


@dataclass
class Layer:
    """On the meta device."""

    name: str
    module: nn.Module
    arguments: Any  # positional ones and keywords
    dtype: torch.dtype = torch.float32
    channels_last: bool = False

    def __str__(self) -> str:
        shapes = ["x".join(map(str, tensor.shape)) for tensor in tensors_in(self.arguments)]
        words = [
            self.name,
            type(self.module).__name__,
            *shapes[:3],
            str(self.dtype)[len("torch.") :],
        ]
        return " ".join(words + ["channels-last"] * self.channels_last)

    def filled(self, like: torch.Tensor, device: str, key: str = "") -> torch.Tensor:
        """An input, or with `key` a weight."""
        if not like.is_floating_point():  # a mask, or indices
            return torch.ones(like.shape, dtype=like.dtype, device=device)
        values = random_weight(key, like, device) if key else torch.randn(like.shape, device=device)
        is_image = self.channels_last and like.dim() == 4
        layout = torch.channels_last if is_image else torch.contiguous_format
        return values.to(self.dtype).contiguous(memory_format=layout)

    def instance(self, device: str) -> tuple[nn.Module, dict[str, torch.Tensor]]:
        """With random weights, and inputs that are all tensors."""
        module = copy.deepcopy(self.module)
        for owner in module.modules():
            for table in (owner._parameters, owner._buffers):
                for key, like in [(k, v) for k, v in table.items() if v is not None]:
                    values = self.filled(like, device, key)
                    is_parameter = table is owner._parameters
                    table[key] = nn.Parameter(values, False) if is_parameter else values  # type: ignore[assignment]
        inputs = [self.filled(like, device) for like in tensors_in(self.arguments)]
        return Call(module, self.arguments).eval(), {f"x{i}": x for i, x in enumerate(inputs)}


class Call(nn.Module):
    def __init__(self, module: nn.Module, arguments: Any) -> None:
        super().__init__()
        self.module = module
        places = iter(range(len(tensors_in(arguments))))
        self.arguments = tree_map_only(torch.Tensor, lambda _: Place(next(places)), arguments)

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        given, keywords = tree_map_only(Place, lambda place: inputs[place.number], self.arguments)
        return tensors_in(self.module(*given, **keywords))[0]


@dataclass(frozen=True)
class Place:
    number: int


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class Operations(TorchDispatchMode):
    """Lists those that compute, each with its result's size."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.seen: list[tuple[str, int]] = []

    def __torch_dispatch__(self, function: Any, _: Any, given: Any = (), keys: Any = None) -> Any:
        result = function(*given, **(keys or {}))
        if not function.is_view and (tensors := tensors_in(result)):
            self.seen.append((function.overloadpacket.__name__, tensors[0].numel()))
        return result


def layers_of(network: str, draw: random.Random) -> list[Layer]:
    """Each once. Activations and other single pointwise operators are left out."""
    with torch.device("meta"):
        whole, inputs = NETWORKS[network](network, draw)
    operations, found, starts = Operations(), dict[str, Layer](), dict[nn.Module, int]()

    def after(path: str, module: nn.Module, given: Any, keywords: Any, _: Any) -> None:
        seen = operations.seen[starts[module] :]
        products = sum(name in PRODUCTS for name, _ in seen)
        works = products or any(w in n for n, _ in seen for w in ("norm", "pool", "sample", "mean"))
        plain = (torch.Tensor, bool, int, float, type(None))
        if (
            works
            and "parametrizations" not in path
            and products <= MOST_PRODUCTS
            and len(seen) <= MOST_OPERATIONS
            and FEWEST_ELEMENTS <= max(size for _, size in seen) <= MOST_ELEMENTS
            and all(isinstance(leaf, plain) for leaf in tree_leaves((given, keywords)))
        ):
            # The caller may go on to change a list that it passed.
            layer = Layer(f"{network}:{path}", module, tree_map(lambda x: x, (given, keywords)))
            found.setdefault(f"{module} {[t.shape for t in tensors_in(layer.arguments)]}", layer)

    hooks = []
    for path, module in whole.eval().named_modules():
        if getattr(module, "inplace", False):
            module.inplace = False
        hooks += [
            module.register_forward_pre_hook(lambda m, _: starts.update({m: len(operations.seen)})),
            module.register_forward_hook(functools.partial(after, path), with_kwargs=True),
        ]
    # As under a tracer, transformers then skips the checks that would read its masks.
    with torch.no_grad(), operations, patch("torch.compiler.is_compiling", lambda: True):
        whole(**inputs)
    for hook in hooks:
        hook.remove()
    return [*found.values()]


def drawn_from(network: str, seed: int) -> Iterator[Layer]:
    """In a random order that favours no class of module for being common."""
    draw, by_class = random.Random(f"{network} {seed}"), dict[type, list[Layer]]()
    for layer in layers_of(network, draw):
        by_class.setdefault(type(layer.module), []).append(layer)
    while pools := [pool for pool in by_class.values() if pool]:
        pool = draw.choice(pools)
        layer = pool.pop(draw.randrange(len(pool)))
        layer.dtype = draw.choice(TYPES)
        is_image = any(tensor.dim() == 4 for tensor in tensors_in(layer.arguments)[:1])
        has_images = any("2d" in type(m).__name__.lower() for m in layer.module.modules())
        layer.channels_last = is_image and has_images and draw.random() < 0.75
        yield layer


def shares(count: int, seed: int) -> list[tuple[str, int]]:
    """For each layer of a draw, its network and its place among those drawn from that."""
    names = random.Random(seed).sample([*NETWORKS], len(NETWORKS))
    return [(names[i % len(names)], i // len(names)) for i in range(count)]
