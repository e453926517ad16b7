"""Choose the settings that a user left out, by short fits that rank a held-out sample."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import count, islice, product
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from tensorkg.checks import require_finite_fit
from tensorkg.engines.base import Array
from tensorkg.engines.cells import AnyCells, Cells
from tensorkg.graph import splitting
from tensorkg.graph.coords import HEAD, RELATION, TAIL, only_links
from tensorkg.graph.labels import find
from tensorkg.models.questions import HeldOut, facts_beside
from tensorkg.models.training import Problem
from tensorkg.parts import each, mapped, total
from tensorkg.scoring.families import Family
from tensorkg.scoring.ranking import rank_answers
from tensorkg.solvers.settings import Solver
from tensorkg.solvers.sweeps import Sweep

Sweeps = Callable[[Problem], Iterator[Sweep]]
Scorer = Callable[[Problem, Sequence[Array]], Family]

_SHARE, _FEWEST_TRIPLES = 0.1, 50
# Ranking a triple costs a pass over the entities. This many per degree cost less than a sweep.
_TRIPLES_PER_DEGREE, _SAMPLE_SIZES = 75, (500, 2000)
_FEWEST_SWEEPS = 3  # an earlier peak is noise, or a start that has seen the sample
_AMPLE_SWEEPS = 12
_LEAST_GAIN = 0.002
_SHORT_FITS_BIAS = 0.01  # they have had no time to overfit, and so flatter a weak penalty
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

    def beats(self, other: "_Trial", least: float = _LEAST_GAIN) -> bool:
        """Whether its gain is worth having, and above its own standard error."""
        gains = self.credits - other.credits
        return bool(gains.mean() > max(least, gains.std() / len(gains) ** 0.5))


def best_solver(
    problem: Problem,
    sweeps: Sweeps,
    scorer: Scorer,
    journal: dict[str, Any],
    after_sweep: Callable[[], None],
) -> Solver:
    """The problem's solver, with the open settings moved for as long as that ranks better.

    A graph too small to measure this on keeps the settings that were worked out from it.
    `journal` keeps how far the search has come. Given one that is filled, it goes on from there.
    """
    # With a stream of their own, trials leave the real fit as `solver_` would repeat it.
    rng = np.random.default_rng(deepcopy(problem.rng).integers(2**63, size=2))
    solver, search, (cells, sample, facts) = problem.solver, problem.search, _hold_out(problem, rng)
    if sample.shape[1] < _FEWEST_TRIPLES:
        return solver
    seed = int(rng.integers(2**63))
    trials = _Trials(
        replace(problem, cells=cells, shelf={}),
        sample,
        facts,
        seed,
        sweeps,
        scorer,
        journal,
        after_sweep,
    )
    if search.trial_sweeps:
        return trials.by_fresh_fits(solver, search.trial_sweeps)
    is_small = _SHARE * problem.profile.triples < _sample_size(problem)
    best = trials.by_branching(solver, thorough=is_small)
    if not search.counts_sweeps:
        return best.solver
    # A sample that the graph's size has cut short cannot show the slow gains of later sweeps.
    # Those do harm only under too weak a penalty, which the trials have then ruled out.
    if len(search.settings) > 1 and is_small:
        return best.solver.changed(max_iter=_AMPLE_SWEEPS)
    return best.solver.changed(max_iter=trials.peak(best))


def _sample_size(problem: Problem) -> int:
    return int(np.clip(_TRIPLES_PER_DEGREE * problem.profile.degree, *_SAMPLE_SIZES))


def _hold_out(
    problem: Problem, rng: np.random.Generator
) -> tuple[AnyCells, np.ndarray, np.ndarray]:
    """The cells to fit, the sample to rank, and the facts to filter by."""
    graph, held, ties, profile = problem.graph, problem.held, problem.ties, problem.profile
    size, triples, implied = _sample_size(problem), profile.triples, profile.implied
    if isinstance(held, HeldOut) and held.triples.shape[1] >= _FEWEST_TRIPLES:
        sample = rng.permutation(held.triples, axis=1)[:, :size]
        return problem.cells, sample, np.hstack([problem.true_rivals, held.triples])
    both_ways = ties.parity > 0
    both_ways[find(graph.relations, graph.symmetric)] = True
    novel = profile.novelty > 0.5 and _SHARE * profile.novelty * triples > size
    alone = problem.search.new_links and novel
    marked = mapped(
        problem.cells, lambda x: (x, (x.values > 0) & (not alone or only_links(x.coords)))
    )
    share = min(_SHARE, size / max(total(marked, lambda part: part[1].sum()), 1))

    def split(part: tuple[Cells, np.ndarray]) -> tuple[Cells, np.ndarray]:
        (cells, eligible), relations = part, part[0].coords[RELATION]
        units = splitting.units(cells.coords, both_ways[relations], "triple")
        aside = (rng.random(units.max(initial=0) + 1) < share * (1 - implied))[units] & eligible
        # An implied fact scores the same as the stated one that it follows from.
        implying = ((ties.members > 1) | (ties.parity > 0))[relations] & (cells.values > 0)
        extra = round(implied * min(size, _SHARE * triples) * (len(aside) / triples))
        restated = rng.permutation(np.flatnonzero(implying & ~aside))[:extra]
        return cells.where(~aside), cells.coords.take(np.append(aside.nonzero(), restated), axis=1)

    halves = mapped(marked, split)
    sample = np.hstack([*each(halves, itemgetter(1))])
    return mapped(halves, itemgetter(0)), sample, facts_beside(problem.triples, sample, ties)


@dataclass(frozen=True)
class _Trials:
    problem: Problem
    sample: np.ndarray
    facts: np.ndarray
    seed: int
    sweeps: Sweeps
    scorer: Scorer
    journal: dict[str, Any]
    after_sweep: Callable[[], None]
    _numbers: Iterator[int] = field(default_factory=count)

    def by_fresh_fits(self, solver: Solver, sweeps: int) -> Solver:
        """Take the settings in turn, and try each one up, or else down."""
        best = self._trial(solver, sweeps)
        for name in self.problem.search.settings:
            first = best
            for factor in (_FACTOR, 1 / _FACTOR):
                least = _SHORT_FITS_BIAS if name == "reg" and factor < 1 else _LEAST_GAIN
                for _ in range(_MOST_MOVES):
                    moved = self._moved(best.solver, name, factor)
                    if moved is None or not (rival := self._trial(moved, sweeps)).beats(
                        best, least
                    ):
                        break
                    best = rival
                if best is not first:
                    break
        return best.solver

    def by_branching(self, solver: Solver, thorough: bool) -> _Trial:
        """Try the next sweep with each setting moved, and go on from the best.

        A sweep of least squares takes on most of a change at once. The settings pull against each
        other, so unless it is `thorough`, the others are tried only once the first has moved.
        """
        names, first = list(self.problem.search.settings), _FEWEST_SWEEPS - 1
        if "fork" in self.journal:
            turn, settings, (done, credits, factors), barred = self.journal["fork"]
            credits = self.problem.engine.to_numpy(credits)
            fork = _Trial(solver.changed(**settings), done, credits, factors)
        else:
            turn, barred = 0, []
            fork = _Trial(solver, first, np.zeros(0), self._last(solver, first).factors)
        while True:
            settings = {name: getattr(fork.solver, name) for name in names}
            self.journal["fork"] = [turn, settings, fork[1:], barred.copy()]
            if turn == 2 * _MOST_MOVES:
                return fork
            best = stay = self._next(fork, fork.solver)
            for name, factor in product(
                names if turn or thorough else names[:1], (_FACTOR, 1 / _FACTOR)
            ):
                moved = self._moved(fork.solver, name, factor)
                if moved is None or (name, factor) in barred:
                    continue
                if (rival := self._next(fork, moved)).beats(stay):
                    barred.append((name, 1 / factor))
                    best = max(best, rival, key=lambda trial: trial.mrr)
            fork, turn = best, 2 * _MOST_MOVES if best is stay else turn + 1

    def peak(self, best: _Trial) -> int:
        """The sweep that ranks best. After it, MRR can fall as the objective improves."""
        solver, most = best.solver, best.solver.max_iter
        start = best.sweeps, best.mrr, best.sweeps, Sweep(best.factors, 0.0, 0.0)
        peak, highest, done, last = self.journal.get("peak", start)
        for number, sweep in enumerate(self._run(solver, max(most - done, 0), last), done + 1):
            if (mrr := float(self._credits(sweep).mean())) > highest + _LEAST_GAIN / 4:
                peak, highest = number, mrr
            elif number - peak >= peak // 2:
                break
            self.journal["peak"] = peak, highest, number, sweep
        return int(min(peak, most))

    def _moved(self, solver: Solver, name: str, factor: float) -> Solver | None:
        moved, (least, most) = solver.scaled(name, factor), self.problem.search.settings[name]
        allowed = getattr(moved, name) <= most if factor > 1 else getattr(moved, name) >= least
        return moved if allowed else None

    def _trial(self, solver: Solver, sweeps: int) -> _Trial:
        outcomes = self.journal.setdefault("fresh", [])
        if (number := next(self._numbers)) == len(outcomes):
            outcomes.append(self._credits(self._last(solver, sweeps)))
        return _Trial(solver, sweeps, self.problem.engine.to_numpy(outcomes[number]))

    def _last(self, solver: Solver, sweeps: int) -> Sweep:
        return deque(self._run(solver, sweeps), maxlen=1)[0]

    def _next(self, earlier: _Trial, solver: Solver) -> _Trial:
        (sweep,) = self._run(solver, 1, Sweep([1 * factor for factor in earlier.factors], 0.0, 0.0))
        return _Trial(solver, earlier.sweeps + 1, self._credits(sweep), sweep.factors)

    def _run(self, solver: Solver, sweeps: int, last: Sweep | None = None) -> Iterator[Sweep]:
        rng = np.random.default_rng(self.seed)  # so that rivals differ in their settings alone
        solver = solver.changed(max_iter=sweeps)
        problem = replace(self.problem, solver=solver, rng=rng).after(last)
        for sweep in islice(self.sweeps(problem), sweeps):
            require_finite_fit(sweep.objective)
            yield sweep
            self.after_sweep()  # once the journal has it

    def _credits(self, sweep: Sweep) -> np.ndarray:
        family = self.scorer(self.problem, sweep.factors)
        ranks = [rank_answers(family, axis, self.sample, self.facts)[0] for axis in (HEAD, TAIL)]
        return np.mean(1 / np.array(ranks), axis=0)
