"""Every operator's cases through the delegate, against the plain host."""

import numpy as np
import pytest
from delegated import load
from operator_cases import FAMILIES
from tflite_oracle import assert_close, run_interpreter, run_litert, with_nothing_known

from tools.tflite_builder import model_table, pack

VARIABLES = "ASSIGN_VARIABLE CALL_ONCE READ_VARIABLE VAR_HANDLE"
# The operators that stay with the host in some of a family's cases. Lamina must run all the others.
LEFT = {
    "division": "DIV",
    "integer_lstms": "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM",
    "multinomials": "MULTINOMIAL",
    "non_max_suppression": "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5",
    "products_of_another_width": "FULLY_CONNECTED",
    "random_floats": "RANDOM_STANDARD_NORMAL RANDOM_UNIFORM",
    "slicing": "STRIDED_SLICE",
    "slicing_by_length": "STRIDED_SLICE",
    "stablehlo_cases": "STABLEHLO_CASE",
    # The file stores no shapes between its operators.
    "computed_shapes": "RESHAPE SOFTMAX",
    # Without a constant, nothing leads from the host's tensors to the file.
    "composites": "STABLEHLO_COMPOSITE",
    "stablehlo_scatters": "STABLEHLO_SCATTER STABLEHLO_ADD STABLEHLO_MAXIMUM STABLEHLO_MINIMUM "
    "STABLEHLO_MULTIPLY",
    "stablehlo_windows": "STABLEHLO_REDUCE_WINDOW MINIMUM MUL",
    # The host keeps the variables, and the branches and loops that use them.
    "computed_initial_values": f"{VARIABLES} DEQUANTIZE FILL",
    "operators_with_state_in_loops": "ASSIGN_VARIABLE CALL_ONCE VAR_HANDLE "
    "LESS RANDOM_UNIFORM WHILE",
    "resource_variables": VARIABLES,
    "variables_in_branches": f"{VARIABLES} IF LESS WHILE",
    "variables_in_loops": f"{VARIABLES} LESS WHILE",
}


def assert_gives(delegated, case, feeds, expected):
    found = run_interpreter(delegated.interpreter, feeds, case.runs)
    for ours, hosts in zip(found, expected, strict=True):
        for array, wanted, tensor in zip(ours, hosts, case.graphs[0].outputs, strict=True):
            assert_close(array, wanted, case.steps if tensor.scales else 0, case.relative)


def check(capfd, case):
    """Returns the operators that stayed with the host, and why."""
    main = case.graphs[0]
    data, feeds = pack(model_table(*case.graphs)), [x.values for x in main.inputs]
    expected = run_litert(data, feeds, case.runs, case.kernels)
    delegated = load(capfd, data, case.kernels)
    assert {*delegated.taken, *delegated.left} >= {op.name for op in main.ops}
    if not delegated.left:
        assert delegated.partitions == 1
    assert_gives(delegated, case, feeds, expected)

    # The host's own kernels need some of those constants, so only Lamina's get this form.
    data, feeds = with_nothing_known(case)
    unknown = load(capfd, data, case.kernels)
    if not unknown.left:
        assert_gives(unknown, case, feeds, expected)
    return delegated.left


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)
def test_gives_the_hosts_answer_or_leaves_the_node(family, capfd):
    left = {}
    for case in family(np.random.default_rng(0)):
        try:
            left |= check(capfd, case)
        except (AssertionError, RuntimeError) as error:
            raise AssertionError(f"{case}: {error}") from error
    assert set(left) == set(LEFT.get(family.__name__, "").split()), left
