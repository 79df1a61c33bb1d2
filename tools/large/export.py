"""Exports or fetches the large ONNX models that check.py and the benchmark run.

Usage: python -m tools.large.export FOLDER. Each model becomes FOLDER/NAME/model.onnx, unless it is
already there, and its inputs go beside it.
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download

from tools.large import inputs

IMAGE = (1, 3, 224, 224)


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """A Hugging Face model that gives a tensor instead of a record."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x)[0]


def export(model: torch.nn.Module, shape: tuple[int, ...], path: Path) -> None:
    torch.onnx.export(
        model.eval(),
        (torch.zeros(shape),),
        path,
        input_names=["input"],
        output_names=["output"],
        external_data=False,
        verbose=False,
    )


def mobilenet_v2(path: Path, zeros: float = 0) -> None:
    """Untrained. Each 1 x 1 filter loses the share `zeros` of its weights, the smallest first."""
    torch.manual_seed(0)
    model = timm.create_model("mobilenetv2_100")
    for module in model.modules():
        # With untrained statistics the signal dies out, and any engine would match the outputs.
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
        if zeros and isinstance(module, torch.nn.Conv2d) and module.kernel_size == (1, 1):
            weights = module.weight.data
            weights[weights.abs() < weights.abs().quantile(zeros)] = 0
    with torch.no_grad():
        model.train()(torch.randn(4, *IMAGE[1:]))
    export(model, IMAGE, path)


def mobilenet_v2_pruned(path: Path) -> None:
    mobilenet_v2(path, zeros=0.75)


def resnet18(path: Path) -> None:
    export(timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True), IMAGE, path)


def resnet50(path: Path) -> None:
    export(timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True), IMAGE, path)


def minilm(path: Path) -> None:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)


def vit_base(path: Path) -> None:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    export(FirstOutput(model), IMAGE, path)


def whisper_tiny_encoder(path: Path) -> None:
    model = transformers.WhisperModel.from_pretrained("openai/whisper-tiny")
    export(FirstOutput(model.encoder), (1, 80, 3000), path)


MODELS: dict[Callable[[Path], None], Callable[[], inputs.Inputs]] = {
    minilm: inputs.text,
    resnet18: inputs.photo,
    resnet50: inputs.photo,
    mobilenet_v2: inputs.photo,
    mobilenet_v2_pruned: inputs.photo,
    vit_base: inputs.photo,
    whisper_tiny_encoder: inputs.speech,
}


def main(folder: Path) -> None:
    for write, make_inputs in MODELS.items():
        path = folder / write.__name__ / "model.onnx"
        if not path.exists():
            print(f"writing {path}", flush=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            # An interrupted export must not look like a finished one.
            partial = path.with_suffix(".partial.onnx")
            write(partial)
            partial.rename(path)
        for index, array in enumerate(make_inputs()):
            np.save(path.with_name(f"input_{index}.npy"), array)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
