"""Whether stated facts are true: their scores and ranks and, once calibrated, probabilities."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tensorkg.checks import Seed, generator, require_finite_model, share
from tensorkg.graph.coords import (
    AXES,
    HEAD,
    RELATION,
    TAIL,
    among,
    only_links,
    without_repeats,
)
from tensorkg.graph.entity_info import described
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.labels import label_index, unknown_label
from tensorkg.models import inputs
from tensorkg.models.base import Model
from tensorkg.models.questions import held_graph
from tensorkg.scoring.calibration import Calibration, Odds
from tensorkg.scoring.evidence import FEATURES, evidence_on
from tensorkg.scoring.facts import FactIndex
from tensorkg.scoring.negatives import TRUE, examples
from tensorkg.scoring.ranking import rank_each, self_loops
from tensorkg.tasks.arguments import require_model

_NONSENSE_IF_GIVEN, _NONSENSE_IF_DRAWN = 0.05, 0.2
_FEW = 10
_NOTES = "A training fact.", "The relation never links an entity to itself."
_HINTS = 20  # each searches the whole vocabulary


def calibrate(
    model: Model,
    positives: Any,
    negatives: Any = None,
    *,
    true_share: float | None = None,
    known: Any = (),
    random_state: Seed = 0,
) -> Model:
    """A copy of the model for which `check` gives probabilities. `save` keeps them.

    Args:
        positives: True triples that the model was not fitted on. Any of value 0 are negatives.
        negatives: False triples, best of the kind that will be checked. By default they are drawn,
            by giving a positive another of its relation's heads or tails.
        true_share: The share of true facts among those that will be checked. By default that of
            the positives among the triples given, or 0.5 with drawn negatives.
        known: More true triples, which are never drawn as false.

    >>> import tensorkg as tk
    >>> train, valid, _ = tk.datasets.demo().split(valid=20, test=0, random_state=0)
    >>> calibrate(tk.SimplE(rank=12, random_state=0).fit(train), valid).calibration_
    Calibrated on 20 true triples and drawn false ones, assuming that 50% of the triples to
    check are true
    """
    facts, rng = require_model("calibrate", model).training_index(known), generator(random_state)
    true, false = labelled_triples(model, facts, positives, negatives)
    if true_share is None:
        true_share = true.shape[1] / (true.shape[1] + false.shape[1]) if false.size else 0.5
    true_share = share("true_share", true_share)
    nonsense = _NONSENSE_IF_GIVEN if false.size else _NONSENSE_IF_DRAWN
    coords, kinds, trust = examples(true, false, model.known_facts(known), nonsense, rng)
    with model.scoring() as family:
        evidence = evidence_on(family, facts, coords)
        # Some splits hold out no linked pair. That says nothing about the claims to come.
        linked = evidence.rows[:, FEATURES.index("linked")]
        if linked[kinds == TRUE].mean() < np.mean(~only_links(facts.coords)) / 4:
            linked[:] = 0
        odds = Odds.fit(family.engine, evidence, kinds, trust, facts.m, by_answer=false.size > 0)
    odds = odds.times(true_share / (1 - true_share))
    calibration = Calibration(odds, true_share, true.shape[1], false.shape[1])
    return model.altered(calibration_=calibration)


def labelled_triples(
    model: Model, facts: FactIndex, positives: Any, negatives: Any
) -> tuple[np.ndarray, np.ndarray]:
    """The coords of the true triples and of the false ones, without any that cannot be judged."""
    graph = held_graph(positives, "positives")
    true, false = (
        _usable(model, facts, graph.subset(x)) for x in (graph.values > 0, graph.values <= 0)
    )
    if negatives is not None:
        given = _usable(model, facts, held_graph(negatives, "negatives"))
        if not given.size:
            raise ValueError("negatives has no triple whose labels the model knows.")
        false = without_repeats(np.hstack([false, given]))
    if not true.size:
        raise ValueError("positives has no true triple whose labels the model knows.")
    if (both := among(false, true)).any():
        triple = tuple(model.table(false[:, both]).iloc[:1, :3].to_numpy(object)[0])
        raise ValueError(f"{triple} is among both the positives and the negatives.")
    true = _unseen(true, facts, "positives")
    if true.shape[1] < _FEW:
        warnings.warn(
            f"Probabilities from only {true.shape[1]} positives are guesses.", stacklevel=3
        )
    return true, _unseen(false, facts, "negatives")


def _unseen(triples: np.ndarray, facts: FactIndex, name: str) -> np.ndarray:
    """The model has learned its own facts by heart, so their scores say nothing of others'."""
    if not (seen := among(triples, facts.coords)).any():
        return triples
    if seen.all():
        raise ValueError(
            f"The model was fitted on all of the {name}. Hold some triples out of the fit, "
            "as split does, and calibrate on those."
        )
    message = f"{seen.sum():,} of the {name} are left out, since the model was fitted on them."
    warnings.warn(message, stacklevel=4)
    return triples[:, ~seen]


