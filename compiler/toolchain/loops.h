/* Finding the main loop in machine code. */
#ifndef HGC_TOOLCHAIN_LOOPS_H
#define HGC_TOOLCHAIN_LOOPS_H

#include "toolchain/assembly.h"

typedef struct {
    MixClass kind;
    bool falls_through;
    int target; /* the instruction that it may jump to, or -1 */
} Instruction;

/* See assembly_main_loop. */
Mix main_loop_mix(const Instruction *code, int count);

#endif
