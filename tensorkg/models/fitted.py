"""What a fit leaves behind, and how the tasks reach it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from tensorkg.checks import flag
from tensorkg.engines.base import Array, Engine
from tensorkg.engines.selection import open_engine
from tensorkg.graph.coords import RELATION, without_repeats
from tensorkg.graph.entity_info import EntityInfo
from tensorkg.graph.knowledge_graph import label_frame
from tensorkg.graph.rules import Rule
from tensorkg.models import inputs
from tensorkg.scoring.calibration import Calibration
from tensorkg.scoring.facts import FactIndex
from tensorkg.scoring.families import Family
from tensorkg.solvers.settings import Solver
from tensorkg.workers import Workers

_PRECISIONS = np.dtype(np.float32), np.dtype(np.float64)


class Fitted(BaseEstimator, ABC):
    """The part of `Model` that tasks are built on. Users need none of its methods."""

    layout: Any
    """The named tuple of `factors_`."""
    axes: tuple[str, ...]
    """Each factor's shape, in letters: n entities, m relations, and the rank r."""
    options: ClassVar[tuple[str, ...]] = ()
    """What its constructor takes, besides the arguments of every model."""
    bilinear: ClassVar[bool] = True

    device: Any
    n_jobs: int | None
    factors_: Any
    entities_: pd.Index
    relations_: pd.Index
    history_: pd.DataFrame
    solver_: Solver
    rules_: list[Rule]
    options_: dict[str, Any]
    stop_reason_: str
    relative_error_: float | None
    mean_value_: float
    attributes_: pd.DataFrame | None = None
    facts_: np.ndarray | None
    fact_count_: int
    reflexive_: np.ndarray
    symmetric_: np.ndarray
    value_scale_: float
    entity_info_: EntityInfo | None = None
    calibration_: Calibration | None = None
    _index: FactIndex | None = None

    @contextmanager
    def scoring(self) -> Iterator[Family]:
        """The fitted model's algebra on a running engine. Tasks are built on this."""
        family = self.family()
        with family.engine:
            yield family

    def family(self) -> Family:
        """The same, on an engine that is not yet entered."""
        factors = self.checked_factors()
        engine = self.engine(precision(factors[0].dtype))
        return self.as_fitted()._family(engine, [*map(engine.resident, factors)])

    def engine(self, dtype: np.dtype, workers: Workers | None = None) -> Engine:
        return open_engine(self.device, dtype, self.n_jobs, workers)

    @property
    def logit(self) -> float | None:
        """The score that stands for a logit of 1, or None after least squares."""
        return None if self.solver_.squares_errors else self.value_scale_

    @property
    def title(self) -> str:
        return type(self).__name__

    @property
    def predicts_values(self) -> bool:
        """Whether the values of held-out triples are a fair test of it."""
        return self.solver_.stated_only

    def predictions(self, coords: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that a table of these triples has besides their scores."""
        return {}

    def tensorly_arrays(self, *arrays: np.ndarray) -> list[Any]:
        """Copies for tensorly's backend. torch's are on this model's device."""
        import tensorly as tl

        if tl.get_backend() != "pytorch":
            return [*map(tl.tensor, arrays)]
        engine = self.engine(arrays[0].dtype)
        return [engine.array(array.copy()) for array in arrays]

    def table(
        self, coords: np.ndarray, others: Mapping[str, np.ndarray] = {}, /, **columns: Any
    ) -> pd.DataFrame:
        """`label_frame`, in this model's labels, names and types."""
        labels = self.entities_, self.relations_
        return label_frame(*labels, coords, self.entity_info_, others, **columns)

    def vocabulary(self, axis: int) -> tuple[pd.Index, str]:
        """The labels of this axis, and what a message calls one."""
        return (self.relations_, "relation") if axis == RELATION else (self.entities_, "entity")

    def entity_types(self) -> np.ndarray | None:
        """A number for each entity's type, or −1. None if no types were given."""
        types = self.entity_info_ and self.entity_info_.types
        return types[0] if types else None

    def altered(self, **attributes: Any) -> Self:
        """A copy with other attributes. It shares the large arrays, such as the factors."""
        other = copy(self)
        other.history_, other.solver_ = self.history_.copy(), copy(self.solver_)
        for name, value in attributes.items():
            setattr(other, name, value)
        return other

    def fact_index(self, known: Any = (), required: bool = True) -> FactIndex:
        """`known_facts`, to leave out. Unless `required`, a model without facts asks for none."""
        if self.facts_ is not None and isinstance(known, tuple | list) and not known:
            return self.training_index()
        if required or self.facts_ is not None:
            facts = self.known_facts(known)
        else:
            facts = inputs.known_facts(known, self.entities_, self.relations_)
        return FactIndex(facts, len(self.entities_), len(self.relations_))

    def training_index(self, known: Any = ()) -> FactIndex:
        """The training facts alone. For a model saved without them, they come first in `known`."""
        labels, index = (self.entities_, self.relations_), self._index
        if self.facts_ is None:
            if (facts := inputs.first_facts(known, self.fact_count_, *labels)) is not None:
                return FactIndex(facts, *map(len, labels))
            self.known_facts(known)  # which has the message for too few
            raise ValueError(
                f"This model does not hold its {self.fact_count_:,} facts, and must tell them "
                "from other true triples. Give exactly those as the first of known=."
            )
        if index is None or index.coords is not self.facts_ or index.n != len(self.entities_):
            index = self._index = FactIndex(self.facts_, *map(len, labels))
        return index

    def known_facts(self, known: Any = ()) -> np.ndarray:
        """The coords of the training facts, and of those in `known`."""
        given = inputs.known_facts(known, self.entities_, self.relations_)
        if self.facts_ is not None:
            return np.hstack([self.facts_, given]) if given.size else self.facts_
        if (count := without_repeats(given).shape[1]) < self.fact_count_:
            raise ValueError(
                f"This model does not hold its {self.fact_count_:,} facts"
                + (f", and only {count:,} were given" if count else "")
                + ". Give the training triples as known=."
            )
        return given

    def checked_factors(self) -> list[np.ndarray]:
        """`factors_`, fit for kernels that check no bounds. Users may have replaced it."""
        self._require_fitted()
        factors = [np.asarray(factor) for factor in self.factors_]
        sizes = len(self.entities_), len(self.relations_), factors[0].shape[-1]
        shapes = self.as_fitted().factor_shapes(*sizes)
        if [f.shape for f in factors] != list(shapes.values()) or not factors[0].size:
            raise ValueError(f"factors_ must have the shapes {shapes}.")
        return factors

    def factor_shapes(self, n: int, m: int, rank: int) -> dict[str, tuple[int, ...]]:
        sizes = {"n": n, "m": m, "r": rank}
        shapes = (tuple(sizes[axis] for axis in axes) for axes in self.axes)
        return dict(zip(self.layout._fields, shapes))

    def entity_factors(self) -> int:
        """How many of the factors describe entities. They come first."""
        return sum(axes.startswith("n") for axes in self.axes)

    def checked_options(self) -> dict[str, Any]:
        """As JSON."""
        return {name: flag(name, getattr(self, name)) for name in self.options}

    def set_options(self, options: Mapping[str, Any]) -> Self:
        """The reverse of `checked_options`."""
        return self.set_params(**{name: options[name] for name in self.options if name in options})

    def as_fitted(self) -> Self:
        """With the options of the last fit, which `set_params` may since have changed."""
        with suppress(ValueError):  # a bad option is a changed one
            if self.checked_options() == self.options_:
                return self
        return copy(self).set_options(self.options_)

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in super().__getstate__().items() if name != "_index"}

    def _require_fitted(self) -> None:
        if not hasattr(self, "factors_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit first.")

    @abstractmethod
    def _family(self, engine: Engine, factors: Sequence[Array]) -> Family: ...


def precision(dtype: Any) -> np.dtype:
    for choice in _PRECISIONS:
        if dtype is not None and choice == dtype:
            return choice
    raise ValueError(f'dtype must be "float32" or "float64", not {dtype!r}.')
