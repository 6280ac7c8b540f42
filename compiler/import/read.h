/* From JSON text or an ONNX model to a checked graph. */
#ifndef HGC_IMPORT_READ_H
#define HGC_IMPORT_READ_H

#include "graph/graph.h"

/* Of a graph's file. It is protobuf's limit; JSON has a lower one. */
#define GRAPH_MAX_BYTES ((size_t)INT32_MAX)

/* Zeroed, it gives the defaults. */
typedef struct {
    bool earlier_sdpa;       /* hipDNN's earlier meanings of an unset scale and of left_bound */
    bool cudnn_sdpa;         /* cuDNN's meanings of the same */
    bool from_format_1;      /* the graph of a format 1 model, which was read by looser rules */
    const char *const *dims; /* "batch=1:256", "batch=1:256:32" or "batch=8"; NULL-terminated */
    /* If set, it has a flag for each of `dims`, and one that the graph does not use is no error. */
    bool *dims_used;
    const char *path; /* of the graph's file, for what lies beside it; may be NULL */
} ReadOptions;

/* Reads hipDNN's format, its short form, cuDNN frontend's or ONNX, and checks it. Returns NULL
 * after reporting what is wrong. The graph keeps no pointer into `text`. `options` may be NULL. */
Graph *graph_read(const char *text, size_t size, const ReadOptions *options, Diag *diag);

/* The same. It also fills `plain`, which is empty, with the same graph as UTF-8 JSON that has no
 * comments and no private keys. An ONNX model's weights are inputs there. */
Graph *graph_read_plain(const char *text, size_t size, const ReadOptions *options, GString *plain,
                        Diag *diag);

#endif
