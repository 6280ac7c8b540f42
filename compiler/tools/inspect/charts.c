/* The workspace's layout and the roofline. page.css gives their colours. */
#include "tools/inspect/figures.h"

#include <math.h>

enum { WIDTH = 520, HEIGHT = 300, LEFT = 72, RIGHT = 506, TOP = 16, BOTTOM = 256, COLOURS = 6 };

static void open_chart(GString *out, const char *title, const char *x_title)
{
    markup(out,
           "<svg class=\"chart\" viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n"
           "<path class=\"axis\" d=\"M%d %dV%dH%d\"/>\n"
           "<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">%s</text>\n",
           WIDTH, HEIGHT, title, LEFT, TOP, BOTTOM, RIGHT, (LEFT + RIGHT) / 2, HEIGHT - 8, x_title);
}

/* Positions go from 0 to 1, from the left and from the bottom. */
static double across(double position)
{
    return LEFT + position * (RIGHT - LEFT);
}

static double up(double position)
{
    return BOTTOM - position * (BOTTOM - TOP);
}

static void x_tick(GString *out, double position, const char *text)
{
    markup(out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n", across(position),
           BOTTOM + 16, text);
}

static void y_tick(GString *out, double position, const char *text)
{
    markup(out,
           "<path class=\"rule\" d=\"M%d %.1fH%d\"/>"
           "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n",
           LEFT, up(position), RIGHT, LEFT - 6, up(position) + 4, text);
}

static void draw_region(GString *out, const Report *report, const Region *region, int colour,
                        double total, double first, double last)
{
    enum { LETTER_WIDTH = 7, LINE_HEIGHT = 14 };
    double offset = (double)region->offset->typical, bytes = (double)region->bytes->typical;
    double x = across(first), y = up((offset + bytes) / total);
    double width = across(last) - x, height = MAX(up(offset / total) - y, 1);
    const char *name = words_name(report, region->name);
    markup(out,
           "<rect class=\"region colour%d\" x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" "
           "height=\"%.1f\"><title>%s: %s at %.0f</title></rect>\n",
           colour, x, y, width, height, name, words_bytes(report, bytes), offset);
    if (height >= LINE_HEIGHT && width >= (double)(g_utf8_strlen(name, -1) * LETTER_WIDTH))
        markup(out, "<text class=\"inside\" x=\"%.1f\" y=\"%.1f\">%s</text>\n", x + width / 2,
               y + height / 2 + 4, name);
}

void figure_workspace(GString *out, const Report *report, const TargetReport *target)
{
    enum { Y_TICKS = 4, X_TICKS = 12 };
    const Plan *plan = target->plan;
    double total = (double)plan->workspace_bytes->typical, columns = target->typical_count;
    if (total <= 0 || columns == 0) {
        g_string_append(out, "<p>None is needed.</p>\n");
        return;
    }
    open_chart(out, "Workspace", "kernel, in launch order");
    for (int i = 0; i <= Y_TICKS; i++)
        y_tick(out, (double)i / Y_TICKS, words_bytes(report, total * i / Y_TICKS));
    int *before = ARENA_NEW(report->arena, int, plan->launch_count + 1); /* typical kernels */
    for (int k = 0; k < plan->launch_count; k++) {
        before[k + 1] = before[k] + target->kernels[k].is_typical;
        if (target->kernels[k].is_typical &&
            before[k] % ceil_div(target->typical_count, X_TICKS) == 0)
            x_tick(out, (before[k] + 0.5) / columns, arena_printf(report->arena, "%d", k));
    }
    for (int r = 0; r < plan->region_count; r++) {
        const Region *region = plan->regions[r];
        int first = before[region->first_launch], last = before[region->last_launch + 1];
        if (first < last)
            draw_region(out, report, region, r % COLOURS, total, first / columns, last / columns);
    }
    g_string_append(out, "</svg>\n");
}

/* A logarithmic axis, in powers of ten. */
typedef struct {
    int low, high;
} Decades;

static double position_in(Decades axis, double value)
{
    double position = (log10(value) - axis.low) / (axis.high - axis.low);
    return position > 0 ? MIN(position, 1) : 0;
}

static void draw_roof(GString *out, const Report *report, const Target *chip,
                      const KernelReport *kernel, Decades x, Decades y)
{
    const DataType type = kernel->launch->matrix_type;
    double peak = kernel->peak_rate, bandwidth = chip->peak_terabytes * 1e12;
    double level = up(position_in(y, peak));
    markup(out,
           "<path class=\"roof\" d=\"M%d %.1fL%.1f %.1fH%d\"/>"
           "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s%s, %sop/s</text>\n",
           LEFT, up(position_in(y, bandwidth * pow(10, x.low))),
           across(position_in(x, peak / bandwidth)), level, RIGHT, RIGHT, level - 8,
           type == TYPE_UNSET ? "vector" : type_info[type].json,
           type == TYPE_UNSET ? "" : " matrix", words_count(report, peak));
}

void figure_roofline(GString *out, const Report *report, const TargetReport *target)
{
    const Plan *plan = target->plan;
    const Target *chip = plan->target;
    double bandwidth = chip->peak_terabytes * 1e12;
    Decades x = {-1, 4};
    Decades y = {(int)floor(log10(bandwidth)) + x.low,
                 (int)ceil(log10(4 * chip->peak_f16_tflops * 1e12))};
    open_chart(out, "Roofline", "operations a byte");
    for (int power = x.low; power <= x.high; power++)
        x_tick(out, position_in(x, pow(10, power)), words_count(report, pow(10, power)));
    for (int power = y.low; power <= y.high; power++)
        y_tick(out, position_in(y, pow(10, power)),
               arena_printf(report->arena, "%sop/s", words_count(report, pow(10, power))));

    g_autoptr(GHashTable) roofs = g_hash_table_new(g_str_hash, g_str_equal);
    for (int k = 0; k < plan->launch_count; k++) {
        if (g_hash_table_add(roofs, (void *)words_count(report, target->kernels[k].peak_rate)))
            draw_roof(out, report, chip, &target->kernels[k], x, y);
    }
    for (int k = 0; k < plan->launch_count; k++) {
        const Launch *launch = plan->launches[k];
        if (!target->kernels[k].is_typical)
            continue;
        double intensity = MAX(launch->operations / MAX(launch->bytes, 1), pow(10, x.low));
        double rate = MIN(target->kernels[k].peak_rate, bandwidth * intensity);
        markup(out,
               "<a href=\"#%s-%d\"><circle class=\"%s\" cx=\"%.1f\" cy=\"%.1f\" r=\"5\">"
               "<title>%d %s: at least %s</title></circle></a>\n",
               chip->arch, k, report_limit(&target->kernels[k]), across(position_in(x, intensity)),
               up(position_in(y, rate)), k, launch->code->name,
               words_time(report, target->kernels[k].floor_us));
    }
    g_string_append(out, "</svg>\n");
}
