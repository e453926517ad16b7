"""Pictures of how well a model fits."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from tensorkg.checks import whole_number
from tensorkg.models.base import Model
from tensorkg.plot.canvas import Axes, legend, panel
from tensorkg.scoring.evidence import evidence_on
from tensorkg.tasks.arguments import require_model
from tensorkg.tasks.checking import labelled_triples

_NAMES = {"mrr": "MRR", "mse": "MSE"}


def convergence(model: Model, *, ax: Axes | None = None) -> Axes:
    """The objective after each sweep and, if the fit had `valid`, the figure on that."""
    history, ax = require_model("convergence", model).history_, panel(ax)
    lines = ax.plot(history["objective"], marker=".")
    ax.set(xlabel="Sweep", ylabel="Objective", title=f"{model.title}: {model.stop_reason_}")
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    if history["objective"].max() > 20 * history["objective"].min() > 0:
        ax.set_yscale("log")
    for metric, name in _NAMES.items():
        if f"valid_{metric}" in history:
            right = ax.twinx()
            lines += right.plot(history[f"valid_{metric}"].dropna(), "C1", marker=".")
            right.set_ylabel(f"Validation {name}")
            legend(right, lines, ["Objective", f"Validation {name}"], loc="center right")
    return ax


def rank_selection(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The table of `tk.select_rank`: held-out quality and the restarts' agreement, by rank."""
    metric = next((name for name in _NAMES if name in getattr(table, "columns", ())), None)
    if metric is None or "recommended" not in table:
        raise TypeError("rank_selection takes the table that tk.select_rank gives.")
    ax, ranks, best = panel(ax), table["rank"], table[table["recommended"]]
    marks = {
        f"Held-out {_NAMES[metric]}": ax.errorbar(
            ranks, table[metric], table["standard_error"], marker="o"
        ),
        "Baseline": ax.axhline(table["baseline"].iloc[0], color="grey", linestyle=":"),
        "Recommended": ax.scatter(best["rank"], best[metric], 220, "none", edgecolors="C3"),
    }
    if ranks.max() > 8 * ranks.min():
        ax.set_xscale("log")
    ax.set_xticks(ranks, ranks.astype(str))
    ax.minorticks_off()
    ax.set(xlabel="Rank", ylabel=f"Held-out {_NAMES[metric]}")
    if table["agreement"].notna().any():
        right = ax.twinx()
        (marks["Agreement"],) = right.plot(ranks, table["agreement"], "C2--", marker=".")
        right.set(ylabel="Agreement of the restarts", ylim=(0, 1.05))
    legend(
        ax,
        [*marks.values()],
        marks,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4,
        fontsize="small",
    )
    return ax


def comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The table of `tk.compare`: MRR against time. A line joins those that no faster one beats."""
    if not {"model", "mrr", "fit_seconds"} <= {*getattr(table, "columns", ())}:
        raise TypeError("comparison takes the table that tk.compare gives.")
    if (table := table.dropna(subset="mrr").sort_values("fit_seconds")).empty:
        raise ValueError("There is nothing to draw: no model has figures.")
    ax = panel(ax, 7.2)
    best = table[table["mrr"] >= table["mrr"].cummax()]
    ax.step(best["fit_seconds"], best["mrr"], where="post", color="0.8")
    errors, shapes = table["standard_error"].astype(float), cycle("osD^vP")
    marks = [
        ax.errorbar(seconds, mrr, error, fmt=shape, color=f"C{i}")
        for i, (seconds, mrr, error, shape) in enumerate(
            zip(table["fit_seconds"], table["mrr"], errors, shapes)
        )
    ]
    marks.append(ax.axhline(table["popularity_mrr"].max(), color="grey", linestyle=":"))
    ax.set(xscale="log", xlabel="Seconds to fit", ylabel="Filtered MRR")
    place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "fontsize": "small"}
    legend(ax, marks, [*table["model"], "Popularity"], **place)
    return ax


def calibration(
    model: Model,
    positives: Any,
    negatives: Any = None,
    bins: int = 10,
    *,
    known: Any = (),
    ax: Axes | None = None,
) -> Axes:
    """How often triples of each probability are true. Give some that `calibrate` did not see.

    They are weighted to the share of true facts that the model assumes. The title has the
    calibration error: the mean gap between a bin's probability and its share of true triples.
    """
    if (calibrated := require_model("calibration", model).calibration_) is None:
        raise ValueError("This model is not calibrated. Use the one that tk.calibrate returns.")
    facts, bins = model.training_index(known), whole_number("bins", bins)
    true, false = labelled_triples(model, facts, positives, negatives)
    if not false.size:
        raise ValueError("The picture needs false triples too. Give them as negatives.")
    with model.scoring() as family:
        chances = calibrated.probabilities(evidence_on(family, facts, np.hstack([true, false])))
    truth, share = np.arange(len(chances)) < true.shape[1], calibrated.true_share
    weights = np.where(truth, share / true.shape[1], (1 - share) / false.shape[1])
    which = (chances * bins).astype(int).clip(max=bins - 1)
    mass, stated, found = (np.bincount(which, weights * x, bins) for x in (1, chances, truth))
    ax, used = panel(ax, 4.8, 4.8), mass > 0
    marks = {
        "Observed": ax.plot(stated[used] / mass[used], found[used] / mass[used], marker="o")[0],
        "Ideal": ax.plot([0, 1], [0, 1], ":", color="grey")[0],
        "Triples in the bin": ax.bar(
            (np.arange(bins) + 0.5) / bins, mass, 0.9 / bins, color="0.85"
        ),
    }
    error = abs(stated - found).sum()
    ax.set(
        xlabel="Probability", ylabel="Share that is true", title=f"Calibration error {error:.3f}"
    )
    legend(ax, [*marks.values()], marks, loc="upper left")
    return ax
