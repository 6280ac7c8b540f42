# `make test-pytorch` tests the exporter. PYTHON needs torch, torchvision and safetensors.
PYTHON ?= python3

.PHONY: test-pytorch
test-pytorch: $(BUILD)/hgc
	HGC=$(abspath $(BUILD))/hgc $(PYTHON) -B examples/pytorch/test_export.py $(PYTORCH_TESTS)
