"""The AArch64 build under QEMU. `make test-arm64` builds it and runs this file."""

import json
import subprocess

import pytest
from corpus_folders import arrays, assert_within_tolerance, description, folders, model_path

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
    "convolution-epilogue",
    "inverted-residuals",
    "residual-block",
]


@pytest.fixture
def emulated(root):
    """The start of a command that runs a program of the AArch64 build."""

    def command(processor, program="bin/lamina"):
        libraries = root / "build/arm64-sysroot/usr/lib/aarch64-linux-gnu"
        qemu = ["qemu-aarch64", "-cpu", processor, "-L", "/usr/aarch64-linux-gnu"]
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


def outputs_of(lamina, folder, results):
    count = len(arrays(folder, "input"))
    inputs = [f"--input={folder}/input_{index}.npy" for index in range(count)]
    output_of(*lamina, "run", model_path(folder), *inputs, "--threads=2", "-o", results)
    return arrays(results, "output")


@pytest.mark.parametrize(("processor", "expected"), PROCESSORS.items())
def test_each_processor_gets_its_instruction_set(emulated, processor, expected):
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
def test_every_layer_conforms(emulated, processor):
    seed = list(PROCESSORS).index(processor) + 1
    conform(emulated(processor), "--cases-per-type=1", f"--seed={seed}")


@pytest.mark.parametrize("layer", DENSE)
@pytest.mark.parametrize("processor", PROCESSORS)
def test_dense_layers_conform(emulated, processor, layer):
    conform(emulated(processor), "--cases-per-type=5", "--seed=4", f"--layer={layer}")


def test_the_core_passes_its_tests(emulated):
    program = emulated("cortex-a53", "tests/core_test")
    # QEMU 7.2 itself aborts when the child of a threaded process starts a thread.
    output_of(*program, "--gtest_brief=1", "--gtest_filter=-*Fork*")


def test_filters_pass_their_tests_on_every_instruction_set(emulated):
    program = emulated("max", "tests/backends_cpu_chain_test")
    output_of(*program, "--gtest_brief=1", "--gtest_filter=*Filters*")


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("name", folders("models"))
def test_real_models_match_their_engines_and_this_machine(
    emulated, build, corpus, tmp_path, name, processor
):
    folder = corpus / name
    outputs = outputs_of(emulated(processor), folder, tmp_path / "arm64")
    assert_within_tolerance(outputs, folder)
    if description(folder)["dtype"] in ("int8", "uint8"):
        native = outputs_of([build / "bin/lamina"], folder, tmp_path / "native")
        assert [each.tobytes() for each in outputs] == [each.tobytes() for each in native]
