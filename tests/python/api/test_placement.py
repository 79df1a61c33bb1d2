import pickle

import pytest
from api_models import floats, sum_and_difference

import lamina

PINS = {"subtract": "CpuRef"}


def test_pins_override_the_order_and_survive_a_pickle():
    session = pickle.loads(pickle.dumps(lamina.load(sum_and_difference(), pins=PINS)))
    placed = {layer.name: layer.backend for layer in session.explain().layers}
    assert placed == {"add": "CpuAcc", "subtract": "CpuRef"}
    assert session.run([floats(5, 7), floats(1, 2)])["difference"].tolist() == [4, 5]


def test_a_backend_that_is_not_required_is_refused():
    lamina.load(sum_and_difference(), require="CpuAcc")
    with pytest.raises(lamina.UnsupportedModel, match="runs on CpuRef, not CpuAcc"):
        lamina.load(sum_and_difference(), backends="CpuRef,CpuAcc", require="CpuAcc")


def test_too_many_partitions_are_refused():
    lamina.load(sum_and_difference(), max_partitions=1)
    with pytest.raises(lamina.UnsupportedModel, match="at most 1"):
        lamina.load(sum_and_difference(), pins=PINS, max_partitions=1)


@pytest.mark.parametrize(
    "bad",
    [{"pins": {"add": 1}}, {"pins": {"ad": "CpuRef"}}, {"require": ""}, {"max_partitions": 0}],
)
def test_bad_values_are_refused(bad):
    with pytest.raises(lamina.InvalidArgument):
        lamina.load(sum_and_difference(), **bad)
