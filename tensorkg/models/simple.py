"""SimplE (Kazemi and Poole, 2018)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorkg.models.products import ProductModel
from tensorkg.models.training import Problem
from tensorkg.scoring.families import Term
from tensorkg.solvers.settings import ALS, WeightedALS
from tensorkg.solvers.sweeps import Agreement


class SimplEFactors(NamedTuple):
    """Heads and tails are n×rank. Relations and their inverses are m×rank."""

    heads: np.ndarray
    tails: np.ndarray
    relations: np.ndarray
    inverses: np.ndarray


class SimplE(ProductModel):
    """CP with an inverse for each relation. The model to start with for missing links.

    Scores (h, r, t) as ½ ⟨heads[h], tails[t], relations[r]⟩ + ½ ⟨heads[t], tails[h], inverses[r]⟩.
    It is fitted by `WeightedALS` (the default) or `ALS`, with each direction of a triple as a
    cell of its own. See `Model` for the arguments.

    >>> model = SimplE(random_state=0).fit([("Ada", "knows", "Bo"), ("Bo", "knows", "Cy")])
    >>> model.complete(head="Ada", relation="knows", k=1, include_known=True)["tail"].item()
    'Bo'
    """

    solvers = (WeightedALS, ALS)
    layout = SimplEFactors
    axes = ("nr", "nr", "mr", "mr")
    terms = (Term(0.5, (0, 1, 2)), Term(0.5, (1, 0, 3)))

    def _relative_error(
        self, problem: Problem, factors: Sequence[np.ndarray], reported: float
    ) -> float:
        """The solver reports the two directions' error. The score is their mean, and errs less."""
        engine, cells = problem.engine, problem.cells
        heads, tails, forward, back = blocks = [engine.array(factor) for factor in factors]
        hh, tt, ht = engine.map_rows(lambda h, t: [h.T @ h, t.T @ t, h.T @ t], [heads, tails])
        own, cross = engine.map_rows(lambda v, w: [v.T @ v + w.T @ w, v.T @ w], [forward, back])
        model = float(engine.backend.sum(hh * tt * own + 2 * ht * ht.T * cross)) / 4
        family = self._family(engine, blocks)
        guesses = family.score(cells.unknown).astype(np.float64)
        inner = family.score(cells.coords) @ cells.values
        known = Agreement(cells.values @ cells.values, inner, model - float(guesses @ guesses))
        return float(known.relative_error)
