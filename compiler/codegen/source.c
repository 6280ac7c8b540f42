#include "codegen/source.h"

#include "base/embedded.h"

#include <string.h>

enum { LONGEST_NAME = 40, LONGEST_COMMENT = 60 };

void source_target(GString *out, const Target *target)
{
    target_macros(out, target);
    g_string_append_c(out, '\n');
}

void source_include(GString *out, const Target *target, GHashTable *included, const char *path)
{
    static const char directive[] = "#include \"";
    if (strcmp(path, "hardware.hip") == 0)
        path = target->family->vendor->hardware_layer;
    else if (strcmp(path, "lanes.hip") == 0)
        path = target->family->vendor->lanes_layer;
    else if (strcmp(path, "matrix.hip") == 0)
        path = target->family->matrix.layer;
    if (!g_hash_table_add(included, g_strdup(path)))
        return;

    /* A file's opening comment is held back, to stand after the files that it includes. */
    g_autoptr(GString) held = g_string_new("");
    g_string_printf(held, "// ---- %s\n", path);
    g_auto(GStrv) lines = g_strsplit(embedded_text(path), "\n", -1);
    bool opening = true;
    for (char **line = lines; *line; line++) {
        if (g_str_has_prefix(*line, directive)) {
            *strrchr(*line, '"') = '\0';
            source_include(out, target, included, *line + strlen(directive));
            continue;
        }
        if (opening && **line && !g_str_has_prefix(*line, "//")) {
            g_string_append(out, held->str);
            opening = false;
        }
        g_string_append_printf(opening ? held : out, "%s\n", *line);
    }
}

const char *source_name(Arena *arena, GHashTable *taken, const char *name, const char *suffix)
{
    g_autoptr(GString) stem = g_string_new("");
    bool gap = false;
    for (const char *c = name; *c && stem->len < LONGEST_NAME; c++) {
        if (!g_ascii_isalnum(*c)) {
            gap = stem->len > 0;
            continue;
        }
        if (gap || (!stem->len && g_ascii_isdigit(*c)))
            g_string_append_c(stem, gap ? '_' : 't');
        g_string_append_c(stem, g_ascii_tolower(*c));
        gap = false;
    }
    const char *text = stem->len ? stem->str : "t";
    char *first = arena_printf(arena, "%s%s", text, suffix), *result = first;
    /* A name's entry counts its repeats, so that many alike take no longer each. */
    guint repeats = GPOINTER_TO_UINT(g_hash_table_lookup(taken, first));
    while (g_hash_table_contains(taken, result))
        result = arena_printf(arena, "%s_%u%s", text, ++repeats + 1, suffix);
    g_hash_table_insert(taken, result, NULL);
    g_hash_table_insert(taken, first, GUINT_TO_POINTER(repeats));
    return result;
}

const char *source_comment(Arena *arena, const char *text)
{
    char *safe = arena_printf(arena, "%.*s", LONGEST_COMMENT, text);
    /* A backslash, or the trigraph for one, would join the next line to the comment. */
    for (char *c = safe; *c; c++)
        if (!g_ascii_isprint(*c) || *c == '\\' || *c == '?')
            *c = '.';
    return safe;
}

char *source_anonymous(const char *text, GHashTable *names)
{
    GString *out = g_string_new("");
    g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (const char *c = text; *c;) {
        size_t length = 0;
        while (g_ascii_isalnum(c[length]) || c[length] == '_')
            length++;
        if (!length) {
            bool comment = c[0] == '/' && c[1] == '/';
            if (!comment)
                g_string_append_c(out, *c);
            c += comment ? strcspn(c, "\n") : 1;
            continue;
        }
        g_autofree char *word = g_strndup(c, length);
        c += length;
        if (!g_hash_table_contains(names, word)) {
            g_string_append(out, word);
            continue;
        }
        if (!g_hash_table_contains(numbers, word))
            g_hash_table_insert(numbers, g_strdup(word),
                                GUINT_TO_POINTER(g_hash_table_size(numbers)));
        g_string_append_printf(out, "@%u", GPOINTER_TO_UINT(g_hash_table_lookup(numbers, word)));
    }
    return g_string_free(out, FALSE);
}
