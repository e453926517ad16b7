"""The graphs, and the plain sweeps that several tables time."""

from functools import cache

from timing import sweep_seconds

import tensorkg as tk

data = cache(tk.datasets.load)


def als(model, name, rank, sweeps, dtype="float64", n_jobs=None, accelerate=False):
    solver = tk.ALS(reg=0 if model is tk.CP else 1, max_iter=sweeps, tol=0, accelerate=accelerate)
    estimator = model(rank, solver, dtype=dtype, n_jobs=n_jobs, random_state=0, verbose=False)
    return estimator.fit(data(name).train)


def sweep(model, name, rank, short=2, long=42, repeats=5, **options):
    als(model, name, rank, 1, **options)
    return sweep_seconds(lambda n: als(model, name, rank, n, **options), short, long, repeats)


def test_mrr(model, name):
    return tk.evaluate(model, data(name).test, known=[data(name).valid]).mrr
