/* Uses the public headers, as C and as C++, under strict warnings. It launches the model that it is
 * given through a cuDNN handle, with no bindings, and prints what comes of it. */
#include <hgc.h>
#include <hgc/compat/cudnn.h>

#include <stdio.h>

#if CUDNN_VERSION != 92200 || CUDNN_MAJOR != 9
#error callers test these in the preprocessor
#endif

int main(int argc, char **argv)
{
    static hgc_launch_args args;
    hgc_graph *graph;
    hgc_error why;
    cudnnStatus_t status;
#ifdef __cplusplus
    auto owner = create_cudnn_handle();
    cudnnHandle_t handle = *owner;
#else
    cudnnHandle_t handle;
    cudnnCreate(&handle);
#endif
    if (argc != 2 || hgc_load_file(argv[1], &graph, &why) != HGC_OK)
        return 1;
    args.struct_size = sizeof args;
    status = hgc_cudnn_launch(handle, graph, &args, &why);
    printf("%s %d.%d.%d %s\n", hgc_version(), HGC_VERSION_MAJOR, HGC_VERSION_MINOR,
           HGC_VERSION_PATCH, cudnnGetErrorString(status));
    hgc_unload(graph);
#ifndef __cplusplus
    cudnnDestroy(handle);
#endif
    return 0;
}
