"""Samples of rivals, from which a sum over all the labels can be estimated."""

from collections.abc import Callable

import numpy as np

from tensorkg.engines.base import Shared

_FLATTENING = 0.75  # a label is drawn as a rival in proportion to this power of its degree


def sampler(uses: np.ndarray, size: int, rng: np.random.Generator) -> Callable[[], Shared]:
    """Draws up to `size` labels, each with −log of how often it is drawn as its offset.

    The sum of their exp(score + offset) is then an unbiased estimate of that over all labels.
    One comes from each of `size` strata of degree. Each stratum needs a draw of its own: with one
    for all, the same few sets recur, and a model learns to beat each set apart.
    """
    degrees = np.bincount(uses.ravel())
    labels = np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)].astype(np.int32)
    if not 0 < size < len(labels):
        every = Shared(labels[:size], np.zeros(len(labels), np.float32)[:size])
        return lambda: every
    chances = inclusion_chances(degrees[labels] ** _FLATTENING, size)
    ends, strata = np.cumsum(chances)[:-1], np.arange(size)
    offsets = -np.log(chances).astype(np.float32)

    def draw() -> Shared:
        chosen = ends.searchsorted(strata + rng.random(size), "right")
        return Shared(labels[chosen], offsets[chosen])

    return draw


def inclusion_chances(weights: np.ndarray, size: int) -> np.ndarray:
    """Chances that add up to `size`: in proportion to the weights, but none above 1.

    >>> inclusion_chances(np.array([10.0, 1.0, 3.0]), 2)
    array([1.  , 0.25, 0.75])
    """
    rest = np.cumsum(np.sort(weights))[::-1][:size]  # the weight left once the k largest are sure
    return np.minimum(weights * np.max((size - np.arange(size)) / rest), 1)
