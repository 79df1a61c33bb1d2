"""The AArch64 build under QEMU. `make test-arm64` runs this file, and CI its quick tests."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest
from corpus_folders import arrays, assert_within_tolerance, description, folders, model_path
from onnx import helper, numpy_helper

# QEMU faults on an instruction that its processor lacks, as the real one would.
PROCESSORS = {"cortex-a53": "Baseline", "cortex-a76": "DotProd", "max": "I8MM"}
# What reaches the tiles, which are all that differs between those instruction sets.
DENSE = [
    "Convolution2d",
    "DepthwiseConvolution2d",
    "TransposeConvolution2d",
    "FullyConnected",
    "BatchMatMul",
    "MatMulInteger",
    "CompressedFullyConnected",
    "CompressedConvolution2d",
    "convolution-epilogue",
    "inverted-residuals",
    "residual-block",
]


@pytest.fixture
def emulated(root):
    """The start of a command that runs a program of the AArch64 build."""

    def command(processor, program="bin/lamina", system="/usr/aarch64-linux-gnu"):
        libraries = root / "build/arm64-sysroot/usr/lib/aarch64-linux-gnu"
        qemu = ["qemu-aarch64", "-cpu", processor, "-L", system]
        return [*qemu, "-E", f"LD_LIBRARY_PATH={libraries}", root / "build/arm64" / program]

    return command


def output_of(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def conform(lamina, *flags):
    flags = ("--cases=0", "--jobs=1", "--timeout=600", "--json", *flags)
    report = json.loads(output_of(*lamina, "conform", "CpuAcc", *flags))
    print(report["accepted"], "cases accepted")
    assert report["accepted"] > 0
    assert report["failures"] == 0


def outputs_of(lamina, folder, results, *flags):
    count = len(arrays(folder, "input"))
    inputs = [f"--input={folder}/input_{index}.npy" for index in range(count)]
    output_of(*lamina, "run", model_path(folder), *inputs, "--threads=2", "-o", results, *flags)
    return arrays(results, "output")


@pytest.mark.parametrize(("processor", "expected"), PROCESSORS.items())
def test_quickly_that_each_processor_gets_its_instruction_set(emulated, processor, expected):
    [backend] = json.loads(
        output_of(*emulated(processor), "backends", "--backends=CpuAcc", "--json")
    )
    assert backend["options"]["InstructionSet"] == expected


@pytest.mark.parametrize(("processor", "name"), [("cortex-a53", "DotProd"), ("cortex-a76", "I8MM")])
def test_a_set_that_the_processor_lacks_is_refused(emulated, root, processor, name):
    model = root / "examples/digits/digits.tflite"
    command = [*emulated(processor), "explain", model, f"--option=CpuAcc.InstructionSet={name}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert f"is '{name}'; here it can be Baseline" in result.stderr


@pytest.mark.parametrize("processor", PROCESSORS)
def test_quickly_that_every_layer_conforms(emulated, processor):
    seed = list(PROCESSORS).index(processor) + 1
    conform(emulated(processor), "--cases-per-type=1", f"--seed={seed}")


@pytest.mark.parametrize("layer", DENSE)
@pytest.mark.parametrize("processor", PROCESSORS)
def test_dense_layers_conform(emulated, processor, layer):
    conform(emulated(processor), "--cases-per-type=5", "--seed=4", f"--layer={layer}")


@pytest.mark.parametrize("layer", ["Convolution2d", "FullyConnected", "residual-block"])
def test_quickly_that_half_precision_keeps_its_bound(emulated, layer):
    fast = "--option=CpuAcc.FastMathEnabled=true"
    conform(emulated("cortex-a76"), "--cases-per-type=4", f"--layer={layer}", fast)


def dense_model(path, weights):
    element = helper.np_dtype_to_tensor_dtype(weights.dtype)
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "dense",
        [helper.make_tensor_value_info("x", element, [7, len(weights)])],
        [helper.make_tensor_value_info("y", element, [7, weights.shape[1]])],
        [numpy_helper.from_array(weights, "w")],
    )
    onnx.save(helper.make_model(graph), path)
    return path


@pytest.mark.parametrize(
    ("processor", "dtype", "option", "expected"),
    [
        ("cortex-a76", np.float16, "HalfPrecision=true", True),
        ("cortex-a76", np.float16, "FastMathEnabled=false", False),
        ("cortex-a76", np.float16, "FastMathEnabled=true", True),
        ("cortex-a53", np.float16, "FastMathEnabled=true", False),
        ("cortex-a76", np.float32, "FastMathEnabled=false", False),
        ("cortex-a76", np.float32, "FastMathEnabled=true", True),
    ],
)
def test_quickly_that_half_precision_needs_permission(
    emulated, tmp_path, processor, dtype, option, expected
):
    model = dense_model(tmp_path / "model.onnx", np.ones((32, 16), dtype))
    report = output_of(
        *emulated(processor), "profile", model, "--runs=1", f"--option=CpuAcc.{option}"
    )
    assert ("half gemm" in report) == expected


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        # A half would stop growing at 2,048.
        ([1] * 4096, 1, 4096),
        # The first 32 terms add up to more than a half holds.
        ([1] * 32 + [-1] * 31, 4096, 4096),
        # As it stands, each product is below the smallest half.
        ([2**-20] * 4096, 2**-6, 2**-14),
    ],
)
@pytest.mark.parametrize("columns", [20, 512])
def test_quickly_that_half_precision_loses_no_sum(
    emulated, tmp_path, column, value, expected, columns
):
    weights = np.tile(np.array(column, np.float16)[:, None], columns)
    dense_model(tmp_path / "model.onnx", weights)
    np.save(tmp_path / "input_0.npy", np.full((7, len(column)), value, np.float16))
    halves = "--option=CpuAcc.HalfPrecision=true"
    [output] = outputs_of(emulated("cortex-a76"), tmp_path, tmp_path / "results", halves)
    np.testing.assert_array_equal(output, expected)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it takes two cores")
def test_quickly_that_little_cores_are_used_only_when_asked_for(emulated, root, tmp_path):
    (tmp_path / "lib").symlink_to("/usr/aarch64-linux-gnu/lib")
    big = min(os.sched_getaffinity(0))
    for processor in range(os.cpu_count()):
        folder = tmp_path / f"sys/devices/system/cpu/cpu{processor}"
        (folder / "topology").mkdir(parents=True)
        (folder / "topology/thread_siblings_list").write_text(f"{processor}\n")
        (folder / "cpu_capacity").write_text("1024\n" if processor == big else "414\n")
    lamina = emulated("cortex-a76", system=tmp_path)
    profile = [*lamina, "profile", root / "examples/digits/digits.tflite", "--runs=1", "--json"]
    assert json.loads(output_of(*profile))["threads"] == 1
    assert json.loads(output_of(*profile, "--threads=2"))["threads"] == 2
    conform(lamina, "--cases-per-type=2", "--layer=inverted-residuals")


def test_the_core_passes_its_tests(emulated):
    program = emulated("cortex-a53", "tests/core_test")
    # QEMU 7.2 itself aborts when the child of a threaded process starts a thread.
    output_of(*program, "--gtest_brief=1", "--gtest_filter=-*Fork*")


def test_filters_pass_their_tests_on_every_instruction_set(emulated):
    program = emulated("max", "tests/backends_cpu_chain_test")
    output_of(*program, "--gtest_brief=1", "--gtest_filter=*Filters*:ProductTable.*")


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("name", [*folders("models"), *folders("field/models")])
def test_real_models_match_their_engines_and_this_machine(
    emulated, build, corpus, tmp_path, name, processor
):
    folder = corpus / name
    outputs = outputs_of(emulated(processor), folder, tmp_path / "arm64")
    assert_within_tolerance(outputs, folder)
    if description(folder)["dtype"] in ("int8", "uint8"):
        native = outputs_of([build / "bin/lamina"], folder, tmp_path / "native")
        assert [each.tobytes() for each in outputs] == [each.tobytes() for each in native]
