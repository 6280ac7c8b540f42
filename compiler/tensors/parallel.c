#include "tensors/parallel.h"

#include <glib.h>
#include <stdatomic.h>

enum { MOST_THREADS = 64, CHUNKS_PER_THREAD = 16 };

/* Fewer operations than this take less time than starting a thread. */
static const double worth_a_thread = 1e6;

typedef struct {
    RangeFunction *function;
    void *context;
    int64_t count, chunk;
    _Atomic int64_t next;
} Loop;

static void *take_chunks(void *data)
{
    Loop *loop = data;
    for (;;) {
        int64_t begin = atomic_fetch_add(&loop->next, loop->chunk);
        if (begin >= loop->count)
            return NULL;
        loop->function(loop->context, begin, MIN(begin + loop->chunk, loop->count));
    }
}

void parallel_for(int64_t count, double cost, RangeFunction *function, void *context)
{
    double useful = MIN((double)count, (double)count * cost / worth_a_thread);
    if (useful < 2) {
        function(context, 0, count);
        return;
    }
    int threads = (int)MIN(useful, (double)MIN(g_get_num_processors(), MOST_THREADS));
    Loop loop = {function, context, count, MAX(1, count / threads / CHUNKS_PER_THREAD), 0};
    GThread *helpers[MOST_THREADS];
    for (int i = 1; i < threads; i++)
        helpers[i] = g_thread_new("loop", take_chunks, &loop);
    take_chunks(&loop);
    for (int i = 1; i < threads; i++)
        g_thread_join(helpers[i]);
}
