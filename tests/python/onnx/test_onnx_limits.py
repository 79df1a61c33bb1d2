"""Small ONNX files that ask for a lot."""

import re
import sys

import numpy as np
import onnx
import pytest
from memory_cap import capped, capped_error
from onnx import helper
from onnx_models import declare, floats, graph, ints, load, model, node

import lamina

F32 = np.float32
GIB_OF_FLOATS = 1 << 28
ONE = {"x": np.ones(1, F32)}
TRUE = {"c": np.array(True)}


def expanded(count, elements):
    """So many outputs, each `x` repeated."""
    nodes = [node("Expand", ["x", "shape"], [f"y{i}"], name=f"wide{i}") for i in range(count)]
    return model(nodes, ONE, [f"y{i}" for i in range(count)], {"shape": ints(elements)})


def alive_together(count, elements):
    """So many intermediate tensors, each of which is read again when all exist."""
    # They differ, or they would be merged into one.
    nodes = [node("LeakyRelu", ["x"], [f"x{i}"], alpha=float(i)) for i in range(count)]
    nodes += [node("Expand", [f"x{i}", "shape"], [f"t{i}"], name=f"wide{i}") for i in range(count)]
    nodes += [node("ReduceMax", [f"t{i}"], [f"m{i}"]) for i in range(count)]
    nodes += [node("Concat", [f"m{i}" for i in range(count)], ["maxima"], axis=0)]
    nodes += [node("ArgMax", ["maxima"], ["index"])]
    nodes += [node("Gather", [f"t{i}", "index"], [f"g{i}"]) for i in range(count)]
    nodes += [node("Concat", [f"g{i}" for i in range(count)], ["y"], axis=0)]
    return model(nodes, ONE, constants={"shape": ints(elements)})


def test_branches_that_a_file_interleaves_run_one_after_another():
    names = range(6)
    nodes = [node("LeakyRelu", ["x"], [f"t{i}"], alpha=-float(i)) for i in names]
    nodes += [node("ReduceMax", [f"t{i}"], [f"m{i}"]) for i in names]
    nodes += [node("Concat", [f"m{i}" for i in names], ["y"], axis=0)]
    x = np.full(1 << 20, -1, np.float32)
    session = load(model(nodes, {"x": x}))
    np.testing.assert_array_equal(session.run(x)[0], names)
    assert session.explain().arena_bytes < 2 * x.nbytes


def splat(elements):
    nodes = [
        node("ConstantOfShape", ["shape"], ["t"], name="splat"),
        node("Add", ["x", "t"], ["y"]),
    ]
    return model(nodes, ONE, constants={"shape": ints(elements)})


def claimed(elements):
    proto = model([node("Add", ["x", "w"], ["y"])], ONE, constants={"w": floats(1)})
    proto.graph.initializer[0].dims[0] = elements
    return proto


def of_constant(operator, shape, operands=1, **attributes):
    """An operator on a constant, which grows from one element in steps small enough to fold."""
    nodes, constants = [], {"t0": np.ones([1] * len(shape), F32)}
    size, step = [1] * len(shape), 0
    for axis, extent in enumerate(shape):
        while size[axis] < extent:
            nodes.append(node("Concat", [f"t{step}"] * 2, [f"t{step + 1}"], axis=axis))
            size[axis], step = size[axis] * 2, step + 1
    nodes.append(node(operator, [f"t{step}"] * operands, ["z"], name="costly", **attributes))
    return model([*nodes, node("Add", ["x", "z"], ["y"])], ONE, constants=constants)


def functions_that_double(levels):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]
    bodies = [
        [node(f"f{i + 1}", [a], [b], domain="local") for a, b in ("xt", "ty")]
        for i in range(levels)
    ]
    functions = [
        helper.make_function("local", f"f{i}", ["x"], ["y"], body, opsets)
        for i, body in enumerate([*bodies, [node("Neg", ["x"], ["y"])]])
    ]
    return model([node("f0", ["x"], ["y"], domain="local")], ONE, functions=functions)


def choice(name, taken):
    other = graph([node("Neg", ["x"], [f"{name}_else"])], [], [f"{name}_else"])
    return node("If", ["c"], [name], then_branch=taken, else_branch=other)


def nested(depth):
    inner = node("Abs", ["x"], ["y0"])
    for level in range(depth):
        inner = choice(f"y{level + 1}", graph([inner], [], [f"y{level}"]))
    return model([inner], ONE | TRUE, [f"y{depth}"])


def stages(count, elements=1):
    """Each stage hands on a tensor, whose shape waits for a value of the stage before."""
    nodes = []
    for i in range(count):
        nodes += [
            node("ReduceMax", [f"t{i}" if i else "x"], [f"m{i}"]),
            node("Cast", [f"m{i}"], [f"n{i}"], to=onnx.TensorProto.INT64),
            node("Mul", [f"n{i}", "size"], [f"s{i}"]),
            node("Expand", [f"t{i}" if i else "x", f"s{i}"], [f"e{i}"]),
            node("Abs", [f"e{i}"], [f"t{i + 1}"]),
        ]
    return model(nodes, ONE, [f"t{count}"], {"size": ints(elements)})


