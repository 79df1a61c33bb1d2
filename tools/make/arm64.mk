.PHONY: build-arm64 count-arm64 test-arm64 test-arm64-quick

build/arm64-sysroot/unpacked: tools/arm64_sysroot.sh
	tools/arm64_sysroot.sh $(@D)
	touch $@

build-arm64: build/arm64-sysroot/unpacked ## Cross-build build/arm64/bin/lamina for AArch64 (Debian)
	@tools/install_packages.sh arm64
	cmake --preset arm64 --log-level=WARNING
	cmake --build build/arm64 --parallel $(JOBS) --target lamina_cli conformance

test-arm64: build venv build-arm64 ## Check that build under QEMU, as three Arm processors
	cmake --build build/arm64 --parallel $(JOBS) --target core_test backends_cpu_chain_test
	.venv/bin/python tools/check_arm64_tiles.py build/arm64/lib/liblamina.so
	.venv/bin/pytest --numprocesses $(JOBS) tests/python/arm64/emulated_check.py

test-arm64-quick: venv build-arm64 ## The part of that which CI runs
	.venv/bin/python tools/check_arm64_tiles.py build/arm64/lib/liblamina.so
	.venv/bin/pytest --numprocesses $(JOBS) tests/python/arm64/emulated_check.py -k quickly

build/arm64-peers/unpacked: requirements-dev.txt | venv
	tools/arm64_sysroot.sh $(@D) python3.11 libstdc++6
	.venv/bin/python -m pip install --quiet --upgrade --no-deps --only-binary :all: --python-version 3.11 \
	  --platform manylinux_2_27_aarch64 --platform manylinux_2_28_aarch64 --target $(@D)/wheels \
	  --constraint requirements-dev.txt ai-edge-litert numpy onnxruntime
	touch $@

count-arm64: build-all build-arm64 build/arm64-peers/unpacked ## Count instructions beside the peers'; BENCH names the models
	$(BUILD) --target instruction_counter
	cmake --build build/arm64 --target run_lamina
	PYTHONPATH=build/release/python .venv/bin/python -m bench.instructions $(BENCH)
