#include "base/arena.h"

#include <stdalign.h>
#include <string.h>

enum { BLOCK_BYTES = 64 * 1024 };

typedef struct {
    void *object;
    GDestroyNotify release;
} Owned;

struct Arena {
    GArray *owned;
    char *next;
    size_t left;
};

Arena *arena_new(void)
{
    Arena *arena = g_new0(Arena, 1);
    arena->owned = g_array_new(FALSE, FALSE, sizeof(Owned));
    return arena;
}

void arena_free(Arena *arena)
{
    if (!arena)
        return;
    for (guint i = arena->owned->len; i-- > 0;) {
        Owned owned = g_array_index(arena->owned, Owned, i);
        owned.release(owned.object);
    }
    g_array_unref(arena->owned);
    g_free(arena);
}

void *arena_own(Arena *arena, void *object, GDestroyNotify release)
{
    Owned owned = {object, release};
    g_array_append_val(arena->owned, owned);
    return object;
}

void *arena_alloc(Arena *arena, size_t count, size_t size)
{
    if (size && count > BLOCK_BYTES / 8 / size)
        return arena_own(arena, g_malloc0_n(count, size), g_free);
    size_t bytes = (MAX(count * size, 1) + alignof(max_align_t) - 1) & -alignof(max_align_t);
    if (bytes > arena->left) {
        arena->next = arena_own(arena, g_malloc0(BLOCK_BYTES), g_free);
        arena->left = BLOCK_BYTES;
    }
    void *memory = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return memory;
}

void *arena_copy(Arena *arena, const void *data, size_t count, size_t size)
{
    void *copy = arena_alloc(arena, count, size);
    return count ? memcpy(copy, data, count * size) : copy;
}

char *arena_vprintf(Arena *arena, const char *format, va_list args)
{
    g_autofree char *text = g_strdup_vprintf(format, args);
    return arena_copy(arena, text, strlen(text) + 1, 1);
}

char *arena_printf(Arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

static void release_list(void *list)
{
    g_ptr_array_unref(list);
}

static void release_text(void *text)
{
    g_string_free(text, TRUE);
}

static void release_table(void *table)
{
    g_hash_table_unref(table);
}

static void release_array(void *array)
{
    g_array_unref(array);
}

GArray *arena_array(Arena *arena, size_t record_bytes)
{
    return arena_own(arena, g_array_new(FALSE, FALSE, (guint)record_bytes), release_array);
}

GPtrArray *arena_list(Arena *arena)
{
    return arena_own(arena, g_ptr_array_new(), release_list);
}

GString *arena_text(Arena *arena)
{
    return arena_own(arena, g_string_new(""), release_text);
}

GHashTable *arena_table(Arena *arena, GHashFunc hash, GEqualFunc equal)
{
    return arena_own(arena, g_hash_table_new(hash, equal), release_table);
}
