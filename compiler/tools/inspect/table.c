/* A report as plain text. */
#include "tools/inspect/words.h"

static void print_target(GString *out, const Report *report, const TargetReport *target)
{
    g_string_append_printf(out, "\n%s: %s\n", target->plan->target->arch,
                           words_target_summary(report, target));
    grid_print(out, words_kernel_grid(report, target), 2);
    for (int k = 0; k < target->plan->launch_count; k++) {
        const KernelReport *kernel = &target->kernels[k];
        g_string_append_printf(out, "\n  %d  %s\n", k, kernel->launch->code->name);
        grid_print(out, words_detail_grid(report, kernel), 5);
    }
    grid_print(out, words_boundary_grid(report, target), 2);
}

static void print_entry(GString *out, const Report *report)
{
    const char *name = report->model->graph->name;
    g_string_append_printf(out, "%s: %s\n", *name ? words_name(report, name) : "graph",
                           words_model_summary(report));
    grid_print(out, words_tensor_grid(report), 2);
    grid_print(out, words_symbol_grid(report), 2);
    grid_print(out, words_requirement_grid(report), 2);
    for (int t = 0; t < report->target_count; t++)
        print_target(out, report, &report->targets[t]);
}

void report_table(GString *out, const Report *const *reports, int count)
{
    for (int i = 0; i < count; i++)
        print_entry(g_string_append(out, i ? "\n" : ""), reports[i]);
    g_string_append_printf(out, "\n%s\n", words_legend);
}
