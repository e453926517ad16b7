"""What the tasks that fit a model many times share."""

from typing import Any

import numpy as np
from sklearn.base import clone

from tensorkg.checks import Seed, generator
from tensorkg.models.base import Model

_SHARE, _MOST_HELD = 0.1, 10_000


def held_count(triples: int, least: int) -> int:
    """How many of a graph's triples to hold out, to compare fits on."""
    return int(np.clip(_SHARE * triples, least, _MOST_HELD))


def task_generator(task: str, model: Any, random_state: Seed) -> np.random.Generator:
    """The source of a task's draws: its own seed, or else the model's."""
    if not isinstance(model, Model):
        raise TypeError(f"{task} takes a model first, such as tk.CP(), not {model!r:.60}.")
    if model.chosen_solver().start_method is None:
        raise ValueError(
            f"{task} fits from scratch: a given init may have seen what is held out. Leave it out."
        )
    return generator(model.random_state if random_state is None else random_state)


def variant(model: Model, rng: np.random.Generator, **settings: Any) -> Model:
    """An unfitted, quiet copy with other settings and a seed of its own."""
    seed = int(rng.integers(2**32))
    return clone(model).set_params(**{"random_state": seed, "verbose": False, **settings})
