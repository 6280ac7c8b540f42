/* Recurrent layers, unrolled. One product takes the inputs of all the steps, and each step then has
 * a product with its state. */
#include "graph/check/composites/composite.h"

/* A step makes up to 50 nodes. */
enum { MAX_STEPS = 2048, MAX_UNROLLED_NODES = 10 * MAX_NODES };

static int gate_count(NodeKind kind)
{
    return kind == NODE_LSTM ? 4 : kind == NODE_GRU ? 3 : 1;
}

static bool check_activations(Check *check)
{
    static const OptionKey keys[] = {OPT_ACTIVATION, OPT_GATE_ACTIVATION, OPT_OUTPUT_ACTIVATION};
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const int64_t mode = option_integer(check, keys[i], PW_TANH_FWD);
        if (pointwise_operands[mode] != 1 || mode == PW_GEN_INDEX)
            return option_error(check, keys[i], "need a function of one value, such as \"tanh\"");
    }
    return option_real(check, OPT_GATE_CLIP, 1) > 0 ||
           option_error(check, OPT_GATE_CLIP, "need a positive number");
}

bool rule_recurrent(Check *check)
{
    const Tensor *x = tensor_in(check, ROLE_X);
    if (!need_rank(check, ROLE_X, 3, 3) || !need_rank(check, ROLE_R, 2, 2) ||
        !need_fixed(check, ROLE_R, 1, "the hidden size") || !check_activations(check))
        return false;
    if (x->dims[0].max > MAX_STEPS || check->graph->node_count > MAX_UNROLLED_NODES)
        return role_error(check, ROLE_X,
                          "a layer is unrolled, up to %d steps and %d nodes in the graph",
                          MAX_STEPS, MAX_UNROLLED_NODES);
    const Extent hidden = tensor_in(check, ROLE_R)->dims[1];
    const Extent gates = extent_scale(hidden, gate_count(check->node->kind));
    const Shape state = SHAPE(x->dims[1], hidden);
    const struct {
        Role role;
        Shape shape;
    } needs[] = {{ROLE_W, SHAPE(gates, x->dims[2])},
                 {ROLE_R, SHAPE(gates, hidden)},
                 {ROLE_BIAS, SHAPE(gates)},
                 {ROLE_RECURRENT_BIAS, SHAPE(gates)},
                 {ROLE_PEEPHOLES, SHAPE(extent_scale(hidden, 3))},
                 {ROLE_LENGTHS, SHAPE(x->dims[1])},
                 {ROLE_INITIAL_H, state},
                 {ROLE_INITIAL_C, state},
                 {ROLE_FINAL_H, state},
                 {ROLE_FINAL_C, state},
                 {ROLE_Y, SHAPE(x->dims[0], x->dims[1], hidden)}};
    for (size_t i = 0; i < G_N_ELEMENTS(needs); i++)
        if (!need_shape(check, needs[i].role, needs[i].shape, NULL))
            return false;
    return true;
}

typedef struct {
    const Expansion *e;
    Extent hidden;
    Tensor *weights, *bias; /* of the state: [hidden, gates], and [gates] or NULL */
} Layer;

typedef struct {
    Tensor *h, *c;
} State;

/* Gates `first` up to `end` along the last axis. NULL gives NULL. */
static Tensor *gates_of(const Layer *l, Tensor *all, int first, int end)
{
    return all ? step_slice(l->e, all, all->rank - 1, extent_scale(l->hidden, first),
                            extent_scale(l->hidden, end))
               : NULL;
}

static Tensor *plus(const Expansion *e, Tensor *a, Tensor *b)
{
    return b ? step(e, PW_ADD, a, b, e->real) : a;
}

static Tensor *times(const Expansion *e, Tensor *a, Tensor *b)
{
    return a ? step(e, PW_MUL, a, b, e->real) : NULL;
}

static Tensor *activate(const Expansion *e, OptionKey key, Tensor *x)
{
    const double clip = expansion_real(e, OPT_GATE_CLIP, 0);
    if (clip > 0 && key != OPT_OUTPUT_ACTIVATION)
        x = step_by(e, PW_MIN, step_by(e, PW_MAX, x, -clip), clip);
    const PointwiseMode usual = key == OPT_GATE_ACTIVATION ? PW_SIGMOID_FWD : PW_TANH_FWD;
    return step(e, (PointwiseMode)expansion_integer(e, key, usual), x, NULL, e->real);
}

static Tensor *from_state(const Layer *l, Tensor *h, int first, int end)
{
    return plus(l->e, step_matmul(l->e, h, gates_of(l, l->weights, first, end)),
                gates_of(l, l->bias, first, end));
}

static Tensor *gru_step(const Layer *l, Tensor *input, Tensor *h)
{
    const Expansion *e = l->e;
    const bool resets_first = expansion_integer(e, OPT_RESET_FIRST, false);
    Tensor *state = from_state(l, h, 0, resets_first ? 2 : 3), *gates[2];
    for (int i = 0; i < 2; i++)
        gates[i] = activate(e, OPT_GATE_ACTIVATION,
                            plus(e, gates_of(l, input, i, i + 1), gates_of(l, state, i, i + 1)));
    Tensor *kept = resets_first ? from_state(l, step(e, PW_MUL, gates[0], h, h->type), 2, 3)
                                : times(e, gates[0], gates_of(l, state, 2, 3));
    Tensor *fresh = activate(e, OPT_ACTIVATION, plus(e, gates_of(l, input, 2, 3), kept));
    return plus(e, fresh, times(e, gates[1], step(e, PW_SUB, h, fresh, e->real)));
}

