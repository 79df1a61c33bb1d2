"""Options, reports and questions to backends, through the C API."""

import re
import subprocess
import sys

import pytest
from c_client import (
    DIGITS,
    NULL,
    call,
    describe,
    fails,
    ffi,
    get,
    info,
    items,
    kept,
    lib,
    load,
    names,
    options,
    quantization,
    run,
    session_of,
    shape,
    string,
    text,
    value,
)
from c_header import HEADER, functions
from onnx_models import declare, floats, model, node

import lamina

PRODUCT = model(
    [node("MatMul", ["x", "w"], ["y"])], [declare("x", shape=["n", 3])], ["y"], {"w": floats(3, 5)}
)


def explain(source, **settings):
    return kept(get("model_explain", load(source, **settings), NULL, 0))


def backends_of(report):
    layers = items(report.layers, report.layer_count)
    return [text(layer.backend) if layer.backend else None for layer in layers]


def test_every_option_has_a_setter(root):
    struct = (root / "include/lamina/options.h").read_text().split("struct Options {")[1]
    members = re.findall(r"^  \S+ (\w+)(?:\{| =)", struct, re.MULTILINE)
    setters = {name.removeprefix("lamina_options_set_") for name in functions(HEADER)}
    assert {"backends", "weight_cache"} < {*members}
    assert [name for name in members if not {name, name.removesuffix("s")} & setters] == []


def test_backends_threads_and_pins_are_obeyed():
    assert backends_of(explain(DIGITS, backends=["CpuRef"])) == ["CpuRef"] * 6
    assert describe(load(DIGITS, threads=3)).threads == 3
    given = options(pin=("Softmax", "GpuAcc"))
    call("options_set_pin", given, "Softmax", "CpuRef")  # The later one counts.
    report = get("model_explain", get("model_load", DIGITS, given), NULL, 0)
    assert backends_of(report) == ["CpuAcc"] * 5 + ["CpuRef"]
    assert (text(report.verdict), report.partitions) == ("6 layers in 2 partitions", 2)
    assert text(report.layers[5].note) == "pinned to CpuRef"
    last = report.workloads[report.workload_count - 1]
    assert (text(last.type), names(last.layers)) == ("Softmax", ["probabilities"])


@pytest.mark.parametrize(
    "settings",
    [{"require": "CpuRef"}, {"max_partitions": 1, "pin": ("Softmax", "CpuRef")}],
    ids=str,
)
def test_an_unwanted_fallback_is_refused_and_explained(settings):
    violation = names(explain(DIGITS, **settings).violations)[0]
    with fails("UNSUPPORTED_MODEL", violation):
        session_of(DIGITS, **settings)


def test_simplifying_and_adapting_can_be_turned_off():
    nodes = [node("Transpose", ["x"], ["h"]), node("Transpose", ["h"], ["t"])]
    twice = model([*nodes, node("Neg", ["t"], ["y"])], {"x": floats(2, 3)})
    assert [explain(twice, simplify=on).layer_count for on in (True, False)] == [1, 3]
    half = model([node("Softmax", ["x"], ["y"])], {"x": floats(2, 3).astype("float16")})
    placed = [explain(half, backends=["CpuAcc"], adapt=on).placed for on in (True, False)]
    assert placed == [True, False]


@pytest.mark.parametrize("limit", ["tensor_bytes", "memory_bytes", "layers"])
def test_limits_are_set_by_name(limit):
    with fails("LIMIT_EXCEEDED", limit):
        session_of(DIGITS, limit=(limit, 2))
    with fails("INVALID_ARGUMENT", "no limit 'bytes'; the limits are tensor_bytes, memory_bytes"):
        options(limit=("bytes", 2))


def test_packed_weights_go_to_the_cache(tmp_path):
    constants = {"w": floats(1024, 1024)}
    large = model([node("MatMul", ["x", "w"], ["y"])], {"x": floats(1, 1024)}, ["y"], constants)
    session_of(large, weight_cache=str(tmp_path / "cache"))
    assert sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*")) >= 4 << 20