def _usable(model: Model, facts: FactIndex, graph: KnowledgeGraph) -> np.ndarray:
    """Its triples whose labels are all in use, whatever their values."""
    stated = replace(graph, values=np.ones(len(graph)))
    coords = inputs.known_facts(stated, model.entities_, model.relations_)
    return coords.compress(facts.in_use(coords).all(axis=0), axis=1)


def check(model: Model, rows: Any, *, known: Any = ()) -> pd.DataFrame:
    """Judge each row, or each triple of a graph. The table has a row for each, in their order:

    - `score`, and the `rank` of the tail among all entities, without other known answers;
    - `probability`, only if the model is calibrated;
    - `verdict`: "true" or "false" by that, and otherwise "uncalibrated". It is "known" for a
      training fact, and "unknown" where a label is in none. The figures are then NaN;
    - `note`, which names such labels.

    Args:
        known: More true triples, which a rank leaves out.

    >>> import tensorkg as tk
    >>> model = tk.SimplE(rank=12, random_state=0).fit(tk.datasets.demo())
    >>> rows = [("Marie Curie", "lived in", "Paris"), ("Marie Curie", "lived in", "Pariss")]
    >>> check(model, rows)[["rank", "verdict", "note"]]
       rank       verdict                                          note
    0   1.0  uncalibrated
    1   NaN       unknown  Unknown entity 'Pariss'. Did you mean 'Paris'?
    """
    facts = require_model("check", model).training_index(known)
    labels, coords = inputs.stated(rows, model.entities_, model.relations_)
    judged = facts.in_use(coords).all(axis=0)
    triples, calibration = coords.compress(judged, axis=1), model.calibration_
    with model.scoring() as family:
        figures = {"score": family.score(triples)}
        require_finite_model(figures["score"])
        looping, _ = self_loops(TAIL, triples, model.reflexive_)
        loops = triples[:, looping][[HEAD, HEAD, RELATION]]
        left_out = np.hstack([model.known_facts(known), loops])
        figures["rank"] = rank_each(family, TAIL, triples, left_out)
        verdicts: Any = "uncalibrated"
        if calibration:
            figures["probability"] = calibration.probabilities(evidence_on(family, facts, triples))
            verdicts = np.where(figures["probability"] >= 0.5, "true", "false")
    figures |= model.predictions(triples)

    def spread(values: Any, missing: Any) -> np.ndarray:
        column = np.full(
            coords.shape[1], missing, object if isinstance(missing, str) else values.dtype
        )
        column[judged] = values
        return column

    trained = among(triples, facts.coords)
    verdicts = np.where(trained, "known", verdicts)
    odd = (triples[HEAD] == triples[TAIL]) & ~model.reflexive_[triples[RELATION]]
    notes = spread(np.select([trained, odd], _NOTES, ""), "")
    notes[~judged] = _reasons(model, facts, [x[~judged] for x in labels], coords[:, ~judged])
    columns = {
        **{AXES[axis]: label_index(labels[axis]) for axis in (HEAD, RELATION, TAIL)},
        **{name: spread(values, np.nan) for name, values in figures.items()},
        "verdict": spread(verdicts, "unknown"),
        "note": notes,
    }
    table = described(columns, model.entity_info_, {"head": coords[HEAD], "tail": coords[TAIL]})
    return table.set_axis(rows.index) if isinstance(rows, pd.DataFrame) else table


def _reasons(
    model: Model, facts: FactIndex, labels: list[np.ndarray], coords: np.ndarray
) -> list[str]:
    """For each triple that cannot be judged, the labels that are why."""
    reasons: dict[Any, str] = {}

    def reason(row: int, axis: int) -> str:
        (label,) = labels[axis][row : row + 1].tolist()
        known, kind = model.vocabulary(axis)
        if coords[axis, row] >= 0:
            return f"The {kind} {label!r} is in no training fact."
        if (kind, label) not in reasons and len(reasons) < _HINTS:
            reasons[kind, label] = str(unknown_label(known, label, kind))
        return reasons.get((kind, label), f"Unknown {kind} {label!r}.")

    return [
        " ".join(reason(row, axis) for axis in (HEAD, RELATION, TAIL) if not used[axis])
        for row, used in enumerate(facts.in_use(coords).T)
    ]
