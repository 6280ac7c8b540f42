/* What the files that write a body share. */
#ifndef HGC_CODEGEN_BODY_STATE_H
#define HGC_CODEGEN_BODY_STATE_H

#include "codegen/body.h"
#include "codegen/kernel_state.h"

enum { COUNTER_E, COUNTER_F, COUNTER_COUNT };

/* Stands before each loaded variable until it is known whether they are members of `in`. */
#define LOADED "\001"

struct Body {
    Kernel *kernel;
    Arena *arena;
    int counts[COUNTER_COUNT];
    const Index *counters[COUNTER_COUNT];
    const Index *unrolled; /* see body_unrolled */
    const Body *earlier;   /* see body_reuse */
    Body *loader;          /* see body_load_early */
    Body *const *before;   /* see body_carry */
    int before_count;
    const GPtrArray *held; /* see body_hold */
    const char *held_call;
    int temporaries;      /* unnamed variables so far */
    GHashTable *names;    /* of its variables */
    GHashTable *bound;    /* Value -> text */
    GHashTable *elements; /* element_key -> text */
    GHashTable *loaded;   /* an access, as text -> the text of its element */
    GHashTable *carried;  /* element_key -> the text by which later bodies read it */
    /* The function's parts, in order. `inputs` and `outputs` declare what is loaded and stored. */
    GString *inputs, *loads, *outputs, *loop, *stores;
};

const char *body_name(Body *body, const char *name, const char *suffix);
/* The text of the element, in the buffer's type. */
const char *body_load(Body *body, const Access *access);
/* `type` is that of `text`, or TYPE_UNSET. */
void body_write_typed(Body *body, const Buffer *buffer, Coords at, const char *text, DataType type);
/* The header of the loop over one counter, with no newline after it. */
void body_print_loop(const Body *body, GString *out, int counter);

#endif
