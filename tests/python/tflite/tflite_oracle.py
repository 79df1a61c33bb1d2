"""Runs a model in LiteRT and in Lamina, and compares the results."""

from dataclasses import dataclass

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import lamina
from tools.tflite_builder import model_table, pack

REFERENCE = OpResolverType.BUILTIN_REF
OPTIMIZED = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
XNNPACK = OpResolverType.BUILTIN


@dataclass
class Case:
    """The tolerance is `steps` for quantised outputs, `relative` times the largest magnitude for
    floats, and nothing for the rest. `kernels` is for operators that have no reference kernel."""

    graphs: list
    steps: int = 1
    relative: float = 1e-5
    runs: int = 1
    kernels: OpResolverType = REFERENCE

    def __str__(self):
        return "; ".join(
            f"{op.name} {op.options} on "
            + ", ".join(f"{x.type}{list(x.shape)}" if x else "-" for x in op.inputs)
            for op in self.graphs[0].ops
        )


def run_litert(data, feeds, runs=1, kernels=REFERENCE):
    """The outputs of each run."""
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=kernels)
    return run_interpreter(interpreter, feeds, runs)


def run_interpreter(interpreter, feeds, runs=1):
    for port, values in zip(interpreter.get_input_details(), feeds, strict=True):
        if tuple(port["shape"]) != values.shape:
            interpreter.resize_tensor_input(port["index"], values.shape)
    interpreter.allocate_tensors()
    results = []
    for _ in range(runs):
        for port, values in zip(interpreter.get_input_details(), feeds, strict=True):
            interpreter.set_tensor(port["index"], values)
        interpreter.invoke()
        ports = interpreter.get_output_details()
        results.append([read_output(interpreter, port) for port in ports])
    return results


def read_output(interpreter, port):
    if 0 in port["shape"]:
        return np.empty(port["shape"], port["dtype"])
    return np.asarray(interpreter.get_tensor(port["index"]))


def assert_close(found, wanted, steps=0, relative=1e-5):
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    if wanted.dtype.kind == "f":
        magnitude = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
        np.testing.assert_allclose(found, wanted, rtol=0, atol=relative * magnitude + 1e-6)
    elif steps:
        np.testing.assert_allclose(found.astype(np.int64), wanted, rtol=0, atol=steps)
    else:
        np.testing.assert_array_equal(found, wanted)


def with_nothing_known(case):
    """The file with unknown extents and with its plain constants fed at run time, and its feeds.

    Every operator that reads a shape or a value is thereby deferred.
    """
    main = case.graphs[0]
    model = model_table(*case.graphs)
    stored, feeds = model.subgraphs[0], [x.values for x in main.inputs]
    for index, tensor in enumerate(main.tensors()):
        is_plain = tensor.role == "constant" and not tensor.sparsity
        if is_plain and tensor.type == tensor.values.dtype.name.upper():
            stored.tensors[index].buffer = 0
            stored.inputs.append(index)
            feeds.append(tensor.values)
    for index in stored.inputs:
        stored.tensors[index].shapeSignature = [-1] * len(stored.tensors[index].shape)
    return pack(model), feeds


def check(case):
    main = case.graphs[0]
    data, feeds = pack(model_table(*case.graphs)), [x.values for x in main.inputs]
    expected = run_litert(data, feeds, case.runs, case.kernels)
    attempts = {
        "on CpuRef, as imported": (data, feeds, {"backends": "CpuRef", "simplify": False}),
        "on the default list": (data, feeds, {}),
        "with nothing known": (*with_nothing_known(case), {}),
    }
    for title, (file, inputs, options) in attempts.items():
        try:
            session = lamina.load(file, threads=1, **options)
            for outputs in expected:
                for found, wanted, tensor in zip(
                    session.run(inputs), outputs, main.outputs, strict=True
                ):
                    assert_close(found, wanted, case.steps if tensor.scales else 0, case.relative)
        except (AssertionError, lamina.Error) as error:
            raise AssertionError(f"{case}, {title}: {error}") from error
