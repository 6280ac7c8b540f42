"""Types, scalars, conversions and the edges of arithmetic give what eager PyTorch gives."""

import math
from collections import defaultdict

import pytest
import torch
from torch import nn
from torch.nn import functional

from extremes import all_pairs, extremes
from hgc_export import ExportError, Range, export
from running import Function, HgcError, Model, node_types

INF, NAN = math.inf, math.nan
T = torch.tensor


@pytest.fixture
def check(tmp_path):
    """Compares the results of a function with eager's, exactly unless given a tolerance. Those of
    one type are joined, since each output costs a kernel."""

    def check(function, *inputs, tolerance=0.0, **parts):
        def joined(module, *given):
            by_type = defaultdict(list)
            for result in function(*([module] if parts else []), *given):
                by_type[result.dtype].append(result.flatten())
            return [torch.cat(results) for results in by_type.values()]

        module, named = Function(joined, **parts), {f"x{i}": x for i, x in enumerate(inputs)}
        with torch.no_grad():
            expected = module(*inputs)
        names = [str(result.dtype) for result in expected]
        # The examples are mild, so that nothing is refused for its values.
        exported = export(module, {k: torch.ones_like(x) for k, x in named.items()}, outputs=names)
        results = Model(exported, tmp_path).run(named)
        torch.testing.assert_close(
            results, dict(zip(names, expected)), rtol=tolerance, atol=0, equal_nan=True
        )
        return exported

    return check


def test_known_values(tmp_path):
    def function(_, three, five, wide, real, pixels):
        small = [three - five, wide.to(torch.uint8), real.to(torch.uint8)]
        return torch.cat(small), functional.avg_pool1d(pixels, 3)

    inputs = {
        "three": T([3]).byte(),
        "five": T([5]).byte(),
        "wide": T([300, -1]),
        "real": T([300.0, -1.0]),
        "pixels": T([[[1, 2, 2]]]),
    }
    results = Model(export(Function(function), inputs), tmp_path).run(inputs)
    assert results["output_0"].tolist() == [254, 44, 255, 44, 255]
    assert results["output_1"].item() == 1


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32, torch.int64])
def test_integers_wrap_and_divide(check, dtype):
    def function(a, b):
        divisor = b.masked_fill(b == 0, 5)
        wrapping = [a + b, a - b, a * b, -a, a.abs(), a**3, a**b, torch.add(a, b, alpha=3)]
        scalars = [a + 300, 7 - a, a * 1000, a // -3, a % -3, a == 300, a > -1]
        return *wrapping, *scalars, a // divisor, a % divisor, a.fmod(divisor)

    check(function, *all_pairs(extremes(dtype), extremes(dtype)))


def test_a_scaled_sum_overflows_only_as_a_whole(check):
    def function(a, b):
        return torch.add(a, b, alpha=2), torch.sub(a, b, alpha=2), torch.rsub(a, b, alpha=-4)

    check(function, *all_pairs(extremes(torch.float32), extremes(torch.float32)))


def test_only_cdist_passes_over_nan(check):
    x = T([[1, math.nan], [4, 2], [0, 9]])
    check(lambda x: (torch.pdist(x, math.inf), torch.cdist(x, x + 1, math.inf)), x)


def test_a_bag_is_nan_only_if_it_starts_so(check):
    def function(table, rows):
        return functional.embedding_bag(rows, table, T([0, 2]), mode="max")

    check(function, T([[math.nan], [1], [2]]), T([0, 1, 1, 0, 2]))


def test_a_bag_counts_its_padding_row_from_the_end(check):
    def function(table, rows):
        return functional.embedding_bag(rows, table, T([0, 2]), padding_idx=-1)

    check(function, T([[5.0], [1], [2]]), T([0, 2, 1, 2, 2]))


def test_running_totals_of_integers_wrap(check):
    def function(x):
        large = x.int() * 2**23
        return (
            x.cumprod(0, dtype=x.dtype),
            x.cumprod(0, dtype=large.dtype),
            large.cumsum(0, dtype=large.dtype),
        )

    check(function, T([255, 201, 127, 255, 253, 3], dtype=torch.uint8))


def test_integer_sums_wrap(check):
    def function(wide, x):
        square = x.view(4, 4)
        pooled = functional.avg_pool2d(wide.view(1, 1, 4, 4), 3, 2, 1, ceil_mode=True)
        return (
            x.sum(),
            x.sum(dtype=torch.uint8),
            square @ square,
            x.cumsum(0, dtype=torch.int8),
            pooled,
        )

    check(function, torch.randint(-(2**60), 2**60, (16,)), torch.randint(256, (16,)).byte())


def test_conversions(check):
    types = (torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64, torch.half)

    def function(real, whole):
        written = torch.zeros_like(real, dtype=torch.int32)
        written[1:] = real[1:]
        casts = [x.to(dtype) for x in (real, whole) for dtype in types]
        return *casts, written, torch.full_like(whole, -2.7), real - real.half().float()

    reals = [0, 0.4, -0.9, 1.0001, 2.5, -3.7, 127.9, 300, -1, 65520, 2**24 + 2, -(2**31)]
    check(function, T(reals), extremes(torch.int64))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_division_of_reals(check, dtype):
    def function(a, b):
        return a / b, a // b, a.div(b, rounding_mode="trunc"), a % b, a.fmod(b), a // 0.1, a // 0

    values = T([0, 1, -1, 0.1, 5.5, -7, 300, 60000, INF, -INF, NAN], dtype=dtype)
    check(function, *all_pairs(values, values))


def test_scalars_and_promotion(check):
    def function(x, single, whole, wide):
        by_python = [x * 70000, x / 70000, x + 70000, x * 1.1, x == 0.1, x > 1e-9, x * 1e300]
        by_zero_dim = [x * single, single * x, x + single, x == single, x.clamp(max=single)]
        mixed = [x + whole, x < whole, torch.where(x > 0, x, whole), torch.cat([x, whole])]
        large = [whole + (2**53 + 1), whole == 2**53 + 1, whole * 0.5, whole / 3, whole > 0.5]
        doubles = [wide * 0.1, functional.leaky_relu(wide, 0.1), wide.clamp(0.1, 0.7), wide + whole]
        return *by_python, *by_zero_dim, *mixed, *large, *doubles, (x * x).isinf()

    x = T([-60000, 1e-3, 0, 0.1, 300, 2048]).half()
    whole = T([70000, 2**53 + 1, 2**53, -1, 0, 2049])
    check(function, x, T(70000.0), whole, T([-1, 0.05, 0.3, 1e-300, 1e300, 1]).double())


def test_nan_and_infinity_in_rows(check):
    def function(x):
        places = x.argmax(1), x.argmin(1), x.max(1).indices
        return *places, x.amax(1), x.sum(1), x.softmax(1), x.any(1), x.any(())

    check(function, T([[1, 1], [NAN, INF], [INF, NAN], [-INF, -INF], [INF, 0], [-INF, 0]]))


def test_greedy_decoding_in_bfloat16(check):
    x = torch.zeros(1, 32769).bfloat16()
    x[0, 1] = 1
    check(lambda x: [(x * 1.1).argmax(1)], x)


def test_one_operator_rounds_once(check):
    """Each of these overflows half on the way to a result that fits."""

    def function(m, x):
        return m.linear(x), x.std(1), functional.hardswish(x), x.mean(1)

    linear = nn.Linear(2, 1).half()
    nn.init.constant_(linear.weight, 2), nn.init.constant_(linear.bias, -60000)
    check(function, T([[40000, 2000]]).half(), tolerance=1e-3, linear=linear)


def test_a_spelt_out_norm_in_half_keeps_its_overflow(check):
    def function(m, x):
        return [m.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))]

    exported = check(function, T([[300.0, 1]]).half(), weight=torch.ones(2).half())
    assert "rmsnorm" not in node_types(exported)


