"""Exports real networks to ONNX, compiles each for an AMD chip, and compares it with ONNX Runtime.

The simulator is too slow for them, so without a GPU they run in the float64 reference. Exports are
kept in FOLDER. Pretrained weights come from Hugging Face, unless --random is given.
"""

import argparse
import os
import resource
import shutil
import sys
import tempfile
import time
from collections import OrderedDict
from pathlib import Path

import numpy as np
import onnxruntime

from running import BUILD, call, dim_flags, run

MOST_ERROR = 2e-4
MOST_SECONDS = 60


def pretrained(kind, name, options, **small):
    import transformers

    model = getattr(transformers, kind)
    return model(model.config_class(**small)) if options.random else model.from_pretrained(name)


def image(side):
    return {"pixel_values": np.random.randn(1, 3, side, side).astype(np.float32)}


def resnet(options):
    model = pretrained("ResNetForImageClassification", "microsoft/resnet-50", options)
    return model, image(224), ["logits"]


def vit(options):
    model = pretrained("ViTForImageClassification", "google/vit-base-patch16-224", options)
    return model, image(224), ["logits"]


def detr(options):
    import transformers

    backbone = transformers.ResNetConfig(out_features=["stage4"])
    name = "facebook/detr-resnet-50"
    model = pretrained("DetrForObjectDetection", name, options, backbone_config=backbone)
    feeds = image(320) | {"pixel_mask": np.ones((1, 320, 320), np.int64)}
    feeds["pixel_mask"][:, :, 256:] = 0
    return model, feeds, ["logits", "pred_boxes"]


def whisper(options):
    model = pretrained("WhisperForConditionalGeneration", "openai/whisper-tiny", options)
    model.config.use_cache = False
    feeds = {
        "input_features": np.random.randn(1, 80, 3000).astype(np.float32),
        "decoder_input_ids": np.random.randint(0, 50000, (1, 8)),
    }
    return model, feeds, ["logits"]


def rt_detr(_options):
    import transformers

    model = transformers.RTDetrForObjectDetection(transformers.RTDetrConfig())
    return model, image(320), ["logits", "pred_boxes"]


def depth_anything(_options):
    import transformers

    model = transformers.DepthAnythingForDepthEstimation(transformers.DepthAnythingConfig())
    return model, image(266), ["predicted_depth"]


def fpn(_options):
    from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

    model = resnet_fpn_backbone(backbone_name="resnet50", weights=None)
    return model, {"x": image(300)["pixel_values"]}, ["0", "1", "2", "3", "pool"]


EXPORTS = {f.__name__: f for f in (resnet, vit, detr, whisper, rt_detr, depth_anything, fpn)}


def enliven(model, arguments):
    """As built, some layers are 0 or shrink their inputs to nothing, which would hide faults."""
    import torch

    def normalise(layer, _inputs, output):
        spread = output.std()
        for parameter in layer.parameters():
            parameter /= spread
        return output / spread

    for parameter in model.parameters():
        if not parameter.any():
            parameter.normal_(std=0.02)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.uniform_(0.5, 1.5)
    kinds = (torch.nn.Conv2d, torch.nn.ConvTranspose2d)
    hooks = [m.register_forward_hook(normalise) for m in model.modules() if isinstance(m, kinds)]
    model(**arguments)
    for hook in hooks:
        hook.remove()


def export(name, path, options):
    import torch

    torch.manual_seed(0)
    model, feeds, outputs = EXPORTS[name](options)

    class Positional(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *tensors):
            results = self.model(**OrderedDict(zip(feeds, tensors)))
            return tuple(results[key] for key in outputs)

    arguments = {key: torch.from_numpy(array) for key, array in feeds.items()}
    with torch.no_grad():
        if options.random or name in ("rt_detr", "depth_anything", "fpn"):
            enliven(model.eval(), arguments)
        torch.onnx.export(
            Positional().eval(),
            tuple(arguments.values()),
            path,
            input_names=list(feeds),
            output_names=[f"out_{key}" for key in outputs],
            dynamo=options.exporter == "dynamo",
            verbose=False,
        )
    np.savez(path.with_suffix(".npz"), **feeds)


def fetch_minilm(path):
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def sentences(batch, length):
    lengths = np.random.randint(1, length + 1, (batch, 1))
    return {
        "input_ids": np.random.randint(0, 30000, (batch, length)),
        "attention_mask": (np.arange(length) < lengths).astype(np.int64),
        "token_type_ids": np.random.randint(0, 2, (batch, length)),
    }


def prepare(name, options):
    """The model's path, its ranges, and the inputs of each run."""
    np.random.seed(0)
    if name == "minilm":
        path = options.folder / "minilm.onnx"
        if not path.exists():
            fetch_minilm(path)
        dims = ["batch_size=1:64", "sequence_length=1:512"]
        return path, dims, [sentences(1, 7), sentences(3, 41)]
    path = options.folder / f"{name}-{options.exporter}{'-random' * options.random}.onnx"
    if not path.with_suffix(".npz").exists():
        export(name, path, options)
    return path, [], [dict(np.load(path.with_suffix(".npz")))]


def compile_seconds(path, dims, arch, folder):
    """By the clock and in processor time, with an empty cache."""
    start, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    words = ["compile", path, "--arch", arch, "--no-cache", "-o", folder / "amd.hgc"]
    call(BUILD / "hgc", *words, *dim_flags(dims))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - start, sum(after[:2]) - sum(before[:2])


def in_order_of(wanted, got):
    """RT-DETR's queries are a set, listed by scores that may differ only in their last bit."""
    rows = [np.concatenate([side[name][0] for name in wanted], -1) for side in (wanted, got)]
    order = np.linalg.norm(rows[0][:, None] - rows[1], axis=-1).argmin(1)
    assert len(set(order)) == len(order), "other queries were chosen"
    return {name: array[:, order] for name, array in got.items()}


def largest_error(path, dims, feeds, folder, options):
    """Normwise, over the outputs."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    got = run(path, feeds, folder, options.engine, dims)
    names = [output.name for output in session.get_outputs()]
    wanted, errors = dict(zip(names, session.run(None, feeds))), []
    if path.name.startswith("rt_detr"):
        got = in_order_of(wanted, got)
    for name, expected in wanted.items():
        assert expected.std() > 0, f"{name} is constant"
        assert got[name].shape == expected.shape
        errors.append(np.linalg.norm(got[name] - expected) / np.linalg.norm(expected))
    return np.max(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["minilm", *EXPORTS])
    parser.add_argument(
        "--engine", choices=["reference", "sim", "gpu", "none"], default="reference"
    )
    parser.add_argument("--arch", default="gfx942", help="to time the compiler for, or none")
    parser.add_argument("--exporter", choices=["dynamo", "script"], default="dynamo")
    parser.add_argument("--random", action="store_true")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    passed = True
    for name in options.names:
        path, dims, runs = prepare(name, options)
        with tempfile.TemporaryDirectory() as scratch:
            for feeds in runs if options.engine != "none" else []:
                error = largest_error(path, dims, feeds, Path(scratch), options)
                print(f"{name}: error {error:.1e} in the {options.engine}", flush=True)
                passed &= error < MOST_ERROR
            if options.arch != "none":
                clock, processor = compile_seconds(path, dims, options.arch, Path(scratch))
                cores = len(os.sched_getaffinity(0))
                print(
                    f"{name}: compiled in {clock:.0f} s on {cores} cores, {processor:.0f} s of work"
                )
                passed &= clock < MOST_SECONDS
    return not passed


if __name__ == "__main__":
    sys.exit(main())
