"""The gradient solver, against a dense statement of each loss."""

import dense
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import tensorkg as tk
from tensorkg.engines.base import Corrupted, Form, Objective, Shared, Term
from tensorkg.engines.cells import Cells
from tensorkg.engines.cpu.engine import CpuEngine
from tensorkg.scoring.sampling import sampler
from tensorkg.solvers import sgd

N, M, RANK = 6, 3, 3
LOSSES = ["softmax", "logistic", "margin"]


def complex_scores(e, w):
    entities = e[:, 0] + 1j * e[:, 1]
    return dense.cp(entities, entities.conj(), w[:, 0] + 1j * w[:, 1]).real


def simple_scores(e, w):
    return (dense.cp(e[:, 0], e[:, 1], w[:, 0]) + dense.cp(e[:, 1], e[:, 0], w[:, 1])) / 2


# For each model: the blocks of an entity and of a relation, and all the scores.
FAMILIES = {
    tk.CP: (2, 1, lambda e, w: dense.cp(e[:, 0], e[:, 1], w[:, 0])),
    tk.SimplE: (2, 2, simple_scores),
    tk.DistMult: (1, 1, lambda e, w: dense.cp(e[:, 0], e[:, 0], w[:, 0])),
    tk.ComplEx: (2, 2, complex_scores),
    tk.RESCAL: (1, RANK, lambda e, w: dense.rescal(e[:, 0], w)),
}


def dense_objective(model, tables, objective, batch, rivals):
    s, unknown = FAMILIES[model][2](*tables), set(map(tuple, objective.unknown.T))
    sizes = [np.hypot(t[:, :1], t[:, 1:]) if model.paired else abs(t) for t in tables]
    e, w = (objective.reg * (size**objective.power).sum(axis=(1, 2)) for size in sizes)

    def swapped(cell, axis, label):
        return tuple(label if a == axis else own for a, own in enumerate(cell))

    def penalty(cell):
        return e[cell[0]] + e[cell[1]] + w[cell[2]]

    total = 0.0
    for i, triple in enumerate(batch):
        fact, weights = tuple(objective.triples[:, triple]), objective.weights[:, triple]
        weight = weights[0] + weights[1]
        total += weight * penalty(fact)
        if objective.loss == "softmax":
            for axis, shared in enumerate([rivals[0], *rivals]):
                others = {swapped(fact, axis, row): offset for row, offset in zip(*shared)}
                if axis < 2:
                    others[swapped(fact, axis, fact[1 - axis])] = 0
                others = list(others.items())
                if axis == 2:
                    others += [((t, h, r), offset) for (h, t, r), offset in others]
                logits = [s[c] + offset for c, offset in others if c != fact and c not in unknown]
                total += weights[axis] * (logsumexp([s[fact], *logits]) - s[fact])
            continue
        total += weight * np.logaddexp(0, -s[fact]) * (objective.loss == "logistic")
        for label, axis in zip(rivals.entities[i], rivals.axes[i]):
            if (cell := swapped(fact, axis, label)) not in unknown:
                hinge = max(0, 1 - s[fact] + s[cell])
                loss = hinge if objective.loss == "margin" else np.logaddexp(0, s[cell])
                total += weight * (loss + penalty(cell))
    return total


def finite_differences(function, tables):
    slopes = [np.zeros_like(table) for table in tables]
    for table, slope in zip(tables, slopes):
        for index in np.ndindex(table.shape):
            ends, kept = [], table[index]
            for step in (1e-6, -1e-6):
                table[index] = kept + step
                ends.append(function())
            table[index], slope[index] = kept, (ends[0] - ends[1]) / 2e-6
    return slopes


