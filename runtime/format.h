/* The .hgc file, as docs/internals/file-format.md describes it: a header, a directory, and tables
 * of fixed-size little-endian records. What is released here never changes; see FORMAT_VERSION. */
#ifndef HGC_FORMAT_H
#define HGC_FORMAT_H

#include "bytes.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8,
               "records are read in place, and device pointers have 64 bits");

#define FORMAT_MAGIC "\x89HGC\r\n\x1a\n"
#define WEIGHTS_MAGIC "\x89HGW\r\n\x1a\n"

enum {
    /* Raised for any change that a loader must understand. A new table that older loaders may
     * ignore is appended without raising it. */
    FORMAT_VERSION = 2,
    WEIGHTS_VERSION = 1,
    FORMAT_ALIGNMENT = 256, /* of each tensor in the weights */
    FORMAT_LAST_TYPE = HGC_TYPE_UINT64,
    FORMAT_CONDITIONS = 2,
    FORMAT_MAP_RANK = 5,
    FORMAT_MAP_BYTES = 128,
    FORMAT_MAX_ENTRIES = 256,
    /* These limits bound the arrays that a launch keeps on its stack. */
    FORMAT_MAX_FORMULAS = 16384,
    FORMAT_MAX_BINDINGS = 16384,
    FORMAT_MAX_ARG_BYTES = 4096,
    FORMAT_MAX_ARGS = 1024
};

/* In place of a record's number, or of a TextRef. */
#define FORMAT_NONE UINT32_MAX

/* Where a NUL-terminated string starts in the text table. */
typedef uint32_t TextRef;

/* The number of a constant or, with FORMULA_BIT, of a formula. */
typedef uint32_t SizeRef;
#define FORMULA_BIT 0x80000000U

/* Consecutive records of one table. */
typedef struct {
    uint32_t first, count;
} Range;

/* Consecutive bytes of one table. */
typedef struct {
    uint64_t offset, size;
} Slice;

/* Version 1 may also have the flag 2, which changed no kernel. */
enum { FILE_STRIPPED = 1, FILE_EARLIER_SDPA = 4, FILE_CUDNN_SDPA = 8 };

typedef struct {
    char magic[8];
    uint64_t checksum; /* XXH64, with seed 0, of everything after this member */
    uint32_t version, table_count;
    uint64_t file_bytes;
    uint64_t plan_bytes; /* the start of the file that holds every table but the blob ones */
    uint32_t flags;
    TextRef producer, graph_name, options;
    Slice graph_text; /* of sources */
    Range dims_given; /* of lists: TextRefs */
} FileHeader;

typedef struct {
    uint64_t offset, count, record_bytes;
} FileTable;

typedef struct {
    int64_t min, max, typical;
    TextRef name;
    uint32_t unused;
} FileSymbol;

enum { OP_SYMBOL = 1, OP_ADD, OP_MUL, OP_CEIL_DIV, OP_LEAST, OP_GREATEST };

/* Operands come earlier in the table. OP_SYMBOL has the symbol's number in `a`. */
typedef struct {
    uint32_t op;
    SizeRef a, b;
} FileFormula;

typedef struct {
    int64_t uid;
    uint64_t
        weights; /* its offset in the weights (for state, its initial value's), or UINT64_MAX */
    TextRef name;
    uint32_t type; /* hgc_type */
    uint32_t role; /* hgc_role, or 0 for any other tensor */
    uint32_t alignment;
    SizeRef bytes;
    Range dims;       /* of lists: SizeRefs */
    uint32_t strides; /* in lists: the first of dims.count SizeRefs */
    /* The rest is for tools. Of it the loader reads only ragged_offsets, tiling and in_place. */
    double real;
    int64_t integer, ragged_multiplier;
    uint32_t ragged_offsets; /* a tensor, or FORMAT_NONE */
    uint8_t kind, tiling, is_virtual;
    /* From version 2: this output may be bound to the same buffer as the input that
     * hgc_updated_tensor() returns. */
    uint8_t in_place;
} FileTensor;

typedef struct {
    uint64_t most_workspace; /* enough at any values of the symbols */
    TextRef arch;
    SizeRef workspace;
    Range codes, launches;
    /* For tools. */
    Range regions, boundaries;
    TextRef toolchain;
    uint32_t compute_units; /* that it was planned for; 0 for the chip's usual card */
} FileTarget;

