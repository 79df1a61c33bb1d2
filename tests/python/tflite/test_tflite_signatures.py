"""The signatures of one file share its variables, as those of one LiteRT interpreter do."""

import copy
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from operator_cases.control_flow import handle
from tflite_oracle import REFERENCE

import lamina
from tools.tflite_builder import Graph, Op, fed, model_table, pack, result, table, variable

F32 = np.float32
X = F32([[1, 2]])
NAMES = ("add", "get")


def signature(*steps):
    """A graph in which each step takes the value so far, at first the input, and gives the next."""
    x = value = fed(X, name="x")
    ops = []
    for step in steps:
        value = step(ops, value)
    return Graph([*ops, Op("NEG", [value], [pair()])], inputs=[x])


def pair():
    return result(F32, shape=X.shape)


def once(subgraph):
    def step(ops, value):
        ops.append(Op("CALL_ONCE", [], [], {"init_subgraph_index": subgraph}))
        return value

    return step


def combine(operator, name):
    def step(ops, value):
        held, read, combined = handle(name), pair(), pair()
        ops += [held, Op("READ_VARIABLE", held.outputs, [read])]
        ops.append(Op(operator, [read, value], [combined]))
        return combined

    return step


def assign(name):
    def step(ops, value):
        held = handle(name)
        ops += [held, Op("ASSIGN_VARIABLE", [*held.outputs, value], [])]
        return value

    return step


def recur(ops, value):
    """Adds the value to a variable tensor."""
    identity, y = np.eye(2, dtype=F32), pair()
    inputs = [value, identity, identity, F32([0, 0]), variable(F32, X.shape)]
    ops.append(Op("RNN", inputs, [y], {"fused_activation_function": 0}))
    return y


def initializer(**values):
    ops = []
    for name, value in values.items():
        assign(name)(ops, np.full(X.shape, value, F32))
    return Graph(ops, outputs=[])


def file_of(*initializers, **signatures):
    """The initialisers' subgraphs follow those of the signatures."""
    model = model_table(*signatures.values(), *initializers)
    model.signatureDefs = [
        table(
            "SignatureDef",
            signature_key=key,
            subgraph_index=index,
            inputs=[table("TensorMap", name="x", tensor_index=0)],
            outputs=[table("TensorMap", name="y", tensor_index=model.subgraphs[index].outputs[0])],
        )
        for index, key in enumerate(signatures)
    ]
    return pack(model)


def add_to(name, *before):
    return signature(*before, combine("ADD", name), assign(name))


COUNTER = file_of(
    initializer(v=10), add=add_to("v", once(2)), get=signature(once(2), combine("MUL", "v"))
)
FILES = {
    "one variable": COUNTER,
    "a variable each": file_of(
        initializer(v=10, w=100), add=add_to("v", once(2)), get=add_to("w", once(2))
    ),
    "an initialiser each": file_of(
        initializer(v=10), initializer(w=100), add=add_to("v", once(2)), get=add_to("w", once(3))
    ),
    "two initialisers of one variable": file_of(
        initializer(v=10), initializer(v=100), add=add_to("v", once(2)), get=add_to("v", once(3))
    ),
    "an assignment before the initialiser": file_of(
        initializer(v=10), add=signature(assign("v")), get=add_to("v", once(2))
    ),
    "variable tensors": file_of(
        initializer(v=10), add=add_to("v", recur, once(2)), get=add_to("v", once(2), recur)
    ),
}
UNINITIALIZED = file_of(add=signature(assign("v")), get=add_to("v"))


def in_litert(data, calls):
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=REFERENCE)
    runners = {name: interpreter.get_signature_runner(name) for name in set(calls)}
    return [runners[name](x=X)["y"].tolist() for name in calls]


def both(data, first="add", **options):
    session = lamina.load(data, signature=first, threads=1, **options)
    return {name: session if name == first else session.for_signature(name) for name in NAMES}


def results(sessions, calls):
    return [sessions[name].run(X)["y"].tolist() for name in calls]


@pytest.mark.parametrize("first", NAMES)
@pytest.mark.parametrize("file", FILES)
def test_signatures_run_in_any_order_as_in_litert(file, first):
    sessions = both(FILES[file], first)
    for calls in itertools.product(NAMES, repeat=4):
        assert results(sessions, calls) == in_litert(FILES[file], calls), calls
        sessions[calls[0]].reset()


