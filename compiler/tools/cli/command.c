#include "tools/cli/command.h"

#include "base/file.h"
#include "graph/names.h"
#include "tools/cli/options.h"

#include <string.h>
#include <unistd.h>

/* The readers limit the size of a file themselves. The limit on a pipe keeps an endless one from
 * filling memory. */
#define MOST_INPUT_BYTES ((size_t)1 << 40)
#define MOST_PIPED_BYTES ((size_t)64 << 20)

enum { HELP_OPTION = 1 }; /* what poptGetNextOpt returns for --help */

bool command_misused(Invocation *call, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(call->arena, format, args);
    va_end(args);
    return diag_fail(call->diag, STATUS_USAGE, "%s (see `hgc %s --help`)", message,
                     call->command->name);
}

static bool take_operands(Invocation *call, const char **operands)
{
    const char *wanted = call->command->operand;
    bool takes_several = wanted && g_str_has_suffix(wanted, "...");
    call->operands = arena_list(call->arena);
    for (; operands && *operands; operands++) {
        if (!wanted || (call->operand && !takes_several))
            return command_misused(call, "unexpected argument \"%s\"", *operands);
        g_ptr_array_add(call->operands, arena_printf(call->arena, "%s", *operands));
        call->operand = call->operands->pdata[0];
    }
    if (wanted && !call->operand)
        return command_misused(call, "%s needs %.*s", call->command->name,
                               (int)(strlen(wanted) - (takes_several ? strlen("...") : 0)), wanted);
    if (wanted)
        call->diag->file = file_label(call->operand);
    return true;
}

/* The command's own options, then its shared ones, then --help. */
static const struct poptOption *option_table(Invocation *call, const struct poptOption *own,
                                             GivenOptions *given)
{
    GArray *table = arena_array(call->arena, sizeof(struct poptOption));
    for (; own->longName || own->arg; own++)
        g_array_append_vals(table, own, 1);
    options_offer(table, call->command->shared, given);
    /* popt lists included tables last. */
    static struct poptOption help[] = {
        {"help", 'h', POPT_ARG_NONE, NULL, HELP_OPTION, "Show this help", NULL}, {0}};
    const struct poptOption last[] = {{.argInfo = POPT_ARG_INCLUDE_TABLE, .arg = help}, {0}};
    return (const void *)g_array_append_vals(table, last, G_N_ELEMENTS(last))->data;
}

G_DEFINE_AUTO_CLEANUP_FREE_FUNC(poptContext, poptFreeContext, NULL)

bool command_parse(Invocation *call, const struct poptOption *options)
{
    const Command *command = call->command;
    GivenOptions *given =
        arena_own(call->arena, g_new0(GivenOptions, 1), (GDestroyNotify)options_free);
    /* With either of these, popt would take no option after the operand. */
    g_unsetenv("POSIXLY_CORRECT");
    g_unsetenv("POSIX_ME_HARDER");
    g_auto(poptContext) context =
        poptGetContext(NULL, (int)g_strv_length(call->argv + 1), (const char **)call->argv + 1,
                       option_table(call, options, given), POPT_CONTEXT_KEEP_FIRST);
    int result = poptGetNextOpt(context);
    if (result == HELP_OPTION) {
        poptSetOtherOptionHelp(context, arena_printf(call->arena, "hgc %s [OPTION...]%s%s\n\n%s\n",
                                                     command->name, command->operand ? " " : "",
                                                     command->operand ? command->operand : "",
                                                     command->summary));
        poptPrintHelp(context, stdout, 0);
        return false;
    }
    if (result < -1)
        return command_misused(call, "%s: %s", poptBadOption(context, 0), poptStrerror(result));
    return take_operands(call, poptGetArgs(context)) && options_apply(call, given);
}

GBytes *command_read(Invocation *call, const char *path)
{
    bool is_file = g_file_test(path, G_FILE_TEST_IS_REGULAR);
    GBytes *bytes = file_read(path, is_file ? MOST_INPUT_BYTES : MOST_PIPED_BYTES, call->diag);
    return bytes ? arena_own(call->arena, bytes, (GDestroyNotify)g_bytes_unref) : NULL;
}

