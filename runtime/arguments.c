/* Structs of arguments, which grow from release to release. */
#include "error.h"
#include "loaded.h"

#include <string.h>

hgc_status hgc_copy_args(void *copy, size_t size, const void *args, size_t first_size,
                         const char *type, hgc_error *why)
{
    enum { MOST_SIZE = 4096 };
    size_t given = *(const size_t *)args;
    if (given < first_size || given > MOST_SIZE)
        return FAIL(why, HGC_BAD_ARGUMENT, "struct_size is %zu; set it to sizeof(%s)", given, type);
    for (size_t i = size; i < given; i++)
        if (((const char *)args)[i])
            return FAIL(why, HGC_UNSUPPORTED, "the call uses options that libhgc %s lacks",
                        hgc_version());
    memset(copy, 0, size);
    memcpy(copy, args, given < size ? given : size);
    return HGC_OK;
}
