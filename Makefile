# Creates the conda-forge environment in .env, then calls CMake's presets.
ENV := $(CURDIR)/.env
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
JOBS ?= $(shell nproc)

export PATH := $(ENV)/bin:$(PATH)
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_SLOPPINESS := pch_defines,time_macros,include_file_mtime,include_file_ctime

.PHONY: build
build: build/build.ninja
	cmake --build --preset default --parallel $(JOBS) --target abrupt_command

build/build.ninja: CMakePresets.json
	cmake --preset default
