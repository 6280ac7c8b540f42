"""Checks the example networks against PyTorch on one GPU, and times them. See docs/pytorch.md.

python bench/networks.py                        everything
python bench/networks.py 'resnet-*' --eager-only
python bench/networks.py --build-only           compile times and sizes; needs no GPU
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from network_jobs import JOBS, Job, Row, Setup

ROOT = Path(__file__).resolve().parent.parent
sys.path[:0] = [str(ROOT / "python"), str(ROOT / "examples" / "pytorch")]

LONGEST_TURN_SECONDS = 60


def work(pipe: Connection, job: Job, prepare: Callable[[Job], Callable[[], list[Row]]]) -> None:
    """Prepares alongside the other jobs, and measures when told that it has the GPU to itself."""
    try:
        measure = prepare(job)
        pipe.send([])
        pipe.recv()
        pipe.send(measure())
    except Exception as error:  # noqa: BLE001 (it is recorded, and the run goes on)
        pipe.send([Row(job.name, job.network, {}, error=repr(error)[:1500])])
    os._exit(0)  # unloading PyTorch takes seconds


def receive(pipe: Connection, job: Job, seconds: float) -> list[Row]:
    try:
        if pipe.poll(max(seconds, 0)):
            rows: list[Row] = pipe.recv()
            return rows
        return [Row(job.name, job.network, {}, error="not done in time")]
    except (EOFError, OSError):
        return [Row(job.name, job.network, {}, error="crashed")]


def run_jobs(jobs: list[Job], setup: Setup, seconds: float, out: Path) -> list[Row]:
    """Saves after each job, so that a run that is cut short still leaves its results."""
    # PyTorch is imported once, as that is slow, and the workers fork before CUDA starts.
    context, start = multiprocessing.get_context("fork"), time.time()
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    from network_measure import prepare

    print(f"{time.time() - start:4.0f} s  imported PyTorch", flush=True)
    workers = []
    for job in jobs:
        ours, theirs = context.Pipe()
        process = context.Process(target=work, args=(theirs, job, partial(prepare, setup=setup)))
        process.start()
        theirs.close()
        workers.append((job, ours, process))

    rows: list[Row] = []
    ready = []
    for job, pipe, process in workers:
        failure = receive(pipe, job, start + seconds - time.time())
        print(f"{time.time() - start:4.0f} s  {job.name}:", failure or "ready", flush=True)
        rows += failure
        if failure:
            process.kill()
        else:
            ready.append((job, pipe, process))
    for job, pipe, process in ready:
        pipe.send("go")
        measured = receive(pipe, job, LONGEST_TURN_SECONDS)
        process.kill()
        rows += measured
        print(f"{time.time() - start:4.0f} s ", *measured, sep="\n  ", flush=True)
        (out / "networks.json").write_text(json.dumps([vars(row) for row in rows], indent=1))
    return rows


def markdown(heads: list[str], lines: list[list[Any]]) -> str:
    def cell(value: object) -> str:
        return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)

    rows = [heads, ["---"] * len(heads), *lines]
    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in rows)


def report(rows: list[Row]) -> str:
    def time_of(row: Row, suffix: str) -> float | None:
        alike = (r for r in rows if (r.network, r.sizes) == (row.network, row.sizes))
        return next((r.microseconds for r in alike if r.job.endswith(suffix) and not r.error), None)

    lines, speeds = [], []
    for row in rows:
        if not row.microseconds or row.job.endswith(("-torch", "-start")):
            continue
        peer, fixed = time_of(row, "-torch"), time_of(row, "-fixed")
        speed = peer / row.microseconds if peer and not row.error else None
        cost = row.microseconds / fixed if fixed and row.job.endswith("-dynamic") else None
        speeds += [speed] if speed else []
        sizes = " x ".join(map(str, row.sizes.values()))
        lines.append([row.job, sizes, row.difference, row.microseconds, peer, speed, cost])
    heads = ["Build", "Sizes", "Error", "hgc, us", "torch.compile, us", "Speed", "Time over fixed"]
    notes = [f"{row.job} {row.sizes}: {row.error}" for row in rows if row.error]
    notes += [row.note for row in rows if row.note]
    if speeds:
        notes.append(f"Geometric mean of {len(speeds)}: {statistics.geometric_mean(speeds):.3f}")
    return "\n".join([markdown(heads, lines), "", *dict.fromkeys(notes)])


def main() -> int:
    build = ROOT / "build"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("jobs", nargs="*", help="with * and ?, of:\n" + "\n".join(JOBS))
    parser.add_argument("--hgc", type=Path, default=build / "hgc")
    parser.add_argument("--library", type=Path, default=build / "libhgc.so")
    parser.add_argument("--program", type=Path, default=build / "run_network")
    parser.add_argument("--arch", help="default: native, or the five AMD targets for --build-only")
    parser.add_argument("--out", type=Path, default=build / "bench", help="folder for the results")
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile")
    parser.add_argument("--build-only", action="store_true", help="the *-fixed and *-dynamic jobs")
    parser.add_argument("--kernels", action="store_true", help="also save each kernel's time")
    parser.add_argument("--prepare-seconds", type=float, default=900, help="drop slower jobs")
    given = parser.parse_args()

    jobs = [job for name, job in JOBS.items() if any(fnmatch(name, p) for p in given.jobs or "*")]
    jobs = [job for job in jobs if not (given.eager_only and job.name.endswith("-torch"))]
    if not jobs:
        parser.error("no job has such a name")
    given.out.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        paths = (given.hgc, given.library, given.program, given.out)
        hgc, library, program, out = (path.resolve() for path in paths)
        setup = Setup(hgc, library, program, out, Path(scratch), given.arch, given.kernels)
        if given.build_only:
            from network_build import HEADS, build_figures

            built = [job for job in jobs if job.name.endswith(("-fixed", "-dynamic"))]
            print(markdown(HEADS, [line for job in built for line in build_figures(job, setup)]))
            return 0
        rows = run_jobs(jobs, setup, given.prepare_seconds, given.out)
    print(f"\n{report(rows)}", flush=True)
    return int(any(row.error for row in rows))


if __name__ == "__main__":
    sys.exit(main())