def stacking(elements):
    """A loop that stacks `elements` values in each of its 100 turns."""
    body = graph(
        [node("Identity", ["go"], ["again"]), node("Expand", ["x", "shape"], ["item"])],
        [declare("turn", np.int64, []), declare("go", bool, [])],
        ["again", "item"],
    )
    constants = {"turns": np.int64(100), "shape": ints(elements)}
    return model([node("Loop", ["turns", ""], ["y"], body=body)], ONE, constants=constants)


WHOLE_WINDOW = {"kernel_shape": [1024, 1024], "auto_pad": "SAME_UPPER"}
PAST_THE_DEFAULTS = {
    "claimed": (lambda: claimed(1 << 40), "tensor_bytes", "tensor 'w'.* 4398046511104 bytes"),
    "splat": (lambda: splat(1 << 40), "tensor_bytes", "layer 'splat'.* 4398046511104 bytes"),
    "outputs": (
        lambda: expanded(17, GIB_OF_FLOATS),
        "memory_bytes",
        "18253611008 bytes for 'y0' and any other outputs",
    ),
    "arena": (lambda: alive_together(17, GIB_OF_FLOATS), "memory_bytes", "layer 'wide15'"),
    "product": (lambda: of_constant("MatMul", [4096, 4096], 2), "folding_work", "layer 'costly'"),
    "window": (
        lambda: of_constant("MaxPool", [1, 1, 1024, 1024], **WHOLE_WINDOW),
        "folding_work",
        "layer 'costly'",
    ),
    "neighbours": (
        lambda: of_constant("LRN", [1, 1 << 18, 1, 1], size=1 << 18),
        "folding_work",
        "layer 'costly'",
    ),
}


@pytest.mark.parametrize("case", PAST_THE_DEFAULTS)
def test_past_a_limit_the_refusal_needs_no_memory(case, tmp_path):
    make, limit, finding = PAST_THE_DEFAULTS[case]
    onnx.save(make(), tmp_path / "m.onnx")
    default = getattr(lamina.Limits(), limit)
    message = capped_error("bench", tmp_path / "m.onnx")
    assert re.search(
        f"{finding}.*; the limit is {default} .*Limits.{limit}.*--limit {limit}=", message
    )


@pytest.mark.parametrize(
    ("proto", "limit", "too_small", "enough"),
    [
        (expanded(1, 1000), "tensor_bytes", 3999, 4000),
        (expanded(4, 1000), "memory_bytes", 15_999, 17_000),
        (alive_together(4, 100_000), "memory_bytes", 1_599_999, 1_700_000),
        (stages(8, 100_000), "memory_bytes", 3_000_000, 4_000_000),
        (stacking(1000), "tensor_bytes", 399_999, 400_000),
        (stacking(1000), "memory_bytes", 799_999, 1_300_000),
        (of_constant("MatMul", [64, 64], 2), "folding_work", 64**3, 2 * 64**3),
        (functions_that_double(7), "layers", 127, 400),
        (nested(5), "subgraph_depth", 4, 5),
        # A model that stops 20 times holds each of its layers once.
        (stages(20), "layers", 90, 400),
    ],
    ids=lambda value: "" if isinstance(value, onnx.ModelProto) else None,
)
def test_a_limit_can_be_lowered_and_raised(proto, limit, too_small, enough):
    feeds = {port.name: (ONE | TRUE)[port.name] for port in proto.graph.input}
    with pytest.raises(lamina.LimitExceeded, match=f"the limit is {too_small} .*Limits.{limit}"):
        load(proto, limits=lamina.Limits(**{limit: too_small})).run(feeds)
    load(proto, limits=lamina.Limits(**{limit: enough})).run(feeds)


def test_layers_that_operators_expand_to_count_across_branches():
    def branch(i):
        return graph([node("Sum", ["x"] * 50, [f"sum{i}"])], [], [f"sum{i}"])

    def branches(count):
        names = [f"y{i}" for i in range(count)]
        return model([choice(name, branch(name)) for name in names], ONE | TRUE, names)

    limits = lamina.Limits(layers=300)
    assert load(branches(1), limits=limits).run(ONE | TRUE)[0] == 50
    with pytest.raises(lamina.LimitExceeded, match=r"Limits\.layers"):
        load(branches(10), limits=limits).run(ONE | TRUE)


@pytest.mark.parametrize("part", ["name", "attribute", "tensor"])
def test_a_long_part_cannot_be_copied_without_bound(part):
    proto = functions_that_double(7)
    lamina.Model(proto.SerializeToString(), limits=lamina.Limits(layers=5000))
    if part == "name":
        proto.graph.node[0].name = "n" * 100_000
    else:
        values = [1] * 10_000
        if part == "tensor":
            values = onnx.numpy_helper.from_array(np.array(values, np.int8))
        proto.functions[-1].node[0].attribute.append(helper.make_attribute("a", values))
    with pytest.raises(lamina.LimitExceeded, match=r"Limits\.layers"):
        load(proto, limits=lamina.Limits(layers=5000))


