/* How long Hopper's main loop takes under a schedule. The factors are nanoseconds, fitted to about
 * a thousand schedules of some sixty products, timed on an H100. Those for stores, for transposing
 * and for split-K's fixed cost are from an H200. */
#include "kernels/contract/hopper/schedule.h"

#include <math.h>

/* Like the largest of them, but a little more where others come near it. */
static double soft_max(const double *times, int count, double sharpness)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += pow(times[i], sharpness);
    return pow(sum, 1 / sharpness);
}

/* Stretches that straddle sectors take more requests. */
static double misalignment(const TmaTensor *tensor)
{
    if (tensor->alignment <= 16)
        return 2.5;
    return tensor->alignment <= 32 ? 1.3 : 1;
}

/* `load` is the workgroups that run at once, over the multiprocessors. */
static double step_time(const HopperSchedule *s, double load, bool is_first_tile)
{
    const TmaPlan *tma = s->tma;
    const Tiles *tiles = &s->tiles;
    const bool multicasts = multicast_count(s) > 1;
    int products = tma->product.products;
    double m = tiles->m, n = tiles->n * products;
    double rows = operand_lines(s, 0), cols = operand_lines(s, 1) * products;
    rows *= is_first_tile || !is_stationary(s, 0);
    cols *= is_first_tile || !is_stationary(s, 1);
    double length = (double)tiles->k * operand_bytes(tma) / LONGEST_STEP_BYTES * fmax(load, 1);
    double requests = rows / s->cluster_n * misalignment(&tma->operands[0]) +
                      cols / s->cluster_m * misalignment(&tma->operands[1]);
    double boxes = rows / operand_box(s, 0) + cols / operand_box(s, 1);

    double multiplying = length * fmax(0.0179 * m * n, 0.38 * m * (64 + n) / 64);
    /* The matrix cores idle while sums are promoted, unless another warpgroup has them. */
    if (promoted_terms(&tma->product))
        multiplying *= s->warpgroups > 1 ? 1.15 : 1.7;
    /* A lone warpgroup has no other to hide a prologue's waits. */
    const double evaluated = (tma->operands[0].value ? m : 0) + (tma->operands[1].value ? n : 0);
    multiplying = fmax(multiplying, evaluated * tiles->k * (consumer_count(s) > 1 ? 0.04 : 0.06)) +
                  (evaluated ? 150 : 0);
    const double transposed = is_transposed_in_lds(tma, 0) * m + is_transposed_in_lds(tma, 1) * n;
    multiplying += transposed ? 230 + 0.9 * transposed : 0;
    double filling = length * 0.88 * (rows + cols), from_cache = 1.1 * requests * load;
    double issuing = 52 * boxes, latency = (multicasts ? 910.0 : 680.0) / (tiles->stages - 1);
    double limits[] = {multiplying, filling, from_cache, issuing, latency};
    double time = 34 + soft_max(limits, G_N_ELEMENTS(limits), 6);
    if (multicasts && (tma->operands[0].im2col || tma->operands[1].im2col) &&
        misalignment(&tma->operands[0]) == 1)
        time *= 1.05;
    return tiles->stages < 4 && tma_steps(tma, tiles->k) > 4 ? 1.11 * time : time;
}

static double epilogue_time(const HopperSchedule *s)
{
    double results = (double)s->tiles.m * s->tiles.n;
    /* With few registers to spare, the epilogue has few results in flight. */
    double cramped = sum_registers(s) > 160 && !promoted_terms(&s->tma->product) ? 2.5 : 1;
    double time =
        260 + results * (0.0019 + 0.0054 * epilogue_operations(&s->tma->product)) * cramped;
    /* Narrow stores cost instructions, and in short stretches they fill few sectors. */
    const int vector = s->tma->product.vector, n = s->tiles.n;
    if (!s->store_slots && s->tiles.split_k == 1 && vector <= 4 && !s->tma->out.buffer)
        return time +
               operand_lines(s, 0) * (n * (n % 32 ? 0.2 : 0.15) / vector + 6) / s->warpgroups;
    if (!s->store_slots)
        return time + operand_lines(s, 0) * s->tiles.n * (s->cluster_sum ? 0.36 : 0.018);
    int refills = s->tma->addend.buffer ? result_boxes(s) / s->store_slots - 1 : 0;
    int stalls = s->store_slots == 1 ? result_boxes(s) - 1 : 0;
    return time + 1.5 * results / result_box(s) + 1000 * refills + 63 * stalls;
}

/* Each operand and result moved once. */
static double memory_time(const TmaPlan *tma)
{
    const Product *product = &tma->product;
    double bytes = product_size(product, BATCHES) * product_size(product, ROWS) *
                   product_size(product, COLS) * tma->epilogue_bytes;
    for (int i = 0; i <= product->products; i++) {
        const Buffer *buffer = tma->operands[i].buffer;
        Extent elements = extent_product(buffer->dims, buffer->rank);
        bytes += (double)type_bytes(buffer->type, shape_typical(product->shape, elements));
    }
    return bytes * 0.00031;
}

/* TMA stores one row of a box at a time, however short that is. */
static double storing_time(const HopperSchedule *s)
{
    if (!s->store_slots)
        return 0;
    const double boxes =
        ceil(fmin(s->tiles.n, product_size(&s->tma->product, COLS)) / result_box(s));
    return 0.95 * operand_lines(s, 0) * boxes * misalignment(&s->tma->out);
}

static double cluster_time(const HopperSchedule *s)
{
    return s->cluster_sum || multicast_count(s) > 1 ? 1300 : 0;
}

double hopper_microseconds(const HopperSchedule *s)
{
    const Product *product = &s->tma->product;
    const Tiles *tiles = &s->tiles;
    const int split = tiles->split_k;
    double units = product->target->compute_units, count = tiles_count(product, tiles) * split;
    /* A cluster needs its multiprocessors in one GPC, and only seven GPCs surely have 16. */
    double places = s->cluster_sum && split > 2 ? 7 * (16 - 16 % split) : units;
    double rounds = ceil(count / places / tiles->resident);
    double steps = ceil(tma_steps(s->tma, tiles->k) / split);
    double load = count > units ? tiles->resident : count / units;
    double loop =
        steps * (step_time(s, load, true) + (rounds - 1) * step_time(s, load, false)) / rounds;
    double epilogue = epilogue_time(s);
    double busy = rounds * (loop + epilogue);
    if (s->ping_pong > 1)
        busy = fmax(rounds * (loop + 0.32 * fmin(loop, epilogue)) + epilogue,
                    ceil(rounds / 2) * (loop + epilogue));

    double time = soft_max((double[]){busy, memory_time(s->tma), rounds * storing_time(s)}, 3, 4);
    /* Nothing hides the first tile's first step, or the stores of the last. */
    time +=
        0.79 * (tiles->m + tiles->n * product->products) + 0.027 * operand_lines(s, 0) * tiles->n;
    time += cluster_time(s);
    return time / 1000 + (tiles->needs_merge ? merge_microseconds(product, split) + 0.9 : 0);
}

KernelCost hopper_cost(const void *schedule, const BucketShape *shape)
{
    static const BuildFactors factors = {{21400, 2.75, 25.7}, {0.16, 1.34e-3, 1.59e-4}};
    HopperSchedule s = *(const HopperSchedule *)schedule;
    TmaPlan tma = *s.tma;
    tma.product.shape = shape;
    s.tma = &tma;
    return tiles_cost(&tma.product, &s.tiles, hopper_microseconds(&s), sum_registers(&s), &factors);
}
