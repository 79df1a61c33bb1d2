"""Finding a device, keeping within its limits, and surviving its failures."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from on_device import BYTES, check_three_tables, driver, in_new_process, load, three_tables

import lamina


def run_without_a_device():
    session = load(three_tables(), "GpuAcc,CpuRef")
    check_three_tables(session)
    return session.explain().layers[0].refusals[0].refusals[0].text


@pytest.mark.parametrize(
    ("variable", "reason"),
    [
        ("LAMINA_OPENCL_LIBRARY", "the OpenCL library cannot be loaded"),
        ("OCL_ICD_VENDORS", "no OpenCL driver is installed"),
    ],
)
def test_without_opencl_the_reason_is_given_and_the_rest_works(
    variable, reason, build, tmp_path, monkeypatch
):
    monkeypatch.setenv(variable, str(tmp_path))
    assert reason in subprocess.check_output([build / "bin/lamina", "backends"], text=True)
    assert reason in in_new_process(run_without_a_device)


def run_on_the_default_backends():
    check_three_tables(lamina.load(three_tables()))
    assert "GpuAcc" in lamina.backend_ids()
    with open("/proc/self/maps") as maps:
        assert "libOpenCL" not in maps.read()


def test_opencl_is_not_loaded_unless_it_is_asked_for():
    in_new_process(run_on_the_default_backends)


def choose_devices():
    name = lamina.LayerSupport("GpuAcc", {"Device": "0"}).capabilities["Device"]
    assert lamina.LayerSupport("GpuAcc").capabilities["HasFp16"] is False
    assert lamina.LayerSupport("GpuAcc", {"Device": name[1:]}).capabilities["Device"] == name
    with pytest.raises(lamina.InvalidArgument, match=r"'abacus'; the devices are 0 \("):
        lamina.LayerSupport("GpuAcc", {"Device": "abacus"})


def test_the_device_is_chosen_by_number_or_name():
    in_new_process(choose_devices)


def pass_over_unusable_devices():
    driver.lists_old_device = driver.embedded = 1
    check_three_tables(load(three_tables()))
    assert "'Old' lacks OpenCL C 1.2" in lamina.LayerSupport("GpuAcc", {"Device": "0"}).reason
    driver.embedded = 2
    reason = lamina.LayerSupport("GpuAcc", {"Device": ""}).reason
    assert "lacks OpenCL C 1.2" in reason and "lacks 64-bit integers" in reason


def test_a_device_is_judged_by_its_features_and_an_old_one_hides_nothing(mock):
    in_new_process(pass_over_unusable_devices)


@pytest.mark.parametrize("name", ["libOpenCL.so", "libmali.so"])
def test_a_vendors_library_is_found(name, build, tmp_path, monkeypatch):
    loader = subprocess.check_output(["cc", "-print-file-name=libOpenCL.so.1"], text=True).strip()
    for broken in {"libOpenCL.so.1", "libOpenCL.so"} - {name}:
        (tmp_path / broken).touch()
    (tmp_path / name).symlink_to(loader)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    command = [build / "bin/lamina", "backends", "--backends", "GpuAcc"]
    assert "MaxTensorElements" in subprocess.check_output(command, text=True)


def meet_small_limits():
    driver.largest_allocation = 4032
    driver.largest_group = 48
    gpu = lamina.LayerSupport("GpuAcc")
    assert gpu.capabilities["MaxTensorElements"] == 1000
    assert gpu.check(lamina.Floor(), [lamina.TensorInfo([10, 100])])
    for shape in [[7, 143], [0, 1001], [None, 2]]:
        (refusal,) = gpu.check(lamina.Floor(), [lamina.TensorInfo(shape)]).refusals
        assert refusal.accepted == ("a known shape of at most 1000 elements",)
    (refusal,) = gpu.check(lamina.Tile(multiples=[501]), [lamina.TensorInfo([2])]).refusals
    assert refusal.slot == "output 0"
    check_three_tables(load(three_tables()))
    assert driver.last_group == 32

    driver.largest_group = 16
    assert "lacks work-groups of 32" in lamina.LayerSupport("GpuAcc", {"Device": "0"}).reason


def test_answers_and_launches_follow_the_devices_limits(mock):
    in_new_process(meet_small_limits)


def count_traffic():
    session = load(three_tables())
    check_three_tables(session)
    driver.launches = driver.waits = driver.writes = driver.reads = 0
    check_three_tables(session)
    assert (driver.writes, driver.launches, driver.reads, driver.waits) == (1, 3, 1, 1)
    assert [workload.type for workload in session.explain().workloads] == ["PreCompiled"]
    # Another plan, whose grid has several rows. The two Negs share a table.
    check_three_tables(session, np.resize(BYTES, 100_001))
    assert driver.constants == 2


def test_a_region_waits_once_and_constants_are_uploaded_once(mock):
    in_new_process(count_traffic)


def fail_the_second_launch():
    session = load(three_tables())
    check_three_tables(session)
    for fault in ["refused_launch", "crashed_launch"]:
        setattr(driver, fault, driver.launches + 2)
        message = r"layer 'second' \(ElementwiseUnary\) failed with CL_OUT_OF_RESOURCES"
        with pytest.raises(lamina.RunError, match=message):
            session.run([BYTES])
        check_three_tables(session)


def test_a_device_error_names_the_layer_and_the_session_recovers(mock):
    in_new_process(fail_the_second_launch)


def run_on_many_threads():
    model = lamina.Model(three_tables(), "GpuAcc", 1, simplify=False)

    def work(seed):
        session = lamina.Session(model)
        for turn in range(50):
            check_three_tables(session, np.roll(BYTES, seed * 50 + turn))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_sessions_of_one_model_run_at_once():
    in_new_process(run_on_many_threads)


def succeeds_after_fork(function):
    child = os.fork()
    if child == 0:
        status = 1
        try:
            function()
            status = 0
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


def fork_before_and_after_starting():
    assert succeeds_after_fork(lambda: check_three_tables(load(three_tables())))
    sessions = [load(three_tables())]
    check_three_tables(sessions[0])

    def use_what_was_inherited():
        with pytest.raises(lamina.RunError, match="forked"):
            sessions[0].run([BYTES])
        assert "forked" in run_without_a_device()
        sessions.clear()

    assert succeeds_after_fork(use_what_was_inherited)
    check_three_tables(sessions[0])


def test_a_forked_child_starts_afresh_or_is_told_why_not():
    in_new_process(fork_before_and_after_starting)