def test_a_backends_options_reach_it():
    def option(*arguments, **members):
        return ("CpuAcc", [value(*arguments, **members)])

    assert explain(DIGITS, backend_option=option("FastMathEnabled", "BOOL", integer=1)).placed
    counted = get(
        "model_load",
        DIGITS,
        options(backend_option=option("NumberOfThreads", "INTEGER", integer=5)),
    )
    assert describe(counted).threads == 5
    with fails("INVALID_ARGUMENT", "'NumberOfThreads' is -1, which does not fit uint32"):
        options(backend_option=option("NumberOfThreads", "INTEGER", integer=-1))
    with fails("INVALID_ARGUMENT", "option FastMathEnabled of CpuAcc is"):
        load(DIGITS, backend_option=option("FastMathEnabled", "NUMBER", number=1))
    with fails("INVALID_ARGUMENT", "'FastMathEnabled' is not a bool, a number or text"):
        options(backend_option=option("FastMathEnabled", "LIST"))
    with fails("INVALID_ARGUMENT", "CpuAcc has no option 'Fast'"):
        get("backend_open", *option("Fast", "TEXT", text=string("yes")), 1)


def test_a_report_is_for_the_given_shapes_or_the_last_run():
    planned = get("model_explain", load(PRODUCT), [shape(7, 3)], 1)
    assert planned.layers[0].macs == 7 * 3 * 5
    session = session_of(PRODUCT)
    run(session, [floats(4, 3)])
    report = get("session_explain", session)
    del session
    assert (report.workloads[0].macs, report.weight_bytes) == (4 * 3 * 5, 3 * 5 * 4)


def test_a_model_that_cannot_run_is_still_explained():
    odd = model([node("Mystery", ["x"], ["y"], domain="local", name="odd")], {"x": floats(2)})
    with fails("UNSUPPORTED_MODEL", "Mystery"):
        session_of(odd)
    report = explain(odd)
    assert (report.placed, report.workload_count, backends_of(report)) == (False, 0, [None])
    answers = items(report.layers[0].answers, report.layers[0].answer_count)
    assert [(text(no.backend), no.supported) for no in answers] == [
        ("CpuAcc", False),
        ("CpuRef", False),
    ]
    assert "Mystery" in text(answers[0].refusals[0].text)
    assert "Mystery" in text(report.summary)


def ask(backend, layer, fields, inputs, outputs=()):
    pointers = [kept(ffi.new("lamina_tensor_info*", each)) if each else NULL for each in inputs]
    operation = [string(layer)]
    for kind, given in [("value", fields), ("tensor_info*", pointers), ("tensor_info", outputs)]:
        operation += [len(given), kept(ffi.new(f"lamina_{kind}[]", list(given)))]
    return kept(get("backend_check", get("backend_open", backend, NULL, 0), [operation]))


def integers(name, *given):
    return value(name, "LIST", list=kept(ffi.new("int64_t[]", given)), count=len(given))


def test_a_no_has_its_reasons():
    fields = [integers("window", 3, 3), value("padding", "TEXT", text=string("Same"))]
    assert ask("CpuAcc", "Pooling2d", fields, [info("float32", [1, -1, -1, 8])]).supported
    answer = ask("CpuAcc", "Pooling2d", fields, [info("float64", [1, -1, -1, 8])])
    (no,) = items(answer.refusals, answer.refusal_count)
    assert (answer.supported, text(answer.backend)) == (False, "CpuAcc")
    assert (text(no.rule), text(no.slot), text(no.found)) == ("type", "input 0", "float64")
    assert "float32" in names(no.accepted)
    assert text(no.text).startswith("input 0 is float64; CpuAcc takes float32")


X, WEIGHTS = info("float32", [2, 3]), info("float32", [3, 5], constant=True)


@pytest.mark.parametrize(
    ("layer", "fields", "inputs", "output"),
    [
        ("FullyConnected", [value("inputs_major", "BOOL", integer=1)], [X, WEIGHTS, None], [2, 5]),
        ("Concat", [value("axis", "INTEGER", integer=1)], [X, X], [2, 6]),
        ("Softmax", [value("beta", "NUMBER", number=0.5)], [X], [2, 3]),
        ("Reshape", [integers("shape", 6, 1)], [X], [6, 1]),
    ],
)
def test_fields_reach_the_layer(layer, fields, inputs, output):
    assert ask("CpuRef", layer, fields, inputs, [info("float32", output)]).supported
    with fails("INVALID_MODEL", f"would be float32 {output}"):
        ask("CpuRef", layer, fields, inputs, [info("float32", [9])])


