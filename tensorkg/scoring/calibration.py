"""From scores to probabilities: a logistic regression, with a correction for each relation.

A score alone does not say enough. A low one is normal for an entity with few links, and each
relation has a scale of its own. So the regression also sees what the facts say of the triple.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tensorkg.graph.coords import RELATION
from tensorkg.scoring.evidence import FEATURES, features
from tensorkg.scoring.facts import FactIndex
from tensorkg.scoring.families import Family

# The priors' standard deviations, for standardized features: of the weights that all relations
# share, and of each relation's corrections. The constant and the score come first.
_SHARED = np.array([10, 3, 3] + [1] * (len(FEATURES) - 3))
_OWN = np.array([1, 0.7, 0.7] + [0.5] * (len(FEATURES) - 3))


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What turns a model's scores into probabilities.

    Attributes:
        weights: A row per relation. Its product with a triple's features is the log-odds.
        true_share: The share of true facts assumed among those that are checked.
        positives: How many true triples it was fitted on.
        negatives: How many false triples were given. With 0, they were drawn.
    """

    weights: np.ndarray
    true_share: float
    positives: int
    negatives: int

    @classmethod
    def assuming(cls, weights: np.ndarray, true_share: float, *counts: int) -> Self:
        """From weights for even odds."""
        weights = weights.copy()
        weights[:, 0] += np.log(true_share / (1 - true_share))
        return cls(weights, true_share, *counts)

    def probabilities(self, family: Family, facts: FactIndex, coords: np.ndarray) -> np.ndarray:
        return probabilities(self.weights, features(family, facts, coords), coords[RELATION])

    def __repr__(self) -> str:
        negatives = f"{self.negatives:,} false ones" if self.negatives else "drawn false ones"
        return (
            f"Calibrated on {self.positives:,} true triples and {negatives}, assuming that "
            f"{100 * self.true_share:.3g}% of the triples to check are true"
        )


def probabilities(weights: np.ndarray, rows: np.ndarray, relations: np.ndarray) -> np.ndarray:
    from scipy.special import expit

    return expit(np.einsum("ij,ij->i", rows, weights[relations]))


def fit_weights(
    rows: np.ndarray, relations: np.ndarray, truth: np.ndarray, trust: np.ndarray, m: int
) -> np.ndarray:
    """The weights, from rows of features that are true or false.

    `trust` says how many independent examples each row is worth.
    """
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression

    if truth.all():
        raise ValueError("Every triple that could be drawn is a fact, so there is no false one.")
    centres, spreads = rows.mean(axis=0), rows.std(axis=0)
    spreads[spreads <= 1e-9 * abs(centres)] = np.inf  # a feature that never varies says nothing
    centres[0], spreads[0] = 0, 1
    standard, width = (rows - centres) / spreads, rows.shape[1]
    columns = np.outer(relations + 1, [0, width]).repeat(width, axis=1) + np.tile(range(width), 2)
    design = csr_array(
        (
            np.hstack([standard * _SHARED, standard * _OWN]).ravel(),
            columns.ravel().astype(np.int32),
            np.arange(len(rows) + 1, dtype=np.int32) * 2 * width,
        ),
        shape=(len(rows), (m + 1) * width),
    )
    regression = LogisticRegression(solver="liblinear", fit_intercept=False, random_state=0)
    shared, *own = regression.fit(design, truth, trust).coef_.reshape(m + 1, width)
    weights = (shared * _SHARED + own * _OWN) / spreads
    weights[:, 0] -= weights @ centres
    return weights
