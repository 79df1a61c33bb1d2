"""usage: run_peer.py MODEL FOLDER...

Runs a model in its format's own engine, as run_lamina.cpp does in Lamina.
"""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np


def counted(run: Callable[[], Any]) -> None:
    os.getppid()
    run()
    os.getppid()


def run_litert(model: str, folders: list[str]) -> None:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model, num_threads=1)
    interpreter.allocate_tensors()
    for folder in folders:
        for index, port in enumerate(interpreter.get_input_details()):
            interpreter.set_tensor(port["index"], np.load(f"{folder}/input_{index}.npy"))
        counted(interpreter.invoke)


def run_onnxruntime(model: str, folders: list[str]) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    for folder in folders:
        ports = enumerate(session.get_inputs())
        feeds = {port.name: np.load(f"{folder}/input_{index}.npy") for index, port in ports}
        counted(partial(session.run, None, feeds))


if __name__ == "__main__":
    (run_onnxruntime if sys.argv[1].endswith(".onnx") else run_litert)(sys.argv[1], sys.argv[2:])
