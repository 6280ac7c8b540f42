#include "ir/access.h"

enum { TILE_ROWS = 128, TILE_BLOCKS = 4, TILE_BYTES = TILE_ROWS * TILE_BLOCKS };

/* cuDNN's F8_128x4. */
static const Index *tiled_offset(IndexPool *pool, const Buffer *buffer, Coords at)
{
    int last = buffer->rank - 1;
    int block_axis = buffer->tensor->tiling == TILING_BLOCKS_LAST ? last : last - 1;
    int row_axis = 2 * last - 1 - block_axis;
    int64_t across = ceil_div(buffer->dims[block_axis].max, TILE_BLOCKS);
    int64_t down = ceil_div(buffer->dims[row_axis].max, TILE_ROWS);
    const Index *row = at[row_axis], *block = at[block_axis];

    const Index *tile = index_times(coords_flatten(pool, at, last - 1, buffer->dims), down);
    tile = index_times(index_add(tile, index_div(row, extent_of(TILE_ROWS))), across);
    tile = index_add(tile, index_div(block, extent_of(TILE_BLOCKS)));
    const Index *quarter = index_mod(index_div(row, extent_of(32)), extent_of(4));
    const Index *inside = index_add(index_times(index_mod(row, extent_of(32)), 16),
                                    index_times(quarter, TILE_BLOCKS));
    inside = index_add(inside, index_mod(block, extent_of(TILE_BLOCKS)));
    return index_add(index_times(tile, TILE_BYTES), inside);
}

/* Batches start on whole tokens, so they are aligned as the rows are. */
static const Index *ragged_start(const Buffer *buffer, const Index *batch)
{
    const Tensor *tensor = buffer->tensor;
    const Buffer *offsets = buffer->ragged_offsets;
    Extent most = extent_of(buffer_span(buffer) / tensor->ragged_multiplier + 1);
    const Index *start = index_lookup(offsets, index_mul(batch, offsets->strides[0]), most);
    Extent token = extent_of(1);
    if (buffer->rank == 4)
        token = extent_is(buffer->dims[2], 1) ? extent_mul(buffer->dims[1], buffer->dims[3])
                                              : buffer->strides[2];
    int64_t multiple = gcd(token.factor, 16);
    start = index_div(index_times(start, tensor->ragged_multiplier), extent_of(multiple));
    return index_times(start, multiple);
}

const Index *buffer_offset(IndexPool *pool, const Buffer *buffer, Coords at)
{
    const Scattering *scattering = buffer->scattering;
    if (scattering)
        return buffer_offset(pool, scattering->target,
                             coords_at(scattering->view.map, scattering->target->rank, at));
    if (buffer->tensor && buffer->tensor->tiling)
        return tiled_offset(pool, buffer, at);
    bool ragged = buffer->ragged_offsets != NULL;
    const Index *offset = ragged ? ragged_start(buffer, at[0]) : index_constant(pool, 0);
    if (buffer->whole)
        offset = index_extent(pool, buffer->start);
    for (int i = ragged; i < buffer->rank; i++)
        if (!extent_is(buffer->dims[i], 1))
            offset = index_add(offset, index_mul(at[i], buffer->strides[i]));
    return offset;
}

const Index *buffer_last(IndexPool *pool, const Buffer *buffer)
{
    const Index *at[MAX_IR_RANK];
    for (int i = 0; i < buffer->rank; i++)
        at[i] = index_plus(index_extent(pool, buffer->dims[i]), -1);
    const Extent count = extent_product(buffer->dims, buffer->rank);
    return index_mul(buffer_offset(pool, buffer, at), extent_least(count, extent_of(1)));
}

bool ragged_guard(const Buffer *buffer, Coords at, Guard *guard)
{
    if (!buffer->ragged_offsets)
        return false;
    const Index *room = index_add(ragged_start(buffer, index_plus(at[0], 1)),
                                  index_times(ragged_start(buffer, at[0]), -1));
    const Index *before = index_mul(at[2], extent_scale(buffer->strides[2], -1));
    *guard = (Guard){index_plus(index_add(room, before), -1), extent_of(buffer_span(buffer) + 16)};
    return true;
}

Access element_access(IndexPool *pool, const Buffer *buffer, Coords at, const Access *context)
{
    Access access = {.buffer = buffer, .offset = buffer_offset(pool, buffer, at)};
    if (buffer->scattering) {
        access.buffer = buffer->scattering->target;
        guards_add(index_pool_arena(pool), &access.guard_count, &access.guards,
                   &buffer->scattering->view, at);
        return access;
    }
    Guard *guards = ARENA_NEW(index_pool_arena(pool), Guard, context->guard_count + 1);
    bool inside = true;
    for (int i = 0; i < buffer->rank; i++)
        inside &= buffer->dims[i].min && index_within(at[i], buffer->dims[i]);
    bool looks_up = index_reads_memory(access.offset);
    for (int i = 0; i < context->guard_count; i++)
        if (!inside || (looks_up && !index_reads_memory(context->guards[i].index)))
            guards[access.guard_count++] = context->guards[i];
    access.guard_count += ragged_guard(buffer, at, &guards[access.guard_count]);
    access.guards = guards;
    return access;
}

