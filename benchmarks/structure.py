"""The tables on structure and values: cross-validation, recovery, ASALSAN, HALS, acceleration."""

import math
import os
import warnings
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import scipy.io
from fits import data, sweep
from report import at_least, at_most, ms, row, table, verdict
from sklearn.base import clone
from tensorly import cp_to_tensor, tucker_to_tensor
from tensorly.decomposition import non_negative_parafac_hals
from timing import median_seconds

import tensorkg as tk

# For each full tensor: its file and key, the ranks to choose among, and the target.
TENSORS = {
    "kinships": ("alyawarradata.mat", "Rs", [25, 50, 100], 0.95),
    "umls": ("uml.mat", "Rs", [25, 50, 100], 0.98),
    "nations": ("dnations.mat", "R", [4, 8, 14], 0.84),
}
SIX_GRAPHS = ("kinships", "umls", "enron", "codex-s", "wn18rr", "fb15k-237")
VALUE_TARGETS = {"ppi5k": 0.0025, "nl27k": 0.012, "cn15k": 0.040}
SEEDS = range(5)


def auc():
    columns = (
        "Cells",
        "Most chosen rank, reg",
        "AUC-PR (target)",
        "Deviation",
        "Guessing",
        "Time, s",
    )
    table("RESCAL, ten folds over all cells", "Graph", *columns)
    for name, (file, key, ranks, target) in TENSORS.items():
        x = scipy.io.loadmat(Path(os.environ["TENSORKG_DATA"], name, file))[key]
        graph, grid = tk.KnowledgeGraph.from_tensor(x), {"rank": ranks, "solver__reg": [2, 5, 10]}
        began, model = perf_counter(), tk.RESCAL(random_state=0, verbose=False)
        folds = tk.cross_validate_cells(model, graph, normalize=name == "kinships", grid=grid)
        took, area = perf_counter() - began, folds["auc_pr"]
        chosen = ", ".join(map(str, folds[[*grid]].value_counts().idxmax()))
        figure = verdict(f"{area.mean():.3f}", target, area.mean() >= target)
        rest = f"{area.std():.3f}", f"{folds['baseline'].mean():.3f}", f"{took:.1f}"
        row(name, "×".join(map(str, x.shape)), chosen, figure, *rest)


def planted_tensor(model, rng, n, m, rank, nonnegative):
    draw = rng.random if nonnegative else rng.standard_normal
    first, *others = map(draw, model().factor_shapes(n, m, rank).values())
    if model is tk.CP:
        return cp_to_tensor((None, [first, *others]))
    cores = others[0] if model is tk.RESCAL else np.einsum("ab,ka,kb->kab", *others, others[1])
    return tucker_to_tensor((np.moveaxis(cores, 0, 2), [first, first, np.eye(m)]))


def planted():
    shapes = (30, 6, 3), (50, 8, 5), (100, 20, 10)
    columns = (f"n {n}, m {m}, rank {rank}" for n, m, rank in shapes)
    table("Planted tensors: seeds of 10 with an error under 1% (target)", "Model", *columns)
    for model in (tk.CP, tk.RESCAL, tk.ASALSAN):
        for nonnegative in (False, True):
            counts = [0] * len(shapes)
            for i, seed in np.ndindex(len(shapes), 10):
                x = planted_tensor(model, np.random.default_rng([1, seed]), *shapes[i], nonnegative)
                fitted = model(shapes[i][2], tk.ALS(nonnegative=nonnegative), random_state=seed)
                found = fitted.fit(tk.KnowledgeGraph.from_tensor(x)).to_tensorly().to_tensor()
                counts[i] += np.linalg.norm(found - x) < 0.01 * np.linalg.norm(x)
            name = model.__name__ + ", non-negative" * nonnegative
            row(name, *(verdict(count, 9, count >= 9) for count in counts))


def long_fit(model, name, rank, seed, sweeps=200, dtype="float32", **settings):
    solver = tk.ALS(max_iter=sweeps, tol=0, **settings)
    return model(rank, solver, dtype=dtype, random_state=seed, verbose=False).fit(data(name).train)


def seconds_to(objective, fitted, name):
    """The whole time of the same fit, cut off at the first sweep that reaches this objective."""
    reached = fitted.history_["objective"] <= objective
    if not reached.any():
        return math.inf
    short = clone(fitted).set_params(solver__max_iter=int(reached.idxmax()))
    return median_seconds(lambda: short.fit(data(name).train), 3)


