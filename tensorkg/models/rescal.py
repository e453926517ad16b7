"""RESCAL (Nickel, Tresp and Kriegel, 2011)."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tensorkg.engines.base import Array
from tensorkg.graph.labels import locate, several
from tensorkg.models import inputs
from tensorkg.models.attributes import attribute_cells
from tensorkg.models.cores import CoreModel
from tensorkg.solvers.rescal_als import RescalCores


class RESCALFactors(NamedTuple):
    """Entities are n×rank, and cores m×rank×rank."""

    entities: np.ndarray
    cores: np.ndarray


class RESCAL(CoreModel):
    """Scores (h, r, t) as entities[h] · cores[r] · entities[t].

    It is fitted by `ALS`, whose `init` may also be the entities alone. See `Model` for the
    arguments.

    >>> model = RESCAL(rank=3, random_state=0).fit([("Ada", "knows", "Bo"), ("Bo", "knows", "Cy")])
    >>> model.factors_.entities.shape, model.factors_.cores.shape
    ((3, 3), (1, 3, 3))

    Attributes:
        attributes_: After a fit with attributes, a row of length rank for each. Otherwise None.
    """

    layout = RESCALFactors
    axes = ("nr", "mrr")
    powers = dict.fromkeys(RESCALFactors._fields, 1 / 3)
    core_step = RescalCores
    exact_cores = True

    def fit(
        self, X: Any, valid: Any = None, *, sample_weight: Any = None, attributes: Any = None
    ) -> Self:
        """As `Model.fit`. It can also fit a table P of the entities' attributes, as A Zᵀ.

        Args:
            attributes: A DataFrame indexed by entity, or a SciPy or NumPy matrix whose rows follow
                the graph's entities. A column of text becomes a 0/1 attribute per category.
        """
        problem = self._pose(X, valid, sample_weight)
        if attributes is None:
            self._fit(problem)
            self.attributes_ = None
            return self
        names, cells = attribute_cells(attributes, problem, ordered=inputs.has_vocabulary(X))
        profile = problem.profile._replace(powers={**self.powers, "attributes": 2 / 3})
        solver = self.chosen_solver().resolve(profile)
        factors = self._fit(replace(problem, attributes=cells, profile=profile, solver=solver))
        self.attributes_ = pd.DataFrame(factors[-1] * problem.unit**2, names.rename("attribute"))
        return self

    def score_attributes(self, entities: Any = None) -> pd.DataFrame:
        """The fitted value of every attribute, with a row for each of these entities, or all."""
        vectors = self.entity_embeddings()
        if self.attributes_ is None:
            raise ValueError("This model was fitted without attributes=.")
        if entities is not None:
            vectors = vectors.iloc[locate(self.entities_, several(entities), "entity")]
        return vectors @ self.attributes_.T

    @staticmethod
    def _cores(*factors: Array) -> Array:
        return factors[0]
