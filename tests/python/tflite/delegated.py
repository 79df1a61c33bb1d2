"""Runs a model in LiteRT with Lamina's delegate, and tells who got each node."""

import re
from dataclasses import dataclass

from ai_edge_litert.interpreter import Interpreter, load_delegate
from tflite_oracle import OPTIMIZED

import lamina

VERDICT = re.compile(
    r"lamina:   (\S+) '.*?' (?:runs in partition (\d+)|stays with the host: (.*))$", re.M
)


def delegate(**options):
    return load_delegate(lamina.tflite_delegate_path(), options)


@dataclass
class Delegated:
    """`taken` lists operators, and `left` gives the reason for each of the others."""

    interpreter: Interpreter
    taken: list[str]
    left: dict[str, str]

    @property
    def partitions(self):
        """In the main graph, by the host's own account."""
        return [op["op_name"] for op in self.interpreter._get_ops_details()].count("DELEGATE")


def load(capfd, data, kernels=OPTIMIZED, threads=None, **options):
    """By default even the smallest partition is taken, and XNNPACK takes none."""
    capfd.readouterr()
    interpreter = Interpreter(
        model_content=data,
        num_threads=threads,
        experimental_op_resolver_type=kernels,
        experimental_delegates=[delegate(**{"explain": 1, "min_partition_work": 0, **options})],
    )
    verdicts = VERDICT.findall(capfd.readouterr().err)
    taken = [operator for operator, partition, _ in verdicts if partition]
    left = {operator: reason for operator, partition, reason in verdicts if not partition}
    return Delegated(interpreter, taken, left)
