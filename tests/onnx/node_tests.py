"""Runs the node tests of the onnx package. Each must be right, or be refused with a reason.

The tests give shapes, axes and counts as inputs. Where hgc asks for one at build time, it is made
an initializer, as the message tells a user to. The tolerances are those of ONNX's own runner.
"""

import argparse
import random
import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from running import RefusedError, assert_matches, check, run

DATA = Path(onnx.__file__).parent / "backend/test/data"
RTOL, ATOL = 1e-3, 1e-7
# These expect rounding errors of NumPy's own: 1.9e-7 where the exact result is 0.
INEXACT = {"test_dft_inverse": 3e-7, "test_dft_inverse_opset19": 3e-7}


def read_tensor(path):
    return onnx.load_tensor(str(path))


def with_constants(model, tensors, path):
    """Saves the model with those inputs as initializers that hgc needs to know, and drops them."""
    while True:
        onnx.save(model, path)
        try:
            check(path)
            return
        except RefusedError as refusal:
            needed = set(re.findall(r'values of the input "(.*?)"', str(refusal)))
            # Data that decides a size is no shape or axis.
            if not needed or "the result's size" in str(refusal):
                raise
        for name in needed:
            model.graph.initializer.append(tensors.pop(name))
            model.graph.initializer[-1].name = name


def expected_tensors(value, path):
    """By hgc's names: a sequence's items are numbered."""
    kind = value.type.WhichOneof("value")
    if kind == "tensor_type":
        return {value.name: numpy_helper.to_array(read_tensor(path))}
    if kind == "sequence_type":
        items = numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    else:
        items = numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return {f"{value.name}.{n}": item for n, item in enumerate(items)}


def judge(case, folder, options):
    model, data = onnx.load(case / "model.onnx"), case / "test_data_set_0"
    known = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in known]
    if not all(value.type.HasField("tensor_type") for value in inputs):
        check(case / "model.onnx")
    tensors = {value.name: read_tensor(data / f"input_{i}.pb") for i, value in enumerate(inputs)}
    for value in inputs:
        for dim, size in zip(value.type.tensor_type.shape.dim, tensors[value.name].dims):
            dim.dim_value = size
    with_constants(model, tensors, folder / "model.onnx")
    feeds = {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}
    results = run(folder / "model.onnx", feeds, folder, options.engine, arch=options.arch)
    verdict = "right"
    for i, value in enumerate(model.graph.output):
        for name, expected in expected_tensors(value, data / f"output_{i}.pb").items():
            got = results.pop(name)
            if model.graph.node[0].op_type == "NonMaxSuppression" and len(got) > len(expected):
                np.testing.assert_array_equal(got[len(expected) :], -1)
                got, verdict = got[: len(expected)], "padded"
            assert_matches(got, expected, RTOL, INEXACT.get(case.name, ATOL))
    assert not results, f"other outputs: {list(results)}"
    return verdict


def outcome(case, options):
    with tempfile.TemporaryDirectory() as folder:
        try:
            return judge(case, Path(folder), options), ""
        except RefusedError as refusal:
            return "refused", str(refusal).partition("error: ")[2]
        except (AssertionError, RuntimeError, KeyError) as fault:
            return "WRONG", str(fault)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the tests that match")
    parser.add_argument("--engine", choices=["sim", "gpu", "reference"], default="sim")
    parser.add_argument("--arch")
    parser.add_argument("--suite", default="node", help="or pytorch-converted, simple and so on")
    parser.add_argument("--draw", type=int, help="only so many, at random")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--least-right", type=int, default=1)
    parser.add_argument("--verbose", action="store_true", help="also give each refusal")
    options = parser.parse_args()
    cases = sorted(
        c for c in (DATA / options.suite).iterdir() if re.search(options.pattern, c.name)
    )
    if options.draw:
        cases = random.Random(options.seed).sample(cases, options.draw)
    counts = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for case, (verdict, why) in zip(cases, pool.map(lambda c: outcome(c, options), cases)):
            counts[verdict] += 1
            if verdict == "WRONG" or options.verbose:
                print(f"{verdict} {case.name} {' '.join(why.split())[-400:]}", flush=True)
    print(f"{len(cases)} tests:", ", ".join(f"{n} {name}" for name, n in counts.most_common()))
    return counts["WRONG"] > 0 or counts["right"] < options.least_right


if __name__ == "__main__":
    sys.exit(main())
