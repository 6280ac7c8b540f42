/* From an ONNX model to a checked graph. docs/onnx.md describes what is read. */
#ifndef HGC_IMPORT_ONNX_ONNX_H
#define HGC_IMPORT_ONNX_ONNX_H

#include "import/read.h"

/* Whether the bytes start as a model does, and as no JSON can. */
bool onnx_is_model(const void *bytes, size_t size);

/* Initializers become weights. Returns NULL after reporting what is wrong. */
Graph *onnx_read(const void *bytes, size_t size, const ReadOptions *options, Diag *diag);

/* Appends the manual's table of operators, as Markdown. */
void onnx_describe_operators(GString *out);

#endif
