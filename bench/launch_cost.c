/* Times three ways to launch a model: hgc_launch, hgc_replay, and a graph that the program captures
 * itself with HIP or CUDA. `make build/launch_cost` builds it.
 *
 *     launch_cost MODEL.hgc [ENTRY] [SYMBOL=N...]
 *
 * Times are by the host's clock, on inputs of zero, with warm caches. "queued" is the time for each
 * of many launches in a row, and "awaited" for each if the program waits after every one. The three
 * ways take turns, and each figure is the median of the rounds. */
#include "gpu.h"

#include <hgc.h>

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 21, LAUNCHES = 100, MOST_SYMBOLS = 64 };
typedef enum { PLAIN, PREPARED, CAPTURED, WAYS } Way;

static hgc_error why;
static GpuApi api;

static void require(bool condition, const char *message)
{
    if (!condition) {
        (void)fprintf(stderr, "launch_cost: %s\n", message);
        exit(EXIT_FAILURE);
    }
}

static void check(hgc_status status)
{
    require(status == HGC_OK, why.message);
}

static void *zeros(size_t bytes)
{
    void *memory = calloc(bytes + 1, 1);
    require(memory, "out of memory");
    return memory;
}

/* Finds the functions in the library that libhgc has loaded. */
static void find_driver(bool is_cuda)
{
#define ROW(member, hip, cuda, Result, parameters) {{#hip, #cuda}, offsetof(GpuApi, member)},
    static const struct {
        const char *names[2];
        size_t member;
    } rows[] = {GPU_SHARED_CALLS(ROW) GPU_OPTIONAL_CALLS(ROW)};
    const char *chosen = getenv(is_cuda ? "HGC_CUDA_LIBRARY" : "HGC_HIP_LIBRARY");
    const char *paths[] = {chosen && *chosen ? chosen : NULL,
                           is_cuda ? "libcuda.so.1" : "libamdhip64.so.7",
                           is_cuda ? NULL : "libamdhip64.so.6"};
    void *library = NULL;
    for (size_t i = 0; !library && i < sizeof paths / sizeof *paths; i++)
        library = paths[i] ? dlopen(paths[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
    require(library, "cannot find the GPU's library");
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        void *function = dlsym(library, rows[i].names[is_cuda]);
        require(function, "the GPU's library cannot capture graphs");
        memcpy((char *)&api + rows[i].member, (const void *)&function, sizeof function);
    }
}

typedef struct {
    const hgc_graph *graph;
    hgc_launch_args args;
    hgc_prepared *prepared;
    void *captured;
} Launches;

static int64_t symbol_value(const hgc_symbol *symbol, char **words)
{
    size_t length = strlen(symbol->name);
    for (; *words; words++)
        if (strncmp(*words, symbol->name, length) == 0 && (*words)[length] == '=')
            return strtoll(*words + length + 1, NULL, 10);
    return symbol->typical;
}

static void allocate_and_bind(Launches *all, char **words)
{
    static int64_t symbols[MOST_SYMBOLS];
    const hgc_graph *graph = all->graph;
    size_t count = hgc_tensor_count(graph);
    hgc_binding *bindings = zeros(count * sizeof *bindings);
    all->args = (hgc_launch_args){.struct_size = sizeof all->args,
                                  .bindings = bindings,
                                  .binding_count = count,
                                  .symbols = symbols,
                                  .symbol_count = hgc_symbol_count(graph)};
    hgc_launch_args *args = &all->args;
    require(args->symbol_count <= MOST_SYMBOLS, "too many symbols");
    for (size_t s = 0; s < args->symbol_count; s++) {
        symbols[s] = symbol_value(hgc_symbol_at(graph, s), words);
        printf(", %s=%lld", hgc_symbol_at(graph, s)->name, (long long)symbols[s]);
    }
    for (size_t i = 0; i < count; i++) {
        const hgc_tensor *tensor = hgc_tensor_at(graph, i);
        hgc_shape shape;
        check(hgc_tensor_shape(graph, tensor->uid, symbols, args->symbol_count, &shape, &why));
        void *host = zeros(shape.bytes), *memory = host;
        if (tensor->role != HGC_SCALAR) {
            check(hgc_device_alloc(graph, shape.bytes, &memory, &why));
            check(hgc_copy_to_device(graph, memory, host, shape.bytes, &why));
            free(host);
        }
        bindings[i] = (hgc_binding){tensor->uid, memory};
    }
    check(hgc_workspace_size_at(graph, symbols, args->symbol_count, &args->workspace_bytes, &why));
    check(hgc_device_alloc(graph, args->workspace_bytes, &args->workspace, &why));
    check(hgc_state_create(graph, &args->state, &why));
    check(hgc_stream_create(graph, &args->stream, &why));
}

static void capture(Launches *all)
{
    void *graph;
    require(!api.capture_begin(all->args.stream, GPU_CAPTURE_THIS_THREAD), "cannot capture");
    check(hgc_launch(all->graph, &all->args, &why));
    require(!api.capture_end(all->args.stream, &graph) &&
                !api.replay_create(&all->captured, graph, 0),
            "cannot instantiate the captured graph");
}

static double now_us(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static double time_launches(const Launches *all, Way way, bool awaited)
{
    double start = now_us();
    for (int i = 1; i <= LAUNCHES; i++) {
        if (way == CAPTURED)
            require(!api.replay(all->captured, all->args.stream), "cannot replay");
        else
            check(way == PLAIN ? hgc_launch(all->graph, &all->args, &why)
                               : hgc_replay(all->prepared, &why));
        if (awaited || i == LAUNCHES)
            require(!api.stream_wait(all->args.stream), "a kernel failed");
    }
    return (now_us() - start) / LAUNCHES;
}

static int compare_times(const void *a, const void *b)
{
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static void report(const Launches *all, bool awaited)
{
    double times[WAYS][ROUNDS], median[WAYS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int turn = 0; turn < WAYS; turn++) {
            Way way = (Way)((round + turn) % WAYS);
            times[way][round] = time_launches(all, way, awaited);
        }
    }
    for (int way = 0; way < WAYS; way++) {
        qsort(times[way], ROUNDS, sizeof(double), compare_times);
        median[way] = times[way][ROUNDS / 2];
    }
    printf("%-8s captured %.2f us; hgc_replay %.2f us (%+.1f%%); hgc_launch %.2f us (%+.1f%%)\n",
           awaited ? "awaited" : "queued", median[CAPTURED], median[PREPARED],
           100 * (median[PREPARED] / median[CAPTURED] - 1), median[PLAIN],
           100 * (median[PLAIN] / median[CAPTURED] - 1));
}

int main(int argc, char **argv)
{
    require(argc > 1, "usage: launch_cost MODEL.hgc [ENTRY] [SYMBOL=N...]");
    hgc_graph *model;
    check(hgc_load_file(argv[1], &model, &why));
    bool names_entry = argc > 2 && !strchr(argv[2], '=');
    static Launches all;
    all.graph = names_entry ? hgc_find_entry(model, argv[2]) : model;
    require(all.graph, "the model has no such entry");
    find_driver(strncmp(hgc_arch(model), "sm_", strlen("sm_")) == 0);
    printf("%s on %s", hgc_entry_name(all.graph), hgc_arch(model));
    allocate_and_bind(&all, argv + 2);
    printf("\n");
    check(hgc_prepare(all.graph, &all.args, &all.prepared, &why));
    capture(&all);
    report(&all, false);
    report(&all, true);
    return EXIT_SUCCESS;
}
