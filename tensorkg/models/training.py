"""Run a solver's sweeps: keep the history, show progress, and decide when to stop."""

import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from time import perf_counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from tensorkg.engines.base import Array, Cells, Engine
from tensorkg.graph import splitting
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.models.questions import HeldOut
from tensorkg.solvers.settings import Solver
from tensorkg.solvers.sweeps import Sweep, has_converged

_PATIENCE = 3  # sweeps without a better validation score
_TRIAL_SHARE, _TRIAL_TRIPLES, _FEWEST_TRIAL_TRIPLES = 0.1, 2000, 50
_FEWEST_SWEEPS = 3  # an earlier peak is noise, or a start that has seen the sample
_LONG_FIT = 2.0  # seconds


class Outcome(NamedTuple):
    factors: list[np.ndarray]
    relative_error: float | None
    history: pd.DataFrame
    stop_reason: str


def train(
    engine: Engine,
    sweeps: Iterator[Sweep],
    solver: Solver,
    validate: Callable[[Sequence[Array]], float] | None,
    bar: tqdm,
) -> Outcome:
    """The last sweep or, with `validate`, the one that it scores highest."""
    rows: list[dict[str, float]] = []
    stop_reason, previous, best = "max_iter", None, 0
    clock = perf_counter()
    for number, sweep in enumerate(islice(sweeps, solver.max_iter)):
        rows.append({"objective": sweep.objective, "seconds": perf_counter() - clock})
        if validate is None:
            kept = sweep
        else:
            rows[-1]["valid_mrr"] = validate(sweep.factors)
            if number == 0 or rows[-1]["valid_mrr"] > rows[best]["valid_mrr"]:
                best, kept = number, sweep._replace(factors=[1 * f for f in sweep.factors])
        bar.update()
        if previous is not None and has_converged(engine, previous, sweep, solver.tol):
            stop_reason = "converged"
            break
        if validate is not None and solver.tol > 0 and number - best >= _PATIENCE:
            stop_reason = "early_stopping"
            break
        previous, clock = sweep, perf_counter()
    history = pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1, name="sweep"))
    factors = [engine.to_numpy(factor) for factor in kept.factors]
    return Outcome(factors, kept.relative_error, history, stop_reason)


def best_sweep_count(
    graph: KnowledgeGraph,
    cells: Cells,
    run: Callable[[Cells, HeldOut, np.random.Generator, str], Outcome],
    rng: np.random.Generator,
    most: int,
) -> int:
    """After how many sweeps a trial fit ranks a held-out sample of the graph's facts best.

    MRR can peak and then fall while the objective still improves. A graph too small to
    measure that on gets `most`.
    """
    units = splitting.units(graph.coords, graph.has_relation(graph.symmetric), "triple")
    share = min(_TRIAL_SHARE, _TRIAL_TRIPLES / len(graph))
    aside = (rng.random(units.max() + 1) < share)[units] & (graph.values > 0)
    if aside.sum() < _FEWEST_TRIAL_TRIPLES:
        return most
    rest = Cells(cells.shape, *(array.compress(~aside, axis=-1) for array in cells[1:]))
    held = HeldOut(graph.subset(aside), graph.entities, graph.relations, "the trial's sample")
    history = run(rest, held, rng, "Trial fit").history
    return max(int(history["valid_mrr"].idxmax()), _FEWEST_SWEEPS)


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would leave a thread running for the life of the process


def progress_bar(name: str, total: int, verbose: bool | None, began: float) -> tqdm:
    """Shown at once if `verbose`, never if it is False, and otherwise once the fit is long."""
    return _Bar(
        total=total,
        desc=name,
        unit="sweep",
        disable=sys.stderr is None or (verbose is not None and not verbose),
        delay=0 if verbose else max(began + _LONG_FIT - perf_counter(), 0),
        mininterval=0.5,
    )