@pytest.mark.parametrize("backend", ["CpuAcc", "CpuRef"])
def test_packed_weights_count(backend):
    feed = {"x": floats(1, 500)}
    proto = model(
        [node("MatMul", ["x", "w"], ["y"], name="dense")], feed, constants={"w": floats(500, 500)}
    )
    with pytest.raises(lamina.LimitExceeded, match=r"layer 'dense'.*Limits\.memory_bytes"):
        load(proto, backends=[backend, "CpuRef"], limits=lamina.Limits(memory_bytes=1_500_000))
    load(proto, backends=backend, limits=lamina.Limits(memory_bytes=4_100_000)).run(feed)


def test_work_that_is_repeated_on_demand_counts():
    """The negated weights are not kept, so each slice has them computed again."""

    def sliced(count):
        nodes = [node("Gather", ["negated", f"i{i}"], [f"y{i}"]) for i in range(count)]
        constants = {"w": floats(10_000)} | {f"i{i}": ints(i) for i in range(count)}
        return model(
            [node("Neg", ["w"], ["negated"]), *nodes],
            {},
            [f"y{i}" for i in range(count)],
            constants,
        )

    limits = lamina.Limits(folding_work=100_000)
    assert load(sliced(1), limits=limits).run([])[0] == -floats(10_000)[0]
    with pytest.raises(lamina.LimitExceeded, match=r"Limits\.folding_work"):
        load(sliced(20), limits=limits)


def test_one_range_of_external_data_counts_each_time_it_is_named(tmp_path):
    (tmp_path / "w.bin").write_bytes(bytes(40_000))
    names = [f"w{i}" for i in range(30)]
    proto = model(
        [node("Sum", ["x", *names], ["y"])], ONE, constants=dict.fromkeys(names, floats(10_000))
    )
    for tensor in proto.graph.initializer:
        onnx.external_data_helper.set_external_data(tensor, "w.bin")
        tensor.ClearField("raw_data")
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(lamina.LimitExceeded, match=r"tensor 'w25'.*Limits\.memory_bytes"):
        lamina.load(tmp_path / "m.onnx", limits=lamina.Limits(memory_bytes=1_000_000))


def test_a_session_outlives_a_refusal_and_kept_outputs_do_not_count():
    inputs = [declare("x", F32, [1]), declare("shape", np.int64, [1])]
    session = load(
        model([node("Expand", ["x", "shape"], ["y"])], inputs),
        limits=lamina.Limits(memory_bytes=100_000),
    )
    with pytest.raises(lamina.LimitExceeded):
        session.run([ONE["x"], ints(30_000)])
    kept = [session.run([ONE["x"], ints(20_000 + i)])[0] for i in range(40)]
    assert [int(output.sum()) for output in kept] == list(range(20_000, 20_040))


def test_within_the_limits_but_past_the_cap_is_an_error_that_python_survives(tmp_path):
    inputs = [declare("x", F32, [1]), declare("shape", np.int64, [1])]
    nodes = [node("Expand", ["x", "shape"], ["t"]), node("ReduceSum", ["t"], ["y"])]
    onnx.save(model(nodes, inputs), tmp_path / "m.onnx")
    script = f"""
import sys, lamina
session = lamina.load(sys.argv[1], threads=1)
try:
    session.run([[1.0], [{3 * GIB_OF_FLOATS}]])
except lamina.Error as error:
    print(type(error).__name__, isinstance(error, MemoryError), session.run([[1.0], [5]])[0])
"""
    result = capped(sys.executable, "-c", script, tmp_path / "m.onnx")
    assert (result.stdout, result.stderr) == ("OutOfMemory True [5.]\n", "")


def test_old_plans_give_way_to_a_new_one():
    # Each length gets its own slice of the table, which the plan keeps.
    nodes = [
        node("Shape", ["x"], ["end"], end=1),
        node("Slice", ["table", "zero", "end", "zero"], ["rows"]),
        node("Add", ["x", "rows"], ["y"]),
    ]
    table = floats(300, 1024)
    constants = {"table": table, "zero": ints(0)}
    proto = model(nodes, [declare("x", shape=["n", 1024])], constants=constants)
    session = load(proto, limits=lamina.Limits(memory_bytes=6 << 20))
    for length in range(280, 290):
        (y,) = session.run([np.ones((length, 1024), np.float32)])
        np.testing.assert_array_equal(y, table[:length] + 1)


def test_too_much_folding_is_refused_before_any_is_done():
    # The first layer would fail if it were computed, and the last passes the limit.
    nodes = [
        node("Gather", ["w", "outside"], ["row"]),
        node("Add", ["row", "w"], ["sum"]),
        node("MatMul", ["sum", "w"], ["product"], name="last"),
        node("Add", ["x", "product"], ["y"]),
    ]
    constants = {"w": floats(64, 64), "outside": ints(64)}
    proto = model(nodes, {"x": floats(1)}, constants=constants)
    with pytest.raises(lamina.LimitExceeded, match=r"'last'.*folding_work"):
        load(proto, limits=lamina.Limits(folding_work=64**3))
