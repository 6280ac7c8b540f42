/* A report as one HTML page, which loads nothing and runs no script. */
#include "base/embedded.h"
#include "codegen/unit.h"
#include "tools/inspect/figures.h"

void markup(GString *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_markup_vprintf_escaped(format, args);
    va_end(args);
    g_string_append(out, text);
}

/* With `links`, the second column of row k leads to the kernel "links-k". */
static void put_grid(GString *out, Grid grid, const char *links)
{
    unsigned columns = grid_columns(&grid);
    if (grid.cells->len == 0)
        return;
    g_string_append(out, "<div class=\"scroll\"><table>\n");
    for (unsigned c = 0; c < columns && *grid.headings[0]; c++) {
        bool right = grid.headings[c][0] == '>';
        g_string_append(out, c == 0 ? "<tr>" : "");
        g_string_append(out, right ? "<th class=\"number\">" : "<th>");
        markup(out, "%s</th>", grid.headings[c] + right);
    }
    for (unsigned i = 0; i < grid.cells->len; i++) {
        unsigned c = i % columns;
        const char *cell = grid.cells->pdata[i];
        g_string_append(out, c == 0 ? "\n<tr>" : "");
        g_string_append(out, grid.headings[c][0] == '>' ? "<td class=\"number\">" : "<td>");
        if (links && c == 1)
            markup(out, "<a href=\"#%s-%u\">%s</a></td>", links, i / columns, cell);
        else
            markup(out, "%s</td>", cell);
    }
    g_string_append(out, "\n</table></div>\n");
}

static void put_listing(GString *out, const char *title, const char *text, const char *absent)
{
    if (!text) {
        markup(out, "<p class=\"note\">%s</p>\n", absent);
        return;
    }
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    markup(out, "<details><summary>%s</summary><pre>%s</pre></details>\n", title, valid);
}

static void put_source(GString *out, const char *source)
{
    g_autofree char *own = source ? unit_without_templates(source) : NULL;
    if (own)
        put_listing(out, "The graph's own code", own, NULL);
    put_listing(out, "Whole source", source, "No source: the model is stripped.");
}

static void put_kernels(GString *out, const Report *report, const TargetReport *target)
{
    const char *arch = target->plan->target->arch;
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL); /* a code -> its first launch */
    for (int k = 0; k < target->plan->launch_count; k++) {
        const CodeReport *code = target->kernels[k].code;
        markup(out, "<article id=\"%s-%d\"><h4>%d &nbsp;%s</h4>\n", arch, k, k, code->code->name);
        put_grid(out, words_detail_grid(report, &target->kernels[k]), NULL);
        void *first;
        if (g_hash_table_lookup_extended(listed, code, NULL, &first)) {
            markup(out,
                   "<p class=\"note\">Its code is that of <a href=\"#%s-%d\">kernel %d</a>.</p>\n",
                   arch, GPOINTER_TO_INT(first), GPOINTER_TO_INT(first));
        } else {
            g_hash_table_insert(listed, (void *)code, GINT_TO_POINTER(k));
            put_source(out, code->code->source);
            put_listing(out, "Assembly", code->assembly, "No assembly: there was no disassembler.");
        }
        g_string_append(out, "</article>\n");
    }
}

static bool put_target(GString *out, const Report *report, const TargetReport *target, Diag *diag)
{
    const char *arch = target->plan->target->arch;
    markup(out, "<section id=\"%s\"><h2>%s</h2>\n<p>%s</p>\n", arch, arch,
           words_target_summary(report, target));
    g_string_append(out, "<div class=\"figures\"><figure class=\"drawing\"><h3>Graph</h3><div>\n");
    if (!figure_graph(out, report, target, diag))
        return false;
    g_string_append(
        out,
        "</div><figcaption>A blue box is the kernel of that number. A dashed edge was not fused. "
        "A dotted box repeats a tensor from elsewhere."
        "</figcaption></figure>\n<div><figure><h3>Roofline</h3>\n");
    figure_roofline(out, report, target);
    g_string_append(out, "<figcaption>Each dot is a kernel at its bound, not a measurement."
                         "</figcaption></figure>\n<figure><h3>Workspace</h3>\n");
    figure_workspace(out, report, target);
    g_string_append(out, "</figure></div></div>\n<h3>Kernels</h3>\n");
    put_grid(out, words_kernel_grid(report, target), arch);
    markup(out, "<p class=\"note\">%s</p>\n", words_legend);
    put_grid(out, words_boundary_grid(report, target), NULL);
    put_kernels(out, report, target);
    g_string_append(out, "</section>\n");
    return true;
}

bool report_page(GString *out, const Report *report, Diag *diag)
{
    const char *given = report->model->graph->name;
    const char *name = *given ? words_name(report, given) : "graph";
    markup(out,
           "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
           "<meta http-equiv=\"Content-Security-Policy\" "
           "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
           "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
           "<title>%s</title>\n",
           name);
    g_string_append_printf(out, "<style>\n%s</style>\n", embedded_text("inspect/page.css"));
    markup(out, "<nav><b>%s</b>", name);
    for (int t = 0; t < report->target_count; t++) {
        const char *arch = report->targets[t].plan->target->arch;
        markup(out, " <a href=\"#%s\">%s</a>", arch, arch);
    }
    markup(out, "</nav>\n<main>\n<h1>%s</h1>\n<p>%s</p>\n", name, words_model_summary(report));
    put_grid(out, words_tensor_grid(report), NULL);
    put_grid(out, words_symbol_grid(report), NULL);
    put_grid(out, words_requirement_grid(report), NULL);
    for (int t = 0; t < report->target_count; t++)
        if (!put_target(out, report, &report->targets[t], diag))
            return false;
    g_string_append(out, "</main>\n</html>\n");
    return true;
}
