# `make deps` installs the Debian packages that building, running and testing hgc need. Other goals
# on the same line go to a second make, which then sees what was installed.
DEBIAN_PACKAGES := build-essential pkg-config libglib2.0-dev libcjson-dev libelf-dev zlib1g-dev \
    libmsgpack-dev libpopt-dev libxxhash-dev clang-22 lld-22 llvm-22 libclang-rt-22-dev \
    rocm-device-libs libprotobuf-c-dev protobuf-c-compiler libonnx-dev \
    graphviz libcriterion-dev python3-jsonschema
LATER_GOALS := $(filter-out deps,$(MAKECMDGOALS))

.PHONY: deps later $(LATER_GOALS)
deps:
	@sh mk/deps.sh $(DEBIAN_PACKAGES)

later: deps
	@$(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$$(nproc)) $(LATER_GOALS)

$(LATER_GOALS): later
	@:
