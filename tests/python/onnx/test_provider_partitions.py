"""How the provider divides a graph with ONNX Runtime, and what it says of that."""

import numpy as np
import onnx
import onnx.parser
import pytest
from hosted import assignments, hosted, left_to_host, partitions, plain
from onnx_models import assert_outputs, declare, floats, model, node

HEADER = '<ir_version: 10, opset_import: ["" : 19, "ai.onnx.ml" : 1, "local" : 1]>'
# An operator that only the host has.
BINARIZER = "ai.onnx.ml.Binarizer<threshold = 0.3>"


def parsed(text):
    return onnx.parser.parse_model(HEADER + text.replace("Binarizer", BINARIZER))


def agreeing(proto, *feeds, optimizes=False, **options):
    """The session with the provider, once it has given the host's answers."""
    session, alone = hosted(proto, optimizes, **options), plain(proto, optimizes)
    for feed in feeds:
        assert_outputs(session.run(None, feed), alone.run(None, feed))
    return session


DIAMOND = parsed("""
    diamond (float[N, 8] x) => (float[N, 8] y) {
        a = Tanh(x)
        b = Binarizer(a)
        c = Neg(a)
        y = Add(b, c)
    }""")


def test_a_path_through_the_host_splits_a_partition():
    session = agreeing(DIAMOND, *({"x": floats(rows, 8)} for rows in (3, 1, 0, 40, 3)))
    assert partitions(session) == [["Tanh", "Neg"], ["Add"]]
    assert left_to_host(session) == ["Binarizer"]


def test_explain_gives_each_nodes_place(capfd):
    hosted(DIAMOND, explain=1)
    summary, *lines = capfd.readouterr().err.splitlines()
    assert summary == "lamina: took 3 of 4 nodes, in 2 partitions"
    assert sorted(line.removeprefix("lamina:   ") for line in lines) == [
        "Add 'y' runs in partition 1",
        "Neg 'c' runs in partition 0",
        "Tanh 'a' runs in partition 0",
        "ai.onnx.ml.Binarizer 'b' stays with the host: Lamina does not know this operator",
    ]


def test_nothing_is_printed_by_default(capfd):
    hosted(DIAMOND)
    assert capfd.readouterr() == ("", "")


def test_without_fallback_a_left_node_fails_the_session():
    with pytest.raises(Exception, match=r"fallback is off, but ai\.onnx\.ml\.Binarizer 'b' stays"):
        hosted(DIAMOND, fallback=0)


def test_a_small_partition_stays_with_the_host(capfd):
    session = hosted(DIAMOND, min_partition_work=20000, explain=1)
    assert not partitions(session)
    assert "Add 'y' stays with the host: its partition would have" in capfd.readouterr().err


def test_a_partition_of_four_small_nodes_is_taken():
    proto = parsed("g (float[2] x) => (float[2] y) { a = Sin(x) b = Neg(a) c = Cos(b) y = Abs(c) }")
    assert not left_to_host(hosted(proto, min_partition_work=20000))


@pytest.mark.parametrize("seed", range(30))
def test_any_mixture_of_nodes_is_partitioned_as_the_host_requires(seed):
    rng = np.random.default_rng(seed)
    names, lines = ["x", "w"], []
    for index in range(25):
        operator = rng.choice(["Add", "Max", "Tanh", "Binarizer"])
        reads = rng.choice(names[-6:], 2 if operator in ("Add", "Max") else 1)
        lines.append(f"v{index} = {operator}({', '.join(reads)})")
        names.append(f"v{index}")
    proto = parsed(f"""
        mixture (float[N, 2] x) => (float[N, 2] y) <float[1, 2] w = {{1, -2}}> {{
            {" ".join(lines)}
            y = Sum({", ".join(names)})
        }}""")
    session = agreeing(proto, {"x": floats(3, 2)}, {"x": floats(1, 2)})
    assert "Sum" in partitions(session)[-1]
    assert left_to_host(session).count("Binarizer") == " ".join(lines).count("Binarizer")


def test_what_only_the_reference_backend_runs_stays_with_the_host(capfd):
    feed = {"x": floats(64, 64).astype(np.float64)}
    nodes = [node("LayerNormalization", ["x", "g"], ["n"]), node("Cast", ["n"], ["y"], to=1)]
    proto = model(nodes, feed, constants={"g": np.ones(64)})
    assert left_to_host(agreeing(proto, feed, explain=1)) == ["LayerNormalization"]
    assert "would be slow on CpuRef" in capfd.readouterr().err
    assert not left_to_host(agreeing(proto, feed, backends="CpuRef"))
    assert partitions(agreeing(proto, feed, backends="CpuAcc")) == [["Cast"]]


@pytest.mark.parametrize(("rows", "left"), [(1, []), ("N", ["LayerNormalization"])])
def test_a_trifle_runs_on_the_reference_backend_unless_it_may_grow(rows, left):
    inputs = [declare("x", np.float64, [rows, 8])]
    proto = model(
        [node("LayerNormalization", ["x", "g"], ["y"])], inputs, constants={"g": np.ones(8)}
    )
    assert left_to_host(agreeing(proto, {"x": floats(1, 8).astype(np.float64)})) == left


