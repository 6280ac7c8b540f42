/* Loading, and the .hgc format. */
#include "format.h"
#include "support/loader.h"
#include "support/probe.h"
#include "support/shell.h"

#include <string.h>

static hgc_error why;

static hgc_status try_loading(const void *data, size_t size)
{
    hgc_graph *graph = (hgc_graph *)&why;
    hgc_status status = hgc_load_memory(data, size, &graph, &why);
    cr_assert_eq(!graph, status != HGC_OK);
    hgc_unload(graph);
    return status;
}

static void load_fails(GBytes *bytes, hgc_status status, const char *message)
{
    cr_assert_eq(try_loading(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)), status, "%s",
                 why.message);
    assert_holds(why.message, message);
}

static uint8_t *copy_of_sample(size_t *size)
{
    const void *data = g_bytes_get_data(sample_bytes(sample_model()), size);
    return arena_copy(test_arena(), data, *size, 1);
}

static void mend_checksum(uint8_t *file, size_t size)
{
    size_t start = offsetof(FileHeader, version);
    ((FileHeader *)file)->checksum = hgc_checksum(file + start, size - start);
}

Test(loader, lists_tensors_and_sizes)
{
    use_standin(NULL);
    /* From memory that is misaligned, and gone once it is loaded. */
    size_t size;
    const uint8_t *file = copy_of_sample(&size);
    g_autofree uint8_t *odd = g_malloc(size + 1);
    hgc_graph *graph;
    cr_assert_eq(hgc_load_memory(memcpy(odd + 1, file, size), size, &graph, NULL), HGC_OK);
    memset(odd, 0, size + 1);

    cr_assert_eq(hgc_tensor_count(graph), 3);
    const hgc_tensor *x = hgc_find_tensor(graph, "x");
    cr_assert(x == hgc_tensor_at(graph, 0) && x == hgc_find_uid(graph, UID_X));
    cr_assert(x->role == HGC_INPUT && x->type == HGC_TYPE_FLOAT && x->alignment == 16);
    cr_assert(x->rank == 2 && x->dims[0] == 64 && x->strides[0] == 24 && x->bytes == 64 * 96);
    cr_assert_eq(hgc_find_uid(graph, UID_Y)->role, HGC_OUTPUT);
    cr_assert_eq(hgc_find_tensor(graph, "alpha")->role, HGC_SCALAR);
    cr_assert(!hgc_find_tensor(graph, "w") && !hgc_find_tensor(graph, "t") &&
              !hgc_find_tensor(graph, NULL) && !hgc_tensor_at(graph, 3) &&
              !hgc_find_uid(graph, 11));

    const hgc_symbol *batch = hgc_symbol_at(graph, 0);
    cr_assert(hgc_symbol_count(graph) == 1 && !hgc_symbol_at(graph, 1));
    cr_assert(strcmp(batch->name, "batch") == 0 && batch->max == 64 && batch->typical == 8);
    hgc_shape shape;
    size_t bytes;
    cr_assert_eq(hgc_tensor_shape(graph, UID_Y, &(int64_t){3}, 1, &shape, &why), HGC_OK);
    cr_assert(shape.rank == 2 && shape.dims[0] == 3 && shape.dims[1] == 24 && shape.bytes == 288);
    cr_assert_eq(hgc_workspace_size_at(graph, &(int64_t){3}, 1, &bytes, &why), HGC_OK);
    cr_assert_eq(bytes, 288 + 256);
    cr_assert_eq(hgc_workspace_size(graph), 64 * 96 + 256);
    cr_assert_eq(hgc_workspace_size_at(graph, &(int64_t){65}, 1, &bytes, &why), HGC_BAD_SYMBOL);
    cr_assert_eq(hgc_tensor_shape(graph, 11, &(int64_t){3}, 1, &shape, &why), HGC_BAD_BINDING);
    hgc_unload(graph);
}

