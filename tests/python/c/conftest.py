import sys
from pathlib import Path

# These tests borrow the models and the oracles of the importers' tests.
sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("onnx", "tflite")]
