# libhgc.
RUNTIME_OBJECTS := $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard runtime/*.c)))

$(BUILD)/obj/runtime/%.o: runtime/%.c
	@mkdir -p $(@D)
	$(CC) $(BASE_CFLAGS) -Iruntime/include -fPIC $(CFLAGS) -MMD -MP -c $< -o $@

-include $(RUNTIME_OBJECTS:.o=.d)
