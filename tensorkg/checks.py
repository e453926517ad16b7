"""Checks of users' settings, each with a message that names the setting."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

Seed = int | np.random.Generator | np.random.RandomState | None


class NotFiniteError(FloatingPointError, ValueError):
    """A fit or a model whose numbers are NaN or too large."""


def require_finite_fit(total: float) -> None:
    """For a sum of a running fit's numbers."""
    if not math.isfinite(total):
        raise NotFiniteError(
            'The fit diverged. Raise reg, lower any learning_rate, or use dtype="float64".'
        )


def require_finite_model(*arrays: np.ndarray) -> None:
    """For a model's factors, or for numbers computed from them."""
    if not all(np.isfinite(array).all() for array in arrays):
        raise NotFiniteError("The model's factors hold NaN or overflow. Fit it again.")


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def non_negative(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}.")
    return float(value)


def share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be a number above 0 and below 1, not {value!r}.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def generator(random_state: Seed) -> np.random.Generator:
    """The source of all random draws. NumPy's global state is never used."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31, size=4))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(whole_number("random_state", random_state, least=0))
