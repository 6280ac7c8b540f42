/* Which tensor a key in a tensor file means. A tensor's keys are its name, its uid in decimal,
 * "name:NAME" and "uid:UID". Inputs and outputs are looked up separately. */
#ifndef HGC_TENSORS_KEYS_H
#define HGC_TENSORS_KEYS_H

#include "tensors/host.h"

/* All keys of a tensor, for g_strfreev. `name` may be NULL or empty. */
char **keys_of(int64_t uid, const char *name);

/* Whether the key is one of those that come from the name. */
bool key_is_name(const char *key, const char *name);

/* Records the keys of a tensor that joins the set. */
void keys_add(TensorSet *set, HostTensor *tensor);

/* The first tensor with that key, or NULL. */
HostTensor *key_find(const TensorSet *set, bool outputs, const char *key);

/* If several tensors have the key, a message for g_free that says so; else NULL. */
char *key_ambiguity(const TensorSet *set, bool outputs, const char *key);

/* The simplest key that cannot be mistaken for another tensor's. NULL after reporting that there is
 * none. */
const char *key_to_write(const TensorSet *set, const HostTensor *tensor, Diag *diag);

#endif