@pytest.mark.kernels
@pytest.mark.parametrize("model", FAMILIES)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("power", "size"), [(2, 1), (3, 1), (3, 3)])
def test_a_step_is_adagrad_on_the_stated_objective(model, loss, power, size, monkeypatch):
    for name in ("_SOFTMAX_CHUNK", "_CORRUPTED_CHUNK"):
        monkeypatch.setattr(f"tensorkg.engines.cpu.learner.{name}", 4)
    rng, (split, blocks, _) = np.random.default_rng(power), FAMILIES[model]
    cells = np.array(np.unravel_index(rng.permutation(N * N * M)[:45], (N, N, M)), np.int32)
    triples = np.hstack([cells[:, :19], np.int32([[2], [2], [1]])])
    triples = triples[:, np.argsort(triples[2])]
    objective = Objective(loss, triples, rng.random((3, 20)), 0.1, power, cells[:, 19:])
    tables = [rng.normal(0, size, (N, split, RANK)), rng.normal(0, size, (M, blocks, RANK))]
    terms = [Term(c, (h, t, r - split)) for c, (h, t, r) in getattr(model(), "terms", ())]
    form = Form(terms, model.paired)

    def draw(size):
        if loss != "softmax":
            return Corrupted(*(rng.integers(top, size=(size, 3), dtype=np.int32) for top in (N, 2)))
        labels = rng.permutation(N)[:4], rng.permutation(M)[:2]
        return tuple(Shared(x.astype(np.int32), rng.random(len(x), np.float32)) for x in labels)

    squares = [1e-10, 1e-10]
    with CpuEngine("float64") as engine:
        learner = engine.learner(tables, form, objective)
        for count, rates in ((20, (0.0, 0.0)), (9, (0.3, 0.1))):
            batch, rivals = np.sort(rng.permutation(20)[:count]), draw(count)

            def value(batch=batch, rivals=rivals):
                return dense_objective(model, tables, objective, batch, rivals)

            before, slopes = value(), finite_differences(value, tables)
            squares = [square + slope**2 for square, slope in zip(squares, slopes)]
            expected = [
                x - r * g / np.sqrt(a) for x, r, g, a in zip(tables, rates, slopes, squares)
            ]
            assert learner.step(batch, rivals, rates) == pytest.approx(before, rel=1e-7)
    for table, wanted in zip(tables, expected):
        assert_allclose(table, wanted, atol=1e-5)


@pytest.mark.parametrize("model", [tk.ComplEx, tk.RESCAL])
@pytest.mark.parametrize("settings", [{"relation_weight": 1}, *({"loss": x} for x in LOSSES[1:])])
def test_any_number_of_threads_gives_the_same_bits(model, settings):
    graph = dense.random_graph(0, 700, 9, 5000, hubs=True)
    solver = tk.SGD(batch_size=1100, max_iter=2, **settings)
    rules = [tk.Symmetric(0), tk.Inverse(1, 2)]
    first, *others = (
        model(70, solver, rules=rules, n_jobs=jobs, random_state=0).fit(graph) for jobs in (1, 2, 5)
    )
    for other in others:
        assert all(map(np.array_equal, first.factors_, other.factors_))
        assert first.history_["objective"].equals(other.history_["objective"])


@given(st.integers(0, 10**6), st.integers(1, 30))
def test_shared_rivals_estimate_the_whole_sum(seed, size):
    rng = np.random.default_rng(seed)
    uses = (25 * rng.random(200) ** 3).astype(int)
    draw, totals = sampler(uses, size, rng), np.zeros(25)
    for _ in range(1500):
        rows, offsets = draw()
        assert len(rows) == min(size, len(set(uses)))
        np.add.at(totals, rows, np.exp(offsets) / 1500)
    assert set(np.flatnonzero(totals)) == set(uses)
    assert totals.sum() == pytest.approx(len(set(uses)), rel=0.15)


def test_no_set_of_rivals_recurs():
    draw = sampler(np.arange(1000), 100, np.random.default_rng(0))
    assert len({draw().rows.tobytes() for _ in range(200)}) == 200


