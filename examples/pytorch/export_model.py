"""Exports one of the example networks: NAME.json, NAME.safetensors and NAME.inputs.safetensors.

The generator has two entries, NAME.prefill.json and NAME.decode.json, and its inputs are a prompt.
"""

import argparse
from pathlib import Path

import safetensors.torch
import torch

import models
from hgc_export import export, export_entries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=models.NETWORKS)
    parser.add_argument("-o", "--output", type=Path, default=Path(), help="the folder to write in")
    parser.add_argument("--small", action="store_true", help="a version that can be simulated")
    parser.add_argument("--dynamic", action="store_true", help="choose batch and length at launch")
    parser.add_argument("--any-size", action="store_true", help="choose height and width at launch")
    parser.add_argument("--type", choices=("float16", "bfloat16", "float32"), default="float16")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--length", type=int, default=16)
    parser.add_argument("--height", type=int, default=argparse.SUPPRESS)
    parser.add_argument("--width", type=int, default=argparse.SUPPRESS)
    arguments = parser.parse_args()
    name = arguments.network
    sizes = {
        k: v for k, v in vars(arguments).items() if k in ("batch", "length", "height", "width")
    }
    if (arguments.any_size or len(sizes) > 2) and name not in ("resnet", "mobilenet", "unet"):
        parser.error(f"{name} has no choice of height and width")

    network = models.build(name, small=arguments.small, dtype=getattr(torch, arguments.type))
    inputs = network.inputs(**sizes)
    arguments.output.mkdir(parents=True, exist_ok=True)
    stem = arguments.output / name
    if network.entries:
        export_entries(network.module, network.entries).save(stem)
    else:
        dynamic = network.dynamic if arguments.dynamic else {}
        if arguments.any_size:
            dynamic = {"image": dynamic.get("image", {}) | models.IMAGE_SIZE}
        example = (
            network.inputs(**sizes | {"batch": 2, "length": 16}) if arguments.dynamic else inputs
        )
        export(network.module, example, dynamic=dynamic, outputs=network.outputs, name=name).save(
            stem
        )
    row_major = {key: tensor.contiguous() for key, tensor in inputs.items()}
    safetensors.torch.save_file(row_major, f"{stem}.inputs.safetensors")


if __name__ == "__main__":
    main()
