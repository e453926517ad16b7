"""What every model does: fit a graph, score and complete triples, and save itself."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from time import perf_counter
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from tensorkg.checks import Seed, generator, require_finite_model, require_memory, whole_number
from tensorkg.engines.base import Array, Cells, Engine
from tensorkg.engines.selection import open_engine
from tensorkg.files import FilePath
from tensorkg.graph.coords import HEAD, RELATION, TAIL, no_coords
from tensorkg.graph.knowledge_graph import KnowledgeGraph, label_frame
from tensorkg.graph.labels import find
from tensorkg.models import inputs, starts, storage
from tensorkg.models.questions import HeldOut, read_question
from tensorkg.models.training import Outcome, best_sweep_count, progress_bar, train
from tensorkg.scoring.families import Family
from tensorkg.scoring.ranking import best_answers
from tensorkg.solvers.settings import ALS, Solver
from tensorkg.solvers.sweeps import Sweep


class Model(BaseEstimator, ABC):
    """A factorization of a knowledge graph, and a scikit-learn estimator.

    Args:
        rank: The number of components.
        solver: How to fit. By default the model's own default solver.
        dtype: "float32" or "float64".
        device: None or "cpu".
        n_jobs: Threads to use. By default every usable core. The result is the same for any.
        random_state: A seed. One seed gives one result, bit for bit.
        verbose: Whether to show a progress bar. By default, only on a long fit.

    Attributes:
        factors_: A named tuple of arrays, whose rows follow `entities_` and `relations_`.
        history_: A row per sweep: its `objective`, its `seconds` and, with `valid`, `valid_mrr`.
        solver_: The solver, with the settings that were really used.
        stop_reason_: "converged", "max_iter" or "early_stopping".
        relative_error_: ‖X − model‖ / ‖X‖ after `ALS`, and otherwise None.
    """

    solvers: ClassVar[tuple[type[Solver], ...]]
    """The solvers that can fit this model, the default first."""
    layout: ClassVar[Any]
    """The named tuple of `factors_`."""

    factors_: Any
    entities_: pd.Index
    relations_: pd.Index
    history_: pd.DataFrame
    solver_: Solver
    stop_reason_: str
    relative_error_: float | None
    facts_: np.ndarray | None
    reflexive_: np.ndarray

    def __init__(
        self,
        rank: int = 200,
        solver: Solver | None = None,
        *,
        dtype: Any = "float32",
        device: str | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool | None = None,
    ) -> None:
        self.rank = rank
        self.solver = solver
        self.dtype = dtype
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def set_params(self, **params: Any) -> Self:
        if any(name.startswith("solver__") for name in params):
            # On a copy, since other models may share the solver that was given.
            solver = params.get("solver", self.solver)
            params = {**params, "solver": self.solvers[0]() if solver is None else copy(solver)}
        return super().set_params(**params)

    def fit(self, X: Any, valid: Any = None, *, sample_weight: Any = None) -> Self:
        """Fit a graph, rows of triples, or a list of SciPy slices.

        Args:
            valid: Held-out triples. The fit then stops once their MRR no longer rises, and
                keeps the best sweep.
            sample_weight: How far to trust each row of X, for `WeightedALS`.
        """
        rank, rng = whole_number("rank", self.rank), generator(self.random_state)
        engine = open_engine(self.device, _precision(self.dtype), self.n_jobs)
        settings = self._chosen_solver()
        if sample_weight is not None and isinstance(settings, ALS):
            raise ValueError("ALS weighs every cell alike. sample_weight needs WeightedALS.")
        X = list(X) if isinstance(X, Iterator) else X
        graph = inputs.as_graph(X)
        scale = inputs.value_scale(graph)
        solver, unit, facts = settings.resolve(scale), scale ** (1 / 3), graph.facts
        copies = 2 if valid is not None or settings.wants_trial else 1
        require_memory(
            self._memory(graph, rank, engine.dtype.itemsize, copies),
            f"{type(self).__name__} of rank {rank:,} on {graph.shape[0]:,} entities and "
            f"{graph.shape[2]:,} relations",
            "Lower the rank, or leave out rare entities.",
        )
        weights = inputs.triple_weights(X, graph, sample_weight)
        cells = Cells(graph.shape, graph.coords, graph.values / scale, weights)
        held = None if valid is None else HeldOut(valid, graph.entities, graph.relations, "valid")

        def run(cells: Cells, held: HeldOut | None, rng: np.random.Generator, name: str) -> Outcome:
            def validate(factors: Sequence[Array]) -> float:
                assert held is not None
                return held.mrr(self._family(engine, self._arrange(factors, graph.shape[2])), facts)

            start = [factor / unit for factor in self._start(solver.init, graph, rank, rng)]
            with progress_bar(name, solver.max_iter, self.verbose, began) as bar:
                sweeps = self._sweeps(engine, cells, solver, scale, start, rng)
                return train(engine, sweeps, solver, validate if held else None, bar)

        began = perf_counter()
        with engine:
            if held is None and settings.wants_trial:
                # The trial draws from a stream of its own, so `solver_` repeats the final fit.
                solver.max_iter = best_sweep_count(
                    graph, cells, run, rng.spawn(1)[0], solver.max_iter
                )
            outcome = run(cells, held, rng, type(self).__name__)
            factors = self._arrange(outcome.factors, graph.shape[2])
            error = outcome.relative_error
            error = None if error is None else self._relative_error(engine, cells, factors, error)
        if not outcome.factors[-1].any():
            warnings.warn("The penalty shrank every score to 0. Lower reg.", stacklevel=2)

        self.factors_ = self.layout(*(f if unit == 1 else f * unit for f in factors))
        self.entities_, self.relations_ = graph.entities, graph.relations
        self.history_ = outcome.history.assign(objective=outcome.history.objective * scale**2)
        self.solver_, self.stop_reason_, self.relative_error_ = solver, outcome.stop_reason, error
        self.facts_, self.reflexive_ = facts, np.zeros(graph.shape[2], bool)
        self.reflexive_[facts[RELATION][facts[HEAD] == facts[TAIL]]] = True
        return self

    def score_triples(self, rows: Any) -> np.ndarray:
        """The score of each row, or of each triple of a graph. A fact is fitted to its value."""
        with self.scoring() as family:
            scores = family.score(inputs.positions(rows, self.entities_, self.relations_))
        require_finite_model(scores)
        return scores

    def score(self, rows: Any, known: Any = ()) -> float:
        """The filtered MRR of held-out triples, as `tk.evaluate` gives it."""
        with self.scoring() as family:
            require_finite_model(*self.factors_)
            held = HeldOut(rows, self.entities_, self.relations_, "rows")
            return held.mrr(family, self.known_facts(known))

    def complete(
        self,
        head: Any = None,
        relation: Any = None,
        tail: Any = None,
        k: int = 10,
        candidates: Any = None,
        *,
        include_known: bool = False,
        known: Any = (),
    ) -> pd.DataFrame:
        """The k best ways to finish a triple, as the columns head, relation, tail and score.

        Give any two of head, relation and tail: labels, or lists for a batch. Self-loops are
        left out unless the relation has some.

        Args:
            candidates: The only labels to consider as answers.
            include_known: Also list the facts that the model was fitted on.
            known: More facts to leave out: graphs, or rows of triples.
        """
        with self.scoring() as family:
            vocabulary = self.entities_, self.relations_
            axis, triples, among, k = read_question(
                head, relation, tail, candidates, k, *vocabulary
            )
            facts = no_coords() if include_known else self.known_facts(known)
            coords, scores = best_answers(family, axis, triples, k, facts, self.reflexive_, among)
        return label_frame(*vocabulary, coords).assign(score=scores)

    def entity_embeddings(self) -> pd.DataFrame:
        """A row per entity, indexed by label: its rows of all the entity factors, side by side."""
        self._require_fit()
        blocks = [f for name, f in self.factors_._asdict().items() if name in _ENTITY_FACTORS]
        return pd.DataFrame(np.hstack(blocks), self.entities_.rename("entity"), copy=False)

    @abstractmethod
    def to_tensorly(self) -> Any:
        """The factors in tensorly's container, with the axes head, tail, relation."""

    def save(self, path: FilePath, facts: bool = True) -> None:
        """Write the model file, whole or not at all. Open it with `tk.load`.

        The file holds the training facts, which filtering needs, unless `facts` is False.
        """
        self._require_fit()
        storage.save(self, self._checked_factors(), path, facts)

    @contextmanager
    def scoring(self) -> Iterator[Family]:
        """The fitted model's algebra on a running engine. Tasks are built on this."""
        self._require_fit()
        factors = self._checked_factors()
        with open_engine(self.device, _precision(factors[0].dtype), self.n_jobs) as engine:
            yield self._family(engine, [engine.array(factor) for factor in factors])

    def known_facts(self, known: Any = ()) -> np.ndarray:
        """The coords of the training facts, and of those in `known`."""
        given = inputs.known_facts(known, self.entities_, self.relations_)
        if self.facts_ is None and not given.size:
            raise ValueError(
                "This model was saved without its facts. Give the training triples as known=."
            )
        return given if self.facts_ is None else np.hstack([self.facts_, given])

    @classmethod
    def factor_shapes(cls, n: int, m: int, rank: int) -> dict[str, tuple[int, ...]]:
        return {
            name: (n if name in _ENTITY_FACTORS else m, rank) + (rank,) * (name == "cores")
            for name in cls.layout._fields
        }

    def _checked_factors(self) -> list[np.ndarray]:
        """Users may replace `factors_`, and kernels check no bounds."""
        factors = [np.asarray(factor) for factor in self.factors_]
        shapes = self.factor_shapes(len(self.entities_), len(self.relations_), factors[0].shape[-1])
        if [f.shape for f in factors] != list(shapes.values()) or not factors[0].size:
            raise ValueError(f"factors_ must have the shapes {shapes}.")
        return factors

    def _require_fit(self) -> None:
        if not hasattr(self, "factors_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit first.")

    def _tensorly(self, arrays: Sequence[np.ndarray]) -> list[Any]:
        import tensorly

        return [tensorly.tensor(array) for array in arrays]

    def _chosen_solver(self) -> Solver:
        if self.solver is None or type(self.solver) in self.solvers:
            return self.solver or self.solvers[0]()
        choices = " or ".join(f"tk.{solver.__name__}()" for solver in self.solvers)
        raise ValueError(f"{type(self).__name__} takes solver={choices}, not {self.solver!r}.")

    def _start(
        self, init: Any, graph: KnowledgeGraph, rank: int, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """The factors that `init` gives, in the layout of `factors_`: none, if it is "random"."""
        if isinstance(init, str):
            return []
        shapes = self.factor_shapes(*graph.shape[1:], rank)
        if not isinstance(init, Model):
            return starts.given_factors(init, shapes, least=1 if "cores" in shapes else len(shapes))
        init._require_fit()
        factors = init._checked_factors()
        if type(init) is not type(self) or factors[0].shape[1] != rank:
            raise ValueError(f"init must be a {type(self).__name__} of rank {rank}, not {init!r}.")
        if (find(init.entities_, graph.entities) < 0).all():
            raise ValueError("The model given as init knows none of this graph's entities.")
        entities, relations = (init.entities_, graph.entities), (init.relations_, graph.relations)
        return [
            starts.carried_over(rng, factor, *(entities if name in _ENTITY_FACTORS else relations))
            for name, factor in zip(shapes, factors)
        ]

    def _arrange(self, factors: Sequence[Array], m: int) -> Sequence[Array]:
        """A solver's factors, in the layout of `factors_`."""
        return factors

    def _relative_error(
        self, engine: Engine, cells: Cells, factors: Sequence[np.ndarray], reported: float
    ) -> float:
        return reported

    @abstractmethod
    def _memory(self, graph: KnowledgeGraph, rank: int, itemsize: int, copies: int) -> int:
        """About how many bytes a fit needs, if it holds this many copies of the factors."""

    @abstractmethod
    def _sweeps(
        self,
        engine: Engine,
        cells: Cells,
        solver: Solver,
        scale: float,
        start: list[np.ndarray],
        rng: np.random.Generator,
    ) -> Iterator[Sweep]: ...

    @abstractmethod
    def _family(self, engine: Engine, factors: Sequence[Array]) -> Family: ...


_ENTITY_FACTORS = ("entities", "heads", "tails")


def _precision(dtype: Any) -> np.dtype:
    for choice in map(np.dtype, (np.float32, np.float64)):
        if dtype is not None and choice == dtype:
            return choice
    raise ValueError(f'dtype must be "float32" or "float64", not {dtype!r}.')
