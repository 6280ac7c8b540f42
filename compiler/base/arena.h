/* Memory that is freed all at once: a graph, its IR and its plan each live in an arena. */
#ifndef HGC_BASE_ARENA_H
#define HGC_BASE_ARENA_H

#include <glib.h>
#include <stddef.h>

typedef struct Arena Arena;

Arena *arena_new(void);
void arena_free(Arena *arena);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Arena, arena_free)

/* Zeroed, and never NULL. */
void *arena_alloc(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *data, size_t count, size_t size);
char *arena_printf(Arena *arena, const char *format, ...) G_GNUC_PRINTF(2, 3);
char *arena_vprintf(Arena *arena, const char *format, va_list args) G_GNUC_PRINTF(2, 0);

#define ARENA_NEW(arena, Type, count) ((Type *)arena_alloc(arena, (size_t)(count), sizeof(Type)))
#define ARENA_COPY(arena, Type, data, count)                                                       \
    ((Type *)arena_copy(arena, (const void *)(data), (size_t)(count), sizeof(Type)))

/* Makes the arena call `release(object)` when it is freed. Returns `object`. */
void *arena_own(Arena *arena, void *object, GDestroyNotify release);

/* GLib containers that the arena owns. */
GArray *arena_array(Arena *arena, size_t record_bytes);
GPtrArray *arena_list(Arena *arena);
GString *arena_text(Arena *arena);
GHashTable *arena_table(Arena *arena, GHashFunc hash, GEqualFunc equal);

#endif
