"""ResNet-50 and ViT-B/16 in fp16 through ONNX, against the same through the PyTorch exporter.

Run it on a GPU as `python bench/onnx_route.py`. Times are those of `hgc bench`. An ONNX image has
its channels outermost, so the exporter is timed on that layout as well as on channels-last.
"""

import argparse
import concurrent.futures
import json
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "python"), str(ROOT / "examples" / "pytorch")]

import torch  # noqa: E402

import models  # noqa: E402
from hgc.compiling import run_hgc  # noqa: E402
from hgc_export import export  # noqa: E402

ROUTES = ["ONNX", "Exporter", "Exporter, channels-last"]


def write_graphs(network: models.Network, batch: int, stem: Path) -> list[list[str]]:
    """For each route, what `hgc compile` reads."""
    image = network.inputs(batch=batch)["image"]
    torch.onnx.export(network.module, (image.contiguous(),), f"{stem}.onnx", verbose=False)
    operands = [[f"{stem}.onnx"]]
    for name, example in [("first", image.contiguous()), ("last", image)]:
        export(network.module, {"image": example}).save(Path(f"{stem}-{name}"))
        operands.append([f"{stem}-{name}.json", "--weights", f"{stem}-{name}.safetensors"])
    return operands


def build(operands: list[str]) -> str:
    model = f"{operands[0]}.hgc"
    run_hgc("compile", *operands, "--arch", "native", "-o", model)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["resnet", "vit"])
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 64])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, concurrent.futures.ThreadPoolExecutor() as pool:
        builds = {}
        for name in arguments.networks:
            network = models.build(name, small=False, dtype=torch.float16)
            for batch in arguments.batches:
                graphs = write_graphs(network, batch, Path(folder, f"{name}-{batch}"))
                builds[name, batch] = [pool.submit(build, operands) for operands in graphs]
        concurrent.futures.wait([job for jobs in builds.values() for job in jobs])
        print("| Network | Batch |", " | ".join(f"{route}, µs" for route in ROUTES), "|")
        print("|---|" + "--:|" * (1 + len(ROUTES)))
        for (name, batch), jobs in builds.items():
            times = [json.loads(run_hgc("bench", job.result(), "--json")) for job in jobs]
            print(f"| {name} | {batch} |", " | ".join(f"{t['median_us']:.0f}" for t in times), "|")


if __name__ == "__main__":
    main()
