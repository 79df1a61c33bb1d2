"""The delegate in LiteRT: partitions, shapes, state, subgraphs and errors."""

import ctypes
import gc
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from corpus_folders import arrays, assert_within_tolerance, folders
from delegated import delegate, load
from operator_cases.common import F32, Q8, TANH, data, fixed, out
from operator_cases.control_flow import accumulator, composites, loop, multiply
from operator_cases.stablehlo import stablehlo_scatters
from tflite_oracle import OPTIMIZED, XNNPACK, assert_close, run_interpreter, run_litert

import lamina
from tools.tflite_builder import (
    Graph,
    Op,
    Scales,
    fed,
    model_table,
    pack,
    result,
    serialize,
    variable,
)

WIDTH = 256


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def rows(count=1, **fields):
    return result(F32, shape=(count, WIDTH), **fields)


def dense(x, weights):
    return Op("FULLY_CONNECTED", [x, weights, None], [rows(x.shape[0])], {"keep_num_dims": False})


def matrix(rng):
    return fixed(data(rng, F32, (WIDTH, WIDTH), -0.1, 0.1))


def hosts_node(x, output=None):
    """A copy, with an option that the host ignores and Lamina refuses."""
    zero = np.zeros((), x.type.lower())
    output = output or result(x.type, shape=x.shape)
    return Op("SUB", [x, zero], [output], {"fused_activation_function": TANH})


def chain(x, *steps):
    ops = []
    for step in steps:
        ops.append(step(ops[-1].outputs[0] if ops else x))
    return ops


def two_partitions(rng, count=1):
    def layer(x):
        return dense(x, matrix(rng))

    return Graph(chain(data(rng, F32, (count, WIDTH)), layer, hosts_node, layer))


def assert_as_host(interpreter, file, feeds, runs=1):
    found = run_interpreter(interpreter, feeds, runs)
    for ours, hosts in zip(found, run_litert(file, feeds, runs, OPTIMIZED), strict=True):
        for array, wanted in zip(ours, hosts, strict=True):
            assert_close(array, wanted)


def check(capfd, *graphs, runs=1, **options):
    file = serialize(*graphs)
    delegated = load(capfd, file, **options)
    assert_as_host(delegated.interpreter, file, [x.values for x in graphs[0].inputs], runs)
    return delegated


def live_threads():
    return len(list(Path("/proc/self/task").iterdir()))


@pytest.mark.parametrize("name", folders("models", "cases", "field/*", holding="model.tflite"))
def test_the_corpus_is_right_through_the_host(corpus, name, capfd):
    folder = corpus / name
    delegated = load(capfd, (folder / "model.tflite").read_bytes(), XNNPACK, 2)
    (outputs,) = run_interpreter(delegated.interpreter, arrays(folder, "input"))
    assert_within_tolerance(outputs, folder)
    if "models" in name:
        assert delegated.taken and not delegated.left


def test_partitions_share_one_pool_of_the_hosts_size(rng, capfd):
    graph = two_partitions(rng, 64)
    gc.collect()
    delegated = load(capfd, serialize(graph), threads=2)
    before = live_threads()
    run_interpreter(delegated.interpreter, [graph.inputs[0].values])
    assert delegated.partitions == 2
    assert live_threads() - before == min(2, len(os.sched_getaffinity(0))) - 1


@pytest.mark.parametrize("kernels", [OPTIMIZED, XNNPACK])
@pytest.mark.parametrize("signature", [None, (-1, WIDTH)])
def test_shapes_change_across_partitions(rng, capfd, kernels, signature):
    graph = two_partitions(rng)
    graph.inputs[0].signature = signature
    file = serialize(graph)
    delegated = load(capfd, file, kernels)
    assert delegated.taken == ["FULLY_CONNECTED"] * 2
    for count in 1, 5, 2, 5, 1:
        assert_as_host(delegated.interpreter, file, [data(rng, F32, (count, WIDTH)).values])


def test_outputs_have_their_shapes_before_a_run_and_ranks_may_change(rng, capfd):
    file = serialize(Graph([Op("ABS", [data(rng, F32, (2, 3))], [out(F32)])]))
    interpreter = load(capfd, file).interpreter
    for shape in (4, 3), (2, 2, 2), (0, 3), (5,):
        interpreter.resize_tensor_input(0, shape)
        interpreter.allocate_tensors()
        assert tuple(interpreter.get_output_details()[0]["shape"]) == shape
    assert_as_host(interpreter, file, [data(rng, F32, (2, 2, 2)).values])


