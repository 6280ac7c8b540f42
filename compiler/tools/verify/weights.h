/* The reference runs the graph as it was written, so it needs a model's weights as inputs. */
#ifndef HGC_TOOLS_VERIFY_WEIGHTS_H
#define HGC_TOOLS_VERIFY_WEIGHTS_H

#include "model/model.h"
#include "tensors/host.h"

/* Gives those inputs of `set` their values from the WeightedGraph in `graphs` that the entry was
 * compiled from, if there is one. False after reporting why it cannot. */
bool weights_supply_own(const Model *entry, const GArray *graphs, TensorSet *set, Diag *diag);

/* Then gives the rest theirs: from the files of --weights, which may be NULL, or else from the
 * model itself. State is left as it is. False after reporting why it cannot. */
bool weights_supply(const Model *model, const char *const *paths, TensorSet *set, Diag *diag);

#endif
