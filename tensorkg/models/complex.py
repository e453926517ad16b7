"""ComplEx (Trouillon, Welbl, Riedel, Gaussier and Bouchard, 2016)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorkg.engines.base import Array, Term
from tensorkg.models.products import ProductModel
from tensorkg.solvers.settings import SGD


class ComplExFactors(NamedTuple):
    """The real and imaginary parts of the entities (n×rank) and of the relations (m×rank)."""

    entities_real: np.ndarray
    entities_imag: np.ndarray
    relations_real: np.ndarray
    relations_imag: np.ndarray


class ComplEx(ProductModel):
    """Scores (h, r, t) as Re ⟨e[h], conj(e[t]), w[r]⟩, with complex vectors of length `rank`.

    It is fitted by `SGD`, and is the most accurate model on large graphs. See `Model` for the
    arguments.

    >>> model = ComplEx(random_state=0).fit([("Ada", "knows", "Bo"), ("Bo", "knows", "Cy")])
    >>> model.complete(head="Bo", relation="knows", k=1, include_known=True)["tail"].item()
    'Cy'
    """

    solvers = (SGD,)
    layout = ComplExFactors
    axes = ("nr", "nr", "mr", "mr")
    terms = (
        Term(1.0, (0, 0, 2)),
        Term(1.0, (1, 1, 2)),
        Term(1.0, (0, 1, 3)),
        Term(-1.0, (1, 0, 3)),
    )
    paired = True

    def flip(self, factors: Sequence[Array]) -> Sequence[Array]:
        real, imaginary = factors
        return real, -imaginary
