/* `hgc inspect` in each of its forms. tests/system/page.sh opens the page in a browser. */
#include "codegen/toolchain/tools.h"
#include "plan/planner.h"
#include "support/reading.h"
#include "support/shell.h"
#include "support/trial.h"

#include <cJSON.h>
#include <string.h>

TestSuite(inspect, .init = enter_samples, .fini = leave_scratch);

#define SCHEMA "\"$SOURCE/schemas/plan.schema.json\""
#define CONV "\"$SOURCE/examples/graphs/conv_bias_relu.json\""

static double number(const cJSON *object, const char *key)
{
    const cJSON *member = cJSON_GetObjectItem(object, key);
    cr_assert(cJSON_IsNumber(member), "no %s", key);
    return member->valuedouble;
}

Test(inspect, gives_a_fused_convolutions_costs_and_main_loop)
{
    const char *table = shell_ok("hgc compile " CONV " --arch gfx942 -o m.hgc; hgc inspect m.hgc");
    const char *const parts[] = {"gfx942: 1 kernel;", "[2, 64, 14, 14]", "half matrix instructions",
                                 "main loop",         " lds read",       "lower bound"};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        assert_holds(table, parts[i]);

    cJSON *plan = cJSON_Parse(shell_ok("hgc inspect m.hgc --json"));
    const cJSON *target = cJSON_GetObjectItem(plan, "targets")->child;
    const cJSON *kernel = cJSON_GetObjectItem(target, "kernels")->child;
    double products = 2.0 * (2 * 14 * 14) * 64 * (64 * 9);
    double bytes = 2.0 * (2 * (2 * 64 * 14 * 14) + 64 * 64 * 9 + 64);
    cr_assert_float_eq(number(kernel, "operations") / products, 1, 0.01);
    cr_assert_eq(number(kernel, "bytes"), bytes);
    cr_assert_float_eq(number(kernel, "lower_bound_us"), bytes / 5.3e6, 1e-9);
    cr_assert_eq(cJSON_GetArraySize(cJSON_GetObjectItem(kernel, "nodes")), 3);
    cr_assert(number(kernel, "vgprs") > 16 && number(kernel, "lds_bytes") > 0 &&
              number(kernel, "scratch_bytes") == 0 && number(kernel, "occupancy") >= 1);
    cr_assert_gt(number(cJSON_GetObjectItem(kernel, "main_loop"), "matrix"), 0);
    cJSON_Delete(plan);
}

Test(inspect, says_why_neighbours_were_not_fused)
{
    shell_ok("hgc compile two.json --arch gfx942 -o m.hgc\n"
             "hgc inspect m.hgc | grep -A1 'not fused' | grep -q '^  rows  *top  *[a-z]* [a-z]'\n"
             "hgc compile hostile.json --arch gfx942 -o m.hgc --no-fuse\n"
             "hgc inspect m.hgc | grep -A1 'not fused' | grep -q -e --no-fuse");
}

Test(inspect, lists_one_kernel_or_all)
{
    shell_ok("hgc compile two.json --arch gfx942,gfx1100 -o m.hgc");
    cr_assert_str_eq(shell_ok("hgc inspect --asm m.hgc | grep -c '^// ===='"), "4\n");
    shell_ok("hgc inspect m.hgc --arch gfx1100 --source 1 > by-number\n"
             "name=$(sed -n 's|^// ==== .*: \\(.*\\) =*|\\1|p' by-number)\n"
             "hgc inspect --source $name m.hgc --arch gfx1100 | cmp - by-number\n"
             "hgc extract m.hgc -o out\n"
             "sed '1,/^.. ====/d' by-number | cmp - out/gfx1100/$name.hip\n"
             "hgc inspect m.hgc --arch gfx1100 --asm=$name | grep -q ^$name:");

    /* The graph's own code of all four kernels comes before any template. */
    cr_assert_str_eq(
        shell_ok(
            "hgc inspect m.hgc --source > all; sed '/^#define/q' all | grep -c '^struct Fused'"),
        "4\n");
    shell_ok("hgc inspect m.hgc --html page\n"
             "grep -m1 -e '^#define' -e '^struct Fused' page | grep -q Fused");
}

