/* hgc_launch, through the real drivers, on the stand-in library. */
#include "hgc/compat/cudnn.h"
#include "support/loader.h"
#include "support/probe.h"
#include "support/shell.h"

#include <string.h>

/* Nothing reads or writes through them, so any aligned addresses will do. */
static _Alignas(256) char memory[3 * 8192];
#define X memory
#define Y (memory + 8196)
#define WORKSPACE (memory + 16384)

typedef struct {
    hgc_launch_args args;
    hgc_binding bindings[4];
    int64_t batch;
    float alpha;
} Call;

static Standin *standin;
static hgc_graph *graph;
static hgc_error why;
static Call call;

static void prepare(Call *own, int64_t batch)
{
    *own = (Call){{sizeof own->args, own->bindings, 3, WORKSPACE, (size_t)(96 * batch + 256), NULL,
                   &own->batch, 1, NULL},
                  {{UID_Y, Y}, {UID_X, X}, {UID_ALPHA, &own->alpha}},
                  batch,
                  1.5F};
}

static void start(const char *arch)
{
    standin = use_standin(arch);
    hgc_unload(graph);
    graph = load_bytes(sample_bytes(sample_model()));
    prepare(&call, 5);
}

static void launch(void)
{
    standin->launch_count = 0;
    hgc_status status = hgc_launch(graph, &call.args, &why);
    cr_assert_eq(status, HGC_OK, "%s", why.message);
}

static void refused(hgc_status status, const char *message)
{
    standin->launch_count = 0;
    cr_assert_eq(hgc_launch(graph, &call.args, NULL), status, "%s", message);
    cr_assert_eq(hgc_launch(graph, &call.args, &why), status);
    assert_holds(why.message, message);
    cr_assert_eq(standin->launch_count, 0, "something was queued before: %s", message);
    prepare(&call, 5);
}

#define ARG(Type, launch, offset) (*(Type const *)((launch)->args + (offset)))

Test(loader, passes_each_kind_of_argument)
{
    start("gfx1100");
    cr_assert_str_eq(hgc_arch(graph), "gfx1100");
    call.args.stream = (void *)8;
    int allocations = standin->allocations_made, waits = standin->waits;
    launch();
    cr_assert_eq(standin->allocations_made, allocations);
    cr_assert_eq(standin->waits, waits);

    const StandinLaunch *first = &standin->launches[0], *second = &standin->launches[1];
    cr_assert_eq(standin->launch_count, 2);
    cr_assert_str_eq(first->kernel, "first");
    cr_assert_arr_eq(first->grid, ((unsigned[]){2, 2, 1}), sizeof first->grid);
    cr_assert_eq(first->stream, (void *)8);
    cr_assert_eq(ARG(char *, first, 0), X);
    cr_assert_eq(ARG(float, first, 8), 1.5F);
    cr_assert_eq(ARG(float *, first, 16)[23], 23, "the weights were uploaded");
    cr_assert_eq(ARG(char *, first, 24), WORKSPACE + 256);
    cr_assert_eq(ARG(int64_t, first, 32), 5);
    cr_assert_eq(ARG(char *, second, 8), Y);
    hgc_unload(graph);
    cr_assert_eq(standin->modules + standin->allocations, 0);
}

Test(loader, chooses_kernels_and_grids_by_the_symbols)
{
    start(NULL);
    static const unsigned rows[][4] = {/* batch, the first's grid, the second's grid and block */
                                       {1, 1, 1, 128},
                                       {8, 2, 1, 128},
                                       {9, 3, 9, 256},
                                       {64, 16, 32, 256}};
    for (size_t r = 0; r < G_N_ELEMENTS(rows); r++) {
        prepare(&call, rows[r][0]);
        launch();
        cr_assert_eq(standin->launch_count, 2);
        cr_assert_eq(standin->launches[0].grid[0], rows[r][1]);
        cr_assert_eq(standin->launches[1].grid[0], rows[r][2]);
        cr_assert_eq(standin->launches[1].block[0], rows[r][3]);
    }
}

Test(loader, refuses_bad_bindings_before_it_queues_anything)
{
    start(NULL);
    call.bindings[1].data = X + 4;
    refused(HGC_BAD_BINDING, "tensor \"x\" (uid 10) is bound to");
    assert_holds(why.message, "not aligned to the 16 bytes");
    call.args.binding_count = 2;
    refused(HGC_BAD_BINDING, "tensor \"alpha\" (uid 20) is not bound");
    call.bindings[0].data = NULL;
    refused(HGC_BAD_BINDING, "tensor \"y\" (uid -40) is bound to NULL");
    call.bindings[call.args.binding_count++] = call.bindings[1];
    refused(HGC_BAD_BINDING, "is bound twice");
    call.bindings[call.args.binding_count++] = (hgc_binding){UID_W, X};
    refused(HGC_BAD_BINDING, "no input or output with uid 30");
    call.args.bindings = NULL;
    refused(HGC_BAD_ARGUMENT, "`bindings` is NULL");
}

