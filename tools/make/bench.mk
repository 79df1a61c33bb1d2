.PHONY: bench bench-changing bench-growth bench-products bench-scaling

bench: build-all $(if $(LAMINA_CORPUS),,models) ## Time Lamina beside its peers; BENCH=--help lists the options
	@.venv/bin/python -m pip install --quiet --no-deps -r bench/requirements.txt
	PYTHONPATH=build/release/python .venv/bin/python -m bench $(BENCH)

bench-changing: build-all ## Time runs that each have a new shape or value, beside ONNX Runtime
	PYTHONPATH=build/release/python .venv/bin/python -m bench.changing $(BENCH)

bench-products: build-all ## Time each of CpuAcc's product kernels; BENCH=AVX512 picks instruction sets
	$(BUILD) --target products_bench
	build/release/bin/products_bench $(BENCH)

bench-scaling: corpus build-all ## Time larger batches and images; needs LAMINA_CORPUS
	PYTHONPATH=build/release/python .venv/bin/python -m bench.scaling

bench-growth: build-all ## Time loading and planning of models of 1,000 to 100,000 layers
	PYTHONPATH=build/release/python .venv/bin/python -m bench.growth $(BENCH)
