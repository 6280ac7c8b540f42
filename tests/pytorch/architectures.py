"""Architectures from four libraries, in tiny configurations with random weights."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from hgc_export import Range

BATCH = Range("batch", 1, 4)
WORDS = 64


@dataclass
class Architecture:
    """`inputs` takes a batch and then each of the other dynamic sizes, which `sizes` has sets of.
    The first set is the example's."""

    build: Callable[[], nn.Module]
    inputs: Callable[..., dict[str, torch.Tensor]]
    dynamic: dict[str, dict[int, Any]]
    sizes: list[tuple[int, ...]]


def hugging_face(model: str, **config: Any) -> Callable[[], nn.Module]:
    def build() -> nn.Module:
        kind = getattr(importlib.import_module("transformers"), model)
        return kind(kind.config_class(**config))

    return build


def from_library(path: str, *args: Any, **kwargs: Any) -> Callable[[], nn.Module]:
    library, _, name = path.rpartition(".")
    return lambda: getattr(importlib.import_module(library), name)(*args, **kwargs)


def text(model: str, *more_inputs: str, least: int = 1, **config: Any) -> Architecture:
    def inputs(batch: int, length: int) -> dict[str, torch.Tensor]:
        real = torch.tensor([length, (length + 1) // 2, length, 1])[:batch, None]
        tokens = {
            name: torch.randint(3, WORDS, (batch, length)) for name in ("input_ids", *more_inputs)
        }
        return tokens | {"attention_mask": (torch.arange(length) < real).long()}

    dynamic = dict.fromkeys(inputs(1, 1), {0: BATCH, 1: Range("length", least, 24)})
    build = hugging_face(model, vocab_size=WORDS, use_cache=False, pad_token_id=0, **config)
    return Architecture(build, inputs, dynamic, [(2, 7), (1, least), (3, 19)])


def audio(model: str) -> Architecture:
    config = {"conv_dim": (8, 8), "conv_kernel": (10, 3), "conv_stride": (5, 2), **SMALL}
    config |= {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2}
    dynamic = {"input_values": {0: BATCH, 1: Range("samples", 40, 200)}}
    sizes = [(2, 100), (1, 40), (3, 177)]
    return Architecture(
        hugging_face(model, **config),
        lambda *size: {"input_values": torch.randn(size)},
        dynamic,
        sizes,
    )


def image(
    build: Callable[[], nn.Module], name: str = "x", least: int = 32, step: int = 1
) -> Architecture:
    """Height and width are multiples of `step`, from `least` times that."""

    def inputs(batch: int, height: int, width: int) -> dict[str, torch.Tensor]:
        return {name: torch.randn(batch, 3, height * step, width * step)}

    height, width = (step * Range(side, least, 2 * least) for side in ("height", "width"))
    sizes = [(2, 2 * least, 2 * least - 1), (1, least, least), (3, least + 1, 2 * least - 1)]
    return Architecture(build, inputs, {name: {0: BATCH, 2: height, 3: width}}, sizes)


def denoiser(model: str, is_conditioned: bool, **config: Any) -> Architecture:
    blocks = {"block_out_channels": (8, 16), "layers_per_block": 1, "norm_num_groups": 4}
    build = from_library(f"diffusers.{model}", in_channels=3, out_channels=3, **blocks, **config)
    plain = image(build, "sample", 4, 2)

    def inputs(batch: int, *size: int) -> dict[str, torch.Tensor]:
        prompt = {"encoder_hidden_states": torch.randn(batch, 5, 8)} if is_conditioned else {}
        return plain.inputs(batch, *size) | {"timestep": torch.randint(1000, (batch,))} | prompt

    dynamic = dict.fromkeys(inputs(1, 1, 1), {0: BATCH}) | plain.dynamic
    return Architecture(build, inputs, dynamic, plain.sizes)


def rt_detr() -> nn.Module:
    transformers = importlib.import_module("transformers")
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8,
        hidden_sizes=[8, 8, 16, 16],
        depths=[1] * 4,
        layer_type="basic",
        out_indices=[2, 3, 4],
    )
    sizes = dict.fromkeys(
        ("encoder_hidden_dim", "encoder_ffn_dim", "d_model", "decoder_ffn_dim"), 16
    )
    return hugging_face(
        "RTDetrForObjectDetection",
        backbone_config=backbone,
        encoder_in_channels=[8, 16, 16],
        decoder_in_channels=[16] * 3,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        decoder_layers=1,
        num_queries=6,
        num_labels=3,
        **sizes,
    )()


LAYER = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
SMALL = LAYER | {"intermediate_size": 48}
GROUPED = SMALL | {"num_key_value_heads": 1}
GPT = {"n_embd": 32, "n_layer": 1, "n_head": 2}
SEQ2SEQ = {"d_model": 32} | {
    f"{side}_{key}": size
    for side in ("encoder", "decoder")
    for key, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 48))
}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
MODELS = "torchvision.models"

