/* A report in words, which the table and the page each lay out in their own way. */
#ifndef HGC_TOOLS_INSPECT_WORDS_H
#define HGC_TOOLS_INSPECT_WORDS_H

#include "tools/inspect/grid.h"
#include "tools/inspect/report.h"

/* All text is in the report's arena. Control characters in names are made visible. */
const char *words_name(const Report *report, const char *name);
const char *words_nodes(const Report *report, const Launch *launch);
const char *words_shape(const Report *report, const Extent *extents, int rank);
const char *words_bytes(const Report *report, double bytes);
const char *words_size(const Report *report, const Size *bytes);
const char *words_count(const Report *report, double count);
const char *words_time(const Report *report, double microseconds);

Grid words_tensor_grid(const Report *report);
Grid words_symbol_grid(const Report *report);
Grid words_requirement_grid(const Report *report);
Grid words_kernel_grid(const Report *report, const TargetReport *target);
/* Two columns, of labels and values, with what the kernel's row has no room for. */
Grid words_detail_grid(const Report *report, const KernelReport *kernel);
Grid words_boundary_grid(const Report *report, const TargetReport *target);

/* One line each. */
const char *words_model_summary(const Report *report);
const char *words_target_summary(const Report *report, const TargetReport *target);
extern const char words_legend[];

#endif
