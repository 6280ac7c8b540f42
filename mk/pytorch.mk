# The tests of the Python packages. `make test-python` needs a PYTHON with numpy, ml_dtypes and
# pytest. The others also need torch, torchvision, transformers, safetensors, pytest-xdist and
# expecttest; `make test-architectures` timm and diffusers too. `make test-pip` installs a wheel.
PYTHON ?= python3
PYTHON_WITH_HGC = HGC_BUILD=$(abspath $(BUILD)) PYTHONPATH=$(abspath python) $(PYTHON) -B
PYTEST = OMP_NUM_THREADS=1 $(PYTHON_WITH_HGC) -m pytest -q
IN_PARALLEL := -n auto --maxprocesses 8 --dist worksteal
test_files = $(patsubst %,tests/pytorch/test_%.py,$1)
FOR_PYTHON := $(BUILD)/hgc $(BUILD)/libhgc.so $(BUILD)/libhgc-sim.so

$(BUILD)/run_network: examples/pytorch/run_network.c $(BUILD)/libhgc.a
	$(CC) $(BASE_CFLAGS) -Iruntime/include $(CFLAGS) $(LDFLAGS) $^ -ldl -o $@

.PHONY: test-python test-pip test-pytorch test-pytorch-state test-torch-compile test-architectures test-operator-samples
test-python: $(FOR_PYTHON)
	$(PYTEST) tests/python/test_package.py

test-pip:
	$(PYTEST) tests/python/test_install.py $(PIP_TESTS)

test-pytorch: $(FOR_PYTHON) $(BUILD)/run_network
	$(PYTEST) $(IN_PARALLEL) $(call test_files,export eager_paths eager_values operator_samples) $(PYTORCH_TESTS)

test-pytorch-state: $(FOR_PYTHON) $(BUILD)/generate
	$(PYTEST) $(IN_PARALLEL) $(call test_files,sizes state generate layers) $(PYTORCH_TESTS)

test-torch-compile: $(FOR_PYTHON)
	$(PYTEST) $(IN_PARALLEL) $(call test_files,backend) $(PYTORCH_TESTS)

test-architectures: $(FOR_PYTHON)
	$(if $(SAMPLE),,ALL_ARCHITECTURES=1) $(PYTEST) $(IN_PARALLEL) $(call test_files,architectures) $(PYTORCH_TESTS)

.PHONY: test-generation
test-generation: $(FOR_PYTHON) $(BUILD)/generate $(BUILD)/sample
	$(if $(SAMPLE),,ALL_LANGUAGE_MODELS=1) $(PYTEST) $(IN_PARALLEL) --dist loadfile $(call test_files,generation language_models quantization) $(PYTORCH_TESTS)

test-operator-samples: $(FOR_PYTHON)
	CUDA_VISIBLE_DEVICES= $(PYTHON_WITH_HGC) tests/pytorch/sweep_operators.py $(OPERATOR_SAMPLES)
