/* safetensors and .npy. NumPy and the safetensors package wrote the files in fuzz/tensor_files. */
#include "support/reading.h"
#include "support/shell.h"
#include "support/trial.h"
#include "tensors/formats.h"
#include "tensors/symbols.h"

TestSuite(tensor_files, .init = enter_scratch, .fini = leave_scratch);

static TensorFile *sample(const char *key, const char *name)
{
    TensorFile *file = tensor_file_open(
        textf("%s" SOURCE_DIR "/tests/fuzz/tensor_files/%s", key, name), &(Diag){0});
    cr_assert_not_null(file);
    return file;
}

static HostTensor *add(TensorSet *set, int64_t uid, const char *name, DataType type, int rows,
                       int columns)
{
    return tensor_set_add(
        set,
        &(HostTensor){.uid = uid, .name = name, .type = type, .rank = 2, .dims = {rows, columns}});
}

Test(tensor_files, npy_of_any_order_version_and_rank)
{
    g_autoptr(TensorFile) fortran = sample("x=", "fortran_big_endian.npy");
    for (int i = 0; i < 6; i++)
        cr_assert_eq(host_get(tensor_file_find(fortran, 0, "x"), i), i);
    g_autoptr(TensorFile) scalar = sample("", "scalar.npy");
    cr_assert_eq(host_get_integer(tensor_file_find(scalar, 0, "scalar"), 0), -7);
    g_autoptr(TensorFile) second = sample("12=", "version_2.npy");
    cr_assert_eq(host_get(tensor_file_find(second, 12, NULL), 1), -2);
}

/* A safetensors file whose header is that text. */
static TensorFile *made(const char *header, const void *data, size_t size)
{
    GString *bytes = g_string_new_len((const char *)&(uint64_t){strlen(header)}, 8);
    g_string_append_len(g_string_append(bytes, header), data, (gssize)size);
    TensorFile *file = tensor_file_parse("f", "", bytes->str, bytes->len, &(Diag){0});
    cr_assert_not_null(file, "%s", header);
    arena_own(file->arena, g_string_free(bytes, false), g_free);
    return file;
}

static const char *entry_text(const char *key, const char *dtype, int count, int bytes)
{
    return textf("\"%s\": {\"dtype\": \"%s\", \"shape\": [%d], \"data_offsets\": [0, %d]}", key,
                 dtype, count, bytes);
}

Test(tensor_files, a_key_that_could_mean_two_inputs_is_refused)
{
    static const struct {
        const char *key;
        int uid;
        const char *message;
    } rows[] = {
        {"x", 2, ""},
        {"2", 2, ""},
        {"name:1", 0, ""},
        {"uid:1", 1, ""},
        {"5", 5, ""},
        {"4", 4, ""},
        {"1", -1, "\"1\" could mean \"1\" (uid 0) or \"0\" (uid 1); write \"uid:0\" or \"uid:1\""},
        {"twin", -1, "could mean \"twin\" (uid 3) or \"twin\" (uid 4)"},
        {"z", -1, "the key \"z\" is not used"},
    };
    static const char *const names[] = {"1", "0", "x", "twin", "twin", "5"};
    for (size_t r = 0; r < G_N_ELEMENTS(rows); r++) {
        g_autoptr(TensorFile) file =
            made(textf("{%s}", entry_text(rows[r].key, "U8", 1, 1)), "", 1);
        g_autoptr(TensorSet) set = tensor_set_new();
        for (int i = 0; i < 6; i++)
            add(set, i, names[i], TYPE_U8, 1, 1);
        g_autoptr(GString) log = g_string_new(NULL);
        cr_assert_eq(tensor_set_read(set, file, &(Diag){.log = log}),
                     !strstr(rows[r].message, "could"));
        assert_holds(log->str, rows[r].message);
        for (int i = 0; i < 6; i++)
            cr_assert_eq(set->tensors[i]->data != NULL, i == rows[r].uid, "%s", rows[r].key);
    }
}

