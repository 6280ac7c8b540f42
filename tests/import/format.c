/* What a graph's text means: defaults, inference, and the ways in which files are saved. */
/* clang-format off */
#include "graph/check/check.h"
#include "graph/number.h"
#include "support/reading.h"

#include <math.h>

#define EXPECT_TENSOR(graph, name, text) cr_expect_str_eq(tensor_text(graph, name), text)

static const char *described(const Graph *graph)
{
    cr_assert_not_null(graph);
    GString *text = arena_text(graph->arena);
    graph_describe(graph, text);
    return text->str;
}

Test(read, the_short_form_is_filled_in)
{
    Graph *g = read_clean(graph_of(
        JSON({"name": "x", "dims": [2, 8, 6, 6], "layout": "NHWC"}, {"name": "w", "uid": 0, "dims": [4, 4, 3, 3]},
             {"name": "y", "uid": 2}),
        JSON({"type": "mul", "in_0": 0.1, "in_1": "c", "out_0": "y"},
             {"type": "conv", "x": "x", "w": "w", "y": "c", "pre_padding": [1, 0], "stride": 2})));
    cr_expect_str_eq(node_types(g), "conv mul");
    EXPECT_TENSOR(g, "y", "half [2, 4, 3, 2] [24, 1, 8, 4]");
    cr_expect(tensor_named(g, "c")->is_virtual && tensor_is_output(tensor_named(g, "y")));
    cr_expect(tensor_named(g, "x")->uid == 1 && tensor_named(g, "0.1")->uid == 3 && tensor_named(g, "c")->uid == 4);
    cr_expect(g->nodes[0]->compute == TYPE_F32 && g->nodes[0]->conv.groups == 2);
    cr_expect_eq(tensor_named(g, "0.1")->value.real, (double)0.1F);
}

Test(read, double_data_is_computed_in_double)
{
    Graph *g = read_clean(graph_of(JSON({"name": "x", "dims": [4], "data_type": "double"}, {"name": "y"}),
                                   JSON({"type": "add", "in_0": "x", "in_1": 0.1, "out_0": "y"})));
    cr_expect_eq(g->nodes[0]->compute, TYPE_F64);
    cr_expect_eq(tensor_named(g, "0.1")->value.real, 0.1);
}

Test(read, the_stride_of_a_dim_of_one_chooses_no_layout)
{
    for (const int *stride = (const int[]){784, 1, 7, 0}; *stride; stride++) {
        Graph *g = read_clean(graph_of(
            textf(JSON({"name": "x", "dims": [8, 1, 28, 28], "strides": [784, %d, 28, 1]},
                       {"name": "w", "dims": [4, 1, 1, 1]}, {"name": "y"}), *stride),
            JSON({"type": "conv", "x": "x", "w": "w", "y": "y"})));
        EXPECT_TENSOR(g, "y", "half [8, 4, 28, 28] [3136, 784, 28, 1]");
    }
}

Test(read, a_key_may_sit_in_any_section)
{
    const char *tensors = JSON({"uid": 7, "name": "x", "dims": [3, 4]}, {"uid": 9, "name": "y", "dims": [3, 1]});
    const char *plain = described(read_clean(graph_of(tensors,
        JSON({"type": "reduction", "mode": "amax", "in": "x", "out": "y"}))));
    cr_expect_str_eq(plain, described(read_clean(graph_of(tensors,
        JSON({"outputs": {"mode": "AMAX", "in_tensor_uid": 7.0}, "mode": "amax", "in": "x", "out": null,
              "attributes": {"out_tensor_uid": "9"}, "type": "reductionattributes", "_note": 1})))));
}