Test(inspect, goes_on_without_a_disassembler_but_not_without_graphviz)
{
    shell_ok("hgc compile two.json --arch gfx942 -o m.hgc");
    shell_fails(0, "install llvm-22",
                "HGC_OBJDUMP=absent hgc inspect m.hgc --json | grep -q vgprs");
    shell_fails(3, "install llvm-22", "HGC_OBJDUMP=absent hgc inspect m.hgc --asm");
    shell_fails(3, "install graphviz", "HGC_DOT=absent hgc inspect m.hgc --html m.html");
}

Test(inspect, hostile_names_stay_text)
{
    const char *table =
        shell_ok("hgc compile hostile.json --arch gfx942 -o m.hgc; hgc inspect m.hgc");
    assert_holds(table, "größe 重み\\u001b[2J");
    cr_assert(!strchr(table, '\033') && !strstr(table, "\n#error"));
    assert_holds(shell_ok("hgc inspect m.hgc --json"), "\"*/ #error\"");

    const char *page = shell_ok("hgc inspect m.hgc --html -; test ! -e made");
    assert_holds(page, "&lt;script&gt;");
    cr_assert(!strstr(page, "<script") && !strstr(page, "<img") && !strstr(page, "=\"javascript"));
}

/* A half-precision graph that ends in y. */
static const char *graph_to_y(const char *tensors, const char *nodes)
{
    return graph_of(textf("%s, {\"name\": \"y\"}", tensors), nodes);
}

Test(inspect, draws_many_readers_of_one_weight_quickly)
{
    enum { COUNT = 700 };
    g_autoptr(GString) nodes = g_string_new(NULL);
    for (int i = 1; i <= COUNT; i++)
        g_string_append_printf(
            nodes, "{\"type\": \"matmul\", \"a\": \"h%d\", \"b\": \"w\", \"c\": \"%s\"}%s", i - 1,
            i < COUNT ? textf("h%d", i) : "y", i < COUNT ? "," : "");
    put_file("g.json", graph_to_y("{\"name\": \"h0\", \"dims\": [64, 64]}, "
                                  "{\"name\": \"w\", \"dims\": [64, 64]}",
                                  nodes->str));
    shell_ok("hgc compile g.json --arch gfx942 -o m.hgc");
    shell_ok("ulimit -t 5; hgc inspect m.hgc --html page");
    cr_assert_str_eq(shell_ok("grep -c 'class=\"edge\"' page"), textf("%d\n", 2 * COUNT + 1));
}

static double least_bytes(const char *tensors, const char *nodes)
{
    g_autoptr(Plan) plan = plan_graph(read_clean(graph_to_y(tensors, nodes)), target_find("gfx942"),
                                      &(PlanOptions){0}, &(Diag){0});
    cr_assert_eq(plan->launch_count, 1);
    return plan->launches[0]->bytes;
}

Test(inspect, a_floor_counts_only_the_bytes_that_are_reached)
{
    const char *table = "{\"name\": \"x\", \"dims\": [524288, 1024]}, "
                        "{\"name\": \"i\", \"dims\": [1], \"data_type\": \"int32\"}";
    const char *two_rows = "{\"name\": \"x\", \"dims\": [2, 1024]}, "
                           "{\"name\": \"i\", \"dims\": [8], \"data_type\": \"int32\"}";
    const char *gather =
        "{\"type\": \"gather\", \"x\": \"x\", \"indices\": \"i\", \"y\": \"y\", \"axis\": 0}";
    cr_assert_eq(least_bytes(table, gather), 2 * 2048 + 4);
    cr_assert_eq(least_bytes(two_rows, gather), 10 * 2048 + 32);

    const char *rows =
        "{\"name\": \"x\", \"dims\": [100, 1024]}, {\"name\": \"z\", \"dims\": [8, 1024]}";
    const char *broadcast_one_row =
        "{\"type\": \"slice\", \"x\": \"x\", \"y\": \"row\", \"slices\": [[3, 4], [0, 1024]]}, "
        "{\"type\": \"add\", \"in_0\": \"row\", \"in_1\": \"z\", \"out_0\": \"y\"}";
    cr_assert_eq(least_bytes(rows, broadcast_one_row), 17 * 2048);

    const char *pages = "{\"name\": \"q\", \"dims\": [1, 1, 16, 64]}, "
                        "{\"name\": \"k\", \"dims\": [1000, 1, 16, 64]}, "
                        "{\"name\": \"v\", \"dims\": [1000, 1, 16, 64]}, "
                        "{\"name\": \"t\", \"dims\": [1, 1, 2, 1], \"data_type\": \"int32\"}, "
                        "{\"name\": \"n\", \"dims\": [1, 1, 1, 1], \"data_type\": \"int32\"}";
    const char *attend_to_two_pages =
        "{\"type\": \"sdpa\", \"q\": \"q\", \"k\": \"k\", \"v\": \"v\", \"o\": \"y\", "
        "\"page_table_k\": \"t\", \"page_table_v\": \"t\", \"seq_len_q\": \"n\", "
        "\"seq_len_kv\": \"n\", \"attn_scale_value\": 1}";
    cr_assert_eq(least_bytes(pages, attend_to_two_pages), 6 * 2048 + 12);
}

