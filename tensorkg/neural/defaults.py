"""The settings of `SGD` that suit neural models. They follow the best on validation splits."""

from typing import Any, NamedTuple

from tensorkg.checks import whole_number
from tensorkg.solvers.profile import Profile
from tensorkg.solvers.settings import SGD

_FEWEST_FACTS, _STEPS_PER_EPOCH, _MOST_EPOCHS = 64, 25, 5


class Habits(NamedTuple):
    """A model's usual settings for softmax.

    Attributes:
        steps: A small graph gets more epochs, to take about so many.
        slower: The learning rate of the other losses, over this one.
    """

    learning_rate: float
    reg: float
    negatives: int = 256
    batch_size: int = 1000
    epochs: int = 20
    steps: int = 800
    slower: float = 1.0


def with_defaults(settings: SGD, habits: Habits, profile: Profile) -> SGD:
    """The other losses keep `SGD`'s own number of negatives."""
    batch = min(max(profile.facts // _STEPS_PER_EPOCH, _FEWEST_FACTS), habits.batch_size)
    batch = (
        batch if settings.batch_size is None else whole_number("batch_size", settings.batch_size)
    )
    steps = -(-max(profile.facts, 1) // batch)
    more = max(habits.steps / steps / habits.epochs, 8 / profile.degree, 1)
    usual: dict[str, Any] = {
        "learning_rate": habits.learning_rate,
        "reg": habits.reg,
        "penalty": "l2",
        "batch_size": batch,
        "max_iter": round(habits.epochs * min(more, _MOST_EPOCHS)),
        "decay": True,
    }
    if settings.loss == "softmax":
        usual["negatives"] = habits.negatives
    else:
        usual["learning_rate"] *= habits.slower
    return settings.changed(**{x: usual[x] for x in usual if getattr(settings, x) is None})
