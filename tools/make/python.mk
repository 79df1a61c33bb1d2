.PHONY: stubs

stubs: ## Rewrite the Python stubs after adding or changing a layer
	cmake --build --preset release --target lamina_python
	PYTHONPATH=build/release/python .venv/bin/python tools/layer_stubs.py
