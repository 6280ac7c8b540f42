"""Exports the tiny architectures of tests/pytorch to ONNX with dynamic sizes, by both of PyTorch's
exporters, and holds each against ONNX Runtime at other sizes. Exports are kept in FOLDER."""

import argparse
import contextlib
import io
import logging
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch.utils import _pytree as pytree

from running import RefusedError, run

sys.path.append(str(Path(__file__).parents[1] / "pytorch"))
from architectures import ARCHITECTURES, built


class Positional(torch.nn.Module):
    def __init__(self, module, names):
        super().__init__()
        self.module, self.names = module, names

    def forward(self, *tensors):
        results = pytree.tree_leaves(self.module(**dict(zip(self.names, tensors))))
        return next(filter(torch.is_tensor, results))


def export(name, exporter, path):
    architecture = ARCHITECTURES[name]
    inputs = architecture.inputs(*architecture.sizes[0])
    axes = {key: architecture.dynamic[key] for key in inputs}
    if exporter == "dynamo":
        shapes = tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes.values())
        options = {"dynamic_shapes": (shapes,)}
    else:
        options = {"dynamic_axes": {key: [*each] for key, each in axes.items()}, "dynamo": False}
    module = Positional(built(name), [*inputs]).eval()
    torch.onnx.export(module, (*inputs.values(),), path, input_names=[*inputs], **options)
    model = onnx.load(path)
    for declared in model.graph.input:  # as a user would name them
        for axis in axes[declared.name]:
            declared.type.tensor_type.shape.dim[axis].dim_param = f"size{axis}"
    model.graph.ClearField("value_info")
    for declared in model.graph.output:
        declared.type.tensor_type.ClearField("shape")
    onnx.save(model, path)


def dims_of(architecture):
    """The ranges that the architecture's own sizes span, in its own steps."""
    flags = []
    tried = [next(iter(architecture.inputs(*sizes).values())) for sizes in architecture.sizes]
    for place, axis in enumerate(next(iter(architecture.dynamic.values()))):
        counts = [sizes[place] for sizes in architecture.sizes]
        step = tried[0].shape[axis] // counts[0]
        flags += [f"size{axis}={step}*n{axis}", f"n{axis}={min(counts)}:{max(counts)}"]
    return flags


def verdict(name, exporter, options):
    architecture, path = ARCHITECTURES[name], options.folder / f"{name}-{exporter}.onnx"
    runs = [architecture.inputs(*sizes) for sizes in architecture.sizes[1:]]
    try:
        if not path.exists():
            with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(None):
                export(name, exporter, path)
        session = onnxruntime.InferenceSession(path)
        runs = [{x.name: inputs[x.name].numpy() for x in session.get_inputs()} for inputs in runs]
        expected = [session.run(None, feeds)[0] for feeds in runs]
    except Exception as error:  # noqa: BLE001
        return "skipped", f"PyTorch or ONNX Runtime fails: {str(error)[:100]!r}"
    with tempfile.TemporaryDirectory() as scratch:
        for feeds, want in zip(runs, expected):
            try:
                results = run(path, feeds, Path(scratch), options.engine, dims_of(architecture))
            except RefusedError as error:
                return "refused", str(error)
            (got,) = results.values()
            if got.shape != want.shape or not np.allclose(got, want, 1e-3, 1e-3 * want.std()):
                return "wrong", f"at {want.shape}"
    return "right", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*ARCHITECTURES])
    parser.add_argument("--engine", choices=["reference", "sim", "gpu"], default="reference")
    parser.add_argument("--exporters", default="dynamo,script")
    options, counts = parser.parse_args(), Counter()
    options.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    torch._C._jit_set_onnx_log_output_stream("stderr")  # for the graphs that it cannot export
    onnxruntime.set_default_logger_severity(4)
    for name in options.names:
        for exporter in options.exporters.split(","):
            word, reason = verdict(name, exporter, options)
            counts[word] += 1
            print(f"{name}, {exporter}: {word} {reason}".strip(), flush=True)
    print(", ".join(f"{count} {word}" for word, count in counts.items()))
    return counts["wrong"] + counts["refused"] > 0


if __name__ == "__main__":
    sys.exit(main())
