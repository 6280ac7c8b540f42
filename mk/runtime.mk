# libhgc. The soname changes only if programs linked to an earlier release would break.
SONAME := libhgc.so.1
RUNTIME_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard runtime/*.c)))

# The library is built for size, since its time goes into the driver. The checksum is the exception.
RUNTIME_CFLAGS = $(patsubst -O2,-Os,$(CFLAGS))
$(BUILD)/obj/runtime/bytes.o: RUNTIME_CFLAGS = $(CFLAGS)

$(BUILD)/obj/runtime/%.o: runtime/%.c
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -Iruntime/include -fPIC -fvisibility=hidden $(RUNTIME_CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/libhgc.a: $(RUNTIME_OBJECTS)
	@rm -f $@
	$(AR) rcsD $@ $^

# Before glibc 2.34, dlopen is in libdl. Separate pages for code would add 8 KiB of padding.
$(BUILD)/$(SONAME): $(RUNTIME_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,$(SONAME),--as-needed,-Bsymbolic \
	    -Wl,-z,noseparate-code $^ -ldl -o $@

$(BUILD)/libhgc.so: $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

all: $(BUILD)/libhgc.a $(BUILD)/libhgc.so

-include $(RUNTIME_OBJECTS:.o=.d)
