"""The command line, through its real entry point."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tensorkg as tk


def test_the_demo_finds_the_missing_facts(run):
    blocks = run("demo").split("?\n")[1:]
    best = [block.splitlines()[0].split(maxsplit=1)[1] for block in blocks]
    assert best == ["Paris", "mathematics", "the Kaiser Wilhelm Society"]


@pytest.mark.parametrize(
    "model", [tk.SimplE, tk.ComplEx, tk.DistMult, tk.CP, tk.RESCAL, tk.ASALSAN]
)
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
        ("fit facts.csv -o m.tkg --model rotate", "SimplE or ComplEx or DistMult"),
        ("fit facts.csv -o m.tkg --model rescal --solver weighted-als", "must be ALS"),
        ("fit facts.csv -o m.tkg --model cp --unobserved 3", "ALS has no --unobserved"),
        ("fit facts.csv -o m.tkg --nonnegative", "belongs to --solver ALS"),
        ("fit facts.csv -o m.tkg --init svd", "--init must be"),
        ("fit facts.csv -o m.tkg --sample-weight 3", "--columns"),
        ("select-rank facts.csv --ranks 2,x", "ranks must be a whole number"),
        ("cross-validate facts.csv --grid depth=1,2", "'depth'"),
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


def test_fit_takes_every_kind_of_input_and_setting(run, scientists):
    rows = scientists.to_frame()
    rows[:3].to_csv("unsure.csv", index=False)
    pd.DataFrame({"long": scientists.entities.str.len() > 9}, scientists.entities).to_csv("a.csv")
    assert "takes no --attributes." in run("fit facts.csv -o m.tkg --attributes a.csv", fails=True)
    options = "--unknown unsure.csv --attributes a.csv --init spectral --no-accelerate"
    run(f"fit facts.csv -o m.tkg --model rescal --rank 5 --nonnegative {options}")
    solver = tk.ALS(init="spectral", nonnegative=True, accelerate=False)
    expected = tk.RESCAL(5, solver, random_state=0).fit(
        scientists.with_unknown(rows[:3]), attributes=tk.read_attributes("a.csv")
    )
    assert tk.load("m.tkg").score_attributes().equals(expected.score_attributes())

    run("fit facts.csv -o m.tkg --model rescal --init m.tkg --reg 0.1 --reg 0.2")
    warm = tk.RESCAL(5, tk.ALS((0.1, 0.2), init=expected), random_state=0).fit(scientists)
    assert tk.load("m.tkg").history_["objective"].equals(warm.history_["objective"])


def test_values_and_weights_come_from_columns(run, scientists):
    rows = scientists.to_frame().assign(value=np.arange(149) % 4 + 1, trust=np.arange(149) % 3)
    rows.to_csv("w.csv", index=False)
    rows.iloc[:2, :3].to_csv("unsure.csv", index=False)
    options = "--columns head,relation,tail,value --sample-weight trust --unknown unsure.csv"
    run(f"fit w.csv -o m.tkg --rank 4 --unobserved 0 {options}")
    graph = tk.KnowledgeGraph.from_triples(rows).with_unknown(rows[:2])
    model = tk.SimplE(4, tk.WeightedALS(0), random_state=0)
    expected = tk.evaluate(model.fit(graph, sample_weight=rows["trust"][2:]), rows)
    assert json.loads(run("evaluate m.tkg w.csv --json"))["mse"] == expected.mse


def test_selecting_and_cross_validating_give_the_librarys_tables(run, scientists):
    found = json.loads(run("select-rank facts.csv --model cp --ranks 2,8 --restarts 2 --json"))
    assert found == tk.select_rank(tk.CP(random_state=0), scientists, [2, 8], 2).to_dict("records")
    only = json.loads(run("select-rank facts.csv --ranks 2 --restarts 1 --json"))[0]
    assert only["relative_error"] is only["agreement"] is None

    line = "cross-validate facts.csv --model rescal --rank 6 --folds 3 --json"
    line += " --grid reg=0.01 --grid reg=0.3"
    grid = {"solver__reg": [0.01, 0.3]}
    table = tk.cross_validate_cells(tk.RESCAL(6, random_state=0), scientists, 3, grid=grid)
    assert json.loads(run(line)) == table.reset_index().to_dict("records")


def test_every_setting_of_sgd_is_an_option(run):
    settings = "--loss softmax --negatives 7 --learning-rate 0.3 --batch-size 9 --reg 0.02"
    more = "--penalty l2 --max-iter 4 --no-decay --balance 0.5 --relation-weight 0.2 --tol 0"
    run(f"fit facts.csv -o m.tkg --rank 4 --solver sgd --ignr {settings} {more}")
    wanted = tk.SGD("softmax", 7, 0.3, 9, 0.02, "l2", 4, "auto", False, 0.5, 0.2, 0)
    assert tk.load("m.tkg").solver_.get_params() == wanted.get_params()
    assert json.loads(run("info m.tkg --json"))["ignr"] is True
    assert "CP has no --ignr" in run("fit facts.csv -o m.tkg --model cp --ignr", fails=True)


def test_suggested_rules_can_be_given_back(run):
    rows = [(f"e{i}", "part of", f"e{i + 50}") for i in range(20)]
    rows += [(t, 'has "part"', h) for h, _, t in rows[1:]]
    pd.DataFrame(rows).to_csv("parts.csv", index=False, header=False)
    Path("rules.tsv").write_text(run("suggest-rules parts.csv"))
    run("fit parts.csv -o m.tkg --rank 30 --rules rules.tsv")
    assert tk.load("m.tkg").rules == [tk.Inverse("part of", 'has "part"')]
    answer = run("complete m.tkg --head e50 -k 1 --json --relation", 'has "part"')
    assert json.loads(answer)[0]["tail"] == "e0"
    assert "Use --solver SGD." in run(
        "fit parts.csv -o m.tkg --model rescal --rules rules.tsv", fails=True
    )
    assert "Unknown relation" in run("fit facts.csv -o m.tkg --rules rules.tsv", fails=True)


@pytest.fixture
def asked(run, scientists):
    """A model file with names and types, and the same model in Python."""
    info = pd.DataFrame({"name": scientists.entities.str.upper()}, scientists.entities)
    cities = scientists.to_frame().query("relation == 'lived in'")["tail"]
    info.assign(type=np.where(info.index.isin(cities), "city", None)).to_csv("info.csv")
    run("split facts.csv -o parts --valid 20 --test 10")
    run("fit parts/train.tsv -o m.tkg --rank 8 --entity-info info.csv")
    return tk.load("m.tkg")


@pytest.mark.parametrize(
    ("line", "ask"),
    [
        ("check m.tkg parts/test.tsv", lambda m: tk.check(m, tk.read("parts/test.tsv"))),
        (
            "check m.tkg --head x --relation y --tail Paris",
            lambda m: tk.check(m, [("x", "y", "Paris")]),
        ),
        ("find-errors m.tkg --folds 2 -k 7", lambda m: tk.find_errors(m, 2, k=7)),
        ("discover m.tkg --exhaustive -k 7", lambda m: tk.discover(m, k=7, exhaustive=True)),
        ("discover m.tkg --tail-type city", lambda m: tk.discover(m, tails=m.entities_of("city"))),
        ("similar m.tkg", tk.similar),
        (
            "similar m.tkg --entity Paris --type city",
            lambda m: tk.similar(m, "Paris", candidates=m.entities_of("city")),
        ),
        ("concepts m.tkg --components 2", lambda m: tk.concepts(m, components=2)),
    ],
)
def test_the_tasks_give_the_librarys_tables(run, asked, line, ask):
    texts = run(line), ask(asked).to_csv(sep="\t", index=False)
    found, expected = (pd.read_csv(io.StringIO(text), sep="\t") for text in texts)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    assert run(line + " -o table.tsv") == ""
    assert Path("table.tsv").read_text("utf-8") == texts[0]
    assert len(json.loads(run(line + " --json"))) == len(ask(asked))


def test_calibrating_folding_in_and_explaining(run, asked):
    run("calibrate m.tkg parts/valid.tsv -o m.tkg --true-share 0.2")
    Path("new.csv").write_text("Ada,lived in,Paris\nAda,lived in,Paris\n")
    assert [row["verdict"] for row in json.loads(run("check m.tkg new.csv --json"))] == [
        "unknown"
    ] * 2
    run("fold-in m.tkg new.csv -o larger.tkg")
    assert json.loads(run("check larger.tkg new.csv --json"))[0]["probability"] > 0
    assert json.loads(run("info larger.tkg --json"))["true_share"] == 0.2
    why = run("explain larger.tkg --head Ada --tail Paris --json --relation", "lived in")
    assert json.loads(why)[0]["support"] > 0
    assert "not a model file" in run("fold-in m.tkg new.csv -o facts.csv", fails=True)


def test_calibrating_keeps_the_type_of_a_models_labels(run):
    graph = tk.KnowledgeGraph.from_tensor(np.random.default_rng(0).random((12, 12, 2)) < 0.3)
    train, valid, _ = graph.split(10, 0, random_state=0)
    tk.CP(2).fit(train).save("m.tkg")
    valid.to_frame().to_csv("valid.csv", index=False)
    run("calibrate m.tkg valid.csv -o m.tkg")
    assert tk.check(tk.load("m.tkg"), valid)["probability"].notna().all()


def test_export_replaces_nothing_unasked(run, asked):
    assert "--force" in run("export m.tkg -o facts.csv", fails=True)
    assert "also an input" in run("export m.tkg -o m.tkg --format tsv --force", fails=True)
    assert "--format" in run("export m.tkg -o e.xyz", fails=True)
    run("export m.tkg -o e.tsv --relations")
    assert pd.read_csv("e.tsv", sep="\t")["relation"].tolist() == asked.relations_.tolist()


def test_info_says_what_it_understood(run):
    Path("odd.csv").write_text("Facts\nObject;Subject;Predicate;Weight\nb;a;r;0,5\nb;a;r;0,5\n")
    text = run("info odd.csv")
    for part in ("semicolon", "'Subject'", "column 3, 'Weight'", "header: 1", "merged: 1"):
        assert part in text
    assert json.loads(run("info odd.csv --json"))["files"][0]["understood"]["head"].startswith(
        "column 1"
    )


@pytest.mark.parametrize("suffix", ["tsv", "csv", "parquet", "xlsx", "jsonl", "nt.gz", "tns"])
def test_convert_and_split_into_each_format(run, scientists, suffix):
    run(f"convert facts.csv -o copy.{suffix}")
    assert run(f"convert copy.{suffix} -o - --to csv") == Path("facts.csv").read_text("utf-8")
    run(f"split copy.{suffix} -o parts --to {suffix}")
    assert len(tk.read(Path("parts").iterdir())) == len(scientists)


def test_standard_input(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"<x:a> <x:r> <x:b> .")))
    assert run("convert - --format nt -o -") == "head\trelation\ttail\nx:a\tx:r\tx:b\n"
    assert "only once" in run("info -", fails=True)


def test_number_labels_of_a_file_are_matched_as_text(run):
    Path("x.tns").write_text("1 2 1 1\n2 3 1 1\n")
    run("fit x.tns -o m.tkg --rank 2 --symmetric 0")
    assert json.loads(run("check m.tkg x.tns --json"))[0]["verdict"] == "known"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv -o nowhere/m.tkg", "No such folder"),
        ("fit facts.csv -o m.tkg --checkpoint m.tkg", "different files"),
        ("fit facts.csv -o m.tkg --checkpoint facts.csv", "is not a"),
        ("select-rank absent.csv -o nowhere/ranks.csv", "No such folder"),
        ("find-errors absent.tkg -o errors.docx", "End it in"),
        ("suggest-rules facts.csv -o facts.csv --force", "also an input"),
        ("convert absent.csv -o facts.csv", "--force"),
        ("split absent.csv -o facts.csv/parts", "No such folder"),
    ],
)
def test_an_output_is_checked_before_any_work(run, line, message):
    assert message in run(line, fails=True)


def test_a_table_of_results_can_be_checked(run):
    run("fit facts.csv -o m.tkg --rank 4")
    run("discover m.tkg -k 3 -o new.csv")
    assert len(json.loads(run("check m.tkg new.csv --json"))) == 3
    assert "needs a file" in run("fit facts.csv -o -", fails=True)


def test_no_facts_holds_for_the_checkpoint_too(run):
    for _ in range(2):
        run("fit facts.csv -o m.tkg --rank 4 --no-facts --checkpoint kept.tkg --resume")
        assert tk.load("kept.tkg").facts_ is None


def test_a_mirrored_triple_is_no_longer_unknown(run):
    Path("x.tns").write_text("1 2 1 1\n2 1 1 nan\n3 1 1 2\n")
    run("fit x.tns -o m.tkg --model cp --solver als --rank 2 --symmetric 0")
    expected = tk.CP(2, random_state=0).fit(tk.read("x.tns", symmetric=[0]))
    assert all(map(np.array_equal, tk.load("m.tkg").factors_, expected.factors_))
