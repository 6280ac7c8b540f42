/* schemas/graph.schema.json is what the node table gives. After changing the table, run
 *
 *     UPDATE_SCHEMA=1 make test TESTS='graph_schema/follows*' */
#include "import/json/reader.h"
#include "support/reading.h"

#define SCHEMA_PATH SOURCE_DIR "/schemas/graph.schema.json"

/* Below, ' stands for " and @NAME for a reference to a definition. */
static const char *const value_schemas[] = {
    [VALUE_IGNORED] = "true",
    [VALUE_FLAG] = "@flag",
    [VALUE_INTEGER] = "@integer",
    [VALUE_REAL] = "@real",
    [VALUE_TEXT] = "@text",
    [VALUE_INTEGERS] = "@integers",
    [VALUE_FRACTIONS] = "@fractions",
    [VALUE_DIMS] = "@sizes",
    [VALUE_SIZES] = "{'anyOf': [@sizes, {'type': ['integer', 'string']}]}",
    [VALUE_RANGES] = "@ranges",
    [VALUE_BYTES] = "@bytes",
    [VALUE_NO_PEERS] = "{'type': ['array', 'null'], 'maxItems': 0}",
};

static const char *const definitions[][2] = {
    {"flag", "{'type': ['boolean', 'null']}"},
    {"integer", "{'type': ['integer', 'null']}"},
    {"real", "{'anyOf': [{'type': ['number', 'null']}, {'enum': ['inf', '-inf', 'nan']}]}"},
    {"text", "{'type': ['string', 'null']}"},
    {"integers", "{'type': ['integer', 'array', 'null'], 'items': {'type': 'integer'}}"},
    {"fractions", "{'type': ['integer', 'array', 'null'], 'items': {'type': ['integer', 'array'], "
                  "'items': {'type': 'integer'}, 'minItems': 2, 'maxItems': 2}}"},
    {"sizes", "{'type': ['array', 'null'], 'items': {'type': ['integer', 'string']}, "
              "'maxItems': 16}"},
    {"ranges", "{'type': ['array', 'null'], 'items': {'type': ['array', 'null'], 'items': {'type': "
               "['integer', 'string', 'null']}, 'minItems': 2, 'maxItems': 2}}"},
    {"bytes", "{'type': ['array', 'null'], 'items': {'type': 'integer', 'minimum': 0, "
              "'maximum': 255}}"},
    {"uid", "{'type': ['integer', 'string', 'null'], 'pattern': '^-?[0-9]+$'}"},
    {"uids", "{'type': ['array', 'null'], 'items': @uid}"},
    {"name", "{'type': ['string', 'number', 'boolean', 'null']}"},
    {"names", "{'type': ['array', 'null'], 'items': @name}"},
    {"range", "{'type': 'object', 'required': ['max'], 'properties': {'min': @integer, "
              "'max': @integer, 'typical': @integer}}"},
};

/* For the keys of the graph and of a tensor. A key that is not here may hold anything. */
static const char *const key_schemas[][2] = {
    {"name", "@text"},
    {"tensors", "{'type': 'array', 'items': @tensor}"},
    {"nodes", "{'type': 'array', 'items': @node, 'minItems': 1, 'maxItems': 100000}"},
    {"symbols", "{'type': ['object', 'null'], 'additionalProperties': @range}"},
    {"requires", "{'type': ['array', 'null'], 'items': {'type': 'string'}}"},
    {"state", "@flag"},
    {"updates", "@text"},
    {"uid", "@uid"},
    {"dims", "{'allOf': [@sizes], 'items': {'minimum': 0}}"},
    {"strides", "@sizes"},
    {"layout", "@layout"},
    {"virtual", "@flag"},
    {"value", "{'anyOf': [@real, @flag]}"},
    {"value_type", "@value_type"},
    {"is_runtime_pass_by_value", "@flag"},
    {"alignment", "@integer"},
    {"ragged_offset_tensor_uid", "@uid"},
    {"ragged_offset", "@text"},
    {"ragged_offset_multiplier", "@integer"},
    {"reordering_type", "@reordering_type"},
};

