# Everything runs in .venv. To use an environment as it is, offline too: make test PYTHON=python3
VENV_PYTHON := .venv/bin/python
PYTHON ?= $(VENV_PYTHON)
ENVIRONMENT := $(if $(filter $(VENV_PYTHON),$(PYTHON)),.venv/installed)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export PYTHONPATH := $(CURDIR)

TREE := build/cmake
CONSUMER := build/consumer
SWEEP := build/sweep
SANITIZED := build/sanitized
SANITIZER_FLAGS := -O1 -g1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=vptr -fno-sanitize-recover=all
# Python is not built with AddressSanitizer, so its runtime must load first, and leaks are not ours.
# Fresh memory is filled with NaNs, so that a result which used it shows that.
UNDER_SANITIZERS = LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_fill_byte=255:max_malloc_fill_size=16777216 \
  UBSAN_OPTIONS=print_stacktrace=1
EMULATED := $(CURDIR)/$(TREE)/tests/libtorch_gradops_emulated
AS_A_USER := -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH=$(CURDIR)/torch_gradops/share/cmake
SEED ?= 0
JOBS := $(shell getconf _NPROCESSORS_ONLN)
NATIVE_SOURCES = $(shell find benchmarks csrc cuda tests -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: build consumer rivals demo gpu-check sweep test test-cpp test-long test-large test-install test-sanitized test-sanitized-emulation test-sanitized-cuda bench lint format clean

build: $(ENVIRONMENT)
	$(PYTHON) setup.py --quiet build_ext --inplace

.venv/installed: pyproject.toml
	python3 -m venv .venv
	$(PYTHON) -m pip install --quiet --upgrade 'pip>=25.1'
	$(PYTHON) -m pip install --quiet --group dev
	$(PYTHON) -m pip install --no-build-isolation --no-deps --editable .
	touch $@

demo: build
	$(PYTHON) examples/train_upsampler.py $(PHOTO)
	$(PYTHON) examples/refine_mask.py

test: test-cpp
	cmake --build $(TREE) -j $(JOBS) --target test_programs
	$(TREE)/tests/core_tests
	$(PYTHON) -m pytest

test-cpp: consumer
	cmake --build $(CONSUMER) -j $(JOBS)
	$(PYTHON) -W ignore -m tests.every_family $(CONSUMER)/model.pt
	$(CONSUMER)/api_tests
	$(CONSUMER)/run_saved_model $(CONSUMER)/model.pt tests/stored/every_family.pt

consumer: build
	cmake -S tests/cpp -B $(CONSUMER) $(AS_A_USER)
	cmake -S benchmarks/cpp -B $(SWEEP) $(AS_A_USER)

test-install: $(ENVIRONMENT)
	$(PYTHON) tests/install/check_installs.py $(CASES)

test-long: build
	$(PYTHON) -m pytest -m seeds --seeds 25

test-sanitized: build
	cmake -S csrc -B $(SANITIZED) -G Ninja --log-level=WARNING -DTORCH_GRADOPS_CUDA=0 \
	  -DTORCH_ROOT="$$($(PYTHON) -c 'import torch; print(torch.__path__[0])')" \
	  -DCMAKE_BUILD_TYPE=Sanitized -DCMAKE_CXX_FLAGS="$(SANITIZER_FLAGS)"
	cmake --build $(SANITIZED) -j $(JOBS)
	$(UNDER_SANITIZERS) TORCH_GRADOPS_LIBRARY=$(CURDIR)/$(SANITIZED)/libtorch_gradops.so \
	  $(PYTHON) -m pytest --capture=sys -k "not (emulation or inductor or test_deployment)"

test-sanitized-emulation: build
	cmake --build $(TREE) -j $(JOBS) --target torch_gradops_emulated_memory torch_gradops_emulated_races
	TORCH_GRADOPS_LIBRARY=$(EMULATED)_races.so $(PYTHON) -m pytest -m "kernels and not large"
	$(UNDER_SANITIZERS) TORCH_GRADOPS_LIBRARY=$(EMULATED)_memory.so \
	  $(PYTHON) -m pytest --capture=sys -m "kernels and not large"

# PyTorch's cache would hide overruns and stale reads inside its own blocks.
test-sanitized-cuda: build
	for tool in memcheck racecheck initcheck; do \
	  PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $$tool --error-exitcode 1 \
	    $(PYTHON) -m pytest -m "kernels and not large" -k cuda || exit; \
	done

# It builds by itself, and installs nothing: with no .venv, it uses the python3 that is there.
gpu-check:
	$(if $(filter-out $(wildcard $(ENVIRONMENT)),$(ENVIRONMENT)),python3,$(PYTHON)) -m benchmarks.gpu_check

test-large: build
	$(PYTHON) -m pytest -m large

rivals: build
	$(if $(ENVIRONMENT),$(PYTHON) -m pip install --quiet --group bench)

sweep: consumer rivals
	$(PYTHON) -m benchmarks.sweep --seed $(SEED)
	$(PYTHON) -m benchmarks.sweep --seed $(SEED) --cases 20 --worst 5 --threads 1
	$(PYTHON) -m benchmarks.sweep --seed $(SEED) --cases 10 --worst 5 --huge
	$(PYTHON) -m benchmarks.sweep --seed $(SEED) --cases 20 --worst 5 --via torchscript
	$(PYTHON) -m benchmarks.sweep --seed $(SEED) --cases 6 --worst 5 --via compile
	$(PYTHON) -m benchmarks.sweep.accelerated --seed $(SEED)
	cmake --build $(SWEEP)
	$(SWEEP)/sweep $(SEED)

bench: rivals
	$(PYTHON) -m benchmarks $(FAMILY) --out docs/benchmarks

lint: consumer
	ruff check
	ruff format --check
	mypy
	@clang-format --dry-run --Werror $(NATIVE_SOURCES)
	$(PYTHON) .ci/tidy.py $(TREE) $(CONSUMER) $(SWEEP)

format: $(ENVIRONMENT)
	ruff check --fix-only --quiet
	ruff format --quiet
	@clang-format -i $(NATIVE_SOURCES)

clean:
	rm -rf build dist torch_gradops/include torch_gradops/lib torch_gradops/share
