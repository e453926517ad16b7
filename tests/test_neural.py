"""The neural models behind the interface that every model has."""

import multiprocessing
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import NEURAL
from gpu_like import like_a_gpu
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from test_checkpoints import assert_resumes, history, path  # noqa: F401
from test_engines import CUDA

import tensorkg as tk
from tensorkg.neural import ERMLP, NTN, ConvE, ConvKB, TransE, TransH, TransR, WeExt

every_model = pytest.mark.parametrize("name", NEURAL)


def quick(name, epochs=2, init="random", **options):
    options = {"rank": 6, "random_state": 0, "verbose": False} | options
    return NEURAL[name](solver=tk.SGD(max_iter=epochs, init=init), **options)


def same_factors(model, other):
    return all(map(np.array_equal, model.factors_, other.factors_))


@pytest.fixture(scope="module")
def weighted(towns):
    """Links to inns weigh more, and more in some towns."""
    rows = towns.to_frame()
    weights = 100 * (1 + (rows["relation"] == "visits") * rows["tail"].str[-1].astype(int))
    return replace(towns, values=weights.to_numpy(float)).split(0, 100, random_state=0)[::2]


@pytest.mark.parametrize("name", tk.neural.__all__)
def test_untuned_models_rank_umls(name, benchmark_graph):
    """With a low rank and few epochs. The benchmarks run the defaults."""
    train, valid, test = benchmark_graph("umls")
    model = getattr(tk.neural, name)(rank=36, solver=tk.SGD(max_iter=12), random_state=0)
    assert tk.evaluate(model.fit(train), test, known=[valid]).mrr > 0.6


@every_model
def test_a_model_is_saved_pickled_and_cloned_whole(name, scientists, tmp_path):
    model = quick(name).fit(scientists)
    model.save(tmp_path / "model.tkg")
    expected = model.complete("Marie Curie", "lived in")
    copies = [tk.load(tmp_path / "model.tkg", mmap=x) for x in (True, False)]
    for other in (*copies, pickle.loads(pickle.dumps(model)), clone(copies[0]).fit(scientists)):
        assert (other.title, other.checked_options()) == (model.title, model.options_)
        assert_frame_equal(other.complete("Marie Curie", "lived in"), expected, check_exact=True)


@pytest.mark.parametrize("name", ["TransR", "ConvE", "ConvKB", "TransHExt"])
def test_a_resumed_fit_is_the_undisturbed_one(name, scientists, path, history):  # noqa: F811
    train, valid, _ = scientists.split(10, 0, random_state=0)
    options = {"dropout": 0.2} if name.startswith("Conv") else {}
    assert_resumes(lambda: quick(name, 4, **options), path, history, train, valid, most=3)


def test_a_checkpoint_of_other_options_is_refused(scientists, path):  # noqa: F811
    quick("TransE").fit(scientists, checkpoint=path)
    with pytest.raises(ValueError, match="whose norm was 2, not 1"):
        quick("TransE-L1").fit(scientists, checkpoint=path, resume=True)


@every_model
def test_a_seed_gives_one_result_on_any_threads(name, towns, monkeypatch):
    monkeypatch.setattr("tensorkg.neural.learner._PARALLEL_WORK", 0)
    monkeypatch.setattr("tensorkg.engines.cpu.row_steps._GRAIN", 1)
    state = torch.get_rng_state(), torch.get_num_threads()
    model = quick(name, 1, n_jobs=1).fit(towns)
    with torch.inference_mode(), torch.autocast("cpu"):
        assert same_factors(quick(name, 1, n_jobs=3).fit(towns), model)
    assert torch.equal(state[0], torch.get_rng_state())
    assert torch.get_num_threads() == state[1]


def fingerprint(_=None):
    return quick("TransH").fit(tk.datasets.demo()).factors_.entities.tobytes()


@pytest.mark.skipif(sys.platform != "linux", reason="needs a safe fork")
def test_fits_in_threads_and_in_a_forked_child():
    threads, expected = torch.get_num_threads(), fingerprint()
    with ThreadPoolExecutor(3) as pool:
        assert {*pool.map(fingerprint, range(4))} == {expected}
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == threads
    with (
        warnings.catch_warnings(action="ignore"),
        multiprocessing.get_context("fork").Pool(1) as pool,
    ):
        assert pool.apply_async(fingerprint).get(60) == expected


