"""DistMult (Yang, Yih, He, Gao and Deng, 2015)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorkg.engines.base import Array, Term
from tensorkg.graph.rules import Antisymmetric, Rule
from tensorkg.models.products import ProductModel
from tensorkg.solvers.settings import SGD


class DistMultFactors(NamedTuple):
    """Entities are n×rank, and relations m×rank."""

    entities: np.ndarray
    relations: np.ndarray


class DistMult(ProductModel):
    """Scores (h, r, t) as ⟨entities[h], entities[t], relations[r]⟩, so every relation is symmetric.

    It is fitted by `SGD`. See `Model` for the arguments.

    >>> model = DistMult(rank=4, random_state=0).fit([("Ada", "met", "Bo"), ("Cy", "met", "Di")])
    >>> model.complete(head="Bo", relation="met", k=1)["tail"].item()
    'Ada'
    """

    solvers = (SGD,)
    layout = DistMultFactors
    axes = ("nr", "mr")
    terms = (Term(1.0, (0, 0, 1)),)

    def flip(self, factors: Sequence[Array]) -> Sequence[Array]:
        return factors

    def obstacle(self, rule: Rule) -> str | None:
        return (
            "DistMult, whose scores are all symmetric" if isinstance(rule, Antisymmetric) else None
        )
