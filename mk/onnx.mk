# The ONNX reader's messages are generated from ONNX's own schema, at ONNX_PROTO.
ONNX_PROTO ?= /usr/include/onnx/onnx.proto
GENERATED := $(BUILD)/generated
COMPILER_CFLAGS += -isystem $(GENERATED)

$(GENERATED)/onnx.pb-c.c $(GENERATED)/onnx.pb-c.h &: $(ONNX_PROTO) | libraries
	@mkdir -p $(GENERATED)
	protoc-c --proto_path=$(<D) --c_out=$(GENERATED) $<

$(BUILD)/obj/onnx.pb-c.o: $(GENERATED)/onnx.pb-c.c
	@mkdir -p $(@D)
	$(CC) $(COMPILER_CFLAGS) $(CFLAGS) -c $< -o $@

$(filter $(BUILD)/obj/compiler/import/onnx/%,$(COMPILER_OBJECTS)): $(GENERATED)/onnx.pb-c.h
$(BUILD)/compiler.a: $(BUILD)/obj/onnx.pb-c.o
PACKAGES += libprotobuf-c
$(addprefix tidy/,$(filter compiler/import/onnx/% tests/fuzz/onnx.c,$(FILES))): $(GENERATED)/onnx.pb-c.h

# ONNX_SEEDS names more folders of models for the fuzzer to start from.
FUZZ_SEEDS_onnx = tests/samples/onnx $(ONNX_SEEDS)

# `make test-onnx` compares models with ONNX Runtime, and runs a seeded draw of ONNX's node tests in
# the simulator. `make test-onnx-nodes` runs them all, and `make test-onnx-models` exports and checks
# real networks; `make test-onnx-exports` tiny ones with dynamic sizes. PYTHON needs onnx 1.21,
# onnxruntime and pytest; the networks also torch, torchvision, transformers, timm, diffusers and
# onnxscript.
ONNX_PYTHON = HGC_BUILD=$(abspath $(BUILD)) $(PYTHON) -B
ONNX_TOOLS := $(BUILD)/hgc $(BUILD)/evaluate

$(BUILD)/evaluate: tests/onnx/evaluate.c $(BUILD)/compiler.a
	$(CC) $(TEST_CFLAGS) $(CFLAGS) $(LDFLAGS) $^ $(COMPILER_LIBS) -o $@

.PHONY: test-onnx test-onnx-nodes test-onnx-models test-onnx-exports
test-onnx: $(ONNX_TOOLS)
	$(ONNX_PYTHON) -m pytest -q -p no:cacheprovider tests/onnx $(ONNX_TESTS)
	$(ONNX_PYTHON) tests/onnx/node_tests.py --engine reference --least-right 1400
	$(ONNX_PYTHON) tests/onnx/node_tests.py --draw 60 $(ONNX_NODES)

test-onnx-nodes: $(ONNX_TOOLS)
	$(ONNX_PYTHON) tests/onnx/node_tests.py --least-right 1400 $(ONNX_NODES)

test-onnx-models: $(ONNX_TOOLS)
	$(ONNX_PYTHON) tests/onnx/networks.py $(BUILD)/networks $(ONNX_MODELS)

test-onnx-exports: $(ONNX_TOOLS)
	PYTHONPATH=python $(ONNX_PYTHON) tests/onnx/exports.py $(BUILD)/exports $(ONNX_MODELS)
