/* A report as plain text. */
#include "inspect/words.h"

enum { MOST_COLUMNS = 16, WIDEST_PADDED = 48 };

static int display_width(const char *text)
{
    int width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar c = g_utf8_get_char(text);
        width += g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
    }
    return width;
}

static void print_row(GString *out, const Grid *grid, const char *const *cells, const int *widths,
                      int indent)
{
    int gap = indent;
    for (unsigned c = 0; grid->headings[c]; c++) {
        bool right = grid->headings[c][0] == '>';
        const char *cell = cells[c] + (right && cells == grid->headings);
        int room = MAX(widths[c] - display_width(cell), 0);
        g_string_append_printf(out, "%*s%s", gap + (right ? room : 0), "", cell);
        gap = 2 + (right ? 0 : room);
    }
    g_string_append_c(out, '\n');
}

static void print_grid(GString *out, Grid grid, int indent)
{
    unsigned columns = grid_columns(&grid);
    const char *const *cells = (const char *const *)grid.cells->pdata;
    if (grid.cells->len == 0)
        return;
    int widths[MOST_COLUMNS] = {0};
    for (unsigned c = 0; c < columns; c++) {
        widths[c] = display_width(grid.headings[c]) - (grid.headings[c][0] == '>');
        for (unsigned i = c; i < grid.cells->len; i += columns)
            widths[c] = MAX(widths[c], MIN(display_width(cells[i]), WIDEST_PADDED));
    }
    if (*grid.headings[0]) {
        g_string_append_c(out, '\n');
        print_row(out, &grid, grid.headings, widths, indent);
    }
    for (unsigned i = 0; i < grid.cells->len; i += columns)
        print_row(out, &grid, cells + i, widths, indent);
}

static void print_target(GString *out, const Report *report, const TargetReport *target)
{
    g_string_append_printf(out, "\n%s: %s\n", target->plan->target->arch,
                           words_target_summary(report, target));
    print_grid(out, words_kernel_grid(report, target), 2);
    for (int k = 0; k < target->plan->launch_count; k++) {
        const KernelReport *kernel = &target->kernels[k];
        g_string_append_printf(out, "\n  %d  %s\n", k, kernel->launch->code->name);
        print_grid(out, words_detail_grid(report, kernel), 5);
    }
    print_grid(out, words_boundary_grid(report, target), 2);
}

void report_table(GString *out, const Report *report)
{
    const char *name = report->model->graph->name;
    g_string_append_printf(out, "%s: %s\n", *name ? words_name(report, name) : "graph",
                           words_model_summary(report));
    print_grid(out, words_tensor_grid(report), 2);
    print_grid(out, words_symbol_grid(report), 2);
    for (int t = 0; t < report->target_count; t++)
        print_target(out, report, &report->targets[t]);
    g_string_append_printf(out, "\n%s\n", words_legend);
}
