"""Timeouts, Ctrl-C and the limit on memory, while a model runs or is compared."""

import signal

import numpy as np
import pytest
from one_layer import graph_of

import lamina

MEBIBYTE = 1 << 20


def ones(*shape):
    return np.ones(shape, np.float32)


def same(window):
    return {"pad_before": (window // 2,) * 2, "pad_after": (window // 2,) * 2}


# Each takes about a second on CpuAcc, and far longer on CpuRef.
LONG_LAYERS = {
    "product": lambda: (lamina.BatchMatMul(), [ones(3500, 3500), ones(3500, 3500)]),
    "convolution": lambda: (
        lamina.Convolution2d(**same(31)),
        [ones(1, 128, 128, 48), ones(48, 31, 31, 48)],
    ),
    "depthwise": lambda: (
        lamina.DepthwiseConvolution2d(**same(201)),
        [ones(1, 256, 256, 16), ones(1, 201, 201, 16)],
    ),
    "pooling": lambda: (lamina.Pooling2d(window=(2, 30000)), [ones(1, 3, 60000, 16)]),
    "maxima": lambda: (lamina.ArgMaxPooling(window=(100, 100)), [ones(1, 400, 400, 16)]),
    "attention": lambda: (lamina.Attention(), [ones(16384, 64)] * 3),
}


@pytest.mark.parametrize(("backend", "threads"), [("CpuAcc", 1), ("CpuAcc", 2), ("CpuRef", 1)])
@pytest.mark.parametrize("name", LONG_LAYERS)
def test_a_timeout_ends_one_long_layer(name, backend, threads):
    layer, inputs = LONG_LAYERS[name]()
    session = lamina.load(graph_of(layer, inputs), backend, threads)
    for _ in range(2):
        with pytest.raises(lamina.Cancelled, match=r"longer than 0\.05 seconds"):
            session.run(inputs, timeout=0.05)


def test_ctrl_c_ends_one_long_layer():
    inputs = [ones(1500, 1500)] * 2
    session = lamina.load(graph_of(lamina.BatchMatMul(), inputs), "CpuRef", 1)
    result = np.zeros((1500, 1500), np.float32)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            session.run(inputs, out=[result])
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert result[-1, -1] == 0


def in_a_row(count, length, layer=None):
    graph = lamina.Graph()
    x = graph.add_input("x", lamina.TensorInfo((length,), np.float32))
    for _ in range(count):
        x = graph.add(layer or lamina.Floor(), [x])
    graph.add_output("y", x)
    return graph


def test_compare_holds_few_tensors_at_once_and_counts_them():
    x = ones(MEBIBYTE // 4)

    def compare(mebibytes):
        limits = lamina.Limits(memory_bytes=int(mebibytes * MEBIBYTE))
        session = lamina.load(in_a_row(40, x.size, lamina.ReverseV2([0])), limits=limits)
        session.run([x])
        return lamina.compare(session.model, [x])

    assert compare(8)
    with pytest.raises(lamina.LimitExceeded, match="memory_bytes"):
        compare(3.5)


def test_an_old_arena_gives_way_to_a_new_request():
    graph = lamina.Graph()
    a, b = (graph.add_input(name, lamina.TensorInfo((None,), np.float32)) for name in "ab")
    graph.add_output("sum", graph.add(lamina.Reduce(), [graph.add(lamina.Floor(), [a])]))
    graph.add_output("floor", graph.add(lamina.Floor(), [b]))
    session = lamina.load(graph, threads=1, limits=lamina.Limits(memory_bytes=4 * MEBIBYTE))
    large, small = ones(3 * MEBIBYTE // 4), ones(1)
    for inputs in ([large, small], [small, large], [large, small]):
        total, floor = session.run(inputs)
        assert (total, floor.size) == (inputs[0].size, inputs[1].size)
    with pytest.raises(lamina.LimitExceeded, match="memory_bytes"):
        session.run([large, large])
