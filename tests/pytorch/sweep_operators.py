"""Judges all of PyTorch's operator samples, in parallel, and lists the wrong results."""

import argparse
import collections
import contextlib
import gc
import itertools
import json
import multiprocessing
import os
import random
import signal
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from multiprocessing import connection
from typing import Any, NamedTuple

import torch

from eligible import is_eligible, summary
from hgc_export import ExportError, export
from operator_samples import OPERATORS, TYPES, Case, judge, shuffled_samples

SHARE = 32  # samples of each type in one job
FORK = multiprocessing.get_context("fork")
Verdict = dict[str, str]


class Job(NamedTuple):
    """Some samples of one operator, in some types."""

    first: int
    end: int
    operator: str
    seed: int
    type_count: int


def drawn_types(name: str, seed: int, count: int) -> list[torch.dtype]:
    """The first that the operator has, which for most is float32, and others at random."""
    types = [dtype for dtype in TYPES if OPERATORS[name].supports_dtype(dtype, "cpu")]
    others = random.Random(f"{name} {seed}").sample(types[1:], len(types[1:]))
    return (types[:1] + others)[:count]


def count_samples(name: str, seed: int) -> int:
    return max(len(shuffled_samples(OPERATORS[name], dtype, seed)) for dtype in TYPES)


def list_jobs(options: argparse.Namespace) -> list[Job]:
    """Every operator has its first turn before any has a second."""
    names, counts = options.operators, [options.samples] * len(options.operators)
    if options.samples > SHARE:
        with FORK.Pool(options.jobs) as pool:
            counts = pool.starmap(count_samples, [(name, options.seed) for name in names])
    return sorted(
        Job(first, min(first + SHARE, options.samples), name, options.seed, options.types)
        for name, count in zip(names, counts)
        for first in range(0, min(count, options.samples), SHARE)
    )


def work(job: Job, pipe: connection.Connection) -> None:
    os.setpgid(0, 0)  # so that hgc ends with it
    op = OPERATORS[job.operator]
    with contextlib.redirect_stderr(None):  # where PyTorch prints what it failed to trace
        cases = [
            Case(op, dtype, *sample)
            for dtype in drawn_types(job.operator, job.seed, job.type_count)
            for sample in shuffled_samples(op, dtype, job.seed)[job.first : job.end]
        ]
        judge(cases)
    keys = ("name", "verdict", "reason", "summary")
    pipe.send([{key: getattr(case, key) for key in keys} for case in cases])


def run_jobs(
    jobs: Sequence[Job], processes: int, deadline: float
) -> Iterator[tuple[Job, list[Verdict]]]:
    """Each has a process of its own, since extreme values can crash PyTorch."""
    waiting = iter(jobs)
    running: dict[Any, tuple[Job, Any]] = {}
    try:
        while (left := deadline - time.monotonic()) > 0:
            for job in itertools.islice(waiting, processes - len(running)):
                reader, writer = FORK.Pipe(duplex=False)
                running[reader] = job, FORK.Process(target=work, args=(job, writer))
                running[reader][1].start()
                writer.close()
            if not running:
                return
            for ready in connection.wait(list(running), min(left, 60)):
                job, process = running.pop(ready)
                yield job, receive(job, process, ready)
    finally:
        for _, process in running.values():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


def receive(job: Job, process: Any, reader: Any) -> list[Verdict]:
    with reader, contextlib.suppress(EOFError):
        return list(reader.recv())
    process.join()
    reason = f"the process ended with {process.exitcode}"
    return [{"name": job.operator, "verdict": "wrong", "reason": reason, "summary": str(job)}]


def warm_up() -> None:
    """The first export and the first restatement load much of PyTorch, which every job inherits."""
    with contextlib.suppress(ExportError):
        export(torch.nn.AdaptiveMaxPool1d(2, return_indices=True), {"x": torch.ones(1, 1, 3)})
    gc.freeze()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("operators", nargs="*", default=list(OPERATORS), help="by default all")
    add("--samples", type=int, default=sys.maxsize, help="of each operator in each type")
    add("--types", type=int, default=len(TYPES), help="how many to draw for each operator")
    add("--eligible", action="store_true", help="only the operators that count toward coverage")
    add("--seed", type=int, default=0)
    add("-j", "--jobs", type=int, default=os.cpu_count(), help="by default one a processor")
    add("--wrong", default=os.devnull, help="a file for the wrong results")
    add("--log", default=os.devnull, help="a file for every verdict, as JSON lines")
    add("--seconds", type=float, default=float("inf"), help="when to stop")
    add("--start", type=int, default=0, help="the job to go on from, after such a stop")
    options = parser.parse_args()
    if unknown := set(options.operators) - OPERATORS.keys():
        parser.error(f"op_db has no {', '.join(sorted(unknown))}")
    options.operators = [
        name for name in options.operators if is_eligible(name) or not options.eligible
    ]
    return options


def main() -> int:
    options = parse_options()
    deadline = time.monotonic() + options.seconds
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    jobs = list_jobs(options)
    warm_up()
    unfinished = set(jobs[options.start :])
    counts = collections.Counter({"right": 0, "refused": 0, "wrong": 0, "skipped": 0})
    judged: list[Verdict] = []
    with open(options.wrong, "w") as wrong, open(options.log, "w") as log:
        for job, verdicts in run_jobs(jobs[options.start :], options.jobs, deadline):
            unfinished.remove(job)
            judged += verdicts
            for verdict in verdicts:
                counts[verdict["verdict"]] += 1
                print(json.dumps(verdict), file=log, flush=True)
                for file in (sys.stdout, wrong) if verdict["verdict"] == "wrong" else ():
                    print("{name}: {summary}\n{reason}".format(**verdict), file=file, flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    print(summary(judged))
    if unfinished:
        start = jobs.index(min(unfinished))
        print(f"{len(unfinished)} of {len(jobs)} jobs are not done; go on with --start {start}")
    return int(counts["wrong"] > 0 or bool(unfinished))


if __name__ == "__main__":
    sys.exit(main())
