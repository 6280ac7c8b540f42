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

typedef union {
    int64_t longs[MOST_SHOWN];
    float floats[MOST_SHOWN];
    __extension__ _Float16 halves[MOST_SHOWN];
    uint16_t bfloats[MOST_SHOWN];
} Start;

/* Prints element `i`, and returns its size; 0 for a type that this program does not show. */
static size_t print_element(hgc_type type, const Start *start, size_t i)
{
    union {
        uint32_t bits;
        float value;
    } widened = {(uint32_t)start->bfloats[i] << 16};
    switch (type) {
    case HGC_TYPE_HALF:
        printf(" %g", (double)start->halves[i]);
        return sizeof *start->halves;
    case HGC_TYPE_BFLOAT16:
        printf(" %g", widened.value);
        return sizeof *start->bfloats;
    case HGC_TYPE_FLOAT:
        printf(" %g", start->floats[i]);
        return sizeof *start->floats;
    case HGC_TYPE_INT64:
        printf(" %lld", (long long)start->longs[i]);
        return sizeof *start->longs;
    default:
        return 0;
    }
}

static void print_output(const hgc_graph *graph, const hgc_tensor *tensor, const void *device,
                         size_t bytes)
{
    Start start = {0};
    check(
        hgc_copy_to_host(graph, &start, device, bytes < sizeof start ? bytes : sizeof start, &why));
    printf("%s, %zu bytes:", tensor->name, bytes);
    for (size_t i = 0, shown = 0; i < MOST_SHOWN && shown < bytes; i++)
        shown += print_element(tensor->type, &start, i);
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
        char *rest = "";
        symbols[i] = value ? strtoll(value, &rest, 10) : symbol->typical;
        if (*rest)
            fail("a symbol's value must be a whole number, not ", value);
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
