#include "tools/inspect/words.h"

#include <inttypes.h>
#include <string.h>

#define SAY(...) arena_printf(report->arena, __VA_ARGS__)

enum { MOST_NODES_NAMED = 12 };

const char words_legend[] =
    "waves: how many one SIMD can hold. floor: a lower bound on the time, from the chip's peak "
    "rates; not a measurement.";

const char *words_name(const Report *report, const char *name)
{
    g_autoptr(GString) shown = g_string_new(NULL);
    for (; *name; name = g_utf8_next_char(name)) {
        gunichar c = g_utf8_get_char(name);
        if (g_unichar_isprint(c))
            g_string_append_unichar(shown, c);
        else
            g_string_append_printf(shown, "\\u%04x", c);
    }
    return SAY("%s", shown->str);
}

const char *words_nodes(const Report *report, const Launch *launch)
{
    GString *text = arena_text(report->arena);
    for (int n = 0; n < MIN(launch->node_count, MOST_NODES_NAMED); n++)
        g_string_append_printf(text, "%s%s", n ? ", " : "",
                               words_name(report, launch->nodes[n]->name));
    if (launch->node_count > MOST_NODES_NAMED)
        g_string_append_printf(text, " and %d more", launch->node_count - MOST_NODES_NAMED);
    return text->str;
}

const char *words_shape(const Report *report, const Extent *extents, int rank)
{
    g_autoptr(GString) text = g_string_new("[");
    for (int d = 0; d < rank; d++) {
        g_string_append(text, d ? ", " : "");
        extent_print(text, extents[d]);
    }
    return words_name(report, g_string_append_c(text, ']')->str);
}

/* Three significant digits, in the largest unit that keeps the number at 1 or more. */
static const char *scaled(const Report *report, double value, double step, const char *const *units)
{
    for (; value >= 999.5 && units[1]; units++)
        value /= step;
    return SAY("%.3g%s", value, *units);
}

const char *words_bytes(const Report *report, double bytes)
{
    return scaled(report, bytes, 1024,
                  (const char *[]){" B", " KiB", " MiB", " GiB", " TiB", NULL});
}

const char *words_count(const Report *report, double count)
{
    return scaled(report, count, 1000, (const char *[]){"", " k", " M", " G", " T", " P", NULL});
}

const char *words_time(const Report *report, double microseconds)
{
    return scaled(report, microseconds * 1000, 1000,
                  (const char *[]){" ns", " us", " ms", " s", NULL});
}

const char *words_size(const Report *report, const Size *bytes)
{
    const char *most = words_bytes(report, (double)bytes->max);
    return bytes->kind == SIZE_CONSTANT ? most : SAY("up to %s", most);
}

static const char *triple(const Report *report, int64_t x, int64_t y, int64_t z)
{
    if (z != 1)
        return SAY("%" PRId64 "x%" PRId64 "x%" PRId64, x, y, z);
    return y != 1 ? SAY("%" PRId64 "x%" PRId64, x, y) : SAY("%" PRId64, x);
}

Grid words_tensor_grid(const Report *report)
{
    static const char *const headings[] = {"tensor", ">uid",    "role",  "type",
                                           "dims",   "strides", ">size", NULL};
    Grid grid = {headings, arena_list(report->arena)};
    const Graph *graph = report->model->graph;
    for (int t = 0; t < graph->tensor_count; t++) {
        const Tensor *tensor = graph->tensors[t];
        if (tensor_is_bound(tensor) && !tensor->updates)
            GRID_ADD(&grid, words_name(report, tensor->name), SAY("%" PRId64, tensor->uid),
                     report_role(report, tensor), type_info[tensor->type].json,
                     words_shape(report, tensor->dims, tensor->rank),
                     words_shape(report, tensor->strides, tensor->rank),
                     words_size(report, tensor_size(report->arena, tensor)));
    }
    return grid;
}

