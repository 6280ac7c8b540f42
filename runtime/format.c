/* Opens a .hgc file: its header, its directory and its entries. */
#include "format.h"

#include "error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define RECORD_BYTES(constant, member, Record) sizeof(Record),
const uint8_t hgc_record_bytes[TABLE_COUNT] = {FORMAT_TABLES(RECORD_BYTES)};

/* `blobs` is the file's start for the first entry. It is NULL for the others, which share the first
 * one's blobs and already point to them. */
static hgc_status find_tables(ModelFile *file, const uint8_t *blobs, hgc_error *why)
{
    const FileHeader *header = file->header;
    const FileTable *directory = (const FileTable *)(header + 1);
    for (int t = 0; t < TABLE_COUNT; t++) {
        bool blob = table_is_blob(t);
        if (blob && !blobs)
            continue;
        FileTable table = (uint32_t)t < header->table_count
                              ? directory[t]
                              : (FileTable){.record_bytes = hgc_record_bytes[t]};
        uint64_t end = blob ? header->file_bytes : header->plan_bytes;
        if (table.record_bytes != hgc_record_bytes[t] || table.offset % 8 || table.offset > end ||
            table.count > (end - table.offset) / table.record_bytes ||
            (!blob && table.count >= FORMULA_BIT))
            return FAIL(why, HGC_BAD_FILE, "the file's table %d is out of bounds", t);
        file->tables[t] = (blob ? blobs : (const uint8_t *)header) + table.offset;
        file->count[t] = table.count;
    }
    return HGC_OK;
}

/* Copies the header at `data`, with the directory and the tables that follow it. */
static hgc_status copy_plan(ModelFile *file, const uint8_t *data, size_t size, hgc_error *why)
{
    FileHeader header;
    memcpy(&header, data, sizeof header);
    if (!header.version || header.table_count < TABLE_STATES || header.plan_bytes > size ||
        header.plan_bytes < sizeof header + header.table_count * sizeof(FileTable))
        return FAIL(why, HGC_BAD_FILE, "the file's header is malformed");
    file->header = malloc(header.plan_bytes);
    if (!file->header)
        return FAIL(why, HGC_OUT_OF_MEMORY, "out of memory");
    memcpy(file->header, data, header.plan_bytes);
    return HGC_OK;
}

static hgc_status check_header(FileBytes bytes, bool sums, hgc_error *why)
{
    FileHeader header;
    size_t size = bytes.size, start = offsetof(FileHeader, version);
    if (size < sizeof header.magic || memcmp(bytes.data, FORMAT_MAGIC, sizeof header.magic) != 0)
        return FAIL(why, HGC_BAD_FILE, "this is not a .hgc file; `hgc compile` makes one");
    if (size < sizeof header)
        return FAIL(why, HGC_BAD_FILE, "the file is truncated: it has only %zu bytes", size);
    memcpy(&header, bytes.data, sizeof header);
    if (header.file_bytes != size)
        return FAIL(why, HGC_BAD_FILE, "the file is %s: it has %zu bytes, and should have %" PRIu64,
                    size < header.file_bytes ? "truncated" : "damaged", size, header.file_bytes);
    if (sums && header.checksum != hgc_bytes_checksum(bytes_within(bytes, start, size - start)))
        return FAIL(why, HGC_BAD_FILE, "the file is damaged: its checksum is wrong");
    if (header.version > FORMAT_VERSION)
        return FAIL(why, HGC_UNSUPPORTED,
                    "the file has format version %u, and hgc %s reads up to %d; use a later one",
                    header.version, hgc_version(), FORMAT_VERSION);
    return HGC_OK;
}

hgc_status hgc_file_open(ModelFile *file, FileBytes bytes, bool sums, hgc_error *why)
{
    *file = (ModelFile){0};
    hgc_status status = check_header(bytes, sums, why);
    if (!status)
        status = copy_plan(file, bytes.data, bytes.size, why);
    if (!status)
        status = find_tables(file, bytes.data, why);
    if (status)
        return status;
    file->weight_bytes =
        file->count[TABLE_EXTERNAL] ? file->external->bytes : file->count[TABLE_WEIGHTS];
    return hgc_check_records(file, why);
}

hgc_status hgc_file_open_entry(ModelFile *file, const ModelFile *first, uint32_t number,
                               hgc_error *why)
{
    *file = *first;
    file->header = NULL;
    Slice plan = first->entries[number];
    hgc_status status = copy_plan(file, first->plans + plan.offset, plan.size, why);
    if (!status)
        status = find_tables(file, NULL, why);
    if (!status &&
        (file->count[TABLE_PIECES] || file->count[TABLE_EXTERNAL] || file->count[TABLE_ENTRIES]))
        status = FAIL(why, HGC_BAD_FILE, "the file's entry %u is malformed", number + 1);
    return status ? status : hgc_check_records(file, why);
}

void hgc_file_close(ModelFile *file)
{
    free(file->header);
    *file = (ModelFile){0};
}

uint32_t hgc_updated_tensor(const ModelFile *file, const FileNode *node, uint32_t port)
{
    static const struct {
        const char *old, *next;
    } roles[] = {{"c", "d"},
                 {"prev_running_mean", "next_running_mean"},
                 {"prev_running_variance", "next_running_variance"}};
    /* No valid node with one of these roles has more ports. The limit bounds the search in a
     * damaged file. */
    enum { MOST_PORTS = 16 };
    const FilePort *ports = file->ports + node->ports.first;
    /* Version 1 has no in_place flag, and allowed every such pair to share a buffer. */
    if (!ports[port].is_output || node->ports.count > MOST_PORTS ||
        (file->header->version > 1 && !file->tensors[ports[port].tensor].in_place))
        return FORMAT_NONE;
    for (size_t r = 0; r < sizeof roles / sizeof *roles; r++) {
        if (strcmp(file->text + ports[port].role, roles[r].next) != 0)
            continue;
        for (uint32_t p = 0; p < node->ports.count; p++)
            if (!ports[p].is_output && strcmp(file->text + ports[p].role, roles[r].old) == 0)
                return ports[p].tensor;
    }
    return FORMAT_NONE;
}
