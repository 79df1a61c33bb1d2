"""libneuralnetworks.so through ctypes. Models are described as Android's conformance cases are."""

import contextlib
import ctypes as c
import functools
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np

ROOT = Path(__file__).parents[3]
LIBRARY = ROOT / "build/release/lib/libneuralnetworks.so"
HEADER = (ROOT / "hosts/nnapi/include/NeuralNetworks.h").read_text()
CODES = {name: int(value) for name, value in re.findall(r"ANEURALNETWORKS_(\w+) = (\d+)", HEADER)}
PROTOTYPES = re.findall(r"^(int|void|uint64_t) ANeuralNetworks(\w+)\(([^)]*)\);", HEADER, re.M)
OK, NULL, BAD_DATA, OP_FAILED, BAD_STATE, TOO_SMALL, MISSED_DEADLINE = 0, 3, 4, 5, 6, 8, 10

C_TYPES = {
    "bool": c.c_bool,
    "float": c.c_float,
    "size_t": c.c_size_t,
    "uint32_t": c.c_uint32,
    "uint64_t": c.c_uint64,
    "void": None,
}
DTYPES = {
    "BOOL": np.uint8,
    "BOOL8": np.uint8,
    "FLOAT16": np.float16,
    "FLOAT32": np.float32,
    "INT32": np.int32,
    "QUANT16_ASYMM": np.uint16,
    "QUANT16_SYMM": np.int16,
    "QUANT8_ASYMM": np.uint8,
    "QUANT8_ASYMM_SIGNED": np.int8,
    "QUANT8_SYMM": np.int8,
    "QUANT8_SYMM_PER_CHANNEL": np.int8,
}


class OperandType(c.Structure):
    _fields_ = (
        ("type", c.c_int32),
        ("count", c.c_uint32),
        ("dimensions", c.POINTER(c.c_uint32)),
        ("scale", c.c_float),
        ("zero_point", c.c_int32),
    )


class ChannelScales(c.Structure):
    _fields_ = (("axis", c.c_uint32), ("count", c.c_uint32), ("scales", c.POINTER(c.c_float)))


class ResultError(Exception):
    """A result other than NO_ERROR."""


@functools.cache
def api():
    """The header's functions, less their prefix: `api().Model_create`."""
    library = c.CDLL(str(LIBRARY))
    functions = {}
    for result, name, parameters in PROTOTYPES:
        function = functions[name.lstrip("_")] = getattr(library, "ANeuralNetworks" + name)
        function.restype = C_TYPES.get(result, c.c_int32)
        function.argtypes = [
            c.c_void_p if "*" in parameter else C_TYPES.get(parameter.split()[0], c.c_int32)
            for parameter in parameters.split(",")
            if parameter != "void"
        ]
    return SimpleNamespace(**functions)


def check(result):
    if result != OK:
        raise ResultError(result)


def array(c_type, values):
    return (c_type * len(values))(*values)


def counted(indexes):
    return len(indexes), array(c.c_uint32, indexes)


def dtype_of(operand):
    return DTYPES[operand["type"].removeprefix("TENSOR_")]


def type_of(operand):
    count, dimensions = counted(operand["dimensions"])
    fields = operand.get("scale", 0), operand.get("zero_point", 0)
    return c.byref(
        OperandType(CODES[operand["type"]], count, dimensions if count else None, *fields)
    )


def buffer(values):
    return (values.ctypes.data, values.nbytes) if values.size else (None, 0)


def operand(kind, dimensions=(), data=None, **fields):
    """A constant if it has data."""
    lifetime = "temporary" if data is None else "constant"
    return {"type": kind, "dimensions": dimensions, "lifetime": lifetime, "data": data, **fields}


def describe(operands, operations, inputs, outputs):
    steps = [{"op": op, "inputs": reads, "outputs": writes} for op, reads, writes in operations]
    return {"operands": operands, "operations": steps, "inputs": inputs, "outputs": outputs}


@functools.cache
def devices():
    """By backend."""
    count, found = c.c_uint32(), {}
    check(api().getDeviceCount(c.byref(count)))
    for index in range(count.value):
        device, name = c.c_void_p(), c.c_char_p()
        check(api().getDevice(index, c.byref(device)))
        check(api().Device_getName(device, c.byref(name)))
        found[name.value.decode().removeprefix("lamina-")] = device
    return found


def device_list(backends):
    return array(c.c_void_p, [devices()[backend] for backend in backends]), len(backends)


class Client(contextlib.ExitStack):
    """Makes the API's objects, and frees them when it is closed."""

    def make(self, kind, function, *arguments):
        handle = c.c_void_p()
        check(getattr(api(), function)(*arguments, c.byref(handle)))
        self.callback(getattr(api(), f"{kind}_free"), handle)
        return handle

    def create(self, kind, *arguments):
        return self.make(kind, f"{kind}_create", *arguments)

    def add_operand(self, model, index, described):
        check(api().Model_addOperand(model, type_of(described)))
        if channels := described.get("per_channel"):
            scales = array(c.c_float, channels["scales"])
            fields = c.byref(ChannelScales(channels["channel_dim"], len(scales), scales))
            check(api().Model_setOperandSymmPerChannelQuantParams(model, index, fields))
        if described["type"] == "MODEL":
            inner = self.model(described["data"])
            check(api().Model_setOperandValueFromModel(model, index, inner))
        elif described["lifetime"] in ("constant", "no_value"):
            values = np.array(described.get("data", []), dtype_of(described))
            check(api().Model_setOperandValue(model, index, *buffer(values)))

    def model(self, case, finish=True):
        model = self.create("Model")
        for index, described in enumerate(case["operands"]):
            self.add_operand(model, index, described)
        for step in case["operations"]:
            lists = *counted(step["inputs"]), *counted(step["outputs"])
            check(api().Model_addOperation(model, CODES[step["op"]], *lists))
        lists = *counted(case["inputs"]), *counted(case["outputs"])
        check(api().Model_identifyInputsAndOutputs(model, *lists))
        if finish:
            check(api().Model_relaxComputationFloat32toFloat16(model, case.get("relaxed", False)))
            check(api().Model_finish(model))
        return model

    def compile(self, model, backends=None, finish=True):
        if backends:
            arguments = model, *device_list(backends)
            compilation = self.make("Compilation", "Compilation_createForDevices", *arguments)
        else:
            compilation = self.create("Compilation", model)
        if finish:
            check(api().Compilation_finish(compilation))
        return compilation

    def bind(self, compilation, inputs, outputs):
        execution = self.create("Execution", compilation)
        for index, values in enumerate(inputs):
            check(api().Execution_setInput(execution, index, None, *buffer(values)))
        for index, values in enumerate(outputs):
            check(api().Execution_setOutput(execution, index, None, *buffer(values)))
        return execution

    def run(self, compilation, inputs, outputs):
        """Returns the outputs' shapes."""
        execution = self.bind(compilation, inputs, outputs)
        check(api().Execution_compute(execution))
        return [output_shape(execution, index) for index in range(len(outputs))]


def output_shape(execution, index, result=OK):
    rank = c.c_uint32()
    assert api().Execution_getOutputOperandRank(execution, index, c.byref(rank)) == result
    extents = (c.c_uint32 * rank.value)()
    if rank.value:
        assert api().Execution_getOutputOperandDimensions(execution, index, extents) == result
    return list(extents)


def supported(model, count, backends):
    flags = (c.c_bool * count)()
    check(api().Model_getSupportedOperationsForDevices(model, *device_list(backends), flags))
    return list(flags)