Grid words_requirement_grid(const Report *report)
{
    static const char *const headings[] = {"requires", NULL};
    Grid grid = {headings, arena_list(report->arena)};
    const Graph *graph = report->model->graph;
    for (int r = 0; r < graph->requirement_count; r++)
        GRID_ADD(&grid, words_name(report, graph->requirements[r].text));
    return grid;
}

Grid words_symbol_grid(const Report *report)
{
    static const char *const headings[] = {"dimension", ">min", ">max", ">typical", NULL};
    Grid grid = {headings, arena_list(report->arena)};
    const Graph *graph = report->model->graph;
    for (int s = 0; s < graph->symbol_count; s++) {
        const Symbol *symbol = &graph->symbols[s];
        GRID_ADD(&grid, words_name(report, symbol->name), SAY("%" PRId64, symbol->min),
                 SAY("%" PRId64, symbol->max), SAY("%" PRId64, symbol->typical));
    }
    return grid;
}

Grid words_kernel_grid(const Report *report, const TargetReport *target)
{
    static const char *const headings[] = {">#",     "kernel",   ">grid",  ">block",      ">vgprs",
                                           ">LDS",   ">scratch", ">waves", ">operations", ">bytes",
                                           ">floor", "bound by", NULL};
    Grid grid = {headings, arena_list(report->arena)};
    for (int k = 0; k < target->plan->launch_count; k++) {
        const KernelReport *kernel = &target->kernels[k];
        const Launch *launch = kernel->launch;
        const Resources *resources = &kernel->code->resources;
        const Size *const *groups = launch->grid;
        GRID_ADD(&grid, SAY("%d", k), launch->code->name,
                 kernel->is_typical
                     ? triple(report, groups[0]->typical, groups[1]->typical, groups[2]->typical)
                     : "-",
                 triple(report, launch->block[0], launch->block[1], launch->block[2]),
                 SAY("%d", resources->vgprs), words_bytes(report, kernel->lds_bytes),
                 words_bytes(report, resources->scratch_bytes), SAY("%g", kernel->occupancy),
                 words_count(report, launch->operations), words_bytes(report, launch->bytes),
                 words_time(report, kernel->floor_us), report_limit(kernel));
    }
    return grid;
}

static const char *mix_words(const Report *report, const Mix *mix)
{
    GString *text = arena_text(report->arena);
    for (int kind = 0; kind < MIX_COUNT; kind++)
        if (mix->count[kind] > 0)
            g_string_append_printf(text, "%s%d %s", text->len ? ", " : "", mix->count[kind],
                                   mix_names[kind]);
    return g_strdelimit(text->str, "_", ' ');
}

/* NULL if it has more than `*operators` of them, which this counts down. */
static const char *formula_words(const Report *report, const Size *size, int *operators)
{
    static const struct {
        const char *before, *between, *after;
    } forms[] = {[SIZE_ADD] = {"(", " + ", ")"},
                 [SIZE_MUL] = {"", "*", ""},
                 [SIZE_CEIL_DIV] = {"ceil(", "/", ")"},
                 [SIZE_LEAST] = {"min(", ", ", ")"},
                 [SIZE_GREATEST] = {"max(", ", ", ")"}};
    if (size->kind == SIZE_CONSTANT)
        return SAY("%" PRId64, size->value);
    if (size->kind == SIZE_SYMBOL)
        return words_name(report, report->model->graph->symbols[size->value].name);
    if (--*operators < 0)
        return NULL;
    const char *a = formula_words(report, size->a, operators);
    const char *b = formula_words(report, size->b, operators);
    if (b && size->kind == SIZE_CEIL_DIV && size->b->kind == SIZE_MUL)
        b = SAY("(%s)", b);
    return a && b ? SAY("%s%s%s%s%s", forms[size->kind].before, a, forms[size->kind].between, b,
                        forms[size->kind].after)
                  : NULL;
}

static const char *condition_words(const Report *report, const Condition *when)
{
    const char *what = formula_words(report, when->value, &(int){2 * MAX_SYMBOLS});
    if (!what)
        what = "a size that depends on the dimensions";
    if (when->max >= when->value->max)
        return SAY("%s is %" PRId64 " or more", what, when->min);
    if (when->min <= MAX(when->value->min, 0))
        return SAY("%s is %" PRId64 " or less", what, when->max);
    return SAY("%s is %" PRId64 " to %" PRId64, what, when->min, when->max);
}

