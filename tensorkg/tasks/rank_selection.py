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
from tensorkg.tasks.evaluation import evaluate
from tensorkg.tasks.refitting import held_count, task_generator, variant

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
    - `baseline`, which is that figure for a constant guess or for ranking by popularity;
    - `agreement` between the restarts, from 0 to 1, which is low where components are accidents;
    - `recommended`, for the lowest rank whose gap is within that standard error.

    Args:
        model: The model to copy for each fit. It need not be fitted, and its rank is ignored.
        metric: "mrr" or "mse". By default "mse" if the solver fits values and they vary.
        attributes: As in `fit`.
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
    inputs.value_scale(graph)  # refuses a graph with nothing to fit
    if metric is None:
        metric = "mse" if model.chosen_solver().predicts(graph.values, hidden=True) else "mrr"
    train, sample = _hold_out(graph, one_of("metric", metric, _METRICS), rng)
    rows, losses = [], []
    for rank in progress_bar(ranks, "Selecting the rank", "rank", model.verbose):
        first = variant(model, rng, rank=rank).fit(train, attributes=attributes)
        # The others repeat its choices, but singular vectors would give them the same start.
        settings = {"rank": rank, "solver": first.solver_, "solver__init": "random"}
        others = (variant(model, rng, **settings) for _ in range(restarts - 1))
        fits = [first, *(other.fit(train, attributes=attributes) for other in others)]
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
    if metric == "mse":
        table.insert(4, "baseline", np.mean((sample.values - best.mean_value_) ** 2))
    else:
        table.insert(4, "baseline", evaluate(best, sample).popularity_mrr)
    chosen = np.argmax(gaps.mean(axis=1) <= errors + slack)
    return table.assign(rank=ranks, recommended=table.index == chosen)


def _hold_out(
    graph: KnowledgeGraph, metric: str, rng: np.random.Generator
) -> tuple[KnowledgeGraph, KnowledgeGraph]:
    """A link to find must look like any other missing one. A value to predict must not look 0."""
    size = held_count(len(graph), least=2)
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
    if not first.bilinear or (isinstance(first, RESCAL) and not first.solver_.nonnegative):
        a, b = map(orth, pairs[0])
        return float(np.sum((a.T @ b) ** 2)) / max(a.shape[1], b.shape[1], 1)
    matches = np.prod([abs(_unit(a).T @ _unit(b)) for a, b in pairs], axis=0)
    alive = max(int(factor.any(axis=0).sum()) for factor in pairs[0])
    return float(matches[linear_sum_assignment(matches, maximize=True)].sum()) / max(alive, 1)


def _unit(factor: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(factor, axis=0)
    return factor / np.where(lengths > 0, lengths, 1)