Test(loader, bounds_a_workspace_that_shrinks_as_the_batch_grows)
{
    use_standin(NULL);
    Model *model = sample_model();
    Plan *plan = (Plan *)model->targets[0].plan;
    plan->workspace_bytes =
        size_apply(test_arena(), SIZE_CEIL_DIV, size_constant(test_arena(), 9000),
                   plan->launches[1]->when[0].value);
    hgc_graph *graph = load_bytes(sample_bytes(model));
    cr_assert_eq(hgc_workspace_size(graph), 9000);
    hgc_unload(graph);
}

Test(loader, says_why_there_is_no_device_to_load_on)
{
    Model *model = sample_model();
    GBytes *all = sample_bytes(model);
    model->target_count = 2;
    GBytes *amd = sample_bytes(model);

    Standin *standin = use_standin("gfx1103");
    load_fails(amd, HGC_WRONG_ARCH,
               "the device is a gfx1103, but the file was built for gfx942, gfx1100");
    load_fails(all, HGC_WRONG_ARCH, "gfx1103");
    use_standin("none");
    load_fails(amd, HGC_NO_DEVICE, "no device");
    standin->hip_version = 50221153;
    load_fails(amd, HGC_NO_DRIVER, "the HIP runtime is 5.2; hgc needs HIP 6 or later");
    g_setenv("HGC_HIP_LIBRARY", "libc.so.6", true);
    load_fails(amd, HGC_NO_DRIVER, "it has no hipRuntimeGetVersion");
    g_setenv("HGC_HIP_LIBRARY", "absent.so", true);
    load_fails(amd, HGC_NO_DRIVER, "absent.so");
    g_setenv("STANDIN_ARCH", "sm_80", true);
    load_fails(all, HGC_WRONG_ARCH, "the device is a sm_80");
}

Test(loader, advises_only_an_arch_that_the_compiler_takes)
{
    GBytes *bytes = sample_bytes(sample_model());
    const char *const built_for[] = {"gfx942", "gfx1100", NULL};
    for (int i = 0; i < target_count; i++) {
        const char *arch = targets[i].arch;
        if (!target_is_amd(&targets[i]) || g_strv_contains(built_for, arch))
            continue;
        use_standin(arena_printf(test_arena(), "%s:xnack-", arch));
        load_fails(bytes, HGC_WRONG_ARCH,
                   arena_printf(test_arena(), "; compile it with --arch %s", arch));
    }
    const char *unknown[] = {"gfx906:sramecc+:xnack-", "gfx1013", "gfx103", "sm_80"};
    for (size_t i = 0; i < G_N_ELEMENTS(unknown); i++) {
        use_standin(unknown[i]);
        load_fails(bytes, HGC_WRONG_ARCH, "; this release of hgc does not support that chip");
    }
}

Test(loader, leaves_nothing_behind_when_loading_fails)
{
    Standin *standin = use_standin(NULL);
    GBytes *bytes = sample_bytes(sample_model());
    for (int step = 1; step <= 3; step++) {
        standin->fail_after = step;
        load_fails(bytes, step < 3 ? HGC_DEVICE_ERROR : HGC_OUT_OF_MEMORY, "cannot");
        cr_assert(!standin->modules && !standin->allocations);
    }
}

Test(loader, names_a_file_that_it_cannot_read, .init = enter_scratch, .fini = leave_scratch)
{
    shell_ok(": > empty; mkfifo pipe; echo '{\"tensors\": []}' > graph.json");
    static const struct {
        const char *path, *message;
        hgc_status status;
    } rows[] = {{"absent", "absent: No such file", HGC_IO_ERROR},
                {".", "not a regular file", HGC_IO_ERROR},
                {"pipe", "not a regular file", HGC_IO_ERROR},
                {"empty", "empty: this is not a .hgc file", HGC_BAD_FILE},
                {"graph.json", "`hgc compile` makes one", HGC_BAD_FILE},
                {NULL, "`path` is NULL", HGC_BAD_ARGUMENT}};
    for (size_t r = 0; r < G_N_ELEMENTS(rows); r++) {
        hgc_graph *graph;
        cr_assert_eq(hgc_load_file(rows[r].path, &graph, &why), rows[r].status);
        assert_holds(why.message, rows[r].message);
    }
    for (int status = HGC_OK; status <= HGC_DEVICE_ERROR; status++)
        cr_assert_str_neq(hgc_status_text(status), hgc_status_text(-1));
}

