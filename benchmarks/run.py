"""Time tensorkg beside its peers, and print the ratios. docs/benchmarks.md gives the method.

make bench [TABLES="rescal cp ..."]
"""

import argparse
import os
import platform
from functools import cache, partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import files
import links
import neural
import numpy as np
import processes
import questions
import scale
import structure
import wide
from fits import als, data, sweep, test_mrr
from processes import COMMAND, IMPORTS, in_turn, python, run
from report import at_least, at_most, ms, row, table, verdict
from timing import median_seconds

import tensorkg as tk

GRAPHS = ("wn18", "fb15k-237", "fb15k")
RESCAL_TARGETS = {"wn18": 15, "fb15k-237": 70, "fb15k": 200}
# For each graph: the solver's settings, the test MRR to reach, and the time allowed in P.
ACCURACY = {
    "wn18": ({"unobserved": 3, "reg": 0.002, "penalty": "l2", "max_iter": 3}, 0.942, 1 / 3),
    "wn18rr": ({"unobserved": 5, "reg": 0.001, "penalty": "n3", "max_iter": 12}, 0.472, 1),
    "fb15k-237": ({"unobserved": 30, "reg": 0.003, "penalty": "n3", "max_iter": 5}, 0.307, 1),
}
SWEEP_COLUMNS = "Sweeps 20–30 ÷ 2–12", "Accelerated, ms"

scratch = TemporaryDirectory()
peer_python = ""


@cache
def peer(job, name, rank):
    """A peer's seconds, from a process of its own, on the same integer triples."""
    path = Path(scratch.name, f"{name}.npz")
    splits = {k: g.coords[[0, 2, 1]].T.astype(np.int64) for k, g in data(name)._asdict().items()}
    np.savez(path, n=data(name).train.shape[0], m=data(name).train.shape[2], **splits)
    script = Path(__file__).with_name("peers.py")
    binding = {"OMP_PROC_BIND": "spread"} if job == "genten" else {}
    return float(run(peer_python, script, job, path, rank, **binding).splitlines()[-1])


def sweep_row(model, job, name, rank, target):
    ours, theirs = sweep(model, name, rank), peer(job, name, rank)
    fast = sweep(model, name, rank, repeats=3, accelerate=True)
    each = als(model, name, rank, 30).history_["seconds"]
    late = each.loc[20:30].median() / each.loc[2:12].median()
    row(name, rank, ms(theirs), ms(ours), at_least(theirs / ours, target), f"{late:.2f}", ms(fast))


def rescal():
    columns = "rescal.py, ms", "tensorkg, ms", "Faster (target)", *SWEEP_COLUMNS
    table("RESCAL sweep, float64", "Graph", "Rank", *columns)
    for name, target in RESCAL_TARGETS.items():
        sweep_row(tk.RESCAL, "rescal", name, 100, target)


def cp():
    columns = "pygenten, ms", "tensorkg, ms", "Faster (target)", *SWEEP_COLUMNS
    table("CP sweep, float64", "Graph", "Rank", *columns)
    for rank in (16, 100):
        for name in GRAPHS:
            sweep_row(tk.CP, "genten", name, rank, 6)


def scaling():
    columns = "float32, ms", "float32 against float64 (target)", "2 threads against 1 (target)"
    table("Precision and threads, rank 100", "Model", "Graph", *columns)
    for model in (tk.RESCAL, tk.CP):
        for name in GRAPHS:
            # The three take turns, so that a busy moment on the machine strikes them alike.
            settings = [("float32", 2), ("float64", 2), ("float64", 1)]
            rounds = [
                [sweep(model, name, 100, repeats=1, dtype=d, n_jobs=j) for d, j in settings]
                for _ in range(5)
            ]
            single, double, serial = np.transpose(rounds)
            ratios = at_least(median(double / single), 1.6), at_least(median(serial / double), 1.7)
            row(model.__name__, name, ms(median(single)), *ratios)


@cache
def simple(name):
    """A fitted SimplE of rank 200, and the median seconds of its fit."""
    solver = tk.WeightedALS(background=0, tol=0, **ACCURACY[name][0])
    tk.SimplE(random_state=0).fit(data("umls").train)  # compile
    model = tk.SimplE(200, solver, random_state=0, verbose=False)
    return model, median_seconds(lambda: model.fit(data(name).train), 3)


def pykeen_epoch():
    """P, the unit of time."""
    return peer("pykeen-epoch", "wn18", 200)


def accuracy():
    epoch = pykeen_epoch()
    columns = "Sweeps", "Test MRR (target)", "Fit, s", "Fit, P (target)"
    table(f"SimplE, rank 200 (P = {epoch:.1f} s)", "Graph", *columns)
    for name, (settings, goal, allowed) in ACCURACY.items():
        model, took = simple(name)
        mrr = test_mrr(model, name)
        quality = verdict(f"{mrr:.4f}", goal, mrr >= goal)
        speed = verdict(f"{took / epoch:.2f}", f"{allowed:.2f}", took / epoch <= allowed)
        row(name, settings["max_iter"], quality, f"{took:.1f}", speed)


