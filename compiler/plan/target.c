#include "plan/target.h"

#include <glib.h>

enum { KIB = 1024 };

const Target targets[] = {
    {"gfx90a", "MI250X, one die", ISA_CDNA2, 64, 110, 1, 64 * KIB, 32, 191, 1.6},
    {"gfx942", "MI300X", ISA_CDNA3, 64, 304, 8, 64 * KIB, 32, 1307, 5.3},
    {"gfx950", "MI355X", ISA_CDNA4, 64, 256, 8, 160 * KIB, 64, 2517, 8},
    {"gfx1100", "RX 7900 XTX", ISA_RDNA3, 32, 96, 1, 64 * KIB, 32, 123, 0.96},
    {"gfx1201", "RX 9070 XT", ISA_RDNA4, 32, 64, 1, 64 * KIB, 32, 195, 0.64},
    {"sm_90", "H100 SXM", ISA_HOPPER, 32, 132, 1, 227 * KIB, 32, 989, 3.35},
};

const int target_count = G_N_ELEMENTS(targets);

const Target *target_find(const char *arch)
{
    for (int i = 0; i < target_count; i++)
        if (g_ascii_strcasecmp(arch, targets[i].arch) == 0)
            return &targets[i];
    return NULL;
}
