"""A 4-bit language model reads a prompt and then generates, in Lamina and its peers."""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import lamina
from bench import gguf_file
from bench.engines import provided_session
from bench.measure import Result, Timing
from bench.suite import DECODER
from bench.tables import figure, table

MODEL = Path(__file__).resolve().parents[1] / "models" / DECODER
REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = (64, 2000)
TOKENS = 32
# A long prompt goes in pieces, or its logits would take 400 MB.
CHUNK = 512
ROUNDS = 3
# "The capital of France is Paris."
SENTENCE = [504, 3575, 282, 4649, 314, 7042, 30]

# Takes the tokens that follow so many others, and gives the likeliest next one.
Step = Callable[[list[int], int], int]
# By the prompt's length and the threads, and then by engine: what `speeds` gives.
Speeds = dict[tuple[int, int], dict[str, tuple[float, float]]]


def feeds(tokens: list[int], past: int) -> dict[str, Any]:
    mask = np.ones((1, past + len(tokens)), np.int64)
    return {"input_ids": np.array([tokens]), "attention_mask": mask}


def feeding_back(run: Callable[[dict[str, Any]], Any], inputs: list[Any]) -> Step:
    shapes = {port.name: port.shape for port in inputs if port.name.startswith("past")}
    cache: dict[str, Any] = {}

    def step(tokens: list[int], past: int) -> int:
        if past == 0:
            cache.update({n: np.zeros((1, s[1], 0, s[3]), np.float32) for n, s in shapes.items()})
        logits, *present = run(feeds(tokens, past) | cache)
        cache.update(zip(shapes, present, strict=True))
        return int(logits[0, -1].argmax())

    return step


def load_lamina(threads: int) -> Step:
    session = lamina.load(MODEL, threads=threads, kv_cache=max(PROMPTS) + TOKENS)

    def step(tokens: list[int], past: int) -> int:
        if past == 0:
            session.reset()
        return int(session.run(feeds(tokens, past))[0][0, -1].argmax())

    return step


def load_lamina_feeding_back(threads: int) -> Step:
    session = lamina.load(MODEL, threads=threads)
    return feeding_back(session.run, list(session.inputs))


def load_onnxruntime(threads: int) -> Step:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(MODEL, options, providers=["CPUExecutionProvider"])
    return feeding_back(lambda given: session.run(None, given), session.get_inputs())


def load_provided(threads: int) -> Step:
    import onnxruntime

    session = provided_session(onnxruntime, str(MODEL), threads)
    return feeding_back(lambda given: session.run(None, given), session.get_inputs())


def load_llama_cpp(threads: int) -> Step:
    import llama_cpp

    model = llama_cpp.Llama(
        str(gguf_file.written(REPOSITORY, MODEL.with_suffix(".gguf"))),
        n_ctx=max(PROMPTS) + TOKENS,
        n_threads=threads,
        n_threads_batch=threads,
        flash_attn=True,
        verbose=False,
    )

    def step(tokens: list[int], past: int) -> int:
        model.n_tokens = past
        model.eval(tokens)
        logits = llama_cpp.llama_get_logits_ith(model.ctx, -1)
        return int(np.ctypeslib.as_array(logits, (model.n_vocab(),)).argmax())

    return step


ENGINES = {
    "Lamina": load_lamina,
    "Lamina, fed back": load_lamina_feeding_back,
    "ONNX Runtime": load_onnxruntime,
    "ONNX Runtime with Lamina": load_provided,
    "llama.cpp": load_llama_cpp,
}


def speeds(step: Step, prompt: int) -> tuple[float, float]:
    """Tokens a second for the prompt, and for those after it. The engine must continue a sentence
    that is said over and over."""
    text = np.resize(SENTENCE, prompt + TOKENS + 1).tolist()
    seconds, right, past = [], 0, 0
    for end in range(prompt, prompt + TOKENS + 1):
        start = time.perf_counter()
        for first in range(past, end, CHUNK):
            token = step(text[first : min(first + CHUNK, end)], first)
        seconds.append(time.perf_counter() - start)
        right += token == text[end]
        past = end
    if right < 0.8 * TOKENS:
        raise AssertionError(f"only {right} of {len(seconds)} tokens are the expected ones")
    return prompt / seconds[0], 1 / statistics.median(seconds[1:])


def measure(counts: list[int]) -> Speeds:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    found: Speeds = {}
    for threads in counts:
        steps = [load(threads) for load in ENGINES.values()]
        for prompt in PROMPTS:
            rounds = [[speeds(step, prompt) for step in steps] for _ in range(ROUNDS)]
            found[prompt, threads] = dict(zip(ENGINES, np.max(rounds, axis=0), strict=True))
    return found


def results(found: Speeds) -> list[Result]:
    """Reading each prompt, and generating after it, beside the faster of the two other engines."""
    names = {"lamina": "Lamina", "onnxruntime": "ONNX Runtime", "llama.cpp": "llama.cpp"}
    return [
        Result(
            f"smollm2_q4, {phase} {prompt} tokens",
            threads,
            0,
            {key: Timing(True, run_ms=1000 / pairs[name][index]) for key, name in names.items()},
            "Generation",
        )
        for (prompt, threads), pairs in found.items()
        for index, phase in enumerate(("reading", "after"))
    ]


def markdown(found: Speeds) -> str:
    rows = (
        [str(prompt), str(threads), *(" / ".join(map(figure, pair)) for pair in pairs.values())]
        for (prompt, threads), pairs in found.items()
    )
    return table(["Prompt", "Threads", *ENGINES], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    print(markdown(measure(parser.parse_args().threads)))
