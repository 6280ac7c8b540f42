"""Symbolic sizes, functions and control flow."""

import numpy as np
import onnx
import pytest
from building import Known, integers, one_node, parsed, reals

from running import RefusedError, check, run


def test_shape_arithmetic_stays_symbolic(compare):
    model = parsed(
        """g (float[batch, length, 6] x) => (y, size, places, tail, turned) {
            shape = Shape(x)  b = Gather(shape, zero)  n = Gather(shape, one)  rows = Mul(b, n)
            r = Unsqueeze(rows, first)  dims = Concat<axis = 0>(r, open, two)  y = Reshape(x, dims)
            real = Cast<to = 1>(rows)  size = Sqrt(real)
            steps = Range(one, n, one)  wanted = Concat<axis = 0>(r, open)
            is_open = Equal(wanted, open)  target = Where(is_open, one, wanted)
            places = Expand(steps, target)
            tail = Slice(x, back, end, second)  turned = Slice(x, open, start, second, open) }""",
        zero=0, one=1, first=[0], second=[1], open=[-1], two=[2], back=[-3],
        end=[2**63 - 1], start=[-(2**63)],
    )  # fmt: skip
    runs = [{"x": reals(b, n, 6)} for b, n in [(1, 2), (3, 7)]]
    compare(model, *runs, dims=["batch=1:4", "length=2:9"], engine="sim")


def test_images_of_any_size(compare):
    model = parsed(
        """g (float[1, 4, height, width] x) => (y, z, same) {
            c = Conv<strides = [2, 2], auto_pad = "SAME_UPPER">(x, w)
            p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(c)
            shape = Shape(x)  up = Resize<mode = "linear">(p, , , shape)  y = Add(up, x)
            wide = Pad<mode = "reflect">(c, pads)  z = Resize(wide, , scales)
            same = ConvTranspose<strides = [2, 2]>(p, w) }""",
        w=reals(4, 4, 3, 3), pads=[0, 0, 1, 2, 0, 0, 2, 1], scales=np.float32([1, 1, 2, 1.5]),
    )  # fmt: skip
    runs = [{"x": reals(1, 4, *size)} for size in [(8, 9), (15, 20)]]
    compare(model, *runs, dims=["height=8:32", "width=8:32"], engine="sim")


def test_a_cache_that_may_be_empty(compare):
    model = parsed(
        """g (float[1, 2, length, 8] q, float[1, 2, past, 8] cache, float[total] bias)
            => (y, keys) {
            row = Unsqueeze(bias, first)  shape = Shape<start = 2, end = 3>(q)
            dims = Concat<axis = 0>(shape, one)  mask = Expand(row, dims)
            y, keys, values = Attention<is_causal = 1>(q, q, q, mask, cache, cache) }""",
        opset=23, first=[0], one=[1],
    )  # fmt: skip
    model.graph.input[2].type.tensor_type.shape.dim[0].dim_param = "past + length"
    runs = [
        {"q": reals(1, 2, n, 8), "cache": reals(1, 2, past, 8), "bias": reals(past + n)}
        for past, n in [(0, 3), (5, 2)]
    ]
    compare(model, *runs, dims=["past=0:16", "length=1:4"], engine="sim")


def test_a_recurrent_layer_of_any_length(compare):
    weights = [Known(reals(2, 8, size)) for size in (3, 2)]
    model, _ = one_node(
        "LSTM", reals(1, 2, 3), *weights, results=3, hidden_size=2, direction="bidirectional"
    )
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "time steps"
    compare(model, {"x0": reals(2, 2, 3)}, {"x0": reals(4, 2, 3)}, dims=["time_steps=1:4"])


def test_functions_take_attributes_and_defaults(compare):
    model = parsed(
        """g (float[5] x) => (y, z) { y = local.Twice<slope = 0.5>(x)  z = local.Twice(x) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Twice <slope: float = 0.25> (a) => (c) {
            b = local.Leak<alpha: float = @slope>(a)  c = Add(b, b) }
        <domain: "local", opset_import: ["": 18]>
        Leak <alpha> (a) => (b) { b = LeakyRelu<alpha: float = @alpha>(a) }"""
    )
    compare(model, {"x": -np.abs(reals(5))})


def test_overloads_are_told_apart(compare):
    model = parsed(
        """g (float[5] x) => (y, z) { y = local.F:a(x)  z = local.F:b(x) }
        <domain: "local", overload: "a", opset_import: ["": 18]> F (a) => (b) { b = Sin(a) }
        <domain: "local", overload: "b", opset_import: ["": 18]> F (a) => (b) { b = Cos(a) }"""
    )
    compare(model, {"x": reals(5)})