@every_model
@pytest.mark.parametrize("device", ["torch", CUDA])
def test_a_device_gives_what_the_cpu_gives(name, device, scientists):
    train, _, test = scientists.split(0, 10, random_state=0)
    train, new = train.with_unknown(test), [("Ada", "lived in", "Paris")]
    options = {"dtype": "float64"} | ({"dropout": 0.2} if name.startswith("Conv") else {})

    def answers(device):
        model = quick(name, 1, device=device, **options).fit(train)
        found = (
            tk.discover(model, "lived in", k=3),
            model.complete(tail="Paris", relation="lived in"),
        )
        more = [tk.fold_in(model, new).score_triples(new)] if name == "ERMLP" else []
        return tk.evaluate(model, test).ranks, *(table["score"] for table in found), *more

    expected = answers("cpu")
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        patch.setattr("tensorkg.neural.learner._SHARD_SIZES", (64, 64))
        stack.enter_context(like_a_gpu(2**14) if device == "torch" else torch.device("meta"))
        for ours, theirs in zip(answers(device), expected):
            assert_allclose(ours, theirs, 1e-6, 1e-7)


@pytest.mark.parametrize("name", ["TransE", "ConvE", "NTN", "TransHExt"])
def test_the_tasks_take_a_neural_model(name, towns, tmp_path):
    train, valid, test = towns.split(60, 60, random_state=0)
    model = quick(name, 8, rank=12).fit(train)

    def share_in_town(table, first, second):
        return np.mean(table[first].str[-1] == table[second].str[-1])

    wrong = [(f"p{i} 0", "visits", f"inn{i} 3") for i in range(8)]
    calibrated = tk.calibrate(model, valid)
    assert tk.check(calibrated, test)["probability"].mean() > 0.4
    assert tk.check(calibrated, wrong)["probability"].mean() < 0.2
    assert share_in_town(tk.discover(model, k=20), "head", "tail") > 0.9
    assert share_in_town(tk.similar(model, "p1 2", k=5), "entity", "other") > 0.7
    assert len(tk.explain(model, *test.to_frame().iloc[0, :3]))
    larger = tk.fold_in(model, [("new 4", "knows", f"p{i} 4") for i in range(5)])
    assert share_in_town(larger.complete("new 4", "knows", k=3), "head", "tail") > 0.6
    assert np.array_equal(larger.score_triples(test), model.score_triples(test))
    tk.export(model, tmp_path / "relations.csv", relations=True)
    assert len(pd.read_csv(tmp_path / "relations.csv")) == 2
    assert model.entity_embeddings().shape == (len(towns.entities), 12)


def test_the_tasks_that_refit(towns):
    rows = [*towns.to_frame().iloc[:, :3].itertuples(index=False), ("p0 0", "visits", "inn0 5")]
    model = quick("TransE", 4, rank=8).fit(rows)
    assert ("p0 0", "inn0 5") in zip(*tk.find_errors(model, 2, k=5)[["head", "tail"]].T.to_numpy())
    ranks = tk.select_rank(model, towns, [2, 8], restarts=2)
    assert (ranks["mrr"] > 3 * ranks["baseline"]).all()
    folds = tk.cross_validate_cells(model, towns, 2)
    assert (folds["auc_pr"] > 3 * folds["baseline"]).all()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (tk.concepts, "not a sum of components"),
        (tk.similar, "needs a bilinear model"),
        (lambda model: model.to_tensorly(), "no tensor factorization"),
    ],
)
def test_what_needs_a_bilinear_model_says_so(ask, message, scientists):
    with pytest.raises(ValueError, match=message):
        ask(quick("TransE").fit(scientists))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TransE(norm=3), "norm must be 1 or 2"),
        (TransE(solver=tk.ALS()), r"takes solver=tk.SGD\(\)"),
        (TransE(solver=tk.SGD(relation_weight=1)), "no relation_weight"),
        (TransE(solver=tk.SGD(batch_size=0)), "batch_size"),
        (TransH(rules=[tk.Symmetric("worked with")]), "ties no parameters"),
        (ConvE(dropout=1), "dropout must be below 1"),
        (ConvKB(filters=0), "filters"),
        (ConvKB(l2=-1), "l2"),
        (ERMLP(hidden=2.5), "hidden"),
        (NTN(slices=None), "slices"),
        (WeExt(ConvE()), "base must be"),
        (WeExt(emphasis=2), "from 0 to 1"),
        (ConvKB(solver=tk.SGD(init=TransE())), "not fitted"),
        (WeExt(TransH), "base must be"),
        (WeExt(error="absolute"), "error must be"),
        (TransH(solver=tk.SGD(learning_rate=1e20)), "diverged"),
    ],
)
def test_bad_settings_are_refused_by_name(model, message, scientists):
    with pytest.raises(ValueError, match=message):
        model.fit(scientists)


