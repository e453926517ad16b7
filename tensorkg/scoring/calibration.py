"""From scores to probabilities, by logistic regressions with a correction for each relation.

A score alone does not say enough. A low one is normal for an entity with few links, and each
relation has a scale of its own. So a regression also sees what the facts say of the triple.

A triple can be false in two ways, which look nothing alike: it is plausible but wrong, or it is
nonsense. Each has a regression against the true triples, and their odds against add up.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_expit

from tensorkg.engines.base import Engine
from tensorkg.graph.coords import places_in
from tensorkg.scoring.evidence import FEATURES, Evidence
from tensorkg.scoring.negatives import NONSENSE, TRUE, WRONG

# The priors' standard deviations, for standardized features: of the weights that all relations
# share, and of each relation's corrections. The constant and the score come first.
_SHARED = np.array([10, 3, 3] + [1] * (len(FEATURES) - 3))
_OWN = np.array([1, 0.7, 0.7] + [0.5] * (len(FEATURES) - 3))
_ANSWER = 0.8
_SETTLED = 0.01  # the slope to stop at, in standard errors of the weights
_CERTAIN = 30.0  # the log-odds against a way to be false that has no example


@dataclass(frozen=True, eq=False)
class Odds:
    """The odds that a triple is true.

    Attributes:
        weights: For wrong triples and for nonsense, a row per relation. Its product with a
            triple's features is the log-odds of true against false in that way.
        answers, offsets: Sorted keys of `Evidence.answers`, and what each adds to the first.
    """

    weights: np.ndarray
    answers: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(
        cls,
        engine: Engine,
        evidence: Evidence,
        kinds: np.ndarray,
        trust: np.ndarray,
        m: int,
        by_answer: bool,
    ) -> Self:
        """From `negatives.Examples`. Real false claims favour some answers, and drawn ones none."""
        if (kinds == TRUE).all():
            raise ValueError("Every triple that could be drawn is a fact, so none is false.")

        def fit(kind: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            own = np.isin(kinds, (TRUE, kind)) & (np.isinf(evidence.ceilings) | (kinds == TRUE))
            examples = Evidence(*(each[own] for each in evidence)), kinds[own] == TRUE, trust[own]
            return _regression(*examples, m, by_answer and kind == WRONG)

        fits = engine.map(fit, (WRONG, NONSENSE))
        return cls(np.array([weights for weights, *_ in fits]), *fits[0][1:])

    def times(self, factor: float) -> Self:
        weights = self.weights.copy()
        weights[..., 0] += np.log(factor)
        return replace(self, weights=weights)

    def logarithms(self, evidence: Evidence) -> np.ndarray:
        wrong, nonsense = np.einsum(
            "ij,kij->ki", evidence.rows, self.weights[:, evidence.relations]
        )
        wrong += np.append(self.offsets, 0)[places_in(self.answers, evidence.answers)]
        return np.minimum(-np.logaddexp(-wrong, -nonsense), evidence.ceilings)


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What turns a model's scores into probabilities.

    Attributes:
        true_share: The share of true facts assumed among those that are checked.
        positives: How many true triples it was fitted on.
        negatives: How many false triples were given. With 0, they were drawn.
    """

    odds: Odds
    true_share: float
    positives: int
    negatives: int

    def probabilities(self, evidence: Evidence) -> np.ndarray:
        return expit(self.odds.logarithms(evidence))

    def __repr__(self) -> str:
        negatives = f"{self.negatives:,} false ones" if self.negatives else "drawn false ones"
        return (
            f"Calibrated on {self.positives:,} true triples and {negatives}, assuming that "
            f"{100 * self.true_share:.3g}% of the triples to check are true"
        )


def _regression(
    evidence: Evidence, truth: np.ndarray, trust: np.ndarray, m: int, by_answer: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A row of weights per relation, and the answers with their offsets."""
    (rows, relations, answers, _), width = evidence, len(FEATURES)
    if truth.all():
        return np.outer(np.full(m, _CERTAIN), np.arange(width) == 0), answers[:0], np.zeros(0)
    centres, spreads = rows.mean(axis=0), rows.std(axis=0)
    spreads[spreads <= 1e-9 * abs(centres)] = np.inf  # a feature that never varies says nothing
    centres[0], spreads[0] = 0, 1
    # The unknowns are each relation's whole weights, along the features' principal axes. With the
    # shared ones beside them, or with correlated features, Newton's steps take far longer to find.
    standard = (rows - centres) / spreads * _OWN
    axes = np.linalg.eigh((trust * standard.T) @ standard)[1]
    pooling = (axes.T / (m + (_OWN / _SHARED) ** 2)) @ axes
    entries, columns = [standard @ axes], [np.arange(width) + width * relations[:, None]]
    answers, places = np.unique(answers[: None if by_answer else 0], return_inverse=True)
    if by_answer:
        entries.append(np.full(len(rows), _ANSWER))
        columns.append(m * width + places)
    values, indices = np.column_stack(entries), np.column_stack(columns).astype(np.int32)
    pointers = np.arange(len(rows) + 1, dtype=np.int32) * values.shape[1]
    shape = len(rows), m * width + len(answers)
    design = csr_array((values.ravel(), indices.ravel(), pointers), shape)

    def prior(x: np.ndarray) -> np.ndarray:
        shared = x[: m * width].reshape(m, width).sum(axis=0) @ pooling
        return x - np.append(np.tile(shared, m), np.zeros(len(answers)))

    found, offsets = np.split(_logistic(design, truth, trust, prior), [m * width])
    weights = found.reshape(m, width) @ axes.T * _OWN / spreads
    weights[:, 0] -= weights @ centres
    return weights, answers, offsets * _ANSWER


def _logistic(
    design: csr_array,
    truth: np.ndarray,
    trust: np.ndarray,
    prior: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """The likeliest weights, by Newton's method. `prior` multiplies by the prior's precision.

    The columns are scaled to a like curvature, or thousands of small relations would slow it down.
    """
    scales = (1 + trust @ design.power(2) / 4) ** -0.5
    signs, turned = np.where(truth, 1.0, -1.0), design.T
    last: dict[str, np.ndarray] = {}

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (design @ (weights := scales * x))
        slopes = (pull := prior(weights)) - turned @ (trust * signs * expit(-margins))
        return weights @ pull / 2 - trust @ log_expit(margins), scales * slopes

    def curvature(x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        if not np.array_equal(x, last.get("x", ())):
            chance = expit(design @ (scales * x))
            last.update(x=x.copy(), bends=trust * chance * (1 - chance))
        step = scales * direction
        return scales * (prior(step) + turned @ (last["bends"] * (design @ step)))

    options = {
        "gtol": _SETTLED,
        "initial_trust_radius": trust.sum() ** 0.5,
        "max_trust_radius": np.inf,
    }
    found = minimize(objective, 0 * scales, (), "trust-ncg", True, hessp=curvature, options=options)
    return scales * found.x
