"""Figures and axes, on which users' text is never read as mathematics."""

from collections.abc import Iterable, Sequence
from typing import Any

from tensorkg.extras import optional
from tensorkg.views import shortened

Axes = Any
Figure = Any

AS_TEXT = {"parse_math": False, "usetex": False}


def new_figure(width: float, height: float) -> Figure:
    pyplot = optional("matplotlib.pyplot", "tk.plot", extra="plot")
    return pyplot.figure(figsize=(width, height), layout="constrained")


def panel(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    return new_figure(width, height).add_subplot() if ax is None else ax


def grid(count: int, width: float, height: float, across: int = 3) -> tuple[Figure, list[Axes]]:
    """A figure with this many panels of this size."""
    columns = 2 if count == 4 and across == 3 else min(count, across)
    rows = -(-count // columns)
    figure = new_figure(columns * width, rows * height)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def label_ticks(axis: Any, places: Sequence[Any], labels: Iterable[Any], **style: Any) -> None:
    axis.set_ticks(places, [*map(shortened, labels)], **AS_TEXT, **style)


def legend(ax: Axes, handles: Sequence[Any], labels: Iterable[Any], **style: Any) -> None:
    # matplotlib would leave out a label that starts with an underscore.
    box = ax.legend(handles, ["x"] * len(handles), frameon=False, **style)
    for text, label in zip(box.get_texts(), labels):
        text.set(text=shortened(label, 48), **AS_TEXT)
