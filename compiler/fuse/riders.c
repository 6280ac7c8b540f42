/* Riders: map groups that run at the end of a one-row product's kernel.
 *
 * An epilogue takes one result to one element. A slice of the results, or a rotary embedding, which
 * mixes two, is none. But a workgroup of a one-row product can take columns in pairs and keep their
 * results in LDS. So a map can ride if each store's element i reads only column `first_column` + i
 * and that column's partner. Sizes are fixed and small, so that is checked element by element. */
#include "fuse/fuser.h"

#include "graph/updates.h"
#include "ir/contract.h"
#include "ir/plan.h"

enum { MOST_RIDERS = 8, MOST_KEPT = 4, MOST_COLUMNS = 1 << 16 };

static const Value *product_of_host(const Group *host)
{
    return g_ptr_array_index(host->anchors, 0);
}

static int64_t element_count(const Value *value)
{
    const Extent count = extent_product(value->dims, value->rank);
    return extent_is_fixed(count) ? count.max : INT64_MAX;
}

/* Whether its order against the kernel's loads could matter. */
static bool overwrites(const Store *store, bool counts_state)
{
    const Tensor *tensor = store->value->buffer->tensor;
    return tensor && (tensor_updated_by(tensor) || (counts_state && tensor->is_state));
}

static bool can_host(const Group *group)
{
    if (group->family != FAMILY_CONTRACT)
        return false;
    const Value *product = product_of_host(group);
    const Piece *piece = g_ptr_array_index(product->contract->pieces, 0);
    bool can = product->contract->matvec_run && extent_is(piece_extent(piece, PART_BATCH), 1) &&
               element_count(product) <= MOST_COLUMNS;
    for (guint i = 0; i < group->stores->len; i++)
        can = can && !overwrites(g_ptr_array_index(group->stores, i), true);
    return can;
}

/* Whether the host stores `value` in floats, with each column's at the offset of that number. */
static bool is_stored_by_column(const Fuser *fuser, const Group *host, const Value *value)
{
    const Value *product = product_of_host(host);
    const Piece *piece = g_ptr_array_index(product->contract->pieces, 0);
    const int axes = piece->first[PART_K];
    IndexPool *pool = fuser->ir->pool;
    Coords at = coords_at(state_of(fuser, value)->store.at, value->rank, piece->result);
    return value->arithmetic == TYPE_F32 &&
           buffer_offset(pool, value->buffer, at) ==
               coords_flatten(pool, coords_axes(pool, axes, piece->dims), axes, piece->dims);
}

static bool touches(const Fusion *fusion, const Group *group, const Buffer *state,
                    const Value *except)
{
    for (guint v = 0; v < group->values->len; v++) {
        const Value *reader = g_ptr_array_index(group->values, v);
        if (reader->buffer == state)
            return true;
        for (int i = 0; i < reader->arg_count; i++)
            if (reader->args[i]->buffer == state && !(reader == except && i == 1) &&
                group_loads_value(fusion, group, reader->args[i]))
                return true;
    }
    return false;
}

/* Whether nothing else in the kernel, up to the group `last`, uses what the rider overwrites. Only
 * an indexed store into state may overwrite anything. */
static bool stores_freely(const Fuser *fuser, const Group *rider, int first, int last)
{
    for (guint i = 0; i < rider->stores->len; i++) {
        const Store *store = g_ptr_array_index(rider->stores, i);
        const Scattering *scattering = store->value->buffer->scattering;
        if (overwrites(store, !scattering) || store->value->late)
            return false;
        for (int n = first; scattering && n <= last; n++)
            if (touches(fuser->fusion, group_at(fuser, n), scattering->target, store->value))
                return false;
    }
    return true;
}

/* Adds the host's results that the rider reads to `kept`. All else must be ready before the host.
 */
static bool find_kept(const Fuser *fuser, const Group *host, const Group *rider, GPtrArray *kept)
{
    for (guint v = 0; v < rider->values->len; v++) {
        const Value *reader = g_ptr_array_index(rider->values, v);
        for (int i = 0; i < reader->arg_count; i++) {
            Value *arg = reader->args[i];
            if (!group_loads_value(fuser->fusion, rider, arg) ||
                state_of(fuser, arg)->latest < host->number)
                continue;
            if (fuser->fusion->writer[arg->id] != host || (reader->op != OP_MAP && i > 0) ||
                !is_stored_by_column(fuser, host, arg))
                return false;
            if (!g_ptr_array_find(kept, arg, NULL))
                g_ptr_array_add(kept, arg);
        }
    }
    return kept->len <= MOST_KEPT;
}

