/* The one description of each node type. Readers, checks, the schema and the docs follow it. */
#ifndef HGC_GRAPH_NODE_TABLE_H
#define HGC_GRAPH_NODE_TABLE_H

#include "graph/names.h"

typedef enum {
    OPT_NONE,
    OPT_OPERATION,
    OPT_LOWER_CLIP,
    OPT_UPPER_CLIP,
    OPT_SLOPE,
    OPT_ELU_ALPHA,
    OPT_SOFTPLUS_BETA,
    OPT_SWISH_BETA,
    OPT_INDEX_AXIS,
    OPT_AXIS,
    OPT_AXES,
    OPT_REDUCTION_MODE,
    OPT_IS_DETERMINISTIC,
    OPT_CONV_PADDING,
    OPT_CONV_PRE,
    OPT_CONV_POST,
    OPT_CONV_STRIDE,
    OPT_DILATION,
    OPT_GROUPS,
    OPT_CONV_MODE,
    OPT_PEER_STATS,
    OPT_NORMALIZED_COUNT,
    OPT_FORWARD_PHASE,
    OPT_RESAMPLE_MODE,
    OPT_PADDING_MODE,
    OPT_WINDOW,
    OPT_STRIDE,
    OPT_PADDING,
    OPT_PRE,
    OPT_POST,
    OPT_GENERATE_INDEX,
    OPT_INDEX_IN_WINDOW,
    OPT_NAN_PROPAGATION,
    OPT_BLOCK_SIZE,
    OPT_NEGATIVE_SCALE,
    OPT_TRANSPOSE,
    OPT_ATTN_SCALE,
    OPT_CAUSAL,
    OPT_CAUSAL_BOTTOM_RIGHT,
    OPT_DIAGONAL,
    OPT_LEFT_BOUND,
    OPT_RIGHT_BOUND,
    OPT_ALIBI,
    OPT_PADDING_MASK,
    OPT_DROPOUT,
    OPT_MAX_KEYS,
    OPT_GENERATE_STATS,
    OPT_MMA_CORE_MODE,
    OPT_IMPLEMENTATION,
    OPT_DETERMINISTIC_ALGORITHM,
    OPT_MAX_TOTAL_Q,
    OPT_MAX_TOTAL_KV,
    OPT_CUSTOM_ID,
    OPT_DATA,
    OPT_EQUATION,
    OPT_OP_A,
    OPT_OP_B,
    OPT_OP_C,
    OPT_REDUCE,
    OPT_STATS_LOG2,
    OPT_OUTPUT_SCALE,
    OPT_ROPE_DIM,
    OPT_ROPE_OFFSET,
    OPT_DIM,
    OPT_RESULT_STRIDE,
    OPT_RESHAPE_MODE,
    OPT_PERMUTATION,
    OPT_SLICES,
    OPT_SLICE_STRIDES,
    OPT_IN_PLACE_INDEX,
    OPT_PAD_PRE,
    OPT_PAD_POST,
    OPT_SIZES,
    OPT_SCATTER_MODE,
    OPT_SCAN_MODE,
    OPT_REVERSE,
    OPT_EXCLUSIVE,
    OPT_DESCENDING,
    OPT_KEPT_COUNT,
    OPT_INTERPOLATION,
    OPT_COORDINATES,
    OPT_SCALES,
    OPT_NEAREST_MODE,
    OPT_CUBIC_COEFFICIENT,
    OPT_ANTIALIAS,
    OPT_EXCLUDE_OUTSIDE,
    OPT_CROP_START,
    OPT_CROP_END,
    OPT_GRID_PADDING,
    OPT_ALIGN_CORNERS,
    OPT_OUTPUT_SIZE,
    OPT_ROI_MODE,
    OPT_SAMPLING_RATIO,
    OPT_ALIGNED,
    OPT_SPATIAL_SCALE,
    OPT_ACTIVATION,
    OPT_GATE_ACTIVATION,
    OPT_OUTPUT_ACTIVATION,
    OPT_GATE_CLIP,
    OPT_RESET_FIRST,
    OPT_COUNT
} OptionKey;

/* What an option's value is in a file, and the member of Option that holds it. */
typedef enum {
    VALUE_IGNORED,   /* anything; it does not change the result */
    VALUE_FLAG,      /* integer */
    VALUE_INTEGER,   /* integer */
    VALUE_ENUM,      /* integer */
    VALUE_REAL,      /* real */
    VALUE_TEXT,      /* text */
    VALUE_INTEGERS,  /* integers: a list, or one alone */
    VALUE_FRACTIONS, /* fractions: a list, or one integer alone */
    VALUE_DIMS,      /* extents; -1 stands for what is left over */
    VALUE_SIZES,     /* extents, which may be negative: a list, or one alone */
    VALUE_RANGES,    /* extents: `count` pairs of start and end; an end of -1 is the axis's end */
    VALUE_BYTES,     /* bytes */
    VALUE_NO_PEERS   /* an empty list */
} ValueKind;

typedef struct {
    const char *key;
    ValueKind kind;
    int64_t min, max; /* of each integer */
    const Name *names;
    const char *alias; /* another key for it, or NULL */
} OptionInfo;

struct Option {
    OptionKey key;
    int count;
    bool is_list;
    union {
        int64_t integer;
        double real;
        const char *text;
        const int64_t *integers;
        const Fraction *fractions;
        const Extent *extents;
        const uint8_t *bytes;
    };
    const Place *place;
};

enum {
    PORT_INPUT = 1,
    PORT_OUTPUT = 2,
    PORT_OPTIONAL = 4,
    PORT_LIST = 8,
    PORT_SCALAR = 16, /* has one element */
    PORT_EPSILON = 32 /* is 1e-5 if a short-form node leaves it out */
};

typedef struct {
    Role role;
    unsigned flags; /* 0 ends a list of ports */
    DataType type;  /* if set, the default; the tensor must then be of its class */
} PortInfo;

typedef struct {
    const char *type;       /* hipDNN's name, or one in its style; may be NULL */
    const char *short_type; /* the short form's */
    const PortInfo *ports;  /* inputs, then outputs */
    const OptionKey *options;
    bool needs_float; /* as its compute type */
} NodeInfo;

extern const NodeInfo node_info[NODE_KIND_COUNT];
extern const OptionInfo option_info[OPT_COUNT];

static inline bool is_composite(NodeKind kind)
{
    return kind >= NODE_FIRST_COMPOSITE;
}

/* NULL if the node type has no such role. */
const PortInfo *port_info(NodeKind kind, Role role);

/* The short form's `type`: a pointwise node's mode, or such as "conv". */
const char *node_type_name(const Node *node);

/* NULL if the file left it out. */
const Option *node_option(const Node *node, OptionKey key);

#endif
