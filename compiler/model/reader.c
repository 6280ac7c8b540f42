#include "model/reader.h"

bool reader_require(Reader *reader, bool condition)
{
    reader->malformed |= !condition;
    return condition;
}

int reader_below(Reader *reader, uint32_t value, int limit)
{
    return reader_require(reader, value < (uint32_t)limit) ? (int)value : 0;
}

int reader_claim(Reader *reader, TableId table, Range range, uint32_t *next)
{
    if (!reader_require(reader,
                        range.first >= *next && file_has_range(&reader->file, table, range)))
        return 0;
    *next = range.first + range.count;
    return (int)range.count;
}

const char *reader_text_or_null(Reader *reader, TextRef ref)
{
    if (ref == FORMAT_NONE || !reader_require(reader, ref < reader->file.count[TABLE_TEXT]))
        return NULL;
    const char *text = reader->file.text + ref;
    return reader_require(reader, g_utf8_validate(text, -1, NULL)) ? text : NULL;
}

const char *reader_text_at(Reader *reader, TextRef ref)
{
    const char *text = reader_text_or_null(reader, ref);
    return text ? text : "";
}

const char *reader_source_at(Reader *reader, Slice slice)
{
    const ModelFile *file = &reader->file;
    if (!slice.size || !reader_require(reader, file_has_slice(file, TABLE_SOURCES, slice) &&
                                                   !file->sources[slice.offset + slice.size - 1]))
        return NULL;
    return file->sources + slice.offset;
}

const Size *reader_size_at(Reader *reader, SizeRef ref)
{
    if (!reader_require(reader, reader->formulas && file_has_size(&reader->file, ref)))
        return size_constant(reader->arena, 1);
    return formulas_size(reader->formulas, ref);
}

Tensor *reader_tensor_at(Reader *reader, uint32_t number)
{
    const Graph *graph = reader->graph;
    return reader_require(reader, number < (uint32_t)graph->tensor_count) ? graph->tensors[number]
                                                                          : NULL;
}

Node *reader_node_at(Reader *reader, uint32_t number)
{
    const Graph *graph = reader->graph;
    return reader_require(reader, number < (uint32_t)graph->node_count) ? graph->nodes[number]
                                                                        : NULL;
}
