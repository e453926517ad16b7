"""Rules: that they hold, when they cannot, and finding and reading them."""

from functools import partial

import dense
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from sklearn.base import clone

import tensorkg as tk

M = 5
TIED = {
    "SimplE-WeightedALS": (tk.SimplE, tk.WeightedALS),
    "SimplE-values": (tk.SimplE, partial(tk.WeightedALS, unobserved=0)),
    "SimplE-logistic": (tk.SimplE, partial(tk.SGD, "logistic")),
    "ComplEx": (tk.ComplEx, partial(tk.SGD, relation_weight=1)),
    "RESCAL": (tk.RESCAL, tk.SGD),
}
relations = st.integers(0, M - 1)
any_rule = st.one_of(
    *(st.builds(kind, relations) for kind in (tk.Symmetric, tk.Antisymmetric)),
    *(st.builds(kind, relations, relations) for kind in (tk.Inverse, tk.Equivalent)),
)


def breach(scores, rule):
    first, last = scores[..., rule.relations[0]], scores[..., rule.relations[-1]]
    if isinstance(rule, tk.Antisymmetric):
        return first + last.T
    return first - (last if isinstance(rule, tk.Equivalent) else last.T)


def can_all_hold(rules):
    """Whether each relation can have a nonzero score between two entities."""
    basis = np.zeros((2 * M, 2, 2, M))
    for i in range(2 * M):
        basis[i, i % 2, 1 - i % 2, i // 2] = 1
    equations = [np.ravel([breach(x, rule) for rule in rules]) for x in basis]
    return (abs(null_space(np.transpose(equations))).sum(axis=1) > 1e-9).all()


@pytest.mark.parametrize("name", TIED)
@given(st.lists(any_rule, min_size=1, max_size=5), st.integers(0, 100), st.booleans())
def test_rules_hold_in_every_score_or_are_refused(name, rules, seed, warm):
    (model, solver), x = TIED[name], dense.random_tensor(seed, 6, M)
    x[1, 2, seed % M] = np.nan
    graph = tk.KnowledgeGraph.from_tensor(x)
    init = model(4, solver(max_iter=1), random_state=0).fit(graph) if warm else "random"
    tied = model(4, solver(max_iter=2, init=init), rules=rules, random_state=seed)
    if not can_all_hold(rules):
        with pytest.raises(ValueError, match="contradicts"):
            tied.fit(graph)
        return
    scores = dense.scores(tied.fit(graph))
    assert abs(scores).max() > 1e-3
    for rule in rules:
        assert_allclose(breach(scores, rule), 0, atol=1e-12)


@pytest.mark.parametrize("name", [name for name in TIED if name != "SimplE-values"])
def test_what_the_rules_imply_is_predicted(name):
    (model, solver), rng = TIED[name], np.random.default_rng(0)
    pairs = rng.permutation(120).reshape(4, 15, 2).tolist()
    rows = [
        (h, r, t) for r, some in zip(["spouse", "parent", "child", "wed"], pairs) for h, t in some
    ]
    rows += [(h, "above", t) for h, t in pairs[0]]
    implied = [(t, "spouse", h) for h, t in pairs[0] + pairs[3]]
    implied += [(t, "child", h) for h, t in pairs[1]] + [(t, "parent", h) for h, t in pairs[2]]
    rules = [
        tk.Symmetric("wed"),
        tk.Equivalent("spouse", "wed"),
        tk.Inverse("child", "parent"),
        tk.Antisymmetric("above"),
    ]
    tied = model(60, solver(), rules=rules, random_state=0).fit(rows)
    assert tied.score(implied) > 0.95
    assert (tied.score_triples(rows[-15:]) > 0.3).all()
    assert clone(tied).set_params(rules=()).fit(rows).score(implied) < tied.score(implied)


def test_a_fact_that_a_rule_implies_need_not_be_stated(scientists):
    rows = scientists.to_frame()
    twins = rows[rows["relation"] == "lived in"].rename(columns={"head": "tail", "tail": "head"})
    labels = {"entities": scientists.entities, "relations": [*scientists.relations, "home of"]}
    model = tk.SimplE(8, tk.WeightedALS(3, reg=0.01), rules=tk.Inverse("lived in", "home of"))
    short, full = (
        dense.scores(
            model.set_params(random_state=0).fit(tk.KnowledgeGraph.from_triples(x, **labels))
        )
        for x in (rows, pd.concat([rows, twins.assign(relation="home of")]))
    )
    assert_allclose(short, full, atol=1e-5)


@pytest.mark.parametrize(
    "model",
    [tk.SimplE(4, ignr=True), tk.CP(4, tk.WeightedALS()), tk.CP(4, tk.SGD()), tk.DistMult(4)],
)
def test_equivalence_holds_in_every_model(model):
    model = clone(model).set_params(rules=[tk.Equivalent(2, 0)])
    scores = dense.scores(model.fit(dense.random_graph(0, 9, 3, 40)))
    assert scores[..., 0].any()
    assert (scores[..., 0] == scores[..., 2]).all()


@pytest.mark.parametrize(
    ("model", "rules", "message"),
    [
        (tk.SimplE(), [tk.Symmetric("lives in")], "Unknown relation 'lives in'. Did you mean"),
        (tk.SimplE(ignr=True), [tk.Symmetric("lived in")], "cannot hold under SimplE-ignr"),
        (tk.SimplE(ignr=True), [tk.Antisymmetric("lived in")], "cannot hold under SimplE-ignr"),
        (tk.CP(2, tk.SGD()), [tk.Inverse("lived in", "worked at")], "cannot hold under CP"),
        (tk.DistMult(), [tk.Antisymmetric("lived in")], "cannot hold under DistMult"),
        (tk.RESCAL(), [tk.Symmetric("lived in")], r"ALS takes no rules=. Use solver=tk.SGD\(\)"),
        (tk.ASALSAN(), [tk.Symmetric("lived in")], "another model"),
        (tk.SimplE(), "rules.tsv", "takes a list of tk.Symmetric"),
        (tk.SimplE(), [("a", "b")], "takes a list of tk.Symmetric"),
        (tk.SimplE(), iter([]), "iterator"),
        (
            tk.SimplE(),
            [tk.Symmetric("lived in"), tk.Antisymmetric("lived in")],
            r"Antisymmetric\('lived in'\) contradicts Symmetric\('lived in'\)",
        ),
    ],
)
def test_rules_that_are_refused(model, rules, message, scientists):
    with pytest.raises(ValueError, match=message):
        model.set_params(rules=rules).fit(scientists)


def test_the_rules_and_ignr_of_the_fit_are_saved(tmp_path):
    graph = tk.KnowledgeGraph.from_triples([(0, (1, "a"), 1), (1, 7, 2)])
    model = tk.SimplE(3, rules=[tk.Equivalent((1, "a"), 7)], ignr=True).fit(graph)
    scores = model.score_triples(graph)
    model.set_params(ignr=False, rules=()).save(tmp_path / "m.tkg")
    assert (model.score_triples(graph) == scores).all()
    loaded = tk.load(tmp_path / "m.tkg")
    assert (loaded.rules, loaded.ignr) == ([tk.Equivalent((1, "a"), 7)], True)
    assert (loaded.score_triples(graph) == model.score_triples(graph)).all()


def test_suggestions_count_what_they_say():
    rows = [(i, "next", i + 1) for i in range(30)] + [(i + 1, "last", i) for i in range(27)]
    rows += [(i, "pair", i ^ 1) for i in range(40, 59)] + [(i, "same", i) for i in range(30)]
    rows += [(i, kind, -1) for i in range(12) for kind in ("is a", "type")]
    found = tk.suggest_rules(rows)
    assert {
        rule: (n, round(c, 3)) for rule, n, c in found[["rule", "support", "confidence"]].values
    } == {
        tk.Antisymmetric("next"): (28, 1),
        tk.Antisymmetric("last"): (25, 1),
        tk.Equivalent("is a", "type"): (12, 1),
        tk.Symmetric("pair"): (18, 0.947),
        tk.Inverse("next", "last"): (27, 0.9),
    }
    assert found["confidence"].is_monotonic_decreasing
    assert len(tk.suggest_rules(rows, 0.95, 20)) == 2
    assert tk.suggest_rules(rows, kinds="symmetric")["rule"].tolist() == [tk.Symmetric("pair")]
    assert tk.suggest_rules([]).columns.equals(found.columns)


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_suggestions_can_always_be_used_together(seed, confidence):
    graph = dense.random_graph(seed, 4, 4, 20)
    found = tk.suggest_rules(graph, confidence, 1)
    assert (found["confidence"] >= confidence - 1e-9).all()
    scores = dense.scores(tk.SimplE(3, tk.WeightedALS(max_iter=1), rules=found).fit(graph))
    assert all(abs(breach(scores, rule)).max() < 1e-12 for rule in found["rule"])


@given(st.integers(0, 10**6))
def test_suggestions_agree_with_counts_on_the_dense_tensor(seed):
    graph = dense.random_graph(seed, 5, 3, 30)
    facts = np.zeros(graph.shape, bool)
    facts[tuple(graph.facts)] = True
    links = facts & ~np.eye(len(facts), dtype=bool)[..., None]
    for kind in ("symmetric", "inverse", "equivalent", "antisymmetric"):
        for row in tk.suggest_rules(graph, 0, 1, kind).itertuples():
            i, j = graph.relations.get_indexer([row.relation, row.other])
            a, b = links[..., i], links[..., i if j < 0 else j]
            agreeing, count = a & (b if kind == "equivalent" else b.T), max(a.sum(), b.sum())
            if kind == "antisymmetric":
                x = facts[..., i]
                plausible = x & x.any(axis=0)[:, None] & x.any(axis=1)
                agreeing, count = plausible & ~x.T, plausible.sum()
            assert (row.support, row.confidence) == (agreeing.sum(), agreeing.sum() / count)


def test_the_papers_rules_are_found_in_wn18(benchmark_graph):
    found = tk.suggest_rules(benchmark_graph("wn18").train)
    assert (found["kind"] == "inverse").sum() == 7
    assert tk.Symmetric("_similar_to") in found["rule"].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "inverse\tpart of\thas part\nsymmetric\t007\n",
        "\ufeffInverse, part of, has part\r\n\r\nSYMMETRIC,007,\r\n",
        "# what we know, so far\ninverse;part of;has part\n  # more\nsymmetric;007",
        '"# mine, v2"\t\t\ninverse\t"part of"\thas part\nsymmetric\t007\t\n',
        "rule,Kind,relation,note,other\nx,inverse,part of,sure,has part\nx,symmetric,007,hm,\n",
        'inverse "part of" "has part"\nsymmetric 007\n',
        "kind\trelation\tother\tsupport\ninverse\tpart of\thas part\t3\nsymmetric\t007\t\t8\n",
    ],
)
def test_rules_as_people_type_them(text, tmp_path):
    (tmp_path / "rules").write_bytes(text.encode())
    assert tk.read_rules(tmp_path / "rules") == [
        tk.Inverse("part of", "has part"),
        tk.Symmetric("007"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("symmetric,a\ninverse,b\n", "line 2 .* two relations"),
        ("# note\nsymmetric,a,b\n", "line 2 .* one relation"),
        ("transitive\ta\n", "line 1 .* does not start with one of symmetric"),
        ("Symmetric('a')\n", "does not start with"),
    ],
)
def test_a_bad_rule_names_its_line(text, message, tmp_path):
    (tmp_path / "rules").write_text(text)
    with pytest.raises(ValueError, match=message):
        tk.read_rules(tmp_path / "rules")


@pytest.mark.parametrize("model", [tk.SimplE, tk.ComplEx])
@pytest.mark.parametrize(
    ("rule", "rows"),
    [
        (tk.Antisymmetric("a"), [(0, "a", 1), (1, "a", 0)]),
        (tk.Antisymmetric("a"), [(0, "a", 0)]),
        (tk.Equivalent("a", "b"), [(0, "a", 1, 1), (0, "b", 1, -1)]),
    ],
)
def test_rules_that_cancel_every_fact(model, rule, rows):
    with pytest.raises(ValueError, match="contradict every fact"):
        model(3, rules=rule).fit(rows)
