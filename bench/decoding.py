"""Times a token of two Llama decoders against torch.compile, and a one-row int4 product against
PyTorch's. It needs an NVIDIA GPU, and the hgc package on PYTHONPATH.

    python3 bench/decoding.py
    python3 bench/decoding.py small --layers 4 --no-peer --variant=--no-fuse --kernels

Each job is a process, which compiles while the others do and has the GPU to itself while it times.
Every result is held against the same network in float.
"""

import argparse
import fcntl
import functools
import multiprocessing
import shlex
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import safetensors.torch
import torch

import decoders
import hgc
from decoders import CONTEXT, DECODERS, EMBEDDING, HEAD, Decoder
from hgc.native import path_of
from timing import GpuLock, time_captured

MOST_ERROR = 0.05  # normwise, of logits in bfloat16 after 32 layers
PRODUCT, PRODUCT_ERROR, GROUP = (14336, 4096), 0.01, 128
SHARDS = 4
Times = dict[str, float]  # microseconds, by what was timed


@dataclass
class Run:
    scratch: Path
    arch: str
    variants: list[str]
    kernels: bool
    start: float

    @functools.cached_property
    def lock(self) -> GpuLock:
        return GpuLock(self.scratch / "lock")

    @contextmanager
    def untimed(self) -> Iterator[None]:
        """Such work may share the GPU with its like, but not with a timing."""
        with self.lock.path.open("w") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            yield
            torch.cuda.synchronize()
            torch.cuda.empty_cache()

    def say(self, message: str) -> None:
        print(f"[{time.time() - self.start:4.0f} s] {message}", flush=True)

    def time(self, run: Callable[[], Any]) -> float:
        with self.lock.turn(), torch.cuda.stream(torch.cuda.Stream()):
            run()
            return time_captured(run)[0]

    def compile_variants(self, folder: Path, graphs: Any, weights: Any) -> dict[str, hgc.Model]:
        def compiled(number: int, flags: str) -> hgc.Model:
            options = [*shlex.split(flags), f"--weights-file={folder / 'weights.hgw'}"]
            output = folder / f"{number}.hgc"
            return hgc.compile(
                graphs, arch=self.arch, weights=weights, options=options, output=output
            )

        warnings.simplefilter("ignore", hgc.CompileWarning)  # of the weights that were converted
        with ThreadPoolExecutor() as pool:
            flags = ["", *self.variants]
            return dict(zip(flags, pool.map(compiled, range(len(flags)), flags)))


def error_of(found: torch.Tensor, exact: torch.Tensor) -> float:
    return float((found.float().cpu() - exact.cpu()).norm() / exact.norm())


def report(run: Run, name: str, micros: float, size: float, error: float, most: float) -> Times:
    is_right = error < most
    figures = f"{micros:.1f} us, {size / micros / 1e6:.2f} TB/s, error {error:.4f}"
    run.say(f"{name}: {figures}{'' if is_right else ' WRONG'}")
    return {name: micros if is_right else float("nan")}


def report_prefill(run: Run, name: str, micros: float) -> None:
    rate = (CONTEXT - 1) / micros * 1e6
    run.say(f"{name}: prefill of {CONTEXT - 1} in {micros / 1000:.2f} ms, {rate:,.0f} tokens/s")


def save_shard(run: Run, name: str, decoder: Decoder, number: int) -> None:
    with run.untimed():
        decoder.save_shard(run.scratch / name, number, SHARDS)


def time_peer(run: Run, name: str, decoder: Decoder) -> Times:
    torch._inductor.config.coordinate_descent_tuning = True
    run.lock.guard_autotuning()
    with run.untimed():
        exact = decoders.exact_logits(decoder, decoder.weight)
        fetch = decoders.with_joined_projections(decoder.weight)
        keys = [k.replace(".q_", ".qkv_") for k in decoder.shapes if ".k_" not in k]
        weights = {key: fetch(key) for key in keys if ".v_" not in key}
        peer, tokens = decoders.Peer(decoder, torch.bfloat16), decoders.text()
        positions = torch.arange(CONTEXT, device=decoders.DEVICE)
        last = tokens[:, -1:].clone(), positions[-1:].clone()
        prefill = functools.partial(peer, weights.__getitem__, tokens[:, :-1], positions[:-1])
        prefill()
    step = torch.compile(lambda *given: peer(lambda k: weights[k], *given), fullgraph=True)
    error = error_of(step(*last)[1], exact)
    report_prefill(run, f"{name} eager", run.time(prefill))
    micros, size = run.time(lambda: step(*last)), decoder.bytes_a_token(lambda _: 2)
    return report(run, f"{name} torch.compile", micros, size, error, MOST_ERROR)


def state_view(model: hgc.Model, name: str) -> torch.Tensor:
    interface = {"shape": (1,), "typestr": "<i8", "data": (model.state._tensors[name][0], False)}
    return torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface | {"version": 2}))


