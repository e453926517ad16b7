"""Link prediction: accuracy against time, and the defaults against tuned settings.

Every setting here was chosen on a validation split.
"""

from fits import data, test_mrr
from report import at_most, row, table, verdict
from timing import median_seconds, seconds

import tensorkg as tk


def softmax(negatives, reg, balance, max_iter, **others):
    return tk.SGD(negatives=negatives, reg=reg, balance=balance, max_iter=max_iter, **others)


def least_squares(unobserved, reg, max_iter, **others):
    return tk.WeightedALS(unobserved, reg=reg, max_iter=max_iter, **others)


# The graph, the test MRR to reach, the time allowed in P, and the model.
TARGETS = [
    ("fb15k", 0.727, 3, tk.SimplE(560, least_squares(3, 2e-4, 3, background=0, penalty="l2"))),
    ("fb15k", 0.82, 100, tk.ComplEx(400, softmax(512, 0.004, 0, 16))),
    ("fb15k-237", 0.33, 3, tk.ComplEx(128, softmax(256, 0.03, 0.4, 11))),
    ("fb15k-237", 0.35, 15, tk.ComplEx(200, softmax(512, 0.045, 0.35, 15, relation_weight=0.5))),
    (
        "fb15k-237",
        0.37,
        300,
        tk.ComplEx(700, softmax(512, 0.055, 0.35, 50, relation_weight=1.5)),
    ),
    ("wn18rr", 0.49, 30, tk.ComplEx(500, softmax(256, 0.11, 2, 80, relation_weight=0.1))),
    ("codex-s", 0.45, 15, tk.ComplEx(400, softmax(512, 0.012, 0, 40, learning_rate=0.15))),
]
# For each graph, the best settings found at rank 200: for SimplE, and for ComplEx.
TUNED = {
    "nations": (least_squares(0.3, 0.03, 6), softmax(512, 0.002, 0.5, 80, learning_rate=0.15)),
    "countries-s1": (least_squares(1, 0.03, 9), softmax(512, 0.02, 0.5, 80, learning_rate=0.15)),
    "umls": (least_squares(3, 0.01, 16), softmax(512, 0.01, 0, 80)),
    "kinships": (least_squares(1, 0.003, 16), softmax(512, 0.01, 0.5, 80, learning_rate=0.15)),
    "codex-s": (least_squares(10, 0.003, 5), softmax(512, 0.01, 0, 60, learning_rate=0.15)),
    "wn18rr": (least_squares(3, 0.03, 8), softmax(512, 0.1, 2, 60, relation_weight=0.1)),
    "wn18": (least_squares(1, 0.003, 6), softmax(512, 0.008, 0.4, 30)),
    "fb15k-237": (least_squares(40, 0.01, 5), softmax(1024, 0.055, 0.35, 30, relation_weight=1)),
    "fb15k": (least_squares(1, 1e-4, 5), softmax(512, 0.005, 0, 30)),
}


def fit_seconds(model, name):
    """Of one fit, or the median of five if it is short."""
    model.set_params(random_state=0, verbose=False)
    took = seconds(lambda: model.fit(data(name).train))
    return took if took > 2 else median_seconds(lambda: model.fit(data(name).train), 5)


def compile_kernels():
    for solver in (tk.WeightedALS(), tk.SGD(max_iter=1), tk.SGD("logistic", max_iter=1)):
        tk.SimplE(8, solver, verbose=False).fit(data("umls").train)


def described(solver):
    settings = solver.get_params().items()
    return ", ".join(f"{k}={v!r}" for k, v in settings if v != getattr(type(solver), k))


def epoch(p):
    columns = "PyKEEN (P), s", "tensorkg, s", "Epochs per P (target)"
    table("An epoch of the SimplE paper's recipe on WN18, rank 200", *columns)
    compile_kernels()
    solver = tk.SGD("logistic", 1, 0.1, 1415, reg=1.5e-4, max_iter=30)
    model = tk.SimplE(200, solver, random_state=0, verbose=False).fit(data("wn18").train)
    took = model.history_["seconds"].median()
    row(f"{p:.1f}", f"{took:.3f}", verdict(f"{p / took:.0f}", 30, p / took >= 30))


def links(p):
    columns = "Model", "Rank", "Settings", "Test MRR (target)", "Fit, s", "Fit, P (target)"
    table(f"Accuracy against time (P = {p:.1f} s)", "Graph", *columns)
    compile_kernels()
    for name, goal, allowed, model in TARGETS:
        took, mrr = fit_seconds(model, name), test_mrr(model, name)
        quality, speed = verdict(f"{mrr:.4f}", goal, mrr >= goal), at_most(took / p, allowed, 1)
        kind = type(model).__name__
        row(name, kind, model.rank, described(model.solver), quality, f"{took:.0f}", speed)


def defaults():
    columns = "Popularity", "Default", "Tuned", "Gap (target)", "Default, s", "÷ tuned (target)"
    table("Defaults against tuned settings, rank 200: test MRR", "Model", "Graph", *columns)
    compile_kernels()
    for column, model in enumerate((tk.SimplE, tk.ComplEx)):
        for name, solvers in TUNED.items():
            default, tuned = model(200), model(200, solvers[column])
            ours, theirs = fit_seconds(default, name), fit_seconds(tuned, name)
            result = tk.evaluate(default, data(name).test, known=[data(name).valid])
            best = test_mrr(tuned, name)
            mrrs = (f"{mrr:.3f}" for mrr in (result.popularity_mrr, result.mrr, best))
            gap, ratio = at_most(best - result.mrr, 0.02, 3), at_most(ours / theirs, 4, 1)
            row(model.__name__, name, *mrrs, gap, f"{ours:.{1 if ours > 2 else 2}f}", ratio)
