/* The samples come from tests/onnx/make_samples.py, and their results from ONNX Runtime. After
 * changing the table of operators, run
 *
 *     UPDATE_DOCS=1 make test TESTS='onnx/the_manual*' */
#include "import/onnx/onnx.h"
#include "reference/compare.h"
#include "support/reading.h"
#include "tensors/file.h"

static void enter_onnx_samples(void)
{
    enter_scratch();
    shell_ok("cp \"$SOURCE\"/tests/samples/onnx/* .");
}

TestSuite(onnx, .init = enter_onnx_samples, .fini = leave_scratch);

static GString *sample(const char *name)
{
    g_autofree char *bytes = NULL;
    size_t size;
    cr_assert(g_file_get_contents(name, &bytes, &size, NULL), "%s", name);
    return g_string_new_len(bytes, (gssize)size);
}

static Reading read_sample(const char *name, const char *dim)
{
    g_autoptr(GString) bytes = sample(name);
    return read_bytes(bytes->str, bytes->len, &(ReadOptions){.dims = (const char *[]){dim, NULL}});
}

/* Compiles MODEL.onnx, and runs it on NAME.in. */
static void assert_matches_runtime(const char *model, const char *flags, const char *name)
{
    shell_ok(textf("hgc compile %s.onnx %s --arch gfx1100 -o m.hgc\n"
                   "hgc run m.hgc --device sim -i %s.in -o got",
                   model, flags, name));
    Diag diag = {0};
    g_autoptr(TensorFile) got = tensor_file_open("got", &diag);
    g_autoptr(TensorFile) expected = tensor_file_open(textf("%s.out", name), &diag);
    cr_assert(got && expected && got->count == expected->count);
    for (const HostTensor *y = expected->tensors; y < expected->tensors + expected->count; y++) {
        const HostTensor *own = tensor_file_find(got, -1, y->name);
        cr_assert(own && host_count(own) == host_count(y) &&
                      compare_tensors(own, y, y->type).passed,
                  "%s of %s", y->name, name);
    }
}

Test(onnx, a_model_with_a_symbolic_batch_compiles_runs_and_verifies)
{
    shell_fails(1, "add --dim batch=MIN:MAX", "hgc check classifier.onnx");
    assert_matches_runtime("classifier", "--dim batch=1:4", "classifier");
    shell_ok("hgc verify m.hgc --weights classifier.onnx --device sim\n"
             "hgc compile - --dim batch=2 --arch gfx1100 -o fixed.hgc < classifier.onnx\n"
             "hgc verify fixed.hgc --weights classifier.onnx --device sim");
    shell_fails(2, "by itself", "hgc check classifier.onnx --dim batch=batch+1");
}

Test(onnx, functions_branches_and_loops_are_resolved)
{
    assert_matches_runtime("control", "", "control");
}

Test(onnx, four_bit_weights_stay_four_bits)
{
    assert_holds(tensor_text(read_sample("narrow.onnx", NULL).graph, "codes"), "int4 [8, 64]");
    assert_matches_runtime("narrow", "", "narrow");
}

Test(onnx, what_an_exporter_spells_out_gets_the_fused_kernels)
{
    cr_assert_str_eq(node_types(read_sample("encoder.onnx", NULL).graph),
                     "layernorm transpose matmul mul add softmax matmul gelu_fwd");
    assert_matches_runtime("encoder", "", "encoder");
    assert_holds(shell_ok("hgc inspect m.hgc"), "2 kernels");
}

