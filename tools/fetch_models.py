"""Downloads the examples' models from their publishers into models/: `make models`."""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

from tools.llama_file import Llama

MODELS = Path(__file__).parents[1] / "models"


class ResNet18:
    """timm publishes only weights, so this writes the network round them."""

    def __init__(self) -> None:
        weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        self.weights = {name: value for name, value in weights.items() if value.ndim > 0}
        self.weights["mean"] = np.array([0.485, 0.456, 0.406], np.float32)
        self.weights["std"] = np.array([0.229, 0.224, 0.225], np.float32)
        self.nodes: list[onnx.NodeProto] = []

    def add(self, operator: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def convolve(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        pads = [self.weights[f"{conv}.weight"].shape[-1] // 2] * 4
        x = self.add("Conv", conv, x, f"{conv}.weight", strides=[stride] * 2, pads=pads)
        parts = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        return self.add("BatchNormalization", norm, x, *parts)

    def block(self, x: str, name: str) -> str:
        stride = 2 if f"{name}.downsample.0.weight" in self.weights else 1
        y = self.convolve(x, f"{name}.conv1", f"{name}.bn1", stride)
        y = self.convolve(self.add("Relu", f"{name}.act1", y), f"{name}.conv2", f"{name}.bn2")
        if stride == 2:
            x = self.convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.add("Relu", f"{name}.act2", self.add("Add", f"{name}.add", x, y))

    def model(self) -> onnx.ModelProto:
        """From RGB images [N, 224, 224, 3] with values from 0 to 1, to probabilities [N, 1000]."""
        x = self.add("Div", "scaled", self.add("Sub", "centred", "image", "mean"), "std")
        x = self.add("Transpose", "planes", x, perm=[0, 3, 1, 2])
        x = self.add("Relu", "act1", self.convolve(x, "conv1", "bn1", 2))
        x = self.add("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage, index in np.ndindex(4, 2):
            x = self.block(x, f"layer{stage + 1}.{index}")
        x = self.add("Flatten", "features", self.add("GlobalAveragePool", "pool", x))
        x = self.add("Gemm", "fc", x, "fc.weight", "fc.bias", transB=1)
        self.add("Softmax", "probabilities", x)
        float32 = onnx.TensorProto.FLOAT
        graph = helper.make_graph(
            self.nodes,
            "resnet18",
            [helper.make_tensor_value_info("image", float32, ["N", 224, 224, 3])],
            [helper.make_tensor_value_info("probabilities", float32, ["N", 1000])],
            [numpy_helper.from_array(value, name) for name, value in self.weights.items()],
        )
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def resnet18() -> bytes:
    return bytes(ResNet18().model().SerializeToString())


def imagenet_labels() -> bytes:
    config = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())
    return "".join(f"{config['id2label'][str(label)]}\n" for label in range(1000)).encode()


def blazeface() -> bytes:
    # Nothing is installed, so the same wheel serves on any machine.
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "mediapipe==0.10.21"]
    pip += ["--platform=manylinux_2_28_x86_64", "--python-version=3.11"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*pip, "--dest", folder], check=True)
        with zipfile.ZipFile(next(Path(folder).iterdir())) as wheel:
            return wheel.read("mediapipe/modules/face_detection/face_detection_short_range.tflite")


def smollm2() -> bytes:
    return bytes(Llama("HuggingFaceTB/SmolLM2-135M-Instruct").model().SerializeToString())


if __name__ == "__main__":
    MODELS.mkdir(exist_ok=True)
    for name, fetch in {
        "resnet18.onnx": resnet18,
        "imagenet_labels.txt": imagenet_labels,
        "face_detection_short_range.tflite": blazeface,
        "smollm2_q4.onnx": smollm2,
    }.items():
        if not (MODELS / name).exists():
            (MODELS / name).write_bytes(fetch())
        print(f"models/{name}")
