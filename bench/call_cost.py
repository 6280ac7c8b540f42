"""What a call from Python costs the host, on a GPU: `python bench/call_cost.py`.

The model is one small kernel with three inputs, a symbol and an output. The baseline is hgc_launch
through ctypes with its arguments made beforehand, less what ctypes takes to call a function that
does nothing. Each figure is the median over rounds of calls that do not wait.
"""

import contextlib
import ctypes
import importlib
import statistics
import sys
import time
from array import array
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))

import torch  # noqa: E402

import hgc  # noqa: E402
from hgc.native import LaunchArgs, library  # noqa: E402

GRAPH = {
    "io_data_type": "half",
    "symbols": {"rows": {"max": 64}},
    "tensors": [*({"name": name, "dims": ["rows", 64]} for name in "abc"), {"name": "y"}],
    "nodes": [
        {"type": "mul", "in_0": "a", "in_1": "b", "out_0": "product"},
        {"type": "add", "in_0": "product", "in_1": "c", "out_0": "y"},
    ],
}
ROUNDS, CALLS = 21, 200


def microseconds(function: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            function()
        times.append((time.perf_counter() - start) / CALLS * 1e6)
    return statistics.median(times)


def main() -> None:
    model = hgc.compile(GRAPH, device="gpu")
    a, b, c, y = (torch.randn(8, 64, device="cuda").half() for _ in range(4))
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        assert model(a=a, b=b, c=c)["y"].equal(a * b + c)
    assert model(a=a.cpu().numpy(), b=b.cpu(), c=c.cpu())["y"].tolist() == (a * b + c).tolist()
    pairs = array("q", (n for uid, t in enumerate((a, b, c, y)) for n in (uid, t.data_ptr())))
    rows, graph, hgc_c = array("q", [8]), model.first._graph, library()
    args = LaunchArgs(
        ctypes.sizeof(LaunchArgs), pairs.buffer_info()[0], 4, 0, 0, 0, *rows.buffer_info()
    )
    pointer = ctypes.byref(args)
    assert hgc_c.hgc_launch(graph, pointer, None) == 0
    base = microseconds(lambda: hgc_c.hgc_launch(graph, pointer, None))
    base -= microseconds(lambda: hgc_c.hgc_tensor_count(graph))
    print(f"hgc_launch: {base:.1f} us")
    print(f"PyTorch's tensors: {microseconds(lambda: model(a=a, b=b, c=c)) - base:.1f} us more")
    print(
        f"  with out: {microseconds(lambda: model(a=a, b=b, c=c, out={'y': y})) - base:.1f} us more"
    )
    with contextlib.suppress(ImportError):
        cupy = importlib.import_module("cupy")
        arrays = {name: cupy.from_dlpack(t) for name, t in zip("abc", (a, b, c))}
        with cupy.cuda.Stream(non_blocking=True):
            assert torch.utils.dlpack.from_dlpack(model(arrays)["y"]).equal(a * b + c)
        out = {"y": cupy.from_dlpack(y)}
        more = microseconds(lambda: model(arrays, out=out)) - base
        print(f"CuPy's arrays, with out: {more:.1f} us more")


if __name__ == "__main__":
    main()
