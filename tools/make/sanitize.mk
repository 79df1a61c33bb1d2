.PHONY: bench-contention check-memory sanitize sanitize-address sanitize-hosts sanitize-thread

sanitize: sanitize-address sanitize-hosts sanitize-thread ## Run the sanitizers; with LAMINA_CORPUS=FOLDER, on real models too

sanitize-address:
	@tools/install_packages.sh test clang
	cmake --preset asan --log-level=WARNING
	cmake --build build/asan --parallel $(JOBS) --target native_tests lamina_cli conformance lamina_npu
	tools/sanitize.sh address

sanitize-hosts: venv
	@tools/install_packages.sh clang
	cmake --preset asan --log-level=WARNING
	cmake --build build/asan --parallel $(JOBS) --target lamina_python host_plugins
	tools/sanitize.sh hosts

sanitize-thread:
	@tools/install_packages.sh test clang
	cmake --preset tsan --log-level=WARNING
	cmake --build build/tsan --parallel $(JOBS) --target core_test hosts_test runtime_test sdk_test \
	  nnapi_threads_test
	tools/sanitize.sh thread

check-memory: build-all ## Fail each allocation in turn, and watch memory over 100,000 runs
	LAMINA_EXHAUSTIVE=1 build/release/tests/runtime_memory_test

bench-contention: corpus build-all ## Time runs that have more threads than cores; needs LAMINA_CORPUS
	PYTHONPATH=build/release/python .venv/bin/python -m bench.contention
