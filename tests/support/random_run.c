/* Building a random graph in several ways, and judging each. */
#include "support/random_graph.h"

#include "plan/planner.h"
#include "reference/evaluate.h"
#include "reference/inputs.h"
#include "reference/random.h"
#include "support/runner.h"
#include "tensors/file.h"
#include "tools/verify/constants.h"
#include "tools/verify/outputs.h"

#include <glib/gstdio.h>

/* Each stream makes one choice about a seed. */
enum { SPECIALS, BAD_INDEX, THIRD_BUILD, NARROWING, SCHEDULES };

static uint64_t choose_for(int seed, int stream, uint64_t count)
{
    return random_bits(random_bits(seed, stream), 0) % count;
}

/* A few, so that most results stay finite. */
static void plant_specials(HostTensor *tensor, int seed)
{
    static const double specials[] = {INFINITY, INFINITY, -INFINITY, -INFINITY, NAN};
    for (uint64_t i = 0; i <= random_bits(seed, 0) % 3; i++)
        host_set(tensor, random_between(seed, i + 1, 0, host_count(tensor) - 1),
                 specials[random_bits(~seed, i) % G_N_ELEMENTS(specials)]);
}

static void plant_bad_index(const Graph *graph, TensorSet *set, int seed)
{
    for (int n = 0; n < graph->node_count; n++) {
        const Node *node = graph->nodes[n];
        if (node->kind != NODE_GATHER)
            continue;
        HostTensor *indices = tensor_set_find(set, node_tensor(node, ROLE_INDICES)->uid);
        int64_t size =
            extent_value(node_tensor(node, ROLE_X)->dims[node->along.axis], set->symbols);
        const int64_t bad[] = {-1, size, INT64_C(1) << 32, INT64_MIN};
        host_set_integer(indices, random_between(seed, n, 0, host_count(indices) - 1),
                         bad[random_bits(seed, n) % G_N_ELEMENTS(bad)]);
        return;
    }
}

TensorSet *random_inputs(const Graph *graph, int seed, Diag *diag)
{
    int64_t sizes[MAX_SYMBOLS] = {0};
    for (int s = 0; s < graph->symbol_count; s++)
        sizes[s] = s ? random_between(seed, s, graph->symbols[s].min, graph->symbols[s].max)
                     : 1 + seed % graph->symbols[0].max;
    g_autoptr(TensorSet) set = tensor_set_of_graph(graph, sizes);
    if (!inputs_generate(graph, set, seed, INPUTS_EXTREME, diag))
        return NULL;
    if (choose_for(seed, SPECIALS, 6) == 0 && type_is_float(set->tensors[0]->type))
        plant_specials(set->tensors[0], seed);
    if (choose_for(seed, BAD_INDEX, 8) == 0)
        plant_bad_index(graph, set, seed);
    return g_steal_pointer(&set);
}

/* One graph, while its builds are judged. */
typedef struct {
    int seed;
    const char *text;
    const Graph *graph;
    TensorSet *set;
    Placement placement;
    bool has_bad_index;
    Arena *arena;
    GHashTable *passed; /* the digests of outputs that have */
    Diag *diag;
} Trials;

static char *digest_of_outputs(const TensorSet *set)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_MD5);
    for (int i = 0; i < set->count; i++) {
        const HostTensor *tensor = set->tensors[i];
        if (tensor->is_output)
            g_checksum_update(sum, tensor->data,
                              host_count(tensor) * type_host_bytes(tensor->type));
    }
    return g_strdup(g_checksum_get_string(sum));
}

/* A run must report an index out of range if there is one, and only then. */
static bool runs_as_it_should(const Trials *t, const Runner *runner, Diag *diag)
{
    bool is_clean = executor_run(runner->executor, t->set, diag);
    if (!t->has_bad_index)
        return is_clean;
    return is_clean ? diag_fail(diag, STATUS_BAD_INPUT, "no fault was recorded for a bad index")
                    : executor_found_bad_index(runner->executor);
}

