/* Questions about a chip. */
#include "target/target.h"

const Target *target_find(const char *arch)
{
    for (int i = 0; i < target_count; i++)
        if (g_ascii_strcasecmp(arch, targets[i].arch) == 0)
            return &targets[i];
    return NULL;
}

const Target *target_with_tf32(Arena *arena, const Target *target)
{
    if (!target->family->matrix.tf32.k)
        return NULL;
    ChipFamily *family = ARENA_COPY(arena, ChipFamily, target->family, 1);
    family->matrix.instructions[TYPE_F32] = family->matrix.tf32;
    Target *copy = ARENA_COPY(arena, Target, target, 1);
    copy->family = family;
    return copy;
}

double target_peak_rate(const Target *target, DataType type)
{
    const ChipFamily *family = target->family;
    double share = target_multiplies(target, type) ? family->matrix.instructions[type].rate
                                                   : family->vector_rate;
    return share * target->peak_f16_tflops * 1e12;
}

void target_macros(GString *out, const Target *target)
{
    static const struct {
        Feature feature;
        const char *name;
    } features[] = {
#define NAMED(name) {FEATURE_##name, #name}
        NAMED(MATRIX_CORES),  NAMED(DOT_PRODUCTS),      NAMED(DUPLICATED_OPERANDS),
        NAMED(DIRECT_TO_LDS), NAMED(TRANSPOSING_READS), NAMED(LANE_SWAPS),
        NAMED(SCALED_MATRIX),
#undef NAMED
    };
    const ChipFamily *family = target->family;
    g_string_append_printf(out, "#define HGC_WAVE %d\n#define %s\n", target->wave, family->macro);
    if (family->buffer_format)
        g_string_append_printf(out, "#define HGC_BUFFER_FORMAT 0x%08x\n", family->buffer_format);
    for (size_t i = 0; i < G_N_ELEMENTS(features); i++)
        g_string_append_printf(out, "#define HGC_HAS_%s %d\n", features[i].name,
                               target_has(target, features[i].feature));
    for (DataType type = 0; type < TYPE_COUNT; type++) {
        if (!target_multiplies(target, type))
            continue;
        g_autofree char *name = g_ascii_strup(type_info[type].hip, -1);
        g_string_append_printf(out, "#define HGC_MATRIX_K_%s %d\n", name,
                               family->matrix.instructions[type].k);
    }
}