/* The schema lets later releases add keys, so validation alone would pass one that it lacks. */
static void assert_keys_described(const cJSON *json, const char *schema)
{
    for (const cJSON *item = json->child; item; item = item->next) {
        if (item->string)
            assert_holds(schema, textf("\"%s\"", item->string));
        assert_keys_described(item, schema);
    }
}

Test(inspect, json_follows_its_schema)
{
    g_autoptr(Arena) arena = arena_new();
    bool nvidia = tool_find(&(Tools){.arena = arena}, TOOL_NVRTC);
    shell_ok(
        textf("hgc compile " CONV " --arch gfx942%s -o m.hgc; hgc inspect m.hgc --json > 1.json\n"
              "hgc compile two.json --arch gfx942 -o m.hgc; hgc inspect m.hgc --json > 2.json\n"
              "hgc compile hostile.json --arch gfx942 --strip -o m.hgc; hgc extract m.hgc -o .\n"
              "sed 's/\"uid\":\t\"0\"/\"uid\": 0/' 2.json > wrong.json",
              nvidia ? ",sm_90" : ""));
    cJSON *plans = cJSON_Parse(shell_ok("echo [; cat 1.json; echo ,; cat 2.json; echo ]"));
    assert_keys_described(plans, shell_ok("cat " SCHEMA));
    cJSON_Delete(plans);

    if (!g_file_test("/usr/bin/jsonschema", G_FILE_TEST_IS_EXECUTABLE))
        cr_skip_test("python3-jsonschema is not installed");
    shell_ok("/usr/bin/jsonschema -i 1.json -i 2.json -i plan.json " SCHEMA);
    shell_fails(1, "is not of type 'string'", "/usr/bin/jsonschema -i wrong.json " SCHEMA);
}

static const char *inspected(const char *graph)
{
    return shell_ok(textf("hgc compile %s --arch gfx942 -o m.hgc; hgc inspect m.hgc", graph));
}

Test(inspect, points_out_a_kernel_that_does_far_more_work_than_its_floor)
{
    /* clang-format off */
    put_file("powers.json", JSON({"io_data_type": "half",
        "tensors": [{"name": "x", "dims": [8192, 8192]}, {"name": "y"}],
        "nodes": [{"type": "pow", "in_0": "x", "in_1": "x", "out_0": "t"}, {"type": "pow", "in_0": "t", "in_1": "x", "out_0": "y"}]}));
    put_file("tiny.json", JSON({"io_data_type": "half",
        "tensors": [{"name": "a", "dims": [400000, 5, 5]}, {"name": "b", "dims": [400000, 5, 5]}, {"name": "c"}],
        "nodes": [{"type": "matmul", "a": "a", "b": "b", "c": "c"}]}));
    /* clang-format on */
    assert_holds(inspected("powers.json"), "its instructions alone take an estimated");
    assert_holds(inspected("tiny.json"), "loaded one by one");
    cr_assert_null(strstr(inspected("\"$SOURCE/bench/graphs/main/maxpool.json\""), "hint"));
}
