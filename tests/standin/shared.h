/* What the stand-in's two faces share. */
#ifndef HGC_TESTS_STANDIN_SHARED_H
#define HGC_TESTS_STANDIN_SHARED_H

#include "codegen/toolchain/object.h"
#include "standin/standin.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are parts of a declarator. */
#define DECLARE(member, name, Result, parameters) Result name parameters;
#define DECLARE_BOTH(member, hip, cuda, Result, parameters) Result hip parameters, cuda parameters;
/* NOLINTEND(bugprone-macro-parentheses) */
GPU_HIP_CALLS(DECLARE)
GPU_CUDA_CALLS(DECLARE)
GPU_SHARED_CALLS(DECLARE_BOTH)
GPU_OPTIONAL_CALLS(DECLARE_BOTH)
PLATFORM_CALLS(DECLARE_BOTH)

typedef struct {
    Arena *arena;
    const void *image; /* HIP keeps no copy */
    GBytes *copy;
    char *name;
    int device;
    Resources resources;
    int dynamic_lds_allowed;
} Module;

extern Standin standin;
extern _Thread_local int current_device;
extern _Thread_local bool has_context;
extern _Thread_local char complaint[256];

const char *standin_arch(void);
int standin_units(int *count);
int refuse(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* Checks and records a launch whose arguments are already in `launch`. */
int standin_launch(const Module *module, StandinLaunch *launch);

#endif
