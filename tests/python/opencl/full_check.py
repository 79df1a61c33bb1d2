"""GpuAcc's long checks, which `make check-gpu` runs."""

import subprocess
import time
from itertools import product

import numpy as np
import pytest
import test_corpus
from numpy.testing import assert_allclose, assert_array_equal
from on_device import conform, driver, in_new_process, multiply, whole_numbers

import lamina

BACKENDS = "GpuAcc,CpuAcc,CpuRef"
ONE_REGION = [
    "mobilenet_v2_int8",
    "mobilenet_v2_uint8",
    "face_detection_short_range",
    "face_landmark",
    "hand_landmark_lite",
    "selfie_segmentation",
]
STAGED_TILES = ["128x128", "128x64", "64x64", "32x32"]
TILES = [*STAGED_TILES, "4x32", "1x32", "8x8", "4x8", "1x8"]
PRODUCTS = ["Convolution2d", "TransposeConvolution2d", "BatchMatMul", "CompressedFullyConnected"]


@pytest.fixture(autouse=True)
def lasting_cache(private_caches, build, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(build / "gpu-cache"))


def test_conformance(build):
    report = conform(build)
    print(f"\n{report['accepted']} cases accepted, {report['refused']} refused")
    assert report["accepted"] >= 1000


def require_half_precision():
    if not lamina.LayerSupport("GpuAcc", {"FastMathEnabled": True}).capabilities["HasFp16"]:
        pytest.skip("the device has no half precision")


@pytest.mark.parametrize(
    ("tile", "is_fast"), [*product(TILES, ["false"]), *product(STAGED_TILES, ["true"])]
)
def test_each_tile_conforms(build, tile, is_fast):
    if is_fast == "true":
        require_half_precision()
    options = [f"--option=GpuAcc.Tile={tile}", f"--option=GpuAcc.FastMathEnabled={is_fast}"]
    for layer in PRODUCTS:
        assert conform(build, "--layer", layer, "--cases", "0", *options)["accepted"] >= 20


def test_half_precision_is_used_and_survives_any_range():
    require_half_precision()
    options = {"FastMathEnabled": True, "Tile": "32x32"}
    nearly_one = np.float32([[1 + 2**-12]])
    assert multiply(nearly_one, np.float32([[1]]), **options) == 1
    x, weights = whole_numbers(40, 70, 40)
    weights *= 2.0 ** np.arange(-60, 60, 3)[:, None]
    x[::5] *= 2**14
    assert_array_equal(multiply(x, weights, **options), x @ weights.T)


def tune_a_product(tunes):
    x, weights = whole_numbers(128, 64, 128)
    assert_array_equal(multiply(x, weights, TuningEnabled=tunes), x @ weights.T)
    return driver.compilations, driver.last_kernel, driver.last_group


def test_the_tuner_tries_the_tiles_and_a_later_process_has_its_choice(mock, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    compilations, *choice = in_new_process(tune_a_product, True)
    assert compilations == 7
    assert in_new_process(tune_a_product, False) == (0, *choice)


def test_long_attention_matches_the_formula():
    random = np.random.default_rng(5)
    shapes = [(4, 70, 130), (2, 101, 130), (2, 101, 256)]
    query, key, value = tensors = [random.normal(size=shape).astype(np.float32) for shape in shapes]
    graph = lamina.Graph()
    inputs = [graph.add_input(f"x{i}", lamina.TensorInfo(shape)) for i, shape in enumerate(shapes)]
    graph.add_output("y", graph.add(lamina.Attention(scale=0.25, causal=True, window=50), inputs))
    scores = 0.25 * query.astype(float) @ key.repeat(2, 0).transpose(0, 2, 1)
    age = np.arange(31, 101)[:, None] - np.arange(101)
    weights = np.exp(scores) * ((age >= 0) & (age < 50))
    wanted = weights / weights.sum(-1, keepdims=True) @ value.repeat(2, 0)
    assert_allclose(lamina.load(graph, "GpuAcc").run(tensors)[0], wanted, atol=2e-5)


def test_mobilenet_uploads_downloads_and_waits_once(build, corpus):
    model = corpus / "models/mobilenet_v2_int8/model.tflite"
    command = [build / "bin/lamina", "profile", model, "--backends", "GpuAcc"]
    assert "1 upload, 1 download and 1 wait" in subprocess.check_output(command, text=True)


@pytest.mark.parametrize("name", test_corpus.folders("models", "cases"))
def test_outputs_are_within_tolerance(corpus, name):
    test_corpus.test_outputs_are_within_tolerance(corpus, name, BACKENDS, 1)


@pytest.mark.parametrize("name", ONE_REGION)
def test_the_model_is_one_region(corpus, name):
    report = lamina.load(corpus / "models" / name / "model.tflite", BACKENDS).explain()
    assert [workload.backend for workload in report.workloads] == ["GpuAcc"]


def seconds_to_first_result(folder):
    inputs = test_corpus.arrays(folder, "input")
    start = time.perf_counter()
    lamina.load(folder / "model.tflite", "GpuAcc").run(inputs)
    return time.perf_counter() - start


def test_a_second_process_loads_five_times_as_fast(corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("POCL_KERNEL_CACHE", "0")
    folder = corpus / "models/mobilenet_v2_int8"
    first, second = (in_new_process(seconds_to_first_result, folder) for _ in range(2))
    print(f"\nload and first run: {first:.2f} s, then {second:.2f} s")
    assert first >= 5 * second
