"""Models for LiteRT and Lamina to agree on. A family takes a random generator and yields cases."""

from . import (
    control_flow,
    detection,
    elementwise,
    images,
    indexing,
    movement,
    random_numbers,
    recurrent,
    reductions,
    stablehlo,
    unusual_types,
    variables,
    weights,
)
from .common import FAMILIES

__all__ = [
    "FAMILIES",
    "control_flow",
    "detection",
    "elementwise",
    "images",
    "indexing",
    "movement",
    "random_numbers",
    "recurrent",
    "reductions",
    "stablehlo",
    "unusual_types",
    "variables",
    "weights",
]
