"""Gives damaged models to another engine that has Lamina's plug-in, under AddressSanitizer.

Those engines may crash or hang on such a file by themselves, so all runs are in child processes.
"""

import contextlib
import hashlib
import mmap
import os
import re
import signal
import tempfile
from collections import Counter
from pathlib import Path

import pytest

SECONDS = 5
LATE = f"It took more than {SECONDS} seconds."
FUZZ = Path(__file__).parents[2] / "build/fuzz"
FINDINGS = FUZZ / "findings"
FAILED, RAN, DIED = 1, 2, 3
# A damaged extent may ask for more than tools/sanitize.sh lets one allocation have.
TOO_LARGE = re.compile("AddressSanitizer: (allocation-size-too-big|out-of-memory)")


def kept_by_fuzzer(kind):
    """Well formed but odd, these get further than files with a changed byte do."""
    paths = sorted(FUZZ.glob(f"corpus/{kind}/*"))[:3000]
    if not paths:
        pytest.skip("`make fuzz` has not run")
    return [(path.read_bytes(),) for path in paths]


def until_death(run, cases):
    """The outcomes of the cases up to the first that ends the process, and its last words."""
    outcomes = mmap.mmap(-1, len(cases))
    with tempfile.TemporaryFile(buffering=0) as log:
        if (child := os.fork()) == 0:
            os.dup2(log.fileno(), 2)
            for index, case in enumerate(cases):
                log.truncate(log.seek(0))
                signal.alarm(SECONDS)
                outcomes[index], outcome = DIED, FAILED
                with contextlib.suppress(Exception):  # The hosts' errors share no narrower base.
                    run(*case)
                    outcome = RAN
                outcomes[index] = outcome
            os._exit(0)
        is_late = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGALRM
        log.seek(0)
        report = log.read().decode(errors="replace") + (LATE if is_late else "")
        return list(outcomes[:].rstrip(b"\0")), report


def is_laminas_fault(report, run_alone, case):
    is_divided = "lamina: took" in report
    # A valid model may ask for any time, but dividing it among the engines must end.
    if TOO_LARGE.search(report) or (is_divided and report.endswith(LATE)):
        return False
    # A later stack tells only where the memory came from.
    if "liblamina" in report.partition("#0 ")[2].partition("\n\n")[0]:
        return True
    # Whether a host's own stray read kills it is a matter of chance.
    if is_divided and "runs in partition" not in report:
        return False
    return until_death(run_alone, [case])[0] != [DIED]


def assert_no_worse_with_lamina(run_alone, run_with_lamina, cases):
    """A case is a file and any feeds. The process may die only where it would without Lamina, and
    never in Lamina's code."""
    cases, counts, findings = list(cases), Counter(), []
    while cases:
        outcomes, report = until_death(run_with_lamina, cases)
        counts.update(outcomes)
        last, cases = cases[len(outcomes) - 1], cases[len(outcomes) :]
        if outcomes[-1] == DIED and is_laminas_fault(report, run_alone, last):
            FINDINGS.mkdir(parents=True, exist_ok=True)
            path = FINDINGS / f"hosted-{hashlib.sha1(last[0]).hexdigest()}"
            path.write_bytes(last[0])
            findings.append(f"{path}:\n{report[:3000]}")
    print(f"{counts[RAN]} ran, {counts[FAILED]} gave an error, {counts[DIED]} ended the process")
    assert not findings, "\n".join(findings)
    assert counts[RAN] > 0
    assert counts[FAILED] > 0
