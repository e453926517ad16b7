"""Run a solver's sweeps: keep the history, show progress, and decide when to stop."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from tensorkg.engines.base import Array, Cells, Engine
from tensorkg.graph import splitting
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.models.questions import HeldOut
from tensorkg.scoring.families import Family
from tensorkg.solvers.settings import Solver
from tensorkg.solvers.sweeps import Sweep, has_converged

_PATIENCE = 3  # sweeps without a better validation score
_TRIAL_SHARE, _TRIAL_TRIPLES, _FEWEST_TRIAL_TRIPLES = 0.1, 2000, 50
_FEWEST_SWEEPS = 3  # an earlier peak is noise, or a start that has seen the sample
_LONG_FIT = 2.0  # seconds


@dataclass(frozen=True)
class Problem:
    """One fit, checked and ready to run. Its cells' values are the graph's over `scale`."""

    engine: Engine
    graph: KnowledgeGraph
    cells: Cells
    scale: float
    solver: Solver
    rank: int
    rng: np.random.Generator
    held: HeldOut | None
    title: str
    began: float = field(default_factory=perf_counter)

    @property
    def unit(self) -> float:
        """A factor of the solver's, times this, is the user's."""
        return self.scale ** (1 / 3)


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
    """The last sweep or, with held-out triples, the one that ranks them best."""
    engine, solver, held = problem.engine, problem.solver, problem.held
    rows: list[dict[str, float]] = []
    stop_reason, previous, best = "max_iter", None, 0
    clock = perf_counter()
    for number, sweep in enumerate(islice(sweeps, solver.max_iter)):
        rows.append(
            {"objective": sweep.objective * problem.scale**2, "seconds": perf_counter() - clock}
        )
        if held is None:
            kept = sweep
        else:
            rows[-1]["valid_mrr"] = held.mrr(scorer(sweep.factors), problem.graph.facts)
            if number == 0 or rows[-1]["valid_mrr"] > rows[best]["valid_mrr"]:
                best, kept = number, sweep._replace(factors=[1 * f for f in sweep.factors])
        bar.update()
        if previous is not None and has_converged(engine, previous, sweep, solver.tol):
            stop_reason = "converged"
            break
        if held is not None and solver.tol > 0 and number - best >= _PATIENCE:
            stop_reason = "early_stopping"
            break
        previous, clock = sweep, perf_counter()
    factors = [engine.to_numpy(factor) for factor in kept.factors]
    return Outcome(factors, kept.relative_error, history_frame(rows), stop_reason)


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


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would leave a thread running for the life of the process


def progress_bar(problem: Problem, verbose: bool | None) -> tqdm:
    """Shown at once if `verbose`, never if it is False, and otherwise once the fit is long."""
    return _Bar(
        total=problem.solver.max_iter,
        desc=problem.title,
        unit="sweep",
        disable=sys.stderr is None or (verbose is not None and not verbose),
        delay=0 if verbose else max(problem.began + _LONG_FIT - perf_counter(), 0),
        mininterval=0.5,
    )