def test_a_loop_may_end_early(compare):
    model = parsed(
        """g (float x) => (y) {
            y = Loop<body = b (int64 i, bool going, float v) => (bool more, float next) {
                next = Add(v, v)  more = Less(next, limit) }>(trips, yes, x) }""",
        trips=6, yes=True, limit=np.float32(10),
    )  # fmt: skip
    compare(model, *({"x": np.array(x, np.float32)} for x in (0.01, 3, 50)))


def test_scan_along_other_axes(compare):
    model = parsed(
        """g (float[2] start, float[2, 4] x) => (last, all) {
            last, all = Scan<num_scan_inputs = 1, scan_input_axes = [1],
                             scan_input_directions = [1],
                             scan_output_axes = [-1], scan_output_directions = [1],
                body = b (float[2] sum, float[2] term) => (float[2] next, float[2] kept) {
                    next = Add(sum, term)  kept = Mul(next, term) }>(start, x) }"""
    )
    compare(model, {"start": reals(2), "x": reals(2, 4)})


def test_sequences(compare):
    model = parsed(
        """g (float[5, 2] x) => (y) {
            parts = SplitToSequence(x, two)  fewer = SequenceErase(parts, one)
            last = SequenceAt(parts, back)  more = SequenceInsert(fewer, last, back)
            all = SequenceMap<body = b (float[n, 2] v) => (float[n, 2] w) { w = Neg(v) }>(more)
            y = ConcatFromSequence<axis = 0>(all) }""",
        two=2, one=1, back=-1,
    )  # fmt: skip
    compare(model, {"x": reals(5, 2)})


def test_a_branch_is_chosen_by_the_range(save):
    path = save(
        parsed(
            """g (float[n] x) => (y) {
                size = Size(x)  is_long = Greater(size, four)
                y = If<then_branch = a () => (float[n] t) { t = Relu(x) },
                       else_branch = b () => (float[n] e) { e = Bernoulli(x) }>(is_long) }""",
            four=4,
        )
    )
    assert "relu" in check(path, ["n=5:9"])
    for dims, message in [("n=1:4", "Bernoulli"), ("n=1:9", "depends on a symbolic size")]:
        with pytest.raises(RefusedError, match=message):
            check(path, [dims])


def test_sparse_and_typed_initializers(compare):
    model = parsed("g (float[2, 3] x) => (y, z) { y = Add(x, s)  z = Cast<to = 1>(h) }")
    values = onnx.helper.make_tensor("s", onnx.TensorProto.FLOAT, [2], [5, 7])
    indices = onnx.helper.make_tensor("i", onnx.TensorProto.INT64, [2, 2], [0, 1, 1, 2])
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, [2, 3]))
    model.graph.initializer.append(
        onnx.helper.make_tensor("h", onnx.TensorProto.FLOAT16, [2], [1.5, -2])
    )
    compare(model, {"x": reals(2, 3)})


def test_an_index_cannot_reach_into_the_next_row(compare, tmp_path):
    model, feeds = one_node("GatherElements", reals(3, 4), integers(-4, 4, 3, 2), axis=1)
    path = compare(model, feeds, engine="sim")
    feeds["x1"][0, 0] = 4
    with pytest.raises(RuntimeError, match="out of range"):
        run(path, feeds, tmp_path)


def test_transposes_around_linear_layers(compare):
    model = parsed(
        """g (float[batch, 5, 8] x) => (y, between) {
            t = Transpose<perm = [1, 0, 2]>(x)  p = MatMul(t, w)  between = Add(p, bias)
            heads = Reshape(between, split)  turned = Transpose<perm = [0, 1, 3, 2]>(heads)
            rows = Reshape(turned, flat)  g = Gemm<transB = 1, alpha = 0.5>(rows, w, bias)
            apart = Reshape(g, whole)  back = Transpose<perm = [1, 0, 2]>(apart)  y = Add(back, x)
        }""",
        w=reals(8, 8), bias=reals(8), split=[5, -1, 2, 4], flat=[-1, 8], whole=[5, -1, 8],
    )  # fmt: skip
    compare(model, {"x": reals(3, 5, 8)}, dims=["batch=1:4"], engine="sim")


def test_sizes_may_pass_through_real_numbers(compare):
    model = parsed(
        """g (float[n] x, float[total] other) => (y, z, sum) {
            shape = Shape(x)  real = Cast<to = 1>(shape)
            scaled = Mul(real, factor)  down = Cast<to = 7>(scaled)  y = Slice(x, zero, down)
            third = Div(real, three)  more = Add(third, one)  up = Ceil(more)
            end = Cast<to = 7>(up)  z = Slice(x, zero, end)
            twice = Concat<axis = 0>(x, x)  sum = Add(twice, other) }""",
        factor=np.float32(0.75), three=np.float32(3), one=np.float32(1), zero=[0],
    )  # fmt: skip
    runs = [{"x": reals(n), "other": reals(2 * n)} for n in (3, 7, 8)]
    compare(model, *runs, dims=["n=3:9", "total=2*n"])
