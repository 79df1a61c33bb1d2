"""Real models and small known cases, against the outputs that other engines gave for them."""

import pytest
from corpus_folders import arrays, assert_within_tolerance, description, folders, model_path

import lamina

CONVOLUTIONS = {"CONV_2D", "Conv"}
MISREAD_BY_THEIR_ENGINE = {
    "field/forms/narrow_or_wide_output": "LiteRT took its int8 operands for uint8",
}


@pytest.mark.parametrize(
    ("backends", "threads"),
    [("CpuRef", 1), ("CpuRef", 2), (None, 1), (None, 2)],
    ids=["CpuRef-1", "CpuRef-2", "default-1", "default-2"],
)
@pytest.mark.parametrize("name", folders("models", "cases", "field/*"))
def test_outputs_are_within_tolerance(corpus, name, backends, threads):
    if name in MISREAD_BY_THEIR_ENGINE:
        pytest.skip(MISREAD_BY_THEIR_ENGINE[name])
    folder = corpus / name
    outputs = lamina.load(model_path(folder), backends, threads).run(arrays(folder, "input"))
    assert_within_tolerance(outputs, folder)


@pytest.mark.parametrize("name", folders("field/exports"))
def test_ordinary_exports_run_wholly_on_cpuacc(corpus, name):
    folder = corpus / name
    session = lamina.load(model_path(folder), require="CpuAcc")
    assert_within_tolerance(session.run(arrays(folder, "input")), folder)
    assert not session.explain().violations


@pytest.mark.parametrize("name", folders("models"))
def test_cpuacc_carries_the_multiply_adds_of_convolutional_models(corpus, name):
    folder = corpus / name
    session = lamina.load(model_path(folder))
    session.run(arrays(folder, "input"))
    layers = session.explain().layers
    total = sum(layer.macs for layer in layers)
    assert total > 0
    if CONVOLUTIONS & set(description(folder)["operators"]):
        assert sum(layer.macs for layer in layers if layer.backend == "CpuAcc") >= 0.99 * total
