"""The importer's idea of the format, against the onnx package's."""

import functools
import re

import numpy as np
import onnx
import pytest
from onnx_models import load, model, node


def test_field_numbers_are_those_of_the_schema(root):
    header = (root / "src/formats/onnx/reader/fields.h").read_text()
    messages = re.findall(r"enum class (\w+) : uint32_t \{(.*?)\}", header, re.DOTALL)
    assert len(messages) == header.count("enum ")
    for message, body in messages:
        schema = functools.reduce(getattr, message.split("_"), onnx).DESCRIPTOR.fields_by_name
        ours = {name: int(number) for name, number in re.findall(r"(\w+) = (\d+)", body)}
        assert ours == {name: schema[name].number for name in ours}
        assert len(ours) == body.count("=") > 0


TYPES = "FLOAT FLOAT16 BFLOAT16 DOUBLE INT8 UINT8 INT16 UINT16 INT32 UINT32 INT64 UINT64 BOOL"


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("name", TYPES.split())
def test_every_type_is_read_from_either_encoding(name, raw):
    element_type = getattr(onnx.TensorProto, name)
    values = np.array([[-100, 0, 1], [2, 3, 127]]).astype(
        onnx.helper.tensor_dtype_to_np_dtype(element_type)
    )
    stored = values.tobytes() if raw else values
    tensor = onnx.helper.make_tensor("c", element_type, values.shape, stored, raw=raw)
    (found,) = load(model([node("Constant", [], ["y"], value=tensor)], {})).run([])
    np.testing.assert_array_equal(found, values, strict=True)


def translators(text):
    """The inputs and attributes of each translator, by name, with its last opset if it has one."""
    text = re.sub(r'"\s+"', "", text)
    for name, value in re.findall(r'string_view (k\w+) =\s*(".*?");', text):
        text = text.replace(name, value)
    entry = r'(?:(\d+),\s*)?\{"(\w+)",\s*\w+(?:<.*?>)?,\s*"([^"]*)"(?:,\s*"([^"]*)")?'
    return {
        name: (inputs.split(), set(attributes.split()), int(last or 0))
        for last, name, inputs, attributes in re.findall(entry, text)
    }


def test_translators_cover_every_input_and_attribute_of_their_schemas(root):
    """Otherwise a valid model would be refused, which the node suite shows only for common uses."""
    folder = root / "src/formats/onnx"
    known = translators("".join(p.read_text() for p in (folder / "operators").glob("*.*")))
    old = translators((folder / "old_opsets.cpp").read_text())
    assert len(known) > 150
    missing = set()
    for name in known:
        for opset in range(1, onnx.defs.onnx_opset_version() + 1):
            is_old = name in old and opset <= old[name][2]
            inputs, attributes, _ = (old if is_old else known)[name]
            if onnx.defs.has(name, opset):
                schema = onnx.defs.get_schema(name, opset)
                assert len(schema.inputs) <= len(inputs), name
                hints = {"consumed_inputs", "output_sequence"}
                missing |= {
                    f"{name}.{key}" for key in schema.attributes.keys() - attributes - hints
                }
    assert missing == {
        "Constant.sparse_value",
        "Constant.value_string",
        "Constant.value_strings",
        "Pad.paddings",
    }
