"""A process loads OpenCL once, so each scenario gets a process of its own."""

import ctypes
import json
import multiprocessing
import os
import subprocess

import numpy as np
from numpy.testing import assert_array_equal

import lamina

BYTES = np.arange(-128, 128, dtype=np.int8)


def in_new_process(function, *arguments, **keywords):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply_async(function, arguments, keywords).get(timeout=300)


class Driver:
    """The variables of `mock_opencl.c`, as attributes."""

    def __getattr__(self, name):
        return _variable(name).value

    def __setattr__(self, name, value):
        _variable(name).value = value


def _variable(name):
    kind = {"held_bytes": ctypes.c_long, "last_kernel": ctypes.c_char * 64}.get(name, ctypes.c_int)
    return kind.in_dll(ctypes.CDLL(os.environ["LAMINA_OPENCL_LIBRARY"]), name)


driver = Driver()


def three_tables():
    """Layers 'first', 'second' and 'third', which each launch the quickest kernel to compile."""
    graph = lamina.Graph()
    x = graph.add_input("x", lamina.TensorInfo([None], np.int8, lamina.Quantization(1.0, 0)))
    for name, function in [("first", "Neg"), ("second", "Abs"), ("third", "Neg")]:
        x = graph.add(lamina.ElementwiseUnary(operation=function), [x], name=name)
    graph.add_output("y", x)
    return graph


def check_three_tables(session, x=BYTES):
    assert_array_equal(session.run([x])[0], -np.minimum(abs(x.astype(int)), 127))


def be_a_phone(megabytes=32):
    driver.reported_memory = driver.real_memory = megabytes << 20
    driver.largest_allocation = megabytes << 18
    driver.largest_group = 128
    driver.embedded = driver.has_local_memory = 1


def load(graph, backends="GpuAcc", **options):
    return lamina.load(graph, backends, 1, simplify=False, backend_options={"GpuAcc": options})


def multiply(x, weights, function=None, **options):
    graph = lamina.Graph()
    source = graph.add_input("x", lamina.TensorInfo(x.shape))
    y = graph.add(lamina.FullyConnected(), [source, graph.add_constant(weights)])
    graph.add_output("y", graph.add(lamina.Activation(function), [y]) if function else y)
    session = load(graph, **options)
    assert session.explain().workloads[0].kernel == "opencl_x1"
    return session.run([x])[0]


def whole_numbers(rows, depth, columns):
    """Factors whose product is exact in any order, even in half precision."""
    random = np.random.default_rng(3)
    return (random.integers(-4, 5, (n, depth)).astype(np.float32) for n in (rows, columns))


def conform(build, *arguments):
    """The report of a run of the conformance kit, which must be clean."""
    command = [build / "bin/lamina", "conform", "GpuAcc", "--json", "--timeout", "300", *arguments]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    assert not report["failed"], json.dumps(report["failed"], indent=2)
    return report
