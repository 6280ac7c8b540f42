"""Times hgc and its PyTorch peers on one GPU. docs/performance.md describes the method.

python bench/bench.py                       all sets of graphs, every peer
python bench/bench.py 'gemm_*' --eager-only
python bench/bench.py my.json --variant='--schedule tile_m=64'
"""

import argparse
import importlib
import multiprocessing
import os
import sys
import tempfile
from fnmatch import fnmatch
from multiprocessing.connection import Connection, wait
from multiprocessing.context import ForkProcess, SpawnProcess
from pathlib import Path

from compiling import fill_kernel_cache, native_arch
from graph_file import read_graph
from results import Result, Settings, draw_chart, load, rows, save, table

HERE = Path(__file__).resolve().parent
SETS = ("main", "other", "order")


def work(pipe: Connection, settings: Settings) -> None:
    """Measures the graphs that it is sent. An error ends it, as the GPU context may be spoilt."""
    import torch

    from measure import measure, start_device
    from timing import GpuLock

    lock = GpuLock(settings.scratch / "gpu.lock")
    device = start_device(lock, settings)
    settings.note("a worker has the GPU")
    while path := pipe.recv():
        result = Result(path.parent.name, path.stem, device)
        try:
            measure(path, lock, settings, result)
        except Exception as error:  # noqa: BLE001 (it is recorded, and the run goes on)
            result.errors["run"] = repr(error)[:1000]
        pipe.send(result)
        if "run" in result.errors:
            break
        torch.cuda.empty_cache()
    os._exit(0)  # unloading PyTorch takes seconds


def import_pytorch(settings: Settings) -> None:
    """Once, for all the workers to inherit. Nothing here may start CUDA, which cannot be forked."""
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # the workers fill the cores
    compiler = ["torch._dynamo", "torch._inductor.compile_fx", "triton"]
    for module in ["measure", *(compiler if settings.use_compile else [])]:
        importlib.import_module(module)
        settings.note(f"imported {module}")


def start_worker(settings: Settings) -> Connection:
    import torch

    ours, theirs = multiprocessing.Pipe()
    process = SpawnProcess if torch.cuda.is_initialized() else ForkProcess
    process(target=work, args=(theirs, settings), daemon=True).start()
    theirs.close()
    return ours


def run_all(paths: list[Path], settings: Settings, workers: int, out: Path) -> list[Result]:
    """Saves after each graph, so that a run that is cut short still leaves its results."""
    results: list[Result] = []
    busy: dict[Connection, Path] = {}
    idle: list[Connection] = []
    ForkProcess(target=fill_kernel_cache, args=(paths, settings, workers), daemon=True).start()
    import_pytorch(settings)
    while paths or busy:
        while paths and len(busy) < workers:
            pipe = idle.pop() if idle else start_worker(settings)
            busy[pipe] = paths.pop(0)
            pipe.send(busy[pipe])
        ready = wait(list(busy))
        for pipe in [pipe for pipe in busy if pipe in ready]:
            path = busy.pop(pipe)
            try:
                result = pipe.recv()
            except (EOFError, OSError):
                result = Result(path.parent.name, path.stem, errors={"run": "crashed or hung"})
            if "run" not in result.errors:
                idle.append(pipe)
            results.append(result)
            save(results, out)
            settings.note(" ".join(rows(result)), always=True)
    for pipe in idle:
        pipe.send(None)
    return results


def find_graphs(patterns: list[str]) -> list[Path]:
    known = [path for name in SETS for path in sorted((HERE / "graphs" / name).glob("*.json"))]
    found: list[Path] = []
    for pattern in patterns or SETS:
        named = [p for p in known if fnmatch(p.stem, pattern) or p.parent.name == pattern]
        if not named and not Path(pattern).is_file():
            sys.exit(f"{pattern} is not a file, a set or the name of a graph")
        found += named or [Path(pattern).resolve()]

    def is_autotuned(path: Path) -> bool:
        kinds = read_graph(path).kinds()
        return "matmul" in kinds and len(kinds) > 1

    return sorted(dict.fromkeys(found), key=is_autotuned, reverse=True)  # the slowest first


def report(results: list[Result], out: Path) -> int:
    save(results, out)
    print(f"\n{table(results)}", flush=True)
    draw_chart(results, out / "results.svg")
    return 0 if all(result.speed() for result in results) else 1


def main() -> int:
    build = HERE.parent / "build"
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "graphs", nargs="*", help="main, other, order, names (with * and ?) or files"
    )
    parser.add_argument("--hgc", type=Path, default=build / "hgc")
    parser.add_argument("--library", type=Path, default=build / "libhgc.so")
    parser.add_argument("--arch", help="default: that of the GPU")
    parser.add_argument("--out", type=Path, default=build / "bench", help="folder for the results")
    parser.add_argument("--eager-only", action="store_true", help="leave out torch.compile")
    parser.add_argument(
        "--compile-seconds",
        type=float,
        default=float("inf"),
        help="start no torch.compile after this long",
    )
    parser.add_argument(
        "--variant", action="append", default=[], help="also time hgc with these flags"
    )
    parser.add_argument("--workers", type=int, default=min(len(os.sched_getaffinity(0)), 16))
    parser.add_argument("-v", "--verbose", action="store_true", help="say when each step ends")
    parser.add_argument("--redraw", type=Path, help="make the table and chart of a results.json")
    given = parser.parse_args()

    given.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if given.redraw:
            return report(load(given.redraw), given.out)
        hgc, simplest = (given.hgc.resolve(), HERE / "graphs" / "main" / "pointwise_chain.json")
        settings = Settings(
            hgc=hgc,
            library=given.library.resolve(),
            arch=given.arch or native_arch(hgc, simplest, Path(scratch)),
            variants=given.variant,
            use_compile=not given.eager_only,
            compile_seconds=given.compile_seconds,
            scratch=Path(scratch),
            verbose=given.verbose,
        )
        results = run_all(find_graphs(given.graphs), settings, given.workers, given.out)
    return report(results, given.out)


if __name__ == "__main__":
    sys.exit(main())
