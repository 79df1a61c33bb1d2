.PHONY: fuzz

FUZZERS ?= c nnapi npy onnx tflite
FUZZ_SECONDS ?= 900

fuzz: build/fuzz/seeds ## Fuzz each reader and the C API for 15 minutes; FUZZERS= and FUZZ_SECONDS= choose
	@tools/install_packages.sh clang
	cmake --preset asan --log-level=WARNING
	cmake --build build/asan --parallel $(JOBS) --target $(FUZZERS:=_fuzzer)
	printf '%s\n' $(FUZZERS) | xargs -n 1 -P $(JOBS) tests/fuzz/run.sh $(FUZZ_SECONDS)

build/fuzz/seeds: | build-all
	PYTHONPATH=build/release/python .venv/bin/python tests/python/fuzz_seeds.py $@.partial
	mv $@.partial $@
