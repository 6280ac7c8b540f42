import os

import numpy as np
import onnx
import onnxruntime
import pytest

from running import assert_matches, run

onnxruntime.set_default_logger_severity(3)


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


@pytest.fixture
def save(tmp_path):
    def save_model(model):
        onnx.save(model, tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return save_model


@pytest.fixture
def compare(save, tmp_path):
    """Compares hgc with ONNX Runtime. HGC_TEST_DEVICE=sim or gpu runs every case as kernels."""

    def compare_model(model, *runs, dims=(), engine="reference", within=2e-5):
        path, options = save(model), onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        engine = os.environ.get("HGC_TEST_DEVICE", engine)
        for feeds in runs:
            got = run(path, feeds, tmp_path, engine, dims)
            for output, expected in zip(session.get_outputs(), session.run(None, feeds)):
                scale = np.abs(expected[np.isfinite(expected)].astype(np.float64)).max(initial=0)
                assert_matches(got[output.name], expected, 0, within * scale)
        return path

    return compare_model
