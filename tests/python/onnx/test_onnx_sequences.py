"""Sequences and optionals within a model, against ONNX Runtime."""

import numpy as np
import onnx.parser
import pytest
from onnx_models import assert_matches, floats, ints, layer_types, load

import lamina

X = floats(5, 4, 3)


def parsed(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> g {text}')


def at(*positions):
    return [{"x": X, "i": np.array(position, np.int64)} for position in positions]


@pytest.mark.parametrize(
    "split",
    [
        "SplitToSequence(x)",
        "SplitToSequence<axis = 1, keepdims = 0>(x)",
        "SplitToSequence<axis = -1, keepdims = 0>(x)",
        "SplitToSequence(x, two)",
        "SplitToSequence<axis = 1, keepdims = 0>(x, sizes)",
    ],
)
@pytest.mark.parametrize("shape", ["5, 4, 3", "a, b, c"])
def test_pieces_of_a_split(split, shape):
    source = parsed(f"""(float[{shape}] x, int64 i) => (a, b, c, n, whole)
        <int64 two = {{2}}, int32[3] sizes = {{1, 0, 3}}, int64 last = {{-1}}> {{
        s = {split}
        a = SequenceAt(s, i)
        b = SequenceAt(s, two)
        c = SequenceAt(s, last)
        n = SequenceLength(s)
        whole = ConcatFromSequence<axis = {int("axis" in split)}>(s)
    }}""")
    assert_matches(source, *at(0, 1, -2))


def test_constant_positions_leave_nothing_to_the_run():
    source = parsed("""(float[n, 4, 3] x) => (y) <int64 zero = {0}, int64 one = {1}> {
        s = SplitToSequence<axis = 1, keepdims = 0>(x)
        a = SequenceAt(s, zero)
        b = SequenceAt(s, one)
        none = SequenceEmpty()
        first = SequenceInsert(none, a)
        second = SequenceInsert(first, b, zero)
        third = SequenceInsert(second, a)
        fewer = SequenceErase(third, one)
        y = ConcatFromSequence<axis = -1, new_axis = 1>(fewer)
    }""")
    session = assert_matches(source, {"x": X}, {"x": X[:2]})
    assert not [kind for kind in layer_types(session) if "Sequence" in kind]


def test_changing_a_sequence_leaves_the_original():
    source = parsed("""(float[5, 4, 3] x, int64 i) => (a, b, c, d, e) {
        s = SplitToSequence<keepdims = 0>(x)
        total = ReduceSum<keepdims = 0>(x, axes)
        axes = Constant<value_ints = [0]>()
        less = Neg(total)
        s1 = SequenceInsert(s, total, i)
        s2 = SequenceInsert(s, less)
        s3 = SequenceErase(s2, i)
        s4 = SequenceErase(s)
        s5 = SequenceInsert(s4, total)
        a = ConcatFromSequence<axis = 0>(s1)
        b = ConcatFromSequence<axis = 1>(s2)
        c = ConcatFromSequence<axis = 2, new_axis = 1>(s3)
        d = ConcatFromSequence<axis = 0, new_axis = 1>(s5)
        e = ConcatFromSequence<axis = -1>(s)
    }""")
    assert_matches(source, *at(0, 2, 5, -1, -5))


GROWING = """(float[5, 4, 3] x, int64 i) => (y, n) <int64[1] zero = {0}, int64 five = {5}> {
    none = SequenceEmpty()
    all = Loop(i, "", none) <body = b (int64 turn, bool go, seq(float) s)
            => (bool on, seq(float) t) {
        on = Identity(go)
        count = Mod(turn, five)
        end = Unsqueeze(count, zero)
        rows = Slice(x, zero, end)
        t = SequenceInsert(s, rows)
    }>
    y = ConcatFromSequence<axis = 0>(all)
    n = SequenceLength(all)
}"""


def test_a_loop_collects_items_of_different_shapes():
    assert_matches(parsed(GROWING), *at(7, 2, 40, 1))


def test_a_long_sequence_takes_memory_in_proportion_to_its_items():
    limits = lamina.Limits(memory_bytes=32 << 20)
    y, length = load(parsed(GROWING), limits=limits).run(*at(20000))
    assert (y.shape, length) == ((40000, 4, 3), 20000)
    session = load(parsed(GROWING), limits=lamina.Limits(memory_bytes=1 << 20))
    with pytest.raises(lamina.LimitExceeded, match="memory_bytes"):
        session.run(*at(10**9))
    assert session.run(*at(3))[1] == 3


def test_branches_take_and_give_sequences():
    source = parsed("""(float[5, 4, 3] x, int64 i) => (y) <int64 zero = {0}> {
        s = SplitToSequence(x)
        is_positive = Greater(i, zero)
        t = If(is_positive) <
            then_branch = a () => (seq(float) fewer) { fewer = SequenceErase(s, i) },
            else_branch = b () => (seq(float) other) { other = SequenceConstruct(x, x) }>
        y = ConcatFromSequence<axis = 0>(t)
    }""")
    assert_matches(source, *at(2, 0, 4))


def test_a_map_takes_sequences_and_tensors():
    source = parsed("""(float[5, 4, 3] x, int64 i) => (y, z) <float[3] w = {1, 2, 3}> {
        s = SplitToSequence(x, i)
        k = Cast<to = 1>(i)
        sums, shapes = SequenceMap(s, s, k) <body = b (float[] p, float[] q, float[] r)
                => (float[] sum, int64[] shape) {
            product = Mul(p, q)
            sum = Sum(product, r, w)
            shape = Shape(p)
        }>
        y = ConcatFromSequence<axis = 0>(sums)
        z = ConcatFromSequence<axis = 0, new_axis = 1>(shapes)
    }""")
    assert_matches(source, *at(2, 5, 1))


@pytest.mark.parametrize(
    ("kind", "wrap", "unwrap"),
    [
        ("float[5, 4, 3]", "Identity(x)", "Neg(inner)"),
        ("seq(float[1, 4, 3])", "SplitToSequence(x)", "ConcatFromSequence<axis = 1>(inner)"),
    ],
)
def test_a_branch_gives_an_optional(kind, wrap, unwrap):
    source = parsed(f"""(float[5, 4, 3] x, int64 i) => (y, has) <int64 zero = {{0}}> {{
        is_positive = Greater(i, zero)
        maybe = If(is_positive) <
            then_branch = a () => (optional({kind}) some) {{ v = {wrap} some = Optional(v) }},
            else_branch = b () => (optional({kind}) none) {{ none = Optional<type = {kind}>() }}>
        has = OptionalHasElement(maybe)
        y = If(has) <
            then_branch = c () => (float[] p) {{ inner = OptionalGetElement(maybe) p = {unwrap} }},
            else_branch = d () => (float[] q) {{ q = Abs(x) }}>
    }}""")
    assert_matches(source, *at(1, 0, 1))


def test_a_loop_fills_an_optional():
    source = parsed("""(float[5, 4, 3] x, int64 i) => (y) {
        none = Optional<type = float[5, 4, 3]>()
        last = Loop(i, "", none) <body = b (int64 turn, bool go, optional(float[5, 4, 3]) before)
                => (bool on, optional(float[5, 4, 3]) after) {
            on = Identity(go)
            has = OptionalHasElement(before)
            sum = If(has) <
                then_branch = c () => (float[] p) { v = OptionalGetElement(before) p = Add(v, x) },
                else_branch = d () => (float[] q) { q = Neg(x) }>
            after = Optional(sum)
        }>
        y = OptionalGetElement(last)
    }""")
    assert_matches(source, *at(1, 4))
    with pytest.raises(lamina.RunError, match="OptionalGetElement"):
        load(source).run(*at(0))


@pytest.mark.parametrize(
    ("nodes", "position", "error", "message"),
    [
        ("y = SequenceAt(s, i)", 5, lamina.RunError, "position 5 is out of range for 5"),
        ("t = SequenceErase(s, i) y = SequenceLength(t)", -6, lamina.RunError, "position -6"),
        ("t = SplitToSequence(x, i) y = SequenceAt(t, i)", 0, lamina.InvalidModel, "size is 0"),
        (
            "t = SequenceInsert(s, x) y = ConcatFromSequence<axis = 1>(t)",
            0,
            lamina.RunError,
            "do not join",
        ),
        ("t = SequenceEmpty() y = ConcatFromSequence<axis = 0>(t)", 0, lamina.RunError, "empty"),
        ("y = SequenceAt(s)", 0, lamina.InvalidModel, "position.* is missing"),
        ("y = SequenceAt(x, i)", 0, lamina.UnsupportedModel, "input 0 is a tensor"),
        ("y = Relu(s)", 0, lamina.UnsupportedModel, "input 's' is a sequence"),
        ("y = Identity(s)", 0, lamina.UnsupportedModel, "its value is a sequence"),
    ],
)
def test_misuse_is_reported(nodes, position, error, message):
    source = parsed(f"(float[5, 4, 3] x, int64 i) => (y) {{ s = SplitToSequence(x) {nodes} }}")
    with pytest.raises(error, match=message):
        load(source).run(*at(position))


def test_sizes_may_come_from_the_run():
    source = parsed("""(float[5, 4, 3] x, int64[n] sizes) => (y) <int64 one = {1}> {
        s = SplitToSequence(x, sizes)
        y = SequenceAt(s, one)
    }""")
    session = assert_matches(source, *({"x": X, "sizes": s} for s in (ints(1, 4), ints(2, 2, 1))))
    with pytest.raises(lamina.Error, match="add up to 4"):
        session.run([X, ints(2, 2)])
