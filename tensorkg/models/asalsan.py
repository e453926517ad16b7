"""Three-way DEDICOM, fitted by ASALSAN (Bader, Harshman and Kolda, 2007)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tensorkg.engines.base import Array, Engine
from tensorkg.models.cores import CoreModel
from tensorkg.models.training import Problem
from tensorkg.scoring.families import ScaledCore
from tensorkg.solvers.asalsan_als import AsalsanCores
from tensorkg.solvers.asalsan_start import closed_form


class ASALSANFactors(NamedTuple):
    """Entities are n×rank, the core rank×rank, and relations m×rank: a row is D_r's diagonal."""

    entities: np.ndarray
    core: np.ndarray
    relations: np.ndarray


class ASALSAN(CoreModel):
    """Scores (h, r, t) as entities[h] · D_r · core · D_r · entities[t], D_r = diag(relations[r]).

    The components are groups of entities. One core says how the groups link to each other, and
    each relation, often a period of time, only says how active each group is. It is fitted by
    `ALS`, whose `init` may also be the entities alone. See `Model` for the arguments.

    >>> mail = [("Ada", "May", "Bo", 2), ("Ada", "June", "Bo", 8), ("Bo", "June", "Cy", 1)]
    >>> [factor.shape for factor in ASALSAN(rank=4, random_state=0).fit(mail).factors_]
    [(3, 4), (4, 4), (2, 4)]
    """

    layout = ASALSANFactors
    axes = ("nr", "rr", "mr")
    powers = dict.fromkeys(ASALSANFactors._fields, 1 / 5)
    core_step = AsalsanCores
    exact_cores = False

    def _family(self, engine: Engine, factors: Sequence[Array]) -> ScaledCore:
        return ScaledCore(engine, *factors)

    def _start_from(self, problem: Problem, vectors: Array, random: Array) -> list[Array]:
        nonnegative = problem.solver.nonnegative
        found = closed_form(problem.engine, problem.cells, vectors, nonnegative, problem.rng)
        return found or super()._start_from(problem, vectors, random)
