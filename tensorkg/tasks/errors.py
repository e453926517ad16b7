"""Which facts are wrong, as judged by fits that did not see them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from tensorkg.checks import Seed, generator, whole_number
from tensorkg.graph import splitting
from tensorkg.graph.coords import HEAD, RELATION, TAIL, group, no_coords, reverse
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.rules import Ties
from tensorkg.models import inputs
from tensorkg.models.base import Model
from tensorkg.models.progress import progress_bar
from tensorkg.scoring.alternatives import likelier_ends
from tensorkg.scoring.calibration import Odds
from tensorkg.scoring.evidence import Evidence, evidence_on
from tensorkg.scoring.facts import FactIndex
from tensorkg.scoring.negatives import MOST_EXAMPLES, examples
from tensorkg.solvers.settings import Solver
from tensorkg.tasks.arguments import require_link_model, require_model
from tensorkg.tasks.refitting import variant

_REDEALS = 12
_NONSENSE = 0.5  # errors of the wrong type, for each of the right type
_VERDICTS = {"suspect": 0.9, "doubtful": 0.5, "plausible": -1}
_ENDS = {"likelier_head": HEAD, "likelier_tail": TAIL}


def find_errors(
    model: Model,
    folds: int = 5,
    triples: Any = None,
    *,
    k: int | None = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """The model's facts, the most suspect first. It costs a fit per fold.

    A model believes what it was fitted on, so each fact is judged by a fit without its fold.

    - `suspicion`, from 0 to 1, compares across relations. At 0.5 a fact looks as much like a
      made-up one as like a true one. Most facts are true, so more is only a reason to look;
    - `score` is that fit's;
    - `verdict` is "suspect" above 0.9, "doubtful" above 0.5, and otherwise "plausible". It is "not
      enough evidence" for a fact with an entity or a relation that has no other. Those come last;
    - `likelier_tail` and `likelier_head` are that fit's best other choice among the relation's
      tails or heads, if it scores higher and is no fact yet. A relation whose tails each have
      many heads gets no head, which would be just another of them.

    Args:
        triples: List only these: a graph, or rows. Any that the model lacks join its facts. A
            model that was saved without its facts needs them all here.
        k: List only the first k. That is faster, but holds every fold's factors until the end.

    >>> import tensorkg as tk
    >>> rows = tk.datasets.demo().to_frame()
    >>> rows.loc[len(rows)] = ["Emmy Noether", "lived in", "physics", 1.0]
    >>> suspects = find_errors(tk.SimplE(rank=12, random_state=0).fit(rows), k=20)
    >>> ("Emmy Noether", "physics") in zip(suspects["head"], suspects["tail"])
    True
    """
    require_link_model(require_model("find_errors", model))
    folds, rng = whole_number("folds", folds, least=2), generator(random_state)
    k = None if k is None else whole_number("k", k)
    solver, (facts, listed) = _refitting_solver(model), _facts(model, triples)
    fold = splitting.deal(facts.coords, _units(model, facts.coords), folds, rng, _REDEALS)
    parts = progress_bar(np.unique(fold[fold >= 0]), "Finding errors", "fold", model.verbose)

    count = facts.coords.shape[1]
    scores, likelier = np.full(count, np.nan), np.full((2, count), -1)
    judged, lessons, unasked = [], [], {}

    def look_for_likelier(refit: Model, which: np.ndarray) -> None:
        with refit.scoring() as family:
            asked = facts.coords[:, which], scores[which]
            likelier[:, which] = likelier_ends(family, facts, *asked, model.reflexive_)

    for part in parts:
        held = np.flatnonzero(fold == part)
        rest = FactIndex(facts.coords.compress(fold != part, axis=1), facts.n, facts.m)
        own, most = facts.coords[:, held], MOST_EXAMPLES // len(parts) + 1
        coords, *labels = examples(own, no_coords(), facts.coords, _NONSENSE, rng, most)
        with (refit := _refitted(model, solver, rest, rng)).scoring() as family:
            lessons.append((*evidence_on(family, rest, coords), *labels))
            held = held[listed[held]]
            own = facts.coords[:, held]
            judged.append((held, evidence_on(family, rest, own)))
            scores[held] = family.score(own)
        if k is None:
            look_for_likelier(refit, held)
        else:  # that search is the largest cost, so it waits to see which facts are listed
            unasked[part] = refit.altered(facts_=None)

    suspicion = np.full(count, np.nan)
    if lessons:
        *seen, kinds, trust = map(np.concatenate, zip(*lessons))
        with model.scoring() as family:
            odds = Odds.fit(family.engine, Evidence(*seen), kinds, trust, facts.m, by_answer=False)
        for held, evidence in judged:
            suspicion[held] = expit(-odds.logarithms(evidence))
    order = np.flatnonzero(listed)[np.argsort(-suspicion[listed], kind="stable")][:k]
    for part, refit in unasked.items():
        look_for_likelier(refit, order[fold[order] == part])
    verdicts = np.select(
        [suspicion[order] > least for least in _VERDICTS.values()],
        [*_VERDICTS],
        "not enough evidence",
    )
    return model.table(
        facts.coords[:, order],
        {name: likelier[end, order] for name, end in _ENDS.items()},
        suspicion=suspicion[order],
        score=scores[order],
        verdict=verdicts.astype(object),
    )


def _refitting_solver(model: Model) -> Solver:
    """The settings of the model's own fit, which spares the trials."""
    solver = model.solver_
    if solver.start_method is None:  # a given start has seen the facts
        return solver.changed(init="auto", max_iter=type(solver)().max_iter)
    if solver.squares_errors and "valid_mrr" in model.history_:
        return solver.changed(max_iter=int(model.history_["valid_mrr"].idxmax()))
    return solver


