"""Calls the C API as another language would: through cffi, from the header alone."""

import re

import cffi
import ml_dtypes
import numpy as np
import pytest
from c_header import HEADER, LIBRARY, ROOT, declarations

ffi = cffi.FFI()
ffi.cdef(declarations(HEADER))
lib = ffi.dlopen(str(LIBRARY))
NULL = ffi.NULL
DIGITS = str(ROOT / "examples/digits/digits.tflite")
# What the structs that the tests make point at.
KEPT = []


class CallError(Exception):
    pass


def fails(status, message):
    return pytest.raises(CallError, match=f"^LAMINA_{status}: .*{re.escape(message)}")


def text(pointer):
    return ffi.string(pointer).decode()


def names(listed):
    return [text(name) for name in items(listed.names, listed.count)]


def items(array, count):
    return [array[index] for index in range(count)]


def kept(value):
    KEPT.append(value)
    return value


def string(value):
    return kept(ffi.new("char[]", value.encode()))


def call(name, *arguments):
    encoded = [each.encode() if isinstance(each, str) else each for each in arguments]
    status = getattr(lib, f"lamina_{name}")(*encoded)
    if status != lib.LAMINA_OK:
        message = text(lib.lamina_last_error()).replace("\n", " ")
        raise CallError(f"{text(lib.lamina_status_name(status))}: {message}")


def get(name, *arguments):
    """What a function gives through its last parameter. One that is ours is freed when dropped."""
    result = ffi.new(ffi.typeof(getattr(lib, f"lamina_{name}")).args[-1])
    call(name, *arguments, result)
    kind = re.match(r"(?:struct )?(\w+)", ffi.typeof(result).cname)[1]
    free = getattr(lib, f"{kind}_free", None)
    return ffi.gc(result[0], free) if free else result[0]


def options(**settings):
    """A tuple holds the arguments of a setter that takes several."""
    handle = get("options_create")
    for name, given in settings.items():
        if name == "backends":
            given = ([string(each) for each in given], len(given))
        call(f"options_set_{name}", handle, *(given if isinstance(given, tuple) else [given]))
    return handle


def load(source, **settings):
    given = options(**{"threads": 1, **settings})
    if isinstance(source, str):
        return get("model_load", source, given)
    data = source if isinstance(source, bytes) else source.SerializeToString()
    return get("model_load_memory", data, len(data), given)


def describe(model):
    return get("model_describe", kept(model))


def session_of(source, **settings):
    """The model's handle and the options are freed at once."""
    return get("session_create", load(source, **settings))


def shape(*extents):
    return {"rank": len(extents), "extents": extents}


def extents(given):
    return None if given.rank < 0 else list(given.extents)[: given.rank]


def quantization(scales, zero_points=None, axis=0):
    points = kept(ffi.new("int32_t[]", zero_points)) if zero_points else NULL
    return [len(scales), kept(ffi.new("float[]", scales)), points, axis]


def info(dtype, sizes, **others):
    return {"type": getattr(lib, f"LAMINA_{dtype.upper()}"), "shape": shape(*sizes), **others}


def address(array):
    return ffi.cast("void*", kept(array).ctypes.data)


def tensor(array, **others):
    described = info(array.dtype.name, array.shape, **others)
    return {"info": described, "data": address(array), "bytes": array.nbytes}


def buffer(array):
    return [NULL, 0] if array is None else [address(array), array.nbytes]


def values(given):
    name = text(lib.lamina_type_name(given.info.type))
    data = ffi.buffer(given.data, given.bytes)[:]
    return np.frombuffer(data, getattr(ml_dtypes, name, name)).reshape(extents(given.info.shape))


def value(name, kind, **members):
    return {"name": string(name), "kind": getattr(lib, f"LAMINA_VALUE_{kind}"), **members}


def run_raw(session, inputs, count=1, into=None):
    given = [tensor(each) if isinstance(each, np.ndarray) else each for each in inputs]
    outputs = kept(ffi.new("lamina_tensor[]", count))
    if into is None:
        call("session_run", session, given, len(given), outputs, count)
    else:
        call("session_run_into", session, given, len(given), [*map(buffer, into)], outputs, count)
    return outputs


def run(session, inputs, count=1, into=None):
    return [values(output) for output in run_raw(session, inputs, count, into)]
