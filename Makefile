# Everything runs in .venv. To use an environment as it is, offline too: make test PYTHON=python3
VENV_PYTHON := .venv/bin/python
PYTHON ?= $(VENV_PYTHON)
ENVIRONMENT := $(if $(filter $(VENV_PYTHON),$(PYTHON)),.venv/installed)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
export PYTHONPATH := $(CURDIR)

TREE := build/cmake
CONSUMER := build/consumer
JOBS := $(shell getconf _NPROCESSORS_ONLN)
NATIVE_SOURCES = $(shell find csrc cuda tests -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: build consumer demo test test-cpp test-install test-large bench lint format clean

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
	cmake -S tests/cpp -B $(CONSUMER) -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH=$(CURDIR)/torch_gradops/share/cmake

test-install: $(ENVIRONMENT)
	$(PYTHON) tests/install/check_installs.py $(CASES)

test-large: build
	$(PYTHON) -m pytest -m large

bench: build
	$(if $(ENVIRONMENT),$(PYTHON) -m pip install --quiet --group bench)
	$(PYTHON) -m benchmarks $(FAMILY) --out docs/benchmarks

lint: consumer
	ruff check
	ruff format --check
	mypy
	@clang-format --dry-run --Werror $(NATIVE_SOURCES)
	$(PYTHON) .ci/tidy.py $(TREE) $(CONSUMER)

format: $(ENVIRONMENT)
	ruff check --fix-only --quiet
	ruff format --quiet
	@clang-format -i $(NATIVE_SOURCES)

clean:
	rm -rf build dist torch_gradops/include torch_gradops/lib torch_gradops/share
