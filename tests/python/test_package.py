"""`import hgc` with numpy alone. HGC_TEST_DEVICE=gpu runs on the GPU and not in the simulator."""

import concurrent.futures
import gc
import json
import os
import subprocess
import sys
import weakref
from pathlib import Path

import ml_dtypes
import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hgc
from hgc import dlpack

DEVICE = os.environ.get("HGC_TEST_DEVICE", "sim")
RANDOM = numpy.random.default_rng(0)
JOIN = {
    "io_data_type": "float",
    "symbols": {"past": {"min": 0, "max": 9}, "n": {"max": 6}},
    "requires": ["past + n <= 12"],
    "tensors": [
        {"name": "bias", "dims": ["past + n", 1]},
        {"name": "old", "dims": ["past", 3]},
        {"name": "new", "dims": ["n", 3], "layout": "column_major"},
        {"name": "y"},
    ],
    "nodes": [
        {"type": "concatenate", "inputs": ["old", "new"], "y": "joined"},
        {"type": "add", "in_0": "joined", "in_1": "bias", "out_0": "y"},
    ],
}
TOTAL = {"name": "total", "dims": [4], "state": True}
ADD = {
    "name": "add",
    "io_data_type": "float",
    "tensors": [{"name": "x", "dims": [4]}, TOTAL, {"name": "next", "updates": "total"}],
    "nodes": [{"type": "add", "in_0": "total", "in_1": "x", "out_0": "next"}],
}
READ = {
    "name": "read",
    "io_data_type": "float",
    "tensors": [{"name": "k", "is_runtime_pass_by_value": True}, TOTAL, {"name": "y"}],
    "nodes": [{"type": "mul", "in_0": "total", "in_1": "k", "out_0": "y"}],
}
LOOK_UP = {
    "io_data_type": "bfloat16",
    "tensors": [
        {"name": "table", "dims": [5, 2]},
        {"name": "rows", "dims": [3], "data_type": "int32"},
        {"name": "y"},
    ],
    "nodes": [{"type": "gather", "x": "table", "indices": "rows", "y": "y"}],
}


def floats(*shape):
    return RANDOM.standard_normal(shape, numpy.float32)


def join_inputs(past, n):
    return {"old": floats(past, 3), "new": floats(n, 3), "bias": floats(past + n, 1)}


def joined(inputs):
    return numpy.concatenate([inputs["old"], inputs["new"]]) + inputs["bias"]


@pytest.fixture(scope="module")
def join():
    return hgc.compile(JOIN, device=DEVICE)


@pytest.fixture(scope="module")
def counter():
    return hgc.compile([ADD, READ], device=DEVICE)


def test_it_does_not_import_pytorch():
    script = "import sys, hgc; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-Bc", script], cwd=Path(hgc.__file__).parents[1], check=True)


@pytest.mark.parametrize(("past", "n"), [(0, 1), (9, 3), (2, 6)])
def test_symbols_come_from_the_shapes(join, past, n):
    inputs = join_inputs(past, n)
    assert_array_equal(join(**inputs)["y"], joined(inputs))
    assert join.first.shapes(past=past, n=n)["y"].shape == (past + n, 3)


def test_a_symbol_that_no_input_shows():
    graph = {
        "symbols": {"n": {"max": 9}},
        "tensors": [{"name": "y", "dims": ["n"], "data_type": "int32"}],
        "nodes": [{"type": "gen_index", "in_0": 0, "axis": 0, "out_0": "y"}],
        "io_data_type": "float",
    }
    model = hgc.compile(graph, device=DEVICE)
    assert model(symbols={"n": 4})["y"].tolist() == [0, 1, 2, 3]
    with pytest.raises(hgc.Error, match="do not give n"):
        model()


def test_results_go_into_the_callers_arrays(join):
    inputs, whole = join_inputs(1, 2), numpy.zeros((3, 6), numpy.float32)
    join(inputs, out={"y": whole[:, ::2]})
    assert_array_equal(whole[:, ::2], joined(inputs))
    assert not whole[:, 1::2].any()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"old": floats(1, 3)}, "the inputs are"),
        (
            join_inputs(1, 2) | {"bias": floats(4, 1)},
            r'"bias" is float32 \[4, 1\]; need float32 \[3, 1\]',
        ),
        (join_inputs(1, 2) | {"old": numpy.ones((1, 3))}, '"old" is float64'),
        (join_inputs(1, 2) | {"new": floats(2)}, r'"new" is float32 \[2\]'),
        (join_inputs(10, 1), "past"),
        (join_inputs(9, 4), "12"),
    ],
)
def test_inputs_that_do_not_fit(join, inputs, message):
    with pytest.raises(hgc.Error, match=message):
        join(inputs)


