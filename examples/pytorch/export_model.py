"""Exports one of the example networks: NAME.json, NAME.safetensors and NAME.inputs.safetensors."""

import argparse
from pathlib import Path

import safetensors.torch

import models
from hgc_export import export


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=models.NETWORKS)
    parser.add_argument("-o", "--output", type=Path, default=Path(), help="the folder to write in")
    parser.add_argument("--small", action="store_true", help="a version that can be simulated")
    parser.add_argument("--dynamic", action="store_true", help="choose batch and length at launch")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--length", type=int, default=16)
    arguments = parser.parse_args()

    network = models.build(arguments.network, small=arguments.small)
    inputs = network.inputs(batch=arguments.batch, length=arguments.length)
    exported = export(
        network.module,
        network.inputs(batch=2, length=16) if arguments.dynamic else inputs,
        dynamic=network.dynamic if arguments.dynamic else None,
        outputs=network.outputs,
        name=arguments.network,
    )
    arguments.output.mkdir(parents=True, exist_ok=True)
    stem = arguments.output / arguments.network
    exported.save(stem)
    row_major = {key: tensor.contiguous() for key, tensor in inputs.items()}
    safetensors.torch.save_file(row_major, f"{stem}.inputs.safetensors")


if __name__ == "__main__":
    main()
