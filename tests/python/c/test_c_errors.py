"""Whatever a caller gets wrong, it gets a status and a message."""

import re
import threading

import numpy as np
import pytest
from c_client import (
    DIGITS,
    NULL,
    address,
    call,
    fails,
    ffi,
    get,
    info,
    lib,
    load,
    options,
    quantization,
    run,
    session_of,
    shape,
    string,
    tensor,
    text,
    value,
)
from c_header import HEADER, functions

IMAGE = np.zeros((1, 16, 16, 1), np.int8)
MAY_BE_NULL = {
    "model_load": {"options"},
    "model_load_memory": {"options"},
    "file_open": {"options"},
    "file_from_memory": {"release", "context"},
    "file_signatures": {"options"},
    "file_load": {"options"},
    "tensor_convert": {"quantization"},
    "session_run_into": {"outputs"},
    "session_set_cancel_callback": {"context"},
    "session_set_observer": {"context"},
    "load_plugin": {"id"},
}


def sound_argument(kind):
    """Good enough that the call gets as far as any null pointer."""
    if kind.kind == "function":
        return NULL
    if kind.kind != "pointer":
        return 1
    name = kind.item.cname.removeprefix("struct ").removeprefix("lamina_")
    makers = {
        "char": lambda: string("layers"),
        "char *": lambda: [string("CpuRef")],
        "void": lambda: address(IMAGE),
        "options": options,
        "model": lambda: load(DIGITS),
        "session": lambda: session_of(DIGITS),
        "file": lambda: get("file_open", DIGITS, NULL),
        "backend": lambda: get("backend_open", "CpuRef", NULL, 0),
        "tensor": lambda: [tensor(IMAGE)],
        "tensor_info": lambda: [info("int8", [1])],
        "value": lambda: [value("a", "BOOL")],
    }
    return makers[name]() if name in makers else ffi.new(kind)


def required_pointers():
    for function, parameters in functions(HEADER).items():
        name = function.removeprefix("lamina_")
        if ffi.typeof(getattr(lib, function)).result.kind != "enum":
            continue
        for place, parameter in enumerate(parameters):
            label = re.search(r"\*+ ?(?:const\* )?(\w+)", parameter)
            if label and label[1] not in MAY_BE_NULL.get(name, ()):
                yield pytest.param(name, place, label[1], id=f"{name}-{label[1]}")


@pytest.mark.parametrize(("function", "place", "name"), [*required_pointers()])
def test_each_null_pointer_is_named(function, place, name):
    kinds = ffi.typeof(getattr(lib, f"lamina_{function}")).args
    arguments = [NULL if at == place else sound_argument(kind) for at, kind in enumerate(kinds)]
    with fails("INVALID_ARGUMENT", f"{name} is null"):
        call(function, *arguments)


def test_freeing_nothing_is_no_failure():
    lib.lamina_session_reset(NULL)
    for name in functions(HEADER):
        if name.endswith("_free"):
            getattr(lib, name)(NULL)
    assert text(lib.lamina_last_error()) == "session is null"


def changed(**members):
    return {**tensor(IMAGE), **members}


def described(**members):
    return changed(info={**info("int8", IMAGE.shape), **members})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "inputs[0]: 0 is not a lamina_type"),
        (described(type=99), "inputs[0]: 99 is not a lamina_type"),
        (described(shape={"rank": 9}), "inputs[0]: rank 9 is not from 0 to 8"),
        (described(shape={"rank": -2}), "inputs[0]: rank -2 is not from 0 to 8"),
        (described(shape={"rank": -1}), "inputs[0]: shape [...] is not fully known"),
        (described(shape=shape(-1, 256)), "inputs[0]: shape [?, 256] is not fully known"),
        (described(shape=shape(-5)), "inputs[0]: extent -5 is negative"),
        (described(shape=shape(2**40, 2**40)), "too many elements"),
        (described(shape=shape(256)), "is int8 [256], but the model takes int8 [1, 16, 16, 1]"),
        (described(type=lib.LAMINA_UINT8), "input 0 ('image') is uint8"),
        (described(quantization=[1, NULL, NULL, 0]), "inputs[0]: quantization.scales is null"),
        (described(quantization=quantization([0])), "scale 0 is not positive"),
        (described(quantization=quantization([1], [999])), "zero point 999 is out of range"),
        (described(quantization=quantization([1, 2], axis=7)), "along axis 7 do not fit"),
        (changed(bytes=255), "inputs[0]: int8 [1, 16, 16, 1] takes 256 bytes, but 255 were given"),
        (changed(data=NULL), "null or misaligned"),
        (tensor(np.zeros(9, np.uint8)[1:].view(np.float32)), "null or misaligned"),
    ],
)
def test_a_bad_input_is_named(given, message):
    session = session_of(DIGITS)
    with fails("INVALID_ARGUMENT", message):
        run(session, [given])
    assert run(session, [IMAGE])[0].shape == (1, 10)


def test_wrong_counts_are_named():
    session = session_of(DIGITS)
    with fails("INVALID_ARGUMENT", "takes 1 inputs ('image'), but 2 were given"):
        run(session, [IMAGE, IMAGE])
    with fails("INVALID_ARGUMENT", "output_count is 2, but the model has 1"):
        run(session, [IMAGE], 2)
    with fails("INVALID_ARGUMENT", f"{2**64 - 1} bytes are too many"):
        get("model_load_memory", b"x", 2**64 - 1, NULL)


def test_a_failed_load_says_why_and_gives_null(tmp_path):
    with fails("FILE_ERROR", "absent.onnx"):
        load(str(tmp_path / "absent.onnx"))
    with fails("INVALID_MODEL", "it is empty"):
        get("model_load_memory", NULL, 0, NULL)
    with fails("INVALID_ARGUMENT", "'Npu'"):
        load(DIGITS, backends=["Npu"])
    model = ffi.new("lamina_model**", ffi.cast("lamina_model*", 8))
    assert lib.lamina_model_load_memory(b"junk", 4, NULL, model) == lib.LAMINA_INVALID_MODEL
    assert model[0] == NULL


def test_each_thread_has_its_own_message():
    seen = []

    def fail_elsewhere():
        seen.append(text(lib.lamina_last_error()))
        lib.lamina_options_create(NULL)
        seen.append(text(lib.lamina_last_error()))

    lib.lamina_session_reset(NULL)
    message = lib.lamina_last_error()
    thread = threading.Thread(target=fail_elsewhere)
    thread.start()
    thread.join()
    load(DIGITS)
    assert [*seen, text(message)] == ["", "options is null", "session is null"]


def test_statuses_and_types_have_the_headers_names():
    for number, name in ffi.typeof("lamina_status").elements.items():
        assert text(lib.lamina_status_name(number)) == name
    for number, name in ffi.typeof("lamina_type").elements.items():
        assert f"LAMINA_{text(lib.lamina_type_name(number)).upper()}" == name
    assert text(lib.lamina_status_name(99)) == text(lib.lamina_type_name(0)) == "unknown"
