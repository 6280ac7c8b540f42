/* Each kind of bad graph gets one error, which names its place and its cause. */
/* clang-format off */
#include "support/reading.h"

typedef struct {
    const char *tensors, *nodes, *message;
} Refusal;

static void expect_refusals(const Refusal *refusals, size_t count)
{
    for (const Refusal *r = refusals; r < refusals + count; r++)
        assert_refused(textf(JSON({"io_data_type": "half", "symbols": {"n": {"max": 9}}, "tensors": [%s], "nodes": [%s]}),
                             r->tensors, r->nodes), r->message);
}

#define XY JSON({"name": "x", "dims": [2, 4]}, {"name": "y"})
#define X_ABS_Y JSON({"type": "abs", "in_0": "x", "out_0": "y"})
#define X_WITH(...) "{\"name\": \"y\"}, {\"name\": \"x\", " #__VA_ARGS__ "}"
#define Y_WITH(...) "{\"name\": \"x\", \"dims\": [2, 4]}, {\"name\": \"y\", " #__VA_ARGS__ "}"

Test(refuse, text_that_is_not_json)
{
    static const char *const texts[][2] = {
        {" \n", "the file is empty"},
        {"{\"nodes\": [1,\n 2 3]}", "g.json:2:4: error: $: invalid JSON at `3]}`"},
        {"{\"nodes\": [", "ends too soon"},
        {"{'nodes': []}", "double quotes"},
        {"{\"a\": True}", "lower case"},
        {"{\"a\": \"b\n\"}", "1:7: error: $: this string has no closing quote"},
        {"{\"a\": \"C:\\data\"}", "write a backslash as"},
        {"{\"a\": \"x\\u0000y\"}", "cannot hold \\u0000"},
        {"{} /* ", "no closing */"},
        {"{\"é\": \"gr\xf6\xdf\"}", "1:10: error: $: byte 0xf6 is not UTF-8"},
        {"{i\x07" "context{", "UBJSON"},
        {"[,]", "invalid JSON"},
        {"[1]", "found an array; need a graph"},
        {"{}", "no \"nodes\""},
        {"{\"nodes\": [{}]}", "no \"tensors\""}};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_refused(texts[i][0], texts[i][1]);
    assert_holds(read_bytes("\xff\xfe\0\0{\0\0\0", 8, NULL).messages, "UTF-32");
}

Test(refuse, text_past_the_limits)
{
    enum { LIMIT = 64 << 20 };
    g_autofree char *open = g_strnfill(63, '['), *close = g_strnfill(63, ']'), *huge = g_malloc0(LIMIT + 1);
    const char *rest = graph_of(XY, X_ABS_Y) + 1;
    read_clean(textf("{\"_deep\": %s%s, %s", open, close, rest));
    assert_refused(textf("{\"_deep\": [%s%s], %s", open, close, rest), "deeper than the limit of 64");
    assert_holds(read_bytes(huge, LIMIT + 1, NULL).messages, "limit of 64 MiB");
}