@pytest.mark.parametrize("file", FILES)
def test_the_state_is_the_whole_files_whichever_signature_saves_it(file):
    calls = ("add", "get", "add", "get", "get", "add")
    expected, sessions = in_litert(FILES[file], calls), both(FILES[file])
    for done, name in enumerate(calls):
        restored = both(FILES[file], "get")
        restored["get"].set_state(sessions["add"].state())
        alone = pickle.loads(pickle.dumps(sessions["get"]))
        for others in (
            restored,
            pickle.loads(pickle.dumps(sessions)),
            {"get": alone, "add": alone.for_signature("add")},
        ):
            assert results(others, calls[done:]) == expected[done:]
        sessions[name].run(X)


def test_a_variable_without_an_initial_value_must_be_assigned_first():
    with pytest.raises(RuntimeError):
        in_litert(UNINITIALIZED, ["get"])
    sessions, calls = both(UNINITIALIZED), ("add", "get", "get", "add", "get")
    for _ in range(2):
        with pytest.raises(lamina.RunError, match="v must be assigned before it is read"):
            sessions["get"].run(X)
        assert results(sessions, calls) == in_litert(UNINITIALIZED, calls)
        sessions["get"].reset()


@pytest.mark.parametrize("file", FILES)
def test_a_failed_run_changes_nothing_for_any_signature(file):
    sessions, calls, found = both(FILES[file]), ("add", "get", "add", "get"), []
    for name in calls:
        for session in sessions.values():
            with pytest.raises(ZeroDivisionError):
                session.run(X, observer=lambda _: 1 / 0)
        found += results(sessions, [name])
    assert found == in_litert(FILES[file], calls)


def test_other_loads_sessions_and_copies_are_independent():
    sessions = both(COUNTER)
    get = sessions["get"]
    others = [both(COUNTER)["get"], lamina.Session(get.model), copy.copy(get), copy.deepcopy(get)]
    sessions["add"].run(X)
    for other in others:
        assert results({"get": other}, ["get"]) == in_litert(COUNTER, ["get"])


def test_the_main_graph_shares_them_too_and_needs_no_file(tmp_path):
    (tmp_path / "m.tflite").write_bytes(COUNTER)
    main = lamina.load(tmp_path / "m.tflite")
    (tmp_path / "m.tflite").unlink()
    assert main.model.signatures == NAMES
    main.run(X)
    assert main.for_signature("get").run(X)["y"].tolist() == in_litert(COUNTER, NAMES)[-1]
    with pytest.raises(lamina.InvalidArgument, match="no signature 'put'; it has 'add', 'get'"):
        main.for_signature("put")


def test_threads_take_turns_on_the_variables():
    add = lamina.load(COUNTER, signature="add", threads=1)
    sessions = [add.for_signature("add") for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda session: [session.run(X) for _ in range(200)], sessions))
    assert add.state()[0].tolist() == [[810, 1610]]
    with pytest.raises(lamina.InvalidArgument, match="inside its own run"):
        add.run(X, observer=lambda _: sessions[0].run(X))


def test_a_signature_inherits_the_options_that_name_nothing_in_another():
    add = lamina.load(COUNTER, threads=3, pins={"ElementwiseBinary": "CpuRef", "t3": "CpuAcc"})
    get = add.for_signature("get")
    assert get.model.threads == 3 and get.model is add.for_signature("get").model
    placed = {layer.type: layer.backend for layer in get.explain().layers}
    assert placed["ElementwiseBinary"] == "CpuRef"
    wide = add.for_signature("get", shapes={"x": [3, 2]})
    assert wide.run(np.ones((3, 2), F32))["y"].tolist() == [[-10, -10]] * 3


@pytest.mark.parametrize(
    "broken",
    [Op("CALL_ONCE", [], [], {"init_subgraph_index": 9}), Op("ASSIGN_VARIABLE", [], [])],
    ids=lambda op: op.name,
)
def test_a_fault_in_one_signature_does_not_stop_another(broken):
    get = signature()
    get.ops.insert(0, broken)
    add = lamina.load(file_of(initializer(v=10), add=add_to("v", once(2)), get=get))
    assert add.run(X)[0].tolist() == [[-11, -12]]
    with pytest.raises(lamina.InvalidModel, match=broken.name):
        add.for_signature("get")
