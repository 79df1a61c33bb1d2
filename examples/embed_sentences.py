"""Ranks sentences by how close their meaning is to the first one's.

It needs `tokenizers` 1 and `huggingface_hub`, which downloads MiniLM (90 MB) on the first run.
"""

import argparse

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

import lamina

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("query")
parser.add_argument("sentences", nargs="+")
args = parser.parse_args()

tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
texts = [args.query, *args.sentences]
encodings = tokenizer.encode_batch(texts, padding=Padding(), truncation=Truncation(max_length=256))
ids = np.array([encoding.ids for encoding in encodings])
mask = np.array([encoding.attention_mask for encoding in encodings])

# The model takes any number of sentences of any length, and is planned for those it is given.
session = lamina.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
outputs = session.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})

# A sentence's embedding is the direction of its tokens' sum, leaving out the padding.
embeddings = (outputs["last_hidden_state"] * mask[..., None]).sum(axis=1)
embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
similarities = embeddings[1:] @ embeddings[0]
for index in np.argsort(-similarities):
    print(f"{similarities[index]:5.2f}  {args.sentences[index]}")
