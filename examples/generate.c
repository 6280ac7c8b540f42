/* Decodes tokens greedily with a language model, and prints their ids.
 *
 *     cc generate.c $(pkg-config --cflags --libs hgc) -pthread -o generate
 *     ./generate model.hgc COUNT [--threads N] TOKEN...
 *
 * The model has the entries "prefill" and "decode", which keep their cache in state. They take
 * `tokens` [1, length] and `positions` [length], and give the token `next`, all as int64. The
 * length is prefill's one symbol, and 1 in decode. An entry may keep either input in state instead,
 * as those from `python -m hgc build` do.
 *
 * With --threads, it also checks that N sequences give the same tokens on N threads as on one. */
#include <hgc.h>

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 64, MOST_TOKENS = 1 << 24 };

static _Thread_local hgc_error why;

static _Noreturn void fail(const char *message)
{
    fprintf(stderr, "generate: %s\n", message);
    exit(EXIT_FAILURE);
}

static void check(hgc_status status)
{
    if (status != HGC_OK)
        fail(why.message);
}

static int64_t *new_tokens(int64_t count)
{
    int64_t *tokens = calloc((size_t)count, sizeof *tokens);
    if (!tokens)
        fail("out of memory");
    return tokens;
}

/* An entry, and the device memory of its launches. */
enum { TOKENS, POSITIONS, NEXT, TENSORS };
typedef struct {
    const hgc_graph *entry;
    void *memory[TENSORS];
    hgc_binding bindings[TENSORS];
    hgc_launch_args args;
} Step;

static void step_open(Step *step, const hgc_graph *model, const char *name, hgc_state *state,
                      void *stream)
{
    static const char *const names[TENSORS] = {"tokens", "positions", "next"};
    const hgc_graph *entry = step->entry = hgc_find_entry(model, name);
    size_t count = 0;
    for (int t = 0; t < TENSORS; t++) {
        const hgc_tensor *tensor = hgc_find_tensor(entry, names[t]);
        step->memory[t] = NULL;
        if (!tensor && t != NEXT)
            continue;
        if (!tensor || tensor->type != HGC_TYPE_INT64)
            fail("need the entries prefill and decode, with int64 tokens, positions and next");
        check(hgc_device_alloc(entry, tensor->bytes, &step->memory[t], &why));
        step->bindings[count++] = (hgc_binding){tensor->uid, step->memory[t]};
    }
    step->args = (hgc_launch_args){.struct_size = sizeof step->args,
                                   .bindings = step->bindings,
                                   .binding_count = count,
                                   .workspace_bytes = hgc_workspace_size(entry),
                                   .stream = stream,
                                   .state = state};
    check(hgc_device_alloc(entry, step->args.workspace_bytes, &step->args.workspace, &why));
}

static void step_close(Step *step)
{
    for (int t = 0; t < TENSORS; t++)
        hgc_device_free(step->entry, step->memory[t]);
    hgc_device_free(step->entry, step->args.workspace);
}

static void step_feed(const Step *step, const int64_t *tokens, const int64_t *positions,
                      int64_t length)
{
    size_t bytes = (size_t)length * sizeof *tokens;
    if (step->memory[TOKENS])
        check(hgc_copy_to_device(step->entry, step->memory[TOKENS], tokens, bytes, &why));
    if (step->memory[POSITIONS])
        check(hgc_copy_to_device(step->entry, step->memory[POSITIONS], positions, bytes, &why));
}

/* This waits for the stream. A token or a position that is out of range shows here. */
static int64_t step_result(const Step *step)
{
    int64_t next;
    check(hgc_check_faults(step->entry, step->args.stream, &why));
    check(hgc_copy_to_host(step->entry, &next, step->memory[NEXT], sizeof next, &why));
    return next;
}

typedef struct {
    const hgc_graph *model;
    int64_t *prompt, length;
    int64_t *generated, count;
} Sequence;

