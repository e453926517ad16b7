"""The command line, through its real entry point."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import tensorkg as tk
from tensorkg.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, scientists):
    """Runs a command beside facts.csv. Gives its output, or its error if it fails."""
    monkeypatch.chdir(tmp_path)
    scientists.to_frame().iloc[:, :3].to_csv("facts.csv", index=False)

    def run(line, *more, fails=False):
        monkeypatch.setattr(sys, "argv", ["tensorkg", *line.split(), *more])
        with pytest.raises(SystemExit) as stop:
            main()
        assert bool(stop.value.code) == fails, stop.value.code
        return stop.value.code if fails else capsys.readouterr().out

    return run


def test_the_demo_finds_the_missing_facts(run):
    blocks = run("demo").split("?\n")[1:]
    best = [block.splitlines()[0].split(maxsplit=1)[1] for block in blocks]
    assert best == ["Paris", "mathematics", "the Kaiser Wilhelm Society"]


@pytest.mark.parametrize("model", [tk.SimplE, tk.CP, tk.RESCAL])
def test_the_commands_give_the_librarys_results(run, model):
    run("split facts.csv -o parts --valid 10 --test 0.1")
    train, valid, test = (tk.read(f"parts/{name}.tsv") for name in ("train", "valid", "test"))
    assert (len(train), len(valid), len(test)) == (124, 10, 15)
    options = f"--model {model.__name__} --rank 8 --seed 3 --valid parts/valid.tsv --reg 0.02"
    assert run(f"fit parts/train.tsv -o m.tkg {options}") == ""
    fitted = model(8, random_state=3).set_params(solver__reg=0.02).fit(train, valid)

    result, line = (
        tk.evaluate(fitted, test, [valid]),
        "evaluate m.tkg parts/test.tsv --known parts/valid.tsv",
    )
    assert json.loads(run(line, "--json")) == result.to_dict()
    assert run(line) == f"{result}\n"
    assert len(json.loads(run(line, "--by-relation", "--json"))) == len(result.by_relation())

    question = "complete m.tkg -k 3 --tail Paris --relation", "lived in"
    answers = fitted.complete(tail="Paris", relation="lived in", k=3)
    assert json.loads(run(*question, "--json")) == answers.to_dict("records")
    lines = [line.split("\t") for line in run(*question).splitlines()]
    assert [line[0] for line in lines] == ["head", *answers["head"]]
    assert json.loads(run("info m.tkg --json"))["model"] == model.__name__


def test_info(run):
    assert run("info facts.csv").startswith("149 triples, 48 entities and 5 relations")
    Path("odd.txt").write_text("title\nb:a:r\n", encoding="utf-16")
    found = run("info odd.txt --json --sep : --columns 1,2,0 --skip-rows 1 --encoding utf-16")
    assert json.loads(found)["triples_by_relation"] == {"r": 1}


def test_a_model_with_number_labels_answers_text(run):
    tk.SimplE(4, random_state=0).fit([(7, 0, 8), (8, 0, 9)]).save("m.tkg")
    found = json.loads(run("complete m.tkg --head 7 --relation 0 --include-known -k 1 --json"))
    assert found[0]["tail"] == "8"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info missing.tsv", "missing.tsv: No such file"),
        ("info latin.csv", "with --encoding."),
        ("fit facts.csv -o nowhere/m.tkg", "No such folder"),
        ("fit facts.csv -o facts.csv", "not a model file"),
        ("fit facts.csv -o m.tkg --model transe", "SimplE or CP or RESCAL"),
        ("fit facts.csv -o m.tkg --model rescal --solver weighted-als", "must be ALS"),
        ("fit facts.csv -o m.tkg --model cp --unobserved 3", "ALS has no --unobserved"),
        ("fit facts.csv -o m.tkg --rank 0", "rank must be"),
        ("fit facts.csv -o m.tkg --rank 100000000", "GB of memory"),
        ("split facts.csv -o parts --test 0.9", "can be held out"),
        ("evaluate facts.csv facts.csv", "not a tensorkg model"),
        ("complete m.tkg --head Pari --tail Berlin --include-known", "Did you mean 'Paris'"),
        ("complete m.tkg --head Paris --tail Berlin", "as --known."),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, line, message):
    Path("latin.csv").write_text("é,r,b", encoding="latin-1")
    run("fit facts.csv -o m.tkg --rank 2 --no-facts")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    error = run(line, fails=True)
    assert message in error
    assert "\n" not in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_split_replaces_files_only_on_request_and_never_its_input(run):
    run("split facts.csv -o parts")
    assert "--force" in run("split facts.csv -o parts", fails=True)
    assert "train.tsv" in run("split facts.csv -o parts --force")
    assert "also an input" in run("split parts/train.tsv -o parts --force", fails=True)


def test_a_process_fails_without_a_traceback(tmp_path):
    command = [sys.executable, "-m", "tensorkg", "info", "missing.tsv"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)


def test_repeated_options_ask_a_batch_and_valid_may_lack_a_symmetric_relation(run):
    Path("valid.csv").write_text("Marie Curie,lived in,Paris\n")
    run("fit facts.csv -o m.tkg --rank 4 --valid valid.csv --symmetric", "worked with")
    found = json.loads(
        run("complete m.tkg --json -k 1 --tail Paris --tail Berlin --relation", "lived in")
    )
    assert [row["tail"] for row in found] == ["Paris", "Berlin"]


def test_fit_does_not_replace_a_zip_that_is_no_model(run):
    zipfile.ZipFile("book.xlsx", "w").close()
    assert "not a model file" in run("fit facts.csv -o book.xlsx", fails=True)
