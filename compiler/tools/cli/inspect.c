#include "tools/cli/command.h"

#include "codegen/unit.h"
#include "graph/names.h"

#include <string.h>

typedef struct {
    Invocation *call;
    bool source, assembly;
    const char *kernel; /* a name, or a place in launch order; NULL for all */
    GString *preview;   /* each listed source without its templates */
    const char *entry;  /* what starts each heading, if several entries are listed */
} Listing;

/* popt calls this for --source and --asm. */
static void ask_for_listing(poptContext context G_GNUC_UNUSED,
                            enum poptCallbackReason reason G_GNUC_UNUSED,
                            const struct poptOption *option, const char *value, const void *data)
{
    Listing *listing = (Listing *)data;
    Invocation *call = listing->call;
    *(strcmp(option->longName, "source") == 0 ? &listing->source : &listing->assembly) = true;
    if (!value)
        return;
    /* In `hgc inspect --asm model.hgc`, what follows the option is not a kernel. */
    bool is_path = strpbrk(value, "./") && !call->operand;
    *(is_path ? &call->operand : &listing->kernel) = arena_printf(call->arena, "%s", value);
}

static const Code *find_kernel(const Plan *plan, const char *kernel)
{
    gint64 place;
    if (plan->launch_count > 0 &&
        g_ascii_string_to_signed(kernel, 10, 0, plan->launch_count - 1, &place, NULL))
        return plan->launches[place]->code;
    for (int c = 0; c < plan->code_count; c++)
        if (strcmp(plan->codes[c]->name, kernel) == 0)
            return plan->codes[c];
    return NULL;
}

static bool list_target(const Listing *listing, GString *out, Report *report, TargetReport *target)
{
    Invocation *call = listing->call;
    const Plan *plan = target->plan;
    const Code *only = listing->kernel ? find_kernel(plan, listing->kernel) : NULL;
    if (listing->kernel && !only)
        return true;
    const char *complaint = listing->assembly ? report_disassemble(report, target, only) : NULL;
    if (complaint)
        return diag_fail(call->diag, STATUS_ENVIRONMENT, "%s", complaint);
    for (int c = 0; c < plan->code_count; c++) {
        const CodeReport *code = &target->codes[c];
        if (only && code->code != only)
            continue;
        g_string_append_printf(out, "%s// ==== %s%s: %s ====\n%s", out->len ? "\n" : "",
                               listing->entry, plan->target->arch, code->code->name,
                               listing->assembly ? code->assembly : code->code->source);
        g_autofree char *own = listing->source ? unit_without_templates(code->code->source) : NULL;
        if (own)
            g_string_append_printf(listing->preview, "\n%s", own);
    }
    return true;
}

/* The compiler skips the preview, so the listing of one kernel still compiles. */
static void put_preview_first(GString *out, GString *preview)
{
    if (!preview->len)
        return;
    g_string_prepend(preview, "#if 0 // The graph's own code first, to read. The whole source of "
                              "each kernel follows.\n");
    g_string_append(preview, "\n#endif\n\n");
    g_string_prepend(out, preview->str);
}

static bool list_code(Listing *listing, GString *out, const GPtrArray *reports)
{
    Invocation *call = listing->call;
    listing->preview = arena_text(call->arena);
    if (listing->source && ((const Report *)reports->pdata[0])->model->stripped)
        return diag_fail(call->diag, STATUS_BAD_INPUT,
                         "%s was compiled with --strip, and has no sources", call->diag->file);
    for (guint i = 0; i < reports->len; i++) {
        Report *report = reports->pdata[i];
        const char *name = text_shown(call->arena, report->model->graph->name);
        listing->entry = reports->len > 1 ? arena_printf(call->arena, "%s, ", name) : "";
        for (int t = 0; t < report->target_count; t++)
            if (!list_target(listing, out, report, &report->targets[t]))
                return false;
    }
    if (listing->kernel && out->len == 0)
        return diag_fail(
            call->diag, STATUS_BAD_INPUT,
            "%s has no kernel \"%s\"; need a name or a number that `hgc inspect` lists",
            call->diag->file, listing->kernel);
    put_preview_first(out, listing->preview);
    return true;
}

/* The rest of a report is still worth having without a disassembler. */
static void add_main_loops(Invocation *call, Report *report)
{
    for (int t = 0; t < report->target_count; t++) {
        const char *complaint = report_disassemble(report, &report->targets[t], NULL);
        if (complaint)
            diag_warning(call->diag, NULL, "the %s main loops are left out: %s",
                         report->targets[t].plan->target->arch, complaint);
    }
}

/* A Report for each entry that is asked for. NULL after reporting why. */
static GPtrArray *report_entries(Invocation *call, const Model *model, bool only_one)
{
    if (only_one && !command_entry(call, model))
        return NULL;
    GPtrArray *reports = arena_list(call->arena);
    for (const Model *entry = model; entry; entry = entry->next) {
        Report *report = command_wants(call, entry) ? command_report(call, entry) : NULL;
        if (report)
            g_ptr_array_add(reports, report);
    }
    return call->diag->errors ? NULL : reports;
}

void inspect_command(Invocation *call)
{
    int json = false;
    g_autofree char *page = NULL;
    Listing listing = {.call = call};
    struct poptOption listings[] = {
        {NULL, 0, POPT_ARG_CALLBACK, (void *)ask_for_listing, 0, (const char *)&listing, NULL},
        {"source", 0, POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, NULL, 0,
         "Print the HIP source of every kernel, or of one by name or number", "KERNEL"},
        {"asm", 0, POPT_ARG_STRING | POPT_ARGFLAG_OPTIONAL, NULL, 0,
         "Print the machine code, likewise", "KERNEL"},
        {0}};
    const struct poptOption options[] = {
        {"json", 0, POPT_ARG_NONE, &json, 0, "Print the plan as JSON", NULL},
        {"html", 0, POPT_ARG_STRING, &page, 0, "Write all of it as one page", "FILE"},
        {NULL, 0, POPT_ARG_INCLUDE_TABLE, listings, 0, NULL, NULL},
        {0}};
    if (!command_parse(call, options))
        return;
    if (json + listing.source + listing.assembly + (page != NULL) > 1) {
        command_misused(call, "give only one of --json, --source, --asm and --html");
        return;
    }
    const Model *model = command_model(call);
    GPtrArray *reports = model ? report_entries(call, model, page != NULL) : NULL;
    if (!reports)
        return;

    GString *out = arena_text(call->arena);
    if (listing.source || listing.assembly) {
        if (list_code(&listing, out, reports))
            command_print(call, out);
        return;
    }
    for (guint i = 0; i < reports->len; i++)
        add_main_loops(call, reports->pdata[i]);
    if (page) {
        if (report_page(out, reports->pdata[0], call->diag))
            file_write(page, out->str, out->len, call->diag);
        return;
    }
    (json ? report_json : report_table)(out, (const Report *const *)reports->pdata,
                                        (int)reports->len);
    command_print(call, out);
}
