"""Run a solver's sweeps: keep the history, and decide when to stop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from tensorkg.checks import require_finite_fit
from tensorkg.engines.base import Array, Engine
from tensorkg.engines.cells import AnyCells, mean_value
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.rules import Ties
from tensorkg.models.attributes import AttributeTable
from tensorkg.models.questions import HeldOut, HeldValues, facts_beside
from tensorkg.parts import Parts
from tensorkg.scoring.families import Family
from tensorkg.solvers.profile import Profile
from tensorkg.solvers.settings import Search, Solver
from tensorkg.solvers.sweeps import Sweep, has_converged


@dataclass(frozen=True)
class Problem:
    """One fit, checked and ready to run.

    Its cells' values are the user's over `scale`, and a tied relation's cells are its leader's.
    `triples` is the graph or, if `graph` has only the labels, its parts on a cluster.
    """

    engine: Engine
    graph: KnowledgeGraph
    triples: KnowledgeGraph | Parts
    cells: AnyCells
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
    carried: Sequence[Any] = ()
    """That sweep's `carried`, to go on exactly as the solver would have."""
    began: float = field(default_factory=perf_counter)
    shelf: dict[Any, Any] | None = None
    """What the trials on these cells share, whatever their settings."""

    def after(self, last: Sweep | None) -> "Problem":
        """The same, going on from this sweep if there is one."""
        return replace(self, resumed=last.factors, carried=last.carried) if last else self

    @property
    def scale(self) -> float:
        return self.profile.scale

    @cached_property
    def mean_value(self) -> float:
        return self.scale * mean_value(self.cells)

    @cached_property
    def true_rivals(self) -> np.ndarray:
        """The facts that ranking the held-out triples must filter out."""
        assert self.held
        return facts_beside(self.triples, self.held.triples)

    @property
    def unit(self) -> float:
        return self.profile.unit


@dataclass
class Course:
    """A fit so far.

    Attributes:
        rows, objectives: The history, and its objectives in the solver's units.
        kept: The last sweep or, with held-out triples, the one that predicts them best.
        lowest, stale: Its loss on those, and how many looks have not lowered that.
    """

    rows: list[dict[str, float]] = field(default_factory=list)
    objectives: list[float] = field(default_factory=list)
    kept: Sweep | None = None
    lowest: float | None = None
    stale: int = 0
    stop_reason: str | None = None


def train(
    problem: Problem,
    sweeps: Iterator[Sweep],
    scorer: Callable[[Sequence[Array]], Family],
    course: Course,
) -> Iterator[Sweep]:
    """Enter each sweep in the course, and pass it on, until there is a reason to stop."""
    engine, solver, held, rows = problem.engine, problem.solver, problem.held, course.rows
    unit, least_gain = (problem.scale**2, 0.0) if solver.squares_errors else (1.0, solver.tol)
    while not course.stop_reason:
        clock = perf_counter()
        sweep = next(sweeps)
        require_finite_fit(sweep.objective)
        rows.append({"objective": sweep.objective * unit, "seconds": perf_counter() - clock})
        if len(rows) == solver.max_iter:
            course.stop_reason = "max_iter"
        if course.lowest is None:
            course.kept = sweep
        if held is not None and (len(rows) % solver.sweeps_per_look == 0 or course.stop_reason):
            loss = _validate(problem, held, scorer(sweep.factors), rows[-1])
            lowest = np.inf if course.lowest is None else course.lowest
            course.stale = 0 if loss < lowest - least_gain else course.stale + 1
            if loss < lowest:
                course.lowest = loss
                course.kept = sweep._replace(factors=[1 * f for f in sweep.factors], carried=())
        if solver.squares_errors and has_converged(
            engine, course.objectives, sweep, solver.tol, solver.settling_sweeps
        ):
            course.stop_reason = "converged"
        elif solver.tol > 0 and course.stale >= solver.patience:
            course.stop_reason = "early_stopping"
        course.objectives.append(sweep.objective)
        yield sweep


def _validate(
    problem: Problem, held: HeldOut | HeldValues, family: Family, row: dict[str, float]
) -> float:
    """Enter the held-out figure in a row of the history, and give it as a loss."""
    if isinstance(held, HeldOut):
        row["valid_mrr"] = held.mrr(family, problem.true_rivals)
        return -row["valid_mrr"]
    guesses = held.guesses(family, problem.mean_value, problem.scale)
    row["valid_mse"] = float(np.mean((guesses - held.graph.values) ** 2))
    return row["valid_mse"]


def history_frame(records: Any) -> pd.DataFrame:
    """From a dict per sweep, or from a list per column."""
    if not isinstance(records, dict):
        names = dict.fromkeys(name for row in records for name in row)
        records = {name: [row.get(name) for row in records] for name in names}
    numbers = np.array([*records.values()], float, ndmin=2).T[:, : len(records)]
    return pd.DataFrame(numbers, pd.RangeIndex(1, len(numbers) + 1, name="sweep"), [*records])
