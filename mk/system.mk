# Tests that need more time or more programs than `make test`. Each script says what it needs.
SYSTEM_TESTS := $(basename $(notdir $(wildcard tests/system/*.sh)))

.PHONY: $(SYSTEM_TESTS:%=test-%)
$(SYSTEM_TESTS:%=test-%): test-%: all
	@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && cd "$$scratch" && \
	    unset MAKEFLAGS MAKELEVEL MFLAGS && SOURCE='$(CURDIR)' BUILD='$(abspath $(BUILD))' \
	    CASES='$(abspath $(CASES))' PATH="$(abspath $(BUILD)):$$PATH" \
	    bash -euo pipefail '$(CURDIR)/tests/system/$*.sh'
	@echo 'test-$*: passed'

test-large-weights: $(BUILD)/launch $(BUILD)/standin.so
