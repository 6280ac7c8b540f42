/* Extents as text. import/symbols.c reads the same. */
#include "base/variable.h"

#include <inttypes.h>

/* Where an expression stands, which says what it needs brackets for. */
typedef enum { ALONE, AS_DIVIDEND, AS_FACTOR } Position;

static void print(GString *out, Extent e, Position position);

static void print_sum(GString *out, const Variable *sum)
{
    /* What is added comes first: "512 - length". */
    bool first = true;
    for (int negative = 0; negative < 2; negative++) {
        for (int i = 0; i < sum->count; i++) {
            const Extent term = sum->operands[i];
            if ((term.factor < 0) != negative)
                continue;
            g_string_append(out, !first ? (negative ? " - " : " + ") : negative ? "0 - " : "");
            print(out, extent_scale(term, negative ? -1 : 1), ALONE);
            first = false;
        }
    }
}

static void print_variable(GString *out, const Variable *variable, Position position)
{
    const bool brackets = variable->kind == VARIABLE_SUM
                              ? position != ALONE
                              : variable->kind == VARIABLE_QUOTIENT && position == AS_FACTOR;
    g_string_append(out, brackets ? "(" : "");
    if (variable->kind == VARIABLE_SUM) {
        print_sum(out, variable);
    } else if (variable->kind == VARIABLE_QUOTIENT) {
        const Extent divisor = variable->operands[1];
        const bool is_product = extent_variable_count(divisor) + (divisor.factor != 1) > 1;
        print(out, variable->operands[0], AS_DIVIDEND);
        print(g_string_append(out, is_product ? "/(" : "/"), divisor, AS_FACTOR);
        g_string_append(out, is_product ? ")" : "");
    } else if (variable->count) {
        g_string_append(out, variable->kind == VARIABLE_LEAST ? "min(" : "max(");
        print(out, variable->operands[0], ALONE);
        print(g_string_append(out, ", "), variable->operands[1], ALONE);
        g_string_append_c(out, ')');
    } else {
        g_string_append(out, variable->name);
    }
    g_string_append(out, brackets ? ")" : "");
}

static void print(GString *out, Extent e, Position position)
{
    const int count = extent_variable_count(e);
    if (extent_is_empty(e)) {
        g_string_append_c(out, '0');
        return;
    }
    const bool has_number = e.factor != 1 || !count;
    if (has_number)
        g_string_append_printf(out, "%" PRId64, e.factor);
    for (int i = 0; i < count; i++) {
        g_string_append(out, i || has_number ? "*" : "");
        print_variable(out, variable_at(e, i), count > 1 || has_number ? AS_FACTOR : position);
    }
}

void extent_print(GString *out, Extent e)
{
    print(out, e, ALONE);
}