def time_entries(run: Run, model: hgc.Model) -> tuple[float, float, torch.Tensor]:
    """Prefill, a token with a full cache, and that token's logits. Each run first sets the
    position back, which is a kernel more."""
    with run.untimed():
        position, token = state_view(model, "position"), state_view(model, "token")
        tokens = decoders.text()
        prompt, out = tokens[:, :-1].clone(), {"next": torch.empty_like(token)}

    def prefill() -> None:
        position.zero_()
        model["prefill"](tokens=prompt, out=out)

    def decode() -> None:
        position.fill_(CONTEXT - 1)
        model["decode"](out=out)

    prefill_micros = run.time(prefill)
    with run.untimed():
        token.copy_(tokens[0, -1:])
        decode()
        model.check_faults()
        logits = torch.from_numpy(model.state["logits"])
    return prefill_micros, run.time(decode), logits


def show_kernels(run: Run, model: Path) -> None:
    inputs = model.with_suffix(".safetensors")
    state = {"position": torch.tensor([CONTEXT - 1]), "token": torch.tensor([1])}
    safetensors.torch.save_file(state, inputs)
    command = [path_of("hgc"), "bench", model, "--entry=decode", "--kernels", "-i", inputs]
    with run.lock.turn():
        done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False)
    lines = (done.stdout + done.stderr).splitlines()
    run.say("\n".join([f"{model.parent.name}:", *lines[:24], "...", *lines[24:][-14:]]))


def time_hgc(run: Run, name: str, decoder: Decoder, quantize: str | None) -> Times:
    from hgc.generation import Settings, exporting, formats

    def rounded(key: str) -> torch.Tensor:
        weight = decoder.weight(key)
        if not quantize or weight.dim() == 1 or key == EMBEDDING:
            return weight
        form = formats.format_of(quantize, key == HEAD)
        groups = weight.float().unflatten(1, (-1, form.group_size(weight.shape[1], GROUP)))
        return form.values(form.quantize(groups, torch.bfloat16))

    def bytes_of(key: str) -> float:
        form = formats.format_of(quantize, key == HEAD) if quantize else None
        if not form or form.codes == "fp8_e4m3":
            return 1 if form else 2
        scales = 1 / 32 if form.scales else (2 + form.has_zeros / 2) / GROUP
        return (1 if form.codes == "int8" else 0.5) + scales

    label = f"{name} hgc {quantize or 'bf16'}"
    (folder := run.scratch / label.replace(" ", "-")).mkdir()
    while not (run.scratch / f"{name}.saved").exists():
        time.sleep(0.1)
    settings = Settings(CONTEXT, quantize=quantize)
    graphs, weights = exporting.export(run.scratch / name, settings, folder, lambda _: None)
    with run.untimed():
        exact = decoders.exact_logits(decoder, rounded)
        files = exporting.weight_files(weights, folder, lambda _: None)
    run.say(f"{label}: exported")
    models, times = run.compile_variants(folder, graphs, files), Times()
    run.say(f"{label}: compiled")
    for flags in [*models]:
        path, shown = models[flags].path, f"{label} {flags}".strip()
        prefill, micros, logits = time_entries(run, models.pop(flags))
        report_prefill(run, shown, prefill)
        size = decoder.bytes_a_token(bytes_of)
        times |= report(run, shown, micros, size, error_of(logits, exact), MOST_ERROR)
        if run.kernels:
            show_kernels(run, path)
    return times


