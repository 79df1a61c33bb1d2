"""Writes a model that only adds two numbers, so that its time is that of the call."""

import sys
from pathlib import Path

import numpy as np

from tools.tflite_builder import Graph, Op, fed, result, serialize

one = np.ones(1, np.float32)
addition = Op("ADD", [fed(one), one], [result(np.float32, shape=(1,))])
Path(sys.argv[1]).write_bytes(serialize(Graph([addition])))
