/* The keys in users' tuning files must go on naming the same kernels. */
#include "model/tuning.h"
#include "plan/pipeline.h"
#include "support/trial.h"

#include <string.h>

#define SAMPLES SOURCE_DIR "/tests/samples/tuning/"

static const char *const sample_graphs[] = {"families", "buckets", "folded"};
static const char *const sample_archs[] = {"gfx942", "sm_90"};

/* A stem's copy and its product. The stem loop does the work of both, so neither kernel exists. */
static const char *const replaced[] = {
    "map conv in float: half[8,4,224,230]:[150528,1,672,3]:align=2:padded -> "
    "half[8,4,224,230]:[206080,1,920,4]",
    "contract conv in float: half[8,112,112,7,28]:[206080,1840,8,920,1]:padded "
    "half[64,7,28]:[224,32,1] -> half[8,64,112,112]:[802816,1,7168,64]"};

/* `tuning` is a sample's name, or NULL. */
static Compiled *plan_sample(const char *name, const char *arch, const char *tuning)
{
    g_autofree char *text = NULL;
    size_t size;
    cr_assert(g_file_get_contents(textf(SAMPLES "%s.json", name), &text, &size, NULL));
    const char *weights = textf(SAMPLES "%s.safetensors", name);
    CompileOptions options = {.weights = g_file_test(weights, G_FILE_TEST_EXISTS)
                                             ? (const char *[]){weights, NULL}
                                             : NULL,
                              .tuning = tuning ? textf(SAMPLES "%s.json", tuning) : NULL,
                              .plan_only = true,
                              .target_count = 1,
                              .targets = {target_find(arch)}};
    g_autoptr(GString) log = g_string_new("");
    Compiled *compiled = pipeline_compile(text, size, &options, &(Diag){.log = log});
    cr_assert(compiled && !log->len, "%s", log->str);
    return compiled;
}

/* Goes by the last parameter, since a kernel need not have the earlier ones on every chip. */
static bool follows(const Launch *launch, const Schedule *schedule)
{
    const Setting *last = &schedule->settings[schedule->count - 1];
    const Setting *made = schedule_find(&launch->settings, last->name);
    return launch->tuned && made && made->value == last->value;
}

