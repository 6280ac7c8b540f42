#include "model/depfile.h"
#include "model/header.h"
#include "model/linkable.h"
#include "model/weights_output.h"
#include "plan/planner.h"
#include "tools/cli/command.h"

#include <string.h>
#include <unistd.h>

typedef struct {
    char *output, *emit, *header, *prefix, *depfile, *weights_file;
    char **dump;
    int strip;
    bool as_object;
} Request;

static void request_clear(Request *request)
{
    g_free(request->output);
    g_free(request->emit);
    g_free(request->header);
    g_free(request->prefix);
    g_free(request->depfile);
    g_free(request->weights_file);
    g_strfreev(request->dump);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, request_clear)

static bool choose_dumps(Invocation *call, const Request *request)
{
    if (!request->dump)
        return true;
    g_autofree char *list = g_strjoinv(",", request->dump);
    g_auto(GStrv) names = g_strsplit(*list ? list : ",", ",", -1);
    for (char **name = names; *name; name++) {
        Stage stage = 0;
        while (stage < STAGE_COUNT && g_ascii_strcasecmp(*name, stage_names[stage]) != 0)
            stage++;
        if (stage == STAGE_COUNT)
            return command_misused(call, "--dump has \"%s\"; need graph, ir, fusion or plan",
                                   *name);
        call->options.plan.dumps[stage] = arena_text(call->arena);
    }
    call->options.plan_only = !request->output && !request->header && !request->depfile;
    return command_outputs_differ(call, "-", request->output) &&
           command_outputs_differ(call, "-", request->header) &&
           command_outputs_differ(call, "-", request->depfile);
}

/* Also after an error, since the stages before it may show the cause. */
static void print_dumps(Invocation *call)
{
    GString *all = arena_text(call->arena);
    for (Stage stage = 0; stage < STAGE_COUNT; stage++)
        if (call->options.plan.dumps[stage])
            g_string_append(all, call->options.plan.dumps[stage]->str);
    /* A blank line comes before each section, and the first needs none. */
    if (all->len)
        command_print(call, g_string_erase(all, 0, 1));
}

static bool choose_targets(Invocation *call)
{
    const char *list = g_getenv("HGC_ARCH");
    GString *const *dumps = call->options.plan.dumps;
    bool needs_no_chip = call->options.plan_only && !dumps[STAGE_FUSION] && !dumps[STAGE_PLAN];
    if (call->options.target_count > 0 || needs_no_chip)
        return true;
    if (list && *list)
        return command_add_targets(call, list);
    return command_misused(call, "compile needs --arch or HGC_ARCH, such as --arch gfx942,gfx1100");
}

static bool settle_weights_file(Invocation *call, const Request *request)
{
    const char *path = request->weights_file;
    if (!path)
        return true;
    if (!*path || file_descriptor_named(path, STDOUT_FILENO) >= 0 || g_str_has_suffix(path, "/") ||
        (g_file_test(path, G_FILE_TEST_EXISTS) && !g_file_test(path, G_FILE_TEST_IS_REGULAR)))
        return command_misused(call, "--weights-file is \"%s\"; need a file, such as weights.hgw",
                               path);
    call->options.weights_name = arena_own(call->arena, g_path_get_basename(path), g_free);
    if (!g_utf8_validate(call->options.weights_name, -1, NULL))
        return command_misused(call, "the name of --weights-file must be UTF-8");
    return command_outputs_differ(call, path, request->output) &&
           command_outputs_differ(call, path, request->header) &&
           command_outputs_differ(call, path, request->depfile);
}

static bool settle_outputs(Invocation *call, Request *request)
{
    const char *output = request->output, *emit = request->emit;
    if (!output || !*output)
        return command_misused(call, "compile needs -o, such as -o model.hgc");
    bool piped = strcmp(output, "-") == 0;
    if (piped && (isatty(STDOUT_FILENO) || request->depfile))
        return command_misused(call, "-o - needs a pipe or a file, and cannot go with --depfile");
    if (emit && strcmp(emit, "model") != 0 && strcmp(emit, "object") != 0)
        return command_misused(call, "--emit is \"%s\"; need model or object", emit);
    request->as_object = emit ? strcmp(emit, "object") == 0 : g_str_has_suffix(output, ".o");

    g_autofree char *named = request->prefix ? g_strdup(request->prefix) : file_stem(output);
    g_autofree char *prefix = header_prefix(named);
    if (request->prefix && strcmp(prefix, request->prefix) != 0)
        return command_misused(call, "--prefix is \"%s\"; need a C name such as \"%s\"", named,
                               prefix);
    if (!request->prefix)
        request->prefix = g_steal_pointer(&prefix);
    return command_outputs_differ(call, output, request->header) &&
           command_outputs_differ(call, output, request->depfile) &&
           command_outputs_differ(call, request->header, request->depfile) &&
           settle_weights_file(call, request);
}

