"""Every example in the README, the manual and the notebooks runs."""

import json
import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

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
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for line in re.findall(r"^tensorkg (.*)", block, re.MULTILINE):
            assert CliRunner().invoke(app, shlex.split(line)).exit_code == 0, line
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists()


def test_the_notebooks_claim_holds():
    cells = json.loads((ROOT / "notebooks/first-steps.ipynb").read_text(encoding="utf-8"))["cells"]
    names = {}
    exec("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"), names)
    assert names["result"].mrr > names["result"].popularity_mrr