@pytest.mark.parametrize("n", [1, 2, 5])
def test_a_corruption_is_any_entity_but_the_true_one(n):
    cells = Cells((n, n, 1), np.int32([[0], [n // 2], [0]]), np.ones(1), np.ones(1))
    recipe = sgd.Recipe("logistic", 400, (1, 1), 1, 0, 2, None, 0, 0)
    entities, axes = sgd._corrupted(cells, recipe, np.random.default_rng(0))(np.array([0]))
    for axis in (0, 1):
        assert set(entities[axes == axis]) == (set(range(n)) - {cells.coords[axis, 0]} or {0})


def test_corruptions_of_one_end_are_even():
    cells = Cells((4, 4, 1), np.int32([[0], [1], [0]]), np.ones(1), np.ones(1))
    recipe = sgd.Recipe("margin", 3000, (1, 1), 1, 0, 2, None, 0, 0, one_end=True)
    draw, ends = sgd._corrupted(cells, recipe, np.random.default_rng(0)), set()
    for _ in range(8):
        entities, axes = draw(np.array([0]))
        ends.add(end := axes[0, 0])
        shares = np.bincount(entities[axes == end], minlength=4) / 3000
        assert shares == pytest.approx((np.arange(4) != end) / 3, abs=0.04)
    assert ends == {0, 1}


def test_balance_favours_the_query_with_fewer_answers():
    coords = np.int32([[0, 0, 0, 0], [1, 2, 3, 4], [0, 0, 0, 0]])
    cells = Cells((5, 5, 1), coords, np.float64([1, 1, 1, 2]), np.ones(4))
    weights = sgd._query_weights(cells, sgd.Recipe("softmax", 1, (1, 1), 1, 0, 3, None, 1, 0.5))
    assert_allclose(weights, np.outer([0.8, 0.2, 0.5], cells.values))


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("model", [tk.CP, tk.SimplE, tk.ComplEx, tk.RESCAL])
def test_planted_groups_are_learned(model, loss):
    cells = [(h, r, t) for h, r, t in np.ndindex(40, 2, 40) if (h + r + 1) % 8 == t % 8]
    train, _, test = tk.KnowledgeGraph.from_triples(cells).split(0, 0.1, random_state=0)
    assert model(10, tk.SGD(loss), random_state=0).fit(train).score(test) > 0.8


@pytest.mark.parametrize("loss", LOSSES)
def test_a_stated_zero_is_never_a_positive(loss, scientists):
    zeroed = scientists.to_frame().assign(value=lambda f: (f.index % 4 > 0) * 1.0)
    scores = tk.ComplEx(20, tk.SGD(loss), random_state=0).fit(zeroed).score_triples(zeroed)
    assert np.median(scores[zeroed["value"] == 0]) < scores[zeroed["value"] == 1].min()


def test_an_unknown_cell_is_not_pushed_down():
    block = [(h, "r", t) for h in range(6) for t in range(6, 12)]
    rest = [(h, "r", t) for h in range(12, 18) for t in range(18, 24)]
    graph = tk.KnowledgeGraph.from_triples(block[1:] + rest)
    plain, spared = (
        tk.ComplEx(20, random_state=0).fit(g).score_triples(block[:2])
        for g in (graph, graph.with_unknown(block[:1]))
    )
    assert np.diff(spared) < np.diff(plain) / 2


@pytest.mark.parametrize(
    ("model", "solver"), [(tk.SimplE, tk.WeightedALS()), (tk.CP, tk.ALS()), (tk.RESCAL, tk.ALS())]
)
def test_an_als_fit_is_a_head_start(model, solver, benchmark_graph):
    data = benchmark_graph("kinships")
    start = model(40, solver, random_state=0).fit(data.train)
    warm, cold = (
        model(40, tk.SGD(max_iter=1, init=init), random_state=0).fit(data.train)
        for init in (start, "random")
    )
    assert warm.score(data.valid) > cold.score(data.valid) + 0.05
    assert warm.score(data.valid) > start.score(data.valid) - 0.1


def test_entities_alone_or_singular_vectors_can_start_it(scientists):
    entities = np.random.default_rng(0).normal(size=(scientists.shape[0], 8))
    for model, init in ((tk.RESCAL, entities), (tk.DistMult, entities), (tk.ComplEx, "spectral")):
        objective = (
            model(8, tk.SGD(init=init), random_state=0).fit(scientists).history_["objective"]
        )
        assert objective.iloc[-1] < 0.7 * objective.iloc[0]


def test_a_long_fit_looks_at_valid_twenty_times_and_saves(scientists, tmp_path):
    train, valid, _ = scientists.split(0.1, 0, random_state=0)
    model = tk.ComplEx(8, tk.SGD(max_iter=61, tol=0), random_state=0).fit(train, valid)
    assert_array_equal(model.history_["valid_mrr"].dropna().index, [*range(3, 61, 3), 61])
    model.save(tmp_path / "m.tkg")
    assert b"NaN" not in (tmp_path / "m.tkg").read_bytes()
    assert tk.load(tmp_path / "m.tkg").history_.equals(model.history_)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "hinge"}, "loss must be one of"),
        ({"penalty": "l1"}, "penalty must be one of"),
        ({"negatives": 0}, "negatives"),
        ({"batch_size": 1.5}, "batch_size"),
        ({"learning_rate": 0}, "learning_rate"),
        ({"decay": "yes"}, "decay"),
        ({"balance": -1}, "balance"),
        ({"loss": "margin", "relation_weight": 1}, "relation_weight belongs to"),
        ({"learning_rate": 1e30}, "diverged"),
        ({"learning_rate": 1e8, "reg": 0}, "diverged"),
    ],
)
def test_bad_settings(settings, message, scientists):
    with pytest.raises(ValueError, match=message):
        tk.ComplEx(4, tk.SGD(**settings)).fit(scientists)


def test_what_sgd_cannot_fit(scientists):
    with pytest.raises(ValueError, match="positive value"):
        tk.ComplEx().fit([("a", "r", "b", -1)])
    with pytest.raises(ValueError, match="attributes= needs"):
        tk.RESCAL(2, tk.SGD()).fit(scientists, attributes=np.ones((scientists.shape[0], 1)))
    with pytest.raises(MemoryError, match="needs about"):
        tk.ComplEx(4, tk.SGD("logistic", negatives=10**12)).fit(scientists)


@pytest.mark.parametrize(("loss", "reg"), [("softmax", 1), ("logistic", 0.1), ("margin", 0.03)])
def test_a_collapse_is_reported(loss, reg, scientists):
    with pytest.warns(UserWarning, match="Every score is 0, or nearly. Lower reg"):
        tk.ComplEx(16, tk.SGD(loss, reg=reg), random_state=0).fit(scientists)