Test(format, refuses_every_truncation_and_changed_byte)
{
    use_standin(NULL);
    size_t size;
    uint8_t *file = copy_of_sample(&size);
    int accepted = 0;
    hgc_graph *graph;
    for (size_t length = 0; length < size; length++) {
        g_autofree void *part = g_memdup2(file, length + !length);
        accepted += hgc_load_memory(part, length, &graph, NULL) != HGC_BAD_FILE;
    }
    for (size_t at = 0; at < size; at++) {
        for (int change = 1; change < 256; change++) {
            file[at] ^= (uint8_t)change;
            accepted += hgc_load_memory(file, size, &graph, NULL) != HGC_BAD_FILE;
            file[at] ^= (uint8_t)change;
        }
    }
    cr_assert_eq(accepted, 0);
    cr_assert_eq(try_loading(file, size), HGC_OK);
    cr_assert_eq(try_loading(file, size - 1), HGC_BAD_FILE);
    assert_holds(why.message, "truncated");
}

Test(format, survives_changed_bytes_under_a_right_checksum)
{
    size_t size;
    uint8_t *file = copy_of_sample(&size);
    Diag diag = {.log = arena_text(test_arena())};
    size_t refused = 0, plan_bytes = ((FileHeader *)file)->plan_bytes;
    for (size_t at = offsetof(FileHeader, version); at < plan_bytes; at++) {
        file[at] ^= 0x81;
        mend_checksum(file, size);
        g_autoptr(GBytes) bytes = g_bytes_new(file, size);
        g_autoptr(Model) model = model_read(bytes, "changed", &diag);
        refused += !model;
        file[at] ^= 0x81;
    }
    cr_assert_gt(refused, plan_bytes / 2, "most bytes are references, and are checked");
}

Test(format, refuses_a_later_version_by_its_number)
{
    size_t size;
    uint8_t *file = copy_of_sample(&size);
    ((FileHeader *)file)->version = FORMAT_VERSION + 1;
    mend_checksum(file, size);
    cr_assert_eq(try_loading(file, size), HGC_UNSUPPORTED);
    g_autofree char *number = g_strdup_printf("format version %d,", FORMAT_VERSION + 1);
    assert_holds(why.message, number);
}

Test(format, has_the_checksum_that_it_documents)
{
    /* Published values of XXH64. */
    const char *sentence = "Nobody inspects the spammish repetition";
    cr_assert_eq(hgc_checksum("", 0), 0xef46db3751d8e999);
    cr_assert_eq(hgc_checksum("abc", 3), 0x44bc2cf5ad770999);
    cr_assert_eq(hgc_checksum(sentence, strlen(sentence)), 0xfbcea83c8a378bf1);
}

Test(format, has_records_of_the_documented_sizes)
{
    static const uint8_t sizes[] = {1,  4,  8,  12, 32, 80, 56, 40, 136, 28, 136, 20,
                                    24, 12, 12, 1,  1,  1,  12, 12, 48,  16, 16,  1};
    cr_assert_eq(sizeof(FileHeader), 80);
    for (int t = 0; t < TABLE_COUNT; t++)
        cr_expect_eq(hgc_record_bytes[t], sizes[t], "table %d has %d", t, hgc_record_bytes[t]);
}

