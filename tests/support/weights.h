/* Files of weights for tests, and the toy language model in tests/samples/entries. */
#ifndef HGC_TESTS_SUPPORT_WEIGHTS_H
#define HGC_TESTS_SUPPORT_WEIGHTS_H

#include "support/shell.h"
#include "tensors/host.h"

/* A tensor whose element i is test_weight(seed, i). With a seed of 0 it is zeros. */
typedef struct {
    const char *name;
    int64_t dims[4]; /* ended by a 0 */
    int seed;
    DataType type; /* float if unset */
} TestWeight;

/* A whole number from 0 to 12. */
int test_weight(int seed, int64_t i);

/* The list ends with a NULL name. */
void put_weight_list(const char *path, const TestWeight *list);
#define put_weights(path, ...) put_weight_list(path, (TestWeight[]){__VA_ARGS__, {0}})

/* Enters a scratch folder with prefill.json, decode.json, and toy.safetensors of seed 1, and points
 * libhgc at the simulator. */
void enter_toy(void);
void put_toy_weights(const char *path, int seed);

#define COMPILE_TOY "hgc compile prefill.json decode.json --arch gfx942 -Werror "

/* What examples/generate.c should print, worked out on the host. It lasts for the test. */
const char *toy_tokens(int seed, const int64_t *prompt, int length, int count);

#endif