/* The loader looks for the weights only beside the model. */
static void note_other_folder(Invocation *call, const Request *request)
{
    g_autofree char *folder = g_path_get_dirname(request->output);
    g_autofree char *beside = g_build_filename(folder, call->options.weights_name, NULL);
    g_autofree char *looked_for = file_destination(beside);
    g_autofree char *written = file_destination(request->weights_file);
    if (!request->as_object && strcmp(looked_for, written) != 0)
        diag_note(call->diag,
                  "%s is not beside the model; move it there, or give its path when loading",
                  request->weights_file);
}

static void write_outputs(Invocation *call, const Request *request, const ModelImage *image)
{
    Diag *diag = call->diag;
    Output product = {request->output, .produce = model_produce, .subject = image};
    if (request->as_object &&
        !linkable_output(call->arena, image, request->prefix, request->output, &product, diag))
        return;
    g_autoptr(GBytes) depfile = NULL;
    g_autoptr(GBytes) header = NULL;
    Output outputs[4];
    int count = 0;
    if (request->depfile) {
        if (!(depfile = depfile_text(request->output, call->operand, diag->inputs, diag)))
            return;
        outputs[count++] = (Output){request->depfile, .bytes = depfile};
    }
    if (request->header) {
        header = header_text(image, request->prefix, request->as_object);
        outputs[count++] = (Output){request->header, .bytes = header};
    }
    if (request->weights_file) {
        if (!file_check_not_input(request->weights_file, diag) ||
            !weights_output_merged(call->arena, image->pieces, request->weights_file,
                                   &outputs[count], diag))
            return;
        count += outputs[count].produce != NULL;
        note_other_folder(call, request);
    }
    /* Last, because its date tells a build system that the others are in place. */
    outputs[count++] = product;
    file_write_all(outputs, count, diag);
}

static const Compiled *compile_operands(Invocation *call)
{
    int count = (int)call->operands->len;
    GraphSource *sources = ARENA_NEW(call->arena, GraphSource, count);
    for (int i = 0; i < count; i++) {
        GBytes *input = command_read(call, sources[i].path = call->operands->pdata[i]);
        call->diag->file = file_label(sources[i].path);
        if (!input || !(sources[i].text = command_graph_text(call, input, &sources[i].size)))
            return NULL;
    }
    Compiled *compiled = pipeline_compile_entries(sources, count, &call->options, call->diag);
    return compiled ? arena_own(call->arena, compiled, (GDestroyNotify)compiled_free) : NULL;
}

void compile_command(Invocation *call)
{
    g_auto(Request) request = {0};
    const struct poptOption options[] = {
        {"output", 'o', POPT_ARG_STRING, &request.output, 0, "Write the model here", "FILE"},
        {"weights-file", 0, POPT_ARG_STRING, &request.weights_file, 0,
         "Keep the weights in this file beside the model; others may share it", "FILE.hgw"},
        {"strip", 0, POPT_ARG_NONE, &request.strip, 0,
         "Leave out the graph's text and the kernels' sources", NULL},
        {"emit", 0, POPT_ARG_STRING, &request.emit, 0,
         "A .hgc file, or an object to link (default: object if FILE ends in .o)", "model|object"},
        {"header", 0, POPT_ARG_STRING, &request.header, 0,
         "Also write a C header of the graph's tensors", "FILE"},
        {"prefix", 0, POPT_ARG_STRING, &request.prefix, 0,
         "Start the C names with this (default: the output's name)", "NAME"},
        {"depfile", 0, POPT_ARG_STRING, &request.depfile, 0,
         "Also write the files that were read, for Make or Ninja", "FILE"},
        {"dump", 0, POPT_ARG_ARGV, &request.dump, 0,
         "Print these stages' results; without -o, stop there", "graph,ir,fusion,plan"},
        {0}};
    if (!command_parse(call, options) || !choose_dumps(call, &request) || !choose_targets(call) ||
        (!call->options.plan_only && !settle_outputs(call, &request)))
        return;
    call->options.strip = request.strip;
    call->options.streamed = true;
    const Compiled *compiled = compile_operands(call);
    print_dumps(call);
    if (!compiled || !compiled->image || call->diag->errors)
        return;
    /* Other builds may be adding to the same weights file. */
    int lock = request.weights_file ? file_lock_folder(request.weights_file, call->diag) : -1;
    if (!call->diag->errors)
        write_outputs(call, &request, compiled->image);
    if (lock >= 0)
        close(lock);
}
