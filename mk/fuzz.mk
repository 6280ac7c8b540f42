# `make fuzz` runs each fuzzer of tests/fuzz/ for SECONDS, under ASan and UBSan. The inputs that it
# keeps, and any that fail, go to $(BUILD)/fuzz/. A fuzzer starts from tests/fuzz/NAME/ and from the
# folders in FUZZ_SEEDS_NAME, and uses tests/fuzz/NAME.dict if there is one.
FUZZERS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
SECONDS := 30
FUZZ_CC ?= clang-22
FUZZ_CFLAGS := -O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined \
    -fno-sanitize-recover=all

.PHONY: fuzz fuzzers
fuzz: $(addprefix fuzz/,$(FUZZERS))

fuzzers:
	@$(MAKE) --silent BUILD=$(BUILD)/fuzz CC=$(FUZZ_CC) CFLAGS='$(FUZZ_CFLAGS)' \
	    $(FUZZERS:%=$(BUILD)/fuzz/%.fuzzer)

fuzz/%: fuzzers
	@mkdir -p $(BUILD)/fuzz/$*
	G_SLICE=always-malloc $(BUILD)/fuzz/$*.fuzzer -max_total_time=$(SECONDS) -timeout=20 \
	    -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix=$(BUILD)/fuzz/$*- \
	    $(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) \
	    $(BUILD)/fuzz/$* $(wildcard tests/fuzz/$*/ $(FUZZ_SEEDS_$*))

$(BUILD)/%.fuzzer: tests/fuzz/%.c $(BUILD)/compiler.a
	$(CC) $(TEST_CFLAGS) $(CFLAGS) -fsanitize=fuzzer $^ $(COMPILER_LIBS) -o $@
