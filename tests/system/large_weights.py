"""The cases of large-weights.sh. Each checks samples of the stored weights too."""

import json
import math
import os
import random
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

GIB = 1 << 30
PERIOD = 1_000_003  # a prime, so that a wrong index gives a wrong value
VALUES = [float(value) for value in random.Random(0).choices(range(-1000, 1000), k=PERIOD)]
TYPES = {"half": ("F16", "e"), "float": ("F32", "f")}

Shapes = dict[str, list[int]]
Node = dict[str, object]
Values = Callable[[int], float]


def write_safetensors(path: str, shapes: Shapes, data_type: str) -> None:
    """Element i of each tensor is VALUES[i % PERIOD]."""
    spelling, code = TYPES[data_type]
    block = struct.pack(f"<{PERIOD}{code}", *VALUES)
    sizes = [math.prod(shape) * struct.calcsize(code) for shape in shapes.values()]
    header = {
        name: {
            "dtype": spelling,
            "shape": shape,
            "data_offsets": [sum(sizes[:i]), sum(sizes[: i + 1])],
        }
        for i, (name, shape) in enumerate(shapes.items())
    }
    text = json.dumps(header).encode()
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for size in sizes:
            for at in range(0, size, len(block)):
                file.write(block[: size - at])


def measure(label: str, command: list[str], **environment: str) -> None:
    start = time.monotonic()
    child = subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    peak = usage.ru_maxrss * 1024
    print(
        f"{label:28} peak {peak >> 20:4} MiB, {time.monotonic() - start:5.1f} s "
        f"({usage.ru_utime + usage.ru_stime:.1f} s of processor time)",
        flush=True,
    )
    assert status == 0, f"{command} failed"
    assert peak < GIB, f"{label} takes {peak >> 20} MiB"


def matmul(a: str, b: str, c: str) -> Node:
    return {"type": "matmul", "a": a, "b": b, "c": c}


def cases(total_bytes: int) -> Iterator[tuple[str, Shapes, str, list[Node], Values]]:
    """Yields a name, the file's shapes and type, the nodes, and the value at each stored place."""
    side = math.isqrt(total_bytes // 2 - 1) // 384 * 384 + 384
    one = {"w": [side, side]}

    def as_given(place: int) -> float:
        return VALUES[place % PERIOD]

    def transposed(place: int, width: int = side) -> float:
        return as_given(place % side * width + place // side)

    flip: Node = {"type": "transpose", "x": "w", "y": "v", "permutation": [1, 0]}
    yield "unchanged", one, "half", [flip, matmul("x", "v", "y")], as_given
    yield "transposed", one, "half", [matmul("x", "w", "y")], transposed
    yield "converted", one, "float", [matmul("x", "w", "y")], transposed
    doubled: list[Node] = [
        {"type": "mul", "in_0": "w", "in_1": 2, "out_0": "v"},
        matmul("x", "v", "y"),
    ]
    yield "folded", one, "half", doubled, lambda place: 2 * transposed(place)

    third = side // 3
    nodes = [matmul("x", f"w{name}", name) for name in "qkv"]
    nodes.append({"type": "concatenate", "inputs": list("qkv"), "y": "y", "axis": 1})
    shapes = {f"w{name}": [side, third] for name in "qkv"}
    yield "merged", shapes, "half", nodes, lambda place: transposed(place % (side * third), third)

    width = 4096
    count = total_bytes // (2 * width * width)
    names = ["x", *(f"h{layer}" for layer in range(1, count)), "y"]
    nodes = [matmul(names[layer], f"w{layer}", names[layer + 1]) for layer in range(count)]
    shapes = {f"w{layer}": [width, width] for layer in range(count)}
    yield (
        "layers",
        shapes,
        "half",
        nodes,
        lambda p: as_given(p % width * width + p // width % width),
    )


def check_values(path: str, count: int, expected: Values) -> None:
    """The weights are the last bytes of a model, and of a weights file."""
    start = Path(path).stat().st_size - 2 * count
    with open(path, "rb") as file:
        for place in [0, count - 1, *random.Random(1).choices(range(count), k=2000)]:
            file.seek(start + 2 * place)
            assert struct.unpack("<e", file.read(2))[0] == expected(place), (path, place)


def run_case(
    name: str, shapes: Shapes, file_type: str, nodes: list[Node], expected: Values
) -> None:
    write_safetensors("w.safetensors", shapes, file_type)
    depth = next(iter(shapes.values()))[0]
    tensors = [{"name": key, "dims": dims} for key, dims in (shapes | {"x": [16, depth]}).items()]
    graph = {
        "io_data_type": "half",
        "intermediate_data_type": "half",
        "tensors": [*tensors, {"name": "y"}],
        "nodes": nodes,
    }
    Path("g.json").write_text(json.dumps(graph))
    count = sum(math.prod(shape) for shape in shapes.values())
    build = os.environ["BUILD"]
    device = {"HGC_HIP_LIBRARY": f"{build}/standin.so", "STANDIN_FORGET": "1"}
    command = ["hgc", "compile", "g.json", "--weights", "w.safetensors", "--arch", "gfx942", "-o"]

    measure(f"{name}: compile", [*command, "m.hgc"])
    check_values("m.hgc", count, expected)
    if name == "layers":
        measure("  load", [f"{build}/launch", "m.hgc"], **device)
        measure("  inspect", ["hgc", "inspect", "m.hgc"])
        Path("m.hgc").unlink()
        refusal = subprocess.run([*command, "m.o"], capture_output=True, text=True, check=False)
        assert refusal.returncode == 1 and "--weights-file" in refusal.stderr, refusal
        measure("  compile to a weights file", [*command, "m.hgc", "--weights-file", "m.hgw"])
        check_values("m.hgw", count, expected)
        Path("m.hgw").unlink()
        measure(
            "  weights", ["hgc", "weights", "m.hgc", "--weights", "w.safetensors", "-o", "m.hgw"]
        )
        measure("  load from that", [f"{build}/launch", "m.hgc"], **device)
        Path("m.hgw").unlink()
    Path("m.hgc").unlink()
    Path("w.safetensors").unlink()


if __name__ == "__main__":
    for case in cases(int(sys.argv[1]) * GIB):
        if sys.argv[2] in ("", case[0]):
            run_case(*case)
