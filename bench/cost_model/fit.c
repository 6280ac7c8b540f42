/* Runs the products' cost model on rows from standard input, and can fit a chip's constants to
 * them.
 *
 *     cost-model ARCH [--fit] < ROWS
 *
 * A row is `M N K BATCH TYPE LAYOUTS MICROSECONDS [SCHEDULE]`. LAYOUTS has an n (row-major) or a t
 * for each operand. The fit uses the rows whose time is not 0. For each row it prints the estimate
 * and the schedule that was chosen, or `refused`; and before them the constants, if it fitted them.
 */
#include "import/read.h"
#include "kernels/contract/tiles.h"
#include "kernels/select.h"
#include "lower/lower.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    const Fusion *fusion;
    const Group *group;
    const Product *product;
    const Schedule *schedule;
    double microseconds;
} Row;

/* What is fitted: the chip's constants, and the time that any launch takes besides. */
static ChipFamily family;
static double launch_microseconds = 3;
static const struct {
    const char *name;
    double *value;
} constants[] = {{"matrix_share", &family.costs.matrix_share},
                 {"memory_share", &family.costs.memory_share},
                 {"lds_rate", &family.costs.lds_rate},
                 {"cache_rate", &family.costs.cache_rate},
                 {"latency", &family.costs.latency},
                 {"barrier", &family.costs.barrier},
                 {"epilogue", &family.costs.epilogue},
                 {"merge", &family.costs.merge},
                 {"launch", &launch_microseconds}};
enum { CONSTANTS = G_N_ELEMENTS(constants), SHAPE_WORDS = 6 };

/* An operand, and for MXFP4 its scales and the node that applies them. */
static void add_operand(GString *tensors, GString *nodes, char **words, bool is_left)
{
    const char *name = is_left ? "a" : "b", *type = words[4];
    const bool is_scaled = g_str_equal(type, "mxfp4");
    for (int scales = 0; scales <= is_scaled; scales++) {
        g_autofree char *k = g_strdup_printf(
            "%" G_GINT64_FORMAT, g_ascii_strtoll(words[2], NULL, 10) / (scales ? 32 : 1));
        g_string_append_printf(tensors,
                               "{\"name\": \"%s%s\", \"dims\": [%s, %s, %s], \"data_type\": "
                               "\"%s\", \"layout\": \"%s_major\"},",
                               name,
                               !is_scaled ? ""
                               : scales   ? "_scales"
                                          : "_codes",
                               words[3], is_left ? words[0] : k, is_left ? k : words[1],
                               !is_scaled ? type
                               : scales   ? "fp8_e8m0"
                                          : "fp4_e2m1",
                               words[5][!is_left] == 't' ? "column" : "row");
    }
    if (is_scaled)
        g_string_append_printf(nodes,
                               "{\"type\": \"dequantize\", \"x\": \"%s_codes\", \"scale\": "
                               "\"%s_scales\", \"y\": \"%s\", \"block_size\": [32%s]},",
                               name, name, name, is_left ? "" : ", 1");
}

/* Leaves the product NULL if the graph is refused, or has none. */
static Row plan_row(Arena *arena, const Target *target, char **words)
{
    static const PlanOptions options;
    g_autoptr(GString) tensors = g_string_new(""), nodes = g_string_new("");
    add_operand(tensors, nodes, words, true);
    add_operand(tensors, nodes, words, false);
    const char *text = arena_printf(
        arena,
        "{\"io_data_type\": \"bfloat16\", \"tensors\": [%s {\"name\": \"c\"}], "
        "\"nodes\": [%s {\"type\": \"matmul\", \"a\": \"a\", \"b\": \"b\", \"c\": \"c\"}]}",
        tensors->str, nodes->str);
    Diag *diag = ARENA_COPY(arena, Diag, &(Diag){.log = arena_text(arena)}, 1);
    const Graph *graph = graph_read(text, strlen(text), NULL, diag);
    Row row = {.fusion = graph ? fuse(select_ir(lower_graph(arena, graph, &options, NULL, diag),
                                                target, false))
                               : NULL};
    for (guint i = 0; row.fusion && i < row.fusion->groups->len; i++) {
        const Group *group = g_ptr_array_index(row.fusion->groups, i);
        if (group->family != FAMILY_CONTRACT)
            continue;
        const Product product = product_of(row.fusion, group, 0);
        row.group = group;
        row.product = ARENA_COPY(arena, Product, &product, 1);
    }
    return row;
}