@pytest.mark.parametrize("model", [TransR(10**5), ConvKB(filters=10**8), ERMLP(hidden=10**9)])
def test_a_fit_too_large_for_memory_is_refused(model, scientists):
    with pytest.raises(MemoryError, match="Lower the rank"):
        model.fit(scientists)


@every_model
def test_odd_graphs_give_finite_scores(name):
    lone = tk.KnowledgeGraph.from_triples(
        [("a", "r", "a")], entities=["a", "b"], relations=["q", "r"]
    )
    for graph in (lone, tk.KnowledgeGraph.from_triples([("a", "r", "a")])):
        for loss in ("softmax", "margin"):
            model = quick(name, rank=1).set_params(solver__loss=loss).fit(graph)
            assert np.isfinite(model.score_triples(graph)).all()


def test_entities_in_no_fact_learn_to_score_low(towns):
    graph = tk.KnowledgeGraph.from_triples(towns.to_frame(), entities=[*towns.entities, "x", "y"])
    best = quick("TransE", 8, rank=16).fit(graph).complete([*towns.entities[:30]], "knows", k=3)
    assert not best["tail"].isin(["x", "y"]).any()


def test_options_set_after_the_fit_leave_its_answers_alone(scientists):
    for model, change in [
        (quick("ConvKB"), {"filters": 9}),
        (quick("TransE"), {"norm": 3}),
        (quick("TransHExt"), {"base": TransR()}),
    ]:
        before, title = model.fit(scientists).score_triples(scientists), model.title
        assert np.array_equal(model.set_params(**change).score_triples(scientists), before)
        assert model.title == title


def test_a_start_is_matched_by_label_and_by_name(towns, scientists):
    first = quick("TransE", 8).fit(towns)
    rows = [("new", "knows", "p0 0"), *towns.to_frame().iloc[::-1, :3].itertuples(index=False)]
    for name in ("ConvKB", "TransHExt"):
        model = quick(name, 1, first).set_params(solver__learning_rate=1e-9).fit(rows)
        assert_frame_equal(
            model.entity_embeddings().loc[towns.entities],
            first.entity_embeddings(),
            check_names=False,
        )
    assert quick("TransE", 1, first.factors_).fit(towns).score(towns) > 0.8 * first.score(towns)
    ntn = quick("NTN", 1, quick("ConvKB").fit(towns)).set_params(solver__learning_rate=1e-9)
    assert_allclose(ntn.fit(towns).factors_.weights, 1, 1e-6)  # ConvKB's are of another kind
    assert np.isfinite(quick("NTN", 1, "spectral").fit(towns).factors_.entities).all()
    for init, message in [(tk.CP(6).fit(towns), "tk.neural of rank 6"), (first, "knows none")]:
        with pytest.raises(ValueError, match=message):
            quick("TransE", 1, init).fit(scientists)


def test_convkb_starts_from_a_fitted_transe(towns):
    train, _, test = towns.split(0, 100, random_state=0)
    still = {"solver__learning_rate": 1e-9}
    mrrs = [
        quick("ConvKB", 1, x).set_params(**still).fit(train).score(test) for x in ("auto", "random")
    ]
    assert mrrs[0] > 3 * mrrs[1]


