# `make lint` checks formatting, static analysis, compiler warnings, scripts and Python.
# `make tidy FILES='a.c b.c'` analyses some files, and `make format` formats all of them.
CLANG_FORMAT ?= clang-format-22
CLANG_TIDY ?= clang-tidy-22
RUFF ?= ruff
MYPY ?= mypy

SOURCE_FOLDERS := $(wildcard compiler runtime python examples tests bench)
C_FILES = $(sort $(shell find $(SOURCE_FOLDERS) -name '*.[ch]' -not -path '*/build/*'))
PYTHON_FILES = $(sort $(shell find $(SOURCE_FOLDERS) -name '*.py'))
TYPED_PYTHON = $(filter-out tests/onnx/% tests/pytorch/% tests/python/%,$(PYTHON_FILES))
# The example project includes a header that its own build generates.
FILES = $(filter-out examples/project/%,$(filter %.c,$(C_FILES)))

.PHONY: lint lint-layers lint-format lint-warnings lint-shell lint-python tidy format
lint: lint-layers lint-format tidy lint-warnings lint-shell lint-python

lint-format:
	@$(CLANG_FORMAT) --dry-run -Werror $(C_FILES)

lint-layers:
	@sh mk/layers.sh

format:
	@$(CLANG_FORMAT) -i $(C_FILES)

tidy: $(addprefix tidy/,$(filter %.c,$(FILES)))

tidy/%:
	@$(CLANG_TIDY) --quiet $* -- $(TEST_CFLAGS) -Iruntime/include/hgc/compat -fno-caret-diagnostics

lint-warnings:
	@$(MAKE) --silent BUILD=$(BUILD)/strict WERROR=-Werror CFLAGS=-O2 all $(BUILD)/strict/tests

lint-shell:
	shellcheck .ci/run $(wildcard mk/*.sh packaging/*.sh)
	shellcheck --shell=bash $(wildcard tests/system/*.sh)

lint-python:
	$(RUFF) check $(PYTHON_FILES)
	$(RUFF) format --check $(PYTHON_FILES)
	$(MYPY) --strict --ignore-missing-imports --untyped-calls-exclude=torch $(TYPED_PYTHON)
