"""Quantised models, and ONNX Runtime's own operators, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from building import RUNTIME, Known, integers, one_node, parsed, reals

from running import BUILD, call


def fused(operator, *operands, **options):
    return one_node(f"{RUNTIME}.{operator}", *operands, **options)


def codes(*shape, dtype=np.uint8):
    limits = ml_dtypes.iinfo(dtype)
    return integers(limits.min, limits.max + 1, *shape, dtype=dtype)


def scales(*shape):
    return np.asarray(np.random.uniform(0.01, 0.03, shape), np.float32)


def compiled_bytes(path):
    model = path.with_suffix(".hgc")
    call(BUILD / "hgc", "compile", path, "--arch", "gfx942", "--strip", "-o", model)
    return model.stat().st_size


def test_activations_and_norms(compare):
    x, row = reals(2, 3, 8), lambda: Known(reals(8))
    for operator, count in [("Gelu", 0), ("BiasGelu", 1), ("FastGelu", 1), ("QuickGelu", 0)]:
        compare(*fused(operator, x, *(row() for _ in range(count))))
    results = ["y", "", "", "sum"]
    compare(
        *fused("SkipLayerNormalization", x, reals(2, 3, 8), row(), row(), row(), results=results)
    )
    compare(
        *fused("SkipSimplifiedLayerNormalization", x, reals(3, 8), row(), row(), results=results)
    )
    compare(*one_node("SimplifiedLayerNormalization", x, row()))
    words, kinds = (integers(0, count, 2, 3, dtype=np.int32) for count in (9, 2))
    tables = [Known(reals(count, 8)) for count in (9, 5, 2)]
    mask = np.int32([[1, 1, 0], [1, 0, 0]])
    compare(*fused("EmbedLayerNormalization", words, kinds, *tables, row(), row(), mask, results=3))


def test_products_with_activations(compare):
    image, weights = reals(1, 4, 5, 5), [Known(reals(6, 4, 3, 3)), Known(reals(6))]
    compare(*fused("FusedConv", image, *weights, reals(1, 6, 3, 3), activation="Relu"))
    compare(*fused("FusedConv", image, *weights, activation="Clip", activation_params=[0.0, 6.0]))
    options = {"transB": 1, "activation": "LeakyRelu", "activation_alpha": 0.2}
    compare(*fused("FusedGemm", reals(3, 4), reals(5, 4), reals(5), **options))
    options = {"alpha": 0.5, "transBatchA": 1, "transA": 1, "transB": 1}
    compare(*fused("FusedMatMul", reals(4, 2, 3), reals(2, 5, 4), **options))


@pytest.mark.parametrize("mask", [None, np.int32([3, 5]), np.int32([[1, 1, 0, 1, 0], [1] * 5])])
@pytest.mark.parametrize("causal", [0, 1])
def test_attention(compare, mask, causal):
    options = {"num_heads": 2, "unidirectional": causal}
    weights = [Known(0.3 * reals(8, 48)), Known(reals(48))]
    compare(*fused("Attention", reals(2, 5, 8), *weights, mask, **options))
    compare(
        *fused(
            "Attention", reals(2, 2, 8), *weights, mask, reals(2, 2, 2, 3, 8), results=2, **options
        )
    )
    q, k, v = (reals(2, 5, 16) for _ in range(3))
    compare(
        *fused("MultiHeadAttention", q, k, v, Known(reals(48)), mask, reals(1, 2, 5, 5), **options)
    )
    step, past = [x[:, :1].copy() for x in (q, k, v)], [reals(2, 2, 4, 8) for _ in range(2)]
    compare(*fused("MultiHeadAttention", *step, None, mask, None, *past, results=3, **options))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 2, "softcap": 2.0},
    ],
)
@pytest.mark.parametrize(("batch", "past", "length"), [(2, 0, 4), (2, 3, 1), (1, 3, 2)])
def test_group_query_attention(compare, options, batch, past, length):
    total = past + length
    operands = [reals(batch, length, 16 * heads) for heads in (4, 2, 2)]
    operands += [reals(batch, 2, past, 16) for _ in range(2)]
    operands += [np.full(batch, total - 1, np.int32), Known(total, np.int32)]
    operands += [Known(reals(8, 8)) for _ in range(2) if options]
    compare(
        *fused("GroupQueryAttention", *operands, results=3, num_heads=4, kv_num_heads=2, **options)
    )


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(compare, interleaved):
    tables = [Known(reals(9, 4)) for _ in range(2)]
    for x, positions in [
        (reals(2, 3, 16), integers(0, 9, 2, 3)),
        (reals(2, 2, 3, 8), np.int64([4])),
    ]:
        compare(*fused("RotaryEmbedding", x, positions, *tables, interleaved=interleaved))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_matmul_n_bits(compare, bits, has_zeros):
    zeros = Known(codes(6, (3 * bits + 7) // 8)) if has_zeros else None
    operands = [Known(codes(6, 3, 4 * bits)), Known(scales(6, 3)), zeros, None, Known(reals(6))]
    compare(*fused("MatMulNBits", reals(2, 3, 80), *operands, K=80, N=6, bits=bits, block_size=32))


@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.uint4, ml_dtypes.int4])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_gather_block_quantized(compare, dtype, has_zeros):
    packing = 2 if dtype is np.uint8 else 1
    zeros = Known(codes(7, 2 // packing, dtype=dtype)) if has_zeros else None
    operands = [
        Known(codes(7, 32 // packing, dtype=dtype)),
        integers(-7, 7, 2, 3),
        Known(scales(7, 2)),
    ]
    compare(*fused("GatherBlockQuantized", *operands, zeros, block_size=16))


@pytest.mark.parametrize("has_zeros", [False, True])
def test_four_bit_weights_stay_narrow(compare, has_zeros):
    zeros = Known(codes(2048, 16)) if has_zeros else None
    operands = [reals(2, 2048), Known(codes(2048, 32, 32)), Known(scales(2048, 32)), zeros]
    path = compare(*fused("MatMulNBits", *operands, K=2048, N=2048, block_size=64))
    assert compiled_bytes(path) < 0.65 * 2048**2


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
def test_qdq_weights_stay_narrow(compare, dtype):
    model = parsed(
        """g (float[2, 1024] x) => (y) {
            q = QuantizeLinear(x, step, middle)  a = DequantizeLinear(q, step, middle)
            b = DequantizeLinear(w, scale, zero)  y = MatMul(a, b) }""",
        opset=21,
        step=np.float32(0.03),
        middle=np.uint8(120),
        w=codes(1024, 1024, dtype=dtype),
        scale=scales(1024),
        zero=codes(1024, dtype=dtype),
    )
    path = compare(model, {"x": reals(2, 1024)})
    assert compiled_bytes(path) < (ml_dtypes.iinfo(dtype).bits / 8 + 0.15) * 1024**2


def test_weights_that_are_unpacked_by_shifts_stay_narrow(compare):
    model = parsed(
        """g (float[2, 1024] x) => (y) {
            low = BitwiseAnd(w, mask)  high = BitShift<direction = "RIGHT">(w, four)
            both = Concat<axis = 0>(low, high)  b = Cast<to = 1>(both)  y = MatMul(x, b) }""",
        w=codes(512, 1024),
        mask=np.uint8(15),
        four=np.uint8(4),
    )
    assert compiled_bytes(compare(model, {"x": reals(2, 1024)})) < 0.65 * 1024**2


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_integer_products(compare, dtype):
    # Without VNNI, ONNX Runtime's sums of two products saturate at 16 bits.
    weights, zeros = Known(codes(16, 5, dtype=dtype) // 2), Known(codes(5, dtype=dtype) // 2)
    a, zero, step = codes(2, 3, 16), Known(100, np.uint8), Known(scales())
    compare(*one_node("MatMulInteger", a, weights, zero, zeros), engine="sim")
    compare(
        *fused("MatMulIntegerToFloat", a, weights, step, Known(scales(5)), zero, zeros, reals(5))
    )
    compare(
        *fused("DynamicQuantizeMatMul", reals(3, 16), weights, Known(scales(5)), zeros, reals(5))
    )
    bias, result = Known(integers(-99, 99, 5, dtype=np.int32)), [Known(0.3, np.float32), zero]
    right = [Known(scales(5)), Known(np.zeros(5, dtype)), bias]
    compare(*fused("QGemm", a[0], step, zero, weights, *right, *result, alpha=0.5))
    filters = Known(codes(5, 2, 3, 3, dtype=dtype) // 2)
    operands = [codes(1, 2, 6, 6), step, zero, filters, *right[:2], *result, bias]
    compare(*one_node("QLinearConv", *operands, pads=[1] * 4), engine="sim")


def test_quantised_functions(compare):
    def operand():
        return [codes(2, 4, 3, 3), Known(scales()), Known(codes())]

    for operator, count in [("Add", 2), ("Mul", 2), ("Sigmoid", 1), ("GlobalAveragePool", 1)]:
        operands = [x for _ in range(count) for x in operand()]
        compare(*fused(f"QLinear{operator}", *operands, *operand()[1:]))