static int64_t prefill(const Sequence *sequence, hgc_state *state, void *stream)
{
    Step step;
    step_open(&step, sequence->model, "prefill", state, stream);
    step.args.symbols = &sequence->length;
    step.args.symbol_count = 1;
    /* This refuses a prompt that is longer than the buffers. */
    check(
        hgc_workspace_size_at(step.entry, step.args.symbols, 1, &step.args.workspace_bytes, &why));
    int64_t *positions = new_tokens(sequence->length);
    for (int64_t i = 0; i < sequence->length; i++)
        positions[i] = i;
    step_feed(&step, sequence->prompt, positions, sequence->length);
    free(positions);
    check(hgc_launch(step.entry, &step.args, &why));
    int64_t next = step_result(&step);
    step_close(&step);
    return next;
}

/* Each sequence has a state and a stream of its own, so any number can share the model. */
static void *generate(void *argument)
{
    const Sequence *sequence = argument;
    hgc_state *state;
    void *stream;
    check(hgc_state_create(sequence->model, &state, &why));
    check(hgc_stream_create(sequence->model, &stream, &why));
    sequence->generated[0] = prefill(sequence, state, stream);

    /* Only the contents of device memory change from token to token, so one launch is prepared. */
    Step step;
    hgc_prepared *decode;
    step_open(&step, sequence->model, "decode", state, stream);
    check(hgc_prepare(step.entry, &step.args, &decode, &why));
    for (int64_t i = 1; i < sequence->count; i++) {
        int64_t position = sequence->length + i - 1;
        step_feed(&step, &sequence->generated[i - 1], &position, 1);
        check(hgc_replay(decode, &why));
        sequence->generated[i] = step_result(&step);
    }
    hgc_prepared_free(decode);
    step_close(&step);
    hgc_stream_free(sequence->model, stream);
    hgc_state_free(state);
    return NULL;
}

/* Each thread's prompt is rotated further, so that sharing a cache would change their tokens. */
static void compare_threads(const Sequence *first, int count)
{
    Sequence alone[MOST_THREADS], together[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    for (int t = 0; t < count; t++) {
        alone[t] = *first;
        alone[t].prompt = new_tokens(first->length);
        for (int64_t i = 0; i < first->length; i++)
            alone[t].prompt[i] = first->prompt[(i + t) % first->length];
        together[t] = alone[t];
        together[t].generated = new_tokens(first->count);
        if (t > 0) {
            alone[t].generated = new_tokens(first->count);
            generate(&alone[t]);
        }
    }
    for (int t = 0; t < count; t++)
        if (pthread_create(&threads[t], NULL, generate, &together[t]) != 0)
            fail("cannot start a thread");
    for (int t = 0; t < count; t++) {
        pthread_join(threads[t], NULL);
        size_t bytes = (size_t)first->count * sizeof(int64_t);
        if (memcmp(alone[t].generated, together[t].generated, bytes) != 0)
            fail("the threads' tokens differ from one thread's");
        free(alone[t].prompt);
        free(together[t].generated);
        if (t > 0)
            free(alone[t].generated);
    }
    fprintf(stderr, "%d threads give the same tokens as one\n", count);
}

static int64_t number(const char *text, int64_t least, int64_t most)
{
    char *end;
    long long value = text ? strtoll(text, &end, 10) : 0;
    if (!text || end == text || *end || value < least || value > most) {
        fprintf(stderr, "usage: generate MODEL.hgc COUNT [--threads N] TOKEN...\n");
        exit(2);
    }
    return value;
}

int main(int argc, char **argv)
{
    Sequence sequence = {.count = number(argc > 3 ? argv[2] : NULL, 1, MOST_TOKENS)};
    int threads = 1;
    sequence.prompt = new_tokens(argc);
    for (int i = 3; i < argc || !sequence.length; i++) {
        if (i < argc && strcmp(argv[i], "--threads") == 0)
            threads = (int)number(argv[++i], 1, MOST_THREADS);
        else
            sequence.prompt[sequence.length++] = number(argv[i], 0, INT64_MAX);
    }
    hgc_graph *model;
    check(hgc_load_file(argv[1], &model, &why));
    sequence.model = model;
    sequence.generated = new_tokens(sequence.count);
    generate(&sequence);
    for (int64_t i = 0; i < sequence.count; i++)
        printf("%" PRId64 "%c", sequence.generated[i], i + 1 < sequence.count ? ' ' : '\n');
    if (threads > 1)
        compare_threads(&sequence, threads);
    free(sequence.prompt);
    free(sequence.generated);
    hgc_unload(model);
    return EXIT_SUCCESS;
}
