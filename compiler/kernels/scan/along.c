#include "kernels/scan/along.h"

const Index **along_coords(const Group *group, const Index *row, const Index *at)
{
    const Value *domain = group->domain;
    const Index **coords = ARENA_NEW(index_pool_arena(row->pool), const Index *, domain->rank + 1);
    for (int i = 0; i < domain->rank; i++)
        coords[i] = index_constant(row->pool, 0);
    coords_unflatten(row, group->rows.kept, group->rows.kept_count, domain->dims, coords);
    coords[along_anchor(group)->along.axis] = at;
    return coords;
}

Kernel *along_kernel_begin(Emitter *emitter, const char *part, const char *path, int threads)
{
    const Value *domain = emitter->group->domain;
    Kernel *kernel = kernel_begin(emitter, part);
    kernel->threads = threads;
    kernel->operations = (double)extent_product(domain->dims, domain->rank).typical;
    kernel_include(kernel, path);
    kernel_constant(kernel, "threads", threads);
    return kernel;
}
