"""Any model by stochastic gradient descent, with Adagrad.

Each fact (h, r, t), with score s, adds one of these losses to the objective:

    logistic   log(1 + e^−s) + Σ_corrupted log(1 + e^z)
    margin     Σ_corrupted max(0, 1 − s + z)
    softmax    − w log p(t | h, r) − (1 − w) log p(h | r, t) − relation_weight · log p(r | h, t)

A corrupted triple, with score z, has another head or tail, drawn evenly. Each p is a softmax of
scores, whose sum is estimated from rivals that the whole batch shares. A relation's rivals are
also tried with the head and tail swapped. w and 1 − w are in proportion to each query's number of
answers, to the power −balance.

The fact and each corrupted triple also add reg · Σ|x|^power over their three rows. So a step
changes only the rows that its batch uses.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from tensorkg.engines.base import Array, Corrupted, Engine, Learner, Objective, Shared
from tensorkg.engines.cells import Cells
from tensorkg.graph.coords import HEAD, RELATION, TAIL, group, stable_order
from tensorkg.scoring.sampling import sampler
from tensorkg.solvers.sweeps import Sweep

Rivals = Callable[[np.ndarray], Corrupted | tuple[Shared, Shared]]

_RESCALING = 2 ** (1 / 3)  # of every factor, which doubles the scores
_MOST_RESCALINGS = 12
_RUNAWAY = 1e6  # a loss per score that shows divergence, though Adagrad keeps the factors finite


class Recipe(NamedTuple):
    """The settings of `SGD`, in the solvers' units. `rates` are for entities and relations.

    Attributes:
        bilinear: Whether scores grow with the tables, so that a row of zeros scores 0.
        one_end: Whether a batch's corruptions are all of heads or all of tails.
        run: How many facts of one relation a batch takes at a time.
    """

    loss: str
    negatives: int
    rates: tuple[float, float]
    batch_size: int
    reg: float
    power: int
    decay_epochs: int | None
    balance: float
    relation_weight: float
    bilinear: bool = True
    one_end: bool = False
    run: int = 1


def sgd(
    engine: Engine,
    cells: Cells,
    tables: Sequence[Array],
    learn: Callable[[Objective], Learner],
    recipe: Recipe,
    rng: np.random.Generator,
    fresh: bool,
    frozen: tuple[int, int] = (0, 0),
    carried: Sequence[Any] = (),
) -> Iterator[Sweep]:
    """An epoch per sweep. The facts are the cells above 0, each weighted by weight · value."""
    facts = np.flatnonzero(cells.values > 0)
    cells = cells.where(facts[stable_order(cells.coords[RELATION][facts])])
    weights = _query_weights(cells, recipe)
    penalty = recipe.reg, recipe.power
    learner = learn(
        Objective(recipe.loss, cells.coords, weights, *penalty, cells.unknown, frozen, cells.values)
    )
    rivals = (_shared if recipe.loss == "softmax" else _corrupted)(cells, recipe, rng)
    steps = -(-len(facts) // recipe.batch_size)

    def batches() -> Iterator[np.ndarray]:
        return map(np.sort, np.array_split(_shuffled(cells, recipe.run, rng), steps))

    done, *squares = carried or [0]
    for own, saved in zip(learner.squares, squares):
        own[:] = engine.array(saved)
    if not (fresh or carried):
        if recipe.bilinear:
            _rescale(learner, tables, next(batches()), rivals)
        # Adagrad's first step on an entry is a whole learning rate, which would undo the start.
        for batch in batches():
            learner.step(batch, rivals(batch), (0.0, 0.0))
    runaway = _RUNAWAY * weights.sum() * (1 + recipe.negatives)
    for epoch in count(done):
        total = 0.0
        for step, batch in enumerate(batches(), epoch * steps):
            left = 1 - step / (recipe.decay_epochs * steps) if recipe.decay_epochs else 1.0
            total += learner.step(batch, rivals(batch), [left * rate for rate in recipe.rates])
        total = float(total)
        total = total if total < runaway else np.inf
        yield Sweep(tables, total, baseline=np.inf, carried=[epoch + 1, *learner.squares])


def _shuffled(cells: Cells, run: int, rng: np.random.Generator) -> np.ndarray:
    relations = cells.coords[RELATION]
    order = rng.permutation(len(relations))
    if run == 1:
        return order
    order = order[stable_order(relations[order])]
    runs = run_numbers(relations, run)[0]
    return order[stable_order(rng.permutation(runs[-1] + 1)[runs])]


def run_numbers(relations: np.ndarray, run: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut sorted relations into runs of one, no longer than this. Give each one's run and place.

    >>> run_numbers(np.array([4, 4, 4, 7]), 2)
    (array([0, 0, 1, 2]), array([0, 1, 0, 0]))
    """
    places = (np.arange(len(relations)) - relations.searchsorted(relations)) % run
    return np.cumsum(places == 0) - 1, places


def _query_weights(cells: Cells, recipe: Recipe) -> np.ndarray:
    heads, tails, relations = cells.coords
    share = np.full(len(heads), 0.5)
    if recipe.balance:
        queries = (group([given, relations])[0] for given in (tails, heads))
        for_head, for_tail = (np.log(np.bincount(query)[query]) for query in queries)
        share += np.tanh(recipe.balance * (for_head - for_tail) / 2) / 2
    shares = [1 - share, share, np.full(len(heads), recipe.relation_weight)]
    return np.array(shares) * cells.weights * cells.values


def _corrupted(cells: Cells, recipe: Recipe, rng: np.random.Generator) -> Rivals:
    n = cells.shape[0]

    def draw(batch: np.ndarray) -> Corrupted:
        draws = rng.integers(
            2 * max(n - 1, 1), size=(len(batch), recipe.negatives), dtype=np.uint32
        )
        axes, others = (draws & 1).view(np.int32), (draws >> 1).view(np.int32)
        if recipe.one_end:
            axes[:] = axes[0, 0]
        heads, tails = cells.coords[HEAD][batch, None], cells.coords[TAIL][batch, None]
        others += others >= heads + axes * (tails - heads) + (n == 1)  # skips the true entity
        return Corrupted(others, axes)

    return draw


def _shared(cells: Cells, recipe: Recipe, rng: np.random.Generator) -> Rivals:
    # An entity in no fact must learn to score low, unless a row of zeros does that.
    everyone = np.arange(0 if recipe.bilinear else cells.shape[0], dtype=np.int32)
    entities = sampler(np.append(cells.coords[[HEAD, TAIL]], everyone), recipe.negatives, rng)
    relations = sampler(
        cells.coords[RELATION], recipe.negatives * bool(recipe.relation_weight), rng
    )
    return lambda _: (entities(), relations())


def _rescale(learner: Learner, tables: Sequence[Array], batch: np.ndarray, rivals: Rivals) -> None:
    """Double the scores while that lowers the objective.

    Least squares gives a fact a score near 1, which is far too timid for these losses.
    """
    drawn, lowest = rivals(batch), np.inf
    for _ in range(_MOST_RESCALINGS):
        objective = float(learner.step(batch, drawn, (0.0, 0.0)))
        for table in tables:
            table *= _RESCALING if objective < lowest else 1 / _RESCALING
        if not objective < lowest:
            break
        lowest = objective
    learner.forget()