def test_spelt_out_attention_keeps_its_rules(check):
    """masked_fill hides a NaN, and a row with no visible key is NaN."""

    def function(q, k, v, hidden):
        return [(q @ k.mT).masked_fill(hidden, -INF).softmax(-1) @ v]

    q, k, v = T([[[1.0], [1]]]), T([[[1], [NAN]]]), T([[[3.0], [5]]])
    check(function, q, k, v, T([[False, True], [True, True]]))


def test_heads_that_are_repeated_in_another_order_are_not_grouped(check):
    def function(q, kv):
        tiled = kv[:, :, None].expand(2, 2, 2, 3, 8).reshape(1, 8, 3, 8)
        return [functional.scaled_dot_product_attention(q, tiled, tiled)]

    check(function, torch.rand(1, 8, 3, 8), torch.rand(1, 2, 3, 8), tolerance=1e-5)


def test_transposed_convolution_with_dilation_and_output_padding(check):
    near = nn.ConvTranspose1d(1, 1, 2, dilation=2, output_padding=1)
    far = nn.ConvTranspose1d(1, 2, 3, stride=2, padding=2, dilation=6, output_padding=5)
    x = torch.randn(1, 1, 5)
    check(lambda m, x: (m.near(x), m.far(x)), x, tolerance=1e-5, near=near, far=far)


def test_linear_interpolation_keeps_an_infinity(check):
    def function(x):
        wider = functional.interpolate(x, scale_factor=1.7, mode="linear")
        return wider, functional.interpolate(x, 8, mode="linear", align_corners=True)

    check(function, T([[[1, 2, INF, 4, 8]]]), tolerance=1e-6)


@pytest.mark.parametrize("function", [lambda x, i: x[i[:1], i], lambda x, i: x.gather(1, i[None])])
def test_an_index_out_of_range_reads_no_other_row(tmp_path, function):
    inputs = {"x": torch.randn(3, 4), "i": T([0, 3])}
    model = Model(export(Function(lambda _, x, i: function(x, i)), inputs), tmp_path)
    assert model.run(inputs)["output"].flatten().equal(inputs["x"][0, ::3])
    with pytest.raises(HgcError, match="out of range"):
        model.run(inputs | {"i": T([0, 4])})


def test_a_dynamic_size_is_a_python_number(tmp_path):
    module = Function(lambda _, x, y: (x * (x.shape[0] / 3), y + x.shape[0]))
    example = {"x": torch.ones(4).double(), "y": T([255]).byte()}
    model = Model(export(module, example, dynamic={"x": {0: Range("n", 2, 400)}}), tmp_path)
    results = model.run(example | {"x": torch.ones(301).double()})
    assert results["output_0"][0].item() == 301 / 3
    assert results["output_1"].item() == (255 + 301) % 256


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x.long() // 0, "divides an integer by 0"),
        (lambda x: x.to(torch.float8_e4m3fn).float(), "no type for torch.float8_e4m3fn"),
        (lambda x: x.half().masked_fill(x > 0, -1e9), "without overflow"),
    ],
)
def test_refusals(function, reason):
    with pytest.raises(ExportError, match=reason):
        export(Function(lambda _, x: function(x)), {"x": torch.ones(3)})
