/* Continues a text, as token ids, with a file from `python -m hgc build`.
 *
 *     cc sample.c $(pkg-config --cflags --libs hgc) -o sample
 *     ./sample model.hgc COUNT TEMPERATURE TOP_K TOP_P SEED TOKEN...
 *
 * A temperature of 0 is greedy. */
#include <hgc.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static hgc_error why;

static void need(int holds, const char *message)
{
    if (!holds) {
        fprintf(stderr, "sample: %s\n", message);
        exit(EXIT_FAILURE);
    }
}

#define CHECK(call) need((call) == HGC_OK, why.message)

static int64_t integer(const char *text)
{
    char *end;
    const int64_t value = strtoll(text, &end, 10);
    need(*text && !*end, "need a whole number");
    return value;
}

static float real(const char *text)
{
    char *end;
    const float value = strtof(text, &end);
    need(*text && !*end, "need a number");
    return value;
}

/* Copies a tensor to new device memory, which lasts until the program ends. */
static hgc_binding bound(const hgc_graph *entry, const char *name, const void *data, size_t bytes)
{
    const hgc_tensor *tensor = hgc_find_tensor(entry, name);
    need(tensor != NULL, "the file is no language model");
    void *memory;
    CHECK(hgc_device_alloc(entry, bytes, &memory, &why));
    CHECK(hgc_copy_to_device(entry, memory, data, bytes, &why));
    return (hgc_binding){tensor->uid, memory};
}

/* `bindings` starts with the inputs, and has room for the result, which goes to `next`. */
static hgc_prepared *prepared(const hgc_graph *entry, hgc_state *state, hgc_binding *bindings,
                              size_t inputs, void *next, const int64_t *length)
{
    need(hgc_find_tensor(entry, "next") != NULL, "the file is no language model");
    bindings[inputs] = (hgc_binding){hgc_find_tensor(entry, "next")->uid, next};
    hgc_launch_args args = {.struct_size = sizeof args, .bindings = bindings, .state = state};
    args.binding_count = inputs + 1;
    args.symbols = length;
    args.symbol_count = length != NULL;
    /* This refuses a prompt that is longer than the context. */
    CHECK(hgc_workspace_size_at(entry, length, args.symbol_count, &args.workspace_bytes, &why));
    CHECK(hgc_device_alloc(entry, args.workspace_bytes, &args.workspace, &why));
    hgc_prepared *launch;
    CHECK(hgc_prepare(entry, &args, &launch, &why));
    return launch;
}

int main(int argc, char **argv)
{
    need(argc > 7, "usage: sample MODEL.hgc COUNT TEMPERATURE TOP_K TOP_P SEED TOKEN...");
    const int64_t count = integer(argv[2]), top_k = integer(argv[4]), seed = integer(argv[6]);
    const float temperature = real(argv[3]), top_p = real(argv[5]);
    int64_t token, length = argc - 7, prompt[length];
    for (int i = 0; i < length; i++)
        prompt[i] = integer(argv[7 + i]);

    hgc_graph *model;
    hgc_state *state;
    void *next;
    CHECK(hgc_load_file(argv[1], &model, &why));
    CHECK(hgc_state_create(model, &state, &why));
    CHECK(hgc_device_alloc(model, sizeof token, &next, &why));

    const hgc_graph *entry = hgc_find_entry(model, "prefill");
    hgc_binding text[2] = {bound(entry, "tokens", prompt, sizeof prompt)};
    hgc_prepared *prefill = prepared(entry, state, text, 1, next, &length);
    need(count <= hgc_symbol_at(entry, 0)->max - length + 1, "the context has no room for so many");
    hgc_prepared *decode = prepared(hgc_find_entry(model, "decode"), state, text, 0, next, NULL);
    entry = hgc_find_entry(model, "sample");
    hgc_binding choices[5] = {bound(entry, "temperature", &temperature, sizeof temperature),
                              bound(entry, "top_k", &top_k, sizeof top_k),
                              bound(entry, "top_p", &top_p, sizeof top_p),
                              bound(entry, "seed", &seed, sizeof seed)};
    hgc_prepared *sample = prepared(entry, state, choices, 4, next, NULL);

    /* The position and the last token are state, so the host has nothing to send. */
    for (int64_t i = 0; i < count; i++) {
        CHECK(hgc_replay(i ? decode : prefill, &why));
        if (temperature > 0)
            CHECK(hgc_replay(sample, &why));
        CHECK(hgc_check_faults(model, NULL, &why));
        CHECK(hgc_copy_to_host(model, &token, next, sizeof token, &why));
        printf("%" PRId64 "%c", token, i + 1 < count ? ' ' : '\n');
    }
    return EXIT_SUCCESS;
}
