/* Runs any compiled network once, and prints the start of each output.
 *
 *     run_network MODEL.hgc [SYMBOL=VALUE]... [INPUT=FILE]...
 *
 * A file holds an input's bytes as they lie on the device. An input with no file is all zeros, and
 * a symbol with no value takes its typical one. */
#include <hgc.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SHOWN = 8 };

static hgc_error why;

static void fail(const char *message, const char *detail)
{
    (void)fprintf(stderr, "run_network: %s%s\n", message, detail);
    exit(EXIT_FAILURE);
}

static void check(hgc_status status)
{
    if (status != HGC_OK)
        fail(why.message, "");
}

static void *zeroed(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        fail("out of memory", "");
    return memory;
}

/* What follows "NAME=" in the arguments, or NULL. Takes that argument out. */
static const char *take_argument(char **arguments, const char *name)
{
    size_t length = strlen(name);
    for (; *arguments; arguments++) {
        char *argument = *arguments;
        if (strncmp(argument, name, length) == 0 && argument[length] == '=') {
            *arguments = "";
            return argument + length + 1;
        }
    }
    return NULL;
}

static void upload(const hgc_graph *graph, void *device, size_t bytes, const char *path)
{
    char *host = zeroed(bytes, 1);
    if (path) {
        FILE *file = fopen(path, "rb");
        if (!file || fread(host, 1, bytes + 1, file) != bytes)
            fail("cannot read exactly one input's bytes from ", path);
        (void)fclose(file);
    }
    check(hgc_copy_to_device(graph, device, host, bytes, &why));
    free(host);
}

static void print_output(const hgc_graph *graph, const hgc_tensor *tensor, const void *device,
                         size_t bytes)
{
    union {
        float floats[MOST_SHOWN];
        __extension__ _Float16 halves[MOST_SHOWN];
    } start;
    size_t width = tensor->type == HGC_TYPE_HALF ? sizeof *start.halves : sizeof *start.floats;
    size_t count = bytes / width < MOST_SHOWN ? bytes / width : MOST_SHOWN;
    check(hgc_copy_to_host(graph, &start, device, count * width, &why));
    printf("%s, %zu bytes:", tensor->name, bytes);
    for (size_t i = 0; i < count && tensor->type == HGC_TYPE_HALF; i++)
        printf(" %g", (double)start.halves[i]);
    for (size_t i = 0; i < count && tensor->type == HGC_TYPE_FLOAT; i++)
        printf(" %g", start.floats[i]);
    printf("\n");
}

int main(int argc, char **argv)
{
    if (argc < 2)
        fail("usage: run_network MODEL.hgc [SYMBOL=VALUE]... [INPUT=FILE]...", "");
    hgc_graph *graph;
    check(hgc_load_file(argv[1], &graph, &why));

    size_t symbol_count = hgc_symbol_count(graph), count = hgc_tensor_count(graph);
    int64_t *symbols = zeroed(symbol_count, sizeof *symbols);
    for (size_t i = 0; i < symbol_count; i++) {
        const hgc_symbol *symbol = hgc_symbol_at(graph, i);
        const char *value = take_argument(argv + 2, symbol->name);
        symbols[i] = value ? strtoll(value, NULL, 10) : symbol->typical;
    }

    hgc_binding *bindings = zeroed(count, sizeof *bindings);
    hgc_shape *shapes = zeroed(count, sizeof *shapes);
    for (size_t i = 0; i < count; i++) {
        const hgc_tensor *tensor = hgc_tensor_at(graph, i);
        void *device;
        if (tensor->role == HGC_SCALAR)
            fail("this program passes no scalars, and the graph takes ", tensor->name);
        check(hgc_tensor_shape(graph, tensor->uid, symbols, symbol_count, &shapes[i], &why));
        check(hgc_device_alloc(graph, shapes[i].bytes, &device, &why));
        if (tensor->role == HGC_INPUT)
            upload(graph, device, shapes[i].bytes, take_argument(argv + 2, tensor->name));
        bindings[i] = (hgc_binding){tensor->uid, device};
    }
    for (int i = 2; i < argc; i++)
        if (*argv[i])
            fail("the graph has no symbol or input for ", argv[i]);

    hgc_launch_args args = {.struct_size = sizeof args,
                            .bindings = bindings,
                            .binding_count = count,
                            .symbols = symbols,
                            .symbol_count = symbol_count};
    check(hgc_workspace_size_at(graph, symbols, symbol_count, &args.workspace_bytes, &why));
    check(hgc_device_alloc(graph, args.workspace_bytes, &args.workspace, &why));
    check(hgc_launch(graph, &args, &why));

    for (size_t i = 0; i < count; i++)
        if (hgc_tensor_at(graph, i)->role == HGC_OUTPUT)
            print_output(graph, hgc_tensor_at(graph, i), bindings[i].data, shapes[i].bytes);
    for (size_t i = 0; i < count; i++)
        hgc_device_free(graph, (void *)bindings[i].data);
    hgc_device_free(graph, args.workspace);
    hgc_unload(graph);
    free(shapes);
    free(bindings);
    free(symbols);
    return EXIT_SUCCESS;
}
