"""The neural models against PyKEEN and plain formulas: scores, ranks, answers and gradients."""

from functools import partial
from itertools import product
from pathlib import Path

import dense
import numpy as np
import pandas as pd
import pytest
import torch
from conftest import NEURAL
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tensorkg as tk
from tensorkg.engines.base import Corrupted, Objective, Shared
from tensorkg.engines.cpu import hinges
from tensorkg.neural.learner import NeuralLearner

every_model = pytest.mark.parametrize("name", NEURAL)
seeds = st.integers(0, 2**16)


def gap(f, h, r, t):
    """A translation model's vector from the tail to the moved head."""
    head, tail = f["entities"][h], f["entities"][t]
    if "normals" in f:
        normal = f["normals"][r] / f["normals"][r].norm()
        head, tail = (x - (x @ normal) * normal for x in (head, tail))
    if "projections" in f:
        head, tail = head @ f["projections"][r], tail @ f["projections"][r]
    if "head_projections" in f:
        head, tail = head @ f["head_projections"][r], tail @ f["tail_projections"][r]
    return head + f["relations"][r] - tail


def formula(model, f, h, r, t, for_head=False):
    name, head, tail = model.title.removesuffix("Ext"), f["entities"][h], f["entities"][t]
    if name in ("TransE", "STransE"):
        return -gap(f, h, r, t).norm(p=getattr(model, "base", model).norm)
    if name in ("TransH", "TransR"):
        return -gap(f, h, r, t).square().sum()
    if name == "NTN":
        inner = head @ f["cores"][r] @ tail + f["head_weights"][r] @ head
        return f["weights"][r] @ (inner + f["tail_weights"][r] @ tail + f["biases"][r]).tanh()
    rows = torch.stack([head, f["relations"][r], tail])
    if name == "ERMLP":
        return (rows.flatten() @ f["hidden"] + f["hidden_biases"]).relu() @ f["weights"] + f[
            "bias"
        ][0]
    if name == "ConvKB":
        maps = (rows.T @ f["filters"] + f["filter_biases"]).relu()
        return (maps * f["weights"]).sum() + f["bias"][0]
    image = torch.cat([tail, f["inverses"][r]]) if for_head else rows[:2]
    height = max(x for x in range(1, len(head) + 1) if len(head) % x == 0 and x * x <= len(head))
    image = image.view(1, 1, 2 * height, -1)
    filters = f["filters"].T.reshape(-1, 1, *np.minimum(image.shape[2:], 3))
    maps = torch.conv2d(image, filters, f["filter_biases"])[0].permute(1, 2, 0).relu().flatten()
    hidden, answer = (maps @ f["dense"] + f["dense_biases"]).relu(), h if for_head else t
    return hidden @ f["entities"][answer] + f["entity_biases"][answer, 0]


def weight(f, h, r, t, emphasis=1):
    x = gap(f, h, r, t)
    x = x.detach() + emphasis * (x - x.detach())
    for i in (1, 2, 3):
        x = (x @ f[f"layer_{i}"] + f[f"biases_{i}"]).relu()
    mean, deviation = f["weight_scale"].detach()
    return mean + deviation * (x @ f["layer_4"] + f["biases_4"])[0]


def planted(name, seed, n, m, rank, dtype="float64"):
    """A model with random factors, and those as tensors."""
    graph, rng = dense.random_graph(seed, n, m, 2 * n), np.random.default_rng(seed)
    model = NEURAL[name](rank=rank, solver=tk.SGD(max_iter=1, init="random"), dtype=dtype)
    factors = {
        k: rng.normal(0, 0.5, x.shape) for k, x in model.fit(graph).factors_._asdict().items()
    }
    factors |= {k: x / len(x) ** 0.5 for k, x in factors.items() if k.startswith("layer")}
    factors |= {"layer_4": 9 * factors["layer_4"]} if "layer_4" in factors else {}
    factors |= {k: x / 9 for k, x in factors.items() if k.startswith("biases_")}
    factors |= (
        {"weight_scale": np.array([1.5, 0.7]), "weight_range": np.array([0.2, 3.0])}
        if "weight_range" in factors
        else {}
    )
    factors |= {"dense": factors["dense"] - factors["dense"].mean(0)} if "dense" in factors else {}
    model.factors_ = model.layout(*(x.astype(dtype) for x in factors.values()))
    return model, {k: torch.tensor(x).double() for k, x in model.factors_._asdict().items()}, graph


def all_cells(score, n, m):
    cells = product(range(n), range(n), range(m))
    return np.reshape([float(score(h, r, t)) for h, t, r in cells], (n, n, m))


def rows_of_all(n, m):
    return [(h, r, t) for h, t, r in product(range(n), range(n), range(m))]