GBytes *command_input(Invocation *call)
{
    return command_read(call, call->operand);
}

const char *command_graph_text(Invocation *call, GBytes *input, size_t *size)
{
    const char *text = g_bytes_get_data(input, size);
    if (!model_has_magic(text, *size))
        return text ? text : "";
    diag_fail(call->diag, STATUS_BAD_INPUT,
              "%s is a compiled model; `hgc %s` needs a graph in JSON or ONNX", call->diag->file,
              call->command->name);
    return NULL;
}

Compiled *command_compile(Invocation *call, GBytes *input)
{
    size_t size;
    const char *text = command_graph_text(call, input, &size);
    Compiled *compiled = text ? pipeline_compile(text, size, &call->options, call->diag) : NULL;
    return compiled ? arena_own(call->arena, compiled, (GDestroyNotify)compiled_free) : NULL;
}

bool command_wants(const Invocation *call, const Model *entry)
{
    return !call->entry || strcmp(call->entry, entry->graph->name) == 0;
}

static const char *entry_names(Arena *arena, const Model *model)
{
    GString *names = arena_text(arena);
    for (const Model *entry = model; entry; entry = entry->next)
        g_string_append_printf(names, "%s\"%s\"", entry == model ? "" : ", ",
                               text_shown(arena, entry->graph->name));
    return names->str;
}

static const Model *first_wanted(const Invocation *call, const Model *entry)
{
    while (entry && !command_wants(call, entry))
        entry = entry->next;
    return entry;
}

Model *command_model_of(Invocation *call, GBytes *input)
{
    size_t size;
    const char *bytes = g_bytes_get_data(input, &size);
    if (!model_has_magic(bytes, size) &&
        (path_has_suffix(call->operand, ".json") || path_has_suffix(call->operand, ".onnx"))) {
        diag_fail(call->diag, STATUS_BAD_INPUT,
                  "%s: `hgc %s` needs a compiled model, which `hgc compile` makes from a graph",
                  call->operand, call->command->name);
        return NULL;
    }
    Model *model = model_read(input, call->diag->file, call->diag);
    if (!model)
        return NULL;
    arena_own(call->arena, model, (GDestroyNotify)model_free);
    if (!first_wanted(call, model)) {
        diag_fail(call->diag, STATUS_BAD_INPUT, "%s has no entry \"%s\"; it has %s",
                  call->diag->file, call->entry, entry_names(call->arena, model));
        return NULL;
    }
    bool needs_weights = call->command->shared & TAKES_WEIGHTS_FILE;
    return !needs_weights ||
                   model_attach_weights(model, call->operand, call->weights_file, call->diag)
               ? model
               : NULL;
}

Model *command_model(Invocation *call)
{
    GBytes *input = command_input(call);
    return input ? command_model_of(call, input) : NULL;
}

const Model *command_entry(Invocation *call, const Model *model)
{
    if (call->entry || !model || !model->next)
        return first_wanted(call, model);
    command_misused(call, "%s has several entries; choose one of %s with --entry", call->diag->file,
                    entry_names(call->arena, model));
    return NULL;
}

Report *command_report(Invocation *call, const Model *entry)
{
    const CompileOptions *options = &call->options;
    return entry
               ? report_new(call->arena, entry, options->targets, options->target_count, call->diag)
               : NULL;
}

/* Text that is equal for two paths of one output. Standard output has several names, and may be
 * redirected to a file that has a name of its own. */
static char *output_identity(const char *path)
{
    int fd = file_descriptor_named(path, STDOUT_FILENO);
    struct stat file;
    if ((fd >= 0 ? fstat(fd, &file) : stat(path, &file)) == 0 && S_ISREG(file.st_mode))
        return g_strdup_printf("%ju %ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino);
    return fd >= 0 ? g_strdup_printf("%d", fd) : file_destination(path);
}

bool command_outputs_differ(Invocation *call, const char *a, const char *b)
{
    if (!a || !b)
        return true;
    g_autofree char *first = output_identity(a), *second = output_identity(b);
    return strcmp(first, second) != 0 || command_misused(call, "%s is given for two outputs", a);
}

void command_print(Invocation *call, const GString *text)
{
    file_write("-", text->str, text->len, call->diag);
}
