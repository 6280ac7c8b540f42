/* What a schedule of Hopper's main loop takes: TMA's boxes, LDS, barriers and registers. */
#include "kernels/contract/hopper/schedule.h"

#include "kernels/contract/hopper/tensor_map.h"

int operand_lines(const HopperSchedule *s, int operand)
{
    /* TMA is slow to make up lines that do not exist. */
    const TmaTensor *tensor = &s->tma->operands[operand];
    int tile = operand ? s->tiles.n : s->tiles.m;
    int64_t lines = operand ? s->most_cols : s->most_rows;
    bool one_box = !tensor->transposed && tma_box_length(s->tma, tensor, 0, tile) == tile;
    return one_box && lines < MIN(tile, LONGEST_BOX) ? (int)lines : tile;
}

int operand_box(const HopperSchedule *s, int operand)
{
    const TmaTensor *tensor = &s->tma->operands[operand];
    int tile = operand ? s->tiles.n : s->tiles.m, box = tma_box_length(s->tma, tensor, 0, tile);
    if (operand_lines(s, operand) < tile)
        return operand_lines(s, operand);
    /* Each workgroup of a cluster copies every other box. A pair has two already. */
    bool shared = operand ? s->cluster_m > 1 && s->tma->product.products == 1 : s->cluster_n > 1;
    return box > LONGEST_BOX || (shared && box == tile && !tensor->transposed) ? box / 2 : box;
}

int operand_edge(const HopperSchedule *s, int operand)
{
    const TmaTensor *tensor = &s->tma->operands[operand];
    const Extent lines = product_extent(&s->tma->product, tensor->spans[0]);
    return tensor->transposed || !extent_is_fixed(lines)
               ? 0
               : (int)(lines.max % operand_box(s, operand));
}

int result_box(const HopperSchedule *s)
{
    const TmaPlan *tma = s->tma;
    int box = tma_box_length(tma, &tma->out, 1, s->tiles.n);
    return tma->addend.buffer ? tma_box_length(tma, &tma->addend, 1, box) : box;
}

int result_boxes(const HopperSchedule *s)
{
    return s->tiles.m / s->warpgroups / WARPGROUP_ROWS * s->tiles.n / result_box(s);
}

int result_lds_bytes(const HopperSchedule *s)
{
    const int waves = 4 * consumer_count(s), products = s->tma->product.products;
    if (s->store_slots)
        return waves * s->store_slots * 16 * result_box(s) * element_bytes(s->tma->out.buffer);
    if (s->cluster_sum)
        return (int)round_up(s->tiles.m, s->tiles.split_k) * (products * s->tiles.n + 4) * 4;
    return waves * products * 16 * 32 * 4;
}

int result_barriers(const HopperSchedule *s)
{
    return s->cluster_sum + (s->tma->addend.buffer ? 4 * consumer_count(s) * s->store_slots : 0);
}

int sum_registers(const HopperSchedule *s)
{
    const Product *product = &s->tma->product;
    const int rows = s->tiles.m / s->warpgroups + (promoted_terms(product) ? WARPGROUP_ROWS : 0);
    /* A prologue holds the step's elements, and about as much that it applies to them. */
    const int lines =
        (s->tma->operands[0].value ? s->tiles.m : 0) + (s->tma->operands[1].value ? s->tiles.n : 0);
    const bool transposes = is_transposed_in_lds(s->tma, 0) || is_transposed_in_lds(s->tma, 1);
    return (rows * s->tiles.n * product->products + lines * s->tiles.k / s->warpgroups) /
               WARPGROUP +
           transposes * s->tiles.k;
}
