"""CP, the canonical polyadic decomposition."""

from typing import NamedTuple

import numpy as np

from tensorkg.models.products import ProductModel
from tensorkg.scoring.families import Term
from tensorkg.solvers.settings import ALS, WeightedALS


class CPFactors(NamedTuple):
    """Heads and tails are n×rank, and relations m×rank."""

    heads: np.ndarray
    tails: np.ndarray
    relations: np.ndarray


class CP(ProductModel):
    """Scores (h, r, t) as ⟨heads[h], tails[t], relations[r]⟩.

    It is fitted by `ALS` (the default) or `WeightedALS`. See `Model` for the arguments.

    >>> x = np.einsum("i,j,k->ijk", [1, 2, 3], [1, 0, 2], [1, 4])
    >>> model = CP(rank=1, solver=ALS(reg=0), random_state=0).fit([x[..., 0], x[..., 1]])
    >>> model.score_triples([(2, 1, 2)]).round(3)
    array([24.], dtype=float32)
    """

    solvers = (ALS, WeightedALS)
    layout = CPFactors
    axes = ("nr", "nr", "mr")
    terms = (Term(1.0, (0, 1, 2)),)
