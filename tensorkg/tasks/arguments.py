"""Checks of what the tasks are given."""

from typing import Any

import numpy as np

from tensorkg.models.base import Model
from tensorkg.models.questions import positions_of


def require_model(task: str, model: Any) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"{task} takes a fitted model first, not {model!r:.60}.")
    model.checked_factors()
    return model


def require_link_model(model: Model) -> None:
    if model.solver_.stated_only:
        raise ValueError(
            "A fit with unobserved=0 predicts values, and cannot tell a false link from a true "
            "one. Use a model that was fitted without it."
        )


def chosen(model: Model, axis: int, labels: Any) -> np.ndarray | None:
    """The sorted positions of one label or several, or None if none were given."""
    return None if labels is None else np.unique(positions_of(model, axis, labels)).astype(np.int32)
