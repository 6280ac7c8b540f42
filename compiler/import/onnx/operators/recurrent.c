/* RNN, GRU and LSTM. Each direction is one of hgc's recurrent nodes. */
#include "import/onnx/operators/operators.h"

enum { IN_X, IN_W, IN_R, IN_B, IN_LENGTHS, IN_HIDDEN, IN_CELL, IN_PEEPHOLES };

typedef struct {
    NodeKind kind;
    int gates, order[4]; /* where ONNX keeps each of hgc's gates */
    int activation_count;
    OptionKey activations[3];
} Cell;

static const Cell cells[] = {
    {NODE_RNN, 1, {0}, 1, {OPT_ACTIVATION}},
    {NODE_GRU, 3, {1, 0, 2}, 2, {OPT_GATE_ACTIVATION, OPT_ACTIVATION}},
    {NODE_LSTM, 4, {0, 2, 3, 1}, 3, {OPT_GATE_ACTIVATION, OPT_ACTIVATION, OPT_OUTPUT_ACTIVATION}}};

static Value *reordered(const Call *c, Value *x, const int *order, int count)
{
    Value *parts[4];
    for (int i = 0; i < count; i++)
        parts[i] = op_part(c, x, 0, order[i], count);
    return op_concat(c, parts, count, 0);
}

static void draft_activations(Draft *draft, const Cell *cell, int direction)
{
    static const PointwiseMode modes[] = {PW_SIGMOID_FWD,  PW_TANH_FWD,  PW_RELU_FWD,
                                          PW_SOFTPLUS_FWD, PW_SOFT_SIGN, PW_ELU_FWD};
    const Call *c = draft->call;
    const Onnx__AttributeProto *names = attribute(c, "activations");
    for (int i = 0; names && i < cell->activation_count; i++) {
        const size_t place = (size_t)direction * cell->activation_count + i;
        require(c, place < names->n_strings, "there are too few activations");
        const char *name = bytes_text(c, names->strings[place]);
        const int found = word_place("sigmoid tanh relu softplus softsign elu",
                                     arena_own(c->arena, g_ascii_strdown(name, -1), g_free));
        require(c, found >= 0, "the activation \"%s\" is not supported", shown(c, name));
        draft_integer(draft, cell->activations[i], modes[found]);
    }
}

/* Sets y [steps, batch, hidden], and the last hidden and cell states. */
static void run_direction(const Call *c, const Cell *cell, int direction, bool reverse,
                          Value **results)
{
    const int batch_first = attribute_integer(c, "layout", 0) != 0;
    Value *x = op_move_axis(c, input_of_rank(c, IN_X, 3, 3), batch_first, 0);
    Draft draft = draft_node(c, cell->kind, real_input(c, IN_X)->type);
    draft_input(&draft, ROLE_X, x);
    for (int i = 0; i < 2; i++) {
        Value *weights = op_pick(c, input_of_rank(c, IN_W + i, 3, 3), 0, direction);
        draft_input(&draft, i ? ROLE_R : ROLE_W, reordered(c, weights, cell->order, cell->gates));
        if (optional_input(c, IN_B)) {
            Value *bias = op_part(c, op_pick(c, input(c, IN_B), 0, direction), 0, i, 2);
            draft_input(&draft, i ? ROLE_RECURRENT_BIAS : ROLE_BIAS,
                        reordered(c, bias, cell->order, cell->gates));
        }
        if (optional_input(c, IN_HIDDEN + i))
            draft_input(&draft, i ? ROLE_INITIAL_C : ROLE_INITIAL_H,
                        op_pick(c, input(c, IN_HIDDEN + i), batch_first, direction));
    }
    if (optional_input(c, IN_PEEPHOLES))
        draft_input(
            &draft, ROLE_PEEPHOLES,
            reordered(c, op_pick(c, input(c, IN_PEEPHOLES), 0, direction), (int[]){0, 2, 1}, 3));
    draft_input(&draft, ROLE_LENGTHS, optional_input(c, IN_LENGTHS));
    draft_activations(&draft, cell, direction);
    draft_integer(&draft, OPT_REVERSE, reverse);
    if (attribute(c, "clip"))
        draft_option(&draft, OPT_GATE_CLIP, 0)->real = attribute_real(c, "clip", 0);
    if (cell->kind == NODE_GRU)
        draft_integer(&draft, OPT_RESET_FIRST, !attribute_integer(c, "linear_before_reset", 0));
    results[0] = draft_output(&draft, ROLE_Y, x->type);
    results[2] = cell->kind == NODE_LSTM ? draft_output(&draft, ROLE_FINAL_C, x->type) : NULL;
    results[1] = draft_result(&draft, ROLE_FINAL_H, x->type);
}

static void recurrent(Call *c)
{
    enum { FORWARD, REVERSE, BOTH };
    require(c, !attribute_integer(c, "input_forget", 0), "input_forget is not supported");
    const int way = attribute_choice(c, "direction", "forward reverse bidirectional");
    const int directions = 1 + (way == BOTH), batch_first = attribute_integer(c, "layout", 0) != 0;
    Value *results[2][3];
    for (int d = 0; d < directions; d++)
        run_direction(c, &cells[c->row->variant], d, d || way == REVERSE, results[d]);
    for (int i = 0; i < 3 && results[0][i]; i++) {
        Value *all =
            op_stack(c, (Value *[]){results[0][i], results[directions - 1][i]}, directions, !i);
        set_output(c, i, batch_first ? op_move_axis(c, all, all->rank - 2, 0) : all);
    }
}

#define RECURRENT_ATTRIBUTES "activations clip direction hidden_size layout"
#define RECURRENT_NOTE "Unrolled. Activations that take no parameters"

const Operator recurrent_operators[] = {
    {"RNN", recurrent, 3, 6, RECURRENT_ATTRIBUTES, 0, RECURRENT_NOTE},
    {"GRU", recurrent, 3, 6, RECURRENT_ATTRIBUTES " linear_before_reset", 1, RECURRENT_NOTE},
    {"LSTM", recurrent, 3, 8, RECURRENT_ATTRIBUTES " input_forget", 2,
     RECURRENT_NOTE ". input_forget must be 0"},
    {0}};
