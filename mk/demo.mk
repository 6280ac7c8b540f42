# `make demo` compiles an example for five AMD chips, shows its kernels, and verifies it: on the GPU
# if it is one of them, else in the simulator. `make demo ARCH=native` is for any other GPU.
DEMO_GRAPH := examples/graphs/conv_bias_relu.json
DEMO_ARCH = $(or $(ARCH),gfx942$(COMMA)gfx90a$(COMMA)gfx950$(COMMA)gfx1100$(COMMA)gfx1201)
COMMA := ,

.PHONY: demo
demo: all
	$(BUILD)/hgc compile $(DEMO_GRAPH) --arch $(DEMO_ARCH) -o $(BUILD)/demo.hgc
	$(BUILD)/hgc inspect $(BUILD)/demo.hgc
	$(BUILD)/hgc verify $(BUILD)/demo.hgc