def _refitted(model: Model, solver: Solver, facts: FactIndex, rng: np.random.Generator) -> Model:
    # The settings are in the units of the values. Those of attributes are not kept.
    values = np.full(facts.coords.shape[1], model.value_scale_)
    if isinstance(reg := getattr(solver, "reg", None), tuple):
        solver = solver.changed(reg=reg[: len(model.powers)])
    factor = model.factors_[0]
    settings = {"rank": factor.shape[1], "dtype": factor.dtype.name, "rules": model.rules_}
    graph = KnowledgeGraph(model.entities_, model.relations_, facts.coords, values)
    return variant(model.as_fitted(), rng, solver=solver, **settings).fit(graph)


def _facts(model: Model, triples: Any) -> tuple[FactIndex, np.ndarray]:
    """All the facts, and which of them to list."""
    if triples is None:
        if model.facts_ is None:
            raise ValueError("This model does not hold its facts. Give them as triples=.")
        return model.fact_index(), np.ones(model.facts_.shape[1], bool)
    graph = inputs.as_graph(triples)
    given = inputs.positions(graph.subset(graph.values > 0), model.entities_, model.relations_)
    if model.facts_ is None and given.shape[1] < model.fact_count_:
        raise ValueError(
            f"This model does not hold its {model.fact_count_:,} facts. Give them all as "
            f"triples=, not only {given.shape[1]:,}."
        )
    coords = np.hstack([given, no_coords() if model.facts_ is None else model.facts_])
    first = group(coords)[1]
    index = FactIndex(coords.take(first, axis=1), len(model.entities_), len(model.relations_))
    return index, first < given.shape[1]


def _units(model: Model, facts: np.ndarray) -> np.ndarray:
    """Facts that say the same, by a rule or a declared symmetry, must not vouch for each other."""
    ties = Ties.of(model.rules_, model.relations_)
    both_ways = ties.parity > 0
    both_ways[ties.leaders[model.symmetric_]] = True
    facts = ties.restate(facts)
    turned = both_ways[facts[RELATION]] & (facts[HEAD] > facts[TAIL])
    return group(np.where(turned, reverse(facts), facts))[0]