Test(loader, refuses_a_bad_workspace_or_dimension)
{
    start(NULL);
    call.args.workspace_bytes--;
    refused(HGC_BAD_WORKSPACE, "has 735 bytes, and needs 736");
    call.args.workspace = NULL;
    refused(HGC_BAD_WORKSPACE, "has 0 bytes");
    call.args.workspace = WORKSPACE + 128;
    refused(HGC_BAD_WORKSPACE, "not aligned to 256");
    call.batch = 65;
    refused(HGC_BAD_SYMBOL, "dimension \"batch\" is 65, but the graph was built for 1 to 64");
    call.batch = 0;
    refused(HGC_BAD_SYMBOL, "is 0");
    call.args.symbols = NULL;
    refused(HGC_BAD_SYMBOL, "\"batch\" has no value");
    call.args.symbol_count = 2;
    refused(HGC_BAD_SYMBOL, "2 values were given for 1");
}

Test(loader, refuses_written_buffers_that_overlap)
{
    const ptrdiff_t bytes = 5 * 96;
    start(NULL);
    call.bindings[0].data = X;
    refused(HGC_BAD_BINDING, "give each its own memory");
    call.bindings[0].data = X + bytes - 4;
    refused(HGC_BAD_BINDING, "output \"y\" (uid -40) overlaps input \"x\" (uid 10): it starts 476");
    call.bindings[1].data = WORKSPACE + 512;
    refused(HGC_BAD_WORKSPACE, "input \"x\" (uid 10) overlaps the workspace");

    /* Sizes are those of this launch. */
    call.bindings[0].data = X + bytes;
    launch();
    call.batch = 6;
    call.args.workspace_bytes += 96;
    refused(HGC_BAD_BINDING, "overlaps");
}

Test(loader, reports_a_fault_once_and_only_on_its_stream)
{
    standin = use_standin(NULL);
    Model *model = sample_model();
    Arg *arg = &model->targets[0].plan->launches[0]->args[0];
    arg->kind = ARG_FAULT;
    graph = load_bytes(sample_bytes(model));
    prepare(&call, 5);
    void *spoiled = (void *)8, *clean = (void *)16;
    int waits = standin->waits;
    call.args.stream = clean;
    launch();
    call.args.stream = spoiled;
    launch();
    cr_assert_eq(standin->waits, waits);

    *ARG(uint32_t *, &standin->launches[0], 0) = 1;
    cr_assert_eq(hgc_check_faults(graph, clean, &why), HGC_OK);
    cr_assert_gt(standin->waits, waits);
    cr_assert_eq(hgc_check_faults(graph, NULL, &why), HGC_OK);
    cr_assert_eq(hgc_check_faults(graph, spoiled, &why), HGC_BAD_INDEX);
    cr_assert_str_eq(why.message, "an index is out of range in tensor \"x\" (uid 10)");
    cr_assert_eq(hgc_check_faults(graph, spoiled, &why), HGC_OK);
}

Test(loader, refuses_a_grid_past_the_launch_limits)
{
    standin = use_standin(NULL);
    Model *model = sample_model();
    Launch *large = model->targets[0].plan->launches[2];
    large->grid[0] = size_with(test_arena(), SIZE_MUL, large->when[0].value, 1 << 20);
    graph = load_bytes(sample_bytes(model));
    prepare(&call, 15);
    launch();
    prepare(&call, 16);
    refused(HGC_BAD_FILE, "past the launch limit");
}

Test(loader, takes_arguments_from_a_later_header)
{
    start(NULL);
    call.args.struct_size = 0;
    refused(HGC_BAD_ARGUMENT, "set it to sizeof(hgc_launch_args)");
    struct {
        hgc_launch_args known;
        int64_t added;
    } later = {call.args, 0};
    later.known.struct_size = sizeof later;
    cr_assert_eq(hgc_launch(graph, &later.known, &why), HGC_OK);
    later.added = 1;
    cr_assert_eq(hgc_launch(graph, &later.known, &why), HGC_UNSUPPORTED);
    cr_assert_eq(hgc_launch(graph, NULL, &why), HGC_BAD_ARGUMENT);
    cr_assert_eq(hgc_launch(NULL, &call.args, &why), HGC_BAD_ARGUMENT);
}

Test(loader, keeps_a_graph_to_its_device)
{
    const char *archs[] = {"gfx942", "sm_90"};
    for (size_t a = 0; a < G_N_ELEMENTS(archs); a++) {
        use_device(1);
        start(archs[a]);
        launch();
        use_device(0);
        refused(HGC_WRONG_DEVICE, "loaded on device 1");
    }
}

Test(loader, reports_the_drivers_error)
{
    start(NULL);
    standin->fail_after = 2;
    cr_assert_eq(hgc_launch(graph, &call.args, &why), HGC_DEVICE_ERROR);
    cr_assert_str_eq(why.message, "cannot launch kernel second: told to fail (HIP error 1)");
}