Test(format, reads_back_what_was_written)
{
    GBytes *bytes = sample_bytes(sample_model());
    Diag diag = {0};
    g_autoptr(Model) model = model_read(bytes, "sample", &diag);
    cr_assert(model);
    cr_assert(g_bytes_equal(sample_bytes(model), bytes), "writing it again gives other bytes");
    const Plan *plan = model_target(model, "SM_90", &diag)->plan;
    cr_assert(plan->launches[1]->code == plan->launches[2]->code);
    cr_assert_str_eq(plan->launches[0]->hint, "a hint");
    cr_assert_str_eq(plan->launches[0]->nodes[0]->name, "scale");
    cr_assert_eq(plan->launches[0]->grid[0]->max, 16);
    cr_assert_eq(plan->launches[3]->args[2].map->upper_corner[0], -2);
    cr_assert_str_eq(plan->codes[1]->source, "// 2");
    cr_assert_eq(model->graph->tensors[3]->producer->pointwise.mode, PW_ADD);
    cr_assert_str_eq(model->read_options.dims[0], "batch=1:64");

    model->stripped = true;
    g_autoptr(Model) stripped = model_read(sample_bytes(model), "stripped", &diag);
    cr_assert(!stripped->graph_text && !stripped->targets[0].plan->codes[0]->source);
}

Test(format, refuses_to_write_more_than_a_launch_can_hold)
{
    Model *model = sample_model();
    Plan *plan = (Plan *)model->targets[0].plan;
    for (int i = 0; i < FORMAT_MAX_FORMULAS; i++)
        plan->workspace_bytes = size_with(test_arena(), SIZE_ADD, plan->workspace_bytes, 256);
    plan->launches[0]->args[4].offset = FORMAT_MAX_ARG_BYTES;
    Diag diag = {.log = arena_text(test_arena())};
    cr_assert_null(model_write(model, &diag));
    assert_holds(diag.log->str, "sizes depend on the symbolic dimensions; the most is 16384");
    assert_holds(diag.log->str, "kernel first has 5 arguments of 4104 bytes");
}

Test(format, stores_weights_once_for_all_targets)
{
    size_t size;
    const uint8_t *data = copy_of_sample(&size);
    ModelFile file;
    cr_assert_eq(hgc_file_open(&file, (FileBytes){data, size, false}, true, &why), HGC_OK);
    cr_assert_eq(file.count[TABLE_WEIGHTS], 24 * sizeof(float));
    hgc_file_close(&file);
}

Test(format, works_out_the_span_of_any_layout)
{
    static const struct {
        DataType type;
        Tiling tiling;
        int64_t dims[3], strides[3], bytes;
    } rows[] = {
        {TYPE_F16, TILING_NONE, {2, 3, 4}, {12, 1, 3}, 48},
        {TYPE_F32, TILING_NONE, {2, 3, 4}, {100, 8, 1}, 480},
        {TYPE_F32, TILING_NONE, {5, 1, 4}, {0, 999, 1}, 16},
        {TYPE_E2M3, TILING_NONE, {1, 1, 5}, {5, 5, 1}, 4},
        {TYPE_BIT, TILING_NONE, {1, 3, 3}, {9, 3, 1}, 2},
        {TYPE_E8M0, TILING_BLOCKS_LAST, {2, 129, 5}, {645, 5, 1}, 2 * 2 * 2 * 512},
        {TYPE_E8M0, TILING_BLOCKS_SECOND_LAST, {1, 9, 100}, {900, 100, 1}, 3 * 512},
    };
    for (size_t r = 0; r < G_N_ELEMENTS(rows); r++) {
        Extent dims[3], strides[3];
        for (int d = 0; d < 3; d++) {
            dims[d] = extent_of(rows[r].dims[d]);
            strides[d] = extent_of(rows[r].strides[d]);
        }
        Tensor tensor = {.type = rows[r].type,
                         .rank = 3,
                         .dims = dims,
                         .strides = strides,
                         .tiling = rows[r].tiling};
        cr_expect_eq(tensor_size(test_arena(), &tensor)->value, rows[r].bytes, "row %zu", r);
    }
}
