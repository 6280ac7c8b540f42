#include "tensors/keys.h"

#include <inttypes.h>

/* The tensors that one key could mean. */
typedef struct {
    HostTensor *first, *second;
    int named; /* how many have it as their name */
} Claim;

char **keys_of(int64_t uid, const char *name)
{
    g_autoptr(GStrvBuilder) keys = g_strv_builder_new();
    g_autofree char *marked_uid = g_strdup_printf("uid:%" PRId64, uid);
    g_autofree char *marked_name = name && *name ? g_strconcat("name:", name, NULL) : NULL;
    if (marked_name)
        g_strv_builder_add(keys, name);
    g_strv_builder_add(keys, strchr(marked_uid, ':') + 1);
    if (marked_name)
        g_strv_builder_add(keys, marked_name);
    g_strv_builder_add(keys, marked_uid);
    return g_strv_builder_end(keys);
}

bool key_is_name(const char *key, const char *name)
{
    g_autofree char *marked = g_strconcat("name:", name, NULL);
    return *name && (strcmp(key, name) == 0 || strcmp(key, marked) == 0);
}

void keys_add(TensorSet *set, HostTensor *tensor)
{
    GHashTable *claims = set->by_key[tensor->is_output];
    char **keys =
        arena_own(set->arena, keys_of(tensor->uid, tensor->name), (GDestroyNotify)g_strfreev);
    for (char **key = keys; *key; key++) {
        Claim *claim = g_hash_table_lookup(claims, *key);
        if (!claim) {
            claim = ARENA_COPY(set->arena, Claim, &(Claim){.first = tensor}, 1);
            g_hash_table_insert(claims, *key, claim);
        }
        if (claim->first != tensor && !claim->second)
            claim->second = tensor;
        claim->named += key == keys && *tensor->name;
    }
}

HostTensor *key_find(const TensorSet *set, bool outputs, const char *key)
{
    const Claim *claim = g_hash_table_lookup(set->by_key[outputs], key);
    return claim ? claim->first : NULL;
}

char *key_ambiguity(const TensorSet *set, bool outputs, const char *key)
{
    const Claim *claim = g_hash_table_lookup(set->by_key[outputs], key);
    if (!claim || !claim->second)
        return NULL;
    g_autofree char *given = name_label(key);
    g_autofree char *first = host_label(claim->first), *second = host_label(claim->second);
    return g_strdup_printf("the key %s could mean %s or %s; write \"uid:%" PRId64
                           "\" or \"uid:%" PRId64 "\"%s",
                           given, first, second, claim->first->uid, claim->second->uid,
                           claim->named == 1 ? ", or put \"name:\" before a name" : "");
}

const char *key_to_write(const TensorSet *set, const HostTensor *tensor, Diag *diag)
{
    g_auto(GStrv) keys = keys_of(tensor->uid, tensor->name);
    for (char **key = keys; *key; key++) {
        const Claim *claim = g_hash_table_lookup(set->by_key[tensor->is_output], *key);
        /* Outputs are looked up by name, by programs that know nothing of uids. */
        bool is_own_name =
            tensor->is_output && claim->named == 1 && strcmp(*key, tensor->name) == 0;
        if ((!claim->second || is_own_name) && strcmp(*key, "__metadata__") != 0)
            return arena_printf(set->arena, "%s", *key);
    }
    g_autofree char *label = host_label(tensor);
    diag_fail(diag, STATUS_BAD_INPUT, "every key for %s is another tensor's name; rename it",
              label);
    return NULL;
}
