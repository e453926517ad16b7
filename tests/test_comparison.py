"""Several models in one table."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import rows_of

import tensorkg as tk

QUICK = tk.SGD(max_iter=3, reg=0.01, balance=0)


@pytest.fixture(scope="module")
def splits(towns):
    return towns.split(50, 50, random_state=0)


def test_the_table_has_what_evaluate_gives(splits):
    (train, valid, test), models = (
        splits,
        [tk.SimplE(8), tk.neural.TransE(6, QUICK, random_state=5)],
    )
    table = tk.compare(models, splits, keep=True)
    assert table["model"].tolist() == ["SimplE", "TransE"]
    assert not any(hasattr(model, "factors_") for model in models)
    for row, seed in zip(table.itertuples(), (0, 5)):
        result = tk.evaluate(
            models[row.Index].set_params(random_state=seed).fit(train), test, valid
        )
        assert (row.mrr, row.hits_at_10) == (result.mrr, result.hits_at(10))
        assert row.fitted.score(test, valid) == pytest.approx(row.mrr)
        assert row.parameters == sum(factor.size for factor in row.fitted.factors_)
        assert row.megabytes == 4 * row.parameters / 1e6
    assert (table[["fit_seconds", "evaluate_seconds"]] > 0).all(axis=None)
    assert tk.compare(models, splits, on="valid")["mrr"][0] == models[0].score(valid, test)


def test_data_may_be_splits_a_graph_rows_or_slices(splits, towns, tmp_path):
    def mrr(data):
        return tk.compare(tk.CP(4), data)["mrr"].item()

    train, _, test = splits
    assert mrr((train, test)) == mrr([train, None, rows_of(test)]) == mrr((train, test.to_frame()))
    tk.write(towns, tmp_path / "towns.tsv")
    assert mrr(tmp_path / "towns.tsv") == mrr(towns) == mrr(rows_of(towns)) == mrr(towns.to_frame())
    assert mrr(towns.to_slices()) > 0.1


def test_data_may_be_a_data_sets_name(benchmark_graph):
    tables = [tk.compare([tk.CP(4)], data) for data in ("umls", benchmark_graph("umls"))]
    assert tables[0]["mrr"].equals(tables[1]["mrr"])


def test_models_of_one_class_are_told_apart(splits):
    names = tk.compare([tk.CP(2), tk.CP(3), tk.CP(3)], splits)["model"].tolist()
    assert names == ["CP(rank=2)", "CP(rank=3)", "CP(rank=3) #3"]
    models = [tk.neural.WeExt(rank=2, solver=QUICK, emphasis=x, n_jobs=1) for x in (0, 1)]
    names = tk.compare([*models, tk.CP(2), tk.CP(2, tk.ALS(reg=1))], splits)["model"].tolist()
    assert names == ["TransHExt(emphasis=0.0)", "TransHExt(emphasis=1.0)", "CP", "CP(reg=1)"]


def test_triples_that_are_not_held_out_are_pointed_out(splits):
    train, _, test = splits
    with pytest.warns(UserWarning, match="3 of the test triples are in training"):
        tk.compare(tk.CP(2), (train, rows_of(test) + rows_of(train)[:3]))


def test_only_models_that_predict_values_have_an_mse(splits):
    data = [replace(part, values=1.0 + part.coords[2]) for part in splits]
    models = [tk.CP(4, tk.WeightedALS(0)), tk.neural.WeExt(rank=4, solver=QUICK), tk.SimplE(4)]
    table = tk.compare(models, data)
    assert (table["mse"] < table["constant_mse"]).tolist() == [True, True, False]
    assert np.isnan(table["mse"][2])
    assert "mse" not in tk.compare(models[::2], splits)


def test_a_fit_that_diverges_costs_no_other_row(splits):
    wild = tk.DistMult(4, QUICK.changed(learning_rate=1e20))
    with pytest.warns(UserWarning, match="wild has no figures"):
        table = tk.compare({"wild": wild, "$x$": tk.CP(4)}, splits)
    assert table["mrr"].isna().tolist() == [True, False]
    (legend, popularity) = tk.plot.comparison(table).get_legend().get_texts()
    assert (legend.get_text(), legend.get_parse_math()) == ("$x$", False)
    assert popularity.get_text() == "Popularity"
    with pytest.raises(ValueError, match="nothing to draw"):
        tk.plot.comparison(table[:1])


def test_mistakes_are_refused_before_any_long_fit(splits, towns, monkeypatch):
    monkeypatch.setattr("tensorkg.tasks.comparison._figures", None)
    for models, data, options, message in [
        ([tk.CP(), tk.CP(0)], splits, {}, "rank"),
        ([tk.CP], splits, {}, "takes models first"),
        ([tk.CP()], (towns, splits[2]), {}, "not held out"),
        ([], splits, {}, "takes models first"),
        ([tk.CP()], splits[::2], {"on": "valid"}, "no valid split"),
        ([tk.CP()], (splits[0], [("x", "y", "z")]), {}, "unknown to the model"),
        ([tk.CP(2, tk.ALS(init=tk.CP(2).fit(towns)))], towns, {}, "may have seen"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            tk.compare(models, data, **options)


def test_the_command(run):
    line = "compare facts.csv --rank 4 --model cp,rescal --model simple:ignr"
    line += " --model transe:rank=6,max-iter=2,norm=1"
    rows = json.loads(run(f"{line} --json --plot times.svg"))
    assert [(row["model"][:8], row["rank"]) for row in rows] == [
        ("CP", 4),
        ("RESCAL", 4),
        ("simple:i", 4),
        ("transe:r", 6),
    ]
    assert "Seconds to fit" in Path("times.svg").read_text()
    run("split facts.csv -o parts --valid 0.1 --test 0.1")
    run("fit parts/train.tsv -o m.tkg --model cp --rank 4")
    held = "parts/test.tsv --json"
    (row,) = json.loads(
        run(f"compare parts/train.tsv --model cp:rank=4 --valid parts/valid.tsv --test {held}")
    )
    assert row["mrr"] == json.loads(run(f"evaluate m.tkg --known parts/valid.tsv {held}"))["mrr"]
    for more, message in [
        ("--plot times.svg", "Choose another --plot"),
        ("--plot times.txt", "must end in"),
        ("--dataset umls", "Give either"),
        ("--valid parts/valid.tsv", "no --test to rank"),
        ("--model cp:rank", "rank must be a whole number"),
        ("--model cp:norm=1", "CP has no --norm"),
    ]:
        assert message in run(f"compare facts.csv {more}", fails=True)
