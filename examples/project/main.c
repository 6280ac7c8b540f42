/* Runs a graph that is linked into the program. The build makes scale_relu.h from the graph. */
#include "scale_relu.h"

#include <stdio.h>
#include <stdlib.h>

static hgc_error why;

static void check(hgc_status status)
{
    if (status != HGC_OK) {
        fprintf(stderr, "scale_relu: %s\n", why.message);
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    enum { COUNT = SCALE_RELU_BYTES_X / sizeof(float) };
    float values[COUNT] = {1, -2, 3, -4, 5, -6, 7, -8};
    hgc_graph *graph;
    void *x, *y, *workspace;
    check(scale_relu_load(&graph, &why));
    check(hgc_device_alloc(graph, SCALE_RELU_BYTES_X, &x, &why));
    check(hgc_device_alloc(graph, SCALE_RELU_BYTES_Y, &y, &why));
    check(hgc_device_alloc(graph, SCALE_RELU_WORKSPACE_BYTES, &workspace, &why));

    const hgc_binding bindings[] = {{SCALE_RELU_UID_X, x}, {SCALE_RELU_UID_Y, y}};
    const hgc_launch_args args = {.struct_size = sizeof args,
                                  .bindings = bindings,
                                  .binding_count = SCALE_RELU_TENSOR_COUNT,
                                  .workspace = workspace,
                                  .workspace_bytes = SCALE_RELU_WORKSPACE_BYTES};
    check(hgc_copy_to_device(graph, x, values, sizeof values, &why));
    check(hgc_launch(graph, &args, &why));
    check(hgc_copy_to_host(graph, values, y, sizeof values, &why));
    for (int i = 0; i < COUNT; i++)
        printf("%g%c", values[i], i + 1 < COUNT ? ' ' : '\n');

    hgc_device_free(graph, workspace);
    hgc_device_free(graph, y);
    hgc_device_free(graph, x);
    hgc_unload(graph);
    return EXIT_SUCCESS;
}
