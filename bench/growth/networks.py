"""Networks of any size, each in a form that strains another part of loading and planning."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The same shape serves both layouts.
IMAGE = (1, 4, 4, 4)


@dataclass
class Network:
    """Tensors are numbers. A layer is an ONNX operator's name, its inputs and its one output."""

    layers: list[tuple[str, tuple[int, ...], int]] = field(default_factory=list)
    constants: dict[int, NDArray[Any]] = field(default_factory=dict)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)
    integers: set[int] = field(default_factory=set)
    tensors: int = 0

    def _tensor(self, integer: bool = False) -> int:
        if integer:
            self.integers.add(self.tensors)
        self.tensors += 1
        return self.tensors - 1

    def input(self) -> int:
        self.inputs.append(self._tensor())
        return self.inputs[-1]

    def constant(self, values: NDArray[Any]) -> int:
        tensor = self._tensor(values.dtype == np.int64)
        self.constants[tensor] = values
        return tensor

    def weights(self, *shape: int) -> int:
        return self.constant(np.full(shape, 0.25 - self.tensors * 1e-7, np.float32))

    def add(self, operator: str, *inputs: int) -> int:
        output = self._tensor(operator == "Cast" or inputs[0] in self.integers)
        self.layers.append((operator, inputs, output))
        return output

    def convolve(self, image: int) -> int:
        return self.add("Conv", image, self.weights(4, 1, 1, 4), self.weights(4))

    def giving(self, *outputs: int) -> "Network":
        self.outputs = list(outputs)
        return self


def chain(count: int) -> Network:
    net = Network()
    x = net.input()
    for _ in range(count // 5):
        y = net.add("MaxPool", net.add("Relu", net.convolve(x)))
        x = net.add("Tanh", net.add("Add", x, y))
    return net.giving(x)


def wide(count: int) -> Network:
    """Every branch is alive until the last layer."""
    net = Network()
    x = net.input()
    branches = [net.add("Mul", x, net.weights(4)) for _ in range(count - 1)]
    return net.giving(net.add("Concat", *branches))


def constants(count: int) -> Network:
    net = Network()
    folded = net.weights(*IMAGE)
    for _ in range(count // 2):
        folded = net.add("Tanh", net.add("Add", folded, net.weights(4)))
    return net.giving(net.add("Add", net.input(), folded))


def partitions(count: int) -> Network:
    """With its activations pinned to another backend, each layer is a partition."""
    net = Network()
    x = y = net.input()
    for _ in range(count // 2):
        y = net.add("Tanh", net.add("Add", x, y))
    return net.giving(y)


def transposes(count: int) -> Network:
    """Each transpose sinks through the layers after it, and merges with the next."""
    net = Network()
    x = net.input()
    for _ in range(count // 4):
        x = net.add("Add", net.add("Tanh", net.add("Transpose", x)), net.weights(4))
        x = net.add("Relu", x)
    return net.giving(x)


def ports(count: int) -> Network:
    net = Network()
    return net.giving(*(net.add("Tanh", net.input()) for _ in range(count)))


def staged(count: int, stages: int) -> Network:
    """Each stage ends in a reshape whose target is computed from the data."""
    net = Network()
    x = net.input()
    zero, shape = net.constant(np.zeros((), np.float32)), net.constant(np.array(IMAGE))
    for _ in range(stages):
        for _ in range(count // stages - 5):
            x = net.add("Tanh", x)
        nothing = net.add("Cast", net.add("Mul", net.add("ReduceMax", x), zero))
        x = net.add("Reshape", x, net.add("Add", nothing, shape))
    return net.giving(x)


NETWORKS: dict[str, Callable[[int], Network]] = {
    "chain": chain,
    "wide": wide,
    "constants": constants,
    "partitions": partitions,
    "transposes": transposes,
    "ports": ports,
    "ten-stages": lambda count: staged(count, 10),
    "many-stages": lambda count: staged(count, count // 100),
}
PINS = {"partitions": {"Activation": "CpuRef"}}
