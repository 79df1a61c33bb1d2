.PHONY: deb models test-packages test-plugin-compilers test-ray test-wheels wheel wheels

PIP := .venv/bin/python -m pip --quiet

models: venv ## Download the examples' models into models/
	.venv/bin/python -m tools.fetch_models

# With the release preset's compiler and a folder beside its own, ccache already has the objects.
wheel: venv ## Build a self-contained wheel into dist/
	rm -f build/wheel/*.whl dist/*.whl
	$(PIP) install auditwheel patchelf scikit-build-core
	CXX="$${CXX:-c++}" $(PIP) wheel . --no-deps --no-build-isolation --wheel-dir build/wheel \
	  --config-settings build-dir=build/wheel \
	  --config-settings cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache
	PATH="$(CURDIR)/.venv/bin:$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl

WHEEL_PROCESSORS ?= x86_64 aarch64
WHEEL_PYTHONS := 3.10 3.11 3.12

build/manylinux/ready: tools/wheels/toolchain.sh build/arm64-sysroot/unpacked
	tools/wheels/toolchain.sh $(@D) build/arm64-sysroot $(WHEEL_PYTHONS)
	touch $@

wheels: venv build/manylinux/ready ## Build manylinux_2_28 wheels for x86-64 and AArch64 into dist/
	rm -f dist/*.whl
	$(PIP) install auditwheel patchelf wheel
	for processor in $(WHEEL_PROCESSORS); do for python in $(WHEEL_PYTHONS); do \
	  CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) tools/wheels/build.sh $$processor $$python || exit; done; done

test-wheels: build-all wheels build/arm64-peers/unpacked ## Install each of those and run a model, under QEMU if need be
	@tools/install_packages.sh arm64
	.venv/bin/pytest tests/packaging/test_wheels.py

deb: build ## Build a Debian package into dist/
	rm -f dist/*.deb
	cpack --config build/release/CPackConfig.cmake -B build/deb
	mkdir -p dist && mv build/deb/*.deb dist

test-packages: wheel deb ## Install the packages in new environments and a bare Debian root (as root)
	.venv/bin/pytest tests/packaging/test_packages.py

test-plugin-compilers: build-all ## Load the example NPU, built with Clang and libc++, into this build
	@tools/install_packages.sh clang libc++
	cmake --preset libc++ --log-level=WARNING
	cmake --build build/libc++ --parallel $(JOBS) --target lamina_npu
	LAMINA_NPU_PLUGIN=$(CURDIR)/build/libc++/lib/liblamina_npu.so \
	  .venv/bin/pytest tests/python/usage/test_npu_backend.py

test-ray: build-all models ## Run the batch-scoring example on a local Ray instance
	$(PIP) install "ray[data]==2.61.0"
	.venv/bin/pytest tests/packaging/test_ray.py
