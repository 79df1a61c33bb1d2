.PHONY: check-gpu

check-gpu: build-all ## Check GpuAcc at length; with LAMINA_CORPUS=FOLDER, on real models too
	.venv/bin/pytest --capture=no tests/python/opencl/full_check.py
