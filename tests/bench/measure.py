"""One graph: compile it every way, then take a turn on the GPU to time and check each."""

import math
import shlex
import subprocess
import time
from contextlib import nullcontext
from pathlib import Path

import torch
from data import allocate, disagreement, make_inputs
from graph_file import Graph, read_graph
from libhgc import Model
from operators import Tensors
from peers import Runner, peers_of
from results import Result, Settings
from timing import GpuLock, time_captured


def start_device(lock: GpuLock, settings: Settings) -> str:
    """Returns what is being measured on."""
    torch.set_num_threads(1)
    torch.backends.cudnn.benchmark = True
    torch.cuda.set_stream(torch.cuda.Stream())
    # Loading cuDNN takes seconds, which must not be spent holding the lock.
    image = torch.ones(1, 8, 8, 8, device="cuda", dtype=torch.half)
    torch.conv2d(image.to(memory_format=torch.channels_last), image)
    if settings.use_compile:
        lock.guard_autotuning()
    cudnn = torch.backends.cudnn.version()
    return f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, cuDNN {cudnn}"


def compile_variants(
    path: Path, graph: Graph, settings: Settings, result: Result
) -> dict[str, Path]:
    models = {}
    atomics = ["--allow-atomics"] if "sdpa_bwd" in graph.kinds() else []
    for number, flags in enumerate(dict.fromkeys(["", *atomics, *settings.variants])):
        name, model = (
            f"hgc {flags}".strip(),
            settings.scratch / f"{result.group}-{path.stem}-{number}.hgc",
        )
        command = [settings.hgc, "compile", path, "--arch", settings.arch, "-o", model]
        done = subprocess.run(
            [*map(str, command), *shlex.split(flags)], capture_output=True, text=True, check=False
        )
        if done.returncode == 0:
            models[name] = model
        else:
            result.errors[name] = done.stderr[:1000]
    return models


def warm_peers(
    graph: Graph, inputs: Tensors, lock: GpuLock, settings: Settings, result: Result
) -> dict[str, Runner]:
    runners = {}
    picks_by_timing = any(kind.startswith("conv") for kind in graph.kinds())  # as cuDNN does
    for name, peer in peers_of(graph, settings.use_compile).items():
        try:
            if name == "torch.compile":
                if time.time() > settings.compile_deadline:
                    raise TimeoutError("not tried: past --compile-seconds")
                runner = peer(graph, inputs)
                runner()
            else:
                with lock.turn() if picks_by_timing else nullcontext():
                    runner = peer(graph, inputs)
                    runner()
            runners[name] = runner
        except Exception as error:  # noqa: BLE001 (whatever one peer does, the others still count)
            result.errors[name] = repr(error)[:1000]
    return runners


def hgc_runner(graph: Graph, inputs: Tensors, settings: Settings, model: Path) -> Runner:
    outputs = {name: allocate(tensor, "cuda") for name, tensor in graph.outputs.items()}
    loaded = Model(settings.library, model, inputs | outputs)

    def run() -> Tensors:
        loaded.launch()
        return outputs

    run()
    for output in outputs.values():  # so that what is checked is what the timed runs wrote
        output.fill_(math.nan if output.is_floating_point() else -1)
    return run


def measure(path: Path, lock: GpuLock, settings: Settings, result: Result) -> None:
    graph = read_graph(path)
    models = compile_variants(path, graph, settings, result)
    inputs = make_inputs(graph, "cuda")
    runners = warm_peers(graph, inputs, lock, settings, result)
    with lock.turn():
        expected = {name: t.clone() for name, t in next(iter(runners.values()))().items()}
        for name in [*runners, *models]:
            run = runners.get(name) or hgc_runner(graph, inputs, settings, models[name])
            microseconds, outputs = time_captured(run)
            result.microseconds[name] = round(microseconds, 2)
            if wrong := disagreement(graph, outputs, expected):
                result.errors[name] = f"wrong output: {wrong}"