@pytest.mark.parametrize(
    "name", ["TransE", "TransE-L1", "TransH", "TransR", "ConvE", "ConvKB", "ERMLP", "NTN"]
)
def test_scores_are_pykeens(name):
    with np.load(Path(__file__).with_name("saved") / "pykeen.npz") as saved:
        (n, _, m), rank = saved[f"{name}/scores"].shape, saved[f"{name}/entities"].shape[1]
        model = planted(name, 0, n, m, rank)[0]
        model.factors_ = model.layout(*(saved[f"{name}/{x}"] for x in model.factors_._fields))
        assert_allclose(
            model.score_triples(rows_of_all(n, m)), saved[f"{name}/scores"].ravel(), 1e-12
        )


@every_model
@settings(max_examples=5)
@given(seeds, st.integers(2, 7), st.integers(1, 3), st.sampled_from([1, 2, 5, 9, 12]))
def test_scores_ranks_and_answers_follow_the_formula(name, seed, n, m, rank):
    model, f, graph = planted(name, seed, n, m, rank)
    tails = all_cells(partial(formula, model, f), n, m)
    heads = all_cells(partial(formula, model, f, for_head=True), n, m)
    assert_allclose(model.score_triples(rows_of_all(n, m)), tails.ravel(), atol=1e-11)

    ranks = tk.evaluate(model, graph).raw.ranks
    for (h, t, r), *ours in zip(graph.coords.T, *ranks):
        gaps = heads[:, t, r] - heads[h, t, r], tails[h, :, r] - tails[h, t, r]
        assert ours == [(x > 1e-11).sum() + ((abs(x) <= 1e-11).sum() + 1) / 2 for x in gaps]

    model.reflexive_[:] = True
    for asked, scores in [
        ({"head": 1, "relation": 0}, tails[1, :, 0]),
        ({"tail": [0], "relation": 0, "candidates": range(1, n)}, heads[1:, 0, 0]),
        ({"head": 0, "tail": 1}, tails[0, 1]),
    ]:
        best = model.complete(**asked, k=3, include_known=True)
        assert_allclose(best["score"], np.sort(scores)[::-1][:3], atol=1e-11)

    found = tk.discover(model, k=4, by="score", exhaustive=True)
    tails[tuple(graph.coords)] = tails[
        ..., np.bincount(graph.coords[2], minlength=m) == 0
    ] = -np.inf
    assert_allclose(found["score"], np.sort(tails[tails > -np.inf])[::-1][:4], atol=1e-6)


@pytest.mark.parametrize("name", [name for name in NEURAL if name.endswith("Ext")])
def test_weights_follow_the_formula(name):
    model, f, _ = planted(name, 0, 5, 2, 4)
    expected = all_cells(partial(weight, f), 5, 2).clip(0.2, 3).ravel()
    assert np.ptp(expected) > 0.05
    assert_allclose(model.predict_weights(rows_of_all(5, 2)), expected)


@every_model
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_equal_entities_tie_and_stay_in_order(name, dtype):
    model, _, graph = planted(name, 0, 301, 2, 36, dtype)
    for factor in model.factors_[: model.entity_factors()]:
        factor[:] = factor[0]
    assert (tk.evaluate(model, graph).raw.ranks == 151).all()
    model.reflexive_[:] = True
    assert model.complete(7, 1, k=4, include_known=True)["tail"].tolist() == [0, 1, 2, 3]


@every_model
def test_a_nan_never_ranks(name):
    model, _, graph = planted(name, 0, 9, 2, 4)
    model.factors_.entities[5, 1] = np.nan
    for ask in (lambda: model.complete(0, 0), lambda: tk.check(model, graph)):
        with pytest.raises(ValueError, match="NaN"):
            ask()


def objective_of(model, f, objective, rivals):
    """As docs/neural.md states it, with the penalty on squares."""
    total, unknown = 0, {*map(tuple, objective.unknown.T)}
    penalized = [k for k, x in model.parameters(1).items() if x.penalized and x.owner == "m"]

    def score(h, r, t, end):
        return formula(model, f, h, r, t, for_head=end == 0)

    def penalty(h, r, t):
        rows = f["entities"][h], f["entities"][t], *(f[name][r] for name in penalized)
        return objective.reg * sum(row.square().sum() for row in rows)

    for i, (h, t, r) in enumerate(objective.triples.T):
        shared, value = objective.loss == "softmax", objective.values[i]
        for end in (0, 1) if shared else rivals.axes[0, :1]:
            share = objective.weights[end, i] if shared else objective.weights[:2, i].sum()
            own, start = score(h, r, t, end), (t, h)[end]
            drawn = zip(*rivals[0]) if shared else ((x, 0) for x in rivals.entities[i])
            drawn = [(x, offset) for x, offset in drawn if not shared or x != start]
            drawn = [(((x, t), (h, x))[end], offset) for x, offset in drawn + [(start, 0)] * shared]
            loss = penalty(h, r, t) + sum(penalty(a, r, b) for (a, b), _ in drawn if not shared)
            drawn = [(x, offset) for x, offset in drawn if x != (h, t) and (*x, r) not in unknown]
            others = [score(a, r, b, end) + offset for (a, b), offset in drawn]
            if shared:
                loss += torch.stack([own, *others]).logsumexp(0) - own
            elif objective.loss == "margin":
                loss += sum((1 - own + z).relu() for z in others)
            else:
                logits = -own - model.level, *(z + model.level for z in others)
                loss += sum(torch.logaddexp(z, 0 * z) for z in logits)
            if model.title == "ConvKB":
                loss += model.l2 * f["weights"].square().mean().sqrt() / value
            if model.title.endswith("Ext"):
                error, spread = (
                    weight(f, h, r, t, model.emphasis) - value,
                    0.7,
                )
                error = (error / spread) ** 2 if model.error == "squared" else abs(error) / value
                loss += error / value
            total += share * loss
    return total


