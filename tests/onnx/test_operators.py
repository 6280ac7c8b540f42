"""What ONNX's node tests leave out, against ONNX Runtime: older opsets, and combined options."""

import itertools

import numpy as np
import pytest
from building import Known, integers, one_node, parsed, reals

COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_to_sizes(compare, mode, coordinates):
    for sizes, antialias in [((14, 3), 0), ((1, 16), 0), ((4, 5), int(mode != "nearest"))]:
        options = {"coordinate_transformation_mode": coordinates, "antialias": antialias}
        target = Known([2, 3, *sizes])
        compare(*one_node("Resize", reals(2, 3, 7, 8), None, None, target, mode=mode, **options))


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric"])
def test_nearest_by_scales(compare, rounding, coordinates):
    for scales in [(2, 3), (0.5, 1.5), (0.7, 1)]:
        options = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
        compare(
            *one_node("Resize", reals(1, 2, 10, 6), None, Known([1, 1, *scales], "f"), **options)
        )


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(compare, mode, padding):
    for aligned, spatial in itertools.product((0, 1), [(5, 4)] + [(3, 1, 4)] * (mode != "cubic")):
        grid = reals(2, *spatial, len(spatial))
        options = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
        compare(*one_node("GridSample", reals(2, 3, *spatial), grid, **options))


@pytest.mark.parametrize(("mode", "ratio"), [("avg", 0), ("avg", 1), ("avg", 2), ("max", 2)])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
def test_roi_align(compare, mode, ratio, coordinates):
    corners = 8 * reals(9, 2) + 8
    boxes = np.concatenate([corners, corners + np.abs(14 * reals(9, 2))], 1)
    options = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5, "sampling_ratio": ratio}
    options |= {"mode": mode, "coordinate_transformation_mode": coordinates}
    compare(*one_node("RoiAlign", reals(2, 3, 9, 11), boxes, integers(0, 2, 9), **options))


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("cell", "gates", "options"),
    [
        ("RNN", 1, {}),
        ("GRU", 3, {"clip": 0.8}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {"clip": 1.5}),
    ],
)
def test_recurrent_layers(compare, direction, cell, gates, options):
    ways = 1 + (direction == "bidirectional")
    weights = [Known(0.5 * reals(ways, 6 * gates, size)) for size in (5, 6)]
    operands = [reals(4, 3, 5), *weights, Known(reals(ways, 12 * gates)), np.int32([4, 1, 3])]
    operands += [reals(ways, 3, 6)] + [reals(ways, 3, 6), reals(ways, 18)] * (cell == "LSTM")
    results = 2 + (cell == "LSTM")
    compare(
        *one_node(cell, *operands, results=results, direction=direction, hidden_size=6, **options)
    )


@pytest.mark.parametrize(
    "options",
    [
        {"strides": [2, 3], "pads": [1, 0, 1, 2], "ceil_mode": 1},
        {"strides": [3, 2], "ceil_mode": 1, "dilations": [2, 1]},
        {"strides": [2, 2], "auto_pad": "SAME_LOWER"},
        {"strides": [1, 3], "auto_pad": "VALID"},
    ],
)
def test_pooling(compare, options):
    x, options = reals(2, 3, 8, 9), options | {"kernel_shape": [3, 3]}
    for order in (0, 1):
        compare(*one_node("MaxPool", x, results=2, storage_order=order, **options))
        compare(*one_node("AveragePool", x, count_include_pad=order, **options))
    compare(*one_node("LpPool", x, p=3, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"strides": [2, 3], "pads": [1, 0, 0, 2], "output_padding": [1, 2], "group": 2},
        {"strides": [2, 2], "dilations": [2, 1], "output_padding": [1, 1]},
        {"strides": [2, 1], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 4], "auto_pad": "SAME_LOWER"},
        {"strides": [2, 2], "output_shape": [10, 12]},
    ],
)
def test_transposed_convolution(compare, options):
    bias = Known(reals(3 * options.get("group", 1)))
    compare(
        *one_node("ConvTranspose", reals(2, 4, 5, 5), Known(reals(4, 3, 3, 3)), bias, **options)
    )


@pytest.mark.parametrize(
    ("operator", "opset", "known", "options"),
    [
        ("Softmax", 11, [], {}),
        ("LogSoftmax", 9, [], {"axis": 2}),
        ("Hardmax", 11, [], {}),
        ("Clip", 7, [], {"min": -0.5}),
        ("Slice", 9, [], {"starts": [1, -3], "ends": [9, -1], "axes": [0, 3]}),
        ("Slice", 10, [[-1], [-(2**63)], [2], [-2]], {}),
        ("Pad", 7, [], {"pads": [0, 1, -1, 2, 0, 0, 2, 1], "value": 3.0}),
        ("Pad", 19, [[0, 0, 5, 1, 0, 0, 2, 7]], {"mode": "wrap"}),
        ("Pad", 13, [[0, 0, 3, -1, 0, 0, 2, 2]], {"mode": "reflect"}),
        ("ReduceSum", 11, [], {"axes": [1, -1], "keepdims": 0}),
        ("ReduceMean", 17, [], {"axes": [2]}),
        ("Unsqueeze", 11, [], {"axes": [-1, 1]}),
        ("Upsample", 7, [], {"scales": [1.0, 1.0, 2.0, 1.5], "mode": "linear"}),
        ("Resize", 10, [np.float32([1, 1, 2.5, 2])], {}),
        ("TopK", 9, [], {"k": 2, "axis": 2, "results": 2}),
        ("Split", 11, [], {"split": [1, 4], "axis": 3, "results": 2}),
        ("LRN", 13, [], {"size": 3, "alpha": 0.5}),
        ("GlobalLpPool", 21, [], {"p": 3}),
    ],
)
def test_meanings_by_opset(compare, operator, opset, known, options):
    compare(*one_node(operator, reals(2, 3, 4, 5), *map(Known, known), opset=opset, **options))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...ij,...jk", [(2, 1, 3, 4), (2, 5, 4, 2)]),
        ("bi,ij,bj->b", [(3, 4), (4, 5), (3, 5)]),
        ("iij,k->kj", [(3, 3, 2), (1,)]),
        ("b...c,c->...b", [(2, 3, 4, 5), (5,)]),
    ],
)
def test_einsum(compare, equation, shapes):
    compare(*one_node("Einsum", *(reals(*shape) for shape in shapes), equation=equation))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "uint64"])
def test_integers_wrap_at_their_ends(compare, dtype):
    model = parsed(
        f"""g ({dtype}[40] a, {dtype}[40] b) => (s, m, q, r, less, bits, real, narrow) {{
            s = Sub(a, b)  m = Mul(a, b)  q = Div(a, b)  r = Mod(a, b)  less = Less(a, b)
            flipped = BitwiseNot(a)  bits = BitwiseXor(flipped, b)
            real = Cast<to = 1>(a)  narrow = Cast<to = 3>(a) }}""",
        opset=21,
    )
    a, b = np.frombuffer(np.random.bytes(80 * np.dtype(dtype).itemsize), dtype).reshape(2, 40)
    b = b >> integers(0, 8 * b.itemsize - 2, 40, dtype=dtype) & ~np.array(1, dtype) | 2
    compare(model, {"a": a, "b": b}, engine="sim", within=0)
