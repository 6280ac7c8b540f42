# `make kernel-diff BASE=REV` compares this tree's machine code with that of a commit, on one chip of
# each family. A change that only moves or renames code must pass it. It takes ARCH=, SAMPLE=1 and
# JOBS= as the sweeps do, and GRAPHS= for some files in place of all. Exporting the example networks
# needs a PYTHON with PyTorch.
DIFF := $(BUILD)/kernel-diff
EXAMPLE_NETWORKS := $(patsubst %,$(DIFF)/networks/%.json,resnet mobilenet vit bert llama)
GRAPHS ?= $(wildcard $(CASES)/*/*/graph.json $(CORPUS)/*/*.json bench/graphs/*/*.json \
    examples/graphs/*.json) $(EXAMPLE_NETWORKS)
DIFF_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/kernel_diff/*.c) tests/sweep/pool.c)

$(DIFF)/compare: $(DIFF_OBJECTS) $(BUILD)/compiler.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(COMPILER_LIBS) -o $@

# BERT chooses its sizes at launch, so that shape buckets are compared too.
$(DIFF)/networks/%.json:
	PYTHONPATH=python $(PYTHON) -B examples/pytorch/export_model.py $* $(if $(filter bert,$*),--dynamic) -o $(@D)

$(DIFF)/%/build/hgc:
	@mkdir -p $(DIFF)/$*
	git archive $* | tar -x -C $(DIFF)/$*
	$(MAKE) --silent -C $(DIFF)/$* BUILD=build WERROR= build/hgc

ifneq ($(filter kernel-diff,$(MAKECMDGOALS)),)
BASE_COMMIT := $(shell git rev-parse --verify --quiet '$(BASE)^{commit}')
$(if $(BASE_COMMIT),,$(error kernel-diff needs BASE=REV, a commit of this repository))
endif

.PHONY: kernel-diff
.SECONDEXPANSION:
kernel-diff: $(DIFF)/compare $(DIFF)/$(BASE_COMMIT)/build/hgc $(BUILD)/hgc $$(GRAPHS)
	@$< $(if $(ARCH),--arch $(ARCH)) $(if $(SAMPLE),--sample) $(if $(JOBS),--jobs $(JOBS)) $(filter-out $<,$^)

-include $(DIFF_OBJECTS:.o=.d)
