"""Builds small ONNX models, and holds Lamina to ONNX Runtime on them."""

import numpy as np
import onnx
import onnxruntime
from hosted import checked_hosted
from onnx import helper, numpy_helper

import lamina

node = helper.make_node


def microsoft(operator, inputs, outputs, **attributes):
    return node(operator, inputs, outputs, domain="com.microsoft", **attributes)


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def declare(name, dtype=np.float32, shape=None):
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape)


def graph(nodes, inputs, outputs, constants=None):
    """An input is an array, or its declaration; an output is a name, or its declaration."""
    if isinstance(inputs, dict):
        inputs = [declare(name, array.dtype, array.shape) for name, array in inputs.items()]
    outputs = [onnx.ValueInfoProto(name=o) if isinstance(o, str) else o for o in outputs]
    initializers = [numpy_helper.from_array(np.asarray(v), k) for k, v in (constants or {}).items()]
    return helper.make_graph(nodes, "graph", inputs, outputs, initializers)


def model(nodes, inputs, outputs=("y",), constants=None, opset=17, functions=()):
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    if any(each.domain == "com.microsoft" for each in nodes):
        opsets.append(helper.make_opsetid("com.microsoft", 1))
    source = graph(nodes, inputs, outputs, constants)
    return helper.make_model(source, opset_imports=opsets, ir_version=10, functions=functions)


def free_model(nodes, feed, axes, outputs=("y",), constants=None, opset=17):
    """Its inputs are like `feed`, but `axes` gives some of them names, by input and axis."""
    inputs = [
        declare(name, x.dtype, [axes.get(name, {}).get(*each) for each in enumerate(x.shape)])
        for name, x in feed.items()
    ]
    return model(nodes, inputs, outputs, constants, opset)


def load(proto, **options):
    return lamina.load(proto.SerializeToString(), **{"threads": 1, **options})


def oracle(source, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    if isinstance(source, onnx.ModelProto):
        source = source.SerializeToString()
    return onnxruntime.InferenceSession(source, options).run(None, feeds)


def assert_outputs(found, expected):
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        if theirs.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


def assert_matches(proto, *feeds):
    """On each of the feeds in turn: by default, on CpuRef alone with nothing simplified, and
    inside ONNX Runtime."""
    sessions = [load(proto), load(proto, backends="CpuRef", simplify=False)]
    provided = checked_hosted(proto)
    for feed in feeds:
        expected = oracle(proto, feed)
        for session in sessions:
            assert_outputs(session.run(feed), expected)
        assert_outputs(provided.run(None, feed), expected)
    return sessions[0]


def layer_types(session):
    return [layer.type for layer in session.explain().layers]