static GArray *read_rows(Arena *arena, const Target *target, char **lines)
{
    GArray *rows = arena_array(arena, sizeof(Row));
    GHashTable *planned = arena_table(arena, g_str_hash, g_str_equal);
    for (; *lines && **lines; lines++) {
        g_auto(GStrv) words = g_strsplit(*lines, " ", SHAPE_WORDS + 2);
        if (g_strv_length(words) <= SHAPE_WORDS || strlen(words[5]) != 2)
            return NULL;
        char *shape = arena_printf(arena, "%s %s %s %s %s %s", words[0], words[1], words[2],
                                   words[3], words[4], words[5]);
        if (!g_hash_table_contains(planned, shape)) {
            const Row first = plan_row(arena, target, words);
            g_hash_table_insert(planned, shape, ARENA_COPY(arena, Row, &first, 1));
        }
        Row row = *(const Row *)g_hash_table_lookup(planned, shape);
        row.microseconds = g_ascii_strtod(words[SHAPE_WORDS], NULL);
        row.schedule =
            words[SHAPE_WORDS + 1] ? schedule_parse(arena, words[SHAPE_WORDS + 1], NULL) : NULL;
        g_array_append_val(rows, row);
    }
    return rows;
}

/* 0 if the schedule is refused. */
static double estimate(const Row *row, bool prints)
{
    g_autoptr(Arena) arena = arena_new();
    Choices choices = choices_of_rules(row->product ? row->fusion->ir : NULL, arena);
    choices.forced = row->schedule;
    const Task task = {row->fusion, row->group, row->product, .choices = &choices};
    const Tiles *tiles =
        row->product ? implementation_schedule(implementation_choose(implementations, &task), &task)
                     : NULL;
    if (prints && tiles)
        printf("%.3f %s\n", launch_microseconds + tiles->microseconds, choices_text(&choices));
    else if (prints)
        puts("refused");
    return tiles ? launch_microseconds + tiles->microseconds : 0;
}

/* The mean error of the logarithms. A constant that the rows say little about stays near its first
 * value. */
static double loss(const GArray *rows, const double *first)
{
    const double pull = 0.004;
    double total = 0, count = 0, drift = 0;
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = &g_array_index(rows, Row, i);
        const double estimated = row->microseconds > 0 ? estimate(row, false) : 0;
        total += estimated > 0 ? fabs(log(estimated / row->microseconds)) : 0;
        count += estimated > 0;
    }
    for (int i = 0; i < CONSTANTS; i++)
        drift += pow(log(*constants[i].value / first[i]), 2);
    return family.costs.matrix_share > 1 || family.costs.memory_share > 1
               ? INFINITY
               : total / count + pull * drift;
}

/* Moves one constant at a time for as long as that helps, by ever smaller factors. */
static void fit(const GArray *rows)
{
    static const double factors[] = {1.3, 1.12, 1.12, 1.04, 1.04};
    double first[CONSTANTS];
    for (int i = 0; i < CONSTANTS; i++)
        first[i] = *constants[i].value;
    double best = loss(rows, first);
    for (size_t n = 0; n < G_N_ELEMENTS(factors) * CONSTANTS * 2; n++) {
        double *value = constants[n / 2 % CONSTANTS].value;
        for (bool helps = true; helps;) {
            const double before = *value;
            *value *= pow(factors[n / 2 / CONSTANTS], n % 2 ? 1 : -1);
            const double tried = loss(rows, first);
            helps = tried < best;
            *value = helps ? *value : before;
            best = fmin(best, tried);
        }
    }
    for (int i = 0; i < CONSTANTS; i++)
        printf("%s=%.3g%c", constants[i].name, *constants[i].value, i + 1 < CONSTANTS ? ' ' : '\n');
}

int main(int argc, char **argv)
{
    const bool fits = argc == 3 && g_str_equal(argv[2], "--fit");
    const Target *known = argc == 2 || fits ? target_find(argv[1]) : NULL;
    g_autofree char *text = NULL;
    g_autoptr(Arena) arena = arena_new();
    const GArray *rows = NULL;
    if (known && g_file_get_contents("/dev/stdin", &text, NULL, NULL)) {
        g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
        Target *target = ARENA_COPY(arena, Target, known, 1);
        family = *known->family;
        family.features &= ~(unsigned)FEATURE_TMA; /* Hopper's own main loop has another model */
        target->family = &family;
        rows = read_rows(arena, target, lines);
    }
    if (!rows) {
        (void)fputs("usage: cost-model ARCH [--fit] < ROWS; see bench/cost_model/fit.c\n", stderr);
        return 2;
    }
    if (fits)
        fit(rows);
    for (guint i = 0; i < rows->len; i++)
        estimate(&g_array_index(rows, Row, i), true);
    return 0;
}
