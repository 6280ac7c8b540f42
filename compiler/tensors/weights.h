/* A tensor's values that are known at build time: weights, and the initial values of state. They
 * are in Tensor.data, or else they come from Tensor.recipe. */
#ifndef HGC_TENSORS_WEIGHTS_H
#define HGC_TENSORS_WEIGHTS_H

#include "base/sink.h"
#include "tensors/host.h"
#include "tensors/recipe.h"

/* A value from the user's weights that shaped the model without being stored in it: a scalar, or
 * state that starts as zeros. The key holds the value. */
typedef struct {
    Hash key;
    const char *name;
} BuiltInValue;

/* The start of the key of an input, which is known by its name, or with NULL by its uid. */
Hash weights_input_key(const char *name, int64_t uid, DataType type);

/* The tensor's recipe, or else a new one that reads its data. */
const Recipe *weights_recipe(Arena *arena, const Tensor *tensor);

/* Equal for two tensors whose bytes in device memory are made in the same way. */
Hash weights_key(const Tensor *tensor, const Recipe *recipe);

/* The size of those bytes, and the bytes themselves, with zeros in any gaps. `buffer` is room to
 * work in, which many calls may share. */
int64_t weights_bytes(const Tensor *tensor);
bool weights_write(const Tensor *tensor, GByteArray *buffer, Sink *sink);

/* A tensor and its buffer, as the subject of a Producer. */
typedef struct {
    const Tensor *tensor;
    GByteArray *buffer;
} WeightsSource;

bool weights_produce(const void *source, Sink *sink);

bool weights_are_zero(const Tensor *tensor);

#endif
