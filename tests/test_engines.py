"""One behaviour suite for every engine: each must give what the CPU engine gives."""

from contextlib import ExitStack
from typing import NamedTuple

import dense
import numpy as np
import pandas as pd
import pytest
import torch
from conftest import LEAST_SQUARES, MODELS, builder
from gpu_like import like_a_gpu
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import tensorkg as tk

CUDA = pytest.param(
    "cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
)
everywhere = pytest.mark.parametrize("place", ["streamed", "torch", CUDA, "dask"], indirect=True)
on_torch = pytest.mark.parametrize("place", ["torch", CUDA], indirect=True)


class Place(NamedTuple):
    device: str = "cpu"
    client: object = None

    def fit(self, model, graph, **options):
        if self.client and not model.chosen_solver().squares_errors:
            pytest.skip("SGD is not distributed")
        return model.set_params(device=self.device).fit(graph, client=self.client, **options)


@pytest.fixture
def place(request):
    with ExitStack() as stack:
        if request.param == "dask":
            yield Place(client=request.getfixturevalue("client"))
        elif request.param == "streamed":
            yield Streamed()
        else:
            stack.enter_context(like_a_gpu() if request.param == "torch" else torch.device("meta"))
            yield Place(request.param)


class Streamed(Place):
    """The CPU engine as it runs on a large graph."""

    def fit(self, model, graph, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("tensorkg.engines.cpu.engine.fibre_rows", lambda *_: 0)
            return super().fit(model, graph, **options)


@pytest.fixture(scope="module")
def graph():
    """With hubs, values, a stated 0, an entity without links and an empty relation."""
    rng, plain = np.random.default_rng(0), dense.random_graph(0, 40, 3, 400, hubs=True)
    values = np.append(0, rng.uniform(0.5, 2, len(plain) - 1))
    return tk.KnowledgeGraph(pd.RangeIndex(41), pd.RangeIndex(4), plain.coords, values)


@pytest.fixture(scope="module")
def gappy(graph):
    return graph.hiding(
        np.random.default_rng(1).integers([[40], [40], [3]], size=(3, 60), dtype="i4")
    )


def plain(name, **more):
    """Five plain sweeps in float64."""
    model, solver = MODELS[name]
    settings = {"accelerate": False} if solver().closed_world else {}
    settings |= {"reg": 0.001, "batch_size": 64} if not solver().squares_errors else {}
    return builder(model, solver)(dtype="float64", max_iter=5, tol=0, **settings | more)


def agree(place, build, graph, **options):
    ours, reference = place.fit(build(), graph, **options), build().fit(graph, **options)
    assert_allclose(dense.scores(ours), dense.scores(reference), rtol=0, atol=1e-7)
    assert_allclose(*(x.history_.drop(columns="seconds") for x in (ours, reference)), rtol=1e-7)
    assert ours.relative_error_ == pytest.approx(reference.relative_error_, abs=1e-7)
    assert all(type(factor) is np.ndarray for factor in ours.factors_)


@everywhere
@pytest.mark.parametrize("name", MODELS)
def test_five_plain_sweeps(place, name, graph):
    agree(place, lambda: plain(name), graph)


@everywhere
@pytest.mark.parametrize(
    "name", ["RESCAL-ALS", "ASALSAN-ALS", "CP-nonnegative", "SimplE-ALS", "SimplE-WeightedALS"]
)
def test_unknown_cells_with_acceleration(place, name, gappy):
    faster = {"accelerate": True} if "Weighted" not in name else {}
    agree(place, lambda: plain(name, **faster), gappy)


@on_torch
@pytest.mark.parametrize("name", [name for name in MODELS if name not in LEAST_SQUARES])
def test_gradient_steps_with_unknown_cells_rules_and_relation_prediction(place, name, gappy):
    rules = [] if name.startswith(("CP", "DistMult")) else [tk.Symmetric(0), tk.Inverse(1, 2)]
    more = {"relation_weight": 0.5, "negatives": 2} if "softmax" in name else {}
    agree(place, lambda: plain(name, **more).set_params(rules=rules), gappy)


@everywhere
def test_attributes(place, graph):
    table = pd.DataFrame(np.random.default_rng(0).random((30, 2)))  # the other rows are unknown
    agree(place, lambda: plain("RESCAL-ALS"), graph, attributes=table)


@everywhere
def test_values_with_weights_and_validation(place, graph):
    train, valid, _ = graph.split(0.1, 0, random_state=0)
    weights = np.random.default_rng(0).random(len(train))
    agree(
        place,
        lambda: plain("CP-WeightedALS", unobserved=0),
        train,
        valid=valid,
        sample_weight=weights,
    )


@on_torch
@pytest.mark.parametrize("model", [tk.SimplE, tk.RESCAL, tk.ComplEx])
def test_a_fitted_model_as_the_start(place, model, graph):
    first = model(5, random_state=0, dtype="float64").set_params(solver__max_iter=2).fit(graph)
    settings = {"solver__init": first, "solver__max_iter": 2}
    agree(place, lambda: model(5, random_state=1, dtype="float64").set_params(**settings), graph)


@on_torch
def test_trial_fits_choose_the_same_settings(place, towns):
    agree(place, lambda: tk.SimplE(6, dtype="float64", random_state=0), towns)


@on_torch
@settings(max_examples=25)
@given(
    st.sampled_from(["RESCAL-ALS", "CP-ALS", "SimplE-WeightedALS", "ComplEx-softmax"]),
    st.integers(1, 12),
    st.integers(1, 4),
    st.integers(1, 40),
    st.integers(1, 15),
)
def test_any_small_graph_in_float32(place, name, n, m, triples, rank):
    def build():
        return plain(name).set_params(rank=rank, dtype="float32", solver__max_iter=2)

    graph = dense.random_graph(triples, n, m, triples)
    ours, reference = place.fit(build(), graph), build().fit(graph)
    assert np.isfinite(dense.scores(ours)).all()
    found, expected = (x.history_["objective"].iloc[-1] for x in (ours, reference))
    if name == "CP-ALS" and rank > n:  # rounding decides where the spare tails point
        assert found <= graph.values @ graph.values / 2
    else:
        assert found == pytest.approx(expected, rel=0.1, abs=0.01 * triples)


@on_torch
@pytest.mark.parametrize(
    "name", ["RESCAL-ALS", "ASALSAN-ALS", "SimplE-WeightedALS", "ComplEx-softmax"]
)
def test_every_question_gets_the_same_answer(place, name, towns):
    train, _, test = towns.split(0, 0.1, random_state=0)
    reference = plain(name).fit(train)
    who, newcomer = list(towns.entities[:7]), [("new", "knows", x) for x in towns.entities[:3]]
    questions = [
        lambda x: pd.DataFrame(x.score_triples(test)),
        lambda x: tk.evaluate(x, test).by_relation(),
        lambda x: pd.DataFrame([tk.evaluate(x, test).raw.mr]),
        lambda x: x.complete(who[0], "knows"),
        lambda x: x.complete(None, "knows", who, k=200),
        lambda x: x.complete(who, None, who[::-1], include_known=True),
        lambda x: x.complete(who, "visits", candidates=towns.entities[5:30]),
        lambda x: tk.check(x, test),
        lambda x: tk.discover(x, k=30),
        lambda x: tk.similar(x, who[0]),
        lambda x: tk.similar(x, k=5),
        lambda x: tk.explain(x, who[0], "knows", who[1]),
        lambda x: tk.fold_in(x, newcomer).entity_embeddings(),
    ]
    ours = reference.altered(device=place.device)
    for ask in questions:
        assert_frame_equal(ask(ours), ask(reference), atol=1e-7)
    chances = (tk.check(tk.calibrate(x, test, random_state=0), test) for x in (ours, reference))
    assert_frame_equal(*chances, atol=1e-3)  # its optimizer stops short of the last digits


@on_torch
@pytest.mark.parametrize("size", [0.0, 0.3])
def test_equal_candidates_tie_and_stay_in_their_order(place, graph, size):
    model = plain("CP-ALS").set_params(dtype="float32", rank=37).fit(graph)
    model.factors_.tails[:] = size * np.random.default_rng(0).standard_normal(37)
    model.set_params(device=place.device)
    assert tk.evaluate(model, [(1, 0, 5)], side="tail").raw.mr == 21
    found = model.complete([1, 2], 3, k=4, include_known=True)
    assert found["tail"].tolist() == [0, 2, 3, 4, 0, 1, 3, 4]


@on_torch
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_factor_that_is_not_finite_is_an_error(place, graph, bad):
    model = plain("CP-ALS").fit(graph).set_params(device=place.device)
    model.factors_.tails[3] = bad
    for ask in (
        lambda: model.complete(1, 0),
        lambda: model.complete([1, 2], 0),
        lambda: model.score(graph),
    ):
        with pytest.raises(ValueError, match="NaN"):
            ask()


@on_torch
@pytest.mark.parametrize("name", ["CP-ALS", "RESCAL-ALS", "SimplE-WeightedALS", "ComplEx-softmax"])
def test_divergence_is_an_error(place, graph, name):
    model = plain(name).set_params(dtype="float32")
    start = [1e25 + 0 * factor for factor in model.fit(graph).factors_]
    with pytest.raises(ValueError, match="diverged"):
        place.fit(model.set_params(solver__init=start), graph)


@on_torch
def test_a_saved_model_opens_on_any_device(place, graph, tmp_path):
    model = place.fit(plain("SimplE-WeightedALS"), graph)
    model.save(tmp_path / "model.tkg")
    for device in (None, place.device):
        opened = tk.load(tmp_path / "model.tkg", mmap=True).set_params(device=device)
        assert_allclose(opened.score_triples(graph), model.score_triples(graph), atol=1e-12)


@everywhere
@pytest.mark.parametrize("name", ["RESCAL-ALS", "CP-ALS", "SimplE-WeightedALS", "ComplEx-softmax"])
def test_a_checkpoint_goes_on_from_one_engine_to_another(place, name, gappy, tmp_path, monkeypatch):
    class Stop(Exception):
        pass

    def write_and_stop(*arguments, write=tk.archives.write):
        write(*arguments)
        raise Stop

    options = {"checkpoint": tk.Checkpoint(tmp_path / "fit", every=0), "resume": True}
    faster = {"accelerate": True} if name in ("RESCAL-ALS", "CP-ALS") else {}
    with monkeypatch.context() as patch:
        patch.setattr("tensorkg.archives.write", write_and_stop)
        for where in (place, Place(), place):
            with pytest.raises(Stop):
                where.fit(plain(name, **faster), gappy, **options)
    resumed, reference = (
        plain(name, **faster).fit(gappy, **options),
        plain(name, **faster).fit(gappy),
    )
    assert_allclose(dense.scores(resumed), dense.scores(reference), rtol=0, atol=1e-7)


@on_torch
def test_float32_keeps_its_digits_on_a_hub(place, monkeypatch):
    monkeypatch.setattr("tensorkg.engines.pytorch.device._CACHE_BYTES", 2**26)
    leaves = np.arange(1, 200_000)
    star = np.column_stack([0 * leaves, 0 * leaves, leaves])
    fitted = place.fit(tk.CP(2, tk.ALS(reg=0, max_iter=3), random_state=0, verbose=False), star)
    assert_allclose(fitted.score_triples(star[::1000]), 1, atol=5e-5)


@on_torch
@pytest.mark.parametrize("rank", [4, 5])
def test_asalsans_closed_form_does_not_follow_rounding(place, scientists, rank):
    agree(place, lambda: plain("ASALSAN-ALS").set_params(rank=rank), scientists)
