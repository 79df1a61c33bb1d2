"""The delegate sees a graph before LiteRT's kernels have checked it. `make sanitize` runs this."""

from functools import partial

import damaged_tflite
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from delegated import delegate
from hosted_damage import assert_no_worse_with_lamina, kept_by_fuzzer
from tflite_oracle import OPTIMIZED, run_interpreter


def run(delegates, data, feeds=None):
    interpreter = Interpreter(
        model_content=data,
        experimental_op_resolver_type=OPTIMIZED,
        experimental_delegates=delegates,
    )
    if feeds is None:
        feeds = [np.ones(port["shape"], port["dtype"]) for port in interpreter.get_input_details()]
    run_interpreter(interpreter, feeds, runs=2)


def check(cases):
    ours = delegate(explain=1, min_partition_work=0)
    assert_no_worse_with_lamina(partial(run, []), partial(run, [ours]), cases)


def test_damaged_operators():
    check(damaged_tflite.operators(np.random.default_rng(0), cases=4, count=30))


def test_damaged_compressed_weights():
    check(damaged_tflite.compressed_weights(np.random.default_rng(0), count=300))


def test_the_fuzzers_files():
    check(kept_by_fuzzer("tflite"))