/* The two samples give each kernel the same schedule, so format 2's says what to expect. */
static void check_sample(const char *sample, const char *arch)
{
    g_autoptr(Arena) arena = arena_new();
    const Tuning *expected = tuning_read(arena, SAMPLES "format2.json", &(Diag){0});
    GHashTable *entries = tuning_for(expected, target_find(arch));
    GHashTable *unused = tuning_for(expected, target_find(arch));
    cr_assert_gt(g_hash_table_size(unused), 30);
    for (size_t g = 0; g < G_N_ELEMENTS(sample_graphs); g++) {
        g_autoptr(Compiled) compiled = plan_sample(sample_graphs[g], arch, sample);
        for (int l = 0; l < compiled->plans[0]->launch_count; l++) {
            const Launch *launch = compiled->plans[0]->launches[l];
            const Schedule *wanted = g_hash_table_lookup(entries, launch->tuning_key);
            if (wanted && follows(launch, wanted))
                g_hash_table_remove(unused, launch->tuning_key);
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(replaced); i++)
        cr_assert(g_hash_table_remove(unused, replaced[i]), "%s", replaced[i]);
    g_autofree char **keys = (char **)g_hash_table_get_keys_as_array(unused, NULL);
    g_autofree char *list = g_strjoinv("\n", keys);
    cr_expect_null(keys[0], "%s.json no longer applies to these, on %s:\n%s", sample, arch, list);
}

Test(tuning_keys, every_entry_of_format_1_applies)
{
    for (size_t a = 0; a < G_N_ELEMENTS(sample_archs); a++)
        check_sample("format1", sample_archs[a]);
}

Test(tuning_keys, every_entry_of_format_2_applies)
{
    for (size_t a = 0; a < G_N_ELEMENTS(sample_archs); a++)
        check_sample("format2", sample_archs[a]);
}

/* clang-format off */
static const char *key_of(const char *tensors, const char *nodes)
{
    g_autoptr(Trial) t = trial_new(textf(
        JSON({"io_data_type": "half", "tensors": [%s, {"name": "y"}], "nodes": [%s]}),
        tensors, nodes));
    return textf("%s", t->plan->launches[t->plan->launch_count - 1]->tuning_key);
}

Test(tuning_keys, a_key_describes_the_kernel_and_holds_no_name)
{
    const char *key = key_of(
        JSON({"name": "x", "dims": [64, 512]}, {"name": "w", "dims": [512, 256]},
             {"name": "bias", "dims": [256]}),
        JSON({"type": "matmul", "name": "mine", "a": "x", "b": "w", "c": "c"},
             {"type": "add", "in_0": "c", "in_1": "bias", "out_0": "y"}));
    cr_assert_str_eq(key, "contract matmul+add in float: half[64,512] half[256,512]:[1,256] "
                          "half[1,256] -> half[64,256]");
}

/* Within each group, the nodes' types and the tensors' shapes are the same. */
Test(tuning_keys, kernels_that_want_other_schedules_have_other_keys)
{
    static const char square[] = JSON({"name": "x", "dims": [256, 256] %s},
                                      {"name": "w", "dims": [256, 256]});
    static const char image[] = JSON({"name": "x", "dims": [2, 64, 16, 16], "layout": "nhwc"},
                                     {"name": "w", "dims": [64, 64, 3, 3], "layout": "nhwc"});
    static const char heads[] = JSON({"name": "x", "dims": [1, 2, 256, 64]});
    static const char product[] = JSON({"type": "matmul", "a": "x", "b": "w", "c": "y"});
    static const char transposed[] =
        JSON({"type": "transpose", "x": "%s", "y": "t", "permutation": [1, 0]},
             {"type": "matmul", "a": "%s", "b": "%s", "c": "y"});
    static const char conv[] =
        JSON({"type": "conv", "x": "x", "w": "w", "y": "y", "padding": %d, "dilation": %d});
    static const char sum[] = JSON({"type": "reduction", "in": "x", "out": "y", "mode": "add", "axes": [%d]});
    static const char sdpa[] = JSON({"type": "sdpa", "q": "x", "k": "x", "v": "x", "o": "y",
                                     "attn_scale_value": 1, "causal_mask": %s});
    const char *plain = textf(square, ""), *alone = JSON({"name": "x", "dims": [256, 256]});
    const char *keys[] = {
        key_of(plain, product),
        key_of(textf(square, ", \"strides\": [264, 1]"), product),
        key_of(textf(square, ", \"alignment\": 4"), product),

        key_of(plain, textf(transposed, "x", "t", "w")),
        key_of(plain, textf(transposed, "w", "x", "t")),

        key_of(image, textf(conv, 1, 1)),
        key_of(image, textf(conv, 2, 2)),

        key_of(alone, textf(sum, 0)),
        key_of(alone, textf(sum, 1)),

        key_of(heads, textf(sdpa, "true")),
        key_of(heads, textf(sdpa, "false")),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        for (size_t j = 0; j < i; j++)
            cr_expect_str_neq(keys[i], keys[j], "%zu and %zu are both %s", j, i, keys[i]);
}

Test(tuning_keys, a_long_key_ends_in_a_digest_of_the_whole)
{
    const char *keys[2];
    for (int k = 0; k < 2; k++) {
        g_autoptr(GString) nodes = g_string_new("");
        for (int i = 0; i < 40; i++)
            g_string_append_printf(nodes, JSON({"type": "tanh", "in_0": "t%d", "out_0": "t%d"},),
                                   i, i + 1);
        g_string_append(nodes, JSON({"type": "abs", "in_0": "t40", "out_0": "y"}));
        keys[k] = key_of(textf(JSON({"name": "t0", "dims": [%d]}), 64 << k), nodes->str);
        cr_assert(g_regex_match_simple("^map tanh_fwd.{150,220} #[0-9a-f]{16}$", keys[k], 0, 0),
                  "%s", keys[k]);
    }
    cr_assert_str_neq(keys[0], keys[1]);
}
/* clang-format on */
