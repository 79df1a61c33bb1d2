"""The cache of packed weights on disk."""

import os
import pickle
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from changed_files import truncate
from large_models import Lookup

import lamina

LOOKUP = Lookup()
DAY = 24 * 60 * 60


@pytest.fixture
def path(tmp_path):
    return LOOKUP.save(tmp_path / "m.onnx")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "not yet/there"


def entries(cache):
    """A file that is written again gets another inode."""
    return {file.name: file.stat().st_ino for file in cache.iterdir()}


def age(file, days):
    os.utime(file, (time.time() - days * DAY,) * 2)


def test_a_second_load_maps_the_weights_and_does_not_read_them(path, cache):
    LOOKUP.check(lamina.load(path, weight_cache=cache))
    written = entries(cache)
    assert len(written) == len(LOOKUP.matrices) + 1
    model = lamina.Model(path, weight_cache=cache)
    truncate(path)
    session = lamina.Session(model)
    assert entries(cache) == written
    maps = Path("/proc/self/maps").read_text()
    assert all(name in maps for name in written)
    shutil.rmtree(cache)
    LOOKUP.check(session)


def test_weights_from_bytes_are_found_by_their_content(path, cache):
    session = lamina.load(path.read_bytes(), weight_cache=cache)
    written = entries(cache)
    assert len(written) == len(LOOKUP.matrices)
    LOOKUP.check(pickle.loads(pickle.dumps(session)))
    assert entries(cache) == written
    other = Lookup(shift=1)
    other.check(lamina.load(other.proto().SerializeToString(), weight_cache=cache))


@pytest.mark.parametrize("form", ["raw_data", "external"])
def test_new_weights_of_the_same_size_and_date_are_packed_again(tmp_path, cache, form):
    path, other = tmp_path / "m.onnx", Lookup(shift=1)
    weights = LOOKUP.save(path, form)
    LOOKUP.check(lamina.load(path, weight_cache=cache))
    (tmp_path / "other").mkdir()
    before = weights.stat()
    weights.write_bytes(other.save(tmp_path / "other/m.onnx", form).read_bytes())
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    other.check(lamina.load(path, weight_cache=cache))


def test_the_same_weights_folded_another_way_are_packed_again(tmp_path, cache):
    path = tmp_path / "m.onnx"
    LOOKUP.save(path, "external")
    LOOKUP.check(lamina.load(path, weight_cache=cache))
    two, three = np.float32(2).tobytes(), np.float32(3).tobytes()
    assert path.read_bytes().count(two) == 1
    path.write_bytes(path.read_bytes().replace(two, three))
    LOOKUP.check(lamina.load(path, weight_cache=cache), factor=3)
    assert len(entries(cache)) == 1 + len(LOOKUP.matrices) * 3 // 2


def flipped(content, index):
    changed = bytearray(content)
    changed[index] ^= 0x40
    return changed


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[:-1],
        lambda own, other: own + b"0",
        lambda own, other: bytes(len(own)),
        lambda own, other: flipped(own, 500_003),
        lambda own, other: flipped(own, -1),
        lambda own, other: other,
    ],
    ids=["empty", "short", "long", "zeros", "weight", "checksum", "swapped"],
)
def test_a_damaged_entry_is_rebuilt(path, cache, damage):
    lamina.load(path, weight_cache=cache)
    whole = {file: file.read_bytes() for file in cache.iterdir()}
    contents = list(whole.values())
    for i, file in enumerate(whole):
        file.write_bytes(damage(contents[i], contents[i - 1]))
    LOOKUP.check(lamina.load(path, weight_cache=cache))
    assert {file: file.read_bytes() for file in cache.iterdir()} == whole


def test_processes_fill_one_cache_at_once(path, cache):
    script = (
        "import sys, lamina;"
        "outputs = lamina.load(sys.argv[1], weight_cache=sys.argv[2]).run([7]);"
        "print(outputs['y7'][0, 0])"
    )
    command = [sys.executable, "-c", script, path, cache]
    children = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    expected = 2 * LOOKUP.table[7] @ LOOKUP.matrices[7][:, 0]
    assert [float(child.communicate()[0]) for child in children] == [expected] * 3
    written = entries(cache)
    assert len(written) == len(LOOKUP.matrices) + 1
    LOOKUP.check(lamina.load(path, weight_cache=cache))
    assert entries(cache) == written


def test_only_the_caches_own_unused_files_are_pruned(path, cache):
    lamina.load(path, weight_cache=cache)
    used = set(cache.iterdir())
    own = "0" * 32 + ".lamina-weights"
    unused = {cache / own, cache / f"{own}.a1B2c3"}
    foreign = {cache / name for name in ("notes", "mine.lamina-weights", f"{own}.bak", "0" * 32)}
    recent = cache / ("1" * 32 + ".lamina-weights")
    for file in used | unused | foreign | {recent}:
        file.touch()
        age(file, 20 if file == recent else 40)
    lamina.load(path, weight_cache=cache)
    lamina.load(Lookup(matrices=1).proto().SerializeToString(), weight_cache=cache)
    left = set(cache.iterdir())
    assert left >= used | foreign | {recent}
    assert not left & unused


def test_a_folder_that_cannot_be_made_is_named(path):
    with pytest.raises(lamina.FileError, match=r"weight cache '.*m.onnx/below': Not a directory"):
        lamina.Model(path, weight_cache=path / "below")


def test_a_failed_write_is_an_error_and_leaves_nothing(path, cache):
    script = (
        "import resource, sys, lamina;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096));"
        "lamina.load(sys.argv[1], weight_cache=sys.argv[2])"
    )
    result = subprocess.run([sys.executable, "-Bc", script, path, cache], capture_output=True)
    assert b"FileError: cannot write to the weight cache" in result.stderr
    assert not entries(cache)


@pytest.mark.parametrize("given", ["", 3, True])
def test_the_option_is_a_path(path, given):
    with pytest.raises(lamina.InvalidArgument, match="weight_cache must be a folder's path"):
        lamina.load(path, weight_cache=given)
