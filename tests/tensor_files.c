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

Test(tensor_files, a_key_is_a_uid_or_else_a_name_that_only_one_input_has)
{
    g_autoptr(TensorFile) file = sample("", "mixed.safetensors");
    g_autoptr(TensorSet) set = tensor_set_new();
    HostTensor *x = add(set, 1, "x", TYPE_BF16, 2, 3),
               *flags = add(set, 7, "flags", TYPE_BOOL, 1, 2);
    add(set, 2, "7", TYPE_F32, 5, 5);
    add(set, 3, "other", TYPE_F32, 1, 1);
    add(set, 4, "other", TYPE_F32, 1, 1);
    g_autoptr(GString) log = g_string_new(NULL);
    Diag diag = {.log = log};
    cr_assert(tensor_set_read(set, file, &diag), "%s", log->str);
    cr_assert(host_get(x, 5) == 5 && host_get(flags, 0) == 1);
    assert_holds(log->str, "the key \"other\" is not used: several inputs have that name");
    cr_assert_not(tensor_set_complete(set, &diag));
    cr_assert_eq(diag.errors, 3);
    assert_holds(log->str, "the input \"7\" (uid 2) has no values; need float [5, 5]");
}

Test(tensor_files, an_entry_that_does_not_fit_is_refused_with_the_reason)
{
    static const struct {
        const char *name;
        DataType type;
        int rows, columns;
        const char *message;
    } rows[] = {{"x", TYPE_F32, 3, 2, "\"x\" has shape [2, 3]; \"x\" (uid 0) needs [3, 2]"},
                {"x", TYPE_E2M1, 2, 3, "is fp4_e2m1, which cannot hold element 5 (5)"},
                {"other", TYPE_I32, 1, 1, "has a dtype that hgc does not read"}};
    g_autoptr(TensorFile) file = sample("", "mixed.safetensors");
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(TensorSet) set = tensor_set_new();
        g_autoptr(GString) log = g_string_new(NULL);
        add(set, 0, rows[i].name, rows[i].type, rows[i].rows, rows[i].columns);
        cr_assert_not(tensor_set_read(set, file, &(Diag){.log = log}));
        assert_holds(log->str, rows[i].message);
    }
}

Test(tensor_files, an_int64_is_not_rounded_to_a_double)
{
    int64_t values[] = {1LL << 60, (1LL << 60) + 1};
    HostTensor entry = {.name = "x", .type = TYPE_I64, .rank = 1, .dims = {2}, .data = values};
    g_autoptr(TensorSet) set = tensor_set_new();
    g_autoptr(GString) log = g_string_new(NULL);
    cr_assert_not(tensor_file_take(&(TensorFile){.path = "f"}, &entry, set,
                                   add(set, 0, "x", TYPE_F64, 1, 2), &(Diag){.log = log}));
    assert_holds(log->str, "cannot hold element 1");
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
    int64_t values[MAX_SYMBOLS] = {0};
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
    const char *keys[] = {"y", "1", "2", "3", "4", "5"};
    g_autoptr(TensorSet) set = tensor_set_new();
    for (int i = 0; i < 6; i++) {
        add(set, i, names[i], TYPE_F32, 1, 1)->is_output = true;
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
    assert_holds(log->str, "one of these keys: \"y\", \"1\",");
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
