"""The demo's model, against LiteRT."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image

from command import DIGITS, MODEL, SEVEN, error, outputs, parsed


def litert(stored):
    reference = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(str(MODEL), experimental_op_resolver_type=reference)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], stored)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def test_the_sample_is_a_seven():
    best = parsed("run", MODEL, "-i", SEVEN, "--labels", DIGITS / "labels.txt")["top"][0]
    assert (best["class"], best["label"]) == (7, "seven")
    assert best["score"] > 0.9


@pytest.mark.parametrize("flags", [[], ["--backends", "CpuRef"], ["--std", "255"]])
@pytest.mark.parametrize("brightness", [1, 0.25], ids=["sure", "unsure"])
def test_scores_match_litert(brightness, flags):
    small = Image.open(SEVEN).resize((16, 16), Image.Resampling.BILINEAR)
    pixels = (np.asarray(small) * brightness).astype(np.uint8)
    Image.fromarray(pixels).save("digit.png")
    expected = litert((pixels.astype(int) - 128).astype(np.int8).reshape(1, 16, 16, 1))
    (found,) = outputs(MODEL, "-i", "digit.png", *flags)
    np.testing.assert_allclose(found.astype(int), expected, rtol=0, atol=1)
    assert found.argmax() == 7


def test_a_normalisation_that_misses_the_quantised_range_is_refused():
    message = error("run", MODEL, "-i", SEVEN, "--std", 1)
    assert "quantised for 0 to 1; to span that, leave out --mean and --std" in message
