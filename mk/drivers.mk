# Checks of the GPU drivers that need no GPU.

# A stand-in for both the HIP runtime and the CUDA driver, which the tests load.
STANDIN_SOURCES := $(wildcard tests/standin/*.c) compiler/codegen/toolchain/object.c $(wildcard compiler/target/*.c) \
    $(addprefix compiler/base/,arena.c dtype.c extent.c)

$(BUILD)/standin.so: $(STANDIN_SOURCES) $(wildcard tests/standin/*.h) runtime/gpu.h compiler/target/chips.def
	$(CC) $(TEST_CFLAGS) -g -fPIC -shared -Wl,-Bsymbolic,--no-undefined $(STANDIN_SOURCES) \
	    $(shell pkg-config --libs $(PACKAGES)) -lm -o $@

$(BUILD)/tests: | $(BUILD)/standin.so

# `make test-hip HIP_PREFIX=DIR` holds our declarations against HIP's headers, and loads the real
# library with its GPUs hidden. HIP_INCLUDE is for headers that are installed elsewhere.
# `make test-cuda CUDA_PREFIX=DIR` does the first of those for CUDA.
HIP_INCLUDE ?= $(HIP_PREFIX)/include
CUDA_PREFIX ?= /usr/local/cuda
CHECK_SIGNATURES = $(CXX) -std=c++17 -Iruntime -Icompiler tests/headers/signatures.cc
WITH_REAL_HIP = HGC_HIP_LIBRARY= LD_LIBRARY_PATH='$(HIP_PREFIX)/lib' ROCR_VISIBLE_DEVICES=-1

.PHONY: test-hip test-cuda
test-hip: $(BUILD)/launch
	@test -n '$(HIP_PREFIX)' || { echo 'set HIP_PREFIX to an installation of HIP 6 or later' >&2; false; }
	$(CHECK_SIGNATURES) -DCHECK_HIP -D__HIP_PLATFORM_AMD__ -isystem '$(HIP_INCLUDE)' -o $(BUILD)/hip-signatures
	$(BUILD)/hip-signatures
	$(BUILD)/hip-signatures --names | while read -r name; do \
	    nm -D '$(HIP_PREFIX)/lib/libamdhip64.so' | grep -q " T $$name\(@.*\)\?$$" || \
	    { echo "libamdhip64 lacks $$name" >&2; exit 1; }; done
	$(WITH_REAL_HIP) $(BUILD)/launch tests/samples/models/version1.hgc 2>&1 | grep 'no device: the HIP runtime'

test-cuda:
	@mkdir -p $(BUILD)
	$(CHECK_SIGNATURES) -isystem '$(CUDA_PREFIX)/include' -o $(BUILD)/cuda-signatures

$(BUILD)/launch $(BUILD)/generate $(BUILD)/sample: $(BUILD)/%: examples/%.c $(BUILD)/libhgc.a
	$(CC) -std=c11 $(WARNINGS) $(CFLAGS) $(LDFLAGS) -Iruntime/include $^ -ldl -pthread -o $@

$(BUILD)/launch_cost: bench/launch_cost.c $(BUILD)/libhgc.a
	$(CC) $(BASE_CFLAGS) $(CFLAGS) $(LDFLAGS) -Iruntime -Iruntime/include $^ -ldl -o $@

$(BUILD)/tests: | $(BUILD)/launch $(BUILD)/generate $(BUILD)/launch_cost

FUZZ_SEEDS_loader = tests/samples/models
