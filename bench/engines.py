"""Each engine's Python API, used as its documentation advises for low latency."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy.typing as npt

Arrays = Sequence[npt.NDArray[Any]]
Run = Callable[[], Arrays]


@dataclass(frozen=True)
class Engine:
    title: str
    package: str
    module: str
    suffixes: tuple[str, ...]
    load: Callable[[ModuleType, str, int, Arrays], Run]


def load_lamina(lamina: ModuleType, path: str, threads: int, inputs: Arrays) -> Run:
    session = lamina.load(path, threads=threads)
    return lambda: session.run(inputs)


def load_litert(litert: ModuleType, path: str, threads: int, inputs: Arrays) -> Run:
    return bind_litert(litert.Interpreter(model_path=path, num_threads=threads), inputs)


def load_delegated(litert: ModuleType, path: str, threads: int, inputs: Arrays) -> Run:
    import lamina  # Here, so that the other engines' processes do without it.

    delegate = litert.load_delegate(lamina.tflite_delegate_path(), {"threads": str(threads)})
    return bind_litert(
        litert.Interpreter(model_path=path, num_threads=threads, experimental_delegates=[delegate]),
        inputs,
    )


def bind_litert(interpreter: Any, inputs: Arrays) -> Run:
    interpreter.allocate_tensors()
    slots = [detail["index"] for detail in interpreter.get_input_details()]
    feeds = list(zip(slots, inputs, strict=True))
    outputs = [detail["index"] for detail in interpreter.get_output_details()]

    def run() -> Arrays:
        for slot, array in feeds:
            interpreter.set_tensor(slot, array)
        interpreter.invoke()
        return [interpreter.get_tensor(slot) for slot in outputs]

    return run


def load_onnxruntime(ort: ModuleType, path: str, threads: int, inputs: Arrays) -> Run:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return bind_onnxruntime(session, inputs)


def provided_session(ort: ModuleType, path: str, threads: int) -> Any:
    import lamina  # Here, so that the other engines' processes do without it.

    name = "LaminaExecutionProvider"
    if name not in (device.ep_name for device in ort.get_ep_devices()):
        ort.register_execution_provider_library(name, lamina.onnxruntime_provider_path())
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    devices = [device for device in ort.get_ep_devices() if device.ep_name == name]
    options.add_provider_for_devices(devices, {"threads": str(threads)})
    return ort.InferenceSession(path, options, enable_fallback=False)


def load_provided(ort: ModuleType, path: str, threads: int, inputs: Arrays) -> Run:
    return bind_onnxruntime(provided_session(ort, path, threads), inputs)


def bind_onnxruntime(session: Any, inputs: Arrays) -> Run:
    feeds = dict(zip((port.name for port in session.get_inputs()), inputs, strict=True))
    names = [port.name for port in session.get_outputs()]
    return lambda: session.run(names, feeds)


def load_openvino(ov: ModuleType, path: str, threads: int, inputs: Arrays) -> Run:
    core = ov.Core()
    model = core.read_model(path)
    if model.is_dynamic():
        model.reshape({slot: ov.PartialShape(array.shape) for slot, array in enumerate(inputs)})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True).to_tuple()


BOTH = (".tflite", ".onnx")
ENGINES = {
    "lamina": Engine("Lamina", "lamina", "lamina", BOTH, load_lamina),
    "litert": Engine(
        "LiteRT", "ai-edge-litert", "ai_edge_litert.interpreter", (".tflite",), load_litert
    ),
    "onnxruntime": Engine(
        "ONNX Runtime", "onnxruntime", "onnxruntime", (".onnx",), load_onnxruntime
    ),
    "openvino": Engine("OpenVINO", "openvino", "openvino", BOTH, load_openvino),
}
PEERS = [name for name in ENGINES if name != "lamina"]

# For each engine that Lamina plugs into, how to load a model there with the plug-in.
HOSTS = {
    "litert": load_delegated,
    "onnxruntime": load_provided,
}
ENGINES |= {
    f"{host}+lamina": replace(ENGINES[host], title=f"{ENGINES[host].title} with Lamina", load=load)
    for host, load in HOSTS.items()
}