Test(tensor_files, names_that_are_other_tensors_uids_are_never_swapped)
{
    put_file("g.json",
             JSON({"io_data_type": "int64",
        "tensors": [{"name": "1", "uid": 0, "dims": [1]}, {"name": "0", "uid": 1, "dims": [1]},
                    {"name": "3", "uid": 2}, {"name": "2", "uid": 3}],
        "nodes": [{"type": "max_op", "in_0": "1", "in_1": "0", "out_0": "3"}, {"type": "neg", "in_0": "1", "out_0": "2"}]}));
    shell_ok("cp $SOURCE/tests/fuzz/tensor_files/scalar.npy 1.npy\n"
             "hgc compile g.json --arch gfx942 -o m.hgc\n"
             "hgc verify m.hgc --device sim -i name:1=1.npy --save-inputs in\n"
             "hgc run m.hgc --device sim -i in -o out -o name:2=y.npy");
    g_autoptr(TensorFile) all = tensor_file_open("out", &(Diag){0});
    g_autoptr(TensorFile) one = tensor_file_open("y.npy", &(Diag){0});
    cr_assert_eq(host_get(g_hash_table_lookup(all->by_key, "2"), 0), 7);
    cr_assert_eq(host_get(one->tensors, 0), 7);
    shell_fails(1, "could mean", "hgc run m.hgc --device sim -i 1.npy -o out");
    shell_fails(1, "could mean", "hgc compile g.json --arch gfx942 --weights 1.npy -o w.hgc");
    shell_fails(1, "could mean", "hgc verify m.hgc --device sim --weights 1.npy");
    shell_fails(2, "could mean", "hgc run m.hgc --device sim -i in -o 2=y.npy");
    shell_fails(1, "already has values", "hgc run m.hgc --device sim -i in -i uid:0=1.npy -o out");
}

Test(tensor_files, every_dtype_gives_its_values_exactly_or_is_refused)
{
    static const struct {
        const char *dtype;
        char data[32];
        int bytes;
        DataType type;
        double values[4];
        const char *message;
    } rows[] = {
        {"F4", "\x21\xf7", 2, TYPE_E2M1, {0.5, 1, 6, -6}, NULL},
        {"F4", "\x21\xf7", 2, TYPE_F16, {0.5, 1, 6, -6}, NULL},
        /* The codes 1, 8, 31 and 63. */
        {"F6_E2M3", "\x01\xf2\xfd", 3, TYPE_E2M3, {0.125, 1, 7.5, -7.5}, NULL},
        {"F6_E3M2", "\x01\xf2\xfd", 3, TYPE_F32, {0.0625, 0.5, 28, -28}, NULL},
        {"F8_E8M0", "\x7f\x80\x00\xfe", 4, TYPE_E8M0, {1, 2, 0x1p-127, 0x1p127}, NULL},
        {"I16", "\0\x80\xff\xff\0\0\xff\x7f", 8, TYPE_I32, {-32768, -1, 0, 32767}, NULL},
        {"U16", "\0\x80\xff\xff\0\0\xff\x7f", 8, TYPE_I32, {32768, 65535, 0, 32767}, NULL},
        {"U16", "\1\0\0\1\0\0\0\0", 8, TYPE_U8, {0}, "is uint16, but \"x\" (uid 0) is uint8"},
        {"U32", "\xff\xff\xff\xff", 16, TYPE_I64, {4294967295}, NULL},
        {"U32", "\xff\xff\xff\xff", 16, TYPE_I32, {0}, "element 0 (4294967295)"},
        {"U64", "\0\0\0\0\0\0\0\x80", 32, TYPE_F32, {0x1p63}, NULL},
        {"U64", "\0\0\0\0\0\0\0\x80", 32, TYPE_I64, {0}, "(9223372036854775808)"},
        {"I64", "\xff\xff\xff\xff\xff\xff\xff\x7f", 32, TYPE_F64, {0}, "(9223372036854775807)"},
        {"F64", "\0\0\0\0\0\0\xe0\x43", 32, TYPE_I64, {0}, "cannot hold element 0"},
        {"C64", "", 32, TYPE_F32, {0}, "has a dtype that hgc does not read"},
    };
    for (size_t r = 0; r < G_N_ELEMENTS(rows); r++) {
        g_autoptr(TensorFile) file =
            made(textf(" \r\n\t{%s}", entry_text("x", rows[r].dtype, 4, rows[r].bytes)),
                 rows[r].data, rows[r].bytes);
        g_autoptr(TensorSet) set = tensor_set_new();
        HostTensor *x = add(set, 0, "x", rows[r].type, 1, 4);
        g_autoptr(GString) log = g_string_new(NULL);
        cr_assert_eq(tensor_set_read(set, file, &(Diag){.log = log}), !rows[r].message, "row %zu",
                     r);
        if (rows[r].message)
            assert_holds(log->str, rows[r].message);
        for (int i = 0; !rows[r].message && i < 4; i++)
            cr_assert_eq(host_get(x, i), rows[r].values[i], "row %zu", r);
    }
}

