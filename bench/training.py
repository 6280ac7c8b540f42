"""A training step under torch.compile: hgc against eager's gradients and the default back end.

Run it on a GPU as `python bench/training.py`. Each model and back end has a process of its own.
They compile at once, and then take turns to be timed. A step is a forward and a backward pass under
bfloat16 autocast, timed with CUDA events over calls that follow each other.
"""

import argparse
import fcntl
import logging
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))

import torch  # noqa: E402

Loss = Callable[[], torch.Tensor]
Gradients = list[torch.Tensor]
ROUNDS, STEPS = 5, 5


def resnet(_options: argparse.Namespace) -> tuple[torch.nn.Module, Loss]:
    import torchvision

    # With branches that start at full strength, rounding alone would decide the gradients.
    module = torchvision.models.resnet50(zero_init_residual=True)
    for parameter in module.parameters():
        if parameter.dim() == 1:
            parameter.data.add_(0.1)
    module.to("cuda", memory_format=torch.channels_last)
    images = torch.randn(64, 224, 224, 3, device="cuda").permute(0, 3, 1, 2)
    labels = torch.randint(1000, (64,), device="cuda")
    return module, lambda: torch.nn.functional.cross_entropy(module(images), labels)


def gpt2(options: argparse.Namespace) -> tuple[torch.nn.Module, Loss]:
    import transformers

    no_dropout: Any = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), 0.0)
    config = transformers.GPT2Config(n_layer=options.layers, use_cache=False, **no_dropout)
    with torch.device("cuda"):
        module = transformers.GPT2LMHeadModel(config).train()
    module.loss_type = "ForCausalLM"  # or a warning about it breaks the graph
    tokens = torch.randint(config.vocab_size, (8, 1024), device="cuda")
    return module, lambda: module(tokens, labels=tokens).loss


MODELS = {"resnet": resnet, "gpt2": gpt2}


def step(module: torch.nn.Module, loss: Loss, autocasts: bool = True) -> Gradients:
    module.zero_grad()
    with torch.autocast("cuda", torch.bfloat16, enabled=autocasts):
        value = loss()
    value.backward()
    return [parameter.grad for parameter in module.parameters() if parameter.grad is not None]


def errors(got: Gradients, want: Gradients) -> str:
    pairs = [(float((a - b).norm()), float(b.norm())) for a, b in zip(got, want, strict=True)]
    whole = (sum(a * a for a, _ in pairs) / sum(b * b for _, b in pairs)) ** 0.5
    return f"{whole:.2g} (worst tensor {max(a / b for a, b in pairs):.2g})"


def milliseconds(module: torch.nn.Module, loss: Loss) -> float:
    times = []
    for _ in range(ROUNDS + 1):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(STEPS):
            step(module, loss)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / STEPS)
    return float(statistics.median(times[1:]))


def print_kernels(module: torch.nn.Module, loss: Loss, count: int) -> None:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        step(module, loss)
        torch.cuda.synchronize()
    kernels = sorted(profile.key_averages(), key=lambda kernel: -kernel.device_time_total)
    total = sum(kernel.device_time_total for kernel in kernels)
    print(f"  {sum(kernel.count for kernel in kernels)} kernels, {total:.0f} us")
    for kernel in kernels[:count]:
        print(f"  {kernel.device_time_total:7.0f} us {kernel.count:3}x {kernel.key[:70]}")


def measure(name: str, back_end: str, options: argparse.Namespace, lock: str, ready: Any) -> None:
    """Waits for the others even after a failure, so that it does not hold them up."""
    try:
        torch.manual_seed(0)
        torch.backends.cudnn.allow_tf32 = False
        module, loss = MODELS[name](options)
        exact, eager = step(module, loss, autocasts=False), step(module, loss)
        chosen: Any = back_end
        if back_end == "hgc":
            from hgc.backend import backend as chosen

            logging.basicConfig(format=f"{name}: %(message).600s")
            logging.getLogger("hgc").setLevel(logging.INFO)
        start = time.monotonic()
        compiled = torch.compile(loss, backend=chosen)
        got = step(module, compiled)
        print(
            f"{name} {back_end}: first step {time.monotonic() - start:.0f} s; gradients are "
            f"{errors(got, exact)} from float32's; eager's are {errors(eager, exact)}",
            flush=True,
        )
    finally:
        ready.release()
    with open(lock) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        own, plain = milliseconds(module, compiled), milliseconds(module, loss)
        print(f"{name} {back_end}: {own:.2f} ms a step; eager {plain:.2f} ms", flush=True)
        if options.kernels:
            print_kernels(module, compiled, options.kernels)
        sys.stdout.flush()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--back-ends", default="hgc,inductor")
    parser.add_argument("--layers", type=int, default=12, help="of GPT-2")
    parser.add_argument("--kernels", type=int, default=0, help="list that many of the slowest")
    parser.add_argument("--seconds", type=float, default=600, help="the limit for compiling")
    options = parser.parse_args()
    context, deadline = multiprocessing.get_context("fork"), time.monotonic() + options.seconds
    with tempfile.NamedTemporaryFile() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        jobs = []
        for name in options.models:
            for back_end in options.back_ends.split(","):
                ready = context.Semaphore(0)
                arguments = name, back_end, options, lock.name, ready
                jobs.append(
                    (
                        context.Process(target=measure, args=arguments, name=f"{name} {back_end}"),
                        ready,
                    )
                )
                jobs[-1][0].start()
        for process, ready in jobs:
            while not ready.acquire(timeout=0.2) and process.is_alive():
                if time.monotonic() > deadline:
                    print(f"{process.name}: not compiled in time", flush=True)
                    process.kill()
                    break
        fcntl.flock(lock, fcntl.LOCK_UN)
        for process, _ in jobs:
            process.join()
    return int(any(process.exitcode for process, _ in jobs))


if __name__ == "__main__":
    sys.exit(main())
