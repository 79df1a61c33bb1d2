"""ONNX's node suite and the corpus, inside ONNX Runtime. `assert_matches` adds our own cases."""

import warnings

import numpy as np
import pytest
from corpus_folders import arrays, assert_within_tolerance, folders
from hosted import hosted, left_to_host, partitions, plain
from onnx import TensorProto
from onnx.backend.test.loader import load_model_tests
from test_onnx_node_suite import PLAIN_TYPES, as_arrays

# By the start of their names: the cases on plain tensors of which the host keeps a part.
KEPT = (
    "test_ai_onnx_ml_",
    "test_image_decoder_",
    "test_tfidfvectorizer_",
    "test_training_dropout",
    "test_averagepool_1d_dilations_same_",
    "test_resize_tf_crop_and_resize",
)


def stays_with_host(case):
    graph = case.model.graph
    types = {value.type.tensor_type.elem_type for value in [*graph.input, *graph.output]}
    gives_masked_scores = any(
        len(node.output) > 3 and (given.name, given.i) == ("qk_matmul_output_mode", 2)
        for node in graph.node
        for given in node.attribute
    )
    is_plain = types <= PLAIN_TYPES | {TensorProto.UINT32, TensorProto.UINT64}
    return not is_plain or gives_masked_scores or case.name.startswith(KEPT)


def assert_same(found, expected, rtol):
    if not isinstance(expected, np.ndarray):
        for ours, theirs in zip(found or [], expected or [], strict=True):
            assert_same(ours, theirs, rtol)
    elif expected.dtype.kind == "f":
        # Where the answer is zero, the host's Fourier transforms and logarithms leave noise.
        noise = 1e-6 * np.abs(expected[np.isfinite(expected)]).max(initial=1).astype(float)
        np.testing.assert_allclose(found, expected, rtol, noise, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def host_answers(case):
    """Feeds and their outputs; none if the host alone cannot run the case."""
    try:
        session = plain(case.model)
        names = [port.name for port in session.get_inputs()]
        feeds = [
            {
                name: np.asarray(value) if isinstance(value, np.generic) else value
                for name, value in zip(names, as_arrays(inputs), strict=True)
            }
            for inputs, _ in case.data_sets
        ]
        return [(feed, session.run(None, feed)) for feed in feeds]
    except Exception:  # The host's errors share no narrower base.
        return []


def test_lamina_gives_the_hosts_answer_or_leaves_the_node():
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    surprises, taken = [], 0
    for case in cases:
        for feed, expected in host_answers(case):
            session = hosted(case.model)
            left = left_to_host(session)
            taken += bool(partitions(session))
            try:
                assert bool(left) == stays_with_host(case), f"the host ran {left}"
                assert_same(session.run(None, feed), expected, case.rtol)
            except AssertionError as difference:
                surprises.append(f"{case.name}: {difference}")
    assert not surprises, "\n".join(surprises)
    assert taken > 1500


@pytest.mark.parametrize(
    "name", [name for name in folders("models", "cases", "field/*") if name.endswith("_onnx")]
)
def test_corpus_models_are_right_and_run_wholly_in_lamina(corpus, name):
    folder = corpus / name
    session = hosted(folder / "model.onnx", optimizes=True, threads=2)
    names = [port.name for port in session.get_inputs()]
    outputs = session.run(None, dict(zip(names, arrays(folder, "input"), strict=True)))
    assert_within_tolerance(outputs, folder)
    assert bool(left_to_host(session)) == ("random" in name)
