"""Several models on one split: their quality, time and size."""

import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from tensorkg import datasets
from tensorkg.checks import NotFiniteError, Seed, flag, one_of
from tensorkg.formats.reading import read
from tensorkg.graph.coords import among
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.models import inputs
from tensorkg.models.base import Model
from tensorkg.models.progress import progress_bar
from tensorkg.models.questions import HeldOut, held_graph
from tensorkg.tasks.evaluation import evaluate
from tensorkg.tasks.refitting import held_count, task_generator
from tensorkg.views import Table

_QUALITY = "mrr", "standard_error", "hits_at_1", "hits_at_10", "popularity_mrr"
_VALUES = "mse", "constant_mse"
_COSTS = "fit_seconds", "evaluate_seconds", "parameters", "megabytes"
_REHEARSED = 50


def compare(
    models: Iterable[Model] | Mapping[Any, Model],
    data: Any,
    *,
    on: str = "test",
    keep: bool = False,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Fit a copy of each model to the same triples, and rank the same held-out ones.

    The table has a row per model, in their order: its `model` and `rank`; the figures of
    `evaluate`; `fit_seconds` and `evaluate_seconds`, without compilation; and its `parameters` and
    their `megabytes`. If any model predicts the held-out values, `mse` and `constant_mse` join it.

    Args:
        models: A list, or a dict from names to models.
        data: The tuple (train, valid, test) or (train, test); the name of a data set; or a graph,
            rows or a file, of which a tenth is held out. No fit sees `valid` or `test`.
        on: The split to rank: "test", or "valid" to choose a model and leave `test` unseen.
        keep: Add the column `fitted`, with the fitted models.
        random_state: For the split, and for each model that has none.

    >>> import tensorkg as tk
    >>> compare([tk.SimplE(12), tk.CP(12)], tk.datasets.demo())[["model", "parameters"]]
        model  parameters
    0  SimplE        ...
    1      CP        ...
    """
    named, keep = _named(models), flag("keep", keep)
    train, held, others = _splits(data, one_of("on", on, ("test", "valid")), named, random_state)
    copies = {name: _seeded(model, random_state) for name, model in named.items()}
    for model in copies.values():
        _rehearse(model, train)
    verbose = False if all(model.verbose is False for model in copies.values()) else None
    rows = []
    for name in progress_bar([*copies], "Comparing", "model", verbose):
        model = copies.pop(name)  # so that only one is in memory
        rows.append({"model": name, "rank": model.rank})
        try:
            rows[-1] |= _figures(model, train, held, others) | ({"fitted": model} if keep else {})
        except NotFiniteError as error:  # the others' work is not lost
            warnings.warn(f"{name} has no figures. {error}", stacklevel=2)
    values = _VALUES * any("mse" in row for row in rows)
    return Table(rows, columns=["model", "rank", *_QUALITY, *values, *_COSTS, *["fitted"] * keep])


def _named(models: Any) -> dict[Any, Model]:
    """By their classes or, where two are of one class, also by the settings that differ."""
    listed = [*models.values()] if isinstance(models, Mapping) else models
    listed = [*listed] if isinstance(listed, Iterable) and not isinstance(listed, str) else [listed]
    for model in listed or [listed]:
        if not isinstance(model, Model):
            raise TypeError(
                f"compare takes models first, such as [tk.SimplE()], not {model!r:.60}."
            )
    if isinstance(models, Mapping):
        return dict(models)
    named: dict[Any, Model] = {}
    for number, model in enumerate(listed, 1):
        own, alike = _settings(model), [_settings(x) for x in listed if x.title == model.title]
        differing = [f"{k}={x}" for k, x in own.items() if any(y.get(k) != x for y in alike)]
        name = f"{model.title}({', '.join(differing)})" if differing else model.title
        named[f"{name} #{number}" if name in named else name] = model
    return named


def _settings(model: Model) -> dict[str, str]:
    solver = model.chosen_solver()
    own = {name: getattr(model, name) for name in ("rank", "dtype", "device", "random_state")}
    options = model.checked_options()
    own |= options.pop("base", {}) | options | {"solver": type(solver).__name__}
    given = solver.changed(init=solver.start_method or "given").get_params(deep=False)
    own |= {name: x for name, x in given.items() if str(x) != str(getattr(type(solver), name))}
    return {name: str(x) for name, x in own.items()}


def _splits(
    data: Any, on: str, models: Mapping[Any, Model], random_state: Seed
) -> tuple[KnowledgeGraph, KnowledgeGraph, list[KnowledgeGraph]]:
    """The triples to fit, those to rank, and the other true ones."""
    if isinstance(data, str | os.PathLike):
        data = read(data) if Path(data).expanduser().is_file() else datasets.load(data)
    if not (isinstance(data, tuple | list) and len(data) in (2, 3) and all(map(_is_split, data))):
        for model in models.values():
            task_generator("compare", model, random_state)
        graph = inputs.as_graph(data)
        size = held_count(len(graph), least=1)
        data = graph.split(size * (on == "valid"), size, random_state=random_state)
    train, names = inputs.as_graph(data[0]), ("valid", "test")[3 - len(data) :]
    held = {name: held_graph(x, name) for name, x in zip(names, data[1:]) if x is not None}
    if on not in held:
        raise ValueError(f"data has no {on} split. Give (train, valid, test).")
    asked = HeldOut(held[on], train.entities, train.relations, on)  # refuses it before any fit
    if (repeated := among(asked.triples, train.facts)).all():
        raise ValueError(f"{on} is not held out: all of it is in the training data.")
    if repeated.any():
        warnings.warn(f"{repeated.sum():,} of the {on} triples are in training too.", stacklevel=3)
    return train, held.pop(on), [*held.values()]


def _is_split(item: Any) -> bool:
    """And not one row, or one relation's matrix."""
    if isinstance(item, list | tuple):
        return all(isinstance(row, list | tuple) for row in item[:2])
    is_rows = isinstance(item, np.ndarray) and item.ndim == 2
    return is_rows or item is None or isinstance(item, KnowledgeGraph | pd.DataFrame)


def _seeded(model: Model, random_state: Seed) -> Model:
    own = model.random_state
    return clone(model).set_params(random_state=random_state if own is None else own)


def _rehearse(model: Model, train: KnowledgeGraph) -> None:
    """A sweep over a few facts compiles the kernels, and refuses bad settings before long work."""
    few = train.subset(np.cumsum(train.values > 0) <= _REHEARSED)
    trial = clone(model).set_params(solver__max_iter=1, verbose=False)
    if not model.bilinear and model.chosen_solver().start_method == "auto":
        trial.set_params(solver__init="random")  # or ConvKB would fit a whole TransE first
    with warnings.catch_warnings(action="ignore"), suppress(NotFiniteError):
        evaluate(trial.fit(few), few.subset(np.cumsum(few.values > 0) == 1))


def _figures(
    model: Model, train: KnowledgeGraph, held: KnowledgeGraph, others: list[KnowledgeGraph]
) -> dict[str, Any]:
    began = perf_counter()
    model.fit(train)
    fitted = perf_counter()
    result = evaluate(model, held, known=others)
    seconds = fitted - began, perf_counter() - fitted
    sizes = sum(x.size for x in model.factors_), sum(x.nbytes for x in model.factors_) / 1e6
    figures = result.to_dict()
    shown = _QUALITY + _VALUES * (model.predicts_values and result.mse is not None)
    return {name: figures[name] for name in shown} | dict(zip(_COSTS, seconds + sizes))