@pytest.mark.kernels
@every_model
@pytest.mark.parametrize("loss", ["softmax", "margin", "logistic"])
def test_a_step_follows_the_gradient_of_the_stated_objective(name, loss, monkeypatch):
    monkeypatch.setattr("tensorkg.neural.learner._SHARD_SIZES", (4, 4))
    monkeypatch.setattr("tensorkg.neural.host._LARGE_PRODUCT", 0)
    (model, f, _), rng = planted(name, 1, 6, 3, 4), np.random.default_rng(0)
    cells = rng.permutation(np.indices((6, 6, 3), np.int32).reshape(3, -1), axis=1)
    triples, values = cells[:, np.argsort(cells[2, :11])], rng.uniform(0.5, 2, 11)
    objective = Objective(
        loss, triples, rng.random((3, 11)), 0.1, 2, cells[:, 11:30], (0, 0), values
    )
    rivals = Shared(np.array([4, 0, 2], np.int32), rng.random(3)), None
    if loss != "softmax":
        rivals = Corrupted(*(rng.integers(x, size=(11, 2), dtype=np.int32) for x in (6, 2)))

    tensors = {k: x.clone().requires_grad_() for k, x in f.items()}
    centred = {"dense": tensors["dense"] - tensors["dense"].mean(0)} if "dense" in f else {}
    expected = objective_of(model, tensors | centred, objective, rivals)
    expected.backward()
    tables = [x.copy() for x in model.factors_]
    with model.engine(np.dtype(float)) as engine:
        learner = NeuralLearner(model, engine, tables, rng, 1.0, objective)
        for squares in learner.squares:
            squares[:] = 1e12  # so that a step is the gradient times the rate
        assert float(learner.step(np.arange(11), rivals, [1e6])) == pytest.approx(expected.item())
    for (field, each), table in zip(model.parameters(4).items(), tables):
        gradient = 0 if tensors[field].grad is None else tensors[field].grad.numpy()
        assert_allclose(f[field].numpy() - table, each.rate * gradient, 1e-6, 1e-9, err_msg=field)


@pytest.mark.parametrize("name", ["ConvE", "ConvKB"])
def test_dropout_changes_training_and_leaves_scores_alone(name, towns):
    solver = tk.SGD(max_iter=2, init="random")
    plain, dropping = (
        NEURAL[name](rank=9, solver=solver, dropout=x, random_state=0).fit(towns) for x in (0, 0.5)
    )
    assert not np.allclose(plain.factors_.entities, dropping.factors_.entities)
    dropping.factors_ = plain.factors_
    assert np.array_equal(plain.score_triples(towns), dropping.score_triples(towns))


@pytest.mark.kernels
@given(seeds, st.integers(1, 9), st.integers(1, 9), st.integers(1, 40))
def test_the_hinge_kernels(seed, queries, answers, width):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(queries, width)), rng.normal(size=(answers, width))
    weights, slopes = rng.normal(size=width), rng.normal(size=(queries, answers))
    sums, active = np.empty_like(slopes), np.empty_like(a)
    hinges.hinge_sums(a, b, weights, sums)
    hinges.active_sums(a, b, slopes, active)
    assert_allclose(sums, (a[:, None] + b).clip(0) @ weights, atol=1e-12)
    assert_allclose(active, np.einsum("ic,icj->ij", slopes, a[:, None] + b > 0), atol=1e-12)


def test_explanations_rest_on_the_scores_gradient():
    model, f, graph = planted("STransE", 0, 6, 2, 4)
    f["entities"].requires_grad_()
    formula(model, f, 1, 0, 2).backward()
    with model.scoring() as family:
        ours = [family.queries(end, np.array([[1], [2], [0]], np.int32))[0] for end in (0, 1)]
    assert_allclose(ours, f["entities"].grad[1:3])
    assert isinstance(tk.explain(model, 1, 0, 2, known=graph), pd.DataFrame)
