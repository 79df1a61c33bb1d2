"""Where to damage a model file."""

import numpy as np

MARGIN = 64


def places_outside(data, weights):
    """Every offset but those deep inside `weights`, where a change would only change the answer."""
    is_kept = np.ones(len(data), bool)
    for values in weights:
        if len(values) > 2 * MARGIN:
            start = data.index(values)
            is_kept[start + MARGIN : start + len(values) - MARGIN] = False
    return np.flatnonzero(is_kept)