def evaluate():
    name = "fb15k-237"
    columns = "PyKEEN, s", "tensorkg, s", "Faster (target)", "Bare product, s", "÷ product (target)"
    table("Ranking the test split of FB15k-237", "Rank", *columns)
    for rank in (100, 200):
        model = tk.SimplE(
            rank, tk.WeightedALS(7, reg=0.01, max_iter=2), random_state=0, verbose=False
        )
        model.fit(data(name).train).score(data(name).valid)
        ours = median_seconds(lambda model=model: test_mrr(model, name), 5)
        bare = bare_product(2 * len(data(name).test), model.entity_embeddings().to_numpy())
        theirs = peer("pykeen-evaluate", name, rank)
        floor = at_most(ours / bare, 1.5, 2)
        row(rank, f"{theirs:.0f}", f"{ours:.2f}", at_least(theirs / ours, 50), f"{bare:.2f}", floor)


def bare_product(count, candidates, block=2048):
    """Seconds to score this many queries against all candidates, and do nothing else."""
    queries = candidates[np.arange(count) % len(candidates)]
    scores = np.empty((block, len(candidates)), candidates.dtype)

    def multiply():
        for start in range(0, count, block):
            part = queries[start : start + block]
            np.dot(part, candidates.T, out=scores[: len(part)])

    return median_seconds(multiply, 5)


def memory():
    columns = "Triples", "n", "m", "Factors, MB", "Peak of fit, MB", "Peak of evaluate, MB"
    table("Memory on random graphs, rank 16", "Model", *columns)
    for model in (tk.SimplE, tk.CP, tk.RESCAL, tk.ASALSAN):
        for triples, n, m in ((10**5, 10**4, 10**3), (10**6, 10**5, 10**4), (10**7, 10**6, 10**5)):
            rows = np.random.default_rng(0).integers([n, m, n], size=(triples, 3))
            graph = tk.KnowledgeGraph.from_triples(rows)
            estimator = model(16, verbose=False).set_params(solver__max_iter=2)
            if model is tk.SimplE:  # with no trials
                estimator.set_params(solver__unobserved=7, solver__reg=0.01)
            tk.evaluate(estimator.fit(rows[:1000]), rows[:10])  # compile
            jobs = partial(estimator.fit, graph), partial(tk.evaluate, estimator, rows[:1000])
            peaks = [*map(wide.peak, jobs)]
            sizes = (sum(factor.nbytes for factor in estimator.factors_), *peaks)
            counts = (f"{count:,}" for count in (triples, n, m))
            row(model.__name__, *counts, *(f"{size / 1e6:,.0f}" for size in sizes))


def command():
    columns = "tensorkg complete, s", f"{IMPORTS}, s", "Ratio (target)"
    table("One query to a saved WN18 model, whole process", *columns)
    path, (head, relation, _, _) = (
        Path(scratch.name, "wn18.tkg"),
        data("wn18").test.to_frame().iloc[0],
    )
    simple("wn18")[0].save(path)
    query = COMMAND, "complete", path, "--head", head, "--relation", relation
    ours, floor = in_turn(query, python(IMPORTS))
    row(f"{ours:.2f}", f"{floor:.2f}", at_most(ours / floor, 2, 2))


TABLES = {
    table.__name__: table
    for table in (
        rescal,
        cp,
        scaling,
        accuracy,
        evaluate,
        memory,
        command,
        processes.commands,
        wide.floors,
        wide.growth,
        *structure.TABLES,
        links.defaults,
        *files.TABLES,
        *questions.TABLES,
        *scale.TABLES,
        *neural.TABLES,
    )
} | {
    "wide": lambda: wide.wide(peer_python),
    "startup": lambda: processes.startup(pykeen_epoch()),
    "reading": lambda: files.reading(peer_python),
    "epoch": lambda: links.epoch(pykeen_epoch()),
    "neural_epoch": lambda: neural.neural_epoch(peer),
    "neural_ranking": lambda: neural.neural_ranking(peer),
    "links": lambda: links.links(pykeen_epoch()),
    "discovery": lambda: questions.discovery(pykeen_epoch()),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has peers.txt installed")
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; by default all")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(TABLES):
        parser.error(f"unknown tables: {', '.join(unknown)}")
    peer_python = arguments.peers
    print(f"# tensorkg {tk.__version__}, {platform.machine()}, {os.cpu_count()} cores")
    with scratch:
        for name in arguments.tables or TABLES:
            TABLES[name]()
