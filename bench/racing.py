"""Races PyTorch modules against eager PyTorch and torch.compile.

Workers compile side by side, and take turns on the GPU. docs/performance.md describes the method.
"""

import argparse
import copy
import importlib
import json
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Protocol

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # workers are forked, which CUDA does not survive
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # they fill the cores

import torch  # noqa: E402

import hgc  # noqa: E402
from hgc_export import export  # noqa: E402
from hgc_export.declaring import layout_of  # noqa: E402
from timing import GpuLock, kernel_times, time_captured  # noqa: E402

# Normwise, against eager PyTorch in single precision.
MOST_ERROR = {torch.float32: 4e-3, torch.float16: 4e-3, torch.bfloat16: 3e-2}
LIBRARIES = ["timm", "transformers.modeling_utils", "diffusers.models.autoencoders.vae"]


class Subject(Protocol):
    dtype: torch.dtype

    def instance(self, device: str) -> tuple[torch.nn.Module, dict[str, torch.Tensor]]: ...


@dataclass
class Result:
    number: int
    subject: str
    times: dict[str, float] = field(default_factory=dict)  # microseconds
    errors: dict[str, float] = field(default_factory=dict)
    kernels: dict[str, list[tuple[str, float]]] = field(default_factory=dict)
    failure: str = ""

    @property
    def speed(self) -> float:
        peers = [micros for name, micros in self.times.items() if name != "hgc"]
        return min(peers) / self.times["hgc"] if peers and not self.failure else math.nan

    def __str__(self) -> str:
        times = ", ".join(f"{name} {micros:.1f}" for name, micros in self.times.items())
        speed = f"{self.speed:.2f}x " * bool(self.times)
        return f"{self.number:3} {speed}{self.subject}: {self.failure or times or 'compiled'}"


@cache
def gpu_lock(path: Path) -> GpuLock:
    return GpuLock(path)


def exact_result(module: torch.nn.Module, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
    widened = [x.float() if x.is_floating_point() else x for x in inputs.values()]
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
            result: torch.Tensor = copy.deepcopy(module).float()(*widened)
            return result
    finally:
        torch.set_float32_matmul_precision("high")  # TF32, which convolutions use by default


def race(subject: Subject, result: Result, options: argparse.Namespace) -> None:
    lock, calls = gpu_lock(options.lock), dict[str, Callable[[], torch.Tensor]]()

    def enter(name: str, call: Callable[[], torch.Tensor]) -> None:
        with lock.turn(), torch.cuda.stream(torch.cuda.Stream()):
            call()
            result.times[name], found = time_captured(call)
            result.errors[name] = float((found.float() - wanted).norm() / wanted.norm())
        calls[name] = call
        torch.cuda.empty_cache()

    module, inputs = subject.instance("cpu" if options.arch else "cuda")
    if not options.arch:
        with lock.turn():
            wanted = exact_result(module, inputs)
    has_layout = not options.arch and layout_of(wanted)
    exported = export(module, inputs, channels_last=["output"] if has_layout else [])
    if options.keep:
        exported.save(options.keep / str(result.number))
    model = hgc.compile(exported, arch=options.arch or (), options=["--allow-tf32"])
    if options.arch:
        return
    enter("eager", lambda: module(*inputs.values()))
    enter("hgc", lambda: model(inputs)["output"])
    # A deep network's rounding adds up, for PyTorch as well.
    if not result.errors["hgc"] <= max(MOST_ERROR[subject.dtype], result.errors["eager"]):
        result.failure = f"WRONG by {result.errors['hgc']:.2g}"
        return
    if not options.eager_only:
        torch.compiler.reset()
        compiled = torch.compile(module, dynamic=False, options={"freezing": True})
        compiled(*inputs.values())
        enter("torch.compile", lambda: compiled(*inputs.values()))
    if result.speed < options.kernels:
        peer = min(calls.keys() - {"hgc"}, key=result.times.__getitem__)
        with lock.turn(), torch.cuda.stream(torch.cuda.Stream()):
            result.kernels = {name: kernel_times(calls[name]) for name in ("hgc", peer)}


def start_worker(options: argparse.Namespace) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    gpu_lock(options.lock).guard_autotuning()


def measure(options: argparse.Namespace, job: tuple[int, Callable[[], Subject]]) -> Result:
    number, make = job
    subject = make()
    result = Result(number, str(subject))
    torch.manual_seed(number)
    try:
        with torch.no_grad():
            race(subject, result, options)
    except Exception as error:  # noqa: BLE001 (it is reported, and the run goes on)
        result.failure = repr(error)[:400]
    torch.cuda.empty_cache()
    return result


def summarise(results: list[Result], worst: int) -> None:
    raced = sorted((r for r in results if r.speed > 0), key=lambda result: result.speed)
    print("", *raced[:worst], *(result for result in results if result.failure), sep="\n")
    if speeds := [result.speed for result in raced]:
        print(
            f"Over {len(speeds)} of {len(results)}: geometric mean "
            f"{statistics.geometric_mean(speeds):.3f}, median {statistics.median(speeds):.2f}, "
            f"lowest {speeds[0]:.2f}."
        )


def option_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description.partition("\n\n")[0])
    add = parser.add_argument
    add("--only", type=int, nargs="+", help="race those that have these numbers")
    add("--worst", type=int, default=20, help="how many to list")
    add("--eager-only", action="store_true", help="leave out torch.compile")
    add("--arch", help="compile for this chip, and run nothing")
    add("--keep", type=Path, help="a folder for each one's graph and weights")
    add("--out", type=Path, default=os.devnull, help="a file for every result, as JSON lines")
    add("--kernels", type=float, default=0, help="below this speed, --out has each kernel's time")
    add("--seconds", type=float, default=3600, help="when to stop")
    add("--workers", type=int, default=min(len(os.sched_getaffinity(0)), 16))
    add("--lock", type=Path, help="a file by which several races share one GPU")
    return parser


def race_all(makers: Sequence[Callable[[], Subject]], options: argparse.Namespace) -> int:
    """Returns the exit status."""
    deadline, results = time.monotonic() + options.seconds, list[Result]()
    jobs = [job for job in enumerate(makers) if not options.only or job[0] in options.only]
    for module in ["torch._inductor.compile_fx", *LIBRARIES]:  # once, for the workers to inherit
        importlib.import_module(module)
    with tempfile.TemporaryDirectory() as scratch, options.out.open("w") as out:
        options.lock = options.lock or Path(scratch, "gpu.lock")
        fork = multiprocessing.get_context("fork")
        with fork.Pool(min(options.workers, len(jobs)), start_worker, [options]) as pool:
            coming = pool.imap_unordered(partial(measure, options), jobs)
            try:
                for _ in jobs:
                    results.append(coming.next(max(deadline - time.monotonic(), 0)))
                    print(results[-1], flush=True)
                    print(json.dumps(asdict(results[-1])), file=out, flush=True)
            except multiprocessing.TimeoutError:
                print(f"{len(jobs) - len(results)} did not finish in time")
    summarise(results, options.worst)
    return int(len(results) < len(jobs) or any(result.failure for result in results))
