"""Translation and neural models: accuracy, speed beside PyKEEN, weights, and a comparison."""

from dataclasses import replace
from functools import partial

import numpy as np
from fits import data, test_mrr
from links import fit_seconds
from report import at_least, row, table, verdict
from timing import median_seconds, seconds

import tensorkg as tk
from tensorkg.graph.coords import among

GOALS = [
    ("fb15k-237", "TransE", 0.29),
    ("codex-s", "TransE", 0.34),
    ("codex-s", "ConvE", 0.40),
    ("codex-s", "ConvKB", 0.30),
]
# What peers.py gives PyKEEN, or its defaults.
AS_PYKEEN = {
    "TransE": {},
    "TransH": {},
    "ConvE": {"filters": 32, "dropout": 0.3},
    "ConvKB": {"filters": 50},
}
RANKING = {"TransE": (20, None), "TransH": (20, None), "ConvKB": (5, 1000)}


def paper_recipe(name, epochs):
    solver = tk.SGD("margin", 1, 0.1, 1024, reg=0, max_iter=epochs, init="random", decay=False)
    return getattr(tk.neural, name)(100, solver, random_state=0, verbose=False, **AS_PYKEEN[name])


def neural():
    table("Neural models, untuned", "Graph", "Model", "Test MRR (target)", "Fit, s")
    tk.neural.ConvKB(4, verbose=False).fit(tk.datasets.demo())  # compile
    for graph, name, goal in [("umls", name, 0.6) for name in tk.neural.__all__] + GOALS:
        model = getattr(tk.neural, name)()
        took, mrr = fit_seconds(model, graph), test_mrr(model, graph)
        row(graph, model.title, verdict(f"{mrr:.3f}", goal, mrr >= goal), f"{took:.0f}")


def neural_epoch(peer):
    columns = "PyKEEN, s", "tensorkg, s", "Faster (target)"
    table("An epoch on FB15k-237, rank 100", "Model", *columns)
    for name in AS_PYKEEN:
        theirs = peer(f"pykeen-epoch-{name}", "fb15k-237", 100)
        model = paper_recipe(name, 4 if name.startswith("Trans") else 2)
        ours = model.fit(data("fb15k-237").train).history_["seconds"].iloc[1:].min()
        row(name, f"{theirs:.1f}", f"{ours:.2f}", at_least(theirs / ours, 2))


def neural_ranking(peer):
    columns = "PyKEEN, s", "tensorkg, s", "Faster (target)"
    table("Ranking the test split of FB15k-237, rank 100", "Model", *columns)
    train, valid, test = data("fb15k-237")
    for name, (target, sample) in RANKING.items():
        model = paper_recipe(name, 1).fit(train)
        asked = test.subset(np.arange(len(test)) < (sample or len(test)))
        known = [valid, test] if sample else [valid]
        ours = median_seconds(lambda x=(model, asked, known): tk.evaluate(*x), 3)
        ours *= len(test) / len(asked)
        theirs = peer(f"pykeen-evaluate-{name}", "fb15k-237", 100)
        row(name, f"{theirs:,.0f}", f"{ours:.2f}", at_least(theirs / ours, target))


def weext():
    columns = "Test MRR", "Without repeats", "MSE", "Without repeats", "Constant", "Fit, s"
    table("Links and weights, untuned", "Graph", "Model", *columns)
    for name in ("ppi5k", "cn15k"):
        train, valid, test = data(name)
        fresh = test.subset(~among(test.coords, train.coords))
        unweighted = replace(train, values=np.sign(train.values))
        for title, model, graph in [
            ("TransH, without the weights", tk.neural.TransH(), unweighted),
            ("TransH", tk.neural.TransH(), train),
            ("TransHExt", tk.neural.WeExt(), train),
            ("TransHExt, `emphasis=0`", tk.neural.WeExt(emphasis=0), train),
            ("SimplE, `WeightedALS(unobserved=0)`", tk.SimplE(200, tk.WeightedALS(0)), train),
        ]:
            model.set_params(random_state=0, verbose=False)
            took, result = seconds(partial(model.fit, graph)), tk.evaluate(model, test, [valid])
            mrrs = result.mrr, tk.evaluate(model, fresh, [valid]).mrr
            errors = result.mse, result.unrepeated_mse, result.constant_mse
            mrrs = (f"{x:.4f}" * (not model.bilinear) for x in mrrs)
            errors = (f"{x:.4f}" * model.predicts_values for x in errors)
            row(name, title, *mrrs, *errors, f"{took:.0f}")


def compare():
    name = "codex-s"
    models = [tk.SimplE(), tk.ComplEx(), tk.DistMult(), tk.RESCAL(solver=tk.SGD())]
    models += [getattr(tk.neural, x)() for x in ("TransE", "TransH", "TransR", "STransE")]
    models += [getattr(tk.neural, x)() for x in ("ConvE", "ConvKB", "ERMLP", "NTN")]
    found = tk.compare([model.set_params(verbose=False) for model in models], data(name))
    columns = "Model", "Rank", "Test MRR", "Hits@10", "Fit, s", "Ranking, s", "MB"
    table(f"Every model on {name}, untuned", *columns)
    for x in found.sort_values("mrr", ascending=False).itertuples():
        quality = f"{x.mrr:.3f}", f"{x.hits_at_10:.3f}"
        costs = f"{x.fit_seconds:.1f}", f"{x.evaluate_seconds:.2f}", f"{x.megabytes:.1f}"
        row(x.model, x.rank, *quality, *costs)
    print(f"\nStandard error {x.standard_error:.3f}; popularity {x.popularity_mrr:.3f}.")


TABLES = neural, weext, compare