ARCHITECTURES = {
    "BERT": text("BertModel", **SMALL),
    "RoBERTa": text("RobertaModel", **SMALL),
    "DistilBERT": text("DistilBertModel", dim=32, n_layers=1, n_heads=2, hidden_dim=48),
    "ALBERT": text("AlbertModel", embedding_size=16, **SMALL),
    "ELECTRA": text("ElectraModel", embedding_size=16, **SMALL),
    "MPNet": text("MPNetModel", **SMALL),
    "ModernBERT": text("ModernBertModel", **SMALL),
    "CLIP text": text("CLIPTextModel", eos_token_id=2, **SMALL),
    "T5": text(
        "T5Model", "decoder_input_ids", d_model=32, d_kv=16, d_ff=48, num_layers=1, num_heads=2
    ),
    "BART": text("BartModel", "decoder_input_ids", **SEQ2SEQ),
    "GPT-2": text("GPT2LMHeadModel", **GPT),
    "GPT-J": text("GPTJForCausalLM", rotary_dim=8, **GPT),
    "GPT-NeoX": text("GPTNeoXForCausalLM", **SMALL),
    "OPT": text("OPTForCausalLM", ffn_dim=48, **LAYER),
    "Bloom": text("BloomForCausalLM", hidden_size=32, n_layer=1, n_head=2),
    "Falcon": text("FalconForCausalLM", **LAYER),
    "Llama": text("LlamaForCausalLM", **GROUPED),
    "Mistral": text("MistralForCausalLM", sliding_window=5, **GROUPED),
    "Qwen2": text("Qwen2ForCausalLM", **GROUPED),
    "Qwen3": text("Qwen3ForCausalLM", head_dim=16, **GROUPED),
    "Gemma 2": text("Gemma2ForCausalLM", head_dim=16, sliding_window=5, **GROUPED),
    "Phi-3": text("Phi3ForCausalLM", **GROUPED),
    "Mixtral": text("MixtralForCausalLM", num_local_experts=4, **GROUPED),
    "Qwen3-MoE": text(
        "Qwen3MoeForCausalLM",
        num_experts=4,
        num_experts_per_tok=2,
        moe_intermediate_size=16,
        **GROUPED,
    ),
    "Mamba": text("MambaForCausalLM", hidden_size=16, state_size=4, num_hidden_layers=1),
    "Wav2Vec2": audio("Wav2Vec2Model"),
    "HuBERT": audio("HubertModel"),
    "ConvNeXt": image(hugging_face("ConvNextModel", num_stages=2, **STAGES), "pixel_values", 16),
    "SegFormer": image(
        hugging_face(
            "SegformerForSemanticSegmentation",
            num_encoder_blocks=2,
            sr_ratios=[2, 1],
            num_attention_heads=[1, 2],
            patch_sizes=[7, 3],
            strides=[4, 2],
            mlp_ratios=[2, 2],
            decoder_hidden_size=8,
            **STAGES,
        ),
        "pixel_values",
        16,
    ),
    "DINOv2": image(
        hugging_face("Dinov2Model", image_size=24, patch_size=8, **LAYER), "pixel_values", 4, 8
    ),
    "RT-DETR": image(rt_detr, "pixel_values", 2, 32),
    "ResNet": image(from_library("timm.create_model", "test_resnet")),
    "EfficientNet": image(from_library("timm.create_model", "test_efficientnet")),
    "NFNet": image(from_library("timm.create_model", "test_nfnet")),
    "ByobNet": image(from_library("timm.create_model", "test_byobnet")),
    "ViT": image(
        from_library("timm.create_model", "test_vit", depth=1, dynamic_img_size=True), "x", 2, 16
    ),
    "MobileNetV2": image(
        from_library(f"{MODELS}.MobileNetV2", 10, 0.5, [[1, 16, 1, 1], [6, 24, 2, 2]]), least=16
    ),
    "DenseNet": image(
        from_library(f"{MODELS}.DenseNet", 4, (2, 1), 8, 2, num_classes=10), least=16
    ),
    "ShuffleNetV2": image(
        from_library(f"{MODELS}.ShuffleNetV2", [2, 1, 1], [8, 16, 16, 16, 16], 10)
    ),
    "SqueezeNet": image(from_library(f"{MODELS}.squeezenet1_1", num_classes=10)),
    "UNet2DModel": denoiser(
        "UNet2DModel",
        False,
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
    ),
    "UNet2DConditionModel": denoiser(
        "UNet2DConditionModel",
        True,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=8,
        attention_head_dim=1,
    ),
    "AutoencoderKL": image(
        from_library(
            "diffusers.AutoencoderKL",
            down_block_types=["DownEncoderBlock2D"] * 2,
            up_block_types=["UpDecoderBlock2D"] * 2,
            block_out_channels=(8, 8),
            norm_num_groups=4,
        ),
        "sample",
        8,
    ),
}


def built(name: str) -> nn.Module:
    """A library's own weights are so small, or so nearly 0 and 1, that faults would hide."""
    torch.manual_seed(0)
    module = ARCHITECTURES[name].build().eval().requires_grad_(False)
    for parameter in module.parameters():
        if parameter.dim() > 1:
            parameter.normal_(std=parameter[0].numel() ** -0.5)
        else:
            parameter.add_(0.2 * torch.randn_like(parameter))
    return module
