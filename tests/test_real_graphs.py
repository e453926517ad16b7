"""Accuracy on public benchmarks. These run when TENSORKG_DATA is set."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
from sklearn.metrics import roc_auc_score

import tensorkg as tk
from tensorkg.graph.rules import Ties


def valid_mrr(model, data):
    return tk.evaluate(model, data.valid, known=[data.test]).mrr


def fitted(data, *arguments, model=tk.SimplE):
    return model(*arguments, random_state=0, verbose=False).fit(data.train)


def test_sizes_and_labels(benchmark_graph):
    data = benchmark_graph("wn18rr")
    assert [len(part) for part in data] == [86_835, 3_034, 3_134]
    assert data.test.shape == (40_943, 40_943, 11)
    assert data.train.entities[0] == "00260881"
    assert tk.evaluate(fitted(data, 2, model=tk.CP), data.test).unseen == 210


def test_default_simple_reaches_the_papers_figure_on_wn18(benchmark_graph):
    data = benchmark_graph("wn18")
    assert tk.evaluate(fitted(data, 200), data.test, known=[data.valid]).mrr >= 0.942


@pytest.mark.parametrize("name", ["wn18", "umls", "kinships"])
def test_the_default_fit_stops_near_the_best_sweep(benchmark_graph, name):
    data = benchmark_graph(name)
    default = valid_mrr(fitted(data, 100), data)
    for sweeps in (3, 12):
        assert default > valid_mrr(fitted(data, 100, tk.WeightedALS(max_iter=sweeps)), data) - 0.015


@pytest.mark.parametrize("name", ["fb15k-237", "codex-s", "umls"])
def test_queries_that_never_occur_get_low_scores(benchmark_graph, name):
    data, rng = benchmark_graph(name), np.random.default_rng(0)
    model, (n, _, m) = fitted(data), data.train.shape
    queries = rng.integers(n * m, size=3000)
    heads, relations = np.divmod(
        np.setdiff1d(queries, data.train.coords[0] * m + data.train.coords[2]), m
    )
    best = model.complete(model.entities_[heads], model.relations_[relations], k=1)["score"]
    assert (best > np.median(model.score_triples(data.train))).mean() < 0.01
    result = tk.evaluate(model, data.valid, known=[data.test])
    assert result.mrr > result.popularity_mrr + 0.05


@pytest.mark.parametrize("model", [tk.RESCAL, tk.CP])
def test_closed_world_models_learn_kinships(benchmark_graph, model):
    data = benchmark_graph("kinships")
    assert valid_mrr(fitted(data, 50, model=model), data) > 0.6


@pytest.mark.parametrize(("name", "goal"), [("ppi5k", 0.0032), ("nl27k", 0.012), ("cn15k", 0.04)])
def test_values_are_predicted_by_default(benchmark_graph, name, goal):
    data = benchmark_graph(name)
    assert tk.evaluate(fitted(data, 100, tk.WeightedALS(unobserved=0)), data.valid).mse < goal


@pytest.mark.usefixtures("benchmark_graph")
def test_rescal_reaches_the_papers_figure_on_nations_with_its_unknown_cells():
    x = scipy.io.loadmat(Path(os.environ["TENSORKG_DATA"], "nations/dnations.mat"))["R"]
    model = tk.RESCAL(14, tk.ALS(reg=10), random_state=0)
    assert tk.cross_validate_cells(model, tk.KnowledgeGraph.from_tensor(x))["auc_pr"].mean() > 0.84


def test_default_complex_nears_the_record_on_codex(benchmark_graph):
    data = benchmark_graph("codex-s")
    assert valid_mrr(fitted(data, 100, model=tk.ComplEx), data) > 0.44


def test_the_papers_recipe_learns_wn18(benchmark_graph):
    data, recipe = benchmark_graph("wn18"), tk.SGD("logistic", 1, 0.1, 1415, 1.5e-4, max_iter=40)
    assert valid_mrr(fitted(data, 200, recipe), data) > 0.92


def test_default_simple_with_rules_needs_only_one_of_two_inverse_facts(benchmark_graph):
    data = benchmark_graph("wn18")
    rules = tk.suggest_rules(data.train, kinds="inverse")
    coords = Ties.of(rules["rule"].tolist(), data.train.relations).restate(data.train.coords)
    reduced = data.train.subset(~pd.DataFrame(coords.T).duplicated().to_numpy())
    model = tk.SimplE(rules=rules, random_state=0, verbose=False).fit(reduced)
    assert model.score(data.valid, [data.train, data.test]) > 0.94


def test_codex_questions_are_answered(benchmark_graph):
    """On validation triples, and with room for the noise that the benchmarks average out."""
    train, valid, _ = benchmark_graph("codex-s")
    rows, rng = train.to_frame(), np.random.default_rng(0)
    model = tk.SimplE(random_state=0, verbose=False).fit(train)
    assert len(tk.discover(model, k=1000).merge(valid.to_frame())) > 280  # popularity finds 106

    new = rows[["head", "tail"]].isin(rng.choice(train.entities, 100, replace=False)).any(axis=1)
    smaller = tk.SimplE(solver=model.solver_, random_state=0).fit(rows[~new])
    larger = tk.fold_in(smaller, rows[new & rows["relation"].isin(smaller.relations_)])
    theirs = ~valid.to_frame()[["head", "tail"]].isin(smaller.entities_).all(axis=1).to_numpy()
    for part, share in ((valid.subset(theirs), 0.85), (valid.subset(~theirs), 0.93)):
        assert larger.score(part) > share * model.score(part)

    wrong = rows.sample(400, random_state=0)
    wrong["tail"] = [
        rng.choice(rows["tail"][rows["relation"] == r].unique()) for r in wrong["relation"]
    ]
    listed = tk.find_errors(model, triples=pd.concat([rows, wrong]))
    planted = listed.merge(rows, how="left")["value"].isna()
    assert roc_auc_score(planted, listed["suspicion"].fillna(0.5)) > 0.89
