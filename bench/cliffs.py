"""Races layers of real networks against eager PyTorch and torch.compile, and lists the worst.

    python3 bench/cliffs.py --seed 1               100 layers, on a GPU
    python3 bench/cliffs.py --seed 1 --only 17 --keep DIR
    python3 bench/cliffs.py --arch gfx942          with no GPU: only export and compile them

It needs timm, transformers and diffusers. docs/performance.md describes the method.
"""

import argparse
import importlib
import itertools
import json
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # workers are forked, which CUDA does not survive
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # they fill the cores

import torch  # noqa: E402

import hgc  # noqa: E402
import layers  # noqa: E402
from hgc_export import export  # noqa: E402
from timing import GpuLock, time_captured  # noqa: E402

# Normwise, against eager PyTorch in the same type.
MOST_ERROR = {torch.float32: 4e-3, torch.float16: 4e-3, torch.bfloat16: 3e-2}
LIBRARIES = ["timm", "transformers.modeling_utils", "diffusers.models.autoencoders.vae"]


@dataclass
class Result:
    number: int
    layer: str
    times: dict[str, float] = field(default_factory=dict)  # microseconds
    failure: str = ""

    @property
    def speed(self) -> float:
        peers = [micros for name, micros in self.times.items() if name != "hgc"]
        return min(peers) / self.times["hgc"] if peers and not self.failure else math.nan

    def __str__(self) -> str:
        times = ", ".join(f"{name} {micros:.1f}" for name, micros in self.times.items())
        speed = f"{self.speed:.2f}x " * bool(self.times)
        return f"{self.number:3} {speed}{self.layer}: {self.failure or times or 'compiled'}"


@cache
def gpu_lock(scratch: Path) -> GpuLock:
    return GpuLock(scratch / "gpu.lock")


def timed(lock: GpuLock, call: Callable[[], torch.Tensor]) -> tuple[float, torch.Tensor]:
    with lock.turn(), torch.cuda.stream(torch.cuda.Stream()):
        call()
        return time_captured(call)


def race(layer: layers.Layer, result: Result, options: argparse.Namespace) -> None:
    lock = gpu_lock(options.scratch)
    if options.arch:
        module, inputs = layer.instance("cpu")
    else:
        with lock.turn():
            module, inputs = layer.instance("cuda")
        result.times["eager"], wanted = timed(lock, lambda: module(*inputs.values()))
    exported = export(module, inputs)
    if options.keep:
        exported.save(options.keep / str(result.number))
    model = hgc.compile(exported, arch=options.arch or (), options=["--allow-tf32"])
    if options.arch:
        return
    result.times["hgc"], found = timed(lock, lambda: model(inputs)["output"])
    error = float((found.float() - wanted.float()).norm() / wanted.float().norm())
    if not error <= MOST_ERROR[layer.dtype]:
        result.failure = f"WRONG by {error:.2g}"
    elif not options.eager_only:
        torch.compiler.reset()
        compiled = torch.compile(module, dynamic=False, options={"freezing": True})
        compiled(*inputs.values())
        result.times["torch.compile"] = timed(lock, lambda: compiled(*inputs.values()))[0]


def start_worker(options: argparse.Namespace) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")  # TF32, which convolutions use by default
    gpu_lock(options.scratch).guard_autotuning()


def measure(options: argparse.Namespace, job: tuple[int, tuple[str, int]]) -> Result:
    number, (network, place) = job
    drawn = itertools.cycle(layers.drawn_from(network, options.seed))
    layer = next(itertools.islice(drawn, place, None))
    result = Result(number, str(layer))
    torch.manual_seed(number)
    try:
        with torch.no_grad():
            race(layer, result, options)
    except Exception as error:  # noqa: BLE001 (it is reported, and the run goes on)
        result.failure = repr(error)[:400]
    torch.cuda.empty_cache()
    return result


def summarise(results: list[Result], worst: int) -> None:
    raced = sorted((r for r in results if r.speed > 0), key=lambda result: result.speed)
    print("", *raced[:worst], *(result for result in results if result.failure), sep="\n")
    if speeds := [result.speed for result in raced]:
        print(
            f"Over {len(speeds)} of {len(results)} layers: geometric mean "
            f"{statistics.geometric_mean(speeds):.3f}, median {statistics.median(speeds):.2f}, "
            f"lowest {speeds[0]:.2f}."
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n\n")[0])
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add("--count", type=int, default=100, help="of layers")
    add("--only", type=int, nargs="+", help="the layers of the draw that have these numbers")
    add("--worst", type=int, default=20, help="how many to list")
    add("--eager-only", action="store_true", help="leave out torch.compile")
    add("--arch", help="compile for this chip, and run nothing")
    add("--keep", type=Path, help="a folder for each layer's graph and weights")
    add("--out", type=Path, default=os.devnull, help="a file for every result, as JSON lines")
    add("--seconds", type=float, default=3600, help="when to stop")
    add("--workers", type=int, default=min(len(os.sched_getaffinity(0)), 16))
    return parser.parse_args()


def main() -> int:
    options, results = parse_options(), list[Result]()
    deadline = time.monotonic() + options.seconds
    jobs = [*enumerate(layers.shares(options.count, options.seed))]
    jobs = [job for job in jobs if not options.only or job[0] in options.only]
    for module in ["torch._inductor.compile_fx", *LIBRARIES]:  # once, for the workers to inherit
        importlib.import_module(module)
    with tempfile.TemporaryDirectory() as scratch, options.out.open("w") as out:
        options.scratch = Path(scratch)
        fork = multiprocessing.get_context("fork")
        with fork.Pool(options.workers, start_worker, [options]) as pool:
            coming = pool.imap_unordered(partial(measure, options), jobs)
            try:
                for _ in jobs:
                    results.append(coming.next(max(deadline - time.monotonic(), 0)))
                    print(results[-1], flush=True)
                    print(json.dumps(asdict(results[-1])), file=out, flush=True)
            except multiprocessing.TimeoutError:
                print(f"{len(jobs) - len(results)} layers did not finish in time")
    summarise(results, options.worst)
    return int(len(results) < len(jobs) or any(result.failure for result in results))


if __name__ == "__main__":
    sys.exit(main())
