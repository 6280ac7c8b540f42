#include "support/loader.h"

#include "support/probe.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <string.h>

static const char library_path[] = BUILD_DIR "/standin.so";

static void *standin_symbol(const char *name)
{
    void *library = dlopen(library_path, RTLD_NOW);
    cr_assert(library, "%s", dlerror());
    return dlsym(library, name);
}

Standin *use_standin(const char *arch)
{
    g_setenv("HGC_HIP_LIBRARY", library_path, true);
    g_setenv("HGC_CUDA_LIBRARY", library_path, true);
    g_setenv("STANDIN_ARCH", arch ? arch : "gfx942:sramecc+:xnack-", true);
    return standin_symbol("standin");
}

void use_device(int device)
{
    ((void (*)(int))standin_symbol("standin_set_device"))(device);
}

static Graph *sample_graph(void)
{
    /* clang-format off */
    static const char json[] = SOURCE({
        "name": "sample", "io_data_type": "float",
        "symbols": {"batch": {"min": 1, "max": 64, "typical": 8}},
        "tensors": [
            {"name": "x", "uid": 10, "dims": ["batch", 24], "alignment": 16},
            {"name": "alpha", "uid": 20, "dims": [1]},
            {"name": "w", "uid": 30, "dims": [1, 24]},
            {"name": "y", "uid": -40, "alignment": 4}],
        "nodes": [
            {"type": "mul", "name": "scale", "in_0": "x", "in_1": "alpha", "out_0": "t"},
            {"type": "add", "name": "shift", "in_0": "t", "in_1": "w", "out_0": "y"}]});
    /* clang-format on */
    Diag diag = {0};
    Graph *graph = graph_read(json, strlen(json), NULL, &diag);
    cr_assert(graph);
    float *weights = ARENA_NEW(graph->arena, float, 24);
    for (int i = 0; i < 24; i++)
        weights[i] = (float)i;
    graph->tensors[1]->kind = TENSOR_SCALAR;
    graph->tensors[2]->kind = TENSOR_WEIGHTS;
    graph->tensors[2]->data = weights;
    return arena_own(test_arena(), graph, (GDestroyNotify)graph_free);
}

#define KEEP(Type, ...)                                                                            \
    ARENA_COPY(test_arena(), Type, ((Type[]){__VA_ARGS__}),                                        \
               sizeof((Type[]){__VA_ARGS__}) / sizeof(Type))
#define FIXED(value) size_constant(test_arena(), value)

static Launch *mapped_launch(const Plan *plan, const Size *batch)
{
    Tensor *const *tensors = plan->graph->tensors;
    const TensorMap *tiled = KEEP(TensorMap, {.element_bytes = 4,
                                              .rank = 2,
                                              .byte_offset = 16,
                                              .dims = {FIXED(20), batch},
                                              .byte_strides = {NULL, FIXED(96)},
                                              .box = {8, 16},
                                              .element_strides = {1, 2},
                                              .swizzle_bytes = 32,
                                              .l2_promotion_bytes = 256});
    const TensorMap *im2col = KEEP(TensorMap, {.im2col = true,
                                               .element_bytes = 2,
                                               .rank = 3,
                                               .dims = {FIXED(8), FIXED(6), batch},
                                               .byte_strides = {NULL, FIXED(16), FIXED(4096)},
                                               .box = {64, 128},
                                               .element_strides = {1, 1, 1},
                                               .lower_corner = {-1},
                                               .upper_corner = {-2},
                                               .swizzle_bytes = 128});
    return KEEP(Launch, {.code = plan->codes[2],
                         .family = "contract",
                         .implementation = "tiled",
                         .grid = {FIXED(1), FIXED(1), FIXED(1)},
                         .block = {384, 1, 1},
                         .dynamic_lds_bytes = 100 << 10,
                         .arg_count = 3,
                         .args = KEEP(Arg, {ARG_TENSOR, 0, 8, .tensor = tensors[3]},
                                      {ARG_TENSOR_MAP, 64, 128, .tensor = tensors[0], .map = tiled},
                                      {ARG_TENSOR_MAP, 192, 128, .region = plan->regions[0],
                                       .map = im2col})});
}

