"""Cross-validation over all the cells of a tensor: the RESCAL paper's protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ParameterGrid

from tensorkg.checks import Seed, flag, one_of, require_finite_model, whole_number
from tensorkg.graph.coords import RELATION, TAIL
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.labels import locate
from tensorkg.memory import require_memory
from tensorkg.models import inputs
from tensorkg.models.base import Model
from tensorkg.models.progress import progress_bar
from tensorkg.tasks.refitting import task_generator, variant

MOST_CELLS = 250_000_000
_BYTES_PER_CELL, _BYTES_PER_HELD_CELL = 4, 60
_BLOCK_CELLS = 4_000_000
_INNER_FOLDS = 3


def cross_validate_cells(
    model: Model,
    graph: Any,
    folds: int = 10,
    *,
    held_out: str = "zero",
    normalize: bool = False,
    grid: Mapping[str, Sequence[Any]] | None = None,
    attributes: Any = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Deal all n×n×m cells into folds, and see how well a fit without each finds its facts.

    The table has a row per fold: its `cells` and `facts`, the area under the precision-recall
    curve by trapezoids (`auc_pr`) and by steps (`average_precision`), and what guessing would
    score (`baseline`). Unknown cells are in no fold.

    Args:
        model: The model to copy for each fit. It need not be fitted.
        held_out: What a fit sees in place of a fold: "zero", as in the paper, or "unknown".
        normalize: Scale each pair of entities' scores to unit length across the relations, for
            graphs where a pair has exactly one.
        grid: Settings to choose among, as in `GridSearchCV`. Each fold chooses on its own
            training cells, so the figures stay honest. The table shows the choices.
        attributes: As in `fit`.
        random_state: By default the model's.

    >>> import tensorkg as tk
    >>> table = cross_validate_cells(tk.CP(12), tk.datasets.demo(), folds=3, random_state=0)
    >>> bool((table["auc_pr"] > table["baseline"]).all())
    True
    """
    rng = task_generator("cross_validate_cells", model, random_state)
    graph, count = inputs.as_graph(graph), whole_number("folds", folds, least=2)
    hide = one_of("held_out", held_out, ("zero", "unknown")) == "unknown"
    choices = list(ParameterGrid(grid or {}))
    if len(choices) > 1 and count < 3:
        raise ValueError("To choose from grid= takes at least 3 folds.")
    cells = _deal(graph, count, rng)
    judge = _Judge(model, graph, cells, hide, flag("normalize", normalize), attributes, rng)
    rows = []
    for fold in progress_bar(range(count), "Cross-validation", "fold", model.verbose):
        best = choices[0]
        if len(choices) > 1:
            others = [(fold + 1 + i) % count for i in range(min(_INNER_FOLDS, count - 1))]
            trials = [sum(judge(x, i, fold)["auc_pr"] for i in others) for x in choices]
            best = choices[np.argmax(trials)]
        rows.append({**judge(best, fold), **best})
    return pd.DataFrame(rows, pd.RangeIndex(1, count + 1, name="fold"))


def _deal(graph: KnowledgeGraph, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each cell's fold, or −1. Facts are dealt in turn, so that every fold has its share."""
    (n, _, m), facts = graph.shape, graph.facts
    if n * n * m > MOST_CELLS:
        raise ValueError(
            f"The graph has {n * n * m:,} cells, and at most {MOST_CELLS:,} can be scored one by "
            "one. Split it and evaluate the ranks instead."
        )
    size = n * n * m * (_BYTES_PER_CELL + _BYTES_PER_HELD_CELL // count)
    require_memory(size, f"Scoring {n * n * m:,} cells", "Use more folds.")
    symmetric = locate(graph.relations, graph.symmetric, "relation")
    facts = facts[:, (facts[0] <= facts[1]) | ~np.isin(facts[RELATION], symmetric)]
    if count > min(facts.shape[1], most := np.iinfo(np.int16).max):
        raise ValueError(f"folds must be at most {min(facts.shape[1], most):,}, one per fact.")
    folds = rng.integers(count, size=(n, m, n), dtype=np.int16).mT  # stored as scores come
    folds[tuple(facts)] = rng.permutation(facts.shape[1]) % count
    for k in symmetric:
        folds[..., k] = np.triu(folds[..., k]) + np.triu(folds[..., k], 1).T
    folds[tuple(graph.unknown)] = -1
    return folds


@dataclass(frozen=True)
class _Judge:
    model: Model
    graph: KnowledgeGraph
    folds: np.ndarray
    hide: bool
    normalize: bool
    attributes: Any
    rng: np.random.Generator

    def __call__(self, settings: dict[str, Any], fold: int, *unseen: int) -> dict[str, float]:
        """The figures on one fold, of a fit that sees neither it nor the `unseen` ones."""
        graph, left_out = self.graph, [fold, *unseen]
        own = self.folds[tuple(graph.coords)]
        train = replace(graph.subset(~np.isin(own, left_out)), unknown=graph.unknown)
        if self.hide:
            train = train.hiding(np.array(np.nonzero(np.isin(self.folds, left_out)), np.int32))
        fitted = variant(self.model, self.rng, **settings).fit(train, attributes=self.attributes)
        held = self.folds.mT == fold
        heads, tails, relations = graph.coords[:, (own == fold) & (graph.values > 0)]
        facts = np.ravel_multi_index((heads, relations, tails), held.shape)
        scores = _scores(fitted, held, self.normalize)
        return _precision_recall(scores, scores[np.searchsorted(np.flatnonzero(held), facts)])


def _scores(model: Model, held: np.ndarray, normalize: bool) -> np.ndarray:
    """Of the held cells, by head, relation and tail. Whole rows cost least, as one product."""
    (n, m, _), parts = held.shape, []
    step = max(_BLOCK_CELLS // (m * max(n, 2 * model.rank)), 1)
    with model.scoring() as family:
        for first in range(0, n, step):
            heads, relations = np.divmod(np.arange(first * m, min(first + step, n) * m), m)
            block = family.all_scores(TAIL, np.array([heads, heads, relations], np.int32))
            block = block.reshape(-1, m, n)
            if normalize:
                block = block / (np.linalg.norm(block, axis=1, keepdims=True) + 1e-30)
            parts.append(block.compress(held[first : first + step].ravel()))
    require_finite_model(*parts)
    return np.concatenate(parts)


def _precision_recall(scores: np.ndarray, facts: np.ndarray) -> dict[str, float]:
    """From all the scores, and those of the facts among them.

    The curve moves sideways only at a fact's score, so only those are visited. It starts at its
    first point's precision: from 1, a constant score would get an area of ½.
    """
    levels, found = (x[::-1] for x in np.unique(facts, return_counts=True))
    hits, ordered = np.cumsum(found), np.sort(scores)
    reached, above = (len(scores) - np.searchsorted(ordered, levels, x) for x in ("left", "right"))
    precision = hits / reached
    before = np.where(above > 0, (hits - found) / np.maximum(above, 1), precision)
    return {
        "auc_pr": float(found @ (before + precision)) / 2 / len(facts),
        "average_precision": float(found @ precision) / len(facts),
        "baseline": len(facts) / len(scores),
        "cells": len(scores),
        "facts": len(facts),
    }
