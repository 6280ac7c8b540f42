#include "support/probe.h"

#include <criterion/criterion.h>
#include <string.h>

Arena *test_arena(void)
{
    static Arena *arena;
    return arena ? arena : (arena = arena_new());
}

static const char *kernel_source(const char *body, const char *declarations)
{
    return arena_printf(
        test_arena(),
        "#ifndef __global__\n"
        "#define __global__ __attribute__((global))\n"
        "#define __device__ __attribute__((device))\n"
        "#define __shared__ __attribute__((shared))\n"
        "#endif\n"
        "using u32 = unsigned;\n"
        "template <class T, int N> using V __attribute__((ext_vector_type(N))) = T;\n"
        "%s\n"
        "extern \"C\" __global__ void probe(const u32 *x, u32 *y)\n"
        "{ const u32 t = __builtin_amdgcn_workitem_id_x(); %s }\n",
        declarations ? declarations : "", body);
}

static Model *make_model(const Probe *probe, ProbeSetup setup)
{
    Arena *arena = test_arena();
    const char *json = arena_printf(
        arena, SOURCE({"io_data_type" : "int32",
                "tensors" : [ {"name" : "x", "dims" : [%d], "alignment" : 16}, {"name" : "y"} ],
                "nodes" : [ {"type" : "identity", "in_0" : "x", "out_0" : "y"} ]}),
                                   PROBE_WORDS);
    Diag diag = {0};
    g_autoptr(Graph) graph = graph_read(json, strlen(json), NULL, &diag);
    cr_assert(graph);
    Code *code = &(Code){"probe", probe->source};
    Launch *launch =
        &(Launch){.code = code,
                  .grid = {size_constant(arena, setup.workgroups ? setup.workgroups : 1)},
                  .block = {setup.threads ? setup.threads : 256, 1, 1},
                  .arg_count = 2,
                  .args = (Arg[]){{ARG_TENSOR, 0, 8, .tensor = graph->tensors[0]},
                                  {ARG_TENSOR, 8, 8, .tensor = graph->tensors[1]}}};
    Plan plan = {.graph = graph,
                 .target = probe->target,
                 .code_count = 1,
                 .launch_count = 1,
                 .codes = &code,
                 .launches = &launch};
    g_autoptr(GBytes) object = g_bytes_new_static("unused", 6);
    g_autoptr(GBytes) file = model_write(
        &(Model){.graph = graph, .target_count = 1, .targets = &(ModelTarget){&plan, &object, ""}},
        &diag);
    return arena_own(arena, model_read(file, "probe", &diag), (GDestroyNotify)model_free);
}

Probe *probe_start(const char *body, ProbeSetup setup)
{
    Arena *arena = test_arena();
    Probe *probe = ARENA_NEW(arena, Probe, 1);
    probe->target = target_find(setup.arch ? setup.arch : "gfx942");
    probe->source = kernel_source(body, setup.declarations);
    probe->diag.log = arena_text(arena);
    const Model *model = make_model(probe, setup);
    cr_assert(model);
    probe->executor = executor_open(model, (Placement){probe->target, true},
                                    &(ExecuteOptions){.watch_lds = setup.watch_lds}, &probe->diag);
    cr_assert(probe->executor, "%s", probe->diag.log->str);
    arena_own(arena, probe->executor, (GDestroyNotify)executor_free);

    probe->tensors = tensor_set_of_graph(model->graph, NULL);
    arena_own(arena, probe->tensors, (GDestroyNotify)tensor_set_free);
    cr_assert(host_allocate(probe->tensors, probe->tensors->tensors[0], &probe->diag));
    probe->x = probe->tensors->tensors[0]->data;
    for (uint32_t i = 0; i < PROBE_WORDS; i++)
        probe->x[i] = i;
    return probe;
}

static bool run(Probe *probe)
{
    probe->diag = (Diag){.log = g_string_truncate(probe->diag.log, 0)};
    bool passed = executor_run(probe->executor, probe->tensors, &probe->diag);
    probe->y = probe->tensors->tensors[1]->data;
    return passed;
}

void probe_run(Probe *probe)
{
    bool passed = run(probe);
    cr_assert(passed, "%s", probe->diag.log->str);
}

void probe_fails(Probe *probe, const char *message)
{
    cr_assert(!run(probe), "the run should have failed with: %s", message);
    cr_assert(strstr(probe->diag.log->str, message), "expected \"%s\" in: %s", message,
              probe->diag.log->str);
    cr_assert_eq(probe->diag.status, STATUS_BAD_INPUT);
}

void probe_check_real(const Probe *probe)
{
    Job job = {.target = probe->target, .name = "probe", .source = probe->source};
    Diag diag = {.log = arena_text(test_arena())};
    bool built = toolchain_build(&job, 1, NULL, &diag);
    cr_assert(built, "%s", diag.log->str);
    g_bytes_unref(job.object);
}
