"""The C API's rules, and its ways to compute."""

import ctypes as c
import mmap
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nnapi_client import (
    BAD_DATA,
    BAD_STATE,
    CODES,
    LIBRARY,
    NULL,
    OK,
    OP_FAILED,
    PROTOTYPES,
    TOO_SMALL,
    Client,
    ResultError,
    api,
    buffer,
    check,
    counted,
    describe,
    device_list,
    operand,
    output_shape,
    supported,
    type_of,
)

PAIR, ANY = operand("TENSOR_FLOAT32", [2]), operand("TENSOR_FLOAT32")
X, Y = np.array([3, -4], np.float32), [-3, 4]


def negation(kind=PAIR):
    return describe([kind, kind], [("NEG", [0], [1])], [0], [1])


@pytest.fixture
def compilation(client):
    return client.compile(client.model(negation()))


@pytest.fixture
def result():
    return np.zeros(2, np.float32)


def test_exports_are_the_headers_functions():
    listing = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    exported = {line.split()[-1] for line in listing.splitlines()}
    assert exported == {"ANeuralNetworks" + name for _, name, _ in PROTOTYPES}


def test_the_example_runs(build):
    output = subprocess.check_output([build / "examples/nnapi_dense"], text=True)
    assert output.splitlines()[-1] == "output: 14.5 0"


def test_every_function_survives_null_pointers():
    for kind, name, parameters in PROTOTYPES:
        if "*" in parameters:
            function = getattr(api(), name.lstrip("_"))
            assert function(*[0] * len(function.argtypes)) == (NULL if kind == "int" else None), (
                name
            )


@pytest.mark.parametrize(
    "described",
    [
        operand("INT32", [1]),
        operand("TENSOR_FLOAT32", [1], scale=1),
        operand("TENSOR_FLOAT32", [2**15, 2**15]),
        operand("TENSOR_FLOAT32", [2**32 - 1] * 4),
        operand("TENSOR_FLOAT32", [2], [1, 2, 3]),
        operand("TENSOR_FLOAT32", [0], [1]),
        operand("TENSOR_QUANT8_ASYMM", [1]),
        operand("TENSOR_QUANT8_ASYMM", [1], scale=1, zero_point=256),
        operand("TENSOR_QUANT8_SYMM", [1], scale=1, zero_point=1),
        operand(
            "TENSOR_QUANT8_SYMM_PER_CHANNEL", [2], per_channel={"channel_dim": 0, "scales": [1]}
        ),
        operand(
            "TENSOR_QUANT8_SYMM_PER_CHANNEL", [1], per_channel={"channel_dim": 0, "scales": [0]}
        ),
    ],
)
def test_bad_operands_are_refused(client, described):
    with pytest.raises(ResultError, match=str(BAD_DATA)):
        client.add_operand(client.create("Model"), 0, described)


def test_operations_must_fit_a_signature(client):
    model = client.model(negation(), finish=False)
    for code in [-1, *range(107)]:
        for inputs in ([], [0] * 70, [9]):
            assert (
                api().Model_addOperation(model, code, *counted(inputs), *counted([1])) == BAD_DATA
            )
    assert api().Model_addOperation(model, CODES["RANK"], *counted([0]), *counted([1])) == BAD_DATA


@pytest.mark.parametrize(
    "writes",
    [[], [(0, 1)], [(0, 1), (1, 2), (0, 2)], [(2, 1), (1, 2)], [(0, 1), (1, 2), (2, 0)]],
    ids=["empty", "unwritten", "written twice", "cycle", "input written"],
)
def test_a_rejected_model_stays_closed(client, writes):
    steps = [("NEG", [source], [target]) for source, target in writes]
    model = client.model(describe([PAIR] * 3, steps, [0], [2]), finish=False)
    assert api().Model_finish(model) == BAD_DATA
    assert api().Model_addOperand(model, type_of(PAIR)) == BAD_STATE
    made = c.c_void_p(1)
    assert api().Compilation_create(model, c.byref(made)) == BAD_STATE
    assert made.value is None


def far_dilated():
    """A convolution that is dilated further than CpuAcc allows."""
    cells = operand("TENSOR_FLOAT32", [1, 2, 1, 1])
    operands = [cells, operand("TENSOR_FLOAT32", [1], [0]), operand("INT32", data=[1])]
    operands += [operand("INT32", data=[0]), operand("BOOL", data=[0])]
    operands += [operand("INT32", data=[1000]), cells]
    return operands, ("CONV_2D", [0, 0, 1, 2, 2, 2, 3, 4, 5, 5], [6])


