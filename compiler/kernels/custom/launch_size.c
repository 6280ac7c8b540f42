#include "kernels/custom/launch_size.h"

#include "graph/names.h"

#include <string.h>

enum { DEEPEST = 32 };

typedef struct {
    Emitter *emitter;
    const Node *node;
    const char *next;
    const char *expected; /* set at the first error, where `next` then stays */
    int depth;
} Parser;

static bool accept(Parser *p, const char *text)
{
    p->next += strspn(p->next, " \t");
    if (p->expected || g_ascii_strncasecmp(p->next, text, strlen(text)) != 0)
        return false;
    p->next += strlen(text);
    return true;
}

static const Size *fail(Parser *p, const char *expected)
{
    if (!p->expected)
        p->expected = expected;
    return size_constant(p->emitter->arena, 1);
}

/* -1 if there is none. */
static int64_t number(Parser *p)
{
    char *end;
    if (!accept(p, "") || !g_ascii_isdigit(*p->next))
        return -1;
    int64_t value = g_ascii_strtoll(p->next, &end, 10);
    p->next = end;
    return value;
}

static const Size *tensor_size(Parser *p, bool output)
{
    const Tensor *tensor = NULL;
    int64_t left = number(p);
    for (int i = 0; i < p->node->port_count; i++)
        if (p->node->ports[i].is_output == output && left-- == 0)
            tensor = p->node->ports[i].tensor;
    if (!tensor)
        return fail(p, "the number of a tensor that the node has");
    Extent extent = extent_product(tensor->dims, tensor->rank);
    if (!accept(p, ".count")) {
        int64_t axis = accept(p, ".dim") ? number(p) : -1;
        if (axis < 0 || axis >= tensor->rank)
            return fail(p, "\".count\", or \".dim\" and one of the tensor's axes");
        extent = tensor->dims[axis];
    }
    return size_of(p->emitter->arena, extent);
}

static const Size *sum(Parser *p);

static const Size *operand(Parser *p)
{
    if (accept(p, "input"))
        return tensor_size(p, false);
    if (accept(p, "output"))
        return tensor_size(p, true);
    if (accept(p, "wave"))
        return size_constant(p->emitter->arena, p->emitter->target->wave);
    if (p->depth < DEEPEST && accept(p, "(")) {
        p->depth++;
        const Size *inner = sum(p);
        p->depth--;
        return accept(p, ")") ? inner : fail(p, "\")\"");
    }
    int64_t value = number(p);
    return value > 0 ? size_constant(p->emitter->arena, value)
                     : fail(p, "a positive number, \"wave\", or a size such as \"output0.count\"");
}

static const Size *product(Parser *p)
{
    const Size *size = operand(p);
    for (;;) {
        bool times = accept(p, "*");
        if (!times && !accept(p, "/"))
            return size;
        size = size_apply(p->emitter->arena, times ? SIZE_MUL : SIZE_CEIL_DIV, size, operand(p));
    }
}

static const Size *sum(Parser *p)
{
    const Size *size = product(p);
    while (accept(p, "+"))
        size = size_apply(p->emitter->arena, SIZE_ADD, size, product(p));
    return size;
}

enum { THREADS, WORKGROUPS, LDS, SETTING_COUNT };

static void parse_settings(Parser *p, const Size **settings)
{
    static const char *const names[SETTING_COUNT] = {"threads", "workgroups", "lds"};
    do {
        int which = 0;
        while (which < SETTING_COUNT && !accept(p, names[which]))
            which++;
        if (which < SETTING_COUNT && accept(p, "="))
            settings[which] = sum(p);
        else
            fail(p, "\"threads =\", \"workgroups =\" or \"lds =\"");
    } while (accept(p, ","));
    if (strcspn(p->next, "\r\n"))
        fail(p, "\",\" or the end of the line");
    if (!settings[THREADS] || !settings[WORKGROUPS])
        fail(p, "both threads and workgroups");
}

const Size *custom_launch(Kernel *kernel, const Node *node, const char *source)
{
    static const char marker[] = CUSTOM_LAUNCH_MARKER;
    Emitter *emitter = kernel->emitter;
    Diag *diag = emitter->ir->diag;
    const char *id = text_shown(emitter->arena, node->custom.id), *line = strstr(source, marker);
    if (!line) {
        diag_error(diag, node->place,
                   "the source of custom op \"%s\" states no launch size; add a line such as "
                   "\"%s threads = 256, workgroups = output0.count / 256\"",
                   id, marker);
        return NULL;
    }
    Parser parser = {emitter, node, line + strlen(marker), NULL, 0};
    const Size *settings[SETTING_COUNT] = {[LDS] = size_constant(emitter->arena, 0)};
    parse_settings(&parser, settings);
    if (parser.expected) {
        diag_error(diag, node->place, "the launch line of custom op \"%s\", column %d: need %s", id,
                   (int)(parser.next - line) + 1, parser.expected);
        return NULL;
    }
    if (settings[THREADS]->max > 1024 || settings[LDS]->max > emitter->target->lds_bytes) {
        diag_error(diag, node->place,
                   "custom op \"%s\" asks for %" G_GINT64_FORMAT " threads and %" G_GINT64_FORMAT
                   " bytes of LDS; %s has at most 1024 and %d",
                   id, settings[THREADS]->max, settings[LDS]->max, emitter->target->arch,
                   emitter->target->lds_bytes);
        return NULL;
    }
    kernel->threads = (int)settings[THREADS]->max;
    kernel->lds_bytes = (int)settings[LDS]->max;
    kernel_grid(kernel, settings[WORKGROUPS]);
    return settings[WORKGROUPS];
}