static void define(GString *out, const char *name, const char *schema)
{
    g_string_append_printf(out, "    '%s': %s,\n", name, schema);
}

static void property(GString *out, const char *key, const char *schema)
{
    g_string_append_printf(out, "      '%s': %s,\n", key, schema);
}

/* Each name as it is usually written, and in capitals. */
static const char *spellings(const Name *names)
{
    g_autoptr(GString) list = g_string_new("");
    for (; names->name; names++) {
        g_autofree char *upper = g_ascii_strup(names->name, -1);
        g_string_append_printf(list, "'%s', ", names->name);
        if (strcmp(upper, names->name) != 0)
            g_string_append_printf(list, "'%s', ", upper);
    }
    return textf("%s", list->str);
}

static const char *enum_of(const Name *names)
{
    return textf("{'enum': [%snull]}", spellings(names));
}

#define OPEN_OBJECT "'patternProperties': {'^[_$]': true}, 'additionalProperties': false"

static void add_keys(GString *out, const char *const *keys)
{
    for (; *keys; keys++) {
        const char *schema = g_str_has_suffix(*keys, "_type") ? "@data_type" : "true";
        for (size_t i = 0; i < G_N_ELEMENTS(key_schemas); i++)
            if (!strcmp(*keys, key_schemas[i][0]))
                schema = key_schemas[i][1];
        property(out, *keys, schema);
    }
}

static void define_node(GString *out, NodeKind kind)
{
    const NodeInfo *info = &node_info[kind];
    g_string_append_printf(out, "    '%s': {'type': ['object', 'null'], %s, 'properties': {\n",
                           info->short_type, OPEN_OBJECT);
    g_string_append(out, "      'type': @text, 'name': @text, 'compute_data_type': @data_type,\n");
    const char *self = textf("@%s", info->short_type),
               *or_list = textf("{'anyOf': [%s, @names]}", self);
    g_string_append_printf(
        out, "      'inputs': %s, 'outputs': %s,\n      'parameters': %s, 'attributes': %s,\n",
        port_info(kind, ROLE_INPUT) ? or_list : self, port_info(kind, ROLE_OUTPUT) ? or_list : self,
        self, self);
    for (const PortInfo *port = info->ports; port->flags; port++) {
        const char *role = role_names[port->role];
        if (port->flags & PORT_LIST)
            property(out, textf("%s_tensor_uids", role), "@uids");
        else
            property(out, role, textf("@name, '%s_tensor_uid': @uid", role));
    }
    for (const OptionKey *key = info->options; *key; key++) {
        const OptionInfo *option = &option_info[*key];
        const char *schema = value_schemas[option->kind];
        if (option->names)
            schema = option->names == pointwise_names ? "@mode" : enum_of(option->names);
        property(out, option->key,
                 option->alias ? textf("%s, '%s': %s", schema, option->alias, schema) : schema);
    }
    g_string_append(out, "    }},\n");
}

/* A node's keys depend on its type. One short type stands for both kinds of inference. */
static void define_nodes(GString *out)
{
    g_autoptr(GString) types = g_string_new(spellings(pointwise_names)), choice = g_string_new("");
    for (NodeKind kind = 0; kind < NODE_KIND_COUNT; kind++) {
        const NodeInfo *info = &node_info[kind];
        const char *own = info->type ? textf("'%s', '%s', ", info->short_type, info->type)
                                     : textf("'%s', ", info->short_type);
        const char *keys = textf("@%s", info->short_type);
        if (kind == NODE_BATCHNORM_INFERENCE)
            keys = textf("{'anyOf': [%s, @%s]}", keys, node_info[kind + 1].short_type);
        g_string_append(types, own);
        g_string_append_printf(
            choice, "      {'if': {'properties': {'type': {'enum': [%s%s]}}}, 'then': %s},\n", own,
            kind == NODE_POINTWISE ? spellings(pointwise_names) : "", keys);
        define_node(out, kind);
    }
    define(out, "node",
           textf("{'type': 'object', 'required': ['type'],\n      'properties': {'type': {'enum': "
                 "[%s]}}, 'allOf': [\n%s    ]}",
                 types->str, choice->str));
}