def test_support_goes_on_past_a_no_and_logs_why(client, monkeypatch, capfd):
    monkeypatch.setenv("LAMINA_NNAPI_LOG", "1")
    operands, convolution = far_dilated()
    operands += [ANY, operand("TENSOR_INT32"), ANY]
    # The first wants the best 1,000 of one value.
    steps = [("TOPK_V2", [0, 5], [7, 8]), ("NEG", [0], [9]), convolution]
    model = client.model(describe(operands, steps, [0], [6, 7, 9]))
    assert supported(model, 3, ["CpuAcc", "CpuRef"]) == [False, True, True]
    assert supported(model, 3, ["CpuAcc"]) == [False, True, False]
    log = capfd.readouterr().err
    assert "operation 2 (CONV_2D): CpuAcc refuses Convolution2d: " in log
    assert log.endswith("operation 2 (CONV_2D): no backend accepts it\n")
    assert api().Compilation_finish(client.compile(model, finish=False)) == BAD_DATA


def test_the_faster_device_is_asked_first(client, monkeypatch, capfd):
    monkeypatch.setenv("LAMINA_NNAPI_LOG", "1")
    operands, convolution = far_dilated()
    model = client.model(describe(operands, [convolution], [0], [6]))
    assert supported(model, 1, ["CpuRef", "CpuAcc"]) == [True]
    assert "CpuAcc refuses Convolution2d" in capfd.readouterr().err


def test_the_faster_device_runs_wherever_it_is_listed(client):
    # The two devices round a long sum differently, which shows who computed it.
    rng = np.random.default_rng(0)
    row = rng.normal(size=999).astype(np.float32)
    operands = [operand("TENSOR_FLOAT32", [1, 999])]
    operands += [operand("TENSOR_FLOAT32", [32, 999], rng.normal(size=(32, 999)))]
    operands += [operand("TENSOR_FLOAT32", [32], [0] * 32), operand("INT32", data=[0]), ANY]
    model = client.model(describe(operands, [("FULLY_CONNECTED", [0, 1, 2, 3], [4])], [0], [4]))

    def product(*backends):
        found = np.zeros(32, np.float32)
        client.run(client.compile(model, backends), [row], [found])
        return list(found)

    assert product("CpuRef", "CpuAcc") == product("CpuAcc") != product("CpuRef")


def test_a_model_needs_no_inputs(client, result):
    constant = operand("TENSOR_FLOAT32", [2], X)
    model = client.model(describe([constant, PAIR], [("NEG", [0], [1])], [], [1]), finish=False)
    assert api().Model_identifyInputsAndOutputs(model, 0, None, *counted([1])) == BAD_DATA
    check(api().Model_finish(model))
    compilation = client.compile(model)
    for _ in range(2):
        result[:] = 0
        client.run(compilation, [], [result])
        assert list(result) == Y


def test_an_input_keeps_the_models_scale(client, result):
    codes = operand("TENSOR_QUANT8_ASYMM", [2], scale=0.5)
    model = client.model(describe([codes, PAIR], [("DEQUANTIZE", [0], [1])], [0], [1]))
    execution, stored = client.bind(client.compile(model), [], [result]), np.array([1, 4], np.uint8)
    signed = type_of({**codes, "type": "TENSOR_QUANT8_ASYMM_SIGNED"})
    assert api().Execution_setInput(execution, 0, signed, *buffer(stored)) == BAD_DATA
    nearly = type_of({**codes, "scale": 0.5 + 2**-24})
    check(api().Execution_setInput(execution, 0, nearly, *buffer(stored)))
    check(api().Execution_compute(execution))
    assert list(result) == [0.5, 2]


def test_an_unregistered_default_is_logged_and_skipped(client, monkeypatch, capfd, result):
    monkeypatch.setenv("LAMINA_NNAPI_LOG", "1")
    monkeypatch.setenv("LAMINA_NNAPI_BACKENDS", "Npu,CpuRef")
    client.run(client.compile(client.model(negation())), [X], [result])
    assert list(result) == Y
    assert "backend Npu is not registered" in capfd.readouterr().err