def test_bfloat16_and_an_index_out_of_range():
    model, table = hgc.compile(LOOK_UP, device=DEVICE), floats(5, 2).astype(ml_dtypes.bfloat16)
    with pytest.raises(hgc.LoaderError, match="rows") as raised:
        model(table=table, rows=numpy.int32([4, 5, 0]))
    assert raised.value.status == "HGC_BAD_INDEX"
    assert_array_equal(model(table=table, rows=numpy.int32([4, 1, 0]))["y"], table[[4, 1, 0]])


def test_entries_share_state(counter):
    x, other = floats(4), counter.new_state()
    counter.state.reset()
    assert counter["add"](x=x) == {}
    counter["add"](x=x)
    assert_array_equal(counter["read"](k=2)["y"], 4 * x)
    assert not counter["read"](k=2, state=other)["y"].any()
    other["total"] = counter.state["total"]
    counter.state.reset()
    assert_array_equal(counter["read"](k=0.5, state=other)["y"], x)
    assert not counter.state["total"].any()


def test_threads_with_a_state_each(counter):
    def count(step):
        state = counter.new_state()
        for _ in range(20):
            counter["add"](x=numpy.full(4, step, numpy.float32), state=state)
        return state["total"][0]

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count, (1, 2, 3))) == [20, 40, 60]


class Foreign:
    """An array of a library that hgc knows only through DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.skipif(DEVICE != "sim", reason="only the simulator's memory is numpy's")
def test_dlpack_arrays_are_used_where_they_lie(join):
    inputs = join_inputs(2, 2)
    with pytest.raises(hgc.Error, match='"new" needs the strides'):
        join({name: Foreign(array) for name, array in inputs.items()})
    inputs["new"] = numpy.asfortranarray(inputs["new"])
    foreign = {name: Foreign(array) for name, array in inputs.items()}
    result = join(foreign)["y"]
    assert_array_equal(result.numpy(), joined(inputs))
    view, alive = numpy.from_dlpack(result), weakref.ref(result)
    result.__dlpack__()  # a capsule that no one takes
    del result
    assert_array_equal(view, joined(inputs))
    assert alive()
    del view
    assert not alive() and not dlpack.LENT
    target = numpy.empty((4, 3), numpy.float32)
    join(foreign, out={"y": Foreign(target)})
    assert_array_equal(target, joined(inputs))


def test_files_weights_and_dims(tmp_path):
    graph, weights, inputs = tmp_path / "a graph.json", tmp_path / "new.npy", join_inputs(2, 3)
    graph.write_text(json.dumps(JOIN))
    numpy.save(weights, inputs["new"])
    model = hgc.compile(
        graph, weights=f"new={weights}", dims={"n": 3, "past": (1, 4)}, device=DEVICE
    )
    model.save(tmp_path / "model.hgc")
    temporary = model.path
    del model
    gc.collect()
    assert not temporary.exists()
    loaded = hgc.load(tmp_path / "model.hgc")
    assert list(loaded.first.symbols) == ["past"] and loaded.is_simulated == (DEVICE == "sim")
    assert_allclose(loaded(old=inputs["old"], bias=inputs["bias"])["y"], joined(inputs))


def test_the_compilers_and_the_loaders_messages(tmp_path, monkeypatch):
    with pytest.raises(hgc.CompileError, match=r"\$\.nodes\[0\].*gather"):
        hgc.compile(LOOK_UP | {"nodes": [LOOK_UP["nodes"][0] | {"type": "gathr"}]})
    with pytest.warns(hgc.CompileWarning, match="no node uses"):
        hgc.compile(LOOK_UP | {"tensors": [*LOOK_UP["tensors"], {"name": "spare", "dims": [7]}]})
    (tmp_path / "bad.hgc").write_bytes(b"not a model" * 20)
    with pytest.raises(hgc.LoaderError, match="bad.hgc") as raised:
        hgc.load(tmp_path / "bad.hgc")
    assert raised.value.status == "HGC_BAD_FILE"
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.delenv("HGC_CLANG", raising=False)
    with pytest.raises(hgc.ToolchainError, match="install clang"):
        hgc.compile(LOOK_UP, arch="gfx942", options=["--toolchain=clang"])
