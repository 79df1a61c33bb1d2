.PHONY: stubs

stubs: venv ## Rewrite the Python stubs and docs/layers.md after adding or changing a layer
	cmake --preset release --log-level=WARNING
	$(BUILD) --target lamina_python lamina_cli conformance
	PYTHONPATH=build/release/python .venv/bin/python tools/layer_stubs.py
	$(LAMINA) conform CpuRef,CpuAcc --matrix > docs/layers.md