Test(read, uids_keep_all_their_bits)
{
    Graph *g = read_clean(graph_of(
        JSON({"uid": 9223372036854775807, "name": "a", "dims": [1]}, {"uid": 9223372036854775806, "name": "b"},
             {"uid": -9223372036854775808, "name": "c", "value": 9007199254740993, "data_type": "int64"}),
        JSON({"type": "add", "in_0_tensor_uid": 9.223372036854775807e18, "in_1_tensor_uid": -9223372036854775808,
              "out_0_tensor_uid": 9223372036854775806})));
    cr_expect_eq(node_tensor(g->nodes[0], ROLE_IN_0)->uid, INT64_MAX);
    cr_expect_eq(tensor_named(g, "b")->uid, INT64_MAX - 1);
    cr_expect_eq(tensor_named(g, "c")->value.integer, INT64_C(9007199254740993));
}

Test(read, a_file_may_be_saved_in_many_ways)
{
    const char *clean = "{\"io_data_type\": \"half\",\n\"tensors\": [{\"name\": \"größe/*\", \"dims\": [64]},\n"
                        "{\"name\": \"y\"}],\n\"nodes\": [{\"type\": \"abs\", \"in_0\": \"größe/*\", \"out_0\": \"y\"}]}";
    const char *expected = described(read_clean(clean));
    static const char *const changes[][2] = {
        {"{\"io", "\xef\xbb\xbf{\"io"}, {"\n", "\r\n"}, {"\n", "\r"}, {"64", "64.0"}, {"64", "6.4e1"},
        {"64", "6400E-2"}, {"\n", " // \"größe\" ]\n"}, {"\n", "/* a\n*/"}, {"]", ", ]"}, {"}", ", /**/ }"},
        {"half", "FLOAT16"}, {"abs", "Abs"}, {"ö", "\\u00f6"}};
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        g_autoptr(GString) text = g_string_new(clean);
        cr_assert_gt(g_string_replace(text, changes[i][0], changes[i][1], 0), 0);
        cr_expect_str_eq(described(read_clean(text->str)), expected);
    }
    for (int form = 0; form < 4; form++) {
        long count;
        g_autofree gunichar2 *wide = g_utf8_to_utf16(textf("%s%s", form & 1 ? "\xef\xbb\xbf" : "", clean), -1, NULL, &count, NULL);
        for (long i = 0; form & 2 && i < count; i++)
            wide[i] = GUINT16_SWAP_LE_BE(wide[i]);
        cr_expect_str_eq(described(read_bytes((char *)wide, 2 * (size_t)count, NULL).graph), expected);
    }
}

Test(read, constants_are_rounded_to_their_type)
{
    static const struct { const char *keys; double value; } constants[] = {
        {JSON("data_type": "half", "value": 0.1), 0.0999755859375},
        {JSON("data_type": "bfloat16", "value": 1.01171875), 1.015625},
        {JSON("data_type": "fp8_e4m3", "value": 460), 448},
        {JSON("data_type": "fp8_e8m0", "value": 4.5), 8},
        {JSON("data_type": "fp8_e4m3", "value_type": "Float8Value", "value": 196), -3},
        {JSON("data_type": "fp8_e5m2", "value_type": "Float8Value", "value": 252), -INFINITY},
        {JSON("data_type": "int8", "value_type": "Float8Value", "value": 255), -1},
        {JSON("value_type": "BoolValue", "value": true, "is_runtime_pass_by_value": true), 1},
        {JSON("value": "-inf"), -INFINITY},
        {JSON("value": -Infinity), -INFINITY}};
    for (size_t i = 0; i < G_N_ELEMENTS(constants); i++) {
        Graph *g = read_clean(graph_of(textf(JSON({"name": "c", %s}, {"name": "y"}), constants[i].keys),
                                       JSON({"type": "abs", "in_0": "c", "out_0": "y"})));
        cr_expect_eq(tensor_named(g, "c")->kind, TENSOR_CONSTANT);
        cr_expect_eq(tensor_named(g, "c")->value.real, constants[i].value, "%s", constants[i].keys);
    }
}

Test(read, constants_agree_with_tensor_files_on_every_narrow_code)
{
    for (DataType type = TYPE_I8; type < TYPE_BIT; type++) {
        for (unsigned code = 0; type != TYPE_BOOL && code < 1U << type_info[type].bits; code++) {
            double value = type_decode(type, code), decoded = number_decoded(code, type).real;
            cr_assert(value == decoded || (isnan(value) && isnan(decoded)), "%s %u", type_info[type].json, code);
            if (isfinite(value))
                cr_assert_eq(number_rounded(number_of(value * 1.3), type).real, type_round(type, value * 1.3));
        }
    }
}

