#include "base/memory.h"
#include "tools/cli/command.h"

#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static const Command commands[] = {
    {"compile", "GRAPH.json...", "Compile one or more graphs into a model, for one or more chips",
     TAKES_ARCH_LIST | TAKES_BUILD | TAKES_SCHEDULES, compile_command},
    {"check", "GRAPH.json", "Check a graph, and print its tensors and nodes", TAKES_GRAPH,
     check_command},
    {"inspect", "MODEL.hgc", "Show a model's kernels, what they cost, and their code",
     TAKES_ARCH_LIST | TAKES_ENTRY, inspect_command},
    {"extract", "MODEL.hgc", "Write a model's code objects, sources and launch plan as files",
     TAKES_ARCH_LIST | TAKES_MODEL, extract_command},
    {"weights", "MODEL.hgc...", "Make a file of new weights for models, with no rebuild", 0,
     weights_command},
    {"run", "MODEL.hgc", "Run a model on tensor files, on the GPU or in the simulator",
     TAKES_ARCH | TAKES_TOOLS | TAKES_MODEL, run_command},
    {"verify", "GRAPH.json|MODEL.hgc",
     "Run a graph or a model, and compare with a float64 reference",
     TAKES_ARCH | TAKES_BUILD | TAKES_SCHEDULES | TAKES_MODEL, verify_command},
    {"bench", "MODEL.hgc", "Time a model on the GPU", TAKES_ARCH | TAKES_MODEL, bench_command},
    {"tune", "GRAPH.json", "Search on the GPU for each kernel's fastest schedule",
     TAKES_ARCH | TAKES_BUILD, tune_command},
    {"selftest", NULL, "Verify and time every kind of kernel on the GPU, and write a report",
     TAKES_ARCH | TAKES_TOOLS, selftest_command},
    {"targets", NULL, "List the chips that hgc knows, and the tools and GPUs that it finds", 0,
     targets_command},
};

static void print_help(FILE *stream)
{
    (void)fputs("hgc compiles tensor graphs to fused GPU kernels, ahead of time.\n\n"
                "Usage:\n  hgc COMMAND [OPTION...] [FILE]\n\nCommands:\n",
                stream);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        (void)fprintf(stream, "  %-10s%s\n", commands[i].name, commands[i].summary);
    (void)fputs("\n`hgc COMMAND --help` lists a command's options, and `hgc --version` prints the "
                "version.\nFor example:\n  hgc compile graph.json --arch gfx942,gfx1100 -o "
                "model.hgc\n",
                stream);
}

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0;
}

static void dispatch(char **argv, Diag *diag)
{
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (strcmp(argv[0], commands[i].name) == 0) {
            g_autoptr(Arena) arena = arena_new();
            commands[i].run(
                &(Invocation){.command = &commands[i], .argv = argv, .arena = arena, .diag = diag});
            return;
        }
    }
    diag_fail(diag, STATUS_USAGE, "unknown %s \"%s\" (see `hgc --help`)",
              argv[0][0] == '-' ? "option" : "command", argv[0]);
}

int main(int argc, char **argv)
{
    memory_report_exhaustion();
    /* Text is UTF-8 and numbers have a point, whatever the user's locale. */
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    /* A file size limit then shows as a failed write, which is cleaned up. */
    (void)signal(SIGXFSZ, SIG_IGN);
    /* Whoever started hgc may ignore this, and then no child's status could be read. */
    (void)signal(SIGCHLD, SIG_DFL);

    if (argc < 2) {
        print_help(stderr);
        return STATUS_USAGE;
    }
    g_autoptr(GPtrArray) inputs = file_inputs_new();
    Diag diag = {.inputs = inputs};
    if (strcmp(argv[1], "--version") == 0)
        puts("hgc " HGC_VERSION);
    else if (!is_help(argv[1]))
        dispatch(argv + 1, &diag);
    else if (argc > 2)
        dispatch((char *[]){argv[2], "--help", NULL}, &diag);
    else
        print_help(stdout);

    if (fflush(stdout) != 0 || ferror(stdout))
        diag_fail(&diag, STATUS_ENVIRONMENT, "cannot write to standard output: %s",
                  strerror(errno));
    return diag.status;
}
