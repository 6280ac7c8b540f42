"""Writes tests/samples/onnx: small models for the C tests, with ONNX Runtime's results."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from building import integers, parsed, reals

from running import save_tensors

FOLDER = Path(__file__).parents[1] / "samples/onnx"

CLASSIFIER = """classifier (float[batch, 3, 8, 8] image) => (float[batch, 5] odds) {
    c = Conv<pads = [1, 1, 1, 1]>(image, filters, bias)  r = Relu(c)
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
    shape = Shape(p)  rows = Gather(shape, first)  dims = Concat<axis = 0>(rows, open)
    flat = Reshape(p, dims)  logits = Gemm<transB = 1>(flat, classes)  odds = Softmax(logits) }"""

# A layer norm, attention and a GELU, as PyTorch's exporters spell them.
ENCODER = """encoder (float16[2, 16, 32] x, float16[2, 1, 16] mask) => (float16[2, 16, 32] y) {
    mean = ReduceMean(x, last)  d = Sub(x, mean)  squares = Pow(d, two)
    variance = ReduceMean(squares, last)  sum = Add(variance, epsilon)  root = Sqrt(sum)
    unit = Div(d, root)  scaled = Mul(unit, gain)  n = Add(scaled, shift)
    q = Mul(n, factor)  turned = Transpose<perm = [0, 2, 1]>(n)  k = Mul(turned, factor)
    scores = MatMul(q, k)  masked = Add(scores, mask)  p = Softmax(masked)
    is_nan = IsNaN(p)  weights = Where(is_nan, zero, p)  a = MatMul(weights, x)
    u = Div(a, root_two)  e = Erf(u)  gate = Add(e, one)  g = Mul(a, gate)  y = Mul(g, half) }"""

CONTROL = """control (float[4] x) => (float[4] y, float[3, 4] steps) {
    y, steps = Loop<body = b (int64 i, bool going, float[4] v) => (more, next, kept) {
        more = Identity(going)  is_first = Equal(i, zero)
        next = If<then_branch = t () => (float[4] r) { r = local.Leak<slope = 0.5>(v) },
                  else_branch = e () => (float[4] s) { s = Add(v, x) }>(is_first)
        kept = Neg(next) }>(trips, , x) }
    <domain: "local", opset_import: ["": 18]>
    Leak <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"""

NARROW = """narrow (float[2, 64] x) => (float[2, 8] y) {
    y = com.microsoft.MatMulNBits<K = 64, N = 8, bits = 4, block_size = 32>(x, codes, scales) }"""

UNSUPPORTED = """unsupported (float[3, 3] x, int64[2] shape, float[n] open) => (a, c, d, e) {
    [first] a = Det(x)  [second] b = Det(x)  [later] c = Unique(b)
    [odd] d = Relu<slope = 1>(open)  [foreign] e = com.microsoft.Inverse(x) }"""

DYNAMIC = """dynamic (float[6] x, int64[2] shape) => (y, z) {
    twice = Add(shape, shape)  [fold] y = Reshape(x, twice)  [join] z = Add(x, three) }"""

ENDLESS = """endless (float[1] x) => (y) { y = local.F(x) }
    <domain: "local", opset_import: ["": 18, "local": 1]>
    F (a) => (c) { b = local.F(a)  c = local.F(b) }"""

HUGE = """huge (float[1] x) => (y) {
    y = Loop<body = a (int64 i, bool p, float[1] v) => (bool p, float[1] w) {
        w = Loop<body = b (int64 j, bool q, float[1] s) => (q, t) { t = Neg(s) }>(n, , v)
    }>(n, , x) }"""


def write(model, **feeds):
    stem = FOLDER / model.graph.name
    onnx.save(model, f"{stem}.onnx")
    if feeds:
        session = onnxruntime.InferenceSession(f"{stem}.onnx")
        names = [output.name for output in session.get_outputs()]
        save_tensors(Path(f"{stem}.in"), feeds)
        save_tensors(Path(f"{stem}.out"), dict(zip(names, session.run(None, feeds))))


def main():
    np.random.seed(0)
    FOLDER.mkdir(exist_ok=True)
    weights = {"filters": reals(4, 3, 3, 3) / 4, "bias": reals(4), "classes": reals(5, 64) / 8}
    classifier = parsed(CLASSIFIER, first=[0], open=[-1], **weights)
    write(classifier, image=reals(3, 3, 8, 8))
    (FOLDER / "weights.bin").unlink(missing_ok=True)
    external = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 100}
    onnx.save(classifier, FOLDER / "external.onnx", **external)

    numbers = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "root_two": 2**0.5, "epsilon": 1e-5}
    numbers |= {"factor": 32**-0.25, "gain": reals(32), "shift": reals(32)}
    halves = {name: np.float16(value) for name, value in numbers.items()}
    mask = np.float16([[[0] * 12 + [-np.inf] * 4], [[-np.inf] * 16]])
    write(parsed(ENCODER, last=[-1], **halves), x=reals(2, 16, 32, dtype=np.float16), mask=mask)

    write(parsed(CONTROL, zero=0, trips=3), x=np.float32([-2, -1, 1, 2]))
    codes = integers(0, 256, 8, 2, 16, dtype=np.uint8)
    write(parsed(NARROW, codes=codes, scales=reals(16)), x=reals(2, 64))
    write(parsed(UNSUPPORTED))
    write(parsed(DYNAMIC, three=reals(3)))
    write(parsed(ENDLESS))
    write(parsed(HUGE, n=9999))


if __name__ == "__main__":
    main()