typedef struct {
    Slice object, source;
    TextRef name;
    uint32_t dynamic_lds; /* the most that any launch asks for */
} FileCode;

typedef struct {
    /* It is skipped unless each `when` lies between its bounds. */
    int64_t when_min[FORMAT_CONDITIONS], when_max[FORMAT_CONDITIONS];
    SizeRef when[FORMAT_CONDITIONS];
    TextRef implementation; /* for tools; empty in version 1 */
    uint32_t code;          /* counted from its target's first */
    SizeRef grid[3];
    uint32_t block[3];
    uint32_t dynamic_lds, arg_bytes;
    Range args;
    /* For tools. */
    double operations, bytes;
    Range nodes; /* of lists: nodes */
    TextRef family, schedule, hint, tuning_key;
    uint32_t matrix_type;
    uint32_t flags; /* a loader refuses those that it does not know */
} FileLaunch;

/* Programmatic dependent launch: the kernel waits for the previous one's results by itself, so it
 * may start before that one has ended. */
enum { LAUNCH_DEPENDENT = 1 };

enum {
    FILE_ARG_TENSOR,
    FILE_ARG_WORKSPACE,
    FILE_ARG_SCALAR,
    FILE_ARG_SIZE,
    FILE_ARG_MAP,
    FILE_ARG_FAULT
};

typedef struct {
    uint32_t kind, offset, size;
    uint32_t tensor; /* a tensor map has FORMAT_NONE here if it lies over the workspace */
    SizeRef value;   /* a size, or an offset into the workspace */
    uint32_t map;
    uint32_t region; /* for tools; counted from its target's first */
} FileArg;

enum { FORMAT_MAP_IM2COL = 1, FORMAT_MAP_TF32 = 2 /* loads round floats to that */ };

/* The arguments of cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col. */
typedef struct {
    int64_t byte_offset;
    uint32_t flags; /* FORMAT_MAP_IM2COL and so on */
    uint32_t element_bytes, rank, swizzle_bytes, l2_promotion_bytes;
    SizeRef dims[FORMAT_MAP_RANK], byte_strides[FORMAT_MAP_RANK];
    uint32_t box[FORMAT_MAP_RANK], element_strides[FORMAT_MAP_RANK];
    int32_t lower_corner[3], upper_corner[3];
    uint32_t unused;
} FileMap;

/* Of the next four, the loader reads only what hgc_updated_tensor() needs. */
typedef struct {
    TextRef name;
    SizeRef offset, bytes;
    uint32_t first_launch, last_launch;
} FileRegion;

typedef struct {
    TextRef name;
    uint32_t kind, mode, compute;
    Range ports;
} FileNode;

typedef struct {
    TextRef role;
    uint32_t tensor, is_output;
} FilePort;

typedef struct {
    uint32_t producer, consumer;
    TextRef reason;
} FileBoundary;

/* A state tensor that the entry has. */
typedef struct {
    uint32_t tensor;
    uint32_t number; /* among the model's state tensors, counted in order of first appearance */
    uint32_t next;   /* the result that updates it, or FORMAT_NONE */
} FileState;

/* A launch is refused unless lesser <= greater. */
typedef struct {
    SizeRef lesser, greater;
    TextRef text;
} FileRequirement;

/* One tensor of the weights. A model and a weights file each list theirs. A piece of no bytes
 * stands for a value that was built into the model, so that a file for another value lacks it. */
typedef struct {
    uint64_t key[2];   /* a hash of how it is made from the user's weights, but not of its values */
    Slice place;       /* in the model's weights, or in the weights file */
    uint64_t checksum; /* XXH64 of its bytes; 0 if they are in the model */
    TextRef name;      /* in a model; for messages */
    uint32_t flags;    /* in a weights file */
} FilePiece;

/* `hgc weights` wrote it, so it need not have the values that the model was compiled with. */
enum { PIECE_REPLACES = 1 };

/* A model whose weights are in another file has one of these. */
typedef struct {
    uint64_t bytes; /* on the device */
    TextRef name;   /* of the file, without a folder */
    uint32_t unused;
} FileExternal;

/* The start of a weights file. Its pieces follow, sorted by key, and then their bytes. */
typedef struct {
    char magic[8];
    uint64_t checksum; /* XXH64 of the rest of the header, and the list of pieces */
    uint32_t version, piece_count;
    uint64_t file_bytes;
} WeightsHeader;

/* X(constant, member, record), in the order of the directory. A file may lack the tables from
 * STATES on, which are then empty. */
