"""Where the plug-ins are that run Lamina inside other engines."""

from pathlib import Path

from lamina import _core

__all__ = ["onnxruntime_provider_path", "tflite_delegate_path"]


def host_plugin_path(name: str) -> str:
    return str(Path(_core.__file__).parent / "lib" / f"liblamina_{name}.so")


def onnxruntime_provider_path() -> str:
    """The library to give to ONNX Runtime's `register_execution_provider_library`."""
    return host_plugin_path("onnxruntime_provider")


def tflite_delegate_path() -> str:
    """The library to give to LiteRT's or TensorFlow Lite's `load_delegate`."""
    return host_plugin_path("tflite_delegate")
