"""How well a model ranks held-out facts and predicts their values, and whether to believe it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tensorkg.checks import one_of, require_finite_model, whole_number
from tensorkg.graph.coords import AXES, HEAD, RELATION, TAIL, among, linked
from tensorkg.graph.entity_info import EntityInfo
from tensorkg.graph.knowledge_graph import label_frame
from tensorkg.graph.labels import find
from tensorkg.models.base import Model
from tensorkg.models.inputs import first_facts
from tensorkg.models.questions import HeldOut, held_graph, of_relations
from tensorkg.scoring.popularity import popularity_reciprocals
from tensorkg.tasks.arguments import require_model
from tensorkg.tasks.residuals import FIGURES, Residuals
from tensorkg.views import Table, summary_html

_SIDES = {"both": (HEAD, TAIL), "head": (HEAD,), "tail": (TAIL,)}
_HITS = (1, 3, 10)


def evaluate(
    model: Model, test: Any, known: Any = (), relations: Any = None, side: str = "both"
) -> "Evaluation":
    """Rank the head and the tail of each test fact among all the entities.

    Rivals that are true in training, in `test` or in `known` are filtered out. Ties get their
    mean rank, and a triple with a label that the model does not know counts as a blind guess.
    If the triples have values, the result also says how far the scores are from them.

    Args:
        test: A graph, or rows of triples.
        known: More true triples, such as the validation split: graphs, or rows.
        relations: Use only the test triples of these relations.
        side: Which end to predict: "head", "tail" or "both".

    >>> import tensorkg as tk
    >>> train, _, test = tk.datasets.demo().split(valid=0, test=10, random_state=0)
    >>> result = evaluate(tk.SimplE(random_state=0).fit(train), test)
    >>> result.count, result.mrr >= result.raw.mrr
    (10, True)
    """
    require_model("evaluate", model)
    axes = _SIDES[one_of("side", side, _SIDES)]
    with model.scoring() as family:
        require_finite_model(*model.factors_)
        graph = held_graph(test, "test")
        valued = bool((graph.values != 1).any())
        graph = graph if relations is None else of_relations(graph, relations, model.relations_)
        optional = valued and model.mean_value_ != 1  # there are then errors to report
        held = HeldOut(graph, model.entities_, model.relations_, "test", optional)
        facts = model.known_facts(known)
        filtered, raw = held.ranks(family, facts, axes)
        training = model.facts_
        if training is None:  # saved without them, so they come first in `known`
            training = first_facts(known, model.fact_count_, model.entities_, model.relations_)
        training = facts if training is None else training
        errors = Residuals.of(model, family, graph, training) if valued else None
    n, info = len(model.entities_), graph.entity_info
    if model.entity_info_:
        info = model.entity_info_.taken(find(model.entities_, graph.entities)).over(info)
    return Evaluation(filtered, Ranks(raw), errors, axes, held, training, facts, n, info)


@dataclass(frozen=True, eq=False, repr=False)
class Ranks:
    """Figures of a set of ranks, which has a row per side and a column per test fact."""

    ranks: np.ndarray
    """The ranks themselves, with a row per side."""

    @property
    def mrr(self) -> float:
        """The mean reciprocal rank. 1 is perfect."""
        return _mean(1 / self.ranks)

    @property
    def mr(self) -> float:
        """The mean rank."""
        return _mean(self.ranks)

    def hits_at(self, k: int) -> float:
        """The share of ranks that are k or better."""
        return _mean(self.ranks <= whole_number("k", k))

    def to_dict(self) -> dict[str, Any]:
        hits = {f"hits_at_{k}": self.hits_at(k) for k in _HITS}
        return _without_nan({"mrr": self.mrr, "mr": self.mr, **hits})

    def __repr__(self) -> str:
        hits = ", ".join(f"Hits@{k} {self.hits_at(k):.3f}" for k in _HITS)
        return f"MRR {self.mrr:.4f}, {hits}, mean rank {self.mr:,.1f}"


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Ranks):
    """The filtered figures. `raw` has the same without filtering. Print it for a summary.

    `mse`, `mae` and their constant guess's are None unless the test triples have values. The
    figures of ranks are NaN if none of those is positive.
    """

    raw: Ranks
    _errors: Residuals | None
    _axes: tuple[int, ...]
    _held: HeldOut
    _training: np.ndarray
    _facts: np.ndarray
    _entities: int
    _info: EntityInfo | None

    @property
    def mse(self) -> float | None:
        """The mean squared difference between score and value, over all the test triples."""
        return self._value_figures["mse"]

    @property
    def mae(self) -> float | None:
        """The mean absolute difference."""
        return self._value_figures["mae"]

    @property
    def constant_mse(self) -> float | None:
        """The MSE of always guessing the mean of the training values."""
        return self._value_figures["constant_mse"]

    @property
    def constant_mae(self) -> float | None:
        """The MAE of that guess."""
        return self._value_figures["constant_mae"]

    @property
    def unrepeated_mse(self) -> float | None:
        """The MSE without the test triples that are training facts too."""
        return self._value_figures["unrepeated_mse"]

    @property
    def _value_figures(self) -> dict[str, float | None]:
        return self._errors.figures if self._errors else dict.fromkeys(FIGURES)

    @property
    def count(self) -> int:
        """How many test facts were ranked."""
        return self.ranks.shape[1]

    @property
    def standard_error(self) -> float | None:
        """Of the MRR, over test facts. None for a single fact."""
        each = np.mean(1 / self.ranks, axis=0)
        return float(np.std(each, ddof=1) / self.count**0.5) if self.count > 1 else None

    @cached_property
    def unseen(self) -> int:
        """How many test facts have an entity or a relation that is in no training fact."""
        coords, training = self._held.coords, self._training
        ends = np.isin(coords[:RELATION], training[:RELATION]).all(axis=0)
        return int((~(ends & np.isin(coords[RELATION], training[RELATION]))).sum())

    @cached_property
    def popularity_mrr(self) -> float:
        """What ranking by how often a relation has each answer in training would score."""
        held = self._held
        reciprocals = np.full(self.ranks.shape, 1 / held.blind_rank)
        for row, axis in zip(reciprocals, self._axes if self.count else ()):
            row[held.inside] = popularity_reciprocals(
                axis, held.triples, self._training, self._facts, self._entities
            )
        return _mean(reciprocals)

    @cached_property
    def linked_share(self) -> float:
        """The share of test facts whose two entities some training fact links, either way."""
        count = int(linked(self._held.triples, self._training).sum())
        return count / self.count if self.count else math.nan

    @cached_property
    def repeated(self) -> int:
        """How many test facts are training facts too. They test memory, not prediction."""
        return int(among(self._held.triples, self._training).sum())

    def to_frame(self) -> pd.DataFrame:
        """Each test fact, with the filtered rank of its head and of its tail."""
        graph = self._held.graph
        ranks = {f"{AXES[axis]}_rank": row.copy() for axis, row in zip(self._axes, self.ranks)}
        return label_frame(graph.entities, graph.relations, self._held.given, self._info, **ranks)

    def by_relation(self) -> pd.DataFrame:
        """The count and the filtered figures of each relation, indexed by its label."""
        graph, ranked = self._held.graph, self._held.given[RELATION]
        groups = pd.RangeIndex(self.count).groupby(ranked)
        ids = np.unique(graph.coords[RELATION] if self._errors else ranked)
        parts = (self.ranks[:, groups.get(i, [])] for i in ids)
        rows = [{"count": part.shape[1], **Ranks(part).to_dict()} for part in parts]
        table = Table(rows, graph.relations[ids].rename("relation"))
        return table.assign(**self._errors.by_relation(ids)) if self._errors else table

    def to_dict(self) -> dict[str, Any]:
        """Every figure, ready for JSON."""
        context = (
            "count",
            "standard_error",
            "unseen",
            "repeated",
            "popularity_mrr",
            "linked_share",
        )
        more = _without_nan({name: getattr(self, name) for name in context})
        return {**super().to_dict(), **more, **self._value_figures, "raw": self.raw.to_dict()}

    def __repr__(self) -> str:
        return "\n".join(f"{name:<16}{text}" for name, text in self._summary().items())

    def _repr_html_(self) -> str:
        return summary_html("Evaluation", self._summary())

    def _summary(self) -> dict[str, str]:
        rows = self._errors.summary() if self._errors else {}
        return rows | (self._rank_summary() if self.count else {})

    def _rank_summary(self) -> dict[str, str]:
        error = self.standard_error
        rows = {
            "MRR": f"{self.mrr:.4f}" + ("" if error is None else f" (standard error {error:.4f})"),
            "Hits@1, 3, 10": ", ".join(f"{self.hits_at(k):.3f}" for k in _HITS),
            "Mean rank": f"{self.mr:,.1f} of {self._entities:,}",
            "Raw MRR": f"{self.raw.mrr:.4f} (without filtering)",
            "Popularity MRR": f"{self.popularity_mrr:.4f} (the baseline to beat)",
            "Test triples": f"{self.count:,} ({self.unseen:,} with a label unseen in training)",
            "Already linked": f"{self.linked_share:.1%} of test pairs have a link in training",
        }
        if self.repeated:
            rows["Not held out"] = f"{self.repeated:,} of the test triples are in training too"
        return rows


def _mean(numbers: np.ndarray) -> float:
    return float(np.mean(numbers)) if numbers.size else math.nan


def _without_nan(figures: dict[str, Any]) -> dict[str, Any]:
    """JSON has null, but no NaN."""
    return {name: None if pd.isna(figure) else figure for name, figure in figures.items()}
