"""Streams SmolLM2's reply to each message in turn. `make models` writes the model.

It needs `tokenizers` 1 and `huggingface_hub`.
"""

import argparse
from collections.abc import Iterator

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import lamina

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("messages", nargs="+")
parser.add_argument("--tokens", type=int, default=200, help="the most in a reply")
args = parser.parse_args()

tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
(end_of_turn,) = tokenizer.encode("<|im_end|>").ids
session = lamina.load("models/smollm2_q4.onnx", kv_cache=4096)


def next_token(tokens: list[int]) -> int:
    """The session remembers the conversation, so it is given only the new tokens."""
    mask = np.ones((1, session.cached_length + len(tokens)), np.int64)
    (logits,) = session.run({"input_ids": np.array([tokens]), "attention_mask": mask})
    return int(logits[0, -1].argmax())


def reply(prompt: str) -> Iterator[str]:
    tokens = tokenizer.encode(prompt).ids
    unsaid: list[int] = []
    for _ in range(args.tokens):
        tokens = [next_token(tokens)]
        if tokens == [end_of_turn]:
            return
        unsaid += tokens
        text = tokenizer.decode(unsaid)
        # A token may end in the middle of a character.
        if not text.endswith("\N{REPLACEMENT CHARACTER}"):
            unsaid.clear()
            yield text


opening = "<|im_start|>system\nYou are a helpful assistant."
for message in args.messages:
    turn = f"<|im_end|>\n<|im_start|>user\n{message}<|im_end|>\n<|im_start|>assistant\n"
    for piece in reply(opening + turn):
        print(piece, end="", flush=True)
    print()
    opening = ""
