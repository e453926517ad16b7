"""What the neural models share. Each adds only its parameters and its score."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from tensorkg.checks import Seed
from tensorkg.engines.base import Array, Engine, StepSize
from tensorkg.engines.cells import Cells
from tensorkg.engines.cpu.engine import CpuEngine
from tensorkg.engines.pytorch.device import Device
from tensorkg.graph.rules import Rule
from tensorkg.models.base import Model
from tensorkg.models.folding import Folding
from tensorkg.models.training import Problem
from tensorkg.neural import starts
from tensorkg.neural.defaults import Habits, with_defaults
from tensorkg.neural.family import NeuralFamily
from tensorkg.neural.host import HostEngine
from tensorkg.neural.learner import NeuralLearner
from tensorkg.neural.metrics import Metric
from tensorkg.neural.parameters import PER_ENTITY, PER_RELATION, SHARED, Parameter, View, layout
from tensorkg.solvers.fold_in import fold_by_gradients
from tensorkg.solvers.profile import Profile
from tensorkg.solvers.settings import SGD, Search, Solver
from tensorkg.solvers.sgd import Recipe, sgd
from tensorkg.solvers.sweeps import Sweep
from tensorkg.workers import Workers

_STEP_COPIES = 4  # of a batch's widest array, for the passes there and back


@dataclass(repr=False, eq=False)
class NeuralModel(Model):
    """A model whose score is `metric`, between a `query` and an `answer`.

    The query is made of the relation and one end of a triple, and the answer of its other end.
    So ranking and training make each once, however many they are compared with.
    """

    rank: int = 100
    solver: Solver | None = None
    _: KW_ONLY
    rules: Any = ()
    dtype: Any = "float32"
    device: Any = None
    n_jobs: int | None = None
    random_state: Seed = None
    verbose: bool | None = None

    solvers: ClassVar = (SGD,)
    powers: ClassVar = {"parameters": 0}
    bilinear: ClassVar = False
    run: ClassVar[int] = 1
    """Above 1, so many triples of a relation are scored together, and share its work."""
    level: ClassVar[float] = 0.0
    """What the logistic loss adds to a score."""

    @property
    @abstractmethod
    def habits(self) -> Habits: ...

    @abstractmethod
    def parameters(self, rank: int) -> dict[str, Parameter]:
        """First come those of entities, led by `entities`, and then those of relations."""

    @abstractmethod
    def query(self, p: View, given: Tensor, end: int) -> Tensor:
        """For this end, from the rows of the entities at the other."""

    def answer(self, p: View, rows: Tensor, end: int) -> Tensor:
        """It may use the relation's parameters only if the model takes runs."""
        return rows

    @abstractmethod
    def metric(self, p: View) -> Metric: ...

    def is_fused(self, device: Device) -> bool:
        """Whether training scores whole triples by `fused`, with no query or answer."""
        return False

    def fused(self, p: View, heads: Tensor, tails: Tensor) -> Tensor:
        """For rows that broadcast to the shape of own answers."""
        raise NotImplementedError

    def width(self, rank: int) -> int:
        """Of the widest array that scoring a triple makes."""
        return rank

    def entity_rows(self, rows: Mapping[str, Tensor]) -> Tensor:
        """Some entities' parameters, as one vector each."""
        return rows["entities"]

    def value(self, p: View, queries: Tensor, answers: Tensor) -> Tensor:
        """Each triple's predicted value, from its query for the tail."""
        return self.metric(p).paired(queries, answers)

    def more_loss(
        self, p: View, queries: Tensor, answers: Tensor, end: int, values: Array, trust: Array
    ) -> Tensor | None:
        """What some facts add to the objective. Each one's first answer is the true one.

        `trust` is their weight in the solver's loss, without the part that their values have in it.
        """
        return None

    def start(self, problem: Problem) -> tuple[dict[str, np.ndarray], bool]:
        """The parameters to start from, and whether they have yet to learn anything."""
        start = starts.drawn(self, problem)
        if problem.solver.start_method:
            return start, True
        return start | starts.given(self, problem, start), False

    @property
    def layout(self) -> Any:
        return layout(tuple(self.parameters(1)))

    @property
    def axes(self) -> tuple[str, ...]:  # type: ignore[override]
        """Each one's owner, and "r" if it is an embedding."""
        return tuple(each.owner + "r" * each.penalized for each in self.parameters(1).values())

    @property
    def logit(self) -> float:
        return 1.0

    def factor_shapes(self, n: int, m: int, rank: int) -> dict[str, tuple[int, ...]]:
        rows = {PER_ENTITY: (n,), PER_RELATION: (m,), SHARED: ()}
        return {name: rows[x.owner] + x.shape for name, x in self.parameters(rank).items()}

    def engine(self, dtype: np.dtype, workers: Workers | None = None) -> Engine:
        usual = super().engine(dtype, workers)
        return HostEngine(dtype, self.n_jobs) if isinstance(usual, CpuEngine) else usual

    def settled(self, settings: Solver, profile: Profile) -> tuple[Solver, Search]:
        assert isinstance(settings, SGD)
        if settings.relation_weight:
            raise ValueError(f"{self.title} takes no relation_weight.")
        return with_defaults(settings, self.habits, profile).resolve(profile), Search()

    def step_numbers(self, problem: Problem, step: StepSize) -> int:
        runs = step.triples // self.run + 1  # each has its relation's rows
        owned = sum(map(math.prod, self.factor_shapes(0, runs, problem.rank).values()))
        rows = 2 * step.triples * (3 + step.corruptions) + step.entities * (
            runs if self.run > 1 else 2
        )
        scores = 2 * step.triples * step.entities
        return _STEP_COPIES * (rows * self.width(problem.rank) + scores + owned)

    def working_numbers(self, problem: Problem, triples: int) -> int:
        return 0

    def obstacle(self, rule: Rule) -> str:
        return f"{self.title}, which ties no parameters. SimplE and ComplEx do"

    def to_tensorly(self) -> Any:
        raise ValueError(f"{self.title} is no tensor factorization. See its factors_.")

    def fold(self, folding: Folding) -> None:
        engine, new, factors, profile, rng = folding
        for factor in factors[: self.entity_factors()]:
            old = engine.to_numpy(factor[: new.first])
            draws = rng.normal(old.mean(0), old.std(0) / 10, factor[new.first :].shape)
            factor[new.first :] = engine.array(draws)
        learn = partial(NeuralLearner, self, engine, factors, rng, profile.scale)
        recipe = self._recipe(self.solver_, new.links.shape[2], len(new.sample.values))
        fold_by_gradients(engine, new, factors, learn, recipe, rng)

    def _recipe(self, solver: Solver, relations: int, facts: int) -> Recipe:
        assert isinstance(solver, SGD)
        recipe = solver.recipe()
        run = max(min(self.run, facts // relations, recipe.batch_size // 4), 1)
        return recipe._replace(bilinear=False, one_end=True, run=run)

    def _sweeps(self, problem: Problem) -> Iterator[Sweep]:
        engine, cells, rng = problem.engine, problem.cells, problem.rng
        assert isinstance(cells, Cells)
        start, fresh = ({}, False) if problem.resumed else self.start(problem)
        tables = [1 * engine.array(factor) for factor in problem.resumed or start.values()]
        learn = partial(NeuralLearner, self, engine, tables, rng, problem.scale)
        recipe = self._recipe(problem.solver, cells.shape[2], problem.profile.facts)
        yield from sgd(engine, cells, tables, learn, recipe, rng, fresh, carried=problem.carried)

    def _family(self, engine: Engine, factors: Sequence[Array]) -> NeuralFamily:
        return NeuralFamily(self, engine, factors)

    def _warn_if_flat(self, problem: Problem, factors: Sequence[np.ndarray]) -> None:
        pass