@pytest.mark.parametrize("error", ["squared", "relative"])
def test_weext_predicts_links_and_weights(weighted, error):
    train, test = weighted
    model = quick("TransHExt", 15, rank=16, error=error).fit(train)
    result, weights = tk.evaluate(model, test), model.predict_weights(test)
    assert result.mrr > 2 * result.popularity_mrr
    assert result.mse == pytest.approx(np.mean((weights - test.values) ** 2))
    assert result.mse < result.constant_mse / (3 if error == "squared" else 1)
    assert np.array_equal(tk.check(model, test)["weight"], weights)
    for table in (model.complete("p0 5", "visits", k=2), tk.discover(model, k=2)):
        assert_allclose(table["weight"], model.predict_weights(table.iloc[:, :3]), 1e-5)


def test_weext_learns_only_the_weights_that_it_is_told_to_trust():
    rows = [
        ("a", "r", "b", 1e25),
        ("b", "r", "c", 2e25),
        ("c", "r", "a", 0),
        ("a", "r", "c", -1e29),
    ]
    model = quick("TransHExt").fit(rows, sample_weight=[1, 1, 1, 0])
    assert_allclose(model.factors_.weight_range, [1e25, 2e25], 1e-6)
    assert_allclose(model.factors_.weight_scale, [1.5e25, 0.5e25], 1e-6)
    with pytest.raises(ValueError, match="learns positive weights"):
        model.fit(rows)


def test_weights_scale_with_the_values(weighted):
    train, test = weighted
    small = replace(train, values=train.values / 2**20)
    ours, theirs = (quick("TransHExt", dtype="float64").fit(x) for x in (train, small))
    assert_allclose(ours.predict_weights(test), 2**20 * theirs.predict_weights(test))


def test_weext_takes_the_settings_of_its_base():
    base = TransE(7, random_state=3, norm=1)
    model = clone(WeExt(base, n_jobs=1).set_params(random_state=None))
    assert (model.title, model.rank, model.random_state, model.n_jobs) == ("TransEExt", 7, 3, 1)
    model = WeExt(base).set_params(base__rank=9, base__norm=2, base__solver__reg=0.5)
    assert (model.rank, model.base.norm, model.solver.reg, base.norm) == (9, 2, 0.5, 1)
    assert (WeExt().title, model.set_params(base=TransR()).rank) == ("TransHExt", 100)
    assert WeExt(rank=32).set_params(base=TransE(8)).rank == 32


def test_without_emphasis_the_links_are_the_bases(weighted):
    base = quick("TransH").set_params(solver__batch_size=1500)
    assert same_factors(WeExt(base, emphasis=0).fit(weighted[0]), base.fit(weighted[0]))


def test_the_papers_conve_fits_a_small_machine(towns, monkeypatch):
    sizes = []
    monkeypatch.setattr("tensorkg.engines.cpu.engine.require_memory", lambda x, *_: sizes.append(x))
    ConvE(solver=tk.SGD(max_iter=1, batch_size=500), filters=32).fit(towns)
    assert 1e8 < sizes[0] < 1e9


def test_the_commands_take_neural_models(run):
    run("fit facts.csv -o m.tkg --model TransEExt --norm 1 --emphasis 1 --rank 4 --max-iter 2")
    base = {"model": "TransE", "norm": 1}
    assert tk.load("m.tkg").options_ == {"base": base, "error": "squared", "emphasis": 1}
    assert "MRR" in run("evaluate m.tkg facts.csv")
    assert "weight" in run("complete m.tkg --relation", "lived in", "--tail", "Paris")
    assert "TransEExt" in run("info m.tkg")
    assert "TransH has no --norm" in run(
        "fit facts.csv -o m.tkg --model transh --norm 1", fails=True
    )


def test_only_this_package_needs_torch(scientists, tmp_path):
    quick("TransE").fit(scientists).save(tmp_path / "m.tkg")
    script = (
        "import sys, tensorkg as tk, tensorkg.cli; from tensorkg import *\n"
        "assert 'torch' not in sys.modules; sys.modules['torch'] = None\n"
        f"tk.load({str(tmp_path / 'm.tkg')!r})"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert 'tensorkg.neural needs torch: install tensorkg with its "torch"' in done.stderr[-200:]
