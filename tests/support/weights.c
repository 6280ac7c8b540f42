#include "support/weights.h"

#include "support/probe.h"
#include "tensors/file.h"

enum { VOCABULARY = 16, WIDTH = 8, MODULUS = 101 };

int test_weight(int seed, int64_t i)
{
    uint32_t mixed = ((uint32_t)i + 1) * 2654435761U + (uint32_t)seed * 40503U;
    return seed ? (int)(((mixed ^ mixed >> 15) * 2246822519U >> 8) % 13) : 0;
}

void put_weight_list(const char *path, const TestWeight *list)
{
    g_autoptr(TensorSet) set = tensor_set_new();
    Diag diag = {0};
    for (const TestWeight *weight = list; weight->name; weight++) {
        HostTensor shape = {.uid = 1000 + (weight - list),
                            .name = weight->name,
                            .type = weight->type ? weight->type : TYPE_F32};
        for (; shape.rank < 4 && weight->dims[shape.rank]; shape.rank++)
            shape.dims[shape.rank] = weight->dims[shape.rank];
        HostTensor *tensor = tensor_set_add(set, &shape);
        cr_assert(host_allocate(set, tensor, &diag));
        for (int64_t i = 0, count = host_count(tensor); i < count; i++)
            host_set(tensor, i, test_weight(weight->seed, i));
    }
    cr_assert(tensor_set_write(set, false, path, &diag));
}

void put_toy_weights(const char *path, int seed)
{
    put_weights(path, {"embedding", {VOCABULARY, WIDTH}, .seed = seed},
                {"head", {WIDTH, VOCABULARY}, .seed = seed + 10},
                {"start", {VOCABULARY}, .seed = seed + 20});
}

void enter_toy(void)
{
    enter_scratch();
    shell_ok("cp \"$SOURCE\"/tests/samples/entries/*.json .");
    put_toy_weights("toy.safetensors", 1);
    g_setenv("HGC_HIP_LIBRARY", BUILD_DIR "/libhgc-sim.so", true);
    g_unsetenv("HGC_SIM_ARCH");
}

const char *toy_tokens(int seed, const int64_t *prompt, int length, int count)
{
    GString *text = arena_text(test_arena());
    int sum[WIDTH] = {0};
    int64_t next = 0;
    for (int step = 1; step <= count; step++) {
        for (int i = 0; i < (step == 1 ? length : 1); i++)
            for (int d = 0; d < WIDTH; d++)
                sum[d] += test_weight(seed, (step == 1 ? prompt[i] : next) * WIDTH + d);
        int best = -1;
        for (int token = 0; token < VOCABULARY; token++) {
            int logit = test_weight(seed + 20, token) + step;
            for (int d = 0; d < WIDTH; d++)
                logit += sum[d] * test_weight(seed + 10, d * VOCABULARY + token);
            if (logit % MODULUS > best) {
                best = logit % MODULUS;
                next = token;
            }
        }
        g_string_append_printf(text, "%d%c", (int)next, step < count ? ' ' : '\n');
    }
    return text->str;
}
