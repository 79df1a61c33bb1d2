"""Holds a live model to its results while its files change."""

import numpy as np

import lamina


def truncate(path):
    path.write_bytes(b"")


def overwrite(path):
    """In place, as a mapping of the file would see it."""
    with path.open("r+b") as file:
        file.write(b"\x3f" * path.stat().st_size)


def assert_unchanged_by(change, path, files, weights, backend):
    """The model at `path` multiplies any number of rows by `weights`. Returns its session."""
    model = lamina.Model(path, backend, threads=1)
    session, unplanned = lamina.Session(model), lamina.Model(path, backend, threads=1)
    assert_multiplies(session, weights, rows=1)
    for file in files:
        change(file)
    for rows in (1, 50):
        for each in (session, lamina.Session(model), lamina.Session(unplanned)):
            assert_multiplies(each, weights, rows)
    return session


def whole_numbers(*shape):
    """Small enough for products to be exact."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


def assert_multiplies(session, weights, rows):
    x = whole_numbers(rows, len(weights))
    np.testing.assert_array_equal(session.run(x)[0], x @ weights)
