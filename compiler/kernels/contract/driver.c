#include "kernels/contract/driver.h"

#include "kernels/contract/product.h"

static int piece_count(const Group *group)
{
    return (int)((const Value *)g_ptr_array_index(group->anchors, 0))->contract->pieces->len;
}

/* What decides a product's times. The caller frees it. */
static char *likeness_of(const Product *product)
{
    GString *text = g_string_new("");
    for (Dimension d = 0; d < DIMENSION_COUNT; d++) {
        extent_print(text, product_extent(product, d));
        g_string_append_printf(text, ", %d; ", product->axis_count[d]);
    }
    const Im2col *im2col = product->piece->im2col;
    g_string_append_printf(text, "%d %d %d %d %d", product->products, product->operands[0].type,
                           product->vector, epilogue_operations(product),
                           im2col ? (int)im2col->stride[0] : 0);
    return g_string_free(text, FALSE);
}

void survey_contract(BucketPlanner *planner, const Fusion *fusion, const Group *group)
{
    for (int i = 0; i < piece_count(group); i++) {
        const Product product = product_of(fusion, group, i);
        g_autofree char *likeness = likeness_of(&product);
        bucket_planner_add(planner, (Task){fusion, group, .part = &product}, product.piece,
                           likeness);
    }
}

void emit_contract(Emitter *emitter)
{
    for (int i = 0; i < piece_count(emitter->group); i++) {
        const Product product = product_of(emitter->fusion, emitter->group, i);
        ShapeBucket buckets[MOST_SAMPLES];
        int count = 0;
        /* Split-K must not have more parts than K has steps in this bucket of the graph. */
        const bool k_varies = !extent_is_fixed(product_extent(&product, K_DIM));
        if (emitter->bucket_planner)
            count = bucket_planner_buckets(emitter->bucket_planner, product.piece,
                                           emitter->graph_bucket, k_varies, buckets);
        emit_buckets(emitter, buckets, count, emit_task, &product);
    }
}