Test(onnx, external_data_is_read_only_from_the_models_folder)
{
    assert_matches_runtime("external", "--dim batch=1:4 --depfile m.d", "classifier");
    assert_holds(shell_ok("cat m.d"), "weights.bin");
    shell_fails(1, "not a pipe", "cat external.onnx | hgc check - --dim batch=1");
    shell_ok("mkdir in; cp external.onnx in");
    shell_fails(1, "cannot read its data from \"in/weights.bin\"",
                "hgc check in/external.onnx --dim batch=1");
    shell_fails(1, "outside the model's folder",
                "ln -s ../weights.bin in; hgc check in/external.onnx --dim batch=1");
    shell_fails(1, "outside the model's folder",
                "cp weights.bin ghts.bin; LC_ALL=C sed 's|weights.bin|../ghts.bin|g' external.onnx "
                "> in/up.onnx\n"
                "hgc check in/up.onnx --dim batch=1");
    /* As in a download cache. */
    shell_ok("ln -s ../external.onnx in/link.onnx; hgc check in/link.onnx --dim batch=1");
    shell_fails(1, "is cut short",
                "truncate -s 900 weights.bin; hgc check external.onnx --dim batch=1");
}

Test(onnx, one_run_lists_all_that_is_unsupported)
{
    const char *messages = read_sample("unsupported.onnx", NULL).messages;
    assert_holds(messages, "--dim n=MIN:MAX");
    assert_holds(messages, "Det (opset 18) is not supported: nodes \"first\", \"second\"");
    assert_holds(messages, "Unique (opset 18) is not supported: node \"later\"");
    assert_holds(messages, "attribute \"slope\" of Relu (opset 18) is not supported: node \"odd\"");
    assert_holds(messages, "com.microsoft.Inverse (opset 1)");

    messages = read_sample("dynamic.onnx", NULL).messages;
    assert_holds(messages,
                 "Reshape node \"fold\": the shape must be known at build time, but depends "
                 "on the values of the input \"shape\"");
    assert_holds(messages, "Add node \"join\": [6] and [3] do not broadcast");
}

Test(onnx, every_truncation_is_refused)
{
    g_autoptr(GString) bytes = sample("control.onnx");
    for (size_t size = 1; size < bytes->len; size++) {
        const Reading reading = read_bytes(bytes->str, size, NULL);
        cr_assert(!reading.graph && reading.status == STATUS_BAD_INPUT, "%zu bytes", size);
    }
    assert_holds(read_bytes(bytes->str, 99, NULL).messages, "cut short or damaged, at byte 2");
}

/* Makes the bytes a field of an outer message. */
static void wrap(GString *bytes, int field)
{
    char header[8] = {(char)(field << 3 | 2)};
    int length = 1;
    for (size_t size = bytes->len; size || length == 1; size >>= 7)
        header[length++] = (char)((size & 0x7f) | (size >> 7 ? 0x80 : 0));
    g_string_prepend_len(bytes, header, length);
}

Test(onnx, endless_nesting_and_unrolling_are_refused_quickly)
{
    enum { NODE = 1, ATTRIBUTE = 5, SUBGRAPH = 6, GRAPH = 7 };
    g_autoptr(GString) bytes = g_string_new("");
    for (int depth = 0; depth < 20000; depth++) {
        wrap(bytes, SUBGRAPH);
        wrap(bytes, ATTRIBUTE);
        wrap(bytes, NODE);
    }
    wrap(bytes, GRAPH);
    g_string_prepend(bytes, "\x08\x08");
    assert_holds(read_bytes(bytes->str, bytes->len, NULL).messages, "deeper than the limit of 100");
    shell_fails(1, "deeper than the limit of 64", "hgc check endless.onnx");
    const Ran ran = shell("hgc check huge.onnx");
    assert_holds(ran.err, "the model is too large");
    cr_assert_lt(ran.seconds, 10);
}

Test(onnx, the_manual_has_the_table_of_operators)
{
    static const char path[] = SOURCE_DIR "/docs/onnx.md";
    g_autoptr(GString) page = sample(path), expected = g_string_new(page->str);
    const char *table = strstr(page->str, "| Operator |");
    onnx_describe_operators(
        g_string_truncate(expected, table ? (size_t)(table - page->str) : page->len));
    if (g_getenv("UPDATE_DOCS"))
        cr_assert(g_file_set_contents(path, expected->str, -1, NULL));
    else
        cr_assert(g_string_equal(page, expected), "the table is stale; see the top of " __FILE__);
}
