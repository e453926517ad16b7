"""Every example in the README, the manual and the notebooks runs."""

import json
import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import tensorkg as tk
from tensorkg.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def beside_a_graph(tmp_path, monkeypatch, scientists):
    monkeypatch.chdir(tmp_path)
    scientists.to_frame().to_csv("facts.tsv", sep="\t", index=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_and_its_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {"__name__": "__main__"})
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for line in re.findall(r"^tensorkg (.*)", block, re.MULTILINE):
            assert CliRunner().invoke(app, shlex.split(line)).exit_code == 0, line
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists()


def run_notebook(name):
    cells = json.loads((ROOT / f"notebooks/{name}.ipynb").read_text(encoding="utf-8"))["cells"]
    names = {}
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), names)
    return SimpleNamespace(**names)


def test_the_tours_claims_hold():
    found = run_notebook("tour")
    assert found.result.mrr > found.result.popularity_mrr
    assert found.checked["verdict"].tolist() == ["true", "false", "unknown"]
    assert found.mistake in found.suspects.iloc[:, :3].itertuples(index=False, name=None)
    assert found.larger.complete("A student", "lived in", k=1)["tail"].item() == "Berlin"


def test_the_scipy_notebooks_claims_hold():
    found = run_notebook("scipy-and-tensorly")
    assert len({*zip(found.groups, found.found)}) == len(set(found.found)) == 3
    assert found.error == pytest.approx(found.rescal.relative_error_, abs=1e-3)
    assert found.cp.relative_error_ <= found.their_error
    assert found.chances[1][found.predicted.coords].all()
    assert found.strengths == pytest.approx(found.singular_values, rel=1e-3)


@pytest.mark.usefixtures("benchmark_graph")
def test_the_fact_checking_notebooks_claims_hold():
    found = run_notebook("fact-checking")
    assert found.accuracy > 0.82
    assert found.confirmed > 0.5
    assert {"Lithuania", "pianist"} <= set(found.suspects["tail"])


@pytest.mark.usefixtures("benchmark_graph")
def test_the_kinships_notebooks_claims_hold():
    found = run_notebook("kinships")
    assert found.folds["auc_pr"].mean() > 0.95
    assert found.ranks.loc[found.ranks["recommended"], "rank"].item() in (32, 64)
    assert found.shares.max(axis=1).mean() > 0.95
    assert (found.core.max(axis=1) > 0.75 * found.core.sum(axis=1)).all()
    assert found.following > 0.95


@pytest.mark.usefixtures("benchmark_graph")
def test_the_enron_notebooks_claims_hold():
    found = run_notebook("enron")
    groups, core = found.weights.idxmax(axis=1), found.core.to_numpy()
    assert groups["jeff.dasovich"] == groups["richard.shapiro"] != found.executives
    assert groups["louise.kitchen"] == found.executives
    assert str(found.activity[found.executives].idxmax()) in ("2001-10", "2001-11")
    assert core.trace() > 0.8 * core.sum()


def test_the_reference_has_every_public_name():
    listed = {*re.findall(r"auto\w+:: tensorkg\.([\w.]+)", (ROOT / "docs/api.md").read_text())}
    names = {*tk.__all__} - {"datasets", "plot"}
    for module in ("datasets", "plot", "neural"):
        names |= {f"{module}.{name}" for name in getattr(tk, module).__all__}
    assert names - listed == {"datasets.Dataset"}
