"""Folds of triples, for scikit-learn's searches and cross-validation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from tensorkg.checks import Seed, generator, one_of, whole_number
from tensorkg.graph import splitting
from tensorkg.graph.coords import group
from tensorkg.graph.knowledge_graph import KnowledgeGraph, Labels
from tensorkg.graph.labels import several
from tensorkg.graph.statements import Statements
from tensorkg.models import inputs


class TripleKFold(BaseCrossValidator):
    """Shuffled folds of rows of triples, whose training parts keep every entity and relation.

    A row that is a label's only way to stay in training is in no test part. Repeated rows move
    together.

    Args:
        by: "triple", or "pair" to move all the links between two entities together.
        symmetric: Relations whose two directions move together.

    >>> import tensorkg as tk
    >>> rows = tk.datasets.demo().to_frame()
    >>> [len(train) + len(test) for train, test in TripleKFold(3).split(rows)]
    [149, 149, 149]
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        by: str = "triple",
        symmetric: Labels = (),
        random_state: Seed = None,
    ) -> None:
        self.n_splits = whole_number("n_splits", n_splits, least=2)
        self.by = one_of("by", by, ("triple", "pair"))
        self.symmetric = several(symmetric)
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, ...]]:
        """The positions of the training rows and of the test rows, for each fold."""
        if inputs.has_vocabulary(X):
            raise TypeError("scikit-learn splits rows of triples. Give it graph.to_frame().")
        rows = list(X) if isinstance(X, Iterator) else X
        stated = Statements.of_rows(rows, np.ones(len(rows)))
        graph, triples = KnowledgeGraph.from_statements(stated), group(stated.coords)[0]
        units = splitting.units(graph.coords, graph.has_relation(self.symmetric), self.by)
        rng = generator(self.random_state)
        folds = splitting.deal(graph.coords, units, self.n_splits, rng)[triples]
        if len(np.unique(folds[folds >= 0])) < self.n_splits:
            raise ValueError(
                f"Only {np.sum(folds >= 0):,} of the {len(folds):,} rows can be held out, too few "
                f"for {self.n_splits} folds: the others keep an entity or a relation in training."
            )
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
