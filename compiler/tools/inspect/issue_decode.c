#include "tools/inspect/issue_decode.h"

#include <string.h>

/* The number that follows `before` in the text, from 0 to `most`. */
static int number_after(const char *text, const char *before, int most, int if_absent)
{
    const char *at = strstr(text, before);
    if (!at)
        return if_absent;
    uint64_t number = g_ascii_strtoull(at + strlen(before), NULL, 0);
    return (int)MIN(number, (uint64_t)most);
}

/* What one lane moves. */
static int access_bytes(const char *mnemonic)
{
    static const struct {
        const char *part;
        int bytes;
    } widths[] = {{"dwordx4", 16}, {"b128", 16},   {"dwordx3", 12},
                  {"b96", 12},     {"dwordx2", 8}, {"b64", 8}};
    int places = strstr(mnemonic, "read2") || strstr(mnemonic, "write2") ? 2 : 1;
    for (size_t i = 0; i < G_N_ELEMENTS(widths); i++)
        if (strstr(mnemonic, widths[i].part))
            return places * widths[i].bytes;
    return places * 4;
}

static void decode_matrix(Op *op, const IssueCosts *costs, const char *mnemonic, const char *text)
{
    enum { FLOAT_CYCLES = 32, FIRST_SIX_BIT_FORMAT = 2 };
    bool is_float = g_str_has_suffix(mnemonic, "f32") && !g_str_has_suffix(mnemonic, "xf32"),
         is_double = g_str_has_suffix(mnemonic, "f64");
    int cycles = is_double  ? costs->double_matrix_cycles
                 : is_float ? FLOAT_CYCLES
                            : costs->matrix_cycles;
    if (strstr(mnemonic, "_32x32"))
        cycles *= 2;
    /* These two fields give the operands' formats, and an eight-bit one halves the rate. */
    if (strstr(mnemonic, "f8f6f4") && MIN(number_after(text, "cbsz:", 7, 0),
                                          number_after(text, "blgp:", 7, 0)) < FIRST_SIX_BIT_FORMAT)
        cycles *= 2;
    op->kind = OP_MATRIX;
    op->matrix_cycles = cycles;
    op->operand_cycles =
        (is_float || is_double) && costs->float_matrix_blocks ? cycles : costs->operand_cycles;
}

static void decode_vector(Op *op, const IssueCosts *costs, const char *mnemonic)
{
    static const char *const transcendental[] = {"v_exp",  "v_log", "v_rcp", "v_rsq",
                                                 "v_sqrt", "v_sin", "v_cos"};
    bool packed = g_str_has_prefix(mnemonic, "v_pk_") && g_str_has_suffix(mnemonic, "_f32");
    op->kind = packed ? OP_PACKED_FLOAT : OP_VECTOR;
    for (size_t i = 0; i < G_N_ELEMENTS(transcendental); i++)
        if (g_str_has_prefix(mnemonic, transcendental[i]))
            op->cycles = costs->transcendental_cycles;
}

Op issue_decode(const Target *target, const IssueCosts *costs, const PathStep *step)
{
    const char *text = step->text;
    g_autofree char *mnemonic = g_strndup(text, strcspn(text, " \t"));
    int lane_bytes = access_bytes(mnemonic), bytes = lane_bytes * target->wave;
    Op op = {.kind = OP_SCALAR,
             .cycles = step->jumps ? costs->jump_cycles : TURN_CYCLES,
             .lds_left = NO_WAIT,
             .memory_left = NO_WAIT};
    switch (step->kind) {
    case MIX_MATRIX:
    case MIX_VECTOR:
        if (strstr(mnemonic, "mfma"))
            decode_matrix(&op, costs, mnemonic, text);
        else
            decode_vector(&op, costs, mnemonic);
        break;
    case MIX_LDS_WRITE:
    case MIX_LDS_READ:
        op.kind = OP_LDS;
        op.lds_bytes = bytes;
        /* A write sends its address, and then its data at a word a turn. */
        if (step->kind == MIX_LDS_WRITE)
            op.cycles += lane_bytes / 4 * TURN_CYCLES;
        break;
    case MIX_GLOBAL_LOAD:
    case MIX_GLOBAL_STORE:
    case MIX_SCRATCH:
        op.kind = OP_MEMORY;
        op.memory_bytes = bytes;
        op.lds_bytes = strstr(text, "lds") ? bytes : 0;
        break;
    case MIX_BARRIER:
        op.kind = strcmp(mnemonic, "s_barrier") == 0 ? OP_BARRIER : OP_SCALAR;
        break;
    case MIX_WAIT:
        op.kind = OP_WAIT;
        op.cycles += number_after(text, "s_nop ", 15, 0) * TURN_CYCLES;
        op.lds_left = number_after(text, "lgkmcnt(", NO_WAIT, NO_WAIT);
        op.memory_left = number_after(text, "vmcnt(", NO_WAIT, NO_WAIT);
        break;
    default:
        if (strcmp(mnemonic, "s_setprio") == 0) {
            op.kind = OP_PRIORITY;
            op.priority = number_after(text, " ", TOP_PRIORITY, 0);
        }
    }
    return op;
}
