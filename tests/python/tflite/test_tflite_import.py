"""What a file's ports, names, shapes and storage become."""

import numpy as np
import pytest
from operator_cases.control_flow import accumulator, loop, multiply
from operator_cases.recurrent import rnn_cell
from tflite_oracle import assert_close, run_litert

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
RELU6 = 3


def layers(data):
    report = lamina.Model(data, "CpuRef", simplify=False).explain()
    return [(layer.name, layer.type) for layer in report.layers]


def clamped_sum(dtype, scales=None):
    x = fed(np.ones(4, dtype), scales)
    options = {"fused_activation_function": RELU6}
    return serialize(Graph([Op("ADD", [x, x], [result(dtype, scales, name="sum")], options)]))


def test_an_operator_s_layers_are_named_after_its_output():
    assert layers(clamped_sum(F32)) == [("sum", "ElementwiseBinary"), ("sum", "Activation")]


@pytest.mark.parametrize(
    ("scales", "count"),
    [(Scales(6 / 255, -128), 1), (Scales(6.1 / 255, -128), 2), (Scales(0.01, -127), 2)],
)
def test_a_quantised_clamp_is_left_out_unless_it_can_bite(scales, count):
    assert len(layers(clamped_sum(np.int8, scales))) == count


def flatten(signature):
    x = fed(np.ones((2, 3, 1), F32), name="x", signature=signature)
    y = result(F32, shape=(2, 3), signature=signature and signature[:2])
    return serialize(Graph([Op("SQUEEZE", [x], [y], {"squeeze_dims": [2]})]))


def test_a_shape_signature_frees_extents_and_the_stored_shape_is_the_usual_one():
    session = lamina.load(flatten((-1, 3, 1)))
    assert (session.inputs[0].shape, session.inputs[0].usual_shape) == ((None, 3, 1), (2, 3, 1))
    assert session.outputs[0].shape == (None, 3)
    assert session.run(np.ones((5, 3, 1), F32))[0].shape == (5, 3)


@pytest.mark.parametrize("signature", [None, (-1, 3, 1)])
@pytest.mark.parametrize("shape", [(4, 7, 1), (None, None, 1)])
def test_given_shapes_replace_all_that_the_file_states(signature, shape):
    session = lamina.load(flatten(signature), shapes={"x": shape})
    assert session.run(np.ones((4, 7, 1), F32))[0].shape == (4, 7)