/* Returns the build, or NULL after reporting all that is needed to look into its failure. */
static const Runner *try_build(Trials *t, const char *label, CompileOptions options)
{
    GString *log = arena_text(t->arena);
    Diag diag = {.file = "graph", .log = log};
    Runner *runner = arena_own(t->arena, runner_new(t->text, options, t->placement, false, &diag),
                               (GDestroyNotify)runner_free);
    if (runner && runs_as_it_should(t, runner, &diag)) {
        Execution run = {t->graph, t->set, runner->model, options, t->placement};
        Doubt doubt;
        bool is_new =
            g_hash_table_add(t->passed, arena_own(t->arena, digest_of_outputs(t->set), g_free));
        if (verify_constants(&run, log, &diag) &&
            (!is_new || verify_outputs(&run, log, &doubt, &diag)))
            return runner;
    }
    const Plan *plan = runner ? runner->compiled->plans[0] : NULL;
    for (int i = 0; plan && i < plan->launch_count; i++) {
        const Launch *launch = plan->launches[i];
        if (launch_happens(launch, t->set->symbols))
            g_string_append_printf(log, "  %s kernel %s: %s\n", launch->family, launch->code->name,
                                   launch->schedule);
    }
    GString *sizes = arena_text(t->arena);
    for (int s = 0; s < t->graph->symbol_count; s++)
        g_string_append_printf(sizes, ", %s=%d", t->graph->symbols[s].name,
                               (int)t->set->symbols[s]);
    diag_fail(t->diag, STATUS_BAD_INPUT, "%s%s:\n%s", label, sizes->str, log->str);
    return NULL;
}

/* Most inputs of a fixed size. Constant indices must be in range, or the graph is refused. */
static bool write_weights(const Trials *t, const char *path)
{
    g_autoptr(TensorSet) weights = tensor_set_new();
    for (int i = 1; i < t->graph->tensor_count; i++) {
        const Tensor *tensor = t->graph->tensors[i];
        if (tensor_is_bound(tensor) && !tensor->producer && !tensor->is_state &&
            (type_is_float(tensor->type) || !t->has_bad_index) &&
            extent_is_fixed(extent_product(tensor->dims, tensor->rank)))
            tensor_set_add(weights, tensor_set_find(t->set, tensor->uid));
    }
    return tensor_set_write(weights, false, path, t->diag);
}

static bool try_weights(Trials *t)
{
    g_autofree char *path = NULL;
    g_close(g_file_open_tmp("hgc-weights-XXXXXX", &path, NULL), NULL);
    CompileOptions options = {.weights = (const char *[]){path, NULL},
                              .plan.allow_narrowing = choose_for(t->seed, NARROWING, 2)};
    bool agrees =
        path && write_weights(t, path) &&
        try_build(t, options.plan.allow_narrowing ? "with weights and narrowing" : "with weights",
                  options);
    g_unlink(path);
    return agrees;
}

/* Gives each kernel one of the schedules that `hgc tune` would try. */
static bool try_schedules(Trials *t, const Plan *plan)
{
    CompileOptions options = {.plan.tuning = arena_table(t->arena, g_str_hash, g_str_equal)};
    for (int i = 0; i < plan->launch_count; i++) {
        const Launch *launch = plan->launches[i];
        guint count = (guint)launch->candidate_count;
        if (count && launch_happens(launch, t->set->symbols))
            g_hash_table_insert(
                options.plan.tuning, (void *)launch->tuning_key,
                (void *)&launch->candidates[choose_for(t->seed, SCHEDULES + i, count)]);
    }
    /* The planner may refuse an offer, which tuning then passes over too. */
    Plan *chosen =
        plan_graph(plan->graph, plan->target, &options.plan, &(Diag){.log = arena_text(t->arena)});
    if (!chosen)
        return true;
    plan_free(chosen);
    return g_hash_table_size(options.plan.tuning) == 0 ||
           try_build(t, "with other schedules", options);
}

static bool has_bad_index(const Graph *graph, const TensorSet *set, int seed)
{
    if (choose_for(seed, BAD_INDEX, 8) != 0)
        return false;
    g_autoptr(GString) log = g_string_new(NULL);
    g_autoptr(GPtrArray) results = evaluate_graph(graph, set, NULL, &(Diag){.log = log});
    return results && log->len > 0;
}

bool random_graph_agrees(int seed, bool large, Placement placement, Diag *diag)
{
    g_autofree char *text = random_graph(seed, large);
    g_autoptr(Graph) graph = graph_read(text, strlen(text), NULL, diag);
    g_autoptr(TensorSet) set = graph ? random_inputs(graph, seed, diag) : NULL;
    if (!set)
        return false;
    g_autoptr(Arena) arena = arena_new();
    Trials t = {seed,      text,
                graph,     set,
                placement, has_bad_index(graph, set, seed),
                arena,     arena_table(arena, g_str_hash, g_str_equal),
                diag};
    const Runner *fused = try_build(&t, "fused", (CompileOptions){0});
    if (!fused || !try_build(&t, "unfused", (CompileOptions){.plan.no_fuse = true}))
        return false;
    return choose_for(seed, THIRD_BUILD, 2) ? try_weights(&t)
                                            : try_schedules(&t, fused->compiled->plans[0]);
}
