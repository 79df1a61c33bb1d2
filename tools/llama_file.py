"""Writes a Llama from the hub as ONNX with 4-bit weights, in the operators that ONNX Runtime's
model builder uses. Publishers of small models often give only the weights."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It gives NumPy the bfloat16 that the weights are stored in.
import numpy as np
import numpy.typing as npt
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

Array = npt.NDArray[Any]
BLOCK = 32


def four_bit_blocks(matrix: Array) -> tuple[Array, Array]:
    """Two codes a byte around a zero point of 8, and a scale for each block of each row."""
    blocks = matrix.reshape(len(matrix), -1, BLOCK)
    least, most = blocks.min(axis=2), blocks.max(axis=2)
    # The codes reach -8 but only 7, so the value of the greatest size gets the -8.
    scales = np.where(most > -least, most, least) / -8
    codes = np.rint(blocks / np.where(scales == 0, 1, scales)[..., None] + 8).clip(0, 15)
    return (codes[..., 0::2] + 16 * codes[..., 1::2]).astype(np.uint8), scales


class Llama:
    def __init__(self, repository: str) -> None:
        self.config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
        self.stored = load_file(hf_hub_download(repository, "model.safetensors"))
        self.constants: dict[str, Array] = {}
        self.nodes: list[onnx.NodeProto] = []

    def weight(self, name: str) -> Array:
        return self.stored[f"{name}.weight"].astype(np.float32)

    def add(self, operator: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def compressed(self, name: str) -> list[str]:
        names = [f"{name}.codes", f"{name}.scales"]
        self.constants.update(zip(names, four_bit_blocks(self.weight(name)), strict=True))
        return names

    def project(self, x: str, name: str, result: str = "") -> str:
        outputs, depth = self.stored[f"{name}.weight"].shape
        form = {"bits": 4, "block_size": BLOCK, "accuracy_level": 4, "domain": "com.microsoft"}
        return self.add(
            "MatMulNBits", result or name, x, *self.compressed(name), K=depth, N=outputs, **form
        )

    def normalize(self, x: str, name: str) -> str:
        self.constants[f"{name}.weight"] = self.weight(name)
        epsilon = self.config["rms_norm_eps"]
        return self.add("SimplifiedLayerNormalization", name, x, f"{name}.weight", epsilon=epsilon)

    def attend(self, x: str, layer: int) -> str:
        name = f"model.layers.{layer}.self_attn"
        inputs = [self.project(x, f"{name}.{part}_proj") for part in "qkv"]
        inputs += [f"past_key_values.{layer}.key", f"past_key_values.{layer}.value"]
        self.add(
            "GroupQueryAttention",
            name,
            *inputs,
            *("last_positions", "total_length", "cos", "sin"),
            num_heads=self.config["num_attention_heads"],
            kv_num_heads=self.config["num_key_value_heads"],
            do_rotary=1,
            domain="com.microsoft",
        )
        self.nodes[-1].output.extend([f"present.{layer}.key", f"present.{layer}.value"])
        return self.project(name, f"{name}.o_proj")

    def block(self, x: str, layer: int) -> str:
        name = f"model.layers.{layer}"
        attended = self.attend(self.normalize(x, f"{name}.input_layernorm"), layer)
        x = self.add("Add", f"{name}.attended", x, attended)
        y = self.normalize(x, f"{name}.post_attention_layernorm")
        gate, up = (self.project(y, f"{name}.mlp.{part}_proj") for part in ("gate", "up"))
        gate = self.add("Mul", f"{name}.silu", gate, self.add("Sigmoid", f"{name}.sigmoid", gate))
        y = self.project(self.add("Mul", f"{name}.gated", gate, up), f"{name}.mlp.down_proj")
        return self.add("Add", name, x, y)

    def add_positions(self, depth: int) -> None:
        """The rotary tables, and the lengths that attention takes in place of the mask."""
        speeds = self.config["rope_theta"] ** (np.arange(0, depth, 2) / -depth)
        angles = np.arange(self.config["max_position_embeddings"])[:, None] * speeds
        self.constants.update(
            cos=np.cos(angles).astype(np.float32),
            sin=np.sin(angles).astype(np.float32),
            one=np.array(1),
            second_axis=np.array([1]),
        )
        lengths = self.add("ReduceSum", "lengths", "attention_mask", "second_axis", keepdims=0)
        last = self.add("Sub", "last", lengths, "one")
        self.add("Cast", "last_positions", last, to=TensorProto.INT32)
        total = self.add("Gather", "total", self.add("Shape", "extents", "attention_mask"), "one")
        self.add("Cast", "total_length", total, to=TensorProto.INT32)

    def embed(self) -> str:
        codes, scales = four_bit_blocks(self.weight("model.embed_tokens"))
        self.constants.update(table=codes.reshape(len(codes), -1), table_scales=scales)
        form = {"bits": 4, "block_size": BLOCK, "quantize_axis": 1, "domain": "com.microsoft"}
        return self.add(
            "GatherBlockQuantized", "embedded", "table", "input_ids", "table_scales", **form
        )

    def model(self) -> onnx.ModelProto:
        """From token ids, a mask and the cache, to each token's logits and the longer cache."""
        config = self.config
        depth = config["hidden_size"] // config["num_attention_heads"]
        layers = range(config["num_hidden_layers"])
        self.add_positions(depth)
        x = self.embed()
        for layer in layers:
            x = self.block(x, layer)
        head = "model.embed_tokens" if config["tie_word_embeddings"] else "lm_head"
        self.project(self.normalize(x, "model.norm"), head, "logits")

        def port(name: str, kind: int, *shape: int | str) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, kind, ["batch_size", *shape])

        def cache(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
            shape = (config["num_key_value_heads"], length, depth)
            names = [f"{prefix}.{layer}.{part}" for layer in layers for part in ("key", "value")]
            return [port(name, TensorProto.FLOAT, *shape) for name in names]

        inputs = [
            port("input_ids", TensorProto.INT64, "sequence_length"),
            port("attention_mask", TensorProto.INT64, "total_sequence_length"),
            *cache("past_key_values", "past_sequence_length"),
        ]
        outputs = [
            port("logits", TensorProto.FLOAT, "sequence_length", config["vocab_size"]),
            *cache("present", "total_sequence_length"),
        ]
        constants = [numpy_helper.from_array(value, name) for name, value in self.constants.items()]
        return helper.make_model(
            helper.make_graph(self.nodes, "llama", inputs, outputs, constants),
            ir_version=10,
            opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)],
        )
