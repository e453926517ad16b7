"""What every model does: fit a graph, score and complete triples, and save itself."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from tensorkg import archives
from tensorkg.checks import Seed, require_finite_model
from tensorkg.engines.base import Array, StepSize
from tensorkg.files import FilePath
from tensorkg.graph.coords import loop_counts
from tensorkg.graph.entity_info import EntityInfo, of_type
from tensorkg.graph.labels import find
from tensorkg.graph.rules import Rule, as_rules
from tensorkg.models import inputs, storage
from tensorkg.models.checkpoints import Checkpoint, Keeper
from tensorkg.models.completion import complete, read_question
from tensorkg.models.fitted import Fitted
from tensorkg.models.folding import Folding
from tensorkg.models.posing import pose
from tensorkg.models.progress import progress_bar
from tensorkg.models.questions import HeldOut
from tensorkg.models.summary import summary
from tensorkg.models.training import Course, Problem, history_frame, train
from tensorkg.models.trials import best_solver
from tensorkg.models.tying import followers_filled
from tensorkg.parts import total
from tensorkg.scoring.families import Family
from tensorkg.solvers.profile import Profile
from tensorkg.solvers.settings import Search, Solver
from tensorkg.solvers.sweeps import Sweep
from tensorkg.views import summary_html

_FLAT_LOGIT = 1e-4


class Model(Fitted):
    """A factorization of a knowledge graph, and a scikit-learn estimator.

    Args:
        rank: The number of components.
        solver: How to fit. By default the model's own default solver.
        rules: Rules such as `Inverse(a, b)`, which every score then obeys. Not for `ALS`.
        dtype: "float32" or "float64".
        device: "cpu", "cuda", "cuda:1" and so on, or "torch" for torch on the CPU. By default
            the CPU, unless tensorly's backend is "pytorch" and there is a GPU.
        n_jobs: Threads to use. By default every usable core. The result is the same for any.
        random_state: A seed. One seed gives one result, bit for bit on the CPU engine.
        verbose: Whether to show a progress bar. By default, only on a long fit.

    Attributes:
        entities_: The entities' labels, as a pandas Index.
        relations_: The relations' labels.
        factors_: A named tuple of arrays, whose rows follow `entities_` and `relations_`.
        history_: A row per sweep: its `objective`, its `seconds` and, with `valid`, `valid_mrr`
            or `valid_mse`.
        solver_: The solver, with the settings that were really used.
        rules_: The rules that the scores obey.
        stop_reason_: "converged", "max_iter" or "early_stopping". A checkpoint's is "unfinished".
        relative_error_: ‖X − model‖ / ‖X‖ over the known cells after `ALS`, and otherwise None.
        mean_value_: The mean of the training values: the constant guess that scores should beat.
        calibration_: After `tk.calibrate`, what its probabilities assume. Otherwise None.
    """

    solvers: ClassVar[tuple[type[Solver], ...]]
    """The solvers that can fit this model, the default first."""
    powers: ClassVar[Mapping[str, float]]
    """The factors that `ALS` penalizes, each with its power of the values' scale."""
    bytes_per_triple: ClassVar[int] = 300
    """About what a fit holds for each, besides rows of the rank's length."""
    takes_attributes: ClassVar[bool] = False
    paired: ClassVar[bool] = False
    """Whether its factors come in pairs, as real and imaginary parts."""

    def __init__(
        self,
        rank: int = 200,
        solver: Solver | None = None,
        *,
        rules: Any = (),
        dtype: Any = "float32",
        device: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool | None = None,
    ) -> None:
        self.rank = rank
        self.solver = solver
        self.rules = rules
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

    def fit(
        self,
        X: Any,
        valid: Any = None,
        *,
        sample_weight: Any = None,
        attributes: Any = None,
        checkpoint: FilePath | Checkpoint | None = None,
        resume: bool | None = None,
        client: Any = None,
    ) -> Self:
        """Fit a graph, rows of triples, or a list of SciPy slices.

        Args:
            valid: Held-out triples. The fit then stops once their MRR no longer rises, and
                keeps the best sweep. A fit that can predict their values watches their MSE.
            sample_weight: How far to trust each row of X, for `WeightedALS` and `SGD`.
            attributes: For `RESCAL`, a DataFrame indexed by entity, or a SciPy or NumPy matrix
                whose rows follow the graph's entities. By default, the graph's own.
            checkpoint: A file that keeps the progress: every minute, on Ctrl-C or SIGTERM, and
                at the end. `tk.Checkpoint` sets other times.
            resume: Whether to go on from that file, if it exists, to the very factors of an
                undisturbed fit. If it holds an unfinished fit, this must be given.
            client: A `dask.distributed.Client`, whose workers then share the triples. X may also
                be the path of Parquet files, for them to read. The model then holds no facts.
        """
        problem = pose(self, X, valid, sample_weight, attributes, client)
        with Keeper(self, problem, checkpoint, resume) as keeper, problem.engine:
            state = keeper.state
            state.solver = state.solver or self._tried_solver(problem, keeper)
            state.trials.clear()
            problem = replace(problem, solver=state.solver)
            if not state.course.stop_reason:
                self._train(problem, keeper)
            self._adopt(problem, state.course)
            keeper.pause(lambda: self)
        self._warn_if_flat(problem, self.factors_)
        return self

    def _train(self, problem: Problem, keeper: Keeper) -> None:
        state, course, name = keeper.state, keeper.state.course, self.title
        problem = problem.after(state.last)
        sweeps, scorer = range(problem.solver.max_iter), partial(self._scorer, problem)
        with progress_bar(
            sweeps, name, "sweep", self.verbose, problem.began, len(course.rows)
        ) as bar:
            for sweep in train(problem, self._sweeps(problem), scorer, course):
                state.last = sweep
                bar.update()
                if not course.stop_reason:
                    keeper.pause(lambda: copy(self)._adopt(problem, course))

    def _adopt(self, problem: Problem, course: Course) -> Self:
        """Become the model of the sweep that training has kept."""
        engine, graph, table, kept = problem.engine, problem.graph, problem.attributes, course.kept
        assert kept
        arranged = self._arrange(problem, kept.factors)
        factors = [engine.to_numpy(engine.array(factor)) for factor in arranged]
        attribute_rows = table and table.labelled(engine.to_numpy(kept.factors[-1]), problem.scale)
        error = kept.relative_error
        error = None if error is None else self._relative_error(problem, factors, error)

        self.factors_ = self.layout(
            *(f if problem.unit == 1 else f * problem.unit for f in factors)
        )
        self.entities_, self.relations_ = graph.entities, graph.relations
        self.history_, self.stop_reason_ = (
            history_frame(course.rows),
            course.stop_reason or "unfinished",
        )
        self.solver_, self.relative_error_ = problem.solver, error
        self.rules_ = as_rules(self.rules)
        self.options_ = self.checked_options()
        self.facts_ = graph.facts if problem.triples is graph else None
        self.fact_count_ = total(problem.triples, lambda part: int((part.values > 0).sum()))
        self.reflexive_ = total(problem.triples, lambda x: loop_counts(x.facts, x.shape[2])) > 0
        self.mean_value_ = problem.mean_value
        self.value_scale_ = problem.scale
        self.symmetric_ = np.zeros(graph.shape[2], bool)
        self.symmetric_[find(graph.relations, graph.symmetric)] = True
        self.attributes_, self.entity_info_ = attribute_rows, graph.entity_info
        self.calibration_ = self._index = None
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
        left out unless the relation has some, and so are entities of a type that it never has.

        Args:
            candidates: The only labels to consider as answers, whatever their type.
            include_known: Also list the facts that the model was fitted on.
            known: More facts to leave out: graphs, or rows of triples.
        """
        self._require_fitted()
        question = read_question(self, head, relation, tail, candidates, k)
        return complete(self, question, include_known, known)

    def entities_of(self, type: Any) -> pd.Index:
        """The entities of one type or of several, to give as `candidates`, `heads` or `tails`."""
        self._require_fitted()
        return self.entities_[of_type(self.entity_info_, type)]

    def with_entity_info(self, frame: Any, name: Any = None, type: Any = None) -> Self:
        """A copy with names and types, as if it had been fitted on `graph.with_entity_info`."""
        self._require_fitted()
        info = EntityInfo.of(frame, self.entities_, name, type)
        return self.altered(entity_info_=info.over(self.entity_info_))

    def entity_embeddings(self) -> pd.DataFrame:
        """A row per entity, indexed by label: its rows of all the entity factors, side by side."""
        factors = zip(self.checked_factors(), self.as_fitted().axes)
        blocks = [factor for factor, axes in factors if axes == "nr"]
        return pd.DataFrame(np.hstack(blocks), self.entities_.rename("entity"), copy=False)

    @abstractmethod
    def to_tensorly(self) -> Any:
        """The factors in tensorly's container, with the axes head, tail, relation.

        The models of `tk.neural` have no such form, and refuse.
        """

    def save(self, path: FilePath, facts: bool = True) -> None:
        """Write the model file, whole or not at all. Open it with `tk.load`.

        The file holds the training facts, which filtering needs, unless `facts` is False.
        """
        archives.write(path, *storage.contents(self, facts))

    def chosen_solver(self) -> Solver:
        """The solver that was given, or else the default one."""
        if self.solver is None or type(self.solver) in self.solvers:
            return self.solver or self.solvers[0]()
        choices = " or ".join(f"tk.{solver.__name__}()" for solver in self.solvers)
        raise ValueError(f"{type(self).__name__} takes solver={choices}, not {self.solver!r}.")

    def settled(self, settings: Solver, profile: Profile) -> tuple[Solver, Search]:
        """The solver with its defaults filled in, and what trial fits are then to refine."""
        solver = settings.resolve(profile)
        return solver, settings.search(solver, profile)

    def step_numbers(self, problem: Problem, step: StepSize) -> int:
        """About how many numbers a gradient step holds."""
        relation = sum(map(math.prod, self.factor_shapes(0, 1, problem.rank).values()))
        entity, m = self.entity_factors() * problem.rank, problem.graph.shape[2]
        return problem.engine.step_numbers(step, entity, (m, relation))

    def other_solvers(self, suits: Callable[[type[Solver]], bool]) -> str:
        """The advice that ends a message, when the chosen solver cannot do a job."""
        others = [f"tk.{solver.__name__}()" for solver in self.solvers if suits(solver)]
        return f"Use solver={' or '.join(others)}." if others else "Use another model."

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        return summary_html(self.title, summary(self))

    def obstacle(self, rule: Rule) -> str | None:
        """What keeps this model's scores from obeying the rule, if anything does."""
        return None

    def flip(self, factors: Sequence[Array]) -> Sequence[Array]:
        """From some relations' factors, those of relations with the head and tail swapped."""
        raise NotImplementedError(f"{type(self).__name__} cannot swap a head and a tail.")

    def _warn_if_flat(self, problem: Problem, factors: Sequence[np.ndarray]) -> None:
        split, solver = self.entity_factors(), problem.solver
        if solver.squares_errors:
            flat = not any(f.any() for f, axes in zip(factors, self.axes) if axes[0] == "m")
        else:  # gradient steps never quite reach 0
            sizes = [max(factor.max(), -factor.min()) / problem.unit for factor in factors]
            flat = max(sizes[:split]) ** 2 * max(sizes[split:]) < _FLAT_LOGIT
        if flat:
            cause = "Lower reg, or try another rank or start."
            if solver.nonnegative and inputs.value_range(problem.triples)[0] < 0:
                cause = "Non-negative factors cannot fit negative values."
            warnings.warn(f"Every score is 0, or nearly. {cause}", stacklevel=3)

    def _tried_solver(self, problem: Problem, keeper: Keeper) -> Solver:
        if not problem.search.is_needed:
            return problem.solver
        with progress_bar(None, "Choosing settings", "sweep", self.verbose, problem.began) as bar:

            def after_sweep() -> None:
                bar.update()
                keeper.pause()

            return best_solver(
                problem, self._sweeps, self._scorer, keeper.state.trials, after_sweep
            )

    def _scorer(self, problem: Problem, factors: Sequence[Array]) -> Family:
        engine = problem.engine
        return self._family(engine, [*map(engine.array, self._arrange(problem, factors))])

    def _arrange(self, problem: Problem, factors: Sequence[Array]) -> Sequence[Array]:
        """A solver's factors, in the layout of `factors_`."""
        split = self.entity_factors()
        relations = followers_filled(factors[split : len(self.axes)], problem.ties, self.flip)
        return [*factors[:split], *relations]

    def _relative_error(
        self, problem: Problem, factors: Sequence[np.ndarray], reported: float
    ) -> float:
        return reported

    @abstractmethod
    def working_numbers(self, problem: Problem, triples: int) -> int:
        """About how many numbers least squares on so many triples holds besides the factors."""

    @abstractmethod
    def fold(self, folding: Folding) -> None:
        """Fit the new rows of the entities' factors, in place. Users call `tk.fold_in`."""

    @abstractmethod
    def _sweeps(self, problem: Problem) -> Iterator[Sweep]: ...
