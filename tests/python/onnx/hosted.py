"""Runs models in ONNX Runtime with Lamina's provider, and tells who ran each node."""

from functools import cache

import onnx
import onnxruntime
import pytest

import lamina

PROVIDER = "LaminaExecutionProvider"


@cache
def devices():
    onnxruntime.register_execution_provider_library(PROVIDER, lamina.onnxruntime_provider_path())
    return [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]


def host_options(optimizes):
    options = onnxruntime.SessionOptions()
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return options


def start(source, options):
    if isinstance(source, onnx.ModelProto):
        source = source.SerializeToString()
    # Python would otherwise answer a provider's failure by trying again without it.
    return onnxruntime.InferenceSession(source, options, enable_fallback=False)


def plain(source, optimizes=False):
    return start(source, host_options(optimizes))


def hosted(source, optimizes=False, replaced=None, **given):
    """By default the provider takes partitions however small they are."""
    options = host_options(optimizes)
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    for name, array in (replaced or {}).items():
        options.add_external_initializers([name], [onnxruntime.OrtValue.ortvalue_from_numpy(array)])
    given = {"threads": 1, "min_partition_work": 0, **given}
    options.add_provider_for_devices(devices(), {name: str(v) for name, v in given.items()})
    return start(source, options)


def assignments(session):
    """By the host's own record: whether Lamina has each group of nodes, and their operators."""
    return [
        (group.ep_name == PROVIDER, [node.op_type for node in group.get_nodes()])
        for group in session.get_provider_graph_assignment_info()
    ]


def partitions(session):
    return [operators for is_ours, operators in assignments(session) if is_ours]


def left_to_host(session):
    return sorted(name for is_ours, names in assignments(session) if not is_ours for name in names)


def checked_hosted(source):
    """After a bad partition the host runs everything itself. So if it has any node, Lamina must
    have a reason for that."""
    session = hosted(source)
    if left_to_host(session):
        with pytest.raises(Exception, match="stays with the host: "):
            hosted(source, fallback=0)
    return session
