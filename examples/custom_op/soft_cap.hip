// Caps each row's length softly: y = x * tanh(|x| / cap) * cap / |x|, where |x| is the row's
// Euclidean norm and `cap` is the float in the node's data. One wave takes each row.
//
// hgc launch: threads = wave, workgroups = output0.dim0

template <class Op> HGC_FN void run(const Op &op, char *)
{
    static_assert(Op::input0_shape.rank == 2, "soft_cap takes a matrix");
    const float cap = attribute<float, 0>(op);
    const auto length = op.input0.dims[1], first = workgroup_number<Op>() * length;

    float squares = 0;
    for (auto i = first + thread_id(); i < first + length; i += Op::threads)
        squares += op.input0.get(i) * op.input0.get(i);
    const float norm = sqrt(wave_reduce<1, wave_size>(squares, [](float a, float b) { return a + b; }));

    const float factor = norm > 0 ? tanh(norm / cap) * cap / norm : 1;
    for (auto i = first + thread_id(); i < first + length; i += Op::threads)
        op.output0.set(i, op.input0.get(i) * factor);
}
