"""Run a solver's sweeps: keep the history, and decide when to stop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from tensorkg.checks import require_finite_fit
from tensorkg.engines.base import Array, Engine
from tensorkg.engines.cells import Cells
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.rules import Ties
from tensorkg.models.attributes import AttributeTable
from tensorkg.models.questions import HeldOut, HeldValues
from tensorkg.scoring.families import Family
from tensorkg.solvers.profile import Profile
from tensorkg.solvers.settings import Search, Solver
from tensorkg.solvers.sweeps import Sweep, has_converged


@dataclass(frozen=True)
class Problem:
    """One fit, checked and ready to run.

    Its cells' values are the user's over `scale`, and a tied relation's cells are its leader's.
    """

    engine: Engine
    graph: KnowledgeGraph
    cells: Cells
    profile: Profile
    solver: Solver
    search: Search
    rank: int
    rng: np.random.Generator
    held: HeldOut | HeldValues | None
    attributes: AttributeTable | None
    ties: Ties
    resumed: Sequence[Array] = ()
    """A solver's own factors from an earlier sweep, to go on from."""
    began: float = field(default_factory=perf_counter)

    @property
    def scale(self) -> float:
        return self.profile.scale

    @cached_property
    def mean_value(self) -> float:
        return self.scale * float(np.average(self.cells.values, weights=self.cells.weights))

    @property
    def unit(self) -> float:
        return self.profile.unit


class Outcome(NamedTuple):
    factors: Sequence[Array]
    relative_error: float | None
    history: pd.DataFrame
    stop_reason: str


def train(
    problem: Problem,
    sweeps: Iterator[Sweep],
    scorer: Callable[[Sequence[Array]], Family],
    bar: tqdm,
) -> Outcome:
    """The last sweep or, with held-out triples, the one that predicts them best."""
    engine, solver, held = problem.engine, problem.solver, problem.held
    rows: list[dict[str, float]] = []
    objectives: list[float] = []
    stop_reason, lowest, stale = "max_iter", np.inf, 0
    unit, least_gain = (problem.scale**2, 0.0) if solver.squares_errors else (1.0, solver.tol)
    clock = perf_counter()
    for number, sweep in enumerate(islice(sweeps, solver.max_iter), 1):
        require_finite_fit(sweep.objective)
        rows.append({"objective": sweep.objective * unit, "seconds": perf_counter() - clock})
        if held is None:
            kept = sweep
        elif number % solver.sweeps_per_look == 0 or number == solver.max_iter:
            loss = _validate(problem, held, scorer(sweep.factors), rows[-1])
            stale = 0 if loss < lowest - least_gain else stale + 1
            if loss < lowest or lowest == np.inf:
                lowest, kept = loss, sweep._replace(factors=[1 * f for f in sweep.factors])
        bar.update()
        if solver.squares_errors and has_converged(
            engine, objectives, sweep, solver.tol, solver.settling_sweeps
        ):
            stop_reason = "converged"
            break
        if solver.tol > 0 and stale >= solver.patience:
            stop_reason = "early_stopping"
            break
        objectives.append(sweep.objective)
        clock = perf_counter()
    return Outcome(kept.factors, kept.relative_error, history_frame(rows), stop_reason)


def _validate(
    problem: Problem, held: HeldOut | HeldValues, family: Family, row: dict[str, float]
) -> float:
    """Enter the held-out figure in a row of the history, and give it as a loss."""
    if isinstance(held, HeldOut):
        row["valid_mrr"] = held.mrr(family, problem.graph.facts)
        return -row["valid_mrr"]
    guesses = held.guesses(family, problem.mean_value, problem.scale)
    row["valid_mse"] = float(np.mean((guesses - held.graph.values) ** 2))
    return row["valid_mse"]


def history_frame(records: Any) -> pd.DataFrame:
    history = pd.DataFrame(records, dtype=float)
    return history.set_axis(pd.RangeIndex(1, len(history) + 1, name="sweep"))
