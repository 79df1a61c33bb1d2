.DEFAULT_GOAL := build
.PHONY: build build-all clean configure corpus demo help lint test venv
# The targets share one build folder; the tools that they call use every core themselves.
.NOTPARALLEL:

JOBS ?= $(shell nproc)
BUILD := cmake --build --preset release --parallel $(JOBS)
LAMINA := build/release/bin/lamina
DIGITS := examples/digits

# Tests run in many folders, so the corpus reaches them as an absolute path.
ifneq ($(LAMINA_CORPUS),)
override LAMINA_CORPUS := $(shell realpath -e -- "$(LAMINA_CORPUS)")
ifeq ($(LAMINA_CORPUS),)
$(error LAMINA_CORPUS names a folder that does not exist)
endif
export LAMINA_CORPUS
endif

build: configure ## Build the libraries and the command, build/release/bin/lamina
	@cmake build/release -DLAMINA_THIS_PROCESSOR_ONLY=OFF --log-level=WARNING
	$(BUILD) --target lamina_cli lamina_static lamina_c lamina_c_static conformance \
	  conformance_static plugin_sdk neuralnetworks host_plugins

demo: configure ## Show a small model's plan, its prediction and its time
	$(BUILD) --target lamina_cli
	@echo
	$(LAMINA) explain $(DIGITS)/digits.tflite
	@echo
	$(LAMINA) run $(DIGITS)/digits.tflite -i $(DIGITS)/seven.png --labels $(DIGITS)/labels.txt
	@echo
	$(LAMINA) bench $(DIGITS)/digits.tflite

build-all: venv ## Build the Python package, the tests and the examples too
	cmake --preset release --log-level=WARNING
	$(BUILD)

test: build-all ## Run the tests; with LAMINA_CORPUS=FOLDER, on real models too
	ctest --preset release --parallel $(JOBS)
	.venv/bin/pytest --numprocesses $(JOBS) --dist loadfile

lint: build-all ## Check formatting and types, and run the linters
	@tools/install_packages.sh lint
	PATH="$(CURDIR)/.venv/bin:$$PATH" tools/lint.sh

clean: ## Delete the build folder
	rm -rf build

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# The least that runs a model here. A folder that is configured already keeps what it has.
configure:
	@tools/install_packages.sh
	@test -f build/release/build.ninja || \
	  cmake --preset release -DLAMINA_BUILD_TESTS=OFF -DLAMINA_THIS_PROCESSOR_ONLY=ON

corpus:
	$(if $(LAMINA_CORPUS),,$(error This target needs LAMINA_CORPUS=FOLDER; see CONTRIBUTING.md))

venv:
	@tools/install_packages.sh test
	@test -x .venv/bin/pip || python3 -m venv .venv
	@cmp -s requirements-dev.txt .venv/installed.txt || { \
	  echo "Installing requirements-dev.txt into .venv" && \
	  .venv/bin/python -m pip install --quiet -r requirements-dev.txt && \
	  cp requirements-dev.txt .venv/installed.txt; }

include tools/make/*.mk
