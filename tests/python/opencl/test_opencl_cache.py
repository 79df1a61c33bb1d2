"""The files that keep compiled programs and tuned work-group sizes."""

import stat

import pytest
from on_device import check_three_tables, driver, in_new_process, load, three_tables

import lamina

pytestmark = pytest.mark.usefixtures("mock")


def compilations(**options):
    """How many programs a new backend compiles from source. One with options is never shared."""
    driver.compilations = 0
    check_three_tables(load(three_tables(), Device="", **options))
    return driver.compilations


def test_a_second_process_compiles_nothing(tmp_path):
    assert in_new_process(compilations) == 1
    assert in_new_process(compilations) == 0
    folder = tmp_path / "lamina"
    (file,) = folder.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, file)] == [0o700, 0o600]


def spoil_the_cache(folder):
    compilations()
    (file,) = folder.iterdir()
    good = file.read_bytes()
    flipped = bytearray(good)
    flipped[len(good) // 2] ^= 1
    for damaged in [b"", good[:5], good[:-1], good + b"\0", flipped]:
        file.write_bytes(damaged)
        assert (compilations(), compilations()) == (1, 0)

    file.chmod(0o666)
    assert (compilations(), compilations()) == (1, 0)

    driver.refuses_binaries = 1
    assert compilations() == 1
    driver.refuses_binaries = 0

    driver.driver_letter = ord("x")
    assert compilations() == 1
    (other,) = set(folder.iterdir()) - {file}
    other.write_bytes(good)
    assert (compilations(), compilations()) == (1, 0)


def test_a_damaged_stale_or_exposed_cache_is_rebuilt(tmp_path):
    in_new_process(spoil_the_cache, tmp_path / "lamina")


def move_and_disable_the_cache(folder):
    assert [compilations(CacheEnabled=False) for _ in range(2)] == [1, 1]
    assert lamina.LayerSupport("GpuAcc", {"CacheEnabled": False}).cache_files == 0
    assert list(folder.iterdir()) == []

    assert [compilations(CacheDirectory=str(folder / "a/b")) for _ in range(2)] == [1, 0]
    (file,) = (folder / "a/b").iterdir()
    assert compilations(CacheDirectory=str(file / "cannot be made")) == 1


def test_the_cache_can_be_moved_or_disabled(tmp_path):
    in_new_process(move_and_disable_the_cache, tmp_path)


def tune(folder):
    driver.largest_group = 32
    compilations(TuningEnabled=True)
    assert len(list(folder.iterdir())) == lamina.number_of_cache_files("GpuAcc") == 2

    # The usual size would be 64.
    driver.largest_group = 0
    for tunes in (False, True):
        driver.launches = 0
        assert compilations(TuningEnabled=tunes) == 0
        assert (driver.launches, driver.last_group) == (3, 32)


def test_tuned_sizes_are_remembered(tmp_path):
    in_new_process(tune, tmp_path / "lamina")