def test_types_and_quantisations_are_fields_too():
    step = ffi.new("lamina_quantization*", quantization([2]))
    fields = [
        value("type", "TYPE", integer=lib.LAMINA_INT16),
        value("quantization", "QUANTIZATION", quantization=step),
    ]
    with fails("INVALID_MODEL", "would be int16 [2, 3] (scale 2, zero point 0)"):
        ask("CpuRef", "Quantize", fields, [X], [X])


@pytest.mark.parametrize(
    ("layer", "field", "message"),
    [
        ("Softmix", value("axis", "INTEGER"), "'Softmix'"),
        (
            "Softmax",
            value("axes", "INTEGER"),
            "fields[0]: Softmax has no field 'axes'; it has beta",
        ),
        ("Softmax", value("axis", "NUMBER"), "fields[0]: Softmax.axis takes an integer"),
        ("Softmax", value("axis", "TEXT"), "fields[0]: text is null"),
        ("Softmax", value("axis", "LIST", count=1), "fields[0]: list is null"),
        ("Softmax", value("axis", "QUANTIZATION"), "fields[0]: quantization is null"),
        ("Softmax", {"name": string("axis")}, "fields[0]: 0 is not a lamina_value_kind"),
        ("Softmax", {"kind": 1}, "fields[0]: name is null"),
        ("Cast", value("type", "TYPE", integer=2**32 + 1), "4294967297 is not a lamina_type"),
    ],
)
def test_a_bad_field_is_named(layer, field, message):
    with fails("INVALID_ARGUMENT", message):
        ask("CpuRef", layer, [field], [X])


def test_backends_describe_themselves_as_they_do_to_python():
    def as_dict(array, count):
        readers = {
            lib.LAMINA_VALUE_BOOL: lambda item: bool(item.integer),
            lib.LAMINA_VALUE_INTEGER: lambda item: item.integer,
            lib.LAMINA_VALUE_TEXT: lambda item: text(item.text),
        }
        return {text(item.name): readers[item.kind](item) for item in items(array, count)}

    assert names(get("list_backends")) == ["CpuAcc", "CpuRef", "GpuAcc"]
    backend = get("backend_open", "CpuAcc", NULL, 0)
    found = get("backend_describe", backend)
    assert (text(found.id), found.available, text(found.reason)) == ("CpuAcc", True, "")
    assert as_dict(found.options, found.option_count) == lamina.default_options("CpuAcc")
    expected = lamina.layer_support("CpuAcc").capabilities
    assert as_dict(found.capabilities, found.capability_count) == expected
    assert text(lib.lamina_version()) == lamina.__version__


def test_an_unknown_backend_opens_and_refuses():
    backend = get("backend_open", "Npu", NULL, 0)
    found = get("backend_describe", backend)
    assert not found.available
    assert "Npu" in text(found.reason)
    assert not ask("Npu", "Softmax", [], [X]).supported


def test_a_plug_in_joins_the_backends(root, build, tmp_path):
    """A process keeps a plug-in for good, so this has its own."""
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{root}/include", f"-L{build}/lib", "-llamina"]
    source = root / "tests/python/plugins/tiny_plugin.cpp"
    subprocess.run(["c++", source, "-o", tmp_path / "Tiny.so", *flags], check=True)
    script = """from c_client import *
call("load_plugin", sys.argv[1], NULL)
print(text(get("load_plugin", sys.argv[1])), "Tiny" in names(get("list_backends")))"""
    command = [sys.executable, "-c", f"import sys\n{script}", tmp_path / "Tiny.so"]
    assert subprocess.check_output(command, cwd=root / "tests/python/c") == b"Tiny True\n"
    with fails("FILE_ERROR", "absent.so"):
        get("load_plugin", str(tmp_path / "absent.so"))
