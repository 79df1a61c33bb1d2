"""Operators that are not understood: the model loads, and its plan says why they cannot run."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from operator_cases.control_flow import accumulator

import lamina
from tools.tflite_builder import (
    Graph,
    Op,
    Scales,
    constant,
    fed,
    model_table,
    pack,
    result,
    serialize,
    table,
)

F32 = np.float32
X = fed(np.ones((2, 4), F32), name="x")
WEIGHTS = constant(np.ones((3, 4), F32), name="w")


def y():
    return result(F32, shape=(2, 4), name="y")


def blockers(data):
    """The reasons of each layer that no backend takes."""
    model = lamina.Model(data, "CpuRef")
    with pytest.raises(lamina.UnsupportedModel):
        lamina.Session(model).run([np.ones(port.usual_shape, port.dtype) for port in model.inputs])
    layers = model.explain().layers
    return {layer.name: str(layer.refusals[0]) for layer in layers if layer.backend is None}


def dense(**options):
    return Op("FULLY_CONNECTED", [X, WEIGHTS, None], [y()], options)


def lstm(x, **options):
    options["fused_activation_function"] = 4
    return Op("UNIDIRECTIONAL_SEQUENCE_LSTM", [x], [y()], options)


@pytest.mark.parametrize(
    ("op", "reason"),
    [
        (Op("LSH_PROJECTION", [X], [y()]), "LSH_PROJECTION"),
        (Op("FlexErf", [X], [y()]), "FlexErf"),
        (dense(weights_format=1), "option 'weights_format' is set"),
        (dense(quant_spec=[1]), "option 'field 5' is set"),
        (dense(fused_activation_function=4), "its fused activation is TANH"),
        (dense(fused_activation_function=5), "its fused activation is 5"),
        (Op("L2_NORMALIZATION", [X], [y()], {"fused_activation_function": 1}), "is set"),
        (Op("MIRROR_PAD", [X, [[0, 0], [1, 1]]], [y()], {"mode": 2}), "its mode is 2"),
        (Op("NEG", [X, X], [y()]), "input 1 is given"),
        (Op("NEG", [X], [result(np.int32, name="y")]), "output 0 is int32 instead of float32"),
        (Op("ADD", [X, replace(WEIGHTS, type="STRING")], [y()]), "tensor 'w' has type STRING"),
        (Op("ADD", [X, replace(X, type="INT4", name="n")], [y()]), "INT4 but is not constant"),
        (Op("ADD", [X, replace(X, type="COMPLEX64", name="z")], [y()]), "tensor 'z' is complex"),
        (Op("ADD", [X, constant(np.ones((1,) * 9, F32))], [y()]), "has rank 9"),
        (Op("LSTM", [X], [y()], {"kernel_type": 1}), "it is the basic kernel"),
        (lstm(X, diagonal_recurrent_tensors=True), "its recurrent weights are diagonal"),
        (lstm(replace(X, type="INT16", scales=Scales(1))), "its input is int16"),
        (lstm(replace(X, type="INT8", scales=Scales(1))), "0 intermediate tensors instead of 5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_operator_that_is_not_understood_is_refused_with_the_reason(op, reason):
    assert reason in blockers(serialize(Graph([op])))["y"]


def test_a_deferred_operator_is_refused_once_it_expands():
    x = replace(X, signature=(-1, -1))
    op = Op("FULLY_CONNECTED", [x, WEIGHTS, None], [y()], {"weights_format": 1})
    assert "weights_format" in blockers(serialize(Graph([op])))["y"]


def test_all_blockers_show_at_once():
    first, between, last = (result(F32, shape=(2, 4), name=name) for name in "abc")
    ops = [Op("First", [X], [first]), Op("NEG", [first], [between]), Op("Last", [between], [last])]
    assert list(blockers(serialize(Graph(ops)))) == ["a", "c"]


def test_a_custom_operator_is_not_taken_for_the_builtin_of_its_name():
    model = model_table(Graph([Op("Custom", [X], [y()])]))
    model.operatorCodes[0].customCode = "NEG"
    assert "NEG" in blockers(pack(model))["y"]


def test_a_builtin_from_a_later_schema_is_named_by_its_number():
    model = model_table(Graph([Op("GELU", [X], [y()])]))
    model.operatorCodes[0].builtinCode = 999
    assert "builtin 999" in blockers(pack(model))["y"]


def test_another_operator_s_options_are_refused():
    model = model_table(Graph([Op("NEG", [X], [y()])]))
    stored = model.subgraphs[0].operators[0]
    stored.builtinOptionsType = schema.BuiltinOptions.SkipGramOptions
    stored.builtinOptions = table("SkipGramOptions", ngram_size=1)
    assert "option 'field 0' is set" in blockers(pack(model))["y"]


def test_an_unknown_option_of_a_custom_operator_is_refused():
    options = dict.fromkeys(("max_detections", "max_classes_per_detection", "num_classes"), 1)
    options |= {f"{axis}_scale": 1.0 for axis in "xyhw"} | {"soft_nms": True}
    inputs = [fed(np.ones((1, 2, 4), F32)), fed(np.ones((1, 2, 1), F32)), X]
    outputs = [y(), *(result(F32) for _ in range(3))]
    op = Op("TFLite_Detection_PostProcess", inputs, outputs, flexbuffers.Dumps(options))
    assert "option 'soft_nms' is set" in blockers(serialize(Graph([op])))["y"]


def test_weights_in_another_file_are_refused():
    model = model_table(Graph([dense()]))
    model.subgraphs[0].tensors[1].externalBuffer = 1
    assert "tensor 'w' is stored in another file" in blockers(pack(model))["y"]


def test_a_variable_without_an_initial_value_is_refused():
    main, _ = accumulator(X, X.values)
    del main.ops[0]
    assert "variable 'total' has no initial value" in str(blockers(serialize(main)))
