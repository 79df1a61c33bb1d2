"""A model whose file is large enough to be left on disk."""

import numpy as np
import onnx
from changed_files import whole_numbers
from onnx import helper, numpy_helper

WIDTH, WORDS = 512, 1024


class Lookup:
    """Looks words up in a table, and multiplies their rows by each of some 1 MiB matrices.

    Every second matrix is scaled by a constant, so is folded before it is packed.
    """

    def __init__(self, matrices=8, shift=0):
        self.table = whole_numbers(WORDS, WIDTH) + shift
        self.matrices = np.split(whole_numbers(matrices * WIDTH, WIDTH) + shift, matrices)

    def proto(self, raw=True, factor=2):
        def constant(name, values):
            if raw:
                return numpy_helper.from_array(values, name)
            return onnx.TensorProto(
                name=name, data_type=1, dims=values.shape, float_data=values.ravel()
            )

        constants = [constant("table", self.table), constant("factor", np.float32([factor]))]
        nodes = [helper.make_node("Gather", ["table", "words"], ["rows"])]
        for i, matrix in enumerate(self.matrices):
            constants.append(constant(f"w{i}", matrix))
            if i % 2:
                nodes.append(helper.make_node("Mul", [f"w{i}", "factor"], [f"v{i}"]))
            nodes.append(helper.make_node("MatMul", ["rows", f"{'wv'[i % 2]}{i}"], [f"y{i}"]))
        port = helper.make_tensor_value_info
        inputs = [port("words", onnx.TensorProto.INT64, ["n"])]
        outputs = [port(f"y{i}", onnx.TensorProto.FLOAT, None) for i in range(len(self.matrices))]
        graph = helper.make_graph(nodes, "lookup", inputs, outputs, constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])

    def save(self, path, form="raw_data", factor=2):
        """Returns the file that holds the weights."""
        external = form == "external"
        proto = self.proto(form != "float_data", factor)
        onnx.save(proto, path, save_as_external_data=external, location="w.bin")
        return path.with_name("w.bin") if external else path

    def check(self, session, count=5, factor=2):
        words = np.random.default_rng(count).integers(0, WORDS, count)
        outputs = session.run(words)
        for i, matrix in enumerate(self.matrices):
            expected = self.table[words] @ matrix * factor ** (i % 2)
            np.testing.assert_array_equal(outputs[i], expected)
