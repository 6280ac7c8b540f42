/* If, Loop and Scan. The branch is chosen, and the loops are unrolled, at build time. */
#include "import/onnx/operators/operators.h"

enum { MAX_TRIPS = 10000 };

static int result_count(const Call *c, const char *name, int count)
{
    const size_t own = attribute_graph(c, name)->n_output;
    require(c, own >= (size_t)count, "the %s gives %zu results; need %d", name, own, count);
    return (int)own;
}

static void branch(Call *c)
{
    const char *name =
        need_integer(c, input(c, 0), "the condition") ? "then_branch" : "else_branch";
    result_count(c, name, c->output_count);
    Value **results = run_subgraph(c, name, NULL, 0);
    for (int i = 0; i < c->output_count; i++)
        set_output(c, i, results[i]);
}

static GPtrArray **new_lists(const Call *c, int count)
{
    GPtrArray **lists = ARENA_NEW(c->arena, GPtrArray *, count);
    for (int i = 0; i < count; i++)
        lists[i] = arena_list(c->arena);
    return lists;
}

static Value *stacked(const Call *c, const GPtrArray *list, int64_t axis)
{
    require(c, list->len, "the loop never runs, so the shape of what it collects is unknown");
    Value **parts = (Value **)list->pdata;
    for (guint i = 0; i < list->len; i++)
        require(c, parts[i]->form == FORM_TENSOR, "a loop can collect only tensors");
    return op_stack(c, parts, (int)list->len, axis_within(c, axis, parts[0]->rank + 1));
}

/* After a condition that is known only at launch, each trip's results count only if it held. */
static Value *if_running(const Call *c, Value *running, Value *next, Value *last)
{
    if (running->data)
        return next;
    require(c,
            last && next->form == FORM_TENSOR && last->form == FORM_TENSOR &&
                shape_equal(value_shape(next), value_shape(last)),
            "where the condition depends on the data, what a loop carries must keep its shape");
    return op_select(c, running, next, last);
}

static void loop(Call *c)
{
    const int carried = c->input_count - 2,
              collected = result_count(c, "body", 1 + carried) - 1 - carried;
    const bool is_counted = optional_input(c, 0), is_tested = optional_input(c, 1);
    const int64_t trips = is_counted ? need_integer(c, input(c, 0), "the trip count") : INT64_MAX;
    Value **state = ARENA_COPY(c->arena, Value *, c->inputs, c->input_count);
    GPtrArray **lists = new_lists(c, collected);
    Value *running = is_tested ? input(c, 1) : known_number(c, TYPE_BOOL, 1);
    for (int64_t trip = 0; trip < trips; trip++) {
        state[1] = running = op_reshape(c, running, (Shape){0});
        if (collected || trips > MAX_TRIPS)
            need_known(c, running,
                       collected ? "the condition, which gives the results' sizes,"
                                 : "the condition of a loop with no small trip count");
        if (value_is_known(c, running) && !integer_at(running, 0))
            break;
        require(c, trip < MAX_TRIPS, "the loop makes more than the limit of %d trips", MAX_TRIPS);
        state[0] = known_integer(c, trip);
        Value **results = run_subgraph(c, "body", state, c->input_count);
        for (int i = 0; i < carried; i++)
            state[2 + i] = if_running(c, running, results[1 + i], state[2 + i]);
        for (int i = 0; i < collected; i++)
            g_ptr_array_add(lists[i], results[1 + carried + i]);
        require(c, results[0]->form == FORM_TENSOR, "the body's condition is no tensor");
        if (is_tested)
            running = op_select(c, running, results[0], running);
    }
    for (int i = 0; i < carried + collected; i++)
        if (wants_output(c, i))
            set_output(c, i, i < carried ? state[2 + i] : stacked(c, lists[i - carried], 0));
}

static int64_t entry_of(const Call *c, const char *name, int i)
{
    const Integers list = attribute_integers(c, name);
    require(c, !list.count || i < list.count, "%s has too few entries", name);
    return list.count ? list.at[i] : 0;
}

/* Runs the body along `inputs`, of which the first `carried` are states. */
static Value **scan_along(Call *c, Value *const *inputs, int count, int carried, int collected)
{
    Value **arguments = ARENA_COPY(c->arena, Value *, inputs, count);
    GPtrArray **lists = new_lists(c, collected);
    for (int64_t trip = 0, trips = 1; trip < trips; trip++) {
        for (int i = carried; i < count; i++) {
            const int axis =
                axis_within(c, entry_of(c, "scan_input_axes", i - carried), inputs[i]->rank);
            const int64_t length = fixed_size(c, inputs[i]->dims[axis], "a scanned axis");
            require(c, length >= 1 && length <= MAX_TRIPS && (i == carried || length == trips),
                    "the scanned axes need one length, from 1 to %d", MAX_TRIPS);
            trips = length;
            const bool backward =
                entry_of(c, c->opset < 9 ? "directions" : "scan_input_directions", i - carried);
            arguments[i] = op_pick(c, inputs[i], axis, backward ? trips - 1 - trip : trip);
        }
        Value **results = run_subgraph(c, "body", arguments, count);
        memcpy((void *)arguments, (void *)results, carried * sizeof(Value *));
        for (int i = 0; i < collected; i++)
            g_ptr_array_insert(lists[i], entry_of(c, "scan_output_directions", i) ? 0 : -1,
                               results[carried + i]);
    }
    Value **results = ARENA_NEW(c->arena, Value *, carried + collected);
    for (int i = 0; i < carried + collected; i++)
        results[i] = i < carried ? arguments[i]
                                 : stacked(c, lists[i - carried],
                                           entry_of(c, "scan_output_axes", i - carried));
    return results;
}

/* In opset 8 the first input is the lengths, and all the others have a batch axis. */
static void scan(Call *c)
{
    const int first = c->opset < 9, count = c->input_count - first;
    const int carried = count - (int)attribute_count(c, "num_scan_inputs", 0);
    require(c, carried >= 0, "num_scan_inputs is more than there are inputs");
    require(c, !first || !optional_input(c, 0), "sequence_lens is not supported");
    const int total = result_count(c, "body", carried);
    const int64_t batch =
        first ? fixed_size(c, input_of_rank(c, 1, 1, MAX_RANK)->dims[0], "the batch") : 1;
    Value **inputs = ARENA_NEW(c->arena, Value *, count);
    GPtrArray **entries = new_lists(c, total);
    for (int64_t b = 0; b < batch; b++) {
        for (int i = 0; i < count; i++)
            inputs[i] = first ? op_pick(c, input(c, 1 + i), 0, b) : input(c, i);
        Value **results = scan_along(c, inputs, count, carried, total - carried);
        for (int i = 0; i < total; i++)
            g_ptr_array_add(entries[i], results[i]);
    }
    for (int i = 0; i < total; i++)
        set_output(c, i, first ? stacked(c, entries[i], 0) : entries[i]->pdata[0]);
}

const Operator control_operators[] = {
    {"If", branch, 1, 1, "else_branch then_branch", 0, "Known condition"},
    {"Loop", loop, 2, MANY, "body", 0,
     "Unrolled, up to 10,000 trips. The condition may depend on the data if the trip count is "
     "known and nothing is collected"},
    {"Scan", scan, 1, MANY,
     "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     0, "Unrolled, along a fixed axis of up to 10,000"},
    {0}};