def test_a_deferred_operator_outlives_its_file(tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(flatten((-1, 3, 1)))
    session = lamina.load(path)
    path.write_bytes(bytes(path.stat().st_size))
    assert session.run(np.ones((9, 3, 1), F32))[0].shape == (9, 3)


def with_signatures():
    a, b = fed([1.0], name="a"), fed([1.0], name="b")
    graphs = [Graph([Op(name, [a, b], [result(F32, name="y")])]) for name in ("ADD", "SUB")]
    model = model_table(*graphs)
    model.signatureDefs = [
        table(
            "SignatureDef",
            signature_key=key,
            subgraph_index=index,
            inputs=[
                table("TensorMap", name="right", tensor_index=1),
                table("TensorMap", name="left"),
            ],
            outputs=[table("TensorMap", name=key, tensor_index=2)],
        )
        for index, key in enumerate(("sum", "difference"))
    ]
    return pack(model)


def test_a_signature_picks_its_graph_and_names_its_ports():
    session = lamina.load(with_signatures(), signature="difference")
    assert [port.name for port in session.inputs] == ["right", "left"]
    assert session.run({"left": F32([5]), "right": F32([2])})["difference"] == 3


def test_without_a_signature_the_main_graph_has_its_tensors_names():
    assert lamina.load(with_signatures()).run({"a": F32([5]), "b": F32([2])})["y"] == 7


def test_an_unknown_signature_is_answered_with_the_known_ones():
    with pytest.raises(lamina.InvalidArgument, match="'product'; it has 'sum', 'difference'"):
        lamina.load(with_signatures(), signature="product")


@pytest.mark.parametrize("misalignment", [0, 1])
def test_buffers_may_lie_behind_the_tables(misalignment):
    addend = np.arange(2000, dtype=F32)
    model = model_table(Graph([Op("ADD", [fed([1.0]), addend], [result(F32)])]))
    offset = 4096 + misalignment
    model.buffers[1] = table("Buffer", offset=offset, size=addend.nbytes)
    data = pack(model).ljust(offset, b"\0") + addend.tobytes()
    np.testing.assert_array_equal(lamina.load(data).run(F32([1]))[0], addend + 1)


def test_old_files_have_only_the_one_byte_operator_code():
    model = model_table(Graph([Op("NEG", [fed([1.0])], [result(F32)])]))
    model.operatorCodes[0].builtinCode = 0
    assert lamina.load(pack(model)).run(F32([2]))[0] == -2


def test_the_oddities_of_converters_quantisation_are_accepted():
    """A zero scale for a channel of zeros, and a bias that has its weights' axis."""
    x = fed(np.arange(8, dtype=np.int8).reshape(1, 2, 2, 2), Scales(0.5))
    weights = constant(np.int8([[[[3, 0]]]]), Scales([0.25, 0], axis=3))
    bias = constant([8, 0], Scales([0.125, 0], axis=3))
    options = {"stride_h": 1, "stride_w": 1}
    op = Op("DEPTHWISE_CONV_2D", [x, weights, bias], [result(np.int8, Scales(0.125))], options)
    (y,) = lamina.load(serialize(Graph([op]))).run(x.values)
    assert y.ravel().tolist() == [8, 0, 14, 0, 20, 0, 26, 0]


@pytest.mark.parametrize("backends", ["CpuRef", None])
def test_a_denormal_scale_still_means_quantised(backends):
    x, weights = fed(np.int8([[1]]), Scales(1)), constant(np.int8([[1], [0], [-1]]), Scales(1))
    op = Op("FULLY_CONNECTED", [x, weights], [result(np.int8, Scales(1e-44))])
    (y,) = lamina.load(serialize(Graph([op])), backends).run(x.values)
    assert y.tolist() == [[127, 0, -128]]


def recurrent_model():
    x = fed(np.ones((2, 5), F32))
    return [Graph([Op("RNN", [x, *rnn_cell(np.random.default_rng(0))], [result(F32)])])]


@pytest.mark.parametrize(
    "graphs",
    [recurrent_model(), accumulator(fed([1.0, 2.0]), F32([5, 5]))],
    ids=["variable tensor", "resource variable"],
)
def test_variables_are_the_session_s_state(graphs):
    data, feeds = serialize(*graphs), [graphs[0].inputs[0].values]
    session = lamina.load(data)
    for _ in range(2):
        for expected in run_litert(data, feeds, runs=2):
            assert_close(session.run(feeds)[0], expected[0])
        session.reset()


def test_a_loop_s_weights_stay_constant():
    graphs = loop(3, fed(np.ones((2, 3), F32)), constant(np.eye(3, dtype=F32)), multiply)
    session = lamina.load(serialize(*graphs))
    session.run([x.values for x in graphs[0].inputs])
    products = [layer for layer in session.explain().layers if layer.type == "FullyConnected"]
    assert {layer.backend for layer in products} == {"CpuAcc"}


@pytest.mark.parametrize(
    ("mask", "index"),
    [
        ({"ellipsis_mask": 2}, np.s_[1:4, ..., 6:7]),
        ({"end_mask": 4}, np.s_[1:4, 3:5, 5:]),
        ({"new_axis_mask": 2}, np.s_[1:4, None, 4:5]),
        ({"shrink_axis_mask": 2}, np.s_[1:4, -2, 5:6]),
    ],
)
def test_a_slice_by_length_honours_its_masks(mask, index):
    """LiteRT gives these a wrong shape, so the slices are NumPy's."""
    x = np.arange(840, dtype=np.float32).reshape(4, 5, 6, 7)
    inputs = [fed(x), [-3, -2, -1], [3, 2, 1], [1, 1, 1]]
    op = Op("STRIDED_SLICE", inputs, [result(np.float32)], {"offset": True, **mask})
    np.testing.assert_array_equal(
        lamina.load(serialize(Graph([op]))).run(x)[0], x[index], strict=True
    )


@pytest.mark.parametrize(
    ("bounds", "expected"), [([[-1], [-3], [-1]], [2, 1, 0]), ([[-2], [9], [1]], [1, 2])]
)
def test_a_slice_by_length_stops_at_either_end(bounds, expected):
    x = np.int32([0, 1, 2])
    op = Op("STRIDED_SLICE", [fed(x), *bounds], [result(np.int32)], {"offset": True})
    assert lamina.load(serialize(Graph([op]))).run(x)[0].tolist() == expected