static bool is_listed(Guard guard, const Guard *list, int count)
{
    for (int i = 0; i < count; i++)
        if (list[i].index == guard.index && extent_equal(list[i].limit, guard.limit))
            return true;
    return false;
}

void guards_add(Arena *arena, int *count, const Guard **guards, const View *view, Coords at)
{
    if (!view->guard_count)
        return;
    Guard *all = ARENA_NEW(arena, Guard, 2 * *count + view->guard_count);
    bool looks_up = false;
    for (int i = 0; i < view->guard_count; i++)
        looks_up |= index_reads_memory(view->guards[i].index);
    /* A view's own guards are tested apart from those above it. Where they read an index, they
     * start with the outer ones again, so that none is read for padding. */
    const int outer = *count;
    for (int i = 0; i < outer; i++) {
        all[i] = (*guards)[i];
        if (looks_up && !index_reads_memory(all[i].index) && !is_listed(all[i], all, i))
            all[(*count)++] = all[i];
    }
    for (int i = 0; i < view->guard_count; i++) {
        Guard guard = {index_at(view->guards[i].index, at), view->guards[i].limit};
        if (!index_within(guard.index, guard.limit))
            all[(*count)++] = guard;
    }
    *guards = all;
}

bool access_of(IndexPool *pool, const Value *value, Coords at, Access *access)
{
    *access = (Access){0};
    for (; value->op == OP_VIEW && !value->buffer; value = value->args[0]) {
        int before = access->guard_count;
        guards_add(index_pool_arena(pool), &access->guard_count, &access->guards, &value->view, at);
        if (access->guard_count > before) {
            if (before && access->fill != value->view.fill)
                return false;
            access->fill = value->view.fill;
        }
        at = coords_at(value->view.map, value->args[0]->rank, at);
    }
    if (!value->buffer || value->buffer->scattering)
        return false;
    access->buffer = value->buffer;
    access->offset = buffer_offset(pool, value->buffer, at);
    Guard row;
    if (ragged_guard(value->buffer, at, &row)) {
        Guard *guards = ARENA_NEW(index_pool_arena(pool), Guard, access->guard_count + 1);
        for (int i = 0; i < access->guard_count; i++)
            guards[i] = access->guards[i];
        guards[access->guard_count++] = row;
        access->guards = guards;
    }
    return true;
}

bool access_strides(IndexPool *pool, const Value *value, Extent *strides, Extent *start)
{
    Coords axes = coords_axes(pool, value->rank, value->dims);
    Access access;
    if (!access_of(pool, value, axes, &access) || access.guard_count)
        return false;
    const Index *rest = access.offset;
    for (int i = 0; i < value->rank; i++) {
        if (!index_stride(access.offset, axes[i], &strides[i]))
            return false;
        rest = index_rest(rest, axes[i]);
    }
    *start = rest->count ? rest->terms[0].times : extent_of(0);
    return !rest->count || (rest->count == 1 && rest->terms[0].atom->kind == ATOM_ONE);
}

/* A guard can name the lane and still agree for all lanes, if its edges fall between runs. */
bool guard_varies(const Guard *guard, const Index *lane)
{
    Extent run = extent_of(lane->high + 1);
    return index_uses(guard->index, lane) &&
           (!extent_divides(run, guard->limit) || index_uses(index_div(guard->index, run), lane));
}

Access access_replace(const Access *access, const Index *variable, const Index *with)
{
    Access result = *access;
    Guard *guards =
        ARENA_COPY(index_pool_arena(with->pool), Guard, access->guards, access->guard_count);
    for (int i = 0; i < access->guard_count; i++)
        guards[i].index = index_replace(guards[i].index, variable, with);
    result.guards = guards;
    result.offset = index_replace(access->offset, variable, with);
    return result;
}

Run access_run(const Access *access, const Index *lane)
{
    Extent stride;
    if (!index_stride(access->offset, lane, &stride))
        return RUN_SCATTERED;
    for (int i = 0; i < access->guard_count; i++)
        if (guard_varies(&access->guards[i], lane))
            return RUN_SCATTERED;
    if (extent_is(stride, 0))
        return RUN_SAME;
    /* Packed elements must start and end on a byte. */
    int64_t whole = gcd(index_multiple(index_rest(access->offset, lane)), lane->high + 1);
    if (!extent_is(stride, 1) || whole * type_info[access->buffer->type].bits % 8)
        return RUN_SCATTERED;
    return lane->high < buffer_span(access->buffer) ? RUN_CONTIGUOUS : RUN_SCATTERED;
}

int access_alignment(const Access *access, const Index *lane)
{
    int64_t elements = gcd(index_multiple(index_rest(access->offset, lane)), 128);
    int64_t bytes = MAX(elements * type_info[access->buffer->type].bits / 8, 1);
    int natural = MAX(type_info[access->buffer->type].bits / 8, 1);
    return (int)MAX(gcd(gcd(bytes, access->buffer->alignment), 16), natural);
}
