"""GpuAcc's long checks, which `make check-gpu` runs."""

import subprocess
import time

import pytest
import test_corpus
from on_device import conform, in_new_process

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
TILES = ["128x128", "128x64", "64x64", "32x32", "1x64", "8x8", "4x8", "1x8"]
PRODUCTS = ["Convolution2d", "TransposeConvolution2d", "BatchMatMul", "CompressedFullyConnected"]


@pytest.fixture(autouse=True)
def lasting_cache(private_caches, build, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(build / "gpu-cache"))


def test_conformance(build):
    report = conform(build)
    print(f"\n{report['accepted']} cases accepted, {report['refused']} refused")
    assert report["accepted"] >= 1000


@pytest.mark.parametrize("is_fast", ["false", "true"])
@pytest.mark.parametrize("tile", TILES)
def test_each_tile_conforms(build, tile, is_fast):
    options = [f"--option=GpuAcc.Tile={tile}", f"--option=GpuAcc.FastMathEnabled={is_fast}"]
    for layer in PRODUCTS:
        assert conform(build, "--layer", layer, "--cases", "0", *options)["accepted"] >= 20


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
