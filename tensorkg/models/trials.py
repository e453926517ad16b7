"""Choose the settings that a user left out, by short fits that rank a held-out sample."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from tensorkg.checks import require_finite_fit
from tensorkg.engines.base import Array
from tensorkg.graph import splitting
from tensorkg.graph.coords import HEAD, TAIL, only_links
from tensorkg.models.questions import HeldOut
from tensorkg.models.training import Problem
from tensorkg.scoring.families import Family
from tensorkg.scoring.ranking import rank_answers
from tensorkg.solvers.settings import Search, Solver
from tensorkg.solvers.sweeps import Sweep

_SHARE, _FEWEST_TRIPLES = 0.1, 50
# Ranking a triple costs a pass over the entities. This many per degree cost less than a sweep.
_TRIPLES_PER_DEGREE, _SAMPLE_SIZES = 75, (500, 2000)
_FEWEST_SWEEPS = 3  # an earlier peak is noise, or a start that has seen the sample
_LEAST_GAIN = 0.002
_FACTOR, _MOST_MOVES = 3.0, 4


class _Trial(NamedTuple):
    """`credits` is each held-out triple's mean reciprocal rank, after `sweeps` sweeps."""

    solver: Solver
    sweeps: int
    credits: np.ndarray
    factors: Sequence[Array] = ()

    @property
    def mrr(self) -> float:
        return float(self.credits.mean())

    def beats(self, other: "_Trial") -> bool:
        """Whether its gain is worth having, and above its own standard error."""
        gains = self.credits - other.credits
        return bool(gains.mean() > max(_LEAST_GAIN, gains.std() / len(gains) ** 0.5))


class Trials:
    """Fits that are judged on a sample of `valid`, or else of the facts, which they then lack.

    They draw from a stream of their own, so `solver_` and the same seed repeat the real fit.
    """

    def __init__(
        self,
        problem: Problem,
        search: Search,
        sweeps: Callable[[Problem], Iterator[Sweep]],
        scorer: Callable[[Problem, Sequence[Array]], Family],
        bar: tqdm,
    ) -> None:
        self._problem, self._sweeps, self._scorer, self._bar = problem, sweeps, scorer, bar
        graph, cells, held, rng = (
            problem.graph,
            problem.cells,
            problem.held,
            problem.rng.spawn(1)[0],
        )
        size = np.clip(_TRIPLES_PER_DEGREE * problem.profile.degree, *_SAMPLE_SIZES)
        self._search, self._seed, self._facts = search, rng.integers(2**63), graph.facts
        if isinstance(held, HeldOut) and held.triples.shape[1] >= _FEWEST_TRIPLES:
            self._sample = rng.permutation(held.triples, axis=1)[:, : int(size)]
            self._facts = np.hstack([graph.facts, held.triples])
            return
        trusted = replace(graph, coords=cells.coords, values=cells.values)
        units = splitting.units(cells.coords, trusted.has_relation(graph.symmetric), "triple")
        eligible = cells.values > 0
        if search.new_links and problem.profile.novelty > 0.5:
            eligible &= only_links(cells.coords)
        share = min(_SHARE, size / max(eligible.sum(), 1))
        aside = (rng.random(units.max() + 1) < share)[units] & eligible
        self._sample = cells.coords.compress(aside, axis=1)
        self._problem = replace(problem, cells=cells.where(~aside))

    def best_solver(self) -> Solver:
        """The problem's solver, with the open settings moved for as long as that ranks better.

        A graph too small to measure this on keeps the settings that were worked out from it.
        """
        solver, search = self._problem.solver, self._search
        if self._sample.shape[1] < _FEWEST_TRIPLES:
            return solver
        if search.trial_sweeps:
            return self._by_fresh_fits(solver, search.settings, search.trial_sweeps)
        best = self._by_branching(solver, search.settings)
        if search.counts_sweeps:
            best.solver.max_iter = self._peak(best)
        return best.solver

    def _by_fresh_fits(self, solver: Solver, names: Sequence[str], sweeps: int) -> Solver:
        """Take the settings in turn, and try each one up, or else down."""
        best = self._trial(solver, sweeps)
        for name in names:
            first = best
            for factor in (_FACTOR, 1 / _FACTOR):
                for _ in range(_MOST_MOVES):
                    rival = self._trial(best.solver.scaled(name, factor), sweeps)
                    if not rival.beats(best):
                        break
                    best = rival
                if best is not first:
                    break
        return best.solver

    def _by_branching(self, solver: Solver, names: Sequence[str]) -> _Trial:
        """Try the next sweep with each setting moved, and go on from the best.

        A sweep of least squares takes on most of a change at once. The settings pull against each
        other, so if the first is right as it is, the others are taken to be.
        """
        *_, start = self._run(solver, _FEWEST_SWEEPS - 1)
        fork = _Trial(solver, _FEWEST_SWEEPS - 1, np.zeros(0), start.factors)
        barred: set[tuple[str, float]] = set()
        for turn in range(2 * _MOST_MOVES):
            best = stay = self._next(fork, fork.solver)
            for name, factor in product(names if turn else names[:1], (_FACTOR, 1 / _FACTOR)):
                if (name, factor) not in barred:
                    rival = self._next(fork, fork.solver.scaled(name, factor))
                    if rival.beats(stay):
                        barred.add((name, 1 / factor))
                        best = max(best, rival, key=lambda trial: trial.mrr)
            fork = best
            if best is stay:
                break
        return fork

    def _peak(self, best: _Trial) -> int:
        """The sweep that ranks best. After it, MRR can fall as the objective improves."""
        most = best.solver.max_iter
        sweeps = self._run(best.solver, max(most - best.sweeps, 0), best.factors)
        for number, sweep in enumerate(sweeps, best.sweeps + 1):
            credits = self._credits(sweep)
            if credits.mean() > best.mrr + _LEAST_GAIN / 4:
                best = _Trial(best.solver, number, credits)
            elif number - best.sweeps >= best.sweeps // 2:
                break
        return int(min(best.sweeps, most))

    def _trial(self, solver: Solver, sweeps: int) -> _Trial:
        *_, last = self._run(solver, sweeps)
        return _Trial(solver, sweeps, self._credits(last))

    def _next(self, earlier: _Trial, solver: Solver) -> _Trial:
        (sweep,) = self._run(solver, 1, [1 * factor for factor in earlier.factors])
        return _Trial(solver, earlier.sweeps + 1, self._credits(sweep), sweep.factors)

    def _run(self, solver: Solver, sweeps: int, resumed: Sequence[Array] = ()) -> Iterator[Sweep]:
        rng = np.random.default_rng(self._seed)  # so that rivals differ in their settings alone
        solver = solver.changed(max_iter=sweeps)
        problem = replace(self._problem, solver=solver, rng=rng, resumed=resumed)
        for sweep in islice(self._sweeps(problem), sweeps):
            require_finite_fit(sweep.objective)
            self._bar.update()
            yield sweep

    def _credits(self, sweep: Sweep) -> np.ndarray:
        family = self._scorer(self._problem, sweep.factors)
        ranks = [rank_answers(family, axis, self._sample, self._facts)[0] for axis in (HEAD, TAIL)]
        return np.mean(1 / np.array(ranks), axis=0)
