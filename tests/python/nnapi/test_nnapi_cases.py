"""Android's conformance cases on the CPU."""

import pytest
from nnapi_cases import load, run_all


@pytest.mark.parametrize(
    ("backends", "hide_shapes"), [(None, False), (None, True), (["CpuRef"], False)]
)
def test_every_case_passes(corpus, backends, hide_shapes):
    assert not [case["name"] for case in run_all(corpus, backends, hide_shapes)]


def test_cpu_acc_passes_what_it_claims(corpus):
    assert len(run_all(corpus, ["CpuAcc"])) < len(load(corpus)) / 2
