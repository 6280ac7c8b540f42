/* Math functions, bit operations and the wider unsigned integers. */
/* clang-format off */
#include "graph/names.h"
#include "support/reading.h"

/* A graph of inputs a and b, in which each of those modes gives a result of its own name. */
static Trial *each_mode(const char *modes, const char *from, const char *to)
{
    g_autoptr(GString) tensors = g_string_new(""), nodes = g_string_new("");
    g_auto(GStrv) names = g_strsplit(modes, " ", -1);
    for (char **name = names; *name; name++) {
        const bool is_binary = pointwise_operands[name_find(pointwise_names, *name)->value] == 2;
        g_string_append_printf(tensors, JSON({"name": "%s", "data_type": "%s"},), *name, to);
        g_string_append_printf(nodes, JSON({"type": "%s", "in_0": "a", "in_1": %s, "out_0": "%s"},), *name, is_binary ? "\"b\"" : "null", *name);
    }
    return trial_new(textf(JSON({"io_data_type": "%s", "tensors": [%s {"name": "a", "dims": [3]}, {"name": "b", "dims": [3]}], "nodes": [%s]}),
                           from, tensors->str, nodes->str));
}

Test(functions, agree_with_pytorch)
{
    static const struct { const char *mode; double y[3]; } cases[] = {
        {"round", {0, 0, 2}},
        {"exp2", {1.1892071, 1.4142136, 5.6568542}},
        {"expm1", {0.28402542, 0.64872127, 11.182494}},
        {"log2", {-2, -1, 1.3219281}},
        {"log10", {-0.60205999, -0.30103, 0.39794001}},
        {"log1p", {0.22314355, 0.40546511, 1.252763}},
        {"erfc", {0.72367361, 0.47950012, 0.00040695202}},
        {"erfinv", {0.22531206, 0.47693628, NAN}},
        {"lgamma", {1.2880225, 0.57236494, 0.28468287}},
        {"atan2", {3.0584514, 1.5707963, 0.55859932}},
        {"hypot", {3.0103986, 0.5, 4.7169906}},
        {"copysign", {-0.25, 0.5, 2.5}}};
    g_autoptr(Trial) t = each_mode("round exp2 expm1 log2 log10 log1p erfc erfinv lgamma atan2 hypot copysign nextafter", "float", "float");
    TRIAL_SET(t, "a", 0.25, 0.5, 2.5);
    TRIAL_SET(t, "b", -3, 0, 4);
    BY_REFERENCE_AND_KERNELS(t) {
        for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
            trial_expect(t, cases[i].mode, 2e-6, cases[i].y, 3);
        TRIAL_EXPECT(t, "nextafter", 0, 0.25 - 0x1p-26, 0.5 - 0x1p-25, 2.5 + 0x1p-22);
    }
}

Test(functions, bit_operations_keep_the_low_bits)
{
    g_autoptr(Trial) t = each_mode("bit_and bit_or bit_xor bit_not shift_left shift_right", "int16", "int16");
    TRIAL_SET(t, "a", 0x4001, -7, -7);
    TRIAL_SET(t, "b", 1, 40, -1);
    BY_REFERENCE_AND_KERNELS(t) {
        TRIAL_EXPECT(t, "bit_and", 0, 1, 40, -7);
        TRIAL_EXPECT(t, "bit_or", 0, 0x4001, -7, -1);
        TRIAL_EXPECT(t, "bit_xor", 0, 0x4000, -47, 6);
        TRIAL_EXPECT(t, "bit_not", 0, -0x4002, 6, 6);
        TRIAL_EXPECT(t, "shift_left", 0, -0x7ffe, 0, 0);
        TRIAL_EXPECT(t, "shift_right", 0, 0x2000, -1, -1);
    }
    g_autoptr(Trial) bits = each_mode("bitcast copysign", "float", "uint32");
    TRIAL_SET(bits, "a", 1, -2, 0);
    BY_REFERENCE_AND_KERNELS(bits)
        TRIAL_EXPECT(bits, "bitcast", 0, 0x3f800000, 0xc0000000, 0);
}

/* On the host too a uint64 is the int64 with its bits: -2 is 2^64 - 2. */
Test(functions, uint64_is_unsigned_past_the_top_of_int64)
{
    g_autoptr(Trial) t = each_mode("cmp_gt min div mod shift_right", "uint64", "uint64");
    TRIAL_SET(t, "a", -2, 7, -0x1p63);
    TRIAL_SET(t, "b", -3, -1, 62);
    BY_REFERENCE_AND_KERNELS(t) {
        TRIAL_EXPECT(t, "cmp_gt", 0, 1, 0, 1);
        TRIAL_EXPECT(t, "min", 0, -3, 7, 62);
        TRIAL_EXPECT(t, "div", 0, 1, 0, 148764065110560900.0);
        TRIAL_EXPECT(t, "mod", 0, 1, 7, 8);
        TRIAL_EXPECT(t, "shift_right", 0, 0, 0, 2);
    }
    g_autoptr(Trial) real = each_mode("identity max", "uint64", "float");
    TRIAL_SET(real, "a", -2, 7, -0x1p63);
    BY_REFERENCE_AND_KERNELS(real)
        TRIAL_EXPECT(real, "identity", 0, 0x1p64, 7, 0x1p63);
}

Test(functions, types_that_a_mode_cannot_take_are_refused)
{
    static const char *const cases[][3] = {
        {"half", JSON("type": "bit_not", "in_0": "x", "out_0": "y"), "needs integer or boolean"},
        {"float", JSON("type": "bitcast", "in_0": "x", "out_0": "y"), "as wide as float"},
        {"half", JSON("type": "nextafter", "in_0": "x", "in_1": "x", "out_0": "y"), "float or double"},
        {"uint64", JSON("type": "sqrt", "in_0": "x", "out_0": "y"), "cannot take or give uint64"},
        {"uint64", JSON("type": "reduction", "mode": "max", "axes": 0, "in": "x", "out": "y"), "cannot take or give uint64"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(graph_of(textf(JSON({"name": "x", "dims": [4], "data_type": "%s"}, {"name": "y"}), cases[i][0]), textf("{%s}", cases[i][1])), cases[i][2]);
}