def test_a_shape_that_the_data_decide_reaches_the_hosts_nodes(capfd):
    found = Op("WHERE", [fed(np.zeros(6, bool))], [result(np.int64, shape=(1, 1))])
    file = serialize(Graph([found, hosts_node(*found.outputs)]))
    delegated = load(capfd, file)
    assert (delegated.taken, list(delegated.left)) == (["WHERE"], ["SUB"])
    for count in 2, 6, 1:
        assert_as_host(delegated.interpreter, file, [np.arange(6) < count])


def test_the_host_keeps_and_resets_variable_tensors(rng, capfd):
    weights = [fixed(data(rng, F32, shape, -1, 1)) for shape in ((3, 3), (3, 3), (3,))]
    inputs = [data(rng, F32, (1, 3)), *weights, variable(F32, (1, 3))]
    graph = Graph([Op("RNN", inputs, [out(F32)], {"fused_activation_function": TANH})])
    delegated = check(capfd, graph, runs=3)
    assert delegated.taken == ["RNN"]
    interpreter = delegated.interpreter
    np.testing.assert_array_equal(interpreter.get_tensor(4), interpreter.get_tensor(5))
    interpreter.reset_all_variables()
    assert_as_host(interpreter, serialize(graph), [inputs[0].values], runs=2)


def test_the_host_keeps_resource_variables(rng, capfd):
    delegated = check(capfd, *accumulator(data(rng, F32, (2, 3)), np.ones((2, 3), F32)), runs=3)
    assert delegated.taken == ["ADD"]
    assert "resource variables" in delegated.left["READ_VARIABLE"]


def test_signatures_share_their_variable(corpus, capfd):
    file = (corpus / "field/shared_variable.tflite").read_bytes()
    results = []
    for interpreter in load(capfd, file).interpreter, Interpreter(model_content=file):
        add, get = map(interpreter.get_signature_runner, ("add", "get"))
        for runner in add, add, get:
            ports = runner.get_input_details().items()
            found = runner(**{name: np.ones(p["shape"], p["dtype"]) for name, p in ports})
        results.append(list(found.values()))
    np.testing.assert_array_equal(*results)


def test_a_loop_is_taken_whole_and_its_body_not_again(rng, capfd):
    graphs = loop(4, data(rng, F32, (2, 3)), fixed(data(rng, F32, (3, 3), -1, 1)), multiply)
    delegated = check(capfd, *graphs)
    assert (delegated.taken, delegated.left) == (["WHILE"], {})
    assert_as_host(
        delegated.interpreter, serialize(*graphs), [np.int32(0), np.int32(2), F32([[1, 2, 3]])]
    )


def test_a_loops_results_have_an_address_before_the_first_run(rng, capfd):
    graphs = loop(4, data(rng, F32, (2, 3)), fixed(data(rng, F32, (3, 3), -1, 1)), multiply)
    interpreter = load(capfd, serialize(*graphs)).interpreter
    interpreter.allocate_tensors()
    view = interpreter.tensor(interpreter.get_output_details()[-1]["index"])
    address = view().ctypes.data
    run_interpreter(interpreter, [x.values for x in graphs[0].inputs])
    assert view().ctypes.data == address


@pytest.mark.parametrize("family", [composites, stablehlo_scatters])
def test_other_operators_with_subgraphs_are_taken_if_there_is_a_constant(rng, capfd, family):
    for case in family(rng):
        main, *called = case.graphs
        (op,) = main.ops
        other = Op("ADD", [fed([1.0]), [2.0]], [out(F32)])
        delegated = check(capfd, Graph([other, op]), *called)
        assert (delegated.taken, delegated.left) == (["ADD", op.name], {})


def test_the_body_of_a_loop_that_stays_is_offered_by_itself(rng, capfd):
    def step(state, _, output):
        return hosts_node(state, output)

    main, condition, body = loop(3, data(rng, F32, (1, WIDTH)), fixed(data(rng, F32, (1,))), step)
    product = dense(body.inputs[3], matrix(rng))
    body.ops[1].inputs[0] = product.outputs[0]
    body.ops.insert(0, product)
    delegated = check(capfd, main, condition, body)
    assert "TANH" in delegated.left["WHILE"]
    assert "FULLY_CONNECTED" in delegated.taken


