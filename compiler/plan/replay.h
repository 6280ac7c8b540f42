/* New weights for a model that is already built. The passes that shaped its weights are run again
 * on its stored graphs, and no kernel is planned or compiled. */
#ifndef HGC_PLAN_REPLAY_H
#define HGC_PLAN_REPLAY_H

#include "model/model.h"
#include "model/pieces.h"
#include "tensors/weight_files.h"

/* Adds to `pieces` all those of `model`, with their values from `files` or from the
 * WeightedGraphs in `weighted`. They last as long as the
 * arena of `pieces`. `diag->file` is the model's name. False after reporting why the model cannot
 * take those weights. */
bool replay_weights(const Model *model, WeightFiles *files, const GArray *weighted, Pieces *pieces,
                    Diag *diag);

#endif
