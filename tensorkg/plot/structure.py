"""Pictures of what a model has learned."""

from typing import Any

import numpy as np
import pandas as pd

from tensorkg.checks import one_of, require_finite_model, whole_number
from tensorkg.graph.coords import HEAD, RELATION, TAIL
from tensorkg.graph.entity_info import display_names
from tensorkg.models.asalsan import ASALSAN
from tensorkg.models.base import Model
from tensorkg.models.cores import CoreModel
from tensorkg.models.questions import positions_of
from tensorkg.plot.canvas import AS_TEXT, Axes, Figure, grid, label_ticks, legend, panel
from tensorkg.scoring.components import Components
from tensorkg.tasks import concepts as concept_tables
from tensorkg.tasks.arguments import chosen, require_model
from tensorkg.views import shortened

_MOST_POINTS, _MOST_PANELS, _USUAL_PANELS, _COLOURS, _MOST_TICKS = 5000, 48, 6, 9, 48
_ROLE_COLOURS = {"head": "C0", "relation": "C1", "tail": "C2"}


def entity_map(
    model: Model,
    entities: Any = None,
    labels: int = 30,
    *,
    method: str = "pca",
    ax: Axes | None = None,
) -> Axes:
    """The directions of the entities' vectors in two dimensions, coloured by type.

    Args:
        entities: Those to show. By default the 5,000 with the most links.
        labels: How many to name: those with the most links whose names find room.
        method: "pca", or "tsne", which is slower and keeps neighbours together.
    """
    vectors = require_model("entity_map", model).entity_embeddings().to_numpy()
    require_finite_model(vectors)
    labels, method = (
        whole_number("labels", labels, least=0),
        one_of("method", method, ("pca", "tsne")),
    )
    shown = chosen(model, HEAD, entities)
    shown = np.flatnonzero(vectors.any(axis=1)) if shown is None else shown
    if len(shown) < 2:
        raise ValueError("A map needs at least two entities.")
    degrees = model.fact_index(required=False).degrees()
    shown = shown[np.argsort(-degrees[shown], kind="stable")]
    shown = shown[:_MOST_POINTS] if entities is None else shown
    points, ax = _flattened(vectors[shown], method), panel(ax, 8, 6)
    size = float(np.clip(4000 / len(shown), 4, 36))
    kinds = _kinds(model, shown)
    dots = [
        ax.scatter(
            *points[own].T,
            size,
            f"C{i + (i > 6)}" if i < _COLOURS and kind else "0.7",
            alpha=0.75,
            linewidths=0,
        )
        for i, (kind, own) in enumerate(kinds.items())
    ]
    if model.entity_types() is not None:
        names = (kind or "other" for kind in kinds)
        legend(ax, dots, names, loc="upper left", bbox_to_anchor=(1, 1), markerscale=6 / size**0.5)
    ax.set(
        xticks=[],
        yticks=[],
        title=f"{len(shown):,} entities, by {'PCA' if method == 'pca' else 't-SNE'}",
    )
    ax.margins(0.1)
    _name_points(
        ax, points, display_names(model.entities_, model.entity_info_, shown[: 20 * labels]), labels
    )
    return ax


def _flattened(vectors: np.ndarray, method: str) -> np.ndarray:
    from sklearn.manifold import TSNE
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    centred = normalize(vectors)
    centred -= centred.mean(axis=0)
    u, values, _ = randomized_svd(centred, min(50, *centred.shape), random_state=0)
    points = np.pad(u * values, ((0, 0), (0, 1)))
    if method == "pca" or len(points) < 5 or not points.any():
        return points[:, :2]
    return TSNE(perplexity=min(30, len(points) / 4), random_state=0).fit_transform(points)


def _kinds(model: Model, shown: np.ndarray) -> dict[str, np.ndarray]:
    """Which points have each of the commonest types. The rest stand under an empty name."""
    if model.entity_info_ is None or "type" not in model.entity_info_.fields:
        return {"entity": np.ones(len(shown), bool)}
    types = pd.Series(model.entity_info_.fields["type"][shown], dtype=object)
    common = types.value_counts().index[:_COLOURS]
    kinds = {kind: types == kind for kind in common} | {"": ~types.isin(common)}
    return {kind: own.to_numpy() for kind, own in kinds.items() if own.any()}


def _name_points(ax: Axes, points: np.ndarray, names: list[str], most: int) -> None:
    from matplotlib.patheffects import withStroke

    ax.figure.draw_without_rendering()  # so that the axes have their final size
    taken: list[Any] = []
    for point, name in zip(points, names):
        if len(taken) == most:
            break
        text = ax.annotate(
            shortened(name), point, (0, 4), textcoords="offset points", ha="center", size=8,
            in_layout=False, path_effects=[withStroke(linewidth=2, foreground="white")], **AS_TEXT,
        )  # fmt: skip
        box = text.get_window_extent().padded(1)
        if box.count_overlaps(taken) or not ax.bbox.x0 < box.x0 < box.x1 < ax.bbox.x1:
            text.remove()
        else:
            taken.append(box)


