# `make demo` compiles an example for five AMD chips, shows its kernels, and verifies it: on the GPU
# if it is one of them, else in the simulator. `make demo ARCH=native` is for any other GPU.
DEMO_GRAPH := examples/graphs/conv_bias_relu.json
DEMO_ARCH := gfx942,gfx90a,gfx950,gfx1100,gfx1201
# Many environments set ARCH to the processor's.
ifeq ($(origin ARCH),command line)
DEMO_ARCH := $(ARCH)
endif

.PHONY: demo
demo: all
	$(BUILD)/hgc compile $(DEMO_GRAPH) --arch $(DEMO_ARCH) -o $(BUILD)/demo.hgc
	$(BUILD)/hgc inspect $(BUILD)/demo.hgc
	$(BUILD)/hgc verify $(BUILD)/demo.hgc
