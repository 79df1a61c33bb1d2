"""Runs through the C API, against ONNX Runtime, LiteRT and hand calculations."""

import gc
import threading

import ml_dtypes
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from c_client import (
    DIGITS,
    NULL,
    address,
    buffer,
    call,
    describe,
    extents,
    fails,
    ffi,
    get,
    items,
    lib,
    load,
    names,
    options,
    quantization,
    run,
    run_raw,
    session_of,
    shape,
    tensor,
    text,
    values,
)
from corpus_folders import arrays, assert_within_tolerance, description, folders, model_path
from onnx_models import assert_outputs, declare, floats, graph, ints, model, node, oracle
from test_onnx_generation import ATTENTIONS, DEPTH, HEADS, PAST, decoder, feed
from test_tflite_signatures import COUNTER, X, in_litert
from tflite_oracle import REFERENCE

from tools.tflite_builder import Graph, Op, Scales, fed, result, serialize

FREE = [declare("x", shape=["rows", 3])]
NEGATE = model([node("Neg", ["x"], ["y"])], FREE)
FIND = model([node("NonZero", ["x"], ["y"]), node("Neg", ["x"], ["z"])], FREE, ["y", "z"])
TYPES = "float32 float16 bfloat16 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool"


def test_a_quantised_model_is_described_and_run_as_litert_does():
    engine = Interpreter(DIGITS, experimental_op_resolver_type=REFERENCE)
    engine.allocate_tensors()
    (given,), (taken,) = engine.get_input_details(), engine.get_output_details()
    described = describe(load(DIGITS))
    assert (described.input_count, described.output_count) == (1, 1)
    for port, theirs in [(described.inputs[0], given), (described.outputs[0], taken)]:
        step = port.info.quantization
        assert (text(port.name), port.info.type) == (theirs["name"], lib.LAMINA_INT8)
        assert extents(port.info.shape) == theirs["shape"].tolist()
        assert (step.count, step.scales[0], step.zero_points[0]) == (1, *theirs["quantization"])

    image = np.random.default_rng(0).integers(-128, 128, given["shape"], np.int8)
    engine.set_tensor(given["index"], image)
    engine.invoke()
    session = session_of(DIGITS)
    (output,) = run_raw(session, [image])
    np.testing.assert_allclose(values(output), engine.get_tensor(taken["index"]), atol=1)
    assert output.info.quantization.scales[0] == taken["quantization"][0]
    with fails("INVALID_ARGUMENT", "input 0 ('image') has scale 0.5, zero point 0, but"):
        run(session, [tensor(image, quantization=quantization([0.5]))])


def test_scales_along_an_axis_are_shown_and_checked():
    codes = np.int8([[3, 3], [-1, 7]])
    x = fed(codes, Scales([0.5, 2.0], [1, -1], 1))
    data = serialize(Graph([Op("DEQUANTIZE", [x], [result(np.float32, shape=(2, 2))])]))
    step = describe(load(data)).inputs[0].info.quantization
    assert (items(step.scales, step.count), items(step.zero_points, 2)) == ([0.5, 2], [1, -1])
    assert step.axis == 1
    session = session_of(data)
    assert run(session, [tensor(codes, quantization=step)])[0].tolist() == [[1, 8], [-1, 16]]
    with fails("INVALID_ARGUMENT", "but the model takes 2 scales"):
        run(session, [tensor(codes, quantization=quantization([0.5, 2], axis=1))])


@pytest.mark.parametrize("name", TYPES.split())
def test_every_type_has_its_number_and_its_name(name):
    x = np.array([[0, 1, 1]]).astype(getattr(ml_dtypes, name, name))
    session = session_of(model([node("Transpose", ["x"], ["y"])], {"x": x}))
    np.testing.assert_array_equal(run(session, [x])[0], x.T, strict=True)
    assert get("tensor_bytes", [tensor(x)["info"]]) == x.nbytes


