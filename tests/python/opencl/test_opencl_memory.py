"""Keeping within a small device's memory, and keeping tensors on the device."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from on_device import be_a_phone, check_three_tables, driver, in_new_process, load, three_tables

import lamina

pytestmark = pytest.mark.usefixtures("mock")
MEGABYTE = 1 << 20


def doublings(count):
    graph = lamina.Graph()
    x = graph.add_input("x", lamina.TensorInfo([None]))
    for _ in range(count):
        x = graph.add(lamina.ElementwiseBinary("Add"), [x, x])
    graph.add_output("y", x)
    return graph


def run_forty_shapes():
    be_a_phone()
    session = load(doublings(3))
    for extra in np.random.default_rng(4).permutation(40):
        x = np.arange(MEGABYTE + 64 * extra, dtype=np.float32)
        assert_array_equal(session.run([x])[0], 8 * x)
    # The input, the output and two buffers between.
    assert driver.held_bytes < 17 * MEGABYTE
    del session
    assert driver.held_bytes == 0


def test_forty_shapes_of_4_mb_run_in_32_mb():
    in_new_process(run_forty_shapes)


def add_large_constants():
    be_a_phone()
    graph = lamina.Graph()
    y = graph.add_input("x", lamina.TensorInfo([MEGABYTE]))
    for term in range(8):
        constant = graph.add_constant(np.full(MEGABYTE, term, np.float32))
        y = graph.add(lamina.ElementwiseBinary("Add"), [y, constant], name=f"add{term}")
    graph.add_output("y", y)
    session = load(graph, "GpuAcc,CpuRef")
    assert_array_equal(session.run([np.ones(MEGABYTE, np.float32)])[0], 29)
    first, *_, last = (layer for layer in session.explain().layers if layer.name.startswith("add"))
    assert (first.backend, last.backend) == ("GpuAcc", "CpuRef")
    assert "the device has no room" in last.refusals[0].refusals[0].text


def test_the_layers_that_do_not_fit_fall_back_with_a_reason():
    in_new_process(add_large_constants)


def have_memory_refused():
    driver.refuses_memory = 1
    session = load(three_tables(), "GpuAcc,CpuRef")
    check_three_tables(session)
    (refusal,) = session.explain().layers[0].refusals[0].refusals
    assert "CL_MEM_OBJECT_ALLOCATION_FAILURE" in refusal.text


def test_a_region_that_finds_no_memory_moves_to_the_next_backend():
    in_new_process(have_memory_refused)


def lose_memory_to_another_process():
    be_a_phone()
    session = load(doublings(3))
    large, small = np.ones(MEGABYTE, np.float32), np.ones(100, np.float32)
    session.run([large])
    driver.real_memory = MEGABYTE
    assert_array_equal(session.run([small])[0], 8)
    with pytest.raises(lamina.OutOfMemory, match="CL_MEM_OBJECT_ALLOCATION_FAILURE"):
        session.run([large])
    assert_array_equal(session.run([small])[0], 8)


def test_a_late_failure_to_allocate_frees_the_buffers_and_tries_again():
    in_new_process(lose_memory_to_another_process)


def transfers_of(session, inputs):
    driver.writes = driver.reads = 0
    return session.run(inputs)[0], driver.writes, driver.reads


def keep_a_total():
    graph = lamina.Graph()
    total = graph.add_state("total", np.zeros(8, np.float32))
    x = graph.add_input("x", lamina.TensorInfo([8]))
    graph.update_state(total, graph.add(lamina.ElementwiseBinary("Add"), [total, x]))
    graph.add_output("y", graph.add(lamina.ElementwiseBinary("Add"), [total, total]))
    session = load(graph)
    ones = [np.ones(8, np.float32)]
    session.run(ones)
    for runs in range(1, 4):
        y, *transfers = transfers_of(session, ones)
        assert_array_equal(y, 2 * runs)
        assert transfers == [1, 1]


def test_state_stays_on_the_device_between_runs():
    in_new_process(keep_a_total)


def double_in_a_loop():
    add = lamina.ElementwiseBinary("Add")
    counter = lamina.TensorInfo([], "int64")
    ports = {"count": counter, "x": lamina.TensorInfo([8]), "limit": counter}
    condition, body, graph = lamina.Graph(), lamina.Graph(), lamina.Graph()
    count, _, limit = (condition.add_input(*port) for port in ports.items())
    condition.add_output("more", condition.add(lamina.Comparison("Less"), [count, limit]))
    count, x, _ = (body.add_input(*port) for port in ports.items())
    body.add_output("count", body.add(add, [count, body.add_constant(np.int64(1))]))
    body.add_output("x", body.add(add, [x, x], name="double"))
    start = [graph.add_input(*port) for port in ports.items()]
    graph.add_output("y", graph.add_multi(lamina.While(condition, body, carried=2), start)[1])
    session = lamina.load(graph, "GpuAcc,CpuRef", 1, pins={"double": "GpuAcc"})
    y, *transfers = transfers_of(session, [np.int64(0), np.ones(8, np.float32), np.int64(10)])
    assert_array_equal(y, 1024)
    assert transfers == [1, 1]


def test_a_tensor_stays_on_the_device_between_the_turns_of_a_loop():
    in_new_process(double_in_a_loop)


def test_imported_memory_is_mapped_and_not_copied(build, root, tmp_path):
    program = tmp_path / "imported_memory"
    source = Path(__file__).with_name("imported_memory.cpp")
    link = [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-llamina"]
    subprocess.run(
        ["c++", "-std=c++20", f"-I{root}/include", source, "-o", program, *link], check=True
    )
    subprocess.run([program], check=True)
