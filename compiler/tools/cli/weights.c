#include "model/weights_output.h"
#include "plan/replay.h"
#include "plan/weighted_graphs.h"
#include "tools/cli/command.h"

#include <unistd.h>

static void write_weights(Invocation *call, const char *const *paths, const char *path)
{
    Diag *diag = call->diag;
    const GArray *weighted = weighted_graphs_take(call->arena, &paths, diag);
    WeightFiles *files = weighted ? weight_files_open(call->arena, paths, diag) : NULL;
    Pieces *pieces = pieces_new(call->arena);
    for (guint i = 0; files && i < call->operands->len; i++) {
        call->operand = call->operands->pdata[i];
        diag->file = file_label(call->operand);
        const Model *model = command_model(call);
        if (!model || !replay_weights(model, files, weighted, pieces, diag))
            return;
    }
    if (files)
        weight_files_report_unused(files, diag);
    Output output;
    if (!diag->errors && file_check_not_input(path, diag) &&
        weights_output_replacing(call->arena, pieces, path, &output, diag))
        file_write_all(&output, 1, diag);
}

void weights_command(Invocation *call)
{
    g_auto(GStrv) paths = NULL;
    g_autofree char *output = NULL;
    const struct poptOption options[] = {
        {"weights", 0, POPT_ARG_ARGV, &paths, 0,
         "Take the values from this safetensors file, index of shards, or ONNX model", "FILE"},
        {"output", 'o', POPT_ARG_STRING, &output, 0, "Write the weights file here", "FILE.hgw"},
        {0}};
    if (!command_parse(call, options))
        return;
    if (!paths || !output || !*output)
        command_misused(call, "weights needs --weights and -o, such as --weights new.safetensors "
                              "-o new.hgw");
    else if (strcmp(output, "-") == 0 && isatty(STDOUT_FILENO))
        command_misused(call, "-o - needs a pipe or a file");
    else
        write_weights(call, (const char *const *)paths, output);
}