/* clang-format off */
#define FORMAT_TABLES(X)                                                                           \
    X(TEXT, text, char) X(LISTS, lists, uint32_t) X(CONSTANTS, constants, int64_t)                 \
    X(FORMULAS, formulas, FileFormula) X(SYMBOLS, symbols, FileSymbol)                             \
    X(TENSORS, tensors, FileTensor) X(TARGETS, targets, FileTarget) X(CODES, codes, FileCode)      \
    X(LAUNCHES, launches, FileLaunch) X(ARGS, args, FileArg) X(MAPS, maps, FileMap)                \
    X(REGIONS, regions, FileRegion) X(NODES, nodes, FileNode) X(PORTS, ports, FilePort)            \
    X(BOUNDARIES, boundaries, FileBoundary)                                                        \
    X(OBJECTS, objects, uint8_t) X(SOURCES, sources, char) X(WEIGHTS, weights, uint8_t)            \
    X(STATES, states, FileState) X(REQUIREMENTS, requirements, FileRequirement)                    \
    X(PIECES, pieces, FilePiece) X(EXTERNAL, external, FileExternal) X(ENTRIES, entries, Slice)    \
    X(PLANS, plans, uint8_t)
/* clang-format on */

#define TABLE_CONSTANT(constant, member, Record) TABLE_##constant,
typedef enum { FORMAT_TABLES(TABLE_CONSTANT) TABLE_COUNT } TableId;

extern const uint8_t hgc_record_bytes[TABLE_COUNT];

/* Blobs are large runs of bytes, which the loader uses in place. All entries share them. */
static inline bool table_is_blob(int table)
{
    return (table >= TABLE_OBJECTS && table <= TABLE_WEIGHTS) || table == TABLE_PLANS;
}

/* One entry of an opened file. The blob tables point into the caller's bytes, the others into
 * `header`. */
#define TABLE_MEMBER(constant, member, Record) const Record *member;
typedef struct {
    FileHeader *header; /* an aligned copy of the first plan_bytes */
    union {
        struct {
            FORMAT_TABLES(TABLE_MEMBER)
        };
        const void *tables[TABLE_COUNT];
    };
    uint64_t count[TABLE_COUNT];
    uint64_t weight_bytes; /* of the whole model, wherever they are kept */
} ModelFile;

/* Opens the first entry. It checks every reference but those in the members for tools, and with
 * `sums` the checksum too. Close it even on failure. */
hgc_status hgc_file_open(ModelFile *file, FileBytes bytes, bool sums, hgc_error *why);
/* The same for the entry that is `first->entries[number]`. */
hgc_status hgc_file_open_entry(ModelFile *file, const ModelFile *first, uint32_t number,
                               hgc_error *why);
void hgc_file_close(ModelFile *file);

/* The second half of opening: the references between records. */
hgc_status hgc_check_records(const ModelFile *file, hgc_error *why);

/* The tensor whose buffer the output at port number `port` of `node` may share, or FORMAT_NONE. */
uint32_t hgc_updated_tensor(const ModelFile *file, const FileNode *node, uint32_t port);

static inline bool file_has_range(const ModelFile *file, TableId table, Range range)
{
    return (uint64_t)range.first + range.count <= file->count[table];
}

static inline bool file_has_slice(const ModelFile *file, TableId table, Slice slice)
{
    return slice.size <= file->count[table] && slice.offset <= file->count[table] - slice.size;
}

static inline bool file_has_size(const ModelFile *file, SizeRef size)
{
    return (size & ~FORMULA_BIT) <
           file->count[size & FORMULA_BIT ? TABLE_FORMULAS : TABLE_CONSTANTS];
}

/* Works out every formula into `results`. False if one overflows or divides by less than 1. */
bool hgc_file_evaluate(const ModelFile *file, const int64_t *symbols, int64_t *results);

typedef struct {
    int64_t low, high;
} Interval;

/* Bounds on an operator's result, given those on its operands. They stop at the ends of int64_t. */
Interval hgc_formula_bounds(uint32_t op, Interval a, Interval b);
/* Bounds every formula, over all values of the symbols, into `lows` and `highs`. */
void hgc_file_bounds(const ModelFile *file, int64_t *lows, int64_t *highs);

static inline int64_t file_size(const ModelFile *file, const int64_t *results, SizeRef size)
{
    return size & FORMULA_BIT ? results[size & ~FORMULA_BIT] : file->constants[size];
}

#endif
