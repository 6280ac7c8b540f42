/* Matrix products and Einsum. */
#include "import/onnx/operators/operators.h"

/* An integer sum wraps, and a real one is rounded only when all is added to it. */
static Value *wide_product(const Call *c, Value *a, Value *b)
{
    require(c, a->type == b->type, "the operands are %s and %s; need one type",
            type_info[a->type].json, type_info[b->type].json);
    return op_matmul(c, a, b, type_arithmetic(a->type));
}

static void matmul(Call *c)
{
    Value *a = input(c, 0), *b = input(c, 1);
    set_output(c, 0,
               type_is_float(a->type) && a->type == b->type
                   ? op_matmul(c, a, b, a->type)
                   : op_cast(c, wide_product(c, a, b), a->type));
}

/* Input `i`, with its axes moved as those flags say. */
static Value *matrix_input(const Call *c, int i, const char *flag, const char *batch_flag)
{
    Value *x = input(c, i);
    if (attribute_integer(c, batch_flag, 0))
        x = op_move_axis(c, x, 0, x->rank - 2);
    if (attribute_integer(c, flag, 0) && x->rank > 1)
        x = op_move_axis(c, x, x->rank - 1, x->rank - 2);
    return x;
}

static Value *times(const Call *c, Value *x, double factor)
{
    if (factor == 1)
        return x;
    return op_scalar(c, PW_MUL,
                     type_is_float(x->type) ? op_widen(c, x) : op_convert(c, x, TYPE_F64), factor);
}

static void gemm(Call *c)
{
    const bool is_gemm = c->row->variant;
    for (int i = 0; is_gemm && i < 2; i++)
        input_of_rank(c, i, 2, 2);
    Value *y = wide_product(c, matrix_input(c, 0, "transA", "transBatchA"),
                            matrix_input(c, 1, "transB", "transBatchB"));
    const Shape shape = value_shape(y);
    const double beta = attribute_real(c, "beta", 1);
    y = times(c, y, attribute_real(c, "alpha", 1));
    if (optional_input(c, 2) && beta != 0) {
        Value *term = times(c, input(c, 2), beta);
        y = op_add(c, term->type == TYPE_F64 ? op_convert(c, y, TYPE_F64) : y, term);
    }
    y = op_cast(c, fused_activation(c, y), input(c, 0)->type);
    set_output(c, 0, op_reshape(c, y, shape));
}

/* An operand of Einsum, with a letter for each axis. */
typedef struct {
    Value *value;
    char letters[MAX_RANK + 1];
} Term;

/* Writes the letters of `text`, with the last `count` of `spare` for its ellipsis. */
static void spell(const Call *c, const char *text, const char *spare, int count, char *letters)
{
    int length = 0;
    for (; *text; text++) {
        const bool is_ellipsis = g_str_has_prefix(text, "...");
        require(c, is_ellipsis || g_ascii_isalpha(*text), "cannot read the equation at \"%s\"",
                shown(c, text));
        const int added = is_ellipsis ? count : 1;
        require(c, added >= 0 && length + added <= MAX_RANK,
                "the equation does not suit the ranks");
        memcpy(letters + length, is_ellipsis ? spare + strlen(spare) - count : text, added);
        length += added;
        text += is_ellipsis ? 2 : 0;
    }
    letters[length] = 0;
}

/* Axes of size 1 broadcast, so they go, and come back in the result if no operand has more. */
static void drop_ones(const Call *c, Term *term)
{
    Axes ones = 0;
    int kept = 0;
    for (int i = 0; term->letters[i]; i++) {
        ones |= (Axes)extent_is(term->value->dims[i], 1) << i;
        term->letters[kept] = term->letters[i];
        kept += !(ones >> i & 1);
    }
    term->letters[kept] = 0;
    term->value = op_squeeze(c, term->value, ones);
}