/* A 2 by 2 array in column-major order. */
static const char *take_npy(const char *descr, const char *data, DataType type, double *second)
{
    const char *header = textf("{'descr': '%s', 'fortran_order': True, 'shape': (2, 2)}", descr);
    g_autoptr(GString) bytes = g_string_new_len(
        (char[]){'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, (char)strlen(header), 0}, 10);
    g_string_append_len(g_string_append(bytes, header), data, 4 * (descr[2] - '0'));
    g_autoptr(GString) log = g_string_new(NULL);
    g_autoptr(TensorFile) file = tensor_file_parse("f", "x", bytes->str, bytes->len, &(Diag){0});
    g_autoptr(TensorSet) set = tensor_set_new();
    HostTensor *x = add(set, 0, "x", type, 2, 2);
    *second = tensor_set_read(set, file, &(Diag){.log = log}) ? host_get(x, 1) : 0;
    return textf("%s", log->str);
}

Test(tensor_files, an_npy_array_holds_values_and_never_codes)
{
    double second;
    take_npy(">i2", "\0\1\0\2\xff\xfd\0\4", TYPE_I8, &second);
    cr_assert_eq(second, -3);
    assert_holds(take_npy("|u1", "\1\2\14\4", TYPE_I4, &second), "cannot hold element 1 (12)");
    assert_holds(take_npy("|u1", "\1\2\3\4", TYPE_E2M1, &second), "the values or the codes");
}

Test(tensor_files, elements_that_share_a_place_need_one_value)
{
    put_file(
        "g.json",
        JSON({"io_data_type": "float",
        "tensors": [{"name": "x", "dims": [2, 3], "strides": [1, 1]}, {"name": "y", "strides": [3, 1], "dims": [2, 3]}],
        "nodes": [{"type": "abs", "in_0": "x", "out_0": "y"}]}));
    shell_ok(
        "hgc verify g.json --device sim --save-inputs in; hgc verify g.json --device sim -i in");
    shell_fails(
        1, "element 1 of \"x\" (uid 0) is 1, but its strides give its place to another that is 3",
        "hgc verify g.json --device sim -i "
        "x=$SOURCE/tests/fuzz/tensor_files/fortran_big_endian.npy");
}

Test(tensor_files, an_entry_that_does_not_fit_is_refused_with_the_reason)
{
    static const struct {
        const char *name;
        DataType type;
        int rows, columns;
        const char *message;
    } rows[] = {{"x", TYPE_F32, 3, 2, "\"x\" has shape [2, 3]; \"x\" (uid 0) needs [3, 2]"},
                {"x", TYPE_E2M1, 2, 3, "is fp4_e2m1, which cannot hold element 5 (5)"}};
    g_autoptr(TensorFile) file = sample("", "mixed.safetensors");
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(TensorSet) set = tensor_set_new();
        g_autoptr(GString) log = g_string_new(NULL);
        add(set, 0, rows[i].name, rows[i].type, rows[i].rows, rows[i].columns);
        cr_assert_not(tensor_set_read(set, file, &(Diag){.log = log}));
        assert_holds(log->str, rows[i].message);
    }
}

Test(tensor_files, shapes_give_symbols_through_products_and_missing_ones)
{
    /* clang-format off */
    Graph *graph = read_clean(JSON({"io_data_type": "float", "symbols": {"n": {"max": 9}, "m": {"max": 9}},
        "tensors": [{"name": "x", "dims": ["n*m", 2]}, {"name": "z", "dims": ["m", 1, 2]}, {"name": "y"}, {"name": "u"}],
        "nodes": [{"type": "abs", "in_0": "x", "out_0": "y"}, {"type": "abs", "in_0": "z", "out_0": "u"}]}));
    /* clang-format on */
    g_autoptr(TensorSet) set = tensor_set_new();
    cr_assert(host_allocate(set, add(set, 0, "x", TYPE_F32, 15, 2), &(Diag){0}));
    cr_assert(host_allocate(set, add(set, 1, "z", TYPE_F32, 5, 2), &(Diag){0}));
    cr_assert(tensor_set_write(set, false, "in", &(Diag){0}));
    g_autoptr(TensorFile) file = tensor_file_open("in", &(Diag){0});
    int64_t values[MAX_SYMBOLS] = {SYMBOL_UNKNOWN, SYMBOL_UNKNOWN};
    cr_assert(symbols_resolve(graph, (TensorFile *[]){file, NULL}, values, &(Diag){0}));
    cr_assert(values[0] == 3 && values[1] == 5);
}

Test(tensor_files, every_type_is_written_and_read_back_in_both_formats)
{
    for (int i = 2; i < 2 * TYPE_COUNT; i++) {
        const char *path = i % 2 ? "t.npy" : "t.safetensors";
        g_autoptr(TensorSet) set = tensor_set_new();
        HostTensor *tensor = add(set, 5, "t", i / 2, 2, 3);
        cr_assert(host_allocate(set, tensor, &(Diag){0}));
        for (int j = 0; j < 6; j++)
            host_set(tensor, j, (j - 2) * 1.5);
        cr_assert(tensor_set_write(set, false, path, &(Diag){0}));
        const void *written = g_steal_pointer(&tensor->data);
        g_autoptr(TensorFile) file = tensor_file_open(path, &(Diag){0});
        cr_assert(file && tensor_set_read(set, file, &(Diag){0}) && tensor->data);
        cr_assert_arr_eq(tensor->data, written, host_bytes(tensor), "%s", type_info[i / 2].json);
    }
}

Test(tensor_files, outputs_go_under_their_uids_unless_their_names_tell_them_apart)
{
    const char *names[] = {"y", "twin", "twin", "", "1", "__metadata__"};
    const char *keys[] = {"y", "uid:1", "2", "3", "1", "5"};
    g_autoptr(TensorSet) set = tensor_set_new();
    for (int i = 0; i < 6; i++) {
        tensor_set_add(set,
                       &(HostTensor){i, names[i], true, .type = TYPE_F32, .rank = 1, .dims = {1}});
        cr_assert(host_allocate(set, set->tensors[i], &(Diag){0}));
    }
    cr_assert(tensor_set_write(set, true, "out", &(Diag){0}));
    g_autoptr(TensorFile) file = tensor_file_open("out", &(Diag){0});
    for (int i = 0; i < 6; i++)
        cr_assert_str_eq(file->tensors[i].name, keys[i]);

    g_autoptr(GString) log = g_string_new(NULL);
    cr_assert_not(tensor_set_write(set, true, "out.npy", &(Diag){.log = log}));
    assert_holds(log->str, "KEY=FILE.npy");
    cr_assert_not(tensor_set_write(set, true, "typo=out.npy", &(Diag){.log = log}));
    assert_holds(log->str, "one of these keys: \"y\", \"uid:1\",");
    cr_assert_not(tensor_set_write(set, true, "out.NPZ", &(Diag){.log = log}));
    cr_assert(tensor_set_write(set, true, "2=out.npy", &(Diag){0}));
    shell_ok("test -s out.npy");
}

Test(tensor_files, every_truncation_is_refused)
{
    const char *names[] = {"mixed.safetensors", "version_2.npy", "scalar.npy"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *bytes = NULL;
        size_t size;
        cr_assert(g_file_get_contents(textf(SOURCE_DIR "/tests/fuzz/tensor_files/%s", names[i]),
                                      &bytes, &size, NULL));
        while (size-- > 0) {
            g_autoptr(GString) log = g_string_new(NULL);
            cr_assert_null(tensor_file_parse("cut", "x", bytes, size, &(Diag){.log = log}));
            assert_holds(log->str, "error: cut: ");
        }
    }
}
