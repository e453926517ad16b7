"""Which rank a graph supports."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import orth
from scipy.optimize import linear_sum_assignment

from tensorkg.checks import Seed, one_of, whole_number
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.labels import several
from tensorkg.models import inputs
from tensorkg.models.base import Model
from tensorkg.models.progress import progress_bar
from tensorkg.models.rescal import RESCAL
from tensorkg.solvers.settings import ALS
from tensorkg.tasks.evaluation import evaluate
from tensorkg.tasks.refitting import task_generator, variant

_SHARE, _MOST_HELD = 0.1, 10_000
_NEGLIGIBLE = 1e-4  # of a perfect MRR, or of a constant guess's MSE


def select_rank(
    model: Model,
    graph: Any,
    ranks: Iterable[int] = (2, 4, 8, 16, 32, 64),
    restarts: int = 3,
    *,
    metric: str | None = None,
    attributes: Any = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Fit each rank several times without a sample of the triples, and recommend one.

    The table has a row per rank. Its figures are those of the restart with the lowest objective:

    - `relative_error`, on the training cells, after `ALS`;
    - `mrr` or `mse` on the sample, and the `standard_error` of its gap to the best rank's;
    - `agreement` between the restarts, from 0 to 1, which is low where components are accidents;
    - `recommended`, for the lowest rank whose gap is within that standard error.

    Args:
        model: The model to copy for each fit. It need not be fitted, and its rank is ignored.
        metric: "mrr" or "mse". By default "mse" if the solver fits values and they vary.
        attributes: As in `RESCAL.fit`.
        random_state: By default the model's.

    >>> import tensorkg as tk
    >>> factors = np.random.default_rng(0).standard_normal((3, 12, 3))
    >>> graph = tk.KnowledgeGraph.from_tensor(np.einsum("ic,jc,kc->ijk", *factors))
    >>> table = select_rank(tk.CP(), graph, range(1, 6), random_state=0)
    >>> table.loc[table["recommended"], "rank"].item()
    3
    """
    rng = task_generator("select_rank", model, random_state)
    graph, restarts = inputs.as_graph(graph), whole_number("restarts", restarts)
    ranks = sorted({whole_number("ranks", rank) for rank in several(ranks)})
    if not ranks:
        raise ValueError("ranks must hold at least one rank.")
    metric = one_of("metric", _usual_metric(model, graph) if metric is None else metric, _METRICS)
    train, sample = _hold_out(graph, metric, rng)
    extras = {} if attributes is None else {"attributes": attributes}
    rows, losses = [], []
    for rank in progress_bar(ranks, "Selecting the rank", "rank", model.verbose):
        # Singular vectors would give every restart the same start.
        starts = [model.chosen_solver().init, *["random"] * (restarts - 1)]
        fits = [variant(model, rng, rank=rank, solver__init=x).fit(train, **extras) for x in starts]
        best = min(fits, key=lambda fit: fit.history_["objective"].iloc[-1])
        losses.append(_METRICS[metric](best, sample))
        pairs = [_agreement(*pair) for pair in combinations(fits, 2)]
        rows.append((rank, best.relative_error_, np.mean(pairs) if pairs else None))

    table = pd.DataFrame(rows, columns=["rank", "relative_error", "agreement"], dtype=float)
    means = np.mean(losses, axis=1)
    gaps = losses - losses[means.argmin()]
    errors = gaps.std(axis=1, ddof=1) / gaps.shape[1] ** 0.5
    slack = _NEGLIGIBLE * (np.var(sample.values) if metric == "mse" else 1)
    table.insert(2, metric, abs(means))
    table.insert(3, "standard_error", errors)
    chosen = np.argmax(gaps.mean(axis=1) <= errors + slack)
    return table.assign(rank=ranks, recommended=table.index == chosen)


def _usual_metric(model: Model, graph: KnowledgeGraph) -> str:
    solver = model.chosen_solver()
    fits_values = isinstance(solver, ALS) or solver.stated_only
    return "mse" if fits_values and len(graph) and np.ptp(graph.values) > 0 else "mrr"


def _hold_out(
    graph: KnowledgeGraph, metric: str, rng: np.random.Generator
) -> tuple[KnowledgeGraph, KnowledgeGraph]:
    """A link to find must look like any other missing one. A value to predict must not look 0."""
    inputs.value_scale(graph)
    size = int(np.clip(_SHARE * len(graph), 2, _MOST_HELD))
    train, sample, _ = graph.split(size, 0, random_state=rng)
    if metric == "mrr" and sample.facts.shape[1] < 2:
        raise ValueError('Too few of the triples are facts to rank. Use metric="mse".')
    return (train.hiding(sample.coords) if metric == "mse" else train), sample


def _squared_errors(model: Model, sample: KnowledgeGraph) -> np.ndarray:
    return (model.score_triples(sample) - sample.values) ** 2


def _rank_losses(model: Model, sample: KnowledgeGraph) -> np.ndarray:
    return -np.mean(1 / evaluate(model, sample).ranks, axis=0)


_METRICS = {"mrr": _rank_losses, "mse": _squared_errors}


def _agreement(first: Model, second: Model) -> float:
    """The factor match score: how alike the components are, once they are paired off.

    Components that any rotation may mix are compared by the space that they span.
    """
    pairs = [
        (a.astype(np.float64), b.astype(np.float64))
        for a, b, axes in zip(first.factors_, second.factors_, first.axes)
        if axes in ("nr", "mr")
    ]
    if isinstance(first, RESCAL) and not first.solver_.nonnegative:
        a, b = map(orth, pairs[0])
        return float(np.sum((a.T @ b) ** 2)) / max(a.shape[1], b.shape[1], 1)
    matches = np.prod([abs(_unit(a).T @ _unit(b)) for a, b in pairs], axis=0)
    alive = max(int(factor.any(axis=0).sum()) for factor in pairs[0])
    return float(matches[linear_sum_assignment(matches, maximize=True)].sum()) / max(alive, 1)


def _unit(factor: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(factor, axis=0)
    return factor / np.where(lengths > 0, lengths, 1)
