"""Races whole networks, as timm, transformers and diffusers define them, against torch.compile.

    python3 bench/libraries.py                     on a GPU
    python3 bench/libraries.py --arch gfx942       with no GPU: only export and compile them

Weights are random, so nothing is downloaded. docs/performance.md describes the method.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import racing

import torch  # isort: skip (racing has to set PyTorch's environment first)
from layers import Call, random_weight  # isort: skip


def from_timm(name: str) -> Any:
    import timm

    return timm.create_model(name)


def from_transformers(name: str) -> Any:
    import transformers

    sizes = {"t5": {}, "whisper": {"encoder_layers": 6, "decoder_layers": 1}}
    config = transformers.AutoConfig.for_model(name, use_cache=False, **sizes.get(name, {}))
    module = transformers.AutoModel.from_config(config)
    return module.encoder if name in sizes else module


def from_diffusers(_: str) -> Any:
    from diffusers.models.autoencoders.vae import Decoder

    blocks: dict[str, Any] = {"up_block_types": ["UpDecoderBlock2D"] * 4, "layers_per_block": 2}
    return Decoder(4, 3, block_out_channels=(128, 256, 512, 512), **blocks)


@dataclass
class Network:
    source: Callable[[str], Any]
    name: str
    shape: tuple[int, ...]  # of the input: tokens if it has two axes
    dtype: torch.dtype = torch.float16

    def __str__(self) -> str:
        return f"{self.name} {'x'.join(map(str, self.shape))}"

    def instance(self, device: str) -> tuple[torch.nn.Module, dict[str, torch.Tensor]]:
        module = self.source(self.name).to(device, self.dtype).requires_grad_(False)
        # The libraries start some weights at 0, which would hide whole branches from the check, and
        # some filters so large that the results overflow.
        for key, weight in module.named_parameters():
            if weight.dim() != 2 or not weight.any():
                weight.copy_(random_weight(key, weight, device))
        if len(self.shape) == 2:
            given = torch.randint(30000, self.shape, device=device)
        else:
            given = torch.randn(self.shape, device=device, dtype=self.dtype)
        if len(self.shape) == 4:
            module = module.to(memory_format=torch.channels_last)
            given = given.contiguous(memory_format=torch.channels_last)
        return Call(module, ((given,), {})).eval(), {"x": given}


IMAGES = (64, 3, 224, 224)
NETWORKS = [
    partial(Network, from_timm, "densenet121", IMAGES),
    partial(Network, from_timm, "swin_tiny_patch4_window7_224", IMAGES),
    partial(Network, from_timm, "inception_v3", (64, 3, 299, 299)),
    partial(Network, from_timm, "efficientnet_b0", IMAGES),
    partial(Network, from_timm, "mobilenetv3_large_100", IMAGES),
    partial(Network, from_timm, "resnet50", IMAGES),
    partial(Network, from_timm, "resnet50", (1, 3, 224, 224)),
    partial(Network, from_timm, "convnext_tiny", IMAGES),
    partial(Network, from_timm, "vit_base_patch16_224", IMAGES),
    partial(Network, from_timm, "mixer_b16_224", IMAGES),
    partial(Network, from_transformers, "bert", (16, 128)),
    partial(Network, from_transformers, "gpt2", (2, 1024)),
    partial(Network, from_transformers, "t5", (8, 512)),
    partial(Network, from_transformers, "whisper", (4, 80, 3000)),
    partial(Network, from_diffusers, "vae_decoder", (1, 4, 64, 64)),
]

if __name__ == "__main__":
    sys.exit(racing.race_all(NETWORKS, racing.option_parser(__doc__).parse_args()))