def objective_of(error, name):
    """Without a penalty."""
    return error**2 * np.sum(data(name).train.values ** 2) / 2


def asalsan():
    columns = "RESCAL, ms", "ASALSAN, ms", "Ratio (target)", "Fixed error"
    table("ASALSAN, rank 50", "Graph", *columns, "RESCAL to it, ms", "ASALSAN to it, ms")
    for name, target in (("wn18", 2), ("enron", 8)):
        models = tk.RESCAL, tk.ASALSAN
        sweeps = [sweep(model, name, 50, dtype="float32") for model in models]
        fits = [[long_fit(x, name, 50, seed, 100, reg=0) for seed in SEEDS] for x in models]
        error = math.ceil(100 * max(fit.relative_error_ for each in fits for fit in each)) / 100
        goal = objective_of(error, name)
        times = (ms(median(seconds_to(goal, fit, name) for fit in each)) for each in fits)
        row(name, *map(ms, sweeps), at_most(sweeps[1] / sweeps[0], target, 2), error, *times)


def nonnegative():
    columns = "tensorly's error", "tensorly, ms", "tensorkg to it, ms", "Faster (target)"
    table("Non-negative CP, float64", "Graph", "Rank", *columns, "Seeds that reach it", "Our error")
    for name in ("enron", "umls"):
        x = np.dstack([matrix.toarray() for matrix in data(name).train.to_slices()])
        for rank in (5, 8, 10, 12, 20, 40):

            def peer(x=x, rank=rank):
                with warnings.catch_warnings(action="ignore"):
                    return non_negative_parafac_hals(x, rank, random_state=0)

            error = np.linalg.norm(x - cp_to_tensor(peer())) / np.linalg.norm(x)
            settings = {"dtype": "float64", "reg": 0, "nonnegative": True}
            fits = [long_fit(tk.CP, name, rank, seed, **settings) for seed in range(9)]
            times = [seconds_to(objective_of(error, name), fit, name) for fit in fits]
            theirs, ours = median_seconds(peer, 3), median(times)
            faster = (
                at_least(theirs / ours, 10) if ours < math.inf else verdict("None", "10×", False)
            )
            figures = ms(theirs), ms(ours) if ours < math.inf else "never", faster
            final = median(fit.relative_error_ for fit in fits)
            row(
                name,
                rank,
                f"{error:.4f}",
                *figures,
                f"{np.isfinite(times).sum()} of 9",
                f"{final:.4f}",
            )


def acceleration():
    table(
        "Acceleration, rank 50: plain time ÷ accelerated", "Model", *SIX_GRAPHS, "Median (target)"
    )
    for model in (tk.CP, tk.RESCAL, tk.ASALSAN):
        ratios = [median(speed_up(model, name, seed) for seed in SEEDS) for name in SIX_GRAPHS]
        row(model.__name__, *(f"{ratio:.1f}×" for ratio in ratios), at_least(median(ratios), 2))


def speed_up(model, name, seed):
    fits = [long_fit(model, name, 50, seed, 300, accelerate=on) for on in (False, True)]
    goal = 1.001 * max(fit.history_["objective"].iloc[-1] for fit in fits)
    plain, fast = (seconds_to(goal, fit, name) for fit in fits)
    return plain / fast


def values():
    columns = "MSE (target)", "Without repeats", "Constant", "MAE", "Fit, s"
    table("Predicting values, rank 200", "Graph", "Model", "Settings", *columns)
    tuned = tk.WeightedALS(0, reg=0.00045, penalty="l2", max_iter=80, tol=0)
    jobs = [("ppi5k", tk.SimplE, tuned, VALUE_TARGETS["ppi5k"])]
    for name, target in (VALUE_TARGETS | {"ppi5k": 0.0032}).items():
        jobs += [(name, model, tk.WeightedALS(0), target) for model in (tk.SimplE, tk.CP)]
    tk.SimplE().fit(data("umls").train)  # compile
    for name, model, solver, target in jobs:
        fitted = model(200, solver, random_state=0, verbose=False)
        took = median_seconds(lambda fitted=fitted, name=name: fitted.fit(data(name).train), 1)
        result = tk.evaluate(fitted, data(name).test)
        figures = (f"{x:.4f}" for x in (result.unrepeated_mse, result.constant_mse, result.mae))
        kind = "tuned" if solver is tuned else "default"
        row(name, model.__name__, kind, at_most(result.mse, target, 5), *figures, f"{took:.1f}")


TABLES = auc, planted, asalsan, nonnegative, acceleration, values
