"""How well the tasks answer people's questions. Each function measures one figure.

`split` names the held-out triples to measure on: "valid" while tuning, and "test" last.
"""

import os
from functools import cache, partial
from pathlib import Path
from statistics import median
from time import sleep

import links
import numpy as np
import pandas as pd
from fits import data
from report import at_least, at_most, ms, row, table, verdict
from sklearn.metrics import roc_auc_score
from timing import median_seconds, seconds

import tensorkg as tk

TRIPLE = ["head", "relation", "tail"]


@cache
def default(model, name):
    return model(random_state=0, verbose=False).fit(data(name).train)


def refit(model, graph):
    """With the settings that the model's trials chose."""
    return type(model)(model.rank, model.solver_, random_state=0, verbose=False).fit(graph)


def rested(job):
    sleep(0.3)  # BLAS's threads spin for a while after a product, and would slow the next job
    return seconds(job)


def reaches(figure, target, digits=3):
    return verdict(f"{figure:.{digits}f}", target, figure >= target)


def hard_negatives(split):
    return tk.read(Path(os.environ["TENSORKG_DATA"], "codex-s", f"{split}_negatives.tsv.gz"))


def classification(model, true, false):
    """The accuracy, and the calibration error over ten bins of equal width."""
    p = np.concatenate([tk.check(model, rows)["probability"] for rows in (true, false)])
    truth = np.arange(len(p)) < len(true)
    gaps = np.bincount((10 * p).astype(int).clip(max=9), p - truth)
    return np.mean((p >= 0.5) == truth), abs(gaps).sum() / len(p)


def planted_errors(model, by_use, seed, folds):
    """The ROC-AUC and the precision at 100, with wrong tails in 1% of the training triples."""
    rng, rows = np.random.default_rng(seed), data("codex-s").train.to_frame()[TRIPLE]
    true = {triple for graph in data("codex-s") for triple in triples_of(graph.to_frame())}
    tails = {r: own if by_use else own.unique() for r, own in rows.groupby("relation")["tail"]}
    wrong = set()
    for i in rng.permutation(len(rows)):
        head, relation, _ = rows.iloc[i]
        triple = head, relation, rng.choice(np.asarray(tails[relation]))
        if triple not in true and triple not in wrong and triple[0] != triple[2]:
            wrong.add(triple)
            rows.iloc[i] = triple
        if len(wrong) == round(len(rows) / 100):
            break
    found = tk.find_errors(model(random_state=0, verbose=False).fit(rows), folds)
    planted = np.array([triple in wrong for triple in triples_of(found)])
    return roc_auc_score(planted, found["suspicion"].fillna(0.5)), planted[:100].mean()


def triples_of(frame):
    return frame[TRIPLE].itertuples(index=False, name=None)


def share_found(frame, held):
    true = {triple for graph in held for triple in triples_of(graph.to_frame())}
    return np.mean([triple in true for triple in triples_of(frame)])


def popular(graph, figure, k=1000):
    """The top k of the same candidates, by a figure of the relation's head and tail counts."""
    parts = []
    for relation, own in graph.to_frame().groupby("relation"):
        heads, tails = own["head"].value_counts(), own["tail"].value_counts()
        scores = figure(heads.to_numpy()[:, None], tails.to_numpy(), len(own)).astype(float)
        scores[heads.index.get_indexer(own["head"]), tails.index.get_indexer(own["tail"])] = -1
        if (own["head"] != own["tail"]).all():
            both = heads.index.intersection(tails.index)
            scores[heads.index.get_indexer(both), tails.index.get_indexer(both)] = -1
        best = np.argpartition(-scores.ravel(), min(k, scores.size) - 1)[:k]
        h, t = np.divmod(best, len(tails))
        labels = {"head": heads.index[h], "relation": relation, "tail": tails.index[t]}
        parts.append(pd.DataFrame({**labels, "score": scores.ravel()[best]}))
    return pd.concat(parts).nlargest(k, "score")