def test_compilation_settings(client, tmp_path):
    model, nn = client.model(negation()), api()
    for backends in ([], ["CpuRef", "CpuRef"]):
        arguments = *device_list(backends), c.byref(c.c_void_p())
        assert nn.Compilation_createForDevices(model, *arguments) == BAD_DATA
    compilation = client.compile(model, finish=False)
    assert nn.Compilation_setPreference(compilation, 3) == BAD_DATA
    assert nn.Compilation_setPriority(compilation, 101) == BAD_DATA
    assert nn.Compilation_setTimeout(compilation, 1) == BAD_DATA
    assert nn.Compilation_setCaching(compilation, bytes(tmp_path), bytes(32)) == OK
    assert nn.Execution_create(compilation, c.byref(c.c_void_p())) == BAD_STATE
    assert [nn.Compilation_finish(compilation) for _ in range(2)] == [OK, BAD_STATE]
    assert nn.Compilation_setPreference(compilation, 0) == BAD_STATE


def test_an_execution_is_bound_once_and_computes_once(client, compilation, result):
    execution, nn = client.create("Execution", compilation), api()
    assert nn.Execution_setInput(execution, 1, None, *buffer(X)) == BAD_DATA
    assert nn.Execution_setInput(execution, -1, None, *buffer(X)) == BAD_DATA
    assert nn.Execution_setInput(execution, 0, None, *buffer(X[:1])) == BAD_DATA
    assert [nn.Execution_setInput(execution, 0, None, *buffer(X)) for _ in range(2)] == [
        OK,
        BAD_STATE,
    ]
    assert nn.Execution_compute(execution) == BAD_DATA
    assert nn.Execution_getOutputOperandRank(execution, 0, c.byref(c.c_uint32())) == BAD_STATE
    check(nn.Execution_setOutput(execution, 0, None, *buffer(result)))
    assert [nn.Execution_compute(execution) for _ in range(2)] == [OK, BAD_STATE]
    assert list(result) == Y


def test_a_required_input_cannot_be_omitted(client, compilation, result):
    assert api().Execution_compute(client.bind(compilation, [X[:0]], [result])) == BAD_DATA


def test_buffers_need_no_alignment(client, compilation):
    source, target = (np.zeros(9, np.uint8)[1:].view(np.float32) for _ in range(2))
    source[:] = X
    client.run(compilation, [source], [target])
    assert list(target) == Y


def test_shapes_may_arrive_with_the_inputs(client, result):
    compilation = client.compile(client.model(negation(ANY)))
    for output, code in [(result[:1], TOO_SMALL), (result[:0], OK), (result, OK)]:
        execution = client.bind(compilation, [], [output])
        assert api().Execution_setInput(execution, 0, None, *buffer(X)) == BAD_DATA
        column = type_of(operand("TENSOR_FLOAT32", [2, 1]))
        check(api().Execution_setInput(execution, 0, column, *buffer(X)))
        assert api().Execution_compute(execution) == code
        assert output_shape(execution, 0, code) == [2, 1]
    assert list(result) == Y


def test_parameters_may_change_between_executions(client, result):
    operands = [PAIR, operand("INT32"), PAIR]
    compilation = client.compile(
        client.model(describe(operands, [("ADD", [0, 0, 1], [2])], [0, 1], [2]))
    )
    for activation, expected in enumerate([[6, -8], [6, 0], [1, -1]]):
        client.run(compilation, [X, np.array([activation], np.int32)], [result])
        assert list(result) == expected


def test_threads_share_a_compilation(compilation):
    def negate(value):
        with Client() as client:
            result = np.zeros(2, np.float32)
            client.run(compilation, [X * value], [result])
            return list(result)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(negate, range(64))) == [[-3 * i, 4 * i] for i in range(64)]


def test_a_burst_serves_its_own_compilation(client, compilation, result):
    execution = client.bind(compilation, [X], [result])
    other = client.create("Burst", client.compile(client.model(negation())))
    assert api().Execution_burstCompute(execution, other) == BAD_DATA
    check(api().Execution_burstCompute(execution, client.create("Burst", compilation)))
    assert list(result) == Y


def test_timing_needs_one_device(client, compilation, result):
    assert api().Execution_setMeasureTiming(client.bind(compilation, [], []), True) == BAD_DATA
    execution = client.bind(client.compile(client.model(negation()), ["CpuRef"]), [X], [result])
    check(api().Execution_setMeasureTiming(execution, True))
    duration = c.c_uint64()
    assert api().Execution_getDuration(execution, 1, c.byref(duration)) == BAD_STATE
    check(api().Event_wait(client.make("Event", "Execution_startCompute", execution)))
    check(api().Execution_getDuration(execution, 1, c.byref(duration)))
    assert 0 < duration.value < 2**64 - 1
    assert list(result) == Y


