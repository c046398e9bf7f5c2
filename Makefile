# Creates the conda-forge environment in .env, then calls CMake's presets.
ENV := $(CURDIR)/.env
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
JOBS ?= $(shell nproc)

export PATH := $(ENV)/bin:$(PATH)
export CONDA_ALWAYS_YES := true
export MAMBA_ALWAYS_YES := true
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_SLOPPINESS := pch_defines,time_macros

.PHONY: build demo python test bench sanitize lint everything

build: build/build.ninja
	cmake --build --preset default --parallel $(JOBS) --target abrupt_command

demo: build
	build/bin/abrupt train configs/quick.json --out runs/quick --resume
	build/bin/abrupt analyze runs/quick

python: .env/.pytorch-installed build
	cmake --build --preset default --parallel $(JOBS) --target abrupt_python
	cmake --install build --component python --prefix "$$(python -c 'import site; print(site.getsitepackages()[0])')" > /dev/null
	ln -sf ../../build/bin/abrupt .env/bin/abrupt

test: .env/.tools-installed everything python
	ctest --preset default --verbose --parallel 2
	python -m pytest --numprocesses $(JOBS) --maxprocesses 4 --dist loadfile

bench: .env/.tools-installed everything python
	python benchmarks/train_step.py
	python benchmarks/llama_step.py
	python benchmarks/llama_memory.py
	python benchmarks/muon_update.py
	python benchmarks/nuclear_norm.py
	python benchmarks/regression.py
	python benchmarks/fip_step.py

sanitize: build/build.ninja
	cmake --build --preset default --parallel $(JOBS) --target abrupt_sanitized_tests
	build/bin/abrupt_sanitized_tests --gtest_brief=1

lint: .env/.tools-installed everything
	python .ci/lint.py

everything: .env/.pytorch-installed build/build.ninja
	cmake --build --preset default --parallel $(JOBS)

build/build.ninja: CMakePresets.json .env/.created
	cmake --preset default
	touch $@

.env/.created: environment.yml
	$(if $(CONDA),,$(error The build needs micromamba, mamba or conda: see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html))
	rm -rf .env
	$(CONDA) env create --quiet --prefix "$(ENV)" --file environment.yml
	touch $@

.env/.pytorch-installed: .env/.created python/conda-packages.txt
	$(CONDA) install --quiet --prefix "$(ENV)" --override-channels --channel conda-forge --file python/conda-packages.txt
	touch $@

.env/.tools-installed: .env/.pytorch-installed tests/conda-packages.txt tests/pip-packages.txt
	$(CONDA) install --quiet --prefix "$(ENV)" --override-channels --channel conda-forge --file tests/conda-packages.txt
	python -m pip install --quiet --requirement tests/pip-packages.txt
	python -m pip install --quiet --no-deps --ignore-requires-python causica==0.4.6  # FiP's layers need only PyTorch
	touch $@
