/* The evaluation of one node, straight from its definition. Nothing here is shared with the
 * lowering or the kernels, so that the two can disagree. */
#ifndef HGC_REFERENCE_STEP_H
#define HGC_REFERENCE_STEP_H

#include "reference/convert.h"
#include "reference/licence.h"
#include "tensors/parallel.h"

typedef struct {
    const Node *node;
    const int64_t *symbols;
    Array *const *arrays;    /* by tensor number */
    Array **ports;           /* by port: inputs as operand_type() has them, and zeroed outputs */
    Array *role[ROLE_COUNT]; /* the same by role; NULL if absent */
    int variant;             /* see reference/rounding.h */
    Diag *diag;              /* for inputs that are not valid */
    const Licence *licences; /* in a variant, by tensor number */
    bool is_exact;           /* in a variant: these operands leave no room for error */
} Step;

static inline double step_scalar(const Step *step, Role role, double otherwise)
{
    return step->role[role] ? step->role[role]->real[0] : otherwise;
}

static inline bool step_is_integer(const Step *step)
{
    return type_info[step->node->compute].kind == CLASS_INTEGER;
}

/* The rows that batch entry `batch` of a ragged tensor has in memory. */
int64_t step_ragged_rows(const Step *step, const Tensor *tensor, int64_t batch);

/* Reports the first element of the input that is not in [lowest, highest]. */
void step_check_range(const Step *step, Role role, int64_t lowest, int64_t highest);

/* Each returns false after reporting an invalid input. */
typedef bool Evaluator(Step *step);

Evaluator evaluate_pointwise, evaluate_reduction, evaluate_softmax, evaluate_matmul, evaluate_conv,
    evaluate_contraction, evaluate_norm, evaluate_norm_bwd, evaluate_resample,
    evaluate_resample_bwd, evaluate_quantize, evaluate_dequantize, evaluate_sdpa, evaluate_sdpa_bwd,
    evaluate_gather, evaluate_rope, evaluate_reshape, evaluate_transpose, evaluate_slice,
    evaluate_concatenate, evaluate_pad, evaluate_size, evaluate_scatter, evaluate_scan,
    evaluate_sort, evaluate_nms;

/* If the node has an empty tensor, and its evaluator is not made for that, gives it its results. */
bool evaluate_if_empty(Step *step);

/* Given a backward node, writes the index that pooling some input would have saved. */
Evaluator save_pooling_index;
/* Given a backward norm, writes the statistics that a forward pass could have saved. */
Evaluator save_norm_statistics;

double pointwise_value(const PointwiseAttributes *attributes, double a, double b, double c);
/* The same in int32 or int64. */
int64_t pointwise_whole(const PointwiseAttributes *attributes, DataType arithmetic, int64_t a,
                        int64_t b, int64_t c);

double reduce_values(ReductionMode mode, const double *values, int64_t count);
/* The same in int32 or int64. */
int64_t reduce_whole(ReductionMode mode, DataType arithmetic, const int64_t *values, int64_t count);
/* Joins element `j` of `from` to element `i` of `to`, in the step's arithmetic. */
void combine_into(const Step *step, Array *to, int64_t i, const Array *from, int64_t j);
/* Sets an element to what that reduction makes of no elements. */
void set_reduction_of_nothing(const Step *step, ReductionMode mode, Array *array, int64_t i);
/* Sums over the axes along which `sum` would be broadcast. `sum` may be NULL. */
void sum_into(Array *sum, const Array *terms);

#endif
