#include "tune/file.h"

#include "base/file.h"
#include "graph/names.h"
#include "read/json.h"

#include <cJSON.h>
#include <math.h>
#include <string.h>

enum { TUNING_VERSION = 1 };
static const char format_name[] = "hgc-tuning";

struct Tuning {
    Arena *arena;
    const char *path;
    GTree *entries; /* each Tuned is its own key */
};

static int compare_entries(const void *left, const void *right)
{
    const Tuned *a = left, *b = right;
    int order = g_ascii_strcasecmp(a->arch, b->arch);
    return order ? order : g_ascii_strcasecmp(a->key, b->key);
}

Tuning *tuning_new(Arena *arena)
{
    Tuning tuning = {arena, "the tuning file",
                     arena_own(arena, g_tree_new(compare_entries), (GDestroyNotify)g_tree_unref)};
    return ARENA_COPY(arena, Tuning, &tuning, 1);
}

void tuning_put(Tuning *tuning, const Tuned *entry)
{
    Tuned *copy = ARENA_COPY(tuning->arena, Tuned, entry, 1);
    const char **texts[] = {&copy->arch, &copy->key, &copy->schedule, &copy->kernel, &copy->device};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (*texts[i])
            *texts[i] = arena_printf(tuning->arena, "%s", *texts[i]);
    g_tree_replace(tuning->entries, copy, copy);
}

static const char *text_in(const Json *object, const char *key)
{
    const Json *value = json_get(object, key);
    return value && value->kind == JSON_STRING ? value->text : NULL;
}

static double number_in(const Json *object, const char *key)
{
    const Json *value = json_get(object, key);
    return value && value->kind == JSON_NUMBER ? g_ascii_strtod(value->text, NULL) : 0;
}

static void read_entry(Tuning *tuning, const Json *item, Diag *diag)
{
    Tuned entry = {text_in(item, "arch"),        text_in(item, "key"),
                   text_in(item, "schedule"),    text_in(item, "kernel"),
                   text_in(item, "device"),      number_in(item, "median_us"),
                   number_in(item, "default_us")};
    const char *missing = !entry.arch       ? "arch"
                          : !entry.key      ? "key"
                          : !entry.schedule ? "schedule"
                                            : NULL;
    if (missing)
        diag_error(diag, &item->place, "need an object with a string under \"%s\"", missing);
    else if (!g_regex_match_simple("^[ ,]*+(?:\\w++=-?\\d++(?:[ ,]++|$))*+$", entry.schedule, 0, 0))
        diag_error(diag, &json_get(item, "schedule")->place,
                   "found \"%s\"; need pairs such as \"tile_m=128 tile_n=64\"",
                   text_shown(tuning->arena, entry.schedule));
    else if (g_tree_lookup(tuning->entries, &entry))
        diag_error(diag, &item->place, "an earlier entry has the same arch and key; keep one");
    else
        tuning_put(tuning, &entry);
}

static void read_document(Tuning *tuning, const Json *root, Diag *diag)
{
    const char *format = text_in(root, "format");
    const Json *kernels = json_get(root, "kernels");
    double version = number_in(root, "format_version");
    if (!format || g_ascii_strcasecmp(format, format_name) != 0) {
        diag_error(diag, &root->place, "this is not a tuning file; `hgc tune` writes one");
    } else if (version != TUNING_VERSION) {
        diag_error(diag, &root->place, "format_version is %g; this hgc reads version %d", version,
                   TUNING_VERSION);
    } else if (!kernels || kernels->kind != JSON_ARRAY) {
        diag_error(diag, &root->place, "need an array under \"kernels\"");
    } else {
        JSON_EACH (item, kernels)
            read_entry(tuning, item, diag);
    }
}

Tuning *tuning_read(Arena *arena, const char *path, Diag *diag)
{
    g_autoptr(GBytes) bytes = file_read(path, JSON_MAX_BYTES, diag);
    if (!bytes)
        return NULL;
    Tuning *tuning = tuning_new(arena);
    const char *outer_file = diag->file;
    diag->file = tuning->path = arena_printf(arena, "%s", file_label(path));
    int errors = diag->errors;
    size_t size;
    const char *text = g_bytes_get_data(bytes, &size);
    g_autoptr(Arena) scratch = arena_new();
    const Json *root = json_parse(scratch, text ? text : "", size, diag);
    if (root)
        read_document(tuning, root, diag);
    diag->file = outer_file;
    return diag->errors == errors ? tuning : NULL;
}

#define EACH_ENTRY(node, tuning)                                                                   \
    for (GTreeNode * (node) = g_tree_node_first((tuning)->entries); (node);                        \
         (node) = g_tree_node_next(node))

GHashTable *tuning_for(const Tuning *tuning, const Target *target)
{
    GHashTable *table = arena_table(tuning->arena, g_str_hash, g_str_equal);
    EACH_ENTRY (node, tuning) {
        const Tuned *entry = g_tree_node_value(node);
        if (g_ascii_strcasecmp(entry->arch, target->arch) == 0)
            g_hash_table_insert(table,
                                arena_own(tuning->arena, g_ascii_strdown(entry->key, -1), g_free),
                                (void *)entry->schedule);
    }
    return table;
}

void tuning_check_use(const Tuning *tuning, const Plan *plan, Diag *diag)
{
    bool tunable = false;
    for (int l = 0; l < plan->launch_count; l++) {
        const Launch *launch = plan->launches[l];
        Tuned wanted = {.arch = plan->target->arch, .key = launch->tuning_key};
        if (wanted.key && g_tree_lookup(tuning->entries, &wanted))
            return;
        tunable |= launch->choices && launch->choices[0];
    }
    if (tunable)
        diag_warning(diag, NULL,
                     "%s has none of this graph's kernels for %s, so they follow the "
                     "default rules",
                     tuning->path, plan->target->arch);
}

static void add_entry(cJSON *kernels, const Tuned *entry)
{
    cJSON *item = cJSON_CreateObject();
    cJSON_AddItemToArray(kernels, item);
    const char *const texts[][2] = {{"arch", entry->arch},
                                    {"key", entry->key},
                                    {"schedule", entry->schedule},
                                    {"kernel", entry->kernel},
                                    {"device", entry->device}};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (texts[i][1])
            cJSON_AddStringToObject(item, texts[i][0], texts[i][1]);
    if (entry->median_us > 0) {
        cJSON_AddNumberToObject(item, "median_us", round(entry->median_us * 100) / 100);
        cJSON_AddNumberToObject(item, "default_us", round(entry->default_us * 100) / 100);
    }
}

GBytes *tuning_text(const Tuning *tuning)
{
    cJSON *root = cJSON_CreateObject();
    cJSON_AddStringToObject(root, "format", format_name);
    cJSON_AddNumberToObject(root, "format_version", TUNING_VERSION);
    cJSON *kernels = cJSON_AddArrayToObject(root, "kernels");
    EACH_ENTRY (node, tuning)
        add_entry(kernels, g_tree_node_value(node));
    char *json = cJSON_Print(root);
    char *text = g_strconcat(json, "\n", NULL);
    cJSON_free(json);
    cJSON_Delete(root);
    return g_bytes_new_take(text, strlen(text));
}