def product_graph(has_zeros: bool) -> dict[str, Any]:
    (rows, width), groups = PRODUCT, [PRODUCT[0], PRODUCT[1] // GROUP]
    tensors = [
        {"name": "x", "dims": [1, width]},
        {"name": "y"},
        {"name": "codes", "dims": [*groups, GROUP], "data_type": "int4"},
        {"name": "scales", "dims": [*groups, 1]},
        {"name": "zeros", "dims": [*groups, 1], "data_type": "int4"},
        {"name": "shifted", "data_type": "int8", "virtual": True},
    ]
    source = "shifted" if has_zeros else "codes"
    nodes = [
        {"type": "dequantize", "x": source, "scale": "scales", "block_size": [GROUP], "y": "w"},
        {"type": "reshape", "x": "w", "dim": [rows, width], "y": "flat"},
        {"type": "transpose", "x": "flat", "permutation": [1, 0], "y": "b"},
        {"type": "matmul", "a": "x", "b": "b", "c": "y"},
        {"type": "sub", "in_0": "codes", "in_1": "zeros", "out_0": "shifted"},
    ]
    used = {"tensors": tensors[: 4 + 2 * has_zeros], "nodes": nodes[: 4 + has_zeros]}
    return {"io_data_type": "bfloat16", **used}


def time_product(run: Run, quantize: str, has_peer: bool) -> Times:
    from hgc.generation.formats import FORMATS

    form, name, device = FORMATS[quantize], f"product hgc {quantize}", decoders.DEVICE
    (folder := run.scratch / f"product-{quantize}").mkdir()
    with run.untimed():
        x = torch.randn(1, PRODUCT[1], device=device).bfloat16()
        parts = form.quantize(
            torch.randn(PRODUCT, device=device).unflatten(1, (-1, GROUP)), x.dtype
        )
        exact, weights = x.float() @ form.values(parts).T, folder / "w.safetensors"
        safetensors.torch.save_file(dict(zip(("codes", "scales", "zeros"), parts)), weights)
    size, times = parts[0].numel() / 2 + parts[1].nbytes, Times()
    calls: dict[str, Callable[[], torch.Tensor]] = {
        f"{name} {flags}".strip(): functools.partial(lambda m: m(x=x)["y"], model)
        for flags, model in run.compile_variants(
            folder, product_graph(form.has_zeros), weights
        ).items()
    }
    if has_peer and form.has_zeros:
        with run.untimed():  # its weights are (code - 8) * scale + offset
            codes = (parts[0] ^ 8).flatten(1)
            packed = torch._convert_weight_to_int4pack(codes[:, ::2] << 4 | codes[:, 1::2], 8)
            offsets = (8 - (parts[2] ^ 8).float()) * parts[1]
            table = torch.cat([parts[1], offsets.bfloat16()], 2).transpose(0, 1).contiguous()
        calls["product torch"] = lambda: torch._weight_int4pack_mm(x, packed, GROUP, table)
    for shown, call in calls.items():
        with run.untimed():
            error = error_of(call(), exact)
        times |= report(run, shown, run.time(call), size, error, PRODUCT_ERROR)
    return times


def job(function: Callable[..., Times | None], run: Run, *arguments: Any) -> Times:
    try:
        with torch.no_grad():
            return function(run, *arguments) or {}
    except Exception:
        run.say(f"{function.__name__}{arguments} failed:\n{traceback.format_exc()[-2500:]}")
        return {f"{function.__name__}{arguments}": float("nan")}


def print_ratios(times: Times) -> None:
    for name, micros in times.items():
        work = name.split()[0]
        others = [f"{work} torch.compile", f"{work} torch", f"{work} hgc bf16"]
        ratios = [f"{times[o] / micros:.3f}x {o}" for o in others if o in times and o != name]
        if " hgc " in name:
            print(f"{name}: {micros:.1f} us", *ratios, sep=", ")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n\n")[0])
    add = parser.add_argument
    add("work", nargs="*", help="small, large or product; by default all")
    add("--layers", type=int, help="in place of each decoder's own")
    add("--weights", help="such as bf16,int4; by default bf16, and for the large one int4 too")
    add("--no-peer", action="store_true")
    add("--variant", action="append", default=[], help="flags of `hgc compile`, to time as well")
    add("--kernels", action="store_true", help="time each kernel of a token too")
    add("--arch", default="sm_90")
    add("--scratch", help="a folder with 45 GB free; /dev/shm is fastest")
    given = parser.parse_args()
    if not {*given.work} <= {*DECODERS, "product"}:
        parser.error("the work is small, large or product")
    return given


def main() -> None:
    given, futures = parse_arguments(), list[Future[Times]]()
    work = given.work or [*DECODERS, "product"]
    with (
        tempfile.TemporaryDirectory(dir=given.scratch) as scratch,
        ProcessPoolExecutor(64, multiprocessing.get_context("spawn")) as pool,
    ):
        run = Run(Path(scratch), given.arch, given.variant, given.kernels, time.time())
        saving = {}
        for name in (name for name in DECODERS if name in work):
            decoder = replace(DECODERS[name], layers=given.layers or DECODERS[name].layers)
            (run.scratch / name).mkdir()
            saving[name] = [
                pool.submit(job, save_shard, run, name, decoder, i) for i in range(SHARDS)
            ]
            if not given.no_peer:
                futures.append(pool.submit(job, time_peer, run, name, decoder))
            for kind in (given.weights or "bf16" + ",int4" * (name == "large")).split(","):
                quantize = None if kind == "bf16" else kind
                futures.append(pool.submit(job, time_hgc, run, name, decoder, quantize))
        for kind in ("int4", "int4-symmetric") if "product" in work else ():
            futures.append(pool.submit(job, time_product, run, kind, not given.no_peer))
        for name, shards in saving.items():
            for shard in shards:
                shard.result()
            (run.scratch / f"{name}.saved").touch()
        times = {name: micros for future in futures for name, micros in future.result().items()}
    print_ratios(times)
    sys.exit(any(micros != micros for micros in times.values()))


if __name__ == "__main__":
    main()
