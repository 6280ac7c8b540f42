# Builds against an installed hgc. For a prefix of your own, set PKG_CONFIG_PATH=PREFIX/lib/pkgconfig.
HGC_ARCH ?= gfx942,gfx1100
HGC := $(shell pkg-config --variable=hgc hgc)
CPPFLAGS += -Ibuild $(shell pkg-config --cflags hgc)
LDLIBS += $(shell pkg-config --libs hgc) -Wl,-rpath,$(shell pkg-config --variable=libdir hgc)

build/scale_relu: main.c build/scale_relu.o
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

build/%.o: %.json $(HGC)
	@mkdir -p build
	$(HGC) compile $< --arch $(HGC_ARCH) -o $@ --header build/$*.h --depfile build/$*.d

-include build/*.d