/* The result has those of the letters in `wanted` that an operand has. `b` may be NULL. */
static Term contract(const Call *c, const Term *a, const Term *b, const char *wanted, DataType type)
{
    Term d = {0};
    for (int length = 0; *wanted; wanted++) {
        if (strchr(d.letters, *wanted) ||
            !(strchr(a->letters, *wanted) || (b && strchr(b->letters, *wanted))))
            continue;
        require(c, length < MAX_RANK, "a step would have over %d dims", MAX_RANK);
        d.letters[length++] = *wanted;
    }
    Draft draft = draft_node(c, NODE_CONTRACTION, type);
    draft_option(&draft, OPT_EQUATION, 0)->text = arena_printf(
        c->arena, "%s%s%s->%s", a->letters, b ? "," : "", b ? b->letters : "", d.letters);
    draft_input(&draft, ROLE_A, a->value);
    draft_input(&draft, ROLE_B, b ? b->value : NULL);
    d.value = draft_result(&draft, ROLE_D, type);
    return d;
}

/* Without "->", the result has the ellipsis and then the letters that occur once, in order. */
static const char *implied_result(const Call *c, const char *operands)
{
    GString *result = g_string_append(arena_text(c->arena), "...");
    for (int letter = 'A'; letter <= 'z'; letter++)
        if (strchr(operands, letter) && strchr(operands, letter) == strrchr(operands, letter))
            g_string_append_c(result, (char)letter);
    return result->str;
}

static void einsum(Call *c)
{
    GString *text = arena_text(c->arena), *spare = arena_text(c->arena);
    for (const char *at = attribute_text(c, "equation", ""); *at; at++)
        g_string_append_len(text, at, *at != ' ');
    for (int letter = 'A'; letter <= 'z' && spare->len < MAX_RANK; letter++)
        if (g_ascii_isalpha(letter) && !strchr(text->str, letter))
            g_string_append_c(spare, (char)letter);
    char *arrow = strstr(text->str, "->"), *rest = text->str;
    if (arrow)
        *arrow = 0;
    const char *result = arrow ? arrow + 2 : implied_result(c, text->str);

    Term *terms = ARENA_NEW(c->arena, Term, c->input_count + 1);
    int widest = 0;
    for (int i = 0; i < c->input_count; i++) {
        const char *own = strsep(&rest, ",");
        require(c, own && !rest == (i == c->input_count - 1), "need a term for each input");
        terms[i].value = input(c, i);
        const int count = strchr(own, '.') ? input(c, i)->rank + 3 - (int)strlen(own) : 0;
        require(c, count <= (int)spare->len, "the equation has too many letters");
        spell(c, own, spare->str, count, terms[i].letters);
        require(c, (int)strlen(terms[i].letters) == input(c, i)->rank,
                "input %d is %s, and its term is \"%s\"", i, shown_dims(c, input(c, i)), own);
        drop_ones(c, &terms[i]);
        widest = MAX(widest, count);
    }
    char *letters = terms[c->input_count].letters;
    spell(c, result, spare->str, widest, letters);

    const DataType type = input(c, 0)->type,
                   wide = type_is_float(type) ? type : type_arithmetic(type);
    Term total = c->input_count == 1 ? contract(c, terms, NULL, letters, wide) : terms[0];
    for (int i = 1; i < c->input_count; i++) {
        GString *wanted = arena_text(c->arena);
        for (int later = c->input_count; later > i; later--)
            g_string_append(wanted, terms[later].letters);
        total = contract(c, &total, &terms[i], wanted->str, wide);
    }
    Shape shape = {0};
    for (const char *letter = letters; *letter; letter++) {
        const char *own = strchr(total.letters, *letter);
        shape_append(c, &shape, own ? total.value->dims[own - total.letters] : ONE);
    }
    set_output(c, 0, op_reshape(c, op_cast(c, total.value, type), shape));
}

const Operator product_operators[] = {
    {"MatMul", matmul, 2, 2, "", 0, ""},
    {"Gemm", gemm, 2, 3, "alpha beta transA transB", true, ""},
    {"Einsum", einsum, 1, 64, "equation", 0, ""},
    {"com.microsoft.FusedGemm", gemm, 2, 3,
     "activation activation_alpha activation_beta alpha beta transA transB", true, ""},
    {"com.microsoft.FusedMatMul", gemm, 2, 2, "alpha transA transB transBatchA transBatchB", false,
     ""},
    {0}};