def test_a_node_of_the_hosts_keeps_its_quantisation_around_it():
    proto = parsed("""
        group (float[4, 8] x) => (float[4, 8] y) <float s = {0.125}, int8 z = {3}> {
            a = QuantizeLinear(x, s, z)
            b = DequantizeLinear(a, s, z)
            c = Binarizer(b)
            d = QuantizeLinear(c, s, z)
            y = DequantizeLinear(d, s, z)
        }""")
    session = agreeing(proto, {"x": floats(4, 8)})
    assert left_to_host(session) == ["Binarizer", "DequantizeLinear", "QuantizeLinear"]


def test_weights_are_dequantised_in_their_readers_partition():
    proto = parsed("""
        late (float[4, 2] x) => (float[4, 2] y) <float s = {0.5}, int8[2, 2] q = {1, 2, 3, 4}> {
            w = DequantizeLinear(q, s)
            a = Tanh(x)
            b = Binarizer(a)
            y = MatMul(b, w)
        }""")
    session = agreeing(proto, {"x": floats(4, 2)})
    assert partitions(session) == [["Tanh"], ["DequantizeLinear", "MatMul"]]


def looping(operator):
    return parsed(f"""
        looping (float[N, 2] x, int64 turns, bool flips) => (float[N, 2] y)
                <float[2] w = {{2, 3}}, bool yes = {{1}}> {{
            bias = Sin(x)
            y = Loop(turns, yes, x) <body = body (int64 i, bool go, float[N, 2] before) =>
                    (bool again, float[N, 2] after) {{
                again = Identity(go)
                a = Mul(before, w)
                b = {operator}(a)
                after = If(flips) <
                    then_branch = one () => (float[N, 2] c) {{ c = Sub(bias, b) }},
                    else_branch = other () => (float[N, 2] d) {{ d = Add(b, bias) }}>
            }}>
        }}""")


LOOP_FEEDS = [
    {"x": floats(rows, 2), "turns": np.array(turns), "flips": np.array(flips)}
    for rows, turns, flips in [(3, 4, True), (5, 2, False), (1, 0, True)]
]


def test_a_loop_is_taken_whole():
    assert assignments(agreeing(looping("Tanh"), *LOOP_FEEDS)) == [(True, ["Sin", "Loop"])]


def test_a_loop_that_stays_with_the_host_has_its_body_partitioned():
    session = agreeing(looping("Binarizer"), *LOOP_FEEDS)
    assert left_to_host(session) == ["Binarizer", "Loop"]
    assert ["If"] in partitions(session)


def test_a_sequence_does_not_cross_a_border():
    proto = parsed("""
        pieces (float[4, 2] x) => (float[4, 2] y) {
            a = Tanh(x)
            s = SequenceConstruct(a)
            b = Binarizer(a)
            t = SequenceInsert(s, b)
            c = ConcatFromSequence<axis = 0, new_axis = 1>(t)
            y = ReduceSum<keepdims = 0>(c, axes)
        }""")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([0]), "axes"))
    session = agreeing(proto, {"x": floats(4, 2)})
    assert "SequenceConstruct" in left_to_host(session)
    assert partitions(session)[0] == ["Tanh"]


def test_a_local_function_is_taken_once_the_host_has_expanded_it():
    proto = parsed("""
        caller (float[4] x) => (float[4] y) { a = local.Square(x) y = local.Square(a) }
        <domain: "local", opset_import: ["" : 19]>
        Square (v) => (r) { r = Mul(v, v) }""")
    session = agreeing(proto, {"x": floats(4)}, fallback=0)
    assert assignments(session) == [(True, ["Mul", "Mul"])]


def test_an_input_of_unknown_rank_stays_with_the_host(capfd):
    proto = model([node("Tanh", ["x"], ["y"])], [declare("x")])
    assert not partitions(agreeing(proto, {"x": floats(3)}, explain=1))
    assert "the rank of its input 'x' is unknown" in capfd.readouterr().err


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("inputs", [["x"], ["x", "bound"], ["x", "", "bound"]])
def test_an_open_bound_clips_infinity_as_in_the_host(dtype, inputs):
    feed = {"x": np.array([-np.inf, -1, 2, np.inf], dtype)}
    proto = model([node("Clip", inputs, ["y"])], feed, constants={"bound": dtype(0)})
    assert not left_to_host(agreeing(proto, feed))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("is_constant", [True, False])
def test_a_resize_that_keeps_the_shape_copies_as_in_the_host(mode, is_constant):
    scales = {"scales": np.float32([1, 1, 1.1, 1.1])}
    inputs = [declare("x", shape=[1, 2, "H", "W"])] + [declare("scales", shape=[4])] * (
        not is_constant
    )
    resize = node("Resize", ["x", "", "scales"], ["y"], mode=mode)
    proto = model([resize], inputs, constants=scales if is_constant else {})
    images = [floats(1, 2, *size) for size in [(7, 7), (20, 20), (7, 7)]]
    feeds = [{"x": image, **({} if is_constant else scales)} for image in images]
    assert not left_to_host(agreeing(proto, *feeds))


@pytest.mark.parametrize("operator", ["AveragePool", "MaxPool", "LpPool"])
def test_a_dilated_pool_with_automatic_padding_stays_with_the_host(operator):
    feed = {"x": floats(1, 1, 9)}
    pool = node(operator, ["x"], ["y"], kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER")
    assert left_to_host(agreeing(model([pool], feed, opset=19), feed)) == [operator]
