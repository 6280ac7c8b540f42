/* Look-ups in a model. */
#include "model/model.h"

#include "base/file.h"

#include <string.h>

FileBytes file_bytes_of(GBytes *bytes)
{
    const void *data = g_bytes_get_data(bytes, NULL);
    return (FileBytes){data, g_bytes_get_size(bytes), file_is_mapped(data)};
}

bool model_has_magic(const void *data, size_t size)
{
    return size >= strlen(FORMAT_MAGIC) && memcmp(data, FORMAT_MAGIC, strlen(FORMAT_MAGIC)) == 0;
}

bool model_built_with(const Model *model, const char *flag)
{
    return model->options && strstr(model->options, flag);
}

bool model_stores(const Model *model, const Tensor *tensor)
{
    return model->records->tensors[tensor->number].weights != UINT64_MAX;
}

const ModelTarget *model_target(const Model *model, const char *arch, Diag *diag)
{
    g_autoptr(GString) present = g_string_new("");
    for (int t = 0; t < model->target_count; t++) {
        const char *name = model->targets[t].plan->target->arch;
        if (g_ascii_strcasecmp(name, arch) == 0)
            return &model->targets[t];
        g_string_append_printf(present, "%s%s", t ? ", " : "", name);
    }
    diag_fail(diag, STATUS_BAD_INPUT, "the model has no code for %s; it was built for %s", arch,
              present->str);
    return NULL;
}

int plan_code_number(const Plan *plan, const Code *code)
{
    int number = 0;
    while (plan->codes[number] != code)
        number++;
    return number;
}

bool launch_happens(const Launch *launch, const int64_t *symbols)
{
    for (const Condition *when = launch->when; when < launch->when + LAUNCH_CONDITIONS; when++) {
        int64_t value = when->value ? size_value(when->value, symbols) : 0;
        if (when->value && (value < when->min || value > when->max))
            return false;
    }
    return true;
}