static char *replaced(char *text, const char *pattern, const char *replacement)
{
    g_autofree char *old = text;
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    return g_regex_replace(regex, old, -1, 0, replacement, 0, NULL);
}

static char *schema_text(void)
{
    GString *out =
        g_string_new("{\n  '$schema': 'https://json-schema.org/draft/2020-12/schema',\n"
                     "  'title': 'An hgc graph, in the format of hipDNN or its short form',\n"
                     "  '$comment': 'Generated from the node table by tests/graph/schema.c.',\n"
                     "  'type': 'object', 'required': ['tensors', 'nodes'], " OPEN_OBJECT
                     ",\n  'properties': {\n");
    add_keys(out, graph_keys);
    g_string_append(out, "  },\n  '$defs': {\n");
    for (size_t i = 0; i < G_N_ELEMENTS(definitions); i++)
        define(out, definitions[i][0], definitions[i][1]);
    Name types[TYPE_COUNT + 1] = {0};
    for (int type = 0; type < TYPE_COUNT; type++)
        types[type].name = type_info[type].json;
    define(out, "data_type",
           textf("{'enum': [%s%snull]}", spellings(types), spellings(type_aliases)));
    define(out, "layout", enum_of(layout_names));
    define(out, "value_type", enum_of(value_type_names));
    define(out, "reordering_type", enum_of(tiling_names));
    define(out, "mode", enum_of(pointwise_names));
    g_string_append(out, "    'tensor': {'type': 'object', " OPEN_OBJECT ", 'properties': {\n");
    add_keys(out, tensor_keys);
    g_string_append(out, "    }},\n");
    define_nodes(out);
    g_string_append(out, "  }\n}\n");
    char *text = replaced(g_string_free(out, FALSE), "@(\\w+)", "{'$ref': '#/$defs/\\1'}");
    return g_strdelimit(replaced(text, ",(?: |(\n *))([]}])", "\\1\\2"), "'", '"');
}

Test(graph_schema, follows_the_node_table)
{
    g_autofree char *expected = schema_text(), *stored = NULL;
    if (g_getenv("UPDATE_SCHEMA"))
        cr_assert(g_file_set_contents(SCHEMA_PATH, expected, -1, NULL));
    cr_assert(g_file_get_contents(SCHEMA_PATH, &stored, NULL, NULL));
    cr_assert(!strcmp(stored, expected), "the schema is stale; see the top of " __FILE__);
}

#define VALIDATE "/usr/bin/jsonschema \"$SOURCE/schemas/graph.schema.json\" "

Test(graph_schema, takes_the_examples_and_no_mistakes, .init = enter_scratch, .fini = leave_scratch)
{
    shell_ok("awk '/^```$/ { out = \"\" } out { print > out } /^```json/ { out = \"doc\" ++n "
             "\".json\" }' "
             "\"$SOURCE/docs/nodes.md\" \"$SOURCE/docs/graph-format.md\"\n" VALIDATE
             "$(printf ' -i %s' doc*.json) $(cd \"$SOURCE/examples/graphs\"; cp *.json "
             "\"$OLDPWD\"; printf ' -i %s' *.json)");
    put_file("bad.json", graph_of("{\"name\": \"x\", \"dims\": [2.5]}",
                                  "{\"type\": \"conv\", \"parameters\": {\"strid\": 1}}"));
    Ran ran = shell(VALIDATE "-i bad.json");
    assert_holds(ran.err, "'strid'");
    assert_holds(ran.err, "2.5 is not of type");
}

Test(graph_schema, takes_hipdnns_own_graphs)
{
    shell_ok(textf("cd '%s'; /usr/bin/jsonschema '%s' $(printf ' -i %%s' *.json)",
                   shared_path("corpus/hipdnn"), SCHEMA_PATH));
}