Test(refuse, bad_tensors)
{
    static const Refusal refusals[] = {
        {X_WITH("dims": [2, 2.5]), X_ABS_Y, "$.tensors[1].dims[1]: found 2.5; need a whole number, not a fractional one"},
        {X_WITH("dims": [9007199254740992.5]), X_ABS_Y, "fractional"},
        {X_WITH("dims": [-1]), X_ABS_Y, "found -1; need at least 0"},
        {X_WITH("dims": [1e19]), X_ABS_Y, "overflow"},
        {X_WITH("dims": [4294967296, 4294967296]), X_ABS_Y, "has a size that overflows"},
        {X_WITH("dims": [3, 2], "strides": [1000000000000000000, 1]), X_ABS_Y, "has a size that overflows"},
        {X_WITH("dims": [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]), X_ABS_Y, "the limit on rank is 16"},
        {X_WITH("dims": [2, 4], "strides": [4]), X_ABS_Y, "found 1 strides; need 2"},
        {X_WITH("dims": [2, 4], "strides": [0, 1]), X_ABS_Y, "need a positive stride"},
        {X_WITH("dims": [2, 4], "layout": "nhwc"), X_ABS_Y, "\"nhwc\" is for 4 dims"},
        {X_WITH("dims": [2], "strides": [1], "layout": "row_major"), X_ABS_Y, "keep one"},
        {X_WITH("dims": [2], "data_type": "bflot16"), X_ABS_Y, "such as \"bfloat16\""},
        {X_WITH("dims": [2], "alignment": 12), X_ABS_Y, "a power of two"},
        {X_WITH("dims": [2], "value": 1), X_ABS_Y, "needs one element"},
        {X_WITH("dims": [2], "dims": [2]), X_ABS_Y, "duplicate key \"dims\""},
        {X_WITH("dims": [2], "uid": 9223372036854775808), X_ABS_Y, "overflow a signed 64-bit integer"},
        {X_WITH("dims": [2, 4], "strides": [5, 1], "data_type": "int4"), X_ABS_Y, "packed without gaps"},
        {X_WITH("dims": ["n", 4], "data_type": "fp4_e2m1"), X_ABS_Y, "no dim can be symbolic"},
        {X_WITH("dims": ["n - 2"]), X_ABS_Y, "negative"},
        {X_WITH("dims": [2], "ragged_offset": "x"), X_ABS_Y, "only attention takes ragged tensors"},
        {X_WITH("dims": [2], "reordering_type": "F8_128x4"), X_ABS_Y, "only 8-bit block scales"},
        {X_WITH("uid": 3), X_ABS_Y, "it is an input and needs \"dims\""},
        {X_WITH("dims": [2], "virtual": true), X_ABS_Y, "virtual tensor \"x\" is never written"},
        {Y_WITH("dims": [2, 4], "strides": [3, 1]), X_ABS_Y, "whose strides overlap"},
        {JSON({"name": "x", "dims": ["n", 2]}, {"name": "y", "dims": ["n", 2], "strides": [1, 8]}), X_ABS_Y, "strides overlap"},
        {Y_WITH("value": 1), X_ABS_Y, "is a constant, so no node can write it"},
        {Y_WITH("virtual": true), X_ABS_Y, "the graph has no output"},
        {JSON({"name": "x", "uid": 5, "dims": [2]}, {"name": "y", "uid": 5.0}), X_ABS_Y, "duplicate uid 5"}};
    expect_refusals(refusals, G_N_ELEMENTS(refusals));
    assert_refused(textf("{\"tensors\": [" XY "], \"nodes\": [" X_ABS_Y "]}"), "has no type");
}

Test(refuse, bad_wiring)
{
    static const Refusal refusals[] = {
        {XY, X_ABS_Y "," X_ABS_Y, "$.nodes[1].out_0: tensor \"y\" is written twice"},
        {XY, JSON({"type": "add", "in_0": "x", "in_1": "y", "out_0": "y"}), "cycle: \"y\" -> \"y\""},
        {XY, JSON({"type": "add", "in_0": "x", "in_1": "y", "out_0": "a"}, {"type": "abs", "in_0": "a", "out_0": "b"},
                  {"type": "abs", "in_0": "b", "out_0": "y"}), "cycle: \"a\" -> \"b\" -> \"y\" -> \"a\""},
        {XY, JSON({"type": "abs", "in_0": "x", "out_0": "hidden"}, {"type": "abs", "in_0": "hiden", "out_0": "y"}),
         "\"hiden\" is never written (did you mean \"hidden\"?)"},
        {XY, JSON({"type": "abs", "in_0_tensor_uid": 4, "out_0": "y"}), "no tensor has uid 4"},
        {XY "," JSON({"name": "x", "dims": [1]}), X_ABS_Y, "several tensors are called \"x\""},
        {XY, JSON({"type": "TopKAttributes", "x": "x", "y": "y"}), "hipDNN's TopKAttributes node is not supported"},
        {XY, JSON({"type": "convolve", "x": "x", "y": "y"}), "unknown node type \"convolve\"; the nearest known one is \"conv\""},
        {XY, JSON({"type": "matmull", "a": "x", "c": "y"}), "the nearest known one is \"matmul\""},
        {XY, JSON({"type": "matmul", "a": "x", "c": "y"}), "needs the input \"b\""},
        {XY, JSON({"type": "matmul", "a": "x", "b": "x"}), "needs the output \"c\""},
        {XY, JSON({"type": "abs", "in_0": "x", "inputs": {"in_0": "y"}, "out_0": "y"}), "disagrees with \"in_0\""},
        {XY, JSON({"type": "abs", "operation": "neg", "in_0": "x", "out_0": "y"}), "disagrees with \"type\""},
        {XY, JSON({"type": "abs", "inputs": ["x"], "out_0": "y"}), "need an object with a key for each role"}};
    expect_refusals(refusals, G_N_ELEMENTS(refusals));
}

