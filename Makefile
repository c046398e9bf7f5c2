# Creates the conda-forge environment in .env, then calls CMake's presets.
ENV := $(CURDIR)/.env
FOUND_CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))) $(wildcard .micromamba/bin/micromamba))
# Without one, micromamba is fetched by the first recipe that needs it. An environment that is complete needs no network.
CONDA := $(or $(FOUND_CONDA),$(MAKE_COMMAND) --silent .micromamba/bin/micromamba && .micromamba/bin/micromamba)
JOBS ?= $(shell nproc)

# Which LibTorch the environment has. It keeps the one that it was made with, since a cluster's nodes share one folder.
FOUND_DEVICE := $(if $(shell nvidia-smi --list-gpus 2> /dev/null | grep '^GPU'),cuda,cpu)
DEVICE ?= $(firstword $(patsubst .env/.created-%,%,$(wildcard .env/.created-*)) $(FOUND_DEVICE))
ifeq ($(DEVICE),cuda)
  TORCH := >=2.10=cuda*_mkl*
  CUDA_PACKAGES := cuda-nvcc cuda-cudart-dev cuda-nvrtc-dev cuda-nvtx-dev libcublas-dev nccl
  export CUDAHOSTCXX := $(ENV)/bin/x86_64-conda-linux-gnu-g++
  ifeq ($(FOUND_DEVICE),cpu)  # such as a login node, which has no driver to ask
    export CONDA_OVERRIDE_CUDA ?= 13.0
    export TORCH_CUDA_ARCH_LIST ?= 8.0 9.0+PTX
  endif
else ifeq ($(DEVICE),cpu)
  TORCH := =2.14.1=cpu_mkl*
else
  $(error DEVICE is $(DEVICE), but must be cpu or cuda)
endif
# Every install names LibTorch, which the solver would otherwise downgrade to suit another package.
FROM_CONDA_FORGE = --quiet --prefix "$(ENV)" --override-channels --channel conda-forge 'libtorch$(TORCH)'

export PATH := $(ENV)/bin:$(PATH)
export CONDA_ALWAYS_YES := true
export MAMBA_ALWAYS_YES := true
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_SLOPPINESS := pch_defines,time_macros

.PHONY: build demo python test bench results sanitize lint docs everything

build: build/build.ninja
	cmake --build --preset default --parallel $(JOBS) --target abrupt_command

demo: build
	build/bin/abrupt train configs/quick.json --out runs/quick --resume
	build/bin/abrupt zoom runs/quick
	build/bin/abrupt analyze runs/quick
	@printf '\nTo test what the drop was waiting for, try next:\n  build/bin/abrupt explain runs/quick --out runs/quick-explained\n'

python: .env/.pytorch-installed build
	cmake --build --preset default --parallel $(JOBS) --target abrupt_python
	cmake --install build --component python --prefix "$$(python -c 'import site; print(site.getsitepackages()[0])')" > /dev/null
	rm -f .env/bin/abrupt
	printf '#!/bin/sh\nexec "%s" -m abrupt "$$@"\n' "$(ENV)/bin/python" > .env/bin/abrupt
	chmod +x .env/bin/abrupt

# Tests run side by side, so a waiting thread must not spin.
test: export OMP_WAIT_POLICY := passive
test: .env/.tools-installed everything python
	ctest --preset default --verbose --parallel 2
	python -m pytest --numprocesses $(JOBS) --maxprocesses 4 --dist loadfile

bench: .env/.tools-installed everything python
	python benchmarks/train_step.py
	python benchmarks/own_module.py
	python benchmarks/llama_step.py
	python benchmarks/llama_memory.py
	python benchmarks/muon_update.py
	python benchmarks/nuclear_norm.py
	python benchmarks/regression.py
	python benchmarks/fip_step.py

results: .env/.pytorch-installed build
	python scripts/results/make.py $(SECTIONS)

sanitize: build/build.ninja
	cmake --build --preset default --parallel $(JOBS) --target abrupt_sanitized_tests
	build/bin/abrupt_sanitized_tests --gtest_brief=1

lint: .env/.tools-installed everything
	python .ci/lint.py

docs: .env/.docs-installed
	rm -rf build/docs
	sphinx-build --quiet --fail-on-warning --conf-dir docs . build/docs
	@echo 'The manual is in build/docs/index.html'

everything: .env/.pytorch-installed build/build.ninja
	cmake --build --preset default --parallel $(JOBS)

build/build.ninja: CMakePresets.json .env/.created-$(DEVICE)
	cmake --preset default --fresh
	touch $@

.micromamba/bin/micromamba:
	python3 -m pip install --quiet --upgrade --target .micromamba/python py-rattler
	PYTHONPATH=.micromamba/python python3 scripts/fetch_micromamba.py .micromamba

.env/.created-$(DEVICE): conda-packages.txt
	rm -rf .env
	$(CONDA) create $(FROM_CONDA_FORGE) $(CUDA_PACKAGES) --file conda-packages.txt
	touch $@

.env/.pytorch-installed: .env/.created-$(DEVICE) python/conda-packages.txt
	$(CONDA) install $(FROM_CONDA_FORGE) 'pytorch$(TORCH)' --file python/conda-packages.txt
	touch $@

.env/.tools-installed: .env/.pytorch-installed tests/conda-packages.txt tests/pip-packages.txt
	$(CONDA) install $(FROM_CONDA_FORGE) 'pytorch$(TORCH)' --file tests/conda-packages.txt
	python -m pip install --quiet --requirement tests/pip-packages.txt
	python -m pip install --quiet --no-deps --ignore-requires-python causica==0.4.6  # FiP's layers need only PyTorch
	touch $@

.env/.docs-installed: .env/.created-$(DEVICE) docs/conda-packages.txt
	$(CONDA) install $(FROM_CONDA_FORGE) --file docs/conda-packages.txt
	touch $@