def cores(model: Model, relations: Any = None) -> Figure:
    """Each relation's core, of RESCAL or ASALSAN: how strongly group i links to group j.

    By default it shows the twelve strongest.
    """
    if not isinstance(require_model("cores", model), CoreModel):
        raise ValueError(f"{type(model).__name__} has no cores. RESCAL and ASALSAN do.")
    with model.scoring() as family:
        flat = family.engine.to_numpy(family.candidates(RELATION)[0])
    shown = np.sort(np.argsort(-np.einsum("ij,ij->i", flat, flat), kind="stable")[:12])
    shown = shown if relations is None else np.atleast_1d(positions_of(model, RELATION, relations))
    (figure, panels), flat = grid(_panel_count(shown), 2.8, 2.7, across=4), flat[shown]
    if relations is None and len(shown) < len(model.relations_):
        figure.suptitle(f"The {len(shown)} strongest of {len(model.relations_):,} relations")
    rank, largest, signed = model.factors_[0].shape[1], abs(flat).max() or 1, flat.min() < 0
    colours = {"cmap": "RdBu_r" if signed else "Reds", "vmin": -largest * signed, "vmax": largest}
    for ax, label, core in zip(panels, model.relations_[shown], flat):
        image = ax.imshow(core.reshape(rank, rank), aspect="auto", **colours)
        ax.set_title(shortened(label, 26), size=10, **AS_TEXT)
        ax.locator_params(integer=True, min_n_ticks=1)
    figure.colorbar(image, ax=panels)
    figure.supxlabel("Tail's group", size=10)
    figure.supylabel("Head's group", size=10)
    return figure


def concepts(model: Model, k: int = 5, components: Any = _USUAL_PANELS) -> Figure:
    """The table of `tk.concepts`, as a panel of bars per component."""
    table = concept_tables.concepts(model, k, components)
    # A weight shrinks with the number of labels, so each role's bars are scaled to its longest.
    longest = table["weight"].abs().groupby([table["component"], table["role"]]).transform("max")
    table = table.assign(length=table["weight"] / longest).query("abs(length) > 0.01")
    parts = list(table.groupby("component", sort=False))
    _panel_count(parts)
    figure, panels = grid(len(parts), 4.2, 0.9 + 0.2 * max(len(part) for _, part in parts))
    for ax, (component, part) in zip(panels, parts):
        places = -np.arange(len(part)) - 0.5 * pd.factorize(part["role"])[0]
        bars = ax.barh(places, part["length"], color=part["role"].map(_ROLE_COLOURS))
        ax.bar_label(bars, part["weight"].map("{:.2f}".format), padding=2, size=7)
        names = (
            name or label
            for name, label in zip(part.get("name", [None] * len(part)), part["label"])
        )
        label_ticks(ax.yaxis, places, names, size=8)
        ax.set_title(f"Component {component}, strength {part['strength'].iloc[0]:.3g}", size=10)
        ax.set(xlim=(-1.4 if (table["weight"] < 0).any() else 0, 1.4), xticks=[])
    samples = dict(zip(part["role"], bars))
    figure.legend(samples.values(), samples, loc="outside upper center", ncols=3, frameon=False)
    return figure


def activity(model: Model, components: Any = _USUAL_PANELS, *, ax: Axes | None = None) -> Axes:
    """How strong each component is in each relation, in their order. It suits periods of time.

    `components` is as in `tk.concepts`. For ASALSAN it counts or names groups, and a line is
    the group's weight in D_r, times the length of its column of entities.
    """
    found = concept_tables.components_of(require_model("activity", model))
    if isinstance(model, ASALSAN):
        entities, _, diagonals = model.checked_factors()
        columns = np.tile(np.arange(entities.shape[1]), (3, 1))
        lengths = np.linalg.norm(entities, axis=0)
        found = Components(
            (entities, entities, diagonals), columns, 1 / np.where(lengths, lengths, 1)
        )
    which, strengths = concept_tables.listed(model, found, components), found.strengths()
    _panel_count(which)
    ax, lines, captions = panel(ax, 9, 4.2), [], []
    for component, name in zip(which, found.names(which)):
        directions = found.directions(component)
        lines += ax.plot(strengths[component] * directions[RELATION], marker=".")
        ends = dict.fromkeys(int(directions[end].argmax()) for end in (HEAD, TAIL))
        names = display_names(model.entities_, model.entity_info_, ends)
        captions.append(f"{name}: {' → '.join(shortened(x, 18) for x in names)}")
    ticks = range(0, len(model.relations_), -(-len(model.relations_) // _MOST_TICKS))
    label_ticks(
        ax.xaxis, ticks, (shortened(x, 22) for x in model.relations_[ticks]), rotation=90, size=8
    )
    ax.set_ylabel("Activity")
    legend(ax, lines, captions, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    return ax


def _panel_count(things: Any) -> int:
    if not 0 < len(things) <= _MOST_PANELS:
        raise ValueError(f"A picture shows from 1 to {_MOST_PANELS} of these, not {len(things):,}.")
    return len(things)
