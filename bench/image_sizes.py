"""One model for every height and width, against PyTorch's results and against fixed builds' times.

Run it on a GPU as `python bench/image_sizes.py`. Times are those of `hgc bench`.
"""

import argparse
import concurrent.futures
import json
import random
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "python"), str(ROOT / "examples" / "pytorch")]

import torch  # noqa: E402

import hgc  # noqa: E402
import models  # noqa: E402
from hgc.compiling import run_hgc  # noqa: E402
from hgc_export import export  # noqa: E402

TIMED = [(224, 224), (385, 513), (1024, 1024)]
CORNERS = [(32, 32), (33, 33), (32, 1024), (1023, 35), (1023, 1023)]
TOLERANCE = 1e-2  # normwise, of half against float32
Size = tuple[int, int]


def compiled(stem: Path, size: Size | None) -> tuple[hgc.Model, float]:
    dims = dict(zip(("height", "width"), size or ()))
    start = time.monotonic()
    model = hgc.compile(f"{stem}.json", weights=f"{stem}.safetensors", dims=dims, device="gpu")
    return model, time.monotonic() - start


def microseconds(model: hgc.Model, size: Size | None) -> float:
    dims = (f"--dim={name}={value}" for name, value in zip(("height", "width"), size or ()))
    return float(
        json.loads(run_hgc("bench", model.path, "--json", "--runs=20", *dims))["median_us"]
    )


def count_wrong(
    name: str, network: models.Network, model: hgc.Model, batch: int, draws: int
) -> int:
    draw, reference = random.Random(0), network.module.float().cuda()
    sizes = (
        TIMED + CORNERS + [(draw.randint(32, 1024), draw.randint(32, 1024)) for _ in range(draws)]
    )
    errors = {}
    for height, width in sizes:
        image = torch.randn(batch, height, width, 3, device="cuda").half().permute(0, 3, 1, 2)
        got, want = model(image=image)["output"], reference(image.float())
        errors[height, width] = float(((got - want).norm() / want.norm()).nan_to_num(torch.inf))
    wrong = [size for size, error in errors.items() if error > TOLERANCE]
    print(f"{name}: {len(sizes)} sizes, largest error {max(errors.values()):.2g}, wrong at {wrong}")
    return len(wrong)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["resnet", "unet"])
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--draws", type=int, default=24, help="of further sizes to check")
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False
    networks, failures = {name: models.build(name) for name in options.networks}, 0
    with tempfile.TemporaryDirectory() as folder, concurrent.futures.ThreadPoolExecutor(8) as pool:
        builds = {}
        for name, network in networks.items():
            example = network.inputs(batch=options.batch)
            export(network.module, example, dynamic={"image": models.IMAGE_SIZE}).save(
                Path(folder, name)
            )
            builds[name] = [
                pool.submit(compiled, Path(folder, name), size) for size in (None, *TIMED)
            ]
        concurrent.futures.wait([build for four in builds.values() for build in four])
        for name, (any_size, *fixed) in builds.items():
            try:
                model, seconds = any_size.result()
                print(f"{name}: compiled in {seconds:.0f} s, {model.path.stat().st_size >> 20} MiB")
                for size, build in zip(TIMED, fixed):
                    own, other = microseconds(model, size), microseconds(build.result()[0], None)
                    print(
                        f"{name} {size}: {own:.0f} us, fixed {other:.0f} us, {own / other - 1:+.1%}"
                    )
                failures += count_wrong(name, networks[name], model, options.batch, options.draws)
            except hgc.Error as error:
                print(f"{name}: {error}")
                failures += 1
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
