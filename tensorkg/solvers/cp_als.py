"""CP by alternating least squares."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tensorkg.engines.base import Array, Engine, Tensor
from tensorkg.engines.cells import AnyCells
from tensorkg.graph.coords import HEAD, OTHER_AXES, TAIL
from tensorkg.solvers.acceleration import Pace, best_overshoot
from tensorkg.solvers.algebra import column_costs, gram, least_squares, scale_columns, stretch
from tensorkg.solvers.cp_starts import merging, mixed, spread
from tensorkg.solvers.imputing import Imputer
from tensorkg.solvers.sweeps import Options, Sweep, closed_world_sweep, warmed_up

_MERGING_SWEEPS, _SPREADING_SWEEPS = 3, 4
_WORTH_BALANCING = 0.05  # of what the last sweep gained


def cp_als(
    engine: Engine,
    cells: AnyCells,
    start: Sequence[Array],
    rank: int,
    options: Options,
    fresh: bool,
    carried: Sequence[Any] = (),
) -> Iterator[Sweep]:
    """Minimize ½‖X − ⟦H, T, V⟧‖² + ½ Σ reg · ‖factor‖², one factor at a time, in that order.

    A `fresh` start has not been fitted to anything, and may have more columns than the rank.
    A sweep costs O(triples · rank + (n + m) · rank²).
    """
    tensor = engine.tensor(cells, start[HEAD].shape[1])
    grams, guesses, pacing, gains = carried or ([gram(engine, x) for x in start], [], (), ())
    fit = _Fit(engine, tensor, Imputer(engine, tensor, cells.unknown), list(start), grams)
    if carried:
        fit.imputer.impute(guesses)
    elif fresh:
        unpenalized = fit.sweeps(options.for_warm_up())
        fit.open(unpenalized, rank)
        if any(options.reg):
            warmed_up(unpenalized, rank, max(options.reg))
        fit.balance(options.reg, worth=0)
    else:
        fit.imputer.impute(fit.imputer.guess(partial(engine.score_products, start)))
    return fit.sweeps(options, pacing, gains)


@dataclass(frozen=True)
class _Fit:
    """The factors and their Gram matrices, which every method updates in place."""

    engine: Engine
    tensor: Tensor
    imputer: Imputer
    factors: list[Array]
    grams: list[Array]

    def sweeps(
        self, options: Options, pacing: Sequence[float] = (), gains: Sequence[float] = ()
    ) -> Iterator[Sweep]:
        """`gains` are those of the last two sweeps."""
        engine, tl, factors, grams = self.engine, self.engine.backend, self.factors, self.grams
        reg, nonnegative, accelerate = options
        pace, overshoot = Pace(best_overshoot, *pacing), 0.0
        while True:
            if accelerate and gains:
                pace.observe(gain := gains[-1] - gains[0])
                overshoot = pace.value
                if all(reg):
                    self.balance(reg, worth=_WORTH_BALANCING * abs(gain))
            for axis, (i, j) in enumerate(OTHER_AXES):
                rule = least_squares(engine, grams[i] * grams[j], reg[axis], nonnegative)
                rule = rule._replace(overshoot=overshoot)
                factors[axis], grams[axis], inner = self.tensor.solve(axis, factors, rule)
            model = tl.sum(grams[0] * grams[1] * grams[2])
            penalty = float(sum(weight * tl.trace(g) for weight, g in zip(reg, grams)))
            measured = self.imputer.measure(inner, model, partial(engine.score_products, factors))
            self.imputer.impute(measured.guesses)
            sweep = closed_world_sweep(factors, penalty, measured.known)
            gains = [*gains[-1:], sweep.gain]
            yield sweep._replace(carried=[grams, measured.guesses, pace.state, gains])

    def open(self, sweeps: Iterator[Sweep], rank: int) -> None:
        """A few sweeps that give each component a part of the tensor of its own."""
        engine, factors, grams = self.engine, self.factors, self.grams
        spare = factors[HEAD].shape[1] - rank
        count = _MERGING_SWEEPS if spare else _SPREADING_SWEEPS
        for left, _ in zip(reversed(range(count)), sweeps):
            if spare:
                mixes, merged = merging(engine, grams, rank + spare * left // count)
                factors[:] = [mixed(engine, *each) for each in zip(factors, mixes)]
                grams[:] = [*map(engine.exactly, merged)]
            else:
                grams[TAIL] = spread(engine, factors[TAIL], grams[TAIL])

    def balance(self, reg: Sequence[float], worth: float) -> None:
        """Share each component's penalty among its three columns, if that saves enough.

        No score changes. The steps of ALS would get there too, but very slowly.
        """
        tl, grams = self.engine.backend, self.grams
        costs = column_costs([tl.diag(g) for g in grams], reg)
        mean = (costs[0] * costs[1] * costs[2]) ** (1 / 3)
        if float(tl.sum(sum(costs) - 3 * mean)) / 2 > worth:
            for axis, cost in enumerate(costs):
                scales = stretch(mean, cost)
                scale_columns(self.engine, self.factors[axis], scales)
                grams[axis] = grams[axis] * scales * scales[:, None]