def test_conversion_rounds_and_clamps():
    reals, codes, back = np.float32([-1, 0.2, 0.3, 99]), np.zeros(4, np.int8), np.zeros(4)
    step = quantization([0.5], [3])
    call("tensor_convert", [tensor(reals)], lib.LAMINA_INT8, [step], [buffer(codes)])
    assert codes.tolist() == [1, 3, 4, 127]
    given = [tensor(codes, quantization=step)]
    call("tensor_convert", given, lib.LAMINA_FLOAT64, NULL, [buffer(back)])
    assert back.tolist() == [-1, 0, 0.5, 62]
    with fails("INVALID_ARGUMENT", "takes 32 bytes, but the buffer has 24"):
        call("tensor_convert", given, lib.LAMINA_FLOAT64, NULL, [buffer(back[:3])])
    with fails("INVALID_ARGUMENT", "a float64 tensor cannot be quantised"):
        call("tensor_convert", given, lib.LAMINA_FLOAT64, [step], [buffer(back)])


def test_free_axes_have_names_and_a_usual_shape():
    port = describe(load(NEGATE)).inputs[0]
    assert (extents(port.info.shape), extents(port.usual_shape)) == ([-1, 3], [1, 3])
    assert [text(name) for name in port.axis_names] == ["rows"] + [""] * 7
    unranked = describe(load(model([node("Neg", ["x"], ["y"])], [declare("x")])))
    assert unranked.inputs[0].info.shape.rank == lib.LAMINA_UNKNOWN


@pytest.mark.parametrize("buffers", ["none", "both", "one"])
def test_shapes_may_change_and_depend_on_the_data(buffers):
    session = session_of(FIND)
    room = [np.full(60, -7), np.zeros(30, np.float32)]
    into = {"none": None, "both": room, "one": [room[0], None]}[buffers]
    for rows in (2, 9, 1, 0, 5):
        x = np.maximum(floats(rows, 3), 0)
        expected = oracle(FIND, {"x": x})
        room[0][:] = -7
        outputs = run_raw(session, [x], 2, into)
        assert_outputs([values(output) for output in outputs], expected)
        if into:
            assert (room[0][expected[0].size :] == -7).all()
            assert outputs[0].data == address(room[0]) or rows == 0
            assert (outputs[1].data == address(room[1])) == (buffers == "both" and rows > 0)


def test_outputs_need_not_be_described():
    x, y = floats(2, 3), np.zeros((2, 3), np.float32)
    call("session_run_into", session_of(NEGATE), [tensor(x)], 1, [buffer(y)], NULL, 1)
    assert (y == -x).all()


def test_a_bad_buffer_is_named():
    session, x = session_of(FIND), np.ones((2, 3), np.float32)
    room = np.zeros(100)
    for into, message in [
        ([room[:11], None], "('y') is int64 [2, 6] and takes 96 bytes, but its buffer has 88"),
        ([room.view(np.uint8)[4:], None], "but its buffer is misaligned"),
        ([None, x], "the buffer for output 1 ('z') overlaps"),
        ([room[:50], room[49:]], "overlaps an input or another output"),
    ]:
        with fails("INVALID_ARGUMENT", message):
            run(session, [x], 2, into)
    with fails("INVALID_ARGUMENT", "buffers[1]: data is null"):
        call("session_run_into", session, [tensor(x)], 1, [[NULL, 0], [NULL, 8]], NULL, 2)
    assert run(session, [x], 2, [room[:12], room[12:]])[0].shape == (2, 6)


