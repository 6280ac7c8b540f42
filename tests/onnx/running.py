"""Runs an ONNX model through hgc, in the simulator or in the float64 reference."""

import json
import os
import struct
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np

BUILD = Path(os.environ.get("HGC_BUILD", Path(__file__).parents[2] / "build"))

SPELLINGS = {
    "F64": np.float64,
    "F32": np.float32,
    "F16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "F8_E4M3": ml_dtypes.float8_e4m3fn,
    "F8_E5M2": ml_dtypes.float8_e5m2,
    "F8_E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "F8_E8M0": ml_dtypes.float8_e8m0fnu,
    "BOOL": np.bool_,
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
# What hgc writes as one code a byte.
CODES = {
    "int4": ml_dtypes.int4,
    "int2": ml_dtypes.int4,
    "float4_e2m1fn": ml_dtypes.float4_e2m1fn,
    "float8_e8m0fnu": ml_dtypes.float8_e8m0fnu,
}


class RefusedError(Exception):
    """hgc would not take the model, and said why."""


def save_tensors(path, tensors):
    names = {np.dtype(dtype): name for name, dtype in SPELLINGS.items()}
    header, data = {}, b""
    for name, array in tensors.items():
        array = array if array.dtype in names else array.astype(np.float32)
        raw = array.tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": names[array.dtype], "shape": array.shape, "data_offsets": offsets}
        data += raw
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def load_tensors(path):
    raw = path.read_bytes()
    start = 8 + struct.unpack("<Q", raw[:8])[0]
    return {
        name: np.frombuffer(
            raw[start:][slice(*entry["data_offsets"])], SPELLINGS[entry["dtype"]]
        ).reshape(entry["shape"])
        for name, entry in json.loads(raw[8:start]).items()
        if name != "__metadata__"
    }


def call(*words, may_refuse=False):
    done = subprocess.run(
        [str(word) for word in words], capture_output=True, text=True, check=False
    )
    if done.returncode == 1 and may_refuse:
        raise RefusedError(done.stderr.strip())
    if done.returncode:
        raise RuntimeError(f"status {done.returncode}: {done.stderr.strip()[-2000:]}")
    return done.stdout


def dim_flags(dims):
    return [f"--dim={dim}" for dim in dims]


def check(path, dims=()):
    """What `hgc check` prints."""
    return call(BUILD / "hgc", "check", path, *dim_flags(dims), may_refuse=True)


def run(path, feeds, folder, engine="sim", dims=(), arch=None):
    """The model's outputs by name. Only reading it may refuse: a later failure is a fault."""
    check(path, dims)
    inputs, outputs = folder / "in.safetensors", folder / "out.safetensors"
    save_tensors(inputs, feeds)
    if engine == "reference":
        call(BUILD / "evaluate", path, inputs, outputs, *dims)
    else:
        model = folder / "model.hgc"
        arch = arch or ("native" if engine == "gpu" else "gfx1100")
        call(BUILD / "hgc", "compile", path, "--arch", arch, "-o", model, *dim_flags(dims))
        call(BUILD / "hgc", "run", model, "--device", engine, "-i", inputs, "-o", outputs)
    return load_tensors(outputs)


def assert_matches(got, expected, rtol, atol):
    """A scalar comes back with one element, and a type that hgc lacks in one that holds it."""
    expected = np.atleast_1d(expected)
    if expected.dtype.name in CODES:
        got = got.view(CODES[expected.dtype.name])
    elif expected.dtype.name not in ("uint4", "uint2"):
        assert got.dtype == expected.dtype, f"{got.dtype} for {expected.dtype}"
    assert got.shape == expected.shape, f"{got.shape} for {expected.shape}"
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(got, expected)
    else:
        got, expected = got.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(got, expected, rtol=rtol, atol=atol)
