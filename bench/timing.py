"""The one method by which everything is timed, and the lock that gives one process the GPU."""

import fcntl
import signal
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import torch

RUNS = 40
FLUSH_BYTES = 256 << 20
HEAD_START_CYCLES = 10_000_000
LONGEST_TURN_SECONDS = 40

Result = TypeVar("Result")


class GpuLock:
    """Shared by processes through a file, so it is released if its holder dies. Re-entrant."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.held = False

    @contextmanager
    def turn(self) -> Iterator[None]:
        if self.held:
            yield
            return
        with self.path.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            self.held = True
            signal.alarm(LONGEST_TURN_SECONDS)  # a hung kernel ends this process, not the run
            try:
                yield
                torch.cuda.synchronize()
            finally:
                signal.alarm(0)
                self.held = False

    def guard_autotuning(self) -> None:
        """torch.compile picks kernels by timing them, so it too needs the GPU to itself."""
        from torch._inductor.runtime.benchmarking import benchmarker

        unguarded = type(benchmarker).benchmark_gpu

        def guarded(*arguments: Any, **options: Any) -> Any:
            with self.turn():
                return unguarded(*arguments, **options)

        type(benchmarker).benchmark_gpu = guarded  # type: ignore[method-assign]


@cache
def flush_buffer() -> torch.Tensor:
    return torch.zeros(FLUSH_BYTES // 4, device="cuda")


def time_captured(run: Callable[[], Result]) -> tuple[float, Result]:
    """The median in microseconds, and what the captured call returned. The current stream must not
    be the default one, and `run` must have been called on it before."""
    graph = torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    graph.capture_begin()
    try:
        result = run()
    finally:
        graph.capture_end()
    for _ in range(5):
        flush_buffer().sum()
        graph.replay()
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(RUNS)]
    # The GPU idles while the runs are queued, so that a busy host leaves no gap inside one.
    torch.cuda._sleep(HEAD_START_CYCLES)
    for start, end in events:
        flush_buffer().sum()
        start.record()
        graph.replay()
        end.record()
    torch.cuda.synchronize()
    return 1000 * statistics.median(start.elapsed_time(end) for start, end in events), result


def kernel_times(run: Callable[[], object]) -> list[tuple[str, float]]:
    """Of one replay, in order. Where kernels overlap, each counts from the last one's end."""
    graph = torch.cuda.CUDAGraph()
    run()
    torch.cuda.synchronize()
    graph.capture_begin()
    run()
    graph.capture_end()
    graph.replay()
    flush_buffer().sum()
    torch.cuda.synchronize()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        graph.replay()
        torch.cuda.synchronize()
    times, last_end = [], 0.0
    on_gpu = [event for event in profile.events() if event.device_type.name == "CUDA"]
    for event in sorted(on_gpu, key=lambda event: event.time_range.end):
        start, end = event.time_range.start, event.time_range.end
        times.append((event.name[:120], round(end - max(start, last_end), 1)))
        last_end = end
    return times
