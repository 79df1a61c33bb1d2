.PHONY: build-arm64 test-arm64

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
