import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensorkg as tk


@pytest.fixture(scope="module")
def info(towns):
    types = ["inn" if label.startswith("inn") else "person" for label in towns.entities]
    return pd.DataFrame({"Name": towns.entities.str.upper(), "kind": types}, towns.entities)


@pytest.fixture(scope="module")
def model(towns, info):
    return tk.SimplE(12, random_state=0).fit(towns.with_entity_info(info, type="kind"))


@pytest.mark.parametrize(
    ("ask", "columns"),
    [
        (lambda m: m.complete("p0 0", "visits"), ["head", "tail"]),
        (lambda m: m.complete(["p0 0", "p0 1"], "visits"), ["head", "tail"]),
        (lambda m: tk.evaluate(m, [("p0 0", "visits", "inn0 1")]).to_frame(), ["head", "tail"]),
        (lambda m: tk.check(m, [("p0 0", "visits", "inn0 1")]), ["head", "tail"]),
        (lambda m: tk.find_errors(m, 2).dropna(), ["head", "likelier_head", "likelier_tail"]),
        (tk.discover, ["head", "tail"]),
        (tk.similar, ["entity", "other"]),
        (lambda m: tk.similar(m, "p0 0"), ["entity", "other"]),
        (lambda m: tk.explain(m, "p0 0", "visits", "inn0 0"), ["head", "tail"]),
    ],
)
def test_names_and_types_are_in_every_table(model, info, ask, columns):
    table = ask(model)
    assert len(table)
    for column in columns:
        assert table[f"{column}_name"].tolist() == info["Name"][table[column]].tolist()
        assert table[f"{column}_type"].tolist() == info["kind"][table[column]].tolist()


def test_concepts_name_entities_and_not_relations(model):
    table = tk.concepts(model)
    assert table["name"].tolist() == [
        None if x.role == "relation" else x.label.upper() for x in table.itertuples()
    ]


def test_a_graph_keeps_them_through_splits_and_its_frame_fits_again(towns, info):
    _, valid, _ = towns.with_entity_info(info).split(random_state=0)
    frame = valid.to_frame()
    assert list(frame) == ["head", "relation", "tail", "value", "head_name", "tail_name"]
    assert len(tk.KnowledgeGraph.from_triples(frame)) == len(valid)


def test_types_restrict_candidates(model):
    one = model.complete("p0 0", "visits", k=1000)
    batch = model.complete("p0 0", ["knows", "visits"], k=1000)
    assert set(one["tail_type"]) == {"inn"}
    pd.testing.assert_frame_equal(batch[-len(one) :].reset_index(drop=True), one)
    assert set(batch["tail_type"][: -len(one)]) == {"person"}
    everything = tk.discover(model, "visits", k=10**6, exhaustive=True)
    assert {*zip(everything["head_type"], everything["tail_type"])} == {("person", "inn")}
    for by in ("cosine", "duplicate"):
        assert set(tk.similar(model, "inn0 0", k=1000, by=by)["other_type"]) == {"inn"}
    people = model.complete("p0 0", "visits", candidates=model.entities_of("person"))
    assert set(people["tail_type"]) == {"person"}


def test_an_entity_without_a_type_is_always_a_candidate(towns, info):
    model = tk.CP(4, random_state=0).fit(towns).with_entity_info(info.drop("p5 5"), type="kind")
    answers = model.complete("p0 0", "visits", k=1000)
    assert answers.query("tail_type != 'inn'")["tail"].tolist() == ["p5 5"]


@given(st.lists(st.none() | st.text(min_size=1), min_size=3, max_size=3))
def test_any_names_are_saved(tmp_path, names):
    frame = pd.DataFrame(
        {"entity": [1, 2, 3], "name": pd.Series(names, dtype=object), "type": [7, np.nan, 7]}
    )
    model = tk.CP(1, tk.ALS(max_iter=1)).fit([(1, "r", 2), (2, "r", 3)]).with_entity_info(frame)
    model.save(tmp_path / "model.tkg")
    fields = tk.load(tmp_path / "model.tkg").entity_info_.fields
    assert (fields["name"].tolist(), fields["type"].tolist()) == (names, ["7", None, "7"])


def test_more_info_adds_to_what_is_there(model):
    renamed = model.with_entity_info(pd.Series({"p0 0": "Ada"}, name="name"))
    row = tk.check(renamed, [("p0 0", "knows", "p1 0")]).iloc[0]
    assert (row.head_name, row.head_type, row.tail_name) == ("Ada", "person", "P1 0")


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        ({"entity": ["p0 0"], "label": ["x"]}, {}, "Rename them"),
        ({"entity": ["p0 0"], "name": ["x"]}, {"type": "kind"}, "type='kind' is not among"),
        ({"id": ["p0 0"], "name": ["x"]}, {}, 'a column named "entity"'),
        ({"entity": ["p0 0", "p0 0"], "type": ["x", "y"]}, {}, "has the types 'x' and 'y'"),
        ({"entity": ["p0 0"], "type": [["x", "y"]]}, {}, "holds lists"),
    ],
)
def test_unclear_tables_are_refused(towns, frame, options, message):
    with pytest.raises(ValueError, match=message):
        towns.with_entity_info(pd.DataFrame(frame), **options)


def test_a_file_of_names_is_read_as_text(tmp_path):
    (tmp_path / "info.csv").write_text('entity,name\n007,1984\nNA,2001\n7,"a, b"\n')
    found = tk.read_entity_info(tmp_path / "info.csv")
    assert found["name"].to_dict() == {"007": "1984", "NA": "2001", "7": "a, b"}
