.PHONY: check-nnapi-gpu

check-nnapi-gpu: corpus build-all ## Run Android's NNAPI cases on GpuAcc alone; needs LAMINA_CORPUS=FOLDER
	.venv/bin/pytest --capture=no tests/python/nnapi/gpu_check.py
