/* What the readers of each format share. Whatever returns false or NULL has reported why, and
 * each read_*() leaves its result alone when `json` is NULL. */
#ifndef HGC_IMPORT_JSON_READER_H
#define HGC_IMPORT_JSON_READER_H

#include "graph/check/check.h"
#include "graph/node_table.h"
#include "import/json/json.h"
#include "import/read.h"
#include "import/symbols.h"

#include <inttypes.h>

typedef struct {
    Graph *graph;
    Arena *arena;
    Diag *diag;
    Check check;
    GHashTable *by_uid;  /* of the tensors that have a uid so far */
    GHashTable *by_name; /* of tensors; NULL for a name that several have */
    SymbolTable *symbols;
    GHashTable *constants_read; /* untyped constants that a node already reads */
    GHashTable *epsilons;       /* of the forward norms; NULL where those of one layer disagree */
    bool is_cudnn; /* a string of 8 hex digits is a float's bits, and no size is symbolic */
} Reader;

/* value.c */

/* "found VALUE; need WANTED". */
bool wrong_value(Reader *reader, const Json *json, const char *wanted);
bool need_kind(Reader *reader, const Json *json, JsonKind kind);
/* An array of at most `most` items. */
bool need_list(Reader *reader, const Json *json, int most, const char *what);
bool read_flag(Reader *reader, const Json *json, bool *value);
bool read_text(Reader *reader, const Json *json, const char **text);
bool read_integer(Reader *reader, const Json *json, int64_t min, int64_t max, int64_t *value);
bool read_uid(Reader *reader, const Json *json, int64_t *uid);
bool read_number(Reader *reader, const Json *json, Number *number);
bool read_enum(Reader *reader, const Json *json, const Name *names, int *value);
bool read_type(Reader *reader, const Json *json, DataType *type);

/* key.c */

/* Whether a key is the user's own, starting with _ or $. */
bool key_is_private(const char *key);
/* Whether the member has a private key, or is null. */
bool member_is_ignored(const Json *member);
/* Refuses a member that is neither ignored nor in `known`, which ends with NULL. */
bool check_key(Reader *reader, const Json *member, const char *const *known);
/* The same for each member, if `object` is one. */
bool check_keys(Reader *reader, const Json *object, const char *const *known);

/* symbol.c */

bool declare_symbols(Reader *reader, const Json *symbols, const char *const *overrides);
/* After the tensors and the nodes, whose sizes give the symbols their order. */
void read_requirements(Reader *reader, const Json *list);
/* A number of at least `min`, or a formula such as "4*batch". */
bool read_extent(Reader *reader, const Json *json, int64_t min, Extent *extent);

/* tensor.c */

extern const char *const tensor_keys[];
extern const Name value_type_names[], tiling_names[];

void read_tensors(Reader *reader, const Json *tensors);
/* Either may be NULL or empty. */
bool read_shape(Reader *reader, Tensor *tensor, const Json *dims, const Json *strides);
bool read_alignment(Reader *reader, Tensor *tensor, const Json *json);
bool claim_uid(Reader *reader, Tensor *tensor, const Json *uid);
Tensor *tensor_by_uid(Reader *reader, const Json *uid);
/* Its dims, if it has none, become all 1. */
void make_scalar(Reader *reader, Tensor *tensor, TensorKind kind);
/* A constant without a type takes that of its node, so each reader after the first gets a copy. */
Tensor *own_constant(Reader *reader, Tensor *tensor);
/* Gives the lowest free uids to the tensors that have none. */
void assign_uids(Reader *reader);

/* option.c */

bool read_option(Reader *reader, Node *node, OptionKey key, const Json *json);
/* OPT_NONE if the node type has no option by that name. */
OptionKey find_option(NodeKind kind, const char *name);

/* node.c */

void read_node(Reader *reader, const Json *json);

/* epsilon.c */

Tensor *usual_epsilon(Reader *reader, const Node *node);
/* Notes a forward norm's epsilon. */
void offer_epsilon(Reader *reader, const Node *node);
/* Gives a backward norm that needs an epsilon the right one, or makes it FAULTY. */
void take_epsilon(Reader *reader, Node *node);

/* plain.c */

bool write_plain(const Reader *reader, const Json *root, GString *out);

/* read.c */

extern const char *const graph_keys[];

/* An array with at least one node and no more than the limit. */
bool need_nodes(Reader *reader, const Json *root);

#endif
