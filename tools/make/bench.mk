.PHONY: bench bench-c bench-changing bench-generation bench-growth bench-hosts bench-operators
.PHONY: bench-products bench-report bench-scaling peers

bench: build-all models peers ## Time every class of model beside the peers; BENCH=--help lists the options
	PYTHONPATH=build/release/python .venv/bin/python -m bench $(BENCH)

bench-report: build-all models large-models peers ## Write the whole benchmark to build/benchmark.md, to send in
	PYTHONPATH=build/release/python .venv/bin/python -m bench --report build/benchmark.md $(BENCH)

bench-generation: build-all models peers ## Time only a language model, beside ONNX Runtime and llama.cpp
	PYTHONPATH=build/release/python .venv/bin/python -m bench.generation $(BENCH)

peers: venv
	@.venv/bin/python -m pip install --quiet --no-deps -r bench/requirements.txt

bench-changing: build-all ## Time runs that each have a new shape or value, beside ONNX Runtime
	PYTHONPATH=build/release/python .venv/bin/python -m bench.changing $(BENCH)

bench-operators: build-all ## Time every operator beside its format's own engine, and list the worst first
	PYTHONPATH=build/release/python .venv/bin/python -m bench.operators $(BENCH)

bench-hosts: build-all models ## Time other engines with and without Lamina's plug-in
	PYTHONPATH=build/release/python .venv/bin/python -m bench.hosts $(BENCH)

bench-products: build-all ## Time each of CpuAcc's product kernels; BENCH=AVX512 picks instruction sets
	$(BUILD) --target products_bench
	build/release/bin/products_bench $(BENCH)

bench-c: build-all ## Time a run through the C API, beside the C++ API
	$(BUILD) --target c_calls_bench
	.venv/bin/python -m bench.one_addition build/one_addition.tflite
	build/release/bin/c_calls_bench build/one_addition.tflite $(DIGITS)/digits.tflite

bench-scaling: corpus build-all ## Time larger batches and images; needs LAMINA_CORPUS
	PYTHONPATH=build/release/python .venv/bin/python -m bench.scaling

bench-growth: build-all ## Time loading and planning of models of 1,000 to 100,000 layers
	PYTHONPATH=build/release/python .venv/bin/python -m bench.growth $(BENCH)
