"""The provider's runs, weights, threads and errors."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from hosted import hosted, left_to_host, partitions
from onnx_models import assert_outputs, declare, floats, free_model, ints, model, node
from test_provider_partitions import agreeing, parsed

import lamina


def dense(weights, rows="rows"):
    inputs = [declare("x", shape=[rows, len(weights)])]
    return model([node("MatMul", ["x", "w"], ["y"])], inputs, constants={"w": weights})


def test_runs_may_overlap():
    weights = floats(96, 96) / 10
    session = hosted(dense(weights), threads=2)
    assert not left_to_host(session)

    def serve(caller):
        for rows in range(1, 60):
            x = floats(rows * 3, 96, seed=caller)
            assert_outputs(session.run(None, {"x": x}), [x @ weights])

    with ThreadPoolExecutor(4) as callers:
        list(callers.map(serve, range(4)))


def test_partitions_share_their_threads():
    layers = " ".join(f"a{i} = MatMul(v{i}, v0) v{i + 1} = Binarizer(a{i})" for i in range(4))
    session = hosted(
        parsed(f"g (float[256, 256] v0) => (float[256, 256] v4) {{ {layers} }}"), threads=2
    )
    assert len(partitions(session)) == 4
    before = set(os.listdir("/proc/self/task"))
    session.run(None, {"v0": floats(256, 256)})
    workers = min(2, len(os.sched_getaffinity(0))) - 1
    assert len(set(os.listdir("/proc/self/task")) - before) == workers


def test_an_output_may_have_a_size_that_depends_on_the_data():
    feed = {"x": np.float32([0, 3, 0, 5])}
    proto = free_model([node("NonZero", ["x"], ["y"])], feed, {})
    assert not left_to_host(agreeing(proto, feed, {"x": np.zeros(4, np.float32)}))


def test_an_output_may_be_bound_to_an_inputs_buffer():
    x = floats(64, 64)
    session = hosted(model([node("Transpose", ["x"], ["y"])], {"x": x}))
    assert not left_to_host(session)
    buffer = x.copy()
    binding = session.io_binding()
    for bind, name in [(binding.bind_input, "x"), (binding.bind_output, "y")]:
        bind(name, "cpu", 0, np.float32, x.shape, buffer.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(buffer, x.T)


def test_an_initializer_that_is_also_an_input_may_be_replaced_in_any_run():
    weights, x = floats(80, 80), floats(2, 80)
    proto = dense(weights)
    proto.graph.input.append(declare("w", shape=weights.shape))
    session = agreeing(proto, *[{"x": x}, {"x": x}, {"x": x, "w": -weights}] * 2)
    assert not left_to_host(session)
    for _ in range(2):
        assert_outputs(session.run(None, {"x": x, "w": weights}), [x @ weights])
        weights[-1, -1] += 1


def branching(weights, other="Neg"):
    """Its weights are wanted only when a run takes the branch."""
    proto = parsed(
        """
        g (float[1, 1536] x, bool far) => (float[1, 1536] y) {
            y = If(far) <then_branch = one () => (float[1, 1536] a) { a = MatMul(x, w) },
                         else_branch = other () => (float[1, 1536] b) { b = OTHER(x) }>
        }""".replace("OTHER", other)
    )
    proto.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return proto


def open_files():
    return {os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd")}


@pytest.mark.parametrize("place", ["memory", "file", "external data"])
def test_weights_outlast_the_hosts_and_stay_in_a_large_file(tmp_path, place):
    weights, x = floats(1536, 1536) / 40, floats(1, 1536)
    path = tmp_path / "model.onnx"
    onnx.save(branching(weights), path, save_as_external_data=place == "external data")
    session = hosted(path.read_bytes() if place == "memory" else path)
    assert not left_to_host(session)
    assert any(name.startswith(str(tmp_path)) for name in open_files()) == (place != "memory")
    assert_outputs(session.run(None, {"x": x, "far": np.array(True)}), [x @ weights])


def test_a_branch_that_stays_with_the_host_may_read_outer_weights(tmp_path):
    weights, x = floats(1536, 1536) / 40, floats(1, 1536)
    feeds = [{"x": x, "far": np.array(far)} for far in (True, False)]
    proto = branching(weights, "Binarizer")
    assert partitions(agreeing(proto, *feeds)) == [["MatMul"]]
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True)
    agreeing(tmp_path / "model.onnx", *feeds)


def test_weights_that_the_hosts_caller_replaced_do_not_come_from_the_file(tmp_path):
    weights, x = floats(1536, 1536) / 40, floats(1, 1536)
    onnx.save(branching(weights), tmp_path / "model.onnx", save_as_external_data=True)
    weights[-1, -1] += 1
    session = hosted(tmp_path / "model.onnx", replaced={"w": weights})
    assert not left_to_host(session)
    assert_outputs(session.run(None, {"x": x, "far": np.array(True)}), [x @ weights])


def test_a_failed_run_is_the_hosts_error_and_the_session_goes_on():
    feed = {"x": floats(4), "at": ints(1)}
    session = hosted(model([node("Gather", ["x", "at"], ["y"])], feed))
    assert not left_to_host(session)
    with pytest.raises(Exception, match=r"layer 'y'.*index 9"):
        session.run(None, {**feed, "at": ints(9)})
    assert_outputs(session.run(None, feed), [feed["x"][1:2]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": "many"}, "option 'threads': found 'many'"),
        ({"backends": "Abacus"}, "option 'backends': found 'Abacus'"),
        ({"thread": 1}, "option 'thread': it is unknown"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(Exception, match=message):
        hosted(dense(floats(4, 4)), **options)


def test_a_backends_option_arrives():
    with pytest.raises(Exception, match="InstructionSet is 'Abacus'"):
        hosted(dense(floats(4, 4)), **{"CpuAcc.InstructionSet": "Abacus"})


def test_an_old_host_gets_a_message():
    messages = []

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int32, ctypes.c_char_p)
    def create_status(_code, message):
        messages.append(message.decode())
        return 1

    table = (ctypes.c_void_p * 1)(ctypes.cast(create_status, ctypes.c_void_p))
    release = ctypes.create_string_buffer(b"1.22.0")
    functions = [
        ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_uint32)(
            lambda version: ctypes.addressof(table) if version <= 22 else None
        ),
        ctypes.CFUNCTYPE(ctypes.c_void_p)(lambda: ctypes.addressof(release)),
    ]
    base = (ctypes.c_void_p * 2)(*(ctypes.cast(each, ctypes.c_void_p) for each in functions))
    create = ctypes.CDLL(lamina.onnxruntime_provider_path()).CreateEpFactories
    assert create(b"Lamina", base, None, None, ctypes.c_size_t(0), None) == 1
    assert messages == ["Lamina needs ONNX Runtime 1.28 or later, but this is 1.22.0"]