def test_brief_executions_that_are_started_together_each_give_their_result(client, compilation):
    results = np.zeros((50, 2), np.float32)
    events = [
        client.make("Event", "Execution_startCompute", client.bind(compilation, [X], [result]))
        for result in results
    ]
    assert [api().Event_wait(event) for event in events] == [OK] * len(events)
    assert results.tolist() == [Y] * len(events)


def test_executions_wait_for_a_fence_and_for_each_other(client, compilation, result):
    fd = os.eventfd(0)
    client.callback(os.close, fd)
    event = client.make("Event", "Event_createFromSyncFenceFd", fd)
    first, second = np.zeros(2, np.float32), np.zeros(2, np.float32)
    try:
        for source, target in [(first, second), (second, result)]:
            arguments = client.bind(compilation, [source], [target]), c.byref(event), 1, 0
            event = client.make("Event", "Execution_startComputeWithDependencies", *arguments)
        first[:] = X
    finally:
        os.eventfd_write(fd, 1)
    check(api().Event_wait(event))
    assert list(result) == list(X)
    assert api().Event_getSyncFenceFd(event, c.byref(c.c_int())) == BAD_DATA


def test_memory_from_files_and_descriptors(client, compilation, tmp_path):
    nn, path = api(), tmp_path / "memory"
    X.tofile(path)
    fd = client.enter_context(path.open("r+b")).fileno()
    shared = client.make(
        "Memory", "Memory_createFromFd", 8, mmap.PROT_READ | mmap.PROT_WRITE, fd, 0
    )
    read_only = client.make("Memory", "Memory_createFromFd", 8, mmap.PROT_READ, fd, 0)
    assert nn.Memory_createFromFd(9, mmap.PROT_READ, fd, 0, c.byref(c.c_void_p())) == BAD_DATA
    assert nn.Memory_createFromFd(8, mmap.PROT_READ, -1, 0, c.byref(c.c_void_p())) == OP_FAILED

    descriptor = client.create("MemoryDesc")
    assert nn.MemoryDesc_finish(descriptor) == BAD_DATA
    assert [nn.MemoryDesc_addOutputRole(descriptor, compilation, 0, 1) for _ in range(2)] == [
        OK,
        BAD_DATA,
    ]
    assert nn.MemoryDesc_setDimensions(descriptor, *counted([3])) == BAD_DATA
    check(nn.MemoryDesc_finish(descriptor))
    private = client.make("Memory", "Memory_createFromDesc", descriptor)
    assert nn.Memory_copy(private, shared) == BAD_DATA

    execution = client.create("Execution", compilation)
    for memory, offset, length in [
        (shared, 4, 8),
        (shared, 2**64 - 4, 8),
        (shared, 0, 0),
        (private, 0, 0),
    ]:
        assert (
            nn.Execution_setInputFromMemory(execution, 0, None, memory, offset, length) == BAD_DATA
        )
    assert nn.Execution_setOutputFromMemory(execution, 0, None, read_only, 0, 8) == BAD_DATA
    check(nn.Execution_setInputFromMemory(execution, 0, None, read_only, 0, 8))
    check(nn.Execution_setOutputFromMemory(execution, 0, None, private, 0, 0))
    check(nn.Execution_compute(execution))
    check(nn.Memory_copy(private, shared))
    assert list(np.fromfile(path, np.float32)) == Y


def test_unrolling_cannot_multiply_past_the_layer_limit(client):
    # A hash has layers for each 64 bytes of a row.
    count = 1000
    operands = [operand("TENSOR_FLOAT32", [1, 1], [1]), operand("TENSOR_INT32", [1, 16_000])]
    operands += [operand("TENSOR_FLOAT32", [1], [1]), operand("INT32", data=[2])]
    operands += [operand("TENSOR_INT32", [1])] * count
    operations = [("LSH_PROJECTION", [0, 1, 2, 3], [4 + i]) for i in range(count)]
    model = client.model(describe(operands, operations, [1], range(4, 4 + count)))
    with pytest.raises(ResultError, match=str(CODES["RESOURCE_EXHAUSTED_PERSISTENT"])):
        client.compile(model)
