#include "support/runner.h"

#include "reference/compare.h"
#include "reference/evaluate.h"
#include "reference/inputs.h"
#include "tensors/file.h"

Runner *runner_new(const char *text, CompileOptions options, Placement placement, bool watch_lds,
                   Diag *diag)
{
    g_autoptr(Runner) runner = g_new0(Runner, 1);
    options.target_count = 1;
    options.targets[0] = placement.target;
    ExecuteOptions execute = {.watch_lds = watch_lds};
    if (!(runner->compiled = pipeline_compile(text, strlen(text), &options, diag)) ||
        !(runner->model = model_read(runner->compiled->model, "model", diag)) ||
        !(runner->executor = executor_open(runner->model, placement, &execute, diag)))
        return NULL;
    return g_steal_pointer(&runner);
}

void runner_free(Runner *runner)
{
    if (runner) {
        g_clear_pointer(&runner->executor, executor_free);
        g_clear_pointer(&runner->model, model_free);
        g_clear_pointer(&runner->compiled, compiled_free);
        g_free(runner);
    }
}

static bool report_verdict(const Verdict *verdict, Diag *diag)
{
    g_autoptr(GString) line = g_string_new(NULL);
    verdict_print(line, verdict);
    return verdict->passed || diag_fail(diag, STATUS_BAD_INPUT, "%s", g_strchomp(line->str));
}

bool agrees_with_reference(const Graph *graph, const TensorSet *set, const PlanOptions *options,
                           Diag *diag)
{
    const unsigned allowances =
        (options->allow_narrowing ? MAY_NARROW : 0) | (options->allow_tf32 ? MAY_USE_TF32 : 0);
    g_autoptr(GArray) verdicts = compare_with_reference(graph, set, allowances, diag);
    bool passed = verdicts != NULL;
    for (guint i = 0; verdicts && i < verdicts->len; i++)
        passed &= report_verdict(&g_array_index(verdicts, Verdict, i), diag);
    return passed;
}

bool verify_text(const char *text, CompileOptions options, Placement placement,
                 const int64_t *symbols, uint64_t seed, Diag *diag)
{
    g_autoptr(Graph) graph = graph_read(text, strlen(text), &options.read, diag);
    g_autoptr(Runner) runner = graph ? runner_new(text, options, placement, false, diag) : NULL;
    if (!runner)
        return false;
    g_autoptr(TensorSet) set = tensor_set_of_graph(graph, symbols);
    return inputs_generate(graph, set, seed, INPUTS_CONSISTENT, diag) &&
           executor_run(runner->executor, set, diag) &&
           agrees_with_reference(graph, set, &options.plan, diag);
}

/* The reference has to do far better than a kernel: the expected values are floats, if not doubles.
 */
static DataType reference_type(DataType declared)
{
    return declared == TYPE_F16 || declared == TYPE_BF16 ? TYPE_F32 : declared;
}

static bool matches_expected(const Graph *graph, const TensorSet *set, const GPtrArray *reference,
                             const TensorFile *file, Diag *diag)
{
    bool passed = true;
    int compared = 0;
    for (int t = 0; t < graph->tensor_count; t++) {
        const Tensor *tensor = graph->tensors[t];
        if (!tensor_is_output(tensor))
            continue;
        HostTensor got = *tensor_set_find(set, tensor->uid);
        if (reference) {
            HostTensor view = array_view(reference->pdata[t]);
            got.type = view.type, got.data = view.data;
        }
        const HostTensor *expected = tensor_file_find(file, tensor->uid, NULL);
        if (!expected || host_count(expected) != host_count(&got))
            return diag_fail(diag, STATUS_BAD_INPUT, "%s does not fit the graph", file->path);
        Verdict verdict = compare_tensors(&got, expected,
                                          reference ? reference_type(tensor->type) : tensor->type);
        passed &= report_verdict(&verdict, diag);
        compared++;
    }
    return passed && (compared == file->count ||
                      diag_fail(diag, STATUS_BAD_INPUT, "%s has more outputs", file->path));
}

static TensorFile *open_in(const char *folder, const char *name, Diag *diag)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return tensor_file_open(path, diag);
}

bool case_passes(const char *folder, const Placement *placement, bool watch_lds, Diag *diag)
{
    g_autofree char *path = g_build_filename(folder, "graph.json", NULL), *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return diag_fail(diag, STATUS_BAD_INPUT, "cannot read %s", path);
    CompileOptions options = {.read.cudnn_sdpa = true};
    g_autoptr(Graph) graph = graph_read(text, strlen(text), &options.read, diag);
    g_autoptr(TensorFile) inputs = open_in(folder, "inputs.safetensors", diag);
    g_autoptr(TensorFile) expected = open_in(folder, "expected.safetensors", diag);
    if (!graph || !inputs || !expected)
        return false;
    g_autoptr(TensorSet) set = tensor_set_of_graph(graph, NULL);
    if (!tensor_set_read(set, inputs, diag) || !tensor_set_complete(set, diag))
        return false;
    if (!placement) {
        /* The cases' expected values are not rounded between nodes. */
        g_autoptr(GPtrArray) reference =
            evaluate_graph(graph, set, &(EvaluateOptions){.wide = true}, diag);
        return reference && matches_expected(graph, set, reference, expected, diag);
    }
    g_autoptr(Runner) runner = runner_new(text, options, *placement, watch_lds, diag);
    return runner && executor_run(runner->executor, set, diag) &&
           matches_expected(graph, set, NULL, expected, diag);
}
