"""RESCAL (Nickel, Tresp and Kriegel, 2011)."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tensorkg.engines.base import Array, Engine
from tensorkg.graph.labels import locate, several
from tensorkg.models.cores import CoreModel
from tensorkg.models.gradient_fit import gradient_sweeps
from tensorkg.models.starts import given_start
from tensorkg.models.training import Problem
from tensorkg.scoring.families import Cores
from tensorkg.solvers.rescal_als import RescalCores
from tensorkg.solvers.settings import ALS, SGD
from tensorkg.solvers.sweeps import Sweep


class RESCALFactors(NamedTuple):
    """Entities are n×rank, and cores m×rank×rank."""

    entities: np.ndarray
    cores: np.ndarray


class RESCAL(CoreModel):
    """Scores (h, r, t) as entities[h] · cores[r] · entities[t].

    It is fitted by `ALS` (the default) or `SGD`, whose `init` may also be the entities alone. See
    `Model` for the arguments. `ALS` can also fit a table P of the entities' attributes, as A Zᵀ.

    >>> model = RESCAL(rank=3, random_state=0).fit([("Ada", "knows", "Bo"), ("Bo", "knows", "Cy")])
    >>> model.factors_.entities.shape, model.factors_.cores.shape
    ((3, 3), (1, 3, 3))

    Attributes:
        attributes_: After a fit with attributes, a row of length rank for each. Otherwise None.
    """

    solvers = (ALS, SGD)
    layout = RESCALFactors
    axes = ("nr", "mrr")
    powers = dict.fromkeys(RESCALFactors._fields, 1 / 3)
    core_step = RescalCores
    exact_cores = takes_attributes = True

    def score_attributes(self, entities: Any = None) -> pd.DataFrame:
        """The fitted value of every attribute, with a row for each of these entities, or all."""
        vectors = self.entity_embeddings()
        if self.attributes_ is None:
            raise ValueError("This model was fitted without attributes=.")
        if entities is not None:
            vectors = vectors.iloc[locate(self.entities_, several(entities), "entity")]
        return vectors @ self.attributes_.T

    def flip(self, factors: Sequence[Array]) -> Sequence[Array]:
        return [cores.swapaxes(1, 2) for cores in factors]

    def _sweeps(self, problem: Problem) -> Iterator[Sweep]:
        if not isinstance(problem.solver, SGD):
            return super()._sweeps(problem)
        start = given_start(self, problem, least=2)
        return gradient_sweeps(self, problem, problem.cells, (), start)

    def _family(self, engine: Engine, factors: Sequence[Array]) -> Cores:
        return Cores(engine, *factors)
