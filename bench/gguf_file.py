"""Writes a Llama from the hub for llama.cpp, in Q4_0: the blocks that the ONNX file has too."""

import json
from pathlib import Path

import ml_dtypes  # noqa: F401  It gives NumPy the bfloat16 that the weights are stored in.
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file


def written(repository: str, path: Path) -> Path:
    if path.exists():
        return path
    import gguf

    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    depth = config["hidden_size"] // heads
    partial = path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    kind = gguf.GGMLQuantizationType.Q4_0
    for name, stored in load_file(hf_hub_download(repository, "model.safetensors")).items():
        weights = stored.astype(np.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # It rotates pairs of neighbours, where the hub's model pairs a head's two halves.
            halves = weights.reshape(-1, 2, depth // 2, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        own_name = names[name.removesuffix(".weight")] + ".weight"
        if weights.ndim == 1:
            writer.add_tensor(own_name, weights)
        else:
            writer.add_tensor(own_name, gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return partial.rename(path)