Test(loader, encodes_tensor_maps_on_cuda)
{
    start("sm_90");
    launch();
    const StandinLaunch *mapped = &standin->launches[2];
    cr_assert_eq(standin->launch_count, 3);
    cr_assert(!standin->launches[0].overlaps && standin->launches[1].overlaps && mapped->overlaps);
    cr_assert_eq(mapped->dynamic_lds, 100 << 10);
    StandinMap tiled = {X + 16, ~(UINT64_C(1) << 21), {20, 5},   {96},         {8, 16},
                        {1, 2}, .type = CUDA_MAP_U32, .rank = 2, .swizzle = 1, .promotion = 3};
    StandinMap im2col = {
        WORKSPACE + 256, tiled.flags, {8, 6, 5}, {16, 4096}, {64, 128}, {1, 1, 1}, {-1}, {-2}, true,
        CUDA_MAP_U16,    3,           3,         0};
    size_t bytes = offsetof(StandinMap, promotion) + 1;
    cr_assert_arr_eq(mapped->args + 64, &tiled, bytes);
    cr_assert_arr_eq(mapped->args + 192, &im2col, bytes);

    prepare(&call, 40);
    launch();
    cr_assert_eq(ARG(StandinMap, mapped, 192).flags, UINT64_MAX, "a large map is left alone");
}

enum { THREADS = 8, LAUNCHES = 500 };
static int mismatches;

/* Each thread makes its stream, its scalar and its batch the same number. */
static void check_own_values(const StandinLaunch *seen)
{
    if (strcmp(seen->kernel, "first") == 0)
        mismatches += ARG(int64_t, seen, 32) != (intptr_t)seen->stream ||
                      ARG(float, seen, 8) != (float)(intptr_t)seen->stream;
}

static void *launch_often(void *number)
{
    Call own;
    prepare(&own, (intptr_t)number);
    own.alpha = (float)own.batch;
    own.args.stream = number;
    for (int i = 0; i < LAUNCHES; i++)
        if (hgc_launch(graph, &own.args, NULL))
            return NULL;
    return number;
}

Test(loader, lets_threads_share_a_graph)
{
    /* A new thread has no CUDA context, and must be given the graph's. */
    start("sm_90");
    standin->on_launch = check_own_values;
    GThread *threads[THREADS];
    for (int t = 0; t < THREADS; t++)
        threads[t] = g_thread_new("launcher", launch_often, GINT_TO_POINTER(t + 1));
    for (int t = 0; t < THREADS; t++)
        cr_assert(g_thread_join(threads[t]));
    cr_assert_eq(standin->launch_count, THREADS * LAUNCHES * 3);
    cr_assert_eq(mismatches, 0);
}

Test(cudnn_header, launches_on_the_handles_stream)
{
    start(NULL);
    cudnnHandle_t handle;
    hgc_cudnn_stream stream = (hgc_cudnn_stream)X;
    cr_assert_eq(cudnnCreate(&handle), 0);
    cr_assert_eq(cudnnGetStream(handle, &stream), 0);
    cr_assert_null(stream);
    cr_assert_eq(cudnnSetStream(handle, (hgc_cudnn_stream)16), 0);
    cr_assert_eq(cudnnGetStream(handle, &stream), 0);
    cr_assert_eq(stream, (hgc_cudnn_stream)16);
    cr_assert_eq(hgc_cudnn_launch(handle, graph, &call.args, &why), 0);
    cr_assert_eq(standin->launches[1].stream, stream);

    standin->fail_after = 1;
    cr_assert_eq(hgc_cudnn_launch(handle, graph, &call.args, &why), 5000);
    call.args.binding_count = 0;
    cr_assert_eq(hgc_cudnn_launch(handle, graph, &call.args, &why), 2000);
    assert_holds(why.message, "is not bound");
    cr_assert_eq(hgc_cudnn_launch(handle, graph, NULL, NULL), 2000);
    cr_assert_eq(hgc_cudnn_launch(NULL, graph, &call.args, &why), 2000);
    cr_assert_eq(cudnnGetStream(handle, NULL), 2000);
    cr_assert_eq(cudnnDestroy(handle), 0);
}

Test(cudnn_header, has_the_numbers_of_cudnn_9)
{
    cr_assert_eq(cudnnGetVersion(), 92200);
    cr_assert_eq(cudnnCreate(NULL), 2000);
    cr_assert_eq(cudnnDestroy(NULL), 2000);
    cr_assert_eq(cudnnSetStream(NULL, NULL), 2000);
    cr_assert_eq(hgc_cudnn_status(HGC_WRONG_ARCH), 3007);
    cr_assert_eq(CUDNN_STATUS_ALLOC_FAILED, 4003);
    cr_assert_str_eq(cudnnGetErrorString(0), "CUDNN_STATUS_SUCCESS");
    cr_assert_str_eq(cudnnGetErrorString(1001), "CUDNN_STATUS_NOT_INITIALIZED");
    cr_assert_str_eq(cudnnGetErrorString(3000), "CUDNN_STATUS_NOT_SUPPORTED");
    cr_assert_str_eq(cudnnGetErrorString(3), "CUDNN_UNKNOWN_STATUS");
}
