#include "tools/cli/command.h"
#include "tools/cli/extracted.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <string.h>

typedef struct {
    Arena *arena;
    GArray *outputs;
    GPtrArray *made; /* the folders that were not there before, outermost first */
} Extraction;

static void add_file(Extraction *extraction, const char *relative, const void *data, size_t size)
{
    Output output = {relative, .bytes = arena_own(extraction->arena, g_bytes_new_static(data, size),
                                                  (GDestroyNotify)g_bytes_unref)};
    g_array_append_val(extraction->outputs, output);
}

static void add_files(Extraction *extraction, const Report *report)
{
    for (int t = 0; t < report->target_count; t++) {
        const Plan *plan = report->targets[t].plan;
        for (int c = 0; c < plan->code_count; c++) {
            const Code *code = plan->codes[c];
            GBytes *object = report->targets[t].codes[c].object;
            add_file(extraction, report_object_path(report, plan->target, code),
                     g_bytes_get_data(object, NULL), g_bytes_get_size(object));
            if (code->source)
                add_file(extraction, report_source_path(report, plan->target, code), code->source,
                         strlen(code->source));
        }
    }
    const Graph *graph = report->model->graph;
    for (int t = 0; t < graph->tensor_count; t++) {
        const Tensor *tensor = graph->tensors[t];
        if (model_stores(report->model, tensor))
            add_file(extraction, report_weights_path(report, tensor), tensor->data,
                     (size_t)tensor_size(report->arena, tensor)->max);
    }
    GString *plan = arena_text(report->arena);
    report_json(plan, &report, 1);
    extracted_record(plan, (const Output *)(void *)extraction->outputs->data,
                     (int)extraction->outputs->len);
    add_file(extraction, EXTRACTED_PLAN, plan->str, plan->len);
}

static bool make_parents(Extraction *extraction, const char *path, Diag *diag)
{
    char *parent = arena_own(extraction->arena, g_path_get_dirname(path), g_free);
    if (g_file_test(parent, G_FILE_TEST_IS_DIR) || strcmp(parent, path) == 0)
        return true;
    if (!make_parents(extraction, parent, diag))
        return false;
    if (g_mkdir(parent, 0777) == 0)
        g_ptr_array_add(extraction->made, parent);
    int cause = errno;
    return g_file_test(parent, G_FILE_TEST_IS_DIR) ||
           diag_fail(diag, STATUS_ENVIRONMENT, "cannot make the folder %s: %s", parent,
                     strerror(cause));
}

void extract_command(Invocation *call)
{
    g_autofree char *folder = NULL;
    const struct poptOption options[] = {
        {"output", 'o', POPT_ARG_STRING, &folder, 0, "Write into this folder", "DIR"}, {0}};
    if (!command_parse(call, options))
        return;
    if (!folder || !*folder) {
        command_misused(call, "extract needs -o, such as -o kernels");
        return;
    }
    const Report *report = command_report(call, command_entry(call, command_model(call)));
    if (!report)
        return;

    g_autoptr(GArray) files = g_array_new(false, false, sizeof(Output));
    Extraction extraction = {call->arena, files, arena_list(call->arena)};
    add_files(&extraction, report);
    Extracted *earlier = extracted_read(call->arena, folder);
    Output *outputs = (Output *)(void *)files->data;
    bool ok = extracted_can_replace(earlier, outputs, (int)files->len, call->diag);
    for (unsigned i = 0; ok && i < files->len; i++) {
        outputs[i].path = arena_printf(call->arena, "%s/%s", folder, outputs[i].path);
        ok = make_parents(&extraction, outputs[i].path, call->diag);
    }
    if (ok && file_write_all(outputs, (int)files->len, call->diag))
        extracted_remove_rest(earlier, call->diag);
    else
        for (unsigned i = extraction.made->len; i > 0; i--)
            g_rmdir(extraction.made->pdata[i - 1]);
}
