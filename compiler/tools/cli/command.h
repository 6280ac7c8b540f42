/* What hgc's commands share: the table row, and the reading of their arguments. */
#ifndef HGC_TOOLS_CLI_COMMAND_H
#define HGC_TOOLS_CLI_COMMAND_H

#include "base/file.h"
#include "plan/pipeline.h"
#include "tools/inspect/report.h"

#include <popt.h>

/* The shared options that a command takes. */
typedef enum {
    TAKES_ARCH = 1,           /* --arch with one chip */
    TAKES_ARCH_LIST = 2,      /* --arch with several */
    TAKES_GRAPH = 4,          /* ReadOptions, --weights, -Werror */
    TAKES_KERNELS = 8,        /* PlanOptions, but for the next */
    TAKES_SCHEDULES = 16,     /* --tuning, --schedule */
    TAKES_TOOLS = 32,         /* ToolchainOptions */
    TAKES_ENTRY = 64,         /* --entry */
    TAKES_WEIGHTS_FILE = 128, /* --weights-file, to read */
    TAKES_MODEL = TAKES_ENTRY | TAKES_WEIGHTS_FILE,
    TAKES_BUILD = TAKES_GRAPH | TAKES_KERNELS | TAKES_TOOLS
} SharedOptions;

typedef struct Invocation Invocation;

typedef struct {
    const char *name;
    /* As --help shows it, or NULL if it takes none. It takes several if this ends in "...". */
    const char *operand;
    const char *summary;
    unsigned shared; /* SharedOptions */
    /* Calls command_parse and does the work. The exit status is that of `call->diag`. */
    void (*run)(Invocation *call);
} Command;

struct Invocation {
    const Command *command;
    char **argv;
    Arena *arena; /* lasts until the command returns */
    Diag *diag;
    /* Set by command_parse. */
    const char *operand; /* the first */
    GPtrArray *operands;
    const char *entry, *weights_file; /* NULL unless they are given */
    CompileOptions options;           /* with no targets if none was asked for */
};

/* Reads the command's own `options`, its shared options and its operand, and
 * answers --help. False after that, or after reporting why. The strings stored through `options`
 * are the caller's to free. */
bool command_parse(Invocation *call, const struct poptOption *options);

/* Adds the targets that a list such as "gfx942,native" names. False after reporting why. */
bool command_add_targets(Invocation *call, const char *list);

/* Reports bad usage, pointing to --help. Returns false. */
bool command_misused(Invocation *call, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The bytes of the file that the operand names, owned by the arena; NULL after reporting why. */
GBytes *command_input(Invocation *call);

/* The same for any path. */
GBytes *command_read(Invocation *call, const char *path);

/* `input` as a .hgc file, owned by the arena. If the command takes --weights-file, its weights have
 * their data. NULL after reporting why, which may be that it lacks the --entry. */
Model *command_model_of(Invocation *call, GBytes *input);
/* The same for the operand. */
Model *command_model(Invocation *call);

/* Whether --entry names that entry, or is not given. */
bool command_wants(const Invocation *call, const Model *entry);
/* The model's only entry, or the one that --entry names; NULL after reporting that there are
 * several. `model` may be NULL. */
const Model *command_entry(Invocation *call, const Model *model);

/* The report on an entry, which may be NULL, for the targets that were asked for. */
Report *command_report(Invocation *call, const Model *entry);

/* The text of `input`; NULL after reporting that it is a .hgc file. */
const char *command_graph_text(Invocation *call, GBytes *input, size_t *size);

/* Compiles `input` with `call->options`, which must have a target by now. The arena owns the
 * result; NULL after reporting why. */
Compiled *command_compile(Invocation *call, GBytes *input);

/* Refuses two paths, either of which may be NULL, that name one file. */
bool command_outputs_differ(Invocation *call, const char *a, const char *b);

/* Writes text to standard output. */
void command_print(Invocation *call, const GString *text);

/* Each is in the file of its name, and has a row in main.c. */
void compile_command(Invocation *call);
void check_command(Invocation *call);
void inspect_command(Invocation *call);
void extract_command(Invocation *call);
void weights_command(Invocation *call);
void run_command(Invocation *call);
void verify_command(Invocation *call);
void bench_command(Invocation *call);
void tune_command(Invocation *call);
void selftest_command(Invocation *call);
void targets_command(Invocation *call);

#endif
