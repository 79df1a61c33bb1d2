"""What a model's file says about itself."""

from dataclasses import dataclass

__all__ = ["Metadata"]


@dataclass(frozen=True)
class Metadata:
    """None of this affects a run. Whatever the file leaves out is empty or 0."""

    format: str
    """'onnx' or 'tflite'; empty for a model made from a `Graph`."""
    description: str
    """ONNX's `doc_string`, or TFLite's `description`."""
    producer: str
    producer_version: str
    domain: str
    version: int
    """ONNX's `model_version`."""
    graph_name: str
    """Of ONNX's main graph, or of the TFLite subgraph that was loaded."""
    graph_description: str
    properties: dict[str, str]
    """ONNX's `metadata_props`."""
    buffers: dict[str, bytes]
    """TFLite's `metadata` buffers."""
