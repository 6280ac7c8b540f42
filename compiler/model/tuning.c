#include "model/tuning.h"

#include "base/file.h"
#include "base/text.h"
#include "graph/names.h"
#include "import/json/json.h"

#include <cJSON.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

/* The versions differ only in their keys: see schedule/tuning_key.h. A key of one cannot be taken
 * for a key of the other, so a file that is added to keeps its old entries as they are. */
enum { FIRST_VERSION = 1, TUNING_VERSION = 2 };
static const char format_name[] = "hgc-tuning";

struct Tuning {
    Arena *arena;
    const char *path;
    GTree *entries;   /* a set of Tuned, ordered by arch and key */
    const Json *root; /* of the file that it was read from, or NULL */
    bool has_comments;
};

static int compare_entries(const void *left, const void *right)
{
    const Tuned *a = left, *b = right;
    int order = g_ascii_strcasecmp(a->arch, b->arch);
    return order ? order : g_ascii_strcasecmp(a->key, b->key);
}

Tuning *tuning_new(Arena *arena)
{
    Tuning tuning = {
        .arena = arena,
        .path = "the tuning file",
        .entries = arena_own(arena, g_tree_new(compare_entries), (GDestroyNotify)g_tree_unref)};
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
    Tuned entry = {text_in(item, "arch"),         text_in(item, "key"),
                   text_in(item, "schedule"),     text_in(item, "kernel"),
                   text_in(item, "device"),       number_in(item, "median_us"),
                   number_in(item, "default_us"), item};
    const char *missing = !entry.arch       ? "arch"
                          : !entry.key      ? "key"
                          : !entry.schedule ? "schedule"
                                            : NULL;
    if (missing)
        diag_error(diag, &item->place, "need an object with a string under \"%s\"", missing);
    else if (!schedule_parse(tuning->arena, entry.schedule, NULL))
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
    const Json *version = json_get(root, "format_version");
    double number = number_in(root, "format_version");
    if (!format || g_ascii_strcasecmp(format, format_name) != 0) {
        diag_error(diag, &root->place, "this is not a tuning file; `hgc tune` writes one");
    } else if (!version) {
        diag_error(diag, &root->place, "format_version is missing; need %d", TUNING_VERSION);
    } else if (version->kind != JSON_NUMBER) {
        diag_error(diag, &version->place, "format_version is %s; need the number %d",
                   version->kind == JSON_STRING ? "a string" : "not a number", TUNING_VERSION);
    } else if (number != FIRST_VERSION && number != TUNING_VERSION) {
        diag_error(diag, &version->place, "format_version is %s; this hgc reads versions %d and %d",
                   version->text, FIRST_VERSION, TUNING_VERSION);
    } else if (!kernels || kernels->kind != JSON_ARRAY) {
        diag_error(diag, &root->place, "need an array under \"kernels\"");
    } else {
        JSON_EACH (item, kernels)
            read_entry(tuning, item, diag);
    }
}

static bool is_blank(GBytes *bytes)
{
    g_autoptr(GString) text = text_decode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    return text && strspn(text->str, " \t\r\n") == text->len;
}

static Tuning *parse(Arena *arena, const char *path, GBytes *bytes, Diag *diag)
{
    Tuning *tuning = tuning_new(arena);
    const char *outer_file = diag->file;
    diag->file = tuning->path = arena_printf(arena, "%s", file_label(path));
    int errors = diag->errors;
    size_t size;
    const char *text = g_bytes_get_data(bytes, &size);
    if (is_blank(bytes))
        diag_error(diag, NULL, "the tuning file is empty; `hgc tune` writes one");
    else if ((tuning->root = json_parse(arena, text, size, &tuning->has_comments, diag)))
        read_document(tuning, tuning->root, diag);
    diag->file = outer_file;
    return diag->errors == errors ? tuning : NULL;
}

Tuning *tuning_read(Arena *arena, const char *path, Diag *diag)
{
    g_autoptr(GBytes) bytes = file_read(path, JSON_MAX_BYTES, diag);
    return bytes ? parse(arena, path, bytes, diag) : NULL;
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
                                (void *)schedule_parse(tuning->arena, entry->schedule, NULL));
    }
    return table;
}

void tuning_check_use(const Tuning *tuning, const Plan *plan, Diag *diag)
{
    bool tunable = false;
    for (int l = 0; l < plan->launch_count; l++) {
        const Launch *launch = plan->launches[l];
        if (launch->tuned)
            return;
        tunable |= launch->candidate_count > 0;
    }
    if (tunable)
        diag_warning(diag, NULL,
                     "%s has none of this graph's kernels for %s, so they follow the "
                     "default rules",
                     tuning->path, plan->target->arch);
}

static cJSON *copy_json(const Json *json)
{
    if (json->kind == JSON_STRING)
        return cJSON_CreateString(json->text);
    if (json->kind == JSON_NUMBER)
        return cJSON_CreateRaw(json->text);
    if (json->kind == JSON_NULL || json->kind == JSON_BOOL)
        return json->kind == JSON_NULL ? cJSON_CreateNull() : cJSON_CreateBool(json->count);
    cJSON *copy = json->kind == JSON_ARRAY ? cJSON_CreateArray() : cJSON_CreateObject();
    JSON_EACH (item, json) {
        if (json->kind == JSON_ARRAY)
            cJSON_AddItemToArray(copy, copy_json(item));
        else
            cJSON_AddItemToObject(copy, item->key, copy_json(item));
    }
    return copy;
}

/* An object's members keep their order. */
static void set_member(cJSON *object, const char *key, cJSON *value)
{
    if (!cJSON_ReplaceItemInObjectCaseSensitive(object, key, value))
        cJSON_AddItemToObject(object, key, value);
}

static void set_entry(cJSON *item, const Tuned *entry)
{
    const char *const texts[][2] = {{"arch", entry->arch},
                                    {"key", entry->key},
                                    {"schedule", entry->schedule},
                                    {"kernel", entry->kernel},
                                    {"device", entry->device}};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (texts[i][1])
            set_member(item, texts[i][0], cJSON_CreateString(texts[i][1]));
    if (entry->median_us > 0) {
        set_member(item, "median_us", cJSON_CreateNumber(round(entry->median_us * 100) / 100));
        set_member(item, "default_us", cJSON_CreateNumber(round(entry->default_us * 100) / 100));
    }
}

/* Adds the entries of `added` to `file`, and returns the file's new text. */
static char *merged_text(Tuning *file, const Tuning *added)
{
    cJSON *root = file->root ? copy_json(file->root) : cJSON_CreateObject();
    cJSON *kernels = cJSON_CreateArray();
    set_member(root, "format", cJSON_CreateString(format_name));
    set_member(root, "format_version", cJSON_CreateNumber(TUNING_VERSION));
    set_member(root, "kernels", kernels);
    EACH_ENTRY (node, added)
        if (!g_tree_lookup(file->entries, g_tree_node_value(node)))
            tuning_put(file, g_tree_node_value(node));
    EACH_ENTRY (node, file) {
        const Tuned *entry = g_tree_node_value(node), *newer = g_tree_lookup(added->entries, entry);
        cJSON *item = entry->json ? copy_json(entry->json) : cJSON_CreateObject();
        cJSON_AddItemToArray(kernels, item);
        if (newer)
            set_entry(item, newer);
    }
    g_autofree char *json = cJSON_Print(root);
    cJSON_Delete(root);
    return g_strconcat(json, "\n", NULL);
}

static bool is_stream(const char *path)
{
    return file_descriptor_named(path, STDOUT_FILENO) >= 0 ||
           (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR));
}

/* What the file holds so far. NULL after reporting why it cannot be added to. */
static Tuning *read_for_adding(Arena *arena, const char *path, Diag *diag)
{
    if (is_stream(path) || !g_file_test(path, G_FILE_TEST_EXISTS))
        return tuning_new(arena);
    /* It is read in order to be replaced, so it is not one of the inputs. */
    GPtrArray *inputs = g_steal_pointer(&diag->inputs);
    g_autoptr(GBytes) bytes = file_read(path, JSON_MAX_BYTES, diag);
    diag->inputs = inputs;
    if (!bytes || is_blank(bytes))
        return bytes ? tuning_new(arena) : NULL;
    Tuning *tuning = parse(arena, path, bytes, diag);
    if (!tuning || !tuning->has_comments)
        return tuning;
    diag_fail(
        diag, STATUS_BAD_INPUT,
        "%s has comments, which adding to it would lose; move them into keys such as \"note\"",
        path);
    return NULL;
}

bool tuning_can_add(const char *path, Diag *diag)
{
    g_autoptr(Arena) arena = arena_new();
    return read_for_adding(arena, path, diag) && file_check_not_input(path, diag);
}

static bool add_now(const Tuning *tuning, const char *path, Diag *diag)
{
    g_autoptr(Arena) arena = arena_new();
    Tuning *file = read_for_adding(arena, path, diag);
    g_autofree char *text = file ? merged_text(file, tuning) : NULL;
    return text && file_write(path, text, strlen(text), diag);
}

bool tuning_add(const Tuning *tuning, const char *path, Diag *diag)
{
    if (is_stream(path))
        return add_now(tuning, path, diag);
    /* The lock is on the folder, because the file may be absent and is about to be replaced. */
    int lock = file_lock_folder(path, diag);
    bool ok = lock >= 0 && add_now(tuning, path, diag);
    if (lock >= 0)
        close(lock);
    return ok;
}
