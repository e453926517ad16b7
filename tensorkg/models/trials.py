"""Choose the settings that a user left out, by short fits that rank a held-out sample."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from tensorkg.checks import require_finite_fit
from tensorkg.engines.base import Array
from tensorkg.graph import splitting
from tensorkg.graph.coords import HEAD, TAIL
from tensorkg.models.questions import HeldOut
from tensorkg.models.training import Problem
from tensorkg.scoring.families import Family
from tensorkg.solvers.settings import Search, Solver
from tensorkg.solvers.sweeps import Sweep

_SHARE, _FEWEST_TRIPLES = 0.1, 50
# Ranking a triple costs a pass over the entities. This many per degree cost less than a sweep.
_TRIPLES_PER_DEGREE, _SAMPLE_SIZES = 75, (500, 2000)
_FEWEST_SWEEPS = 3  # an earlier peak is noise, or a start that has seen the sample
_PATIENCE, _LEAST_GAIN = 2, 0.002
_STEP, _MOST_STEPS = 3.0, 3


class _Result(NamedTuple):
    """`credits` is each held-out triple's reciprocal rank, after `sweeps` sweeps."""

    solver: Solver
    credits: np.ndarray
    sweeps: int
    factors: Sequence[Array]

    def beats(self, other: "_Result") -> bool:
        """Whether its gain is worth having, and above its own standard error."""
        gains = self.credits - other.credits
        return bool(gains.mean() > max(_LEAST_GAIN, gains.std() / len(gains) ** 0.5))


class Trials:
    """Fits to most of a problem's cells. They draw from a stream of their own.

    So the real fit is the one that `solver_` and the same seed would repeat.
    """

    def __init__(
        self,
        problem: Problem,
        sweeps: Callable[[Problem], Iterator[Sweep]],
        scorer: Callable[[Problem, Sequence[Array]], Family],
        bar: tqdm,
    ) -> None:
        self._sweeps, self._scorer, self._bar = sweeps, scorer, bar
        graph, cells, rng = problem.graph, problem.cells, problem.rng.spawn(1)[0]
        trusted = replace(graph, coords=cells.coords, values=cells.values)
        units = splitting.units(trusted.coords, trusted.has_relation(graph.symmetric), "triple")
        size = np.clip(_TRIPLES_PER_DEGREE * problem.profile.degree, *_SAMPLE_SIZES)
        share = min(_SHARE, size / len(trusted))
        aside = (rng.random(units.max() + 1) < share)[units] & (trusted.values > 0)
        self._sample, self._seed = trusted.subset(aside), rng.integers(2**63)
        self._problem = replace(problem, cells=cells.where(~aside))

    def best_solver(self, search: Search) -> Solver:
        """Move each open setting by a factor at a time, for as long as that ranks better.

        A graph too small to measure this on keeps the settings that were worked out from it.
        """
        solver = self._problem.solver
        if len(self._sample) < _FEWEST_TRIPLES:
            return solver
        if search.trial_sweeps:
            best = self._fresh(solver, search.trial_sweeps)
        else:
            best = self._peak(solver)
        for name in search.settings:
            for step in (_STEP, 1 / _STEP):
                before = best
                for _ in range(_MOST_STEPS):
                    moved = best.solver.scaled(name, step)
                    if search.trial_sweeps:
                        rival = self._fresh(moved, search.trial_sweeps)
                    else:
                        rival = self._continued(moved, best)
                    if not rival.beats(best):
                        break
                    best = rival
                if best is not before:
                    break
        if search.counts_sweeps:
            best.solver.max_iter = min(max(best.sweeps, _FEWEST_SWEEPS), solver.max_iter)
        return best.solver

    def _fresh(self, solver: Solver, sweeps: int) -> _Result:
        *_, last = self._run(replace(solver, max_iter=sweeps))  # type: ignore[type-var]
        return _Result(solver, self._credits(last), sweeps, ())

    def _peak(self, solver: Solver) -> _Result:
        """The best sweep. MRR can fall from there on, while the objective still improves."""
        best = None
        for number, sweep in enumerate(self._run(solver), 1):
            if number < min(_FEWEST_SWEEPS, solver.max_iter):
                continue
            credits = self._credits(sweep)
            if best is None or credits.mean() > best.credits.mean():
                best = _Result(solver, credits, number, [1 * f for f in sweep.factors])
            elif number - best.sweeps >= _PATIENCE:
                break
        assert best is not None
        return best

    def _continued(self, solver: Solver, earlier: _Result) -> _Result:
        """One more sweep, with other settings. Least squares takes on most of a change at once."""
        sweep = next(self._run(solver, [1 * factor for factor in earlier.factors]))
        return _Result(solver, self._credits(sweep), earlier.sweeps + 1, sweep.factors)

    def _run(self, solver: Solver, resumed: Sequence[Array] = ()) -> Iterator[Sweep]:
        rng = np.random.default_rng(self._seed)  # rivals differ in their settings alone
        problem = replace(self._problem, solver=solver, rng=rng, resumed=resumed)
        for sweep in islice(self._sweeps(problem), solver.max_iter):
            require_finite_fit(sweep.objective)
            self._bar.update()
            yield sweep

    def _credits(self, sweep: Sweep) -> np.ndarray:
        graph = self._problem.graph
        held = HeldOut(self._sample, graph.entities, graph.relations, "the trials' sample")
        ranks = held.ranks(self._scorer(self._problem, sweep.factors), graph.facts, (HEAD, TAIL))
        return np.mean(1 / ranks[0], axis=0)
