/* Users' own programs, on libhgc-sim.so. */
#include "hgc.h"
#include "support/trial.h"
#include "support/weights.h"

TestSuite(simulator_library, .init = enter_toy, .fini = leave_scratch);

#define SAMPLES "\"$SOURCE\"/tests/samples/"
#define LINK " -L" BUILD_DIR " -lhgc -Wl,-rpath," BUILD_DIR " -o program\n"

Test(simulator_library, runs_the_examples_on_the_chip_that_is_chosen)
{
    shell_ok("hgc compile " SAMPLES "relu.json --arch gfx1100,gfx942 -o m.hgc");
    assert_holds(shell_ok(BUILD_DIR "/launch m.hgc"), "ran on gfx1100");
    assert_holds(shell_ok("HGC_SIM_ARCH=GFX942 " BUILD_DIR "/launch m.hgc"), "ran on gfx942");
    shell_fails(1, "the device is a gfx950, but", "HGC_SIM_ARCH=gfx950 " BUILD_DIR "/launch m.hgc");
    shell_fails(1, "compile without --strip",
                BUILD_DIR "/launch " SAMPLES "models/version1-stripped.hgc");
    shell_fails(1, "clang", "HGC_NO_CACHE=1 HGC_CLANG=/absent/clang " BUILD_DIR "/launch m.hgc");

    shell_ok(COMPILE_TOY "--weights toy.safetensors -o toy.hgc\n" BUILD_DIR "/launch toy.hgc");
    cr_assert_str_eq(shell_ok("cp \"$SOURCE\"/examples/project/main.c .\n"
                              "hgc compile \"$SOURCE\"/examples/project/scale_relu.json --arch "
                              "gfx942 -o scale_relu.o --header scale_relu.h\n"
                              "cc -I\"$SOURCE\"/runtime/include main.c scale_relu.o" LINK
                              "./program"),
                     "10 0 30 0 50 0 70 0\n");
    assert_holds(shell_ok("cc -I\"$SOURCE\"/runtime/include "
                          "\"$SOURCE\"/examples/pytorch/run_network.c -lm" LINK "./program " SAMPLES
                          "models/version2.hgc count=3"),
                 "next");
}

Test(simulator_library, runs_a_program_that_was_written_for_release_0_1_0)
{
    const char *out = shell_ok("cc -Wall -Werror -I" SAMPLES "release-0.1.0 " SAMPLES
                               "release-0.1.0/launch.c" LINK "./program " SAMPLES
                               "models/version1.hgc; ./program " SAMPLES "models/version2.hgc");
    assert_holds(out, "output next: 256 bytes\n");
    shell_fails(1, "set `state` to one from hgc_state_create",
                COMPILE_TOY "-o toy.hgc; ./program toy.hgc");
}

Test(simulator_library, is_never_taken_for_a_gpu)
{
    shell_fails(3, "HGC_HIP_LIBRARY is the simulator", "hgc bench " SAMPLES "models/version1.hgc");
    assert_holds(shell_ok("hgc verify " SAMPLES "relu.json"), "ran gfx942 in the simulator");
}

Test(simulator_library, finds_a_buffer_that_is_too_small)
{
    /* clang-format off */
    put_file("g.json", JSON({"io_data_type": "float",
        "tensors": [{"name": "x", "dims": [256]}, {"name": "y"}],
        "nodes": [{"type": "neg", "in_0": "x", "out_0": "y"}]}));
    /* clang-format on */
    shell_ok("hgc compile g.json --arch gfx942 -o m.hgc");
    hgc_graph *graph;
    hgc_error why;
    void *x, *y;
    float host[256] = {0};
    cr_assert(!hgc_load_file("m.hgc", &graph, &why) && !hgc_device_alloc(graph, 1024, &x, &why) &&
              !hgc_device_alloc(graph, 768, &y, &why));
    cr_assert_eq(hgc_copy_to_host(graph, host, y, 769, &why), HGC_DEVICE_ERROR);
    cr_assert(!hgc_copy_to_host(graph, host, y, 768, &why) && host[0] != host[0]);
    hgc_launch_args args = {sizeof args, (hgc_binding[]){{0, x}, {1, y}}, .binding_count = 2};
    cr_assert_eq(hgc_launch(graph, &args, &why), HGC_OK);
    for (int again = 0; again < 2; again++) {
        cr_assert_eq(hgc_check_faults(graph, NULL, &why), HGC_DEVICE_ERROR);
        assert_holds(why.message, "of a buffer, which has 768 bytes");
    }
}