#define IMAGE JSON({"name": "x", "dims": [1, 6, 4, 4]}, {"name": "y"})
#define WITH(name, ...) ", {\"name\": \"" #name "\", \"dims\": [" #__VA_ARGS__ "]}"
#define X_TO_Y(type, ...) "{\"type\": \"" #type "\", \"x\": \"x\", \"y\": \"y\", " #__VA_ARGS__ "}"
#define SDPA(...) "{\"type\": \"sdpa\", \"q\": \"x\", \"k\": \"x\", \"o\": \"y\", \"scale\": 1, " #__VA_ARGS__ "}"

Test(refuse, bad_nodes)
{
    static const Refusal refusals[] = {
        {XY, JSON({"type": "add", "in_0": "x", "out_0": "y"}), "add takes 2 operands, so it needs \"in_1\""},
        {XY, JSON({"type": "abs", "in_0": "x", "in_1": "x", "out_0": "y"}), "cannot have \"in_1\""},
        {XY WITH(b, 3), JSON({"type": "add", "in_0": "x", "in_1": "b", "out_0": "y"}), "in_1 \"b\" is [3]; need dims that broadcast to [2, 4]"},
        {XY, JSON({"type": "add", "compute_data_type": "int32", "in_0": "x", "in_1": 0.5, "out_0": "y"}), "must be a whole number"},
        {XY, JSON({"type": "gen_index", "axis": 2, "in_0": "x", "out_0": "y"}), "found axis 2; need 0 to 1"},
        {XY, JSON({"type": "reduction", "mode": "not_set", "in": "x", "out": "y"}), "need one of add, mul"},
        {Y_WITH("dims": [2, 4]), JSON({"type": "reduction", "mode": "add", "in": "x", "out": "y"}), "the dims to reduce must be 1"},
        {XY, JSON({"type": "matmul", "a": "x", "b": "x", "c": "y"}), "b \"x\" is [2, 4]; need 4 rows"},
        {X_WITH("dims": [4, 2, 2]) WITH(b, 6, 2, 2), JSON({"type": "matmul", "a": "x", "b": "b", "c": "y"}), "one size must divide the other"},
        {IMAGE WITH(w, 8, 4, 1, 1), X_TO_Y(conv, "w": "w"), "it has 4 channels; need a divisor of the 6 in \"x\""},
        {IMAGE WITH(w, 3, 3, 1, 1), X_TO_Y(conv, "w": "w"), "a multiple of the 2 groups"},
        {IMAGE WITH(w, 8, 6, 3, 3), X_TO_Y(conv, "w": "w", "dilation": 2), "it covers 5, and the padded input only 4"},
        {IMAGE WITH(w, 8, 6, 3, 3), X_TO_Y(conv, "w": "w", "stride": [1]), "$.nodes[0].stride: found 1 entries; need 2"},
        {IMAGE WITH(w, 8, 6, 3, 3), X_TO_Y(conv, "w": "w", "stride": [1, 0]), "$.nodes[0].stride[1]: found 0; need at least 1"},
        {X_WITH("dims": [1, 6, "n"]) WITH(w, 8, 6, 3), X_TO_Y(conv, "w": "w"), "it covers 3"},
        {IMAGE WITH(s, 6), X_TO_Y(batchnorm, "scale": "s", "bias": "s"), "need [1, 6, 1, 1]"},
        {IMAGE WITH(s, 1, 6, 1, 1), X_TO_Y(batchnorm, "scale": "s", "bias": "s", "momentum": 0.1), "without \"prev_running_mean\""},
        {IMAGE WITH(s, 1, 6, 1, 1), X_TO_Y(batchnorm, "scale": "s", "bias": "s", "peer_stats_tensor_uid": [1]), "across devices"},
        {IMAGE WITH(s, 1, 6, 1, 1), X_TO_Y(rmsnorm, "scale": "s"), "need [1, 1, 1, 4]"},
        {XY WITH(s, 4), X_TO_Y(layernorm, "scale": "s", "bias": "s", "epsilon": "s"), "need one element"},
        {IMAGE, X_TO_Y(resample, "mode": "maxpool", "window": 5), "shorter than the window"},
        {IMAGE, X_TO_Y(resample, "mode": "maxpool", "window": [1.5, 2]), "[numerator, denominator]"},
        {IMAGE, X_TO_Y(resample, "mode": "bilinear", "window": 3, "stride": 1), "needs a window of 2"},
        {IMAGE, X_TO_Y(resample, "mode": "avgpool_include_padding", "window": 2, "index": "i"), "only maxpool has an index"},
        {XY, X_TO_Y(quantize, "scale": "s", "block_size": 3), "need a divisor of 4"},
        {XY WITH(s, 2, 1), X_TO_Y(dequantize, "scale": "s", "block_size": [3]), "need [2, 2]"},
        {XY, X_TO_Y(gather, "indices": "x"), "need an integer type"},
        {XY WITH(f, 3), X_TO_Y(rope, "freqs": "f", "rope_dim": 3), "need an even number up to 4"},
        {XY, X_TO_Y(reshape, "dim": [3, 3]), "its 8 elements cannot fill [3, 3]"},
        {XY, X_TO_Y(transpose, "permutation": [1, 1]), "need each of 0 to 1 once"},
        {XY, X_TO_Y(slice, "slices": [null, [2, 5]]), "dim 1 is sliced from 2 to 5"},
        {X_WITH("dims": ["n"]), X_TO_Y(slice, "slices": [[2, null]]), "sliced from 2 to n"},
        {X_WITH("dims": ["n"]), X_TO_Y(slice, "slices": [[0, 2]]), "need a part of 0 to n at every size"},
        {XY, JSON({"type": "custom", "id": "f", "inputs": ["x"], "outputs": ["y"]}), "must declare them"},
        {XY, JSON({"type": "contraction", "equation": "ij,jk->ik", "a": "x", "b": "x", "d": "y"}), "dim 0 is \"j\", which is 4 elsewhere"},
        {XY, JSON({"type": "contraction", "equation": "...j->j", "a": "x", "d": "y"}), "cannot read \"...j->j\""},
        {XY, JSON({"type": "contraction", "equation": "ij,ij->k", "a": "x", "b": "x", "d": "y"}), "in no operand"},
        {IMAGE WITH(v, 1, 4, 4, 4), SDPA("v": "v"), "its heads must divide the 6 of q"},
        {IMAGE, SDPA("v": "x", "attn_scale_value": 2), "keep one"},
        {IMAGE, SDPA("v": "x", "left_bound": 0), "the bound counts the diagonal"},
        {IMAGE, SDPA("v": "x", "causal_mask": true, "causal_mask_bottom_right": true), "keep one"},
        {IMAGE, SDPA("v": "x", "padding_mask": true), "needs \"seq_len_q\""},
        {IMAGE, SDPA("v": "x", "dropout_probability": 0.1), "needs \"seed\" and \"offset\""},
        {IMAGE WITH(t, 1, 2), SDPA("v": "x", "page_table_k": "t"), "without \"seq_len_kv\""}};
    expect_refusals(refusals, G_N_ELEMENTS(refusals));
}

Test(refuse, several_faults_in_one_run_but_not_what_follows_from_them)
{
    Reading reading = read_json(graph_of(
        JSON({"name": "x", "dims": [2, 4]}, {"name": "z", "dims": [-1]}, {"name": "y"}),
        JSON({"type": "matmul", "a": "x", "b": "x", "c": "c"}, {"type": "add", "in_0": "c", "in_1": "z", "out_0": "y"},
             {"type": "transpose", "x": "x", "y": "t"}, {"type": "sofmax"})));
    cr_expect_eq(reading.errors, 4, "%s", reading.messages);
    assert_holds(reading.messages, "g.json:2:45: error: $.nodes[0].b: ");
}

Test(refuse, names_cannot_drive_the_terminal)
{
    Reading reading = read_json(graph_of("{\"name\": \"y\", \"\\u001b[2J\": 1}",
                                         "{\"type\": \"abs\", \"in_0\": \"a\\n\\u001b]0;\\u202e\", \"out_0\": \"y\"}"));
    assert_holds(reading.messages, "$.tensors[0].\\u001b[2J: unknown key");
    assert_holds(reading.messages, "\"a\\u000a\\u001b]0;\\u202e\" is never written");
    cr_expect_null(strchr(reading.messages, '\033'));
}
