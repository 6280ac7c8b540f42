# `make test-pytorch` tests the exporter, and `make test-operator-samples` runs all of PyTorch's own
# samples through it. PYTHON needs torch, torchvision, transformers, safetensors, pytest,
# pytest-xdist and expecttest.
PYTHON ?= python3
PYTHON_WITH_HGC = HGC=$(abspath $(BUILD))/hgc PYTHONPATH=$(abspath python) $(PYTHON) -B

$(BUILD)/run_network: examples/pytorch/run_network.c $(BUILD)/libhgc.a
	$(CC) $(BASE_CFLAGS) -Iruntime/include $(CFLAGS) $(LDFLAGS) $^ -ldl -o $@

.PHONY: test-pytorch test-operator-samples
test-pytorch: $(BUILD)/hgc $(BUILD)/run_network
	OMP_NUM_THREADS=1 $(PYTHON_WITH_HGC) -m pytest -q -n auto --maxprocesses 8 --dist worksteal tests/pytorch $(PYTORCH_TESTS)

test-operator-samples: $(BUILD)/hgc
	CUDA_VISIBLE_DEVICES= $(PYTHON_WITH_HGC) tests/pytorch/sweep_operators.py $(OPERATOR_SAMPLES)
