/* Where an operand's vectors lie: the functions that templates/contract/source.hip calls. */
#ifndef HGC_KERNELS_CONTRACT_ADDRESS_H
#define HGC_KERNELS_CONTRACT_ADDRESS_H

#include "kernels/contract/emit.h"

#define PLACE "Index batch, Index line, Index step, Index k"

/* An element of an operand, over the template's variables. */
typedef struct {
    const Index *line, *step, *k; /* `k` counts vectors within the step */
    int lines_in_vector;
    Point point;
    Guard within_k; /* its index is NULL if every step is whole */
} Element;

/* An address in three parts, each of which starts at 0: the workgroup's, the step's, and the
 * lane's. */
typedef struct {
    int64_t shift;
    const Index *origin, *step, *lane;
} Address;

/* `e` counts through a vector. */
Element place_of(const Product *product, const Operand *operand, int vector, bool along_lines,
                 const Tiles *tiles, const Index *e);
/* The same for a block of `across` lines, which `f` counts, by `down` terms, which `e` counts. */
Element block_of(const Product *product, const Operand *operand, int across, int down,
                 const Tiles *tiles, const Index *f, const Index *e);
Address address_of(const Access *access, const Element *place);

/* How far the offsets go past the origin, in bytes of that type. */
static inline int64_t address_reach(const Address *address, DataType type)
{
    return type_bytes(type, saturating_add(address->lane->high, address->step->high));
}

/* `name` is the struct that describes the operand. */
void add_in_bounds(Kernel *kernel, const Product *product, const Operand *operand, const char *name,
                   const Tiles *tiles, const Element *place, const Access *access);
void add_address(Kernel *kernel, const char *name, const char *pointer, const Address *address);

/* For an operand whose codes and scales are read apart, as bytes. The first writes the structs
 * Codes and Scales into the operand's own. The second then adds their functions, for which `k`
 * counts that many terms. */
void add_part_structs(Kernel *kernel, const char *name, int scale_bytes);
void add_parts(Kernel *kernel, const Product *product, const Tiles *tiles, const Operand *operand,
               const char *name, int code_terms, int scale_terms);

#endif