static Tensor *lstm_gate(const Layer *l, Tensor *sums, int gate, int peephole, Tensor *c)
{
    Tensor *weights = gates_of(l, node_tensor(l->e->node, ROLE_PEEPHOLES), peephole, peephole + 1);
    return activate(l->e, OPT_GATE_ACTIVATION,
                    plus(l->e, gates_of(l, sums, gate, gate + 1), times(l->e, weights, c)));
}

static State next_state(const Layer *l, Tensor *input, State s)
{
    const Expansion *e = l->e;
    if (e->node->kind == NODE_GRU)
        return (State){gru_step(l, input, s.h), NULL};
    Tensor *sums = plus(e, from_state(l, s.h, 0, gate_count(e->node->kind)), input);
    if (e->node->kind == NODE_RNN)
        return (State){activate(e, OPT_ACTIVATION, sums), NULL};
    Tensor *fresh = activate(e, OPT_ACTIVATION, gates_of(l, sums, 2, 3));
    Tensor *added = times(e, lstm_gate(l, sums, 0, 0, s.c), fresh);
    Tensor *c = plus(e, times(e, lstm_gate(l, sums, 1, 1, s.c), s.c), added);
    Tensor *shown = activate(e, OPT_OUTPUT_ACTIVATION, c);
    return (State){times(e, lstm_gate(l, sums, 3, 2, c), shown), c};
}

/* [batch or 1, 1]; or NULL if every sequence has all the steps. */
static Tensor *lengths_of(const Expansion *e)
{
    Tensor *given = node_tensor(e->node, ROLE_LENGTHS);
    if (!given)
        return extent_is_fixed(e->x->dims[0]) ? NULL : step_size(e, e->x->dims[0]);
    given = step_reshape(e, given, SHAPE(e->x->dims[1], extent_of(1)));
    return step(e, PW_MIN, given, step_size(e, e->x->dims[0]), TYPE_I64);
}

/* [the most steps, batch, gates]. */
static Tensor *inputs_of(const Expansion *e)
{
    Tensor *w = node_tensor(e->node, ROLE_W);
    w = step_move_axis(e, step_reshape(e, w, shape_padded(w, 3)), 1, 2);
    Tensor *all = plus(e, step_matmul(e, e->x, w), node_tensor(e->node, ROLE_BIAS));
    const Extent steps = e->x->dims[0];
    return extent_is_fixed(steps) ? all : step_pad(e, all, extent_sub(extent_of(steps.max), steps));
}

static void write_results(const Expansion *e, Tensor **rows, State last)
{
    Tensor *h = node_tensor(e->node, ROLE_FINAL_H), *c = node_tensor(e->node, ROLE_FINAL_C);
    if (h)
        step_into(e, PW_IDENTITY, last.h, NULL, h);
    if (c)
        step_into(e, PW_IDENTITY, last.c, NULL, c);
    if (!e->y)
        return;
    Composer composer = e->composer;
    composer.compute = e->real;
    Tensor *all = compose_concatenate(&composer, rows, (int)e->x->dims[0].max, 0, NULL);
    step_into(e, PW_IDENTITY, step_slice(e, all, 0, extent_of(0), e->x->dims[0]), NULL, e->y);
}

void expand_recurrent(const Expansion *e)
{
    Tensor *r = node_tensor(e->node, ROLE_R);
    const Layer layer = {e, r->dims[1], step_move_axis(e, r, 0, 1),
                         node_tensor(e->node, ROLE_RECURRENT_BIAS)};
    const Extent batch = e->x->dims[1];
    const int64_t steps = e->x->dims[0].max;
    /* h has the type of x, so that its products are as fast as those of x. */
    const DataType type = type_must_round(e->x->type) ? e->real : e->x->type;
    Tensor *inputs = inputs_of(e), *lengths = lengths_of(e);
    Tensor **rows = ARENA_NEW(e->composer.check->graph->arena, Tensor *, steps);
    State state = {
        step_broadcast(e, step_operand(e, ROLE_INITIAL_H, 0), type, SHAPE(batch, layer.hidden)),
        NULL};
    if (e->node->kind == NODE_LSTM)
        state.c = step_broadcast(e, step_operand(e, ROLE_INITIAL_C, 0), e->real,
                                 SHAPE(batch, layer.hidden));
    for (int64_t i = 0; i < steps; i++) {
        const int64_t t = expansion_integer(e, OPT_REVERSE, false) ? steps - 1 - i : i;
        Tensor *input = step_slice(e, inputs, 0, extent_of(t), extent_of(t + 1));
        State next = next_state(&layer, step_reshape(e, input, SHAPE(batch, r->dims[0])), state);
        Tensor *row = next.h = step(e, PW_IDENTITY, next.h, NULL, type);
        if (lengths) {
            Tensor *runs = step_by(e, PW_CMP_GT, lengths, (double)t);
            next.h = step_select(e, runs, next.h, state.h, step_result(e, type));
            next.c = next.c ? step_select(e, runs, next.c, state.c, step_result(e, e->real)) : NULL;
            row = step_where(e, runs, next.h);
        }
        rows[t] = step_reshape(e, row, SHAPE(extent_of(1), batch, layer.hidden));
        state = next;
    }
    write_results(e, rows, state);
}