static const char symbolic[] = JSON({"io_data_type": "half", "symbols": {"batch": {"max": 64, "typical": 8}},
    "tensors": [{"name": "x", "dims": ["batch", "length", 6]}, {"name": "y"}],
    "nodes": [{"type": "reshape", "x": "x", "dim": ["2 * batch", -1], "y": "y"}]});

static Reading with_dims(const char *first, const char *second)
{
    return read_bytes(symbolic, strlen(symbolic), &(ReadOptions){.dims = (const char *[]){first, second, NULL}});
}

Test(read, symbols_take_their_ranges_from_the_graph_or_the_caller)
{
    Graph *g = with_dims("length=2:512:100", "batch=16:32").graph;
    EXPECT_TENSOR(g, "x", "half [batch, length, 6] [6*length, 6, 1]");
    EXPECT_TENSOR(g, "y", "half [2*batch, 3*length] [3*length, 1]");
    assert_holds(described(g), "batch: 16 to 32, typically 16\nlength: 2 to 512, typically 100\n");

    g = with_dims("length=5", NULL).graph;
    cr_expect_eq(g->symbol_count, 1);
    EXPECT_TENSOR(g, "y", "half [2*batch, 15] [15, 1]");

    assert_holds(with_dims(NULL, NULL).messages, "$.tensors[0].dims[1]: \"length\" has no range");
    assert_holds(with_dims("length=5", "bach=3").messages, "--dim names \"bach\"");
    assert_holds(with_dims("length=1:9", "length=3").messages, "--dim gives \"length\" twice");
    for (const char **bad = (const char *[]){"length", "length=-1", "length=9:3", "length=1:4:5", "=3", "", NULL}; *bad; bad++)
        cr_expect_eq(with_dims(*bad, NULL).status, STATUS_USAGE, "%s", *bad);
}

Test(read, strides_that_interleave_without_meeting_are_allowed)
{
    read_clean(graph_of(JSON({"name": "x", "dims": [2, 3], "strides": [1, 1]}, {"name": "y", "dims": [2, 3], "strides": [3, 2]}),
                        JSON({"type": "abs", "in_0": "x", "out_0": "y"})));
}

Test(read, a_long_chain_in_reverse_order_needs_no_stack)
{
    g_autoptr(GString) nodes = g_string_new("");
    for (int i = MAX_NODES; i > 0; i--)
        g_string_append_printf(nodes, JSON({"type": "neg", "in_0": "t%d", "out_0": "t%d"},), i - 1, i);
    const char *tensors = JSON({"name": "t0", "dims": [4]}, {"name": "t100000"});
    Graph *g = read_clean(graph_of(tensors, nodes->str));
    cr_expect_str_eq(node_tensor(g->nodes[0], ROLE_IN_0)->name, "t0");
    assert_refused(graph_of(tensors, textf("%s{}", nodes->str)), "found 100001 entries; the limit on nodes is 100000");
}

Test(read, the_shared_graphs_read_unchanged)
{
    g_auto(GStrv) paths = g_strsplit(shell_ok(textf("cd '%s'; ls \"$PWD\"/corpus/*/*.json \"$PWD\"/bench/*.json \"$PWD\"/cases/*/*/graph.json",
                                                    shared_path(""))), "\n", -1);
    cr_assert_gt(g_strv_length(paths), 200);
    for (char **path = paths; **path; path++) {
        g_autofree char *text = NULL;
        cr_assert(g_file_get_contents(*path, &text, NULL, NULL));
        if (strstr(*path, "SdpaFwd_Sample_sdpa_paged"))
            assert_refused(text, "is [2, 1]; need one row for each batch entry, and q has 1");
        else
            cr_expect_not_null(read_bytes(text, strlen(text), &(ReadOptions){.cudnn_sdpa = true}).graph, "%s", *path);
    }
}