def twins(model, seed, shared=0.0):
    """How often an entity's twin is among its 3 likeliest duplicates, and its 3 nearest.

    The twins both get a `shared` part of the links, and half of the others each.
    """
    rng, graph = np.random.default_rng(seed), data("codex-s").train
    n, coords = graph.shape[0], graph.coords.copy()
    split = rng.choice(n, n // 20, replace=False)
    for twin, entity in enumerate(split, n):
        ends, own = rng.permutation(np.argwhere(coords[:2] == entity)).T
        both = int(shared * len(own))
        kept, moved = coords[:, own[:both]], both + (len(own) - both) // 2
        coords[ends[:moved], own[:moved]] = twin
        coords = np.hstack([coords, kept])
    rows = coords[[0, 2, 1]].T
    fitted = model(random_state=0, verbose=False).fit(rows)
    asked = np.append(split, n + np.arange(len(split)))
    partner = pd.Series(np.roll(asked, len(split)), asked)
    tables = (tk.similar(fitted, asked, 3, by=by) for by in ("duplicate", "cosine"))
    found = [np.sum(partner[t["entity"]].to_numpy() == t["other"]) / len(asked) for t in tables]
    pairs = tk.similar(fitted, k=50)
    return *found, np.mean(partner.reindex(pairs["entity"]).to_numpy() == pairs["other"])


def folding(model, name, split="test"):
    """The MRR on the new entities' triples and on the others', each over a refit's, and times."""
    train, held = data(name).train, getattr(data(name), split)
    rng, n = np.random.default_rng(0), train.shape[0]
    new = rng.choice(n, n // 20, replace=False)
    theirs, their_held = (np.isin(graph.coords[:2], new).any(axis=0) for graph in (train, held))
    rows = train.to_frame()
    smaller = model(random_state=0, verbose=False).fit(rows[~theirs])
    added = rows[theirs & rows["relation"].isin(smaller.relations_)]
    full = default(model, name)
    larger = tk.fold_in(smaller, added)
    parts = held.subset(their_held), held.subset(~their_held)
    mrrs = [[tk.evaluate(x, part, data(name)).mrr for x in (larger, full)] for part in parts]
    return (
        *mrrs,
        median_seconds(lambda: tk.fold_in(smaller, added), 7),
        seconds(lambda: model(random_state=0, verbose=False).fit(rows)),
        seconds(lambda: refit(full, rows)),
    )


def explanations(model, count=100, top=5, split="test"):
    """The mean fall in score after a refit without the top facts, and without random ones."""
    train, rng = data("codex-s").train, np.random.default_rng(0)
    fitted, rows = default(model, "codex-s"), train.to_frame()[TRIPLE]
    queries = getattr(data("codex-s"), split).to_frame().sample(count, random_state=0)
    predictions = fitted.complete(queries["head"], queries["relation"], k=1)
    facts, falls = pd.MultiIndex.from_frame(rows), []
    for triple, score in zip(triples_of(predictions), predictions["score"]):
        best = facts.get_indexer([*triples_of(tk.explain(fitted, triple, k=top))])
        near = np.flatnonzero(rows[["head", "tail"]].isin(triple[::2]).any(axis=1))
        kept = (~np.isin(range(len(rows)), x) for x in (best, rng.choice(near, len(best), False)))
        falls.append(
            [score - refit(fitted, train.subset(x)).score_triples([triple])[0] for x in kept]
        )
    return np.mean(falls, axis=0)


def checking():
    table("Fact checking on CoDEx-S", "Model", "Accuracy", "Calibration error", "Drawn negatives")
    (_, valid, test), false = data("codex-s"), hard_negatives("test")
    tuned = next(model for name, *_, model in links.TARGETS if name == "codex-s")
    models = {f"Default {x.__name__}": default(x, "codex-s") for x in (tk.SimplE, tk.ComplEx)}
    models["Tuned ComplEx"] = tuned.set_params(random_state=0, verbose=False).fit(
        data("codex-s").train
    )
    for name, fitted in models.items():
        accuracy, error = classification(
            tk.calibrate(fitted, valid, hard_negatives("valid")), test, false
        )
        drawn = "{:.3f}, {:.3f}".format(*classification(tk.calibrate(fitted, valid), test, false))
        row(name, reaches(accuracy, 0.845, 4), at_most(error, 0.05, 3), drawn)


def errors():
    columns = "Wrong tails", "Folds", "ROC-AUC", "Lowest", "Precision at 100", "s"
    table("Planted errors in CoDEx-S", *columns)
    for folds in (5, 10):
        time = median_seconds(partial(tk.find_errors, default(tk.SimplE, "codex-s"), folds), 3)
        for name, by_use in (("Drawn evenly", False), ("As often as they occur", True)):
            aucs, precisions = zip(*(planted_errors(tk.SimplE, by_use, x, folds) for x in range(5)))
            figures = f"{min(aucs):.3f}", f"{np.mean(precisions):.2f}", f"{time:.1f}"
            row(name, folds, reaches(np.mean(aucs), 0.9), *figures)


def discovery(p):
    columns = "Found", "By score", "Expected count", "Ratio", "Count product", "Ratio", "Time, P"
    table(f"The top 1,000 new facts (P = {p:.1f} s)", "Graph", *columns)
    for name in ("codex-s", "fb15k-237", "wn18rr", "nl27k"):
        (train, *held), model = data(name), default(tk.SimplE, name)
        ours, plain = (
            share_found(tk.discover(model, k=1000, by=x), held) for x in ("promise", "score")
        )
        cells = [f"{ours:.3f}", f"{plain:.3f}"]
        for figure in (lambda h, t, total: h * t / total, lambda h, t, total: h * t):
            theirs = share_found(popular(train, figure), held)
            cells += [f"{theirs:.3f}", at_least(ours / theirs, 2) if theirs else "–"]
        time = median_seconds(lambda model=model: tk.discover(model, k=1000), 3)
        row(name, *cells, at_most(time / p, 3, 2))

    table("Exhaustive discovery", "Graph", "Relations", "Seconds", "Bare product", "Ratio")
    for name, count in (("codex-s", 42), ("fb15k-237", 8), ("wn18rr", 1)):
        model = default(tk.SimplE, name)
        vectors = model.entity_embeddings().to_numpy()
        out = np.empty((1024, len(vectors)), vectors.dtype)

        def bare(vectors=vectors, out=out, count=count):
            for start in list(range(0, len(vectors), len(out))) * count:
                block = vectors[start : start + len(out)]
                np.matmul(block, vectors.T, out=out[: len(block)])

        def search(model=model, count=count):
            tk.discover(model, model.relations_[:count], k=1000, exhaustive=True)

        ours, floor = map(median, zip(*([rested(search), rested(bare)] for _ in range(5))))
        row(name, count, f"{ours:.2f}", f"{floor:.2f}", at_most(ours / floor, 1.5, 2))


def duplicates():
    columns = "Top 3 duplicates", "Top 3 nearest", "Twins among the top 50 pairs"
    table("Split entities in CoDEx-S", "Model", "Links that both get", *columns)
    for model, shared in ((tk.SimplE, 0), (tk.ComplEx, 0), (tk.SimplE, 0.3), (tk.SimplE, 0.7)):
        found, *others = np.mean([twins(model, seed, shared) for seed in range(10, 15)], axis=0)
        found = f"{found:.2f}" if shared else reaches(found, 0.7)
        row(model.__name__, f"{shared:.0%}", found, *(f"{x:.2f}" for x in others))


def fold_in():
    columns = (
        "MRR, new",
        "Of a refit's",
        "Others, of a refit's",
        "ms",
        "Default refit",
        "Settings kept",
    )
    table("Folding in 5% of the entities", "Model", "Graph", *columns)
    for model, name in (
        (tk.SimplE, "fb15k-237"),
        (tk.SimplE, "codex-s"),
        (tk.ComplEx, "fb15k-237"),
    ):
        new, others, time, *refits = folding(model, name)
        quality = f"{new[0]:.3f}", reaches(new[0] / new[1], 0.85, 2), f"{others[0] / others[1]:.2f}"
        row(model.__name__, name, *quality, ms(time), *(f"{x / time:.0f}×" for x in refits))


def explain():
    table("Explanations on CoDEx-S", "Fall without the top 5", "Without 5 random", "Ratio")
    top, random = explanations(tk.SimplE)
    row(f"{top:.3f}", f"{random:.3f}", at_least(top / random, 3))


def query():
    table("One query on FB15k-237", "µs", "Product and empty DataFrame, µs", "Ratio")
    model = default(tk.SimplE, "fb15k-237")
    vectors = model.entity_embeddings().to_numpy().copy(order="C")
    asked = data("fb15k-237").valid.to_frame().sample(500, random_state=0)
    asked, rounds = list(zip(asked["head"], asked["relation"])), []
    for _ in range(9):
        ours = median(seconds(lambda x=x: model.complete(*x)) for x in asked)
        rounds.append((ours, median_seconds(lambda: (vectors @ vectors[0], pd.DataFrame()), 500)))
    ours, floor = map(median, zip(*rounds))
    row(f"{1e6 * ours:.0f}", f"{1e6 * floor:.0f}", at_most(ours / floor, 2, 2))


TABLES = checking, errors, duplicates, fold_in, explain, query