def test_results_can_be_fed_back_even_after_a_failed_run():
    nodes = [node("Gather", ["b", "order"], ["y"]), node("Add", ["a", "b"], ["z"])]
    pair = {"a": ints(0, 1), "b": ints(1, 1), "order": ints(0, 1)}
    session = session_of(model(nodes, pair, ["y", "z"]))
    tensors = ffi.new("lamina_tensor[]", [tensor(x) for x in pair.values()])
    for _ in range(10):
        pair["order"][0] = 5
        with fails("RUN_ERROR", "5"):
            call("session_run", session, tensors, 3, tensors, 2)
        pair["order"][0] = 0
        call("session_run", session, tensors, 3, tensors, 2)
    assert values(tensors[1]).tolist() == [89, 144]  # Fibonacci's.


@pytest.mark.parametrize("name", folders("models"))
def test_real_models_give_their_stored_outputs(corpus, name):
    folder = corpus / name
    session, count = session_of(str(model_path(folder))), len(description(folder)["tolerance"])
    inputs = [x.copy(order="C") for x in arrays(folder, "input")]
    assert_within_tolerance(run(session, inputs, count), folder)


def signature_sessions():
    file = get("file_from_memory", COUNTER, len(COUNTER), NULL, NULL)
    assert names(get("file_signatures", file, NULL)) == ["add", "get"]
    add, read = (get("file_load", file, options(signature=name)) for name in ("add", "get"))
    first = get("session_create", add)
    return {"add": first, "get": get("session_create_sharing", read, first)}


def test_signatures_share_their_variables_as_in_litert():
    sessions, calls = signature_sessions(), ["get", "add", "add", "get"]
    assert [run(sessions[name], [X])[0].tolist() for name in calls] == in_litert(COUNTER, calls)


def test_state_is_copied_moved_and_reset():
    first, second, third = in_litert(COUNTER, ["add"] * 3)
    session, other = signature_sessions()["add"], signature_sessions()["add"]
    run(session, [X])
    state = get("session_get_state", session)
    assert run(session, [X])[0].tolist() == second
    call("session_reset", session)
    assert run(session, [X])[0].tolist() == first
    del session
    call("session_set_state", other, state.tensors, state.count)
    with fails("INVALID_ARGUMENT", "0 tensors were given"):
        call("session_set_state", other, NULL, 0)
    del state
    assert [run(other, [X])[0].tolist() for _ in range(2)] == [second, third]


def test_a_decoders_cache_stays_in_the_session():
    proto = decoder(ATTENTIONS["concatenated"])
    session = session_of(proto, kv_cache=12)

    def step(cache, count):
        given = feed(cache[0].shape[2], count)
        y, *cache = oracle(proto, given | dict(zip(PAST, cache, strict=True)))
        assert_outputs(run(session, list(given.values())), [y])
        assert get("session_cached_length", session) == cache[0].shape[2]
        return cache

    cache = step(step([np.zeros((1, HEADS, 0, DEPTH), np.float32)] * 2, 4), 1)
    saved = get("session_get_state", session)
    call("session_rewind", session, 2)
    step([part[:, :, :2] for part in cache], 3)
    with fails("INVALID_ARGUMENT", "cannot be rewound to 9"):
        call("session_rewind", session, 9)
    call("session_reset", session)
    assert get("session_cached_length", session) == 0
    call("session_set_state", session, saved.tensors, saved.count)
    step(cache, 1)


def counting_session():
    """Adds one to zero as many times as its input says."""
    nodes = [node("Identity", ["go"], ["again"]), node("Add", ["sum", "one"], ["next"])]
    carried = [declare("turn", np.int64, []), declare("go", bool, []), declare("sum", shape=[])]
    body = graph(nodes, carried, ["again", "next"])
    loop = node("Loop", ["turns", "", "zero"], ["y"], body=body)
    constants = {"zero": np.float32(0), "one": np.float32(1)}
    return session_of(model([loop], {"turns": np.array(0)}, constants=constants))


def test_a_timeout_ends_a_run_and_leaves_the_session_usable():
    session = counting_session()
    call("session_set_timeout", session, 0.01)
    with fails("CANCELLED", "longer than 0.01 seconds"):
        run(session, [np.array(2**62)])
    for seconds in (-1, float("nan")):
        with fails("INVALID_ARGUMENT", f"the timeout is {seconds}"):
            call("session_set_timeout", session, seconds)
    call("session_set_timeout", session, 0)
    assert run(session, [np.array(3)])[0] == 3


