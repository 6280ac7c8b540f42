#include "lower/lookup.h"

#include "lower/lower.h"

#include <inttypes.h>
#include <string.h>

Value *lookup_operand(Ir *ir, Role role)
{
    Value *indices = ir_in_memory(ir, ir_operand(ir, role));
    Access access;
    if (access_of(ir->pool, indices, coords_axes(ir->pool, indices->rank, indices->dims),
                  &access) &&
        !access.guard_count && !index_reads_memory(access.offset))
        return indices;
    return ir_copy(ir, indices, TYPE_I64, NULL);
}

/* Element `number`, in row-major order, of weights whose type is int32 or int64. */
static int64_t weight_at(const Tensor *tensor, int64_t number)
{
    int64_t offset = 0;
    for (int i = tensor->rank; i-- > 0; number /= tensor->dims[i].max)
        offset += number % tensor->dims[i].max * tensor->strides[i].max;
    const char *place = (const char *)tensor->data + type_bytes(tensor->type, offset);
    int32_t narrow;
    int64_t wide;
    if (tensor->type == TYPE_I32)
        return *(int32_t *)memcpy(&narrow, place, sizeof narrow);
    return *(int64_t *)memcpy(&wide, place, sizeof wide);
}

void lookup_check_known(Ir *ir, Role role, int64_t first, int64_t end)
{
    const Tensor *tensor = node_tensor(ir->node, role);
    bool constant = tensor->kind == TENSOR_CONSTANT;
    /* Narrower weights are left to the check at launch. */
    if (!constant && !(tensor->data && (tensor->type == TYPE_I32 || tensor->type == TYPE_I64)))
        return;
    int64_t count = constant ? 1 : extent_product(tensor->dims, tensor->rank).max;
    for (int64_t i = 0; i < count; i++) {
        int64_t index = constant ? tensor->value.integer : weight_at(tensor, i);
        if (index < first || index >= end) {
            diag_error(ir->diag, ir->node->place,
                       "element %" PRId64 " of \"%s\" is %" PRId64 "; need an index from %" PRId64
                       " to %" PRId64,
                       i, tensor->name, index, first, end - 1);
            return;
        }
    }
}

IndexCheck *lookup_check(Ir *ir, Role role, const Value *indices, int first, Extent end)
{
    const Tensor *tensor = node_tensor(ir->node, role);
    lookup_check_known(ir, role, first, end.max);
    Access access;
    access_of(ir->pool, indices, coords_axes(ir->pool, indices->rank, indices->dims), &access);
    IndexCheck *check = ARENA_NEW(ir->arena, IndexCheck, 1);
    Extent count = extent_as_dim(extent_plus(end, -first));
    Guard valid = {index_out_of_range(access.buffer, access.offset, -first, count, check),
                   extent_of(1)};
    *check = (IndexCheck){
        tensor,        indices->rank, indices->dims, 1, ARENA_COPY(ir->arena, Guard, &valid, 1),
        indices->order};
    return check;
}