Grid words_detail_grid(const Report *report, const KernelReport *kernel)
{
    static const char *const headings[] = {"", "", NULL};
    Grid grid = {headings, arena_list(report->arena)};
    const Launch *launch = kernel->launch;
    const char *family = words_name(report, launch->family);
    if (*launch->implementation && !g_str_equal(launch->implementation, launch->family))
        family = SAY("%s (%s)", family, words_name(report, launch->implementation));
    if (launch->matrix_type != TYPE_UNSET)
        family = SAY("%s, %s matrix instructions", family, type_info[launch->matrix_type].json);
    if (launch->schedule && *launch->schedule)
        family = SAY("%s: %s", family, words_name(report, launch->schedule));

    if (launch->node_count > 0)
        GRID_ADD(&grid, "nodes", words_nodes(report, launch));
    GRID_ADD(&grid, "family", family);
    for (int i = 0; i < LAUNCH_CONDITIONS; i++)
        if (launch->when[i].value)
            GRID_ADD(&grid, i && launch->when[0].value ? "and" : "only when",
                     condition_words(report, &launch->when[i]));
    if (kernel->code->main_loop.total > 0)
        GRID_ADD(&grid, "main loop", mix_words(report, &kernel->code->main_loop));
    if (kernel->matrix_use > 0)
        GRID_ADD(&grid, "matrix pipe",
                 SAY("%.0f%% busy in that loop, as an estimate from its code",
                     100 * kernel->matrix_use));
    if (kernel->hint)
        GRID_ADD(&grid, "hint", words_name(report, kernel->hint));
    return grid;
}

Grid words_boundary_grid(const Report *report, const TargetReport *target)
{
    static const char *const headings[] = {"not fused", "with", "because", NULL};
    Grid grid = {headings, arena_list(report->arena)};
    for (int b = 0; b < target->plan->boundary_count; b++) {
        const Boundary *boundary = target->plan->boundaries[b];
        GRID_ADD(&grid, words_name(report, boundary->producer->name),
                 words_name(report, boundary->consumer->name),
                 words_name(report, boundary->reason));
    }
    return grid;
}

static const char *several(const Report *report, int count, const char *noun)
{
    return SAY("%d %s%s", count, noun, count == 1 ? "" : "s");
}

const char *words_model_summary(const Report *report)
{
    const Model *model = report->model;
    const Graph *graph = model->graph;
    GString *text = arena_text(report->arena);
    g_string_printf(text, "%s; %s", several(report, graph->node_count, "node"),
                    words_bytes(report, (double)g_bytes_get_size(model->file)));
    const char *weights = words_bytes(report, (double)model->records->weight_bytes);
    if (model->weights_name)
        g_string_append_printf(text, ", and %s of weights in %s", weights, model->weights_name);
    else if (model->records->weight_bytes)
        g_string_append_printf(text, " with %s of weights", weights);
    g_string_append_printf(text, "%s; built by %s", model->stripped ? ", stripped" : "",
                           model->producer);
    if (model->options && *model->options)
        g_string_append_printf(text, " with %s", model->options);
    return words_name(report, text->str);
}

const char *words_target_summary(const Report *report, const TargetReport *target)
{
    const Plan *plan = target->plan;
    const char *kernels = several(report, plan->launch_count, "kernel");
    if (target->typical_count < plan->launch_count)
        kernels = SAY("%s, of which %d at typical sizes", kernels, target->typical_count);
    return SAY("%s; workspace %s; floor %s on the %s%s%s%s", kernels,
               words_size(report, plan->workspace_bytes), words_time(report, target->floor_us),
               plan->target->product, plan->graph->symbol_count ? " at typical sizes" : "",
               *target->toolchain ? "; " : "", words_name(report, target->toolchain));
}
