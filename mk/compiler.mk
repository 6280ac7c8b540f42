# The hgc command. All of it but main() is an archive, which the tests link too.
COMPILER_SOURCES := $(filter-out compiler/tools/cli/main.c compiler/tools/sim/library/%, \
    $(sort $(shell find compiler -name '*.c')))
COMPILER_OBJECTS := $(COMPILER_SOURCES:%.c=$(BUILD)/obj/%.o) $(BUILD)/obj/embedded.o
EMBEDDED := $(sort $(shell find templates compiler/tools/selftest/graphs -type f))

.PHONY: libraries
libraries:
	@pkg-config --print-errors --exists $(PACKAGES) libcjson libxxhash || \
	    { echo 'hgc needs these libraries: `make deps` installs them on Debian.' >&2; exit 1; }

$(BUILD)/obj/compiler/%.o: compiler/%.c | libraries
	@mkdir -p $(@D)
	$(CC) $(COMPILER_CFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/obj/embedded.o: mk/embed.sh $(EMBEDDED)
	@mkdir -p $(@D)
	@sh mk/embed.sh $(EMBEDDED) > $(@:.o=.c)
	$(CC) $(COMPILER_CFLAGS) -fPIC -fvisibility=hidden -c $(@:.o=.c) -o $@

$(BUILD)/compiler.a: $(COMPILER_OBJECTS) $(RUNTIME_OBJECTS)
	@rm -f $@
	@$(AR) qcsTD $@ $^

$(BUILD)/hgc: $(BUILD)/obj/compiler/tools/cli/main.o $(BUILD)/compiler.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(COMPILER_LIBS) -o $@

-include $(COMPILER_OBJECTS:.o=.d) $(BUILD)/obj/compiler/tools/cli/main.d
