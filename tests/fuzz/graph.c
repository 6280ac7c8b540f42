/* Any text gives either diagnostics or a graph that keeps the promises of graph/graph.h. */
#include "fuzzer.h"

#include "checked_graph.h"
#include "graph/check/check.h"
#include "graph/node_table.h"
#include "graph/passes/optimize.h"
#include "import/read.h"

#include <string.h>

static void require_same(const Graph *graph, const GString *plain, Diag *diag)
{
    g_autoptr(Graph) again = graph_read(plain->str, plain->len, NULL, diag);
    g_autoptr(GString) first = g_string_new(""), second = g_string_new("");
    require(again);
    graph_describe(graph, first);
    graph_describe(again, second);
    require(g_string_equal(first, second));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) text = g_string_new("");
    Diag diag = {.file = "graph.json", .log = text};
    g_autoptr(GString) plain = g_string_new("");
    g_autoptr(Graph) graph = graph_read_plain((const char *)data, size, NULL, plain, &diag);
    require(!graph == (diag.errors > 0));
    if (graph) {
        require_checked(graph);
        graph_describe(graph, text);
        require_same(graph, plain, &diag);
        require(graph_optimize(graph, &(OptimizeOptions){0}, &diag));
        require_checked(graph);
    }
    require(g_utf8_validate_len(text->str, text->len, NULL) && !strpbrk(text->str, "\033\r\b"));
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

#define PICK(random, array) (array)[g_rand_int_range(random, 0, G_N_ELEMENTS(array))]

static const char *const values[] = {
    "0",       "1",       "2",     "3",          "-1",
    "16",      "128",     "0.5",   "2147483647", "1152921504606846976",
    "null",    "true",    "[]",    "[1]",        "[1,2]",
    "[[1,3]]", "1,1",     "\"n\"", "\"batch\"",  "\"x\"",
    "\"y\"",   "\"int4\""};

/* The string or number that starts at or after `at`. */
static void find_token(const GString *text, size_t at, size_t *start, size_t *length)
{
    bool quoted = false;
    for (*start = 0; *start < text->len; ++*start) {
        char byte = text->str[*start];
        if (*start >= at && !quoted && (byte == '"' || g_ascii_isdigit(byte)))
            break;
        quoted ^= byte == '"';
    }
    const char *token = text->str + *start;
    *length = *token == '"' ? strcspn(token + 1, "\"") + 2 : strspn(token, "0123456789.");
    *length = MIN(*length, text->len - *start);
}

/* Changed bytes rarely leave valid JSON, so most mutations swap a token or add a node's key. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    int choice = g_rand_int_range(random, 0, 8);
    if (choice < 2 || size == 0)
        return LLVMFuzzerMutate(data, size, most);
    g_autoptr(GString) text = g_string_new_len((const char *)data, (gssize)size);
    size_t start, length, other, other_length;
    find_token(text, g_rand_int_range(random, 0, (int)size), &start, &length);
    find_token(text, g_rand_int_range(random, 0, (int)size), &other, &other_length);
    g_autofree char *token =
        choice % 2 ? g_strndup(text->str + other, other_length) : g_strdup(PICK(random, values));
    if (choice < 6) {
        g_string_erase(text, (gssize)start, (gssize)length);
        g_string_insert(text, (gssize)start, token);
    } else {
        const char *key = PICK(random, option_info).key;
        g_autofree char *member =
            g_strdup_printf("\"%s\":%s,", key && seed % 2 ? key : PICK(random, role_names), token);
        g_string_insert(text, (gssize)MIN(start + strcspn(text->str + start, "{") + 1, size),
                        member);
    }
    memcpy(data, text->str, MIN(text->len, most));
    return MIN(text->len, most);
}
