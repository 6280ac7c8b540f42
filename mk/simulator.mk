# libhgc-sim.so: the simulator, as a library that libhgc can load in place of HIP.
SIMULATOR_SOURCES := $(filter-out compiler/tools/sim/sim.c,$(sort $(wildcard $(addprefix compiler/, \
    tools/sim/*.c tools/sim/library/*.c codegen/toolchain/*.c target/*.c base/*.c)))) \
    compiler/tensors/codec.c runtime/error.c
SIMULATOR_OBJECTS := $(SIMULATOR_SOURCES:%.c=$(BUILD)/obj/shared/%.o)

# The signal handler reads a thread-local variable, so that must not be allocated on first use.
$(BUILD)/obj/shared/compiler/tools/sim/%.o: TLS_MODEL := -ftls-model=initial-exec
$(BUILD)/obj/shared/compiler/tools/sim/library/%.o: TLS_MODEL :=

$(BUILD)/obj/shared/%.o: %.c | libraries
	@mkdir -p $(@D)
	$(CC) $(COMPILER_CFLAGS) -fPIC -fvisibility=hidden -ffunction-sections $(TLS_MODEL) $(CFLAGS) \
	    -MMD -MP -c $< -o $@

$(BUILD)/libhgc-sim.so: $(SIMULATOR_OBJECTS) $(BUILD)/obj/embedded.o
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,--gc-sections,--as-needed,-Bsymbolic,--no-undefined $^ \
	    $(shell pkg-config --libs $(PACKAGES) libcjson) -lm -ldl -pthread -o $@

all: $(BUILD)/libhgc-sim.so
$(BUILD)/tests: | $(BUILD)/libhgc-sim.so

-include $(SIMULATOR_OBJECTS:.o=.d)
