"""Runs a child process that has 2 GB of address space."""

import os
import resource
import subprocess
from pathlib import Path

LAMINA = Path(__file__).parents[2] / "build/release/bin/lamina"
CAP = 2_000_000_000


def capped(*command):
    return subprocess.run(
        list(map(str, command)),
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        # Each of OpenBLAS's threads would reserve address space.
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
    )


def capped_error(*arguments):
    """The one line with which the `lamina` command fails."""
    result = capped(LAMINA, *arguments, "--threads", 1)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), (
        result.stderr
    )
    return result.stderr
