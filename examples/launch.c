/* Runs the first entry of any model once, with inputs of zero, and lists its tensors.
 *
 *     cc launch.c $(pkg-config --cflags --libs hgc) -o launch
 *     ./launch model.hgc */
#include <hgc.h>

#include <stdio.h>
#include <stdlib.h>

static hgc_error why;

static void check(hgc_status status)
{
    if (status != HGC_OK) {
        fprintf(stderr, "launch: %s\n", why.message);
        exit(EXIT_FAILURE);
    }
}

static void *zeros(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        abort();
    return memory;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: launch MODEL.hgc\n");
        return 2;
    }
    hgc_graph *graph;
    check(hgc_load_file(argv[1], &graph, &why));

    /* Dimensions that the graph leaves open get their typical values. */
    size_t symbol_count = hgc_symbol_count(graph), count = hgc_tensor_count(graph);
    int64_t *symbols = zeros(symbol_count, sizeof *symbols);
    for (size_t i = 0; i < symbol_count; i++)
        symbols[i] = hgc_symbol_at(graph, i)->typical;

    hgc_binding *bindings = zeros(count, sizeof *bindings);
    void **host = (void **)zeros(count, sizeof *host),
         **device = (void **)zeros(count, sizeof *device);
    for (size_t i = 0; i < count; i++) {
        const hgc_tensor *tensor = hgc_tensor_at(graph, i);
        host[i] = zeros(tensor->bytes, 1);
        if (tensor->role != HGC_SCALAR)
            check(hgc_device_alloc(graph, tensor->bytes, &device[i], &why));
        if (tensor->role == HGC_INPUT)
            check(hgc_copy_to_device(graph, device[i], host[i], tensor->bytes, &why));
        bindings[i] = (hgc_binding){tensor->uid, tensor->role == HGC_SCALAR ? host[i] : device[i]};
    }

    hgc_launch_args args = {.struct_size = sizeof args,
                            .bindings = bindings,
                            .binding_count = count,
                            .workspace_bytes = hgc_workspace_size(graph),
                            .symbols = symbols,
                            .symbol_count = symbol_count};
    check(hgc_device_alloc(graph, args.workspace_bytes, &args.workspace, &why));
    /* Memory that lasts between launches, if the graph has any. */
    check(hgc_state_create(graph, &args.state, &why));
    check(hgc_launch(graph, &args, &why));
    /* This waits for the stream, and fails if a kernel read an index that is out of range. */
    check(hgc_check_faults(graph, args.stream, &why));

    for (size_t i = 0; i < count; i++) {
        const hgc_tensor *tensor = hgc_tensor_at(graph, i);
        hgc_shape shape;
        check(hgc_tensor_shape(graph, tensor->uid, symbols, symbol_count, &shape, &why));
        if (tensor->role == HGC_OUTPUT)
            check(hgc_copy_to_host(graph, host[i], device[i], shape.bytes, &why));
        printf("%s %s: %zu bytes\n", tensor->role == HGC_OUTPUT ? "output" : "input", tensor->name,
               shape.bytes);
    }
    printf("ran on %s\n", hgc_arch(graph));

    for (size_t i = 0; i < count; i++) {
        hgc_device_free(graph, device[i]);
        free(host[i]);
    }
    hgc_device_free(graph, args.workspace);
    hgc_state_free(args.state);
    hgc_unload(graph);
    free((void *)host);
    free((void *)device);
    free(bindings);
    free(symbols);
    return EXIT_SUCCESS;
}