static void add_launches(Plan *plan, const Size *batch)
{
    Arena *arena = test_arena();
    Tensor *const *tensors = plan->graph->tensors;
    const Region *region = plan->regions[0];
    Launch *first =
        KEEP(Launch, {.code = plan->codes[0],
                      .family = "map",
                      .implementation = "flat",
                      .node_count = 1,
                      .nodes = KEEP(const Node *, plan->graph->nodes[0]),
                      .grid = {size_with(arena, SIZE_CEIL_DIV, batch, 4), FIXED(2), FIXED(1)},
                      .block = {64, 1, 1},
                      .arg_count = 5,
                      .args = KEEP(Arg, {ARG_TENSOR, 0, 8, .tensor = tensors[0]},
                                   {ARG_SCALAR, 8, 4, .tensor = tensors[1]},
                                   {ARG_TENSOR, 16, 8, .tensor = tensors[2]},
                                   {ARG_WORKSPACE, 24, 8, .region = region},
                                   {ARG_SIZE, 32, 8, .value = batch}),
                      .schedule = "threads=64",
                      .hint = "a hint",
                      .operations = 192,
                      .bytes = 1536,
                      .tuning_key = "map-1"});
    Launch *small = KEEP(Launch, {.code = plan->codes[1],
                                  .family = "map",
                                  .implementation = "flat",
                                  .grid = {FIXED(1), FIXED(1), FIXED(1)},
                                  .block = {128, 1, 1},
                                  .arg_count = 2,
                                  .args = KEEP(Arg, {ARG_WORKSPACE, 0, 8, .region = region},
                                               {ARG_TENSOR, 8, 8, .tensor = tensors[3]}),
                                  .when = {{batch, 1, 8}}});
    Launch *large = KEEP(Launch, *small);
    large->grid[0] = size_with(arena, SIZE_LEAST, batch, 32);
    large->block[0] = 256;
    large->when[0] = (Condition){batch, 9, INT64_MAX};
    plan->launches = KEEP(Launch *, first, small, large, mapped_launch(plan, batch));
}

static ModelTarget sample_target(const Graph *graph, const char *arch)
{
    Arena *arena = test_arena();
    const Size *batch = size_of(arena, graph->tensors[0]->dims[0]);
    const Size *bytes = size_with(arena, SIZE_MUL, batch, 96);
    bool amd = target_is_amd(target_find(arch));
    Plan *plan =
        KEEP(Plan, {.graph = graph,
                    .target = target_find(arch),
                    .workspace_bytes = size_with(arena, SIZE_ADD, bytes, 256),
                    .code_count = 3 - amd,
                    .launch_count = 4 - amd,
                    .region_count = 1,
                    .boundary_count = 1,
                    .codes = KEEP(Code *, KEEP(Code, {"first", "// 1"}),
                                  KEEP(Code, {"second", "// 2"}), KEEP(Code, {"mapped", "// 3"})),
                    .regions = KEEP(Region *, KEEP(Region, {"t", FIXED(256), bytes, 0, 2})),
                    .boundaries = KEEP(Boundary *,
                                       KEEP(Boundary, {graph->nodes[0], graph->nodes[1], "why"}))});
    add_launches(plan, batch);
    static const char *const fakes[] = {"fake 8 4 8 8 8", "fake 8 8", "fake 8 128 128"};
    GBytes **objects = ARENA_NEW(arena, GBytes *, 3);
    for (int c = 0; c < 3; c++)
        objects[c] = arena_own(arena, g_bytes_new_static(fakes[c], strlen(fakes[c]) + 1),
                               (GDestroyNotify)g_bytes_unref);
    return (ModelTarget){plan, objects, "no toolchain"};
}

Model *sample_model(void)
{
    const Graph *graph = sample_graph();
    return KEEP(
        Model,
        {.graph = graph,
         .target_count = 3,
         .targets = KEEP(ModelTarget, sample_target(graph, "gfx942"),
                         sample_target(graph, "gfx1100"), sample_target(graph, "sm_90")),
         .graph_text = "{}",
         .read_options = {.earlier_sdpa = true, .dims = KEEP(const char *, "batch=1:64", NULL)},
         .options = "--no-fuse"});
}

GBytes *sample_bytes(const Model *model)
{
    Diag diag = {0};
    GBytes *bytes = model_write(model, &diag);
    cr_assert(bytes);
    return arena_own(test_arena(), bytes, (GDestroyNotify)g_bytes_unref);
}

hgc_graph *load_bytes(GBytes *bytes)
{
    hgc_graph *graph;
    hgc_error why;
    hgc_status status =
        hgc_load_memory(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), &graph, &why);
    cr_assert_eq(status, HGC_OK, "%s", why.message);
    return graph;
}