def test_another_thread_is_refused_during_a_run_and_can_cancel_it():
    session, running, stop = counting_session(), threading.Event(), ffi.new("int*")
    statuses = []

    @ffi.callback("lamina_cancel_callback")
    def is_stopped(context):
        running.set()
        return ffi.cast("int*", context)[0] != 0

    def interfere():
        running.wait()
        statuses.append((lib.lamina_session_reset(session), text(lib.lamina_last_error())))
        stop[0] = 1

    call("session_set_cancel_callback", session, is_stopped, stop)
    thread = threading.Thread(target=interfere)
    thread.start()
    with fails("CANCELLED", "the run was cancelled"):
        run(session, [np.array(2**62)])
    thread.join()
    assert statuses == [(lib.LAMINA_INVALID_ARGUMENT, "the session is busy with another call")]
    call("session_set_cancel_callback", session, NULL, NULL)
    assert run(session, [np.array(3)])[0] == 3


def test_an_observer_sees_each_workload():
    nodes = [node("Neg", ["x"], ["h"], name="first"), node("Floor", ["h"], ["y"], name="second")]
    session, seen = session_of(model(nodes, FREE), backends=["CpuRef"]), []

    @ffi.callback("lamina_observer")
    def observe(context, workload, seconds, outputs, count):
        assert context == ffi.cast("void*", 42) and seconds >= 0 and count == 1
        seen.append((text(workload.backend), names(workload.layers), values(outputs[0]).tolist()))

    call("session_set_observer", session, observe, ffi.cast("void*", 42))
    run(session, [np.float32([[0.5, -1.5, 2]])])
    call("session_set_observer", session, NULL, NULL)
    run(session, [floats(1, 3)])
    assert seen == [("CpuRef", ["first"], [[-0.5, 1.5, -2]]), ("CpuRef", ["second"], [[-1, 1, -2]])]


@pytest.mark.parametrize("lent", [False, True])
def test_a_file_in_memory_is_copied_or_released_once(lent):
    table = floats(256, 1024)  # Small constants are always copied.
    lookup = [node("Gather", ["table", "rows"], ["y"])]
    proto = model(lookup, [declare("rows", np.int64, ["n"])], ["y"], {"table": table})
    data, releases = np.frombuffer(proto.SerializeToString(), np.uint8).copy(), []
    release = ffi.callback("void(void*)", releases.append) if lent else NULL
    file = get("file_from_memory", *buffer(data), release, NULL)
    if not lent:
        data[:] = 0
    session = get("session_create", get("file_load", file, NULL))
    del file
    gc.collect()
    assert releases == []
    assert_outputs(run(session, [ints(200, 3)]), [table[[200, 3]]])
    del session
    gc.collect()
    assert len(releases) == lent


def test_lent_bytes_are_released_by_a_call_that_fails():
    releases = []
    release = ffi.callback("void(void*)", releases.append)
    with fails("INVALID_ARGUMENT", "file is null"):
        call("file_from_memory", b"x", 1, release, NULL, NULL)
    with fails("INVALID_ARGUMENT", "data is null"):
        get("file_from_memory", NULL, 1, release, ffi.cast("void*", 7))
    assert releases == [NULL, ffi.cast("void*", 7)]


def test_the_shape_option_fixes_and_frees_extents():
    fixed = describe(load(NEGATE, shape=("x", [shape(4, 3)])))
    assert extents(fixed.outputs[0].info.shape) == [4, 3]
    freed = session_of(DIGITS, shape=("image", [shape(-1, 16, 16, 1)]))
    assert run(freed, [np.zeros((3, 16, 16, 1), np.int8)])[0].shape == (3, 10)
