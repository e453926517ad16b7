"""Run a solver's sweeps: keep the history, and decide when to stop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from tensorkg.checks import require_finite_fit
from tensorkg.engines.base import Array, Cells, Engine
from tensorkg.graph import splitting
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.models.attributes import AttributeTable
from tensorkg.models.questions import HeldOut, HeldValues
from tensorkg.scoring.families import Family
from tensorkg.solvers.settings import Profile, Solver
from tensorkg.solvers.sweeps import Sweep, has_converged

_PATIENCE = 3  # sweeps without a better validation score
_TRIAL_SHARE, _TRIAL_TRIPLES, _FEWEST_TRIAL_TRIPLES = 0.1, 2000, 50
_FEWEST_SWEEPS = 3  # an earlier peak is noise, or a start that has seen the sample


@dataclass(frozen=True)
class Problem:
    """One fit, checked and ready to run. Its cells' values are the user's over `scale`."""

    engine: Engine
    graph: KnowledgeGraph
    cells: Cells
    profile: Profile
    solver: Solver
    rank: int
    rng: np.random.Generator
    held: HeldOut | HeldValues | None
    title: str
    attributes: AttributeTable | None
    began: float = field(default_factory=perf_counter)

    @property
    def scale(self) -> float:
        return self.profile.scale

    @cached_property
    def mean_value(self) -> float:
        return self.scale * float(np.average(self.cells.values, weights=self.cells.weights))

    @property
    def unit(self) -> float:
        """A solver's factor, times this, is the one in `factors_`. All of those share a power."""
        return self.scale ** min(self.profile.powers.values())


class Outcome(NamedTuple):
    factors: list[np.ndarray]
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
    stop_reason, best, lowest = "max_iter", 0, np.inf
    clock = perf_counter()
    for number, sweep in enumerate(islice(sweeps, solver.max_iter)):
        require_finite_fit(sweep.objective)
        rows.append(
            {"objective": sweep.objective * problem.scale**2, "seconds": perf_counter() - clock}
        )
        if held is None:
            kept = sweep
        else:
            loss = _validate(problem, held, scorer(sweep.factors), rows[-1])
            if number == 0 or loss < lowest:
                best, lowest = number, loss
                kept = sweep._replace(factors=[1 * f for f in sweep.factors])
        bar.update()
        if has_converged(engine, objectives, sweep, solver.tol, solver.settling_sweeps):
            stop_reason = "converged"
            break
        if held is not None and solver.tol > 0 and number - best >= _PATIENCE:
            stop_reason = "early_stopping"
            break
        objectives.append(sweep.objective)
        clock = perf_counter()
    factors = [engine.to_numpy(factor) for factor in kept.factors]
    return Outcome(factors, kept.relative_error, history_frame(rows), stop_reason)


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


def best_sweep_count(problem: Problem, run: Callable[[Problem], Outcome]) -> int:
    """After how many sweeps a trial fit ranks a held-out sample of the facts best.

    MRR can peak and then fall while the objective still improves. A graph too small to
    measure that on gets the solver's `max_iter`.
    """
    # With a stream of its own, the trial leaves the real fit as `solver_` would repeat it.
    graph, cells, rng = problem.graph, problem.cells, problem.rng.spawn(1)[0]
    trusted = replace(graph, coords=cells.coords, values=cells.values)
    units = splitting.units(trusted.coords, trusted.has_relation(graph.symmetric), "triple")
    share = min(_TRIAL_SHARE, _TRIAL_TRIPLES / len(trusted))
    aside = (rng.random(units.max() + 1) < share)[units] & (trusted.values > 0)
    if aside.sum() < _FEWEST_TRIAL_TRIPLES:
        return problem.solver.max_iter
    held = HeldOut(trusted.subset(aside), graph.entities, graph.relations, "the trial's sample")
    trial = replace(problem, cells=cells.where(~aside), held=held, rng=rng, title="Trial fit")
    return max(int(run(trial).history["valid_mrr"].idxmax()), _FEWEST_SWEEPS)
