/* The running states of a group's reductions, for reduce and window kernels. The states' types are
 * in templates/reduce/reducers.hip. */
#ifndef HGC_KERNELS_REDUCE_TOTALS_H
#define HGC_KERNELS_REDUCE_TOTALS_H

#include "codegen/body.h"

/* The results of one reducer, such as a mean and a variance, share a state. The first owns it. */
bool owns_state(const GPtrArray *anchors, guint i);
/* How many numbers of the operand's arithmetic type that state is. */
int state_words(const Value *anchor);
/* The bytes of all the group's states, for one row. */
int state_bytes(const Group *group);

/* Declares `struct <type>`, with a vector of `rows` states for each of the group's reductions in
 * `round`. */
void totals_declare(Kernel *kernel, const Group *group, int round, const char *type, int rows);
/* The member of that struct which holds the state of `group->anchors[i]`. */
const char *totals_member(const Emitter *emitter, const Group *group, guint i);

/* In these two, `totals` is the text of such a struct, and `slot` that of the index into its
 * vectors. The first adds the element `at` to the states, and the second lets the body use their
 * results. */
void totals_add(Body *body, const Emitter *emitter, const Group *group, int round, Coords at,
                const char *totals, const char *slot);
void totals_bind(Body *body, const Emitter *emitter, int round, const char *totals,
                 const char *slot);

/* The template of a reducer's state, and its size in numbers of the type that it is made for. */
const char *reducer_type(Reducer reducer);
int reducer_words(Reducer reducer);

#endif
