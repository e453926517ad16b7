"""Settings that are left out: estimated from the graph, and refined by trial fits."""

import dense
import numpy as np
import pytest

import tensorkg as tk
from tensorkg.models.trials import Trials
from tensorkg.solvers.profile import Profile


@pytest.fixture
def trials(monkeypatch):
    """The solver and the number of cells of every trial run."""
    seen, run = [], Trials._run

    def watched(self, solver, *arguments):
        seen.append((solver, len(self._problem.cells.values)))
        return run(self, solver, *arguments)

    monkeypatch.setattr(Trials, "_run", watched)
    return seen


@pytest.fixture(scope="module")
def graph():
    return dense.random_graph(0, 100, 4, 1500, hubs=True)


def test_novelty_is_the_share_of_facts_that_are_their_pairs_only_link():
    facts = np.int32([[0, 1, 0, 2, 3], [1, 0, 2, 3, 3], [0, 1, 0, 0, 0]])
    assert Profile({}, facts=facts).novelty == 3 / 5


@pytest.mark.parametrize(
    ("solver", "name"),
    [
        (tk.WeightedALS(unobserved=2.345), "unobserved"),
        (tk.WeightedALS(reg=0.01234), "reg"),
        (tk.WeightedALS(max_iter=2), "max_iter"),
        (tk.SGD(reg=0.01234, max_iter=5), "reg"),
        (tk.SGD(balance=0, max_iter=5), "balance"),
    ],
)
def test_a_given_setting_is_kept(solver, name, graph, trials):
    model = tk.SimplE(8, solver, random_state=0).fit(graph)
    assert len(trials) > 1
    assert {getattr(each, name) for each in [model.solver_, *dict(trials)]} == {
        getattr(solver, name)
    }


@pytest.mark.parametrize("solver", [tk.WeightedALS(), tk.SGD(max_iter=5)])
def test_trials_hold_out_a_sample_unless_there_is_valid(solver, graph, trials):
    model = tk.SimplE(8, solver, random_state=0).fit(graph)
    assert all(0.85 * len(graph) < cells < len(graph) for _, cells in trials)
    trials.clear()
    tk.SimplE(8, model.solver_).fit(graph)
    assert not trials
    train, valid, _ = graph.split(0.1, 0, random_state=0)
    model.fit(train, valid)
    assert {cells for _, cells in trials} == {len(train)}


@pytest.mark.parametrize("solver", [tk.WeightedALS(), tk.SGD(max_iter=5)])
def test_labels_and_the_scale_of_values_do_not_sway_the_choice(solver, graph):
    rows = graph.to_frame()
    renamed = rows.map(str).assign(value=1024.0)
    plain, other = (tk.SimplE(8, solver, random_state=0).fit(x) for x in (rows, renamed))
    assert np.allclose(dense.scores(other) / 1024, dense.scores(plain), atol=1e-4)


@pytest.mark.parametrize("model", [tk.SimplE, tk.ComplEx])
@pytest.mark.parametrize("error", [1 / 25, 25])
def test_trials_recover_from_a_poor_estimate(model, error, benchmark_graph, monkeypatch):
    data, solver = benchmark_graph("umls"), model.solvers[0]
    good = model(100, random_state=0).fit(data.train).score(data.valid, [data.test])
    resolve = solver.resolve
    monkeypatch.setattr(solver, "resolve", lambda *given: resolve(*given).scaled("reg", error))
    assert model(100, random_state=0).fit(data.train).score(data.valid, [data.test]) > good - 0.03