/* A store's reads of those, over axis 0, which counts the rider's elements in row-major order. */
static GArray *reads_of(const Fuser *fuser, const Group *rider, const Store *store,
                        const GPtrArray *kept)
{
    const Value *domain = rider->domain;
    const Index *at[MAX_IR_RANK];
    coords_unflatten(index_axis(fuser->ir->pool, 0, extent_of(element_count(domain))), NULL,
                     domain->rank, domain->dims, at);
    const GArray *loads = group_guarded_loads(fuser->fusion, rider, store->value,
                                              coords_at(store->at, store->value->rank, at));
    GArray *reads = arena_array(fuser->ir->arena, sizeof(Access));
    for (guint l = 0; l < loads->len; l++)
        for (guint k = 0; k < kept->len; k++)
            if (g_array_index(loads, Access, l).buffer == ((Value *)kept->pdata[k])->buffer)
                g_array_append_val(reads, g_array_index(loads, Access, l));
    return reads;
}

static bool may_happen(const Access *read, int64_t element)
{
    for (const Guard *guard = read->guards; guard < read->guards + read->guard_count; guard++) {
        const int64_t value = index_value(guard->index, &element);
        if (index_is_static(guard->index) && (value < 0 || value >= guard->limit.max))
            return false;
    }
    return true;
}

/* Sets the first column, and the partner if it is needed and still 0. */
static bool reads_own_pair(const GArray *reads, int64_t count, int64_t columns, int64_t *first,
                           int64_t *partner)
{
    const Access *all = (const Access *)(void *)reads->data;
    *first = INT64_MAX;
    for (const Access *read = all; read < all + reads->len; read++)
        if (may_happen(read, 0))
            *first = MIN(*first, index_value(read->offset, &(int64_t){0}));
    if (*first < 0 || *first > columns - count)
        return false;
    for (const Access *read = all; read < all + reads->len; read++) {
        if (!index_is_static(read->offset))
            return false;
        for (int64_t i = 0; i < count; i++) {
            const int64_t own = *first + i, apart = index_value(read->offset, &i) - own;
            if (!apart || !may_happen(read, i))
                continue;
            *partner = *partner ? *partner : ABS(apart);
            if (columns % (2 * *partner) || apart != (own / *partner % 2 ? -*partner : *partner))
                return false;
        }
    }
    return true;
}

static bool take_rider(Fuser *fuser, Group *host, Group *rider)
{
    const int64_t columns = element_count(product_of_host(host));
    if (rider->family != FAMILY_MAP || element_count(rider->domain) > columns)
        return false;
    GPtrArray *kept = arena_list(fuser->ir->arena);
    if (host->kept)
        g_ptr_array_extend(kept, host->kept, NULL, NULL);
    for (int n = host->number + 1; n <= rider->number; n++)
        if (!stores_freely(fuser, group_at(fuser, n), host->number, rider->number))
            return false;
    int64_t partner = host->partner;
    if (!find_kept(fuser, host, rider, kept))
        return false;
    for (guint i = 0; i < rider->stores->len; i++) {
        Store *store = g_ptr_array_index(rider->stores, i);
        if (!reads_own_pair(reads_of(fuser, rider, store, kept), element_count(rider->domain),
                            columns, &store->first_column, &partner))
            return false;
    }
    rider->host = host;
    host->kept = kept;
    host->partner = partner;
    host->riders = host->riders ? host->riders : arena_list(fuser->ir->arena);
    g_ptr_array_add(host->riders, rider);
    return true;
}

/* The kernel is then named for the riders' nodes too, which are no longer apart from the host's. */
static void join_nodes(Fuser *fuser, Group *host, const Group *rider)
{
    GPtrArray *boundaries = fuser->fusion->boundaries;
    for (guint i = boundaries->len; i-- > 0;) {
        const Boundary *boundary = g_ptr_array_index(boundaries, i);
        if (g_ptr_array_find(host->nodes, boundary->producer, NULL) &&
            g_ptr_array_find(rider->nodes, boundary->consumer, NULL))
            g_ptr_array_remove_index(boundaries, i);
    }
    for (guint i = 0; i < rider->nodes->len; i++)
        if (!g_ptr_array_find(host->nodes, rider->nodes->pdata[i], NULL))
            g_ptr_array_add(host->nodes, rider->nodes->pdata[i]);
}

void choose_riders(Fuser *fuser)
{
    const int count = (int)fuser->fusion->groups->len;
    for (int n = 0; n < count && !fuser->ir->options->no_fuse; n++) {
        Group *host = group_at(fuser, n);
        const int last = can_host(host) ? MIN(n + MOST_RIDERS, count - 1) : n;
        for (int next = n + 1; next <= last && take_rider(fuser, host, group_at(fuser, next));
             next++)
            join_nodes(fuser, host, group_at(fuser, next));
    }
}