def test_each_side_works_out_its_own_weights(rng, capfd):
    ours, shared = (
        Op("DEQUANTIZE", [matrix(rng).values.astype(np.float16)], [rows(WIDTH)]) for _ in range(2)
    )
    steps = [lambda x: dense(x, *shared.outputs), hosts_node, lambda x: dense(x, *ours.outputs)]
    ops = chain(data(rng, F32, (1, WIDTH)), *steps)
    copy = hosts_node(*shared.outputs)
    graph = Graph([ours, shared, *ops, copy], outputs=[*ops[-1].outputs, *copy.outputs])
    delegated = check(capfd, graph)
    assert delegated.taken == ["DEQUANTIZE", "FULLY_CONNECTED", "FULLY_CONNECTED"]
    assert "for the host's nodes" in delegated.left["DEQUANTIZE"]
    # The host has set no memory aside for what only Lamina reads.
    index = graph.tensors().index(*ours.outputs)
    assert list(delegated.interpreter.get_tensor_details()[index]["shape"]) == [0, 0]


def test_weights_may_be_all_that_comes_before_the_hosts_first_node(rng, capfd):
    half = Op("DEQUANTIZE", [matrix(rng).values.astype(np.float16)], [rows(WIDTH)])
    ops = chain(data(rng, F32, (1, WIDTH)), hosts_node, lambda x: dense(x, *half.outputs))
    assert check(capfd, Graph([half, *ops])).taken == ["DEQUANTIZE", "FULLY_CONNECTED"]


def test_a_small_partition_stays_but_a_small_model_does_not(rng, capfd):
    def absolute(x):
        return Op("ABS", [x], [rows()])

    x, least = data(rng, F32, (1, WIDTH)), {"min_partition_work": 50_000}
    assert check(capfd, Graph(chain(x, absolute)), **least).taken == ["ABS"]
    ops = chain(x, absolute, hosts_node, lambda x: dense(x, matrix(rng)))
    delegated = check(capfd, Graph(ops), **least)
    assert delegated.taken == ["FULLY_CONNECTED"]
    assert "min-partition-work is 50000" in delegated.left["ABS"]


def test_known_differences_give_the_hosts_answer(rng, capfd):
    a, b = data(rng, Q8, (8,), -1, 3), data(rng, Q8, (8,), -8, 2)
    flags = {"align_corners": True, "half_pixel_centers": True}
    cases = {
        "scales differ": Op("MAXIMUM", [a, b], [out(Q8)]),
        "both align_corners": Op(
            "RESIZE_NEAREST_NEIGHBOR", [data(rng, F32, (1, 3, 3, 1)), [5, 7]], [out(F32)], flags
        ),
        "stored 0": Op("MATRIX_DIAG", [a], [result(Q8, a.scales)]),
    }
    for reason, op in cases.items():
        assert reason in check(capfd, Graph([op])).left[op.name]
    equal = Op("MAXIMUM", [a, fed(b.values, a.scales)], [result(Q8, a.scales)])
    assert check(capfd, Graph([equal])).taken == ["MAXIMUM"]


def test_a_node_that_the_importer_rejects_costs_no_others(rng, capfd):
    # Its scale means nothing to the host.
    odd = Op("CAST", [fed(np.int8([1, 2]), Scales(1, 1000))], [result(F32, shape=(2,))])
    delegated = check(capfd, Graph([odd, Op("ABS", odd.outputs, [out(F32)])]))
    assert delegated.taken == ["ABS"]
    assert "1000" in delegated.left["CAST"]


def test_an_unknown_operator_stays_even_if_nothing_reads_it(rng, capfd):
    x = data(rng, F32, (2,))
    ops = [Op("Log", [x], [out(F32)]), Op("Tick", [[1]], [out(F32)]), Op("Print", [x], [])]
    delegated = load(capfd, serialize(Graph([*ops, Op("ABS", [x], [out(F32)])])))
    assert (delegated.taken, list(delegated.left)) == (["ABS"], ["Log", "Tick", "Print"])


def test_the_backends_decide_and_the_reference_gets_only_trifles(rng, capfd):
    def buckets(count):
        x = data(rng, np.float64, (count,))
        return Graph([Op("BUCKETIZE", [x], [out(np.int32)], {"boundaries": [0.0, 1.0]})])

    assert check(capfd, buckets(4)).taken == ["BUCKETIZE"]
    assert "float64" in check(capfd, buckets(4), backends="CpuAcc").left["BUCKETIZE"]
    assert "slow on CpuRef" in check(capfd, buckets(10_000)).left["BUCKETIZE"]
    assert check(capfd, buckets(10_000), backends="CpuRef").taken == ["BUCKETIZE"]


