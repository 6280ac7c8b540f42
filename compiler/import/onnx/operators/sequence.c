/* Sequences and optionals. Their lengths, and whether they hold anything, are known at build time.
 */
#include "import/onnx/operators/operators.h"

enum { MAX_ITEMS = 100000 };

static Value *new_sequence(const Call *c, int64_t count)
{
    require(c, count <= MAX_ITEMS, "a sequence is longer than the limit of %d", MAX_ITEMS);
    spend(c, count * (int64_t)sizeof(Value *));
    Value *sequence = value_none(c);
    sequence->form = FORM_SEQUENCE;
    sequence->count = (int)count;
    sequence->items = ARENA_NEW(c->arena, Value *, count);
    return sequence;
}

static const Value *first_sequence(const Call *c)
{
    require(c, c->inputs[0] && c->inputs[0]->form == FORM_SEQUENCE, "input 0 is no sequence");
    return c->inputs[0];
}

/* Input `i`, as a position up to `last`, which is also the default. */
static int position_input(const Call *c, int i, int last)
{
    int64_t position = optional_input(c, i) ? need_integer(c, input(c, i), "the position") : last;
    position += position < 0 ? first_sequence(c)->count : 0;
    require(c, position >= 0 && position <= last, "the position is outside the sequence");
    return (int)position;
}

static void construct(Call *c)
{
    Value *sequence = new_sequence(c, c->input_count);
    for (int i = 0; i < c->input_count; i++)
        sequence->items[i] = input(c, i);
    set_output(c, 0, sequence);
}

static void item_at(Call *c)
{
    set_output(c, 0, first_sequence(c)->items[position_input(c, 1, first_sequence(c)->count - 1)]);
}

static void length(Call *c)
{
    set_output(c, 0, known_integer(c, first_sequence(c)->count));
}

static void insert(Call *c)
{
    const Value *old = first_sequence(c);
    const int position = position_input(c, 2, old->count);
    Value *sequence = new_sequence(c, old->count + 1);
    for (int i = 0; i < sequence->count; i++)
        sequence->items[i] = i == position ? input(c, 1) : old->items[i - (i > position)];
    set_output(c, 0, sequence);
}

static void erase(Call *c)
{
    const Value *old = first_sequence(c);
    const int position = position_input(c, 1, old->count - 1);
    Value *sequence = new_sequence(c, old->count - 1);
    for (int i = 0; i < sequence->count; i++)
        sequence->items[i] = old->items[i + (i >= position)];
    set_output(c, 0, sequence);
}

static void split_to_sequence(Call *c)
{
    Value *x = input(c, 0), *split = optional_input(c, 1);
    const int axis = attribute_axis(c, 0, x->rank);
    const bool is_listed = split && split->rank;
    if (is_listed && !split->places)
        need_known(c, split, "the split");
    const int64_t usual = split && !is_listed ? need_integer(c, split, "the split") : 1;
    require(c, usual >= 1, "the split must be positive");
    Value *sequence = new_sequence(
        c, is_listed ? value_count(split).max
                     : ceil_div(fixed_size(c, x->dims[axis], "the split axis"), usual));
    Extent start = extent_of(0);
    for (int i = 0; i < sequence->count; i++) {
        const Extent size = is_listed
                                ? size_at(c, split, i)
                                : extent_least(extent_of(usual), extent_sub(x->dims[axis], start));
        Value *item = op_slice(c, x, axis, start, size);
        sequence->items[i] =
            split || attribute_integer(c, "keepdims", 1) ? item : op_squeeze(c, item, 1U << axis);
        start = extent_add(start, size);
    }
    set_output(c, 0, sequence);
}

static void concat_from_sequence(Call *c)
{
    const Value *sequence = first_sequence(c);
    const bool stacks = attribute_integer(c, "new_axis", 0);
    require(c, sequence->count, "the sequence is empty");
    const int axis = attribute_axis(c, 0, sequence->items[0]->rank + stacks);
    set_output(c, 0, (stacks ? op_stack : op_concat)(c, sequence->items, sequence->count, axis));
}

static void map_sequence(Call *c)
{
    const int count = first_sequence(c)->count;
    require(c, attribute_graph(c, "body")->n_output == (size_t)c->output_count,
            "the body needs a result for each output");
    for (int o = 0; o < c->output_count; o++)
        set_output(c, o, new_sequence(c, count));
    Value **arguments = ARENA_NEW(c->arena, Value *, c->input_count);
    for (int item = 0; item < count; item++) {
        for (int i = 0; i < c->input_count; i++) {
            const Value *own = c->inputs[i];
            const bool varies = own && own->form == FORM_SEQUENCE && own->count == count;
            arguments[i] = varies ? own->items[item] : input(c, i);
        }
        Value **results = run_subgraph(c, "body", arguments, c->input_count);
        for (int o = 0; o < c->output_count; o++) {
            require(c, results[o]->form == FORM_TENSOR, "the body must give tensors");
            c->outputs[o]->items[item] = results[o];
        }
    }
}

/* An optional that holds something is that thing. */
static void optional(Call *c)
{
    Value *content = c->input_count ? c->inputs[0] : NULL;
    require(c, content || !c->row->least_inputs, "the optional holds nothing");
    set_output(c, 0, content ? content : value_none(c));
}

static void has_element(Call *c)
{
    set_output(c, 0, known_number(c, TYPE_BOOL, c->input_count && c->inputs[0]));
}

const Operator sequence_operators[] = {
    {"SequenceConstruct", construct, 1, MANY, "", 0, ""},
    {"SequenceEmpty", construct, 0, 0, "dtype", 0, ""},
    {"SequenceAt", item_at, 2, 2, "", 0, "Known position"},
    {"SequenceLength", length, 1, 1, "", 0, ""},
    {"SequenceInsert", insert, 2, 3, "", 0, "Known position"},
    {"SequenceErase", erase, 1, 2, "", 0, "Known position"},
    {"SequenceMap", map_sequence, 1, MANY, "body", 0, ""},
    {"SplitToSequence", split_to_sequence, 1, 2, "axis keepdims", 0, "Known split"},
    {"ConcatFromSequence", concat_from_sequence, 1, 1, "axis new_axis", 0, ""},
    {"Optional", optional, 0, 1, "type", 0, ""},
    {"OptionalGetElement", optional, 1, 1, "", 0, ""},
    {"OptionalHasElement", has_element, 0, 1, "", 0, ""},
    {0}};
