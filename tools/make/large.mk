.PHONY: large-models check-large

build/export-venv/installed: tools/large/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile -r $<
	touch $@

large-models: build/export-venv/installed ## Export ResNets, ViT, Whisper and MiniLM to models/ (installs PyTorch)
	build/export-venv/bin/python -m tools.large.export models

check-large: build-all large-models ## Check those models against ONNX Runtime
	PYTHONPATH=build/release/python .venv/bin/python tools/large/check.py models