def test_a_version_with_unknown_options_stays(rng, capfd):
    model = model_table(Graph([dense(data(rng, F32, (1, WIDTH)), matrix(rng))]))
    model.operatorCodes[0].version = 15
    assert "version 15" in load(capfd, pack(model)).left["FULLY_CONNECTED"]


@pytest.mark.parametrize("index", [2, 2**30, -2])
def test_a_node_with_an_intermediate_that_does_not_exist_stays(rng, capfd, index):
    model = model_table(Graph([Op("TANH", [data(rng, F32, (3,))], [out(F32)])]))
    model.subgraphs[0].operators[0].intermediates = [index]
    left = load(capfd, pack(model)).left
    assert left == {"TANH": f"its intermediate tensor {index} does not exist"}


def test_one_delegate_serves_interpreters_on_several_threads(rng):
    graph, shared = two_partitions(rng, 16), [delegate(threads=2)]
    file = serialize(graph)

    def work(_):
        interpreter = Interpreter(model_content=file, experimental_delegates=shared)
        assert_as_host(interpreter, file, [graph.inputs[0].values], runs=10)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(6)))


def test_nodes_may_be_kept_apart_for_debugging(rng):
    half = Op("DEQUANTIZE", [matrix(rng).values.astype(np.float16)], [rows(WIDTH)])
    graph = Graph([half, dense(data(rng, F32, (1, WIDTH)), *half.outputs)])
    interpreter = Interpreter(
        model_content=serialize(graph),
        experimental_delegates=[delegate(fallback=False)],
        experimental_op_resolver_type=OPTIMIZED,
        experimental_preserve_all_tensors=True,
    )
    assert_as_host(interpreter, serialize(graph), [graph.inputs[0].values])


def test_errors_reach_the_caller_as_the_hosts_own(rng, capfd):
    with pytest.raises(ValueError, match="option 'threads': found 'many'"):
        delegate(threads="many")
    with pytest.raises(RuntimeError, match="fallback is off, but SUB"):
        load(capfd, serialize(two_partitions(rng)), fallback=False)

    file = serialize(Graph([Op("GATHER", [data(rng, F32, (3,)), fed([0])], [out(F32)])]))
    interpreter = load(capfd, file).interpreter
    with pytest.raises(RuntimeError, match=r"lamina: .*7"):
        run_interpreter(interpreter, [F32([1, 2, 3]), np.int32([7])])
    assert_as_host(interpreter, file, [F32([1, 2, 3]), np.int32([2])])

    interpreter = load(capfd, serialize(two_partitions(rng))).interpreter
    with pytest.raises(RuntimeError, match=r"lamina: .*100"):
        run_interpreter(interpreter, [np.zeros((1, 100), F32)])


@pytest.mark.parametrize(
    ("is_old", "message"), [(True, "the host is too old"), (False, "an unknown layout")]
)
def test_a_host_of_another_version_gets_a_message(is_old, message):
    word, messages = ctypes.c_void_p, []
    report = ctypes.CFUNCTYPE(None, word, word, ctypes.c_char_p)(
        lambda context, form, text: messages.append(text.decode())
    )
    function = ctypes.cast(ctypes.CDLL(None).abort, word).value
    tensors = ctypes.create_string_buffer(b"\xff" * 256)
    # The number of tensors, a function, the tensors; then the two functions that 2.14 added.
    context = (word * 25)(1, function, ctypes.addressof(tensors))
    context[5] = ctypes.cast(report, word)
    context[23] = context[24] = ctypes.addressof(tensors) if is_old else function

    loaded = delegate()
    address = loaded._get_native_delegate_pointer()
    claim_nodes = ctypes.CFUNCTYPE(ctypes.c_int, word, word)((word * 2).from_address(address)[1])
    assert claim_nodes(context, address) == 1
    assert len(messages) == 1 and message in messages[0]


def test_only_the_two_entry_points_are_exported():
    command = ["nm", "--dynamic", "--defined-only", "-j", lamina.tflite_delegate_path()]
    assert subprocess.check_output(command, text=True).split() == [
        "tflite_plugin_create_delegate",
        "tflite_plugin_destroy_delegate",
    ]
