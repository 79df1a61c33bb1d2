"""The models to time, each with its inputs and the outputs expected of it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from bench.engines import Arrays, bind_litert

# bench.generation times this one.
DECODER = "smollm2_q4.onnx"
EXPORTED = (
    "mobilenet_v2",
    "mobilenet_v2_pruned",
    "resnet18",
    "resnet50",
    "minilm",
    "vit_base",
    "whisper_tiny_encoder",
)
# The class of a model of fixed shape is the first of these with a word that is in its name.
CLASS_WORDS = {
    "Quantised": ("int8", "hybrid", "16x8"),
    "Speech and sound": ("anomaly", "dtln", "kws", "logmel", "silero", "whisper"),
    "Text and sequences": ("lstm", "minilm"),
    "Vision": ("",),
}


@dataclass(frozen=True)
class Case:
    path: Path
    inputs: Arrays
    expected: Arrays
    tolerances: list[float]
    compare_first: int | None = None

    def accepts(self, outputs: Arrays) -> bool:
        if [array.shape for array in outputs] != [array.shape for array in self.expected]:
            return False
        for found, wanted, tolerance in zip(outputs, self.expected, self.tolerances, strict=True):
            error = np.abs(found.astype(np.float64) - wanted)
            if error.ndim > 1:
                error = error[:, : self.compare_first]
            if not np.all(error <= tolerance):
                return False
        return True


def find_models(corpus: Path | None, folder: Path) -> dict[str, Path]:
    """The corpus, or else what `make models` fetches; and what `make large-models` exports."""
    if corpus:
        files = sorted(corpus.glob("models/*/model.*")) + sorted(
            corpus.glob("field/models/*/model.*")
        )
        found = {path.parent.name: path for path in files}
    else:
        files = sorted(folder.glob("*"))
        found = {path.name: path for path in files if path.suffix in (".onnx", ".tflite")}
        found.pop(DECODER, None)
    found |= {name: folder / name / "model.onnx" for name in EXPORTED}
    return {name: path for name, path in found.items() if path.exists()}


def classify(name: str) -> str:
    return next(kind for kind, words in CLASS_WORDS.items() if any(w in name for w in words))


def read_arrays(folder: Path, kind: str) -> Arrays:
    count = len(list(folder.glob(f"{kind}_*.npy")))
    return [np.load(folder / f"{kind}_{index}.npy") for index in range(count)]


def read_case(path: Path) -> Case:
    folder = path.parent
    if not (folder / "case.json").exists():
        return generate_case(path)
    facts = json.loads((folder / "case.json").read_text())
    return Case(
        path,
        read_arrays(folder, "input"),
        read_arrays(folder, "output"),
        facts["tolerance"],
        facts.get("compare_first"),
    )


def generate_case(path: Path) -> Case:
    """For a float model. Its format's own engine, unoptimised, gives the outputs."""
    inputs, expected = run_onnx(path) if path.suffix == ".onnx" else run_tflite(path)
    return Case(path, inputs, expected, [1e-4 * float(np.abs(array).max()) for array in expected])


def random_image(shape: Sequence[int | str]) -> npt.NDArray[np.float32]:
    """Of unit deviation about zero, as these models' inputs are after their usual normalising."""
    extents = [extent if isinstance(extent, int) else 1 for extent in shape]
    return np.random.default_rng(1).standard_normal(extents, np.float32)


def run_onnx(path: Path) -> tuple[Arrays, Arrays]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    ports = session.get_inputs()
    inputs = read_arrays(path.parent, "input") or [random_image(port.shape) for port in ports]
    feeds = {port.name: array for port, array in zip(ports, inputs, strict=True)}
    return inputs, session.run(None, feeds)


def run_tflite(path: Path) -> tuple[Arrays, Arrays]:
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    inputs = [random_image(port["shape"].tolist()) for port in interpreter.get_input_details()]
    return inputs, bind_litert(interpreter, inputs)()
