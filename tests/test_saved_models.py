"""Model files that an earlier version wrote. Every later release must open them, whole.

Never change or replace a file in saved/. For a new model or format version, add it to `models`
and run this file, which writes only what is missing.
"""

import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tensorkg as tk
from tensorkg.archives import VERSION
from tensorkg.loading import MODELS

SAVED = Path(__file__).with_name("saved")


def models():
    """Between them they use every optional part of the format."""
    demo, options = tk.datasets.demo(), {"random_state": 0, "verbose": False}
    train, valid, test = demo.split(10, 20, random_state=0)
    info = pd.DataFrame({"name": {"Paris": "Lutèce"}, "type": {"Paris": "city", "Bonn": "city"}})
    rules = [tk.Symmetric("worked with")]
    simple = tk.SimplE(4, rules=rules, **options).fit(train.with_entity_info(info), valid)
    yield "SimplE", tk.calibrate(simple, test, random_state=0)
    yield "SimplE-ignr", tk.SimplE(2, tk.ALS(), ignr=True, dtype="float64", **options).fit(demo)
    yield "ComplEx", tk.ComplEx(2, tk.SGD(max_iter=5), **options).fit(demo)
    both_ways = tk.KnowledgeGraph.from_triples(demo.to_frame(), symmetric=["worked with"])
    yield "DistMult", tk.DistMult(2, tk.SGD(loss="margin", max_iter=5), **options).fit(both_ways)
    table = pd.DataFrame({"size": np.arange(48.0) % 3, "kind": ["x", "y"] * 24}, demo.entities)
    yield "RESCAL", tk.RESCAL(3, **options).fit(demo, attributes=table)
    ends = ["007", 7, 2.5, ("a", 1), b"\xff", pd.Timestamp("2001-02-03 04:05"), "=1+1"]
    times = [pd.Period("1999-11"), datetime.date(2000, 1, 2), datetime.datetime(2001, 1, 1, 12)]
    rows = [(a, times[i % 3], b, 1.0 + i) for i, a in enumerate(ends) for b in ends[i::2]]
    yield "ASALSAN", tk.ASALSAN(2, tk.ALS(nonnegative=True), **options).fit(rows)
    # The probabilities count at most 256 of a hub's links.
    rows = [(h, t % 2, t) for h in range(4) for t in range(4, 330) if h == 0 or (h + t) % 5 < 2]
    hubs, _, held = tk.KnowledgeGraph.from_triples(rows).split(0, 60, random_state=0)
    yield "CP", tk.calibrate(tk.CP(2, **options).fit(hubs), held, random_state=0)
    neural, few = tk.neural, {"solver": tk.SGD(max_iter=5, init="random"), **options}
    for model in [
        *(cls(3, **few) for cls in (neural.TransH, neural.TransR, neural.STransE)),
        neural.TransE(3, norm=1, **few),
        neural.ConvE(12, filters=2, dropout=0.1, **few),
        neural.ConvKB(3, filters=2, l2=0.01, **few),
        neural.ERMLP(3, hidden=5, **few),
        neural.NTN(3, slices=2, **few),
    ]:
        yield model.title, model.fit(demo)
    weighted = demo.to_frame().assign(value=1.0 + np.arange(len(demo)) % 3)
    yield "WeExt", neural.WeExt(neural.TransE(3), error="relative", **few).fit(weighted)


def answers(model):
    """What a model knows, as JSON."""
    ends = model.entities_.tolist()[:12]
    rows = [(h, r, t) for h in ends[:3] for r in model.relations_.tolist()[:3] for t in ends]
    facts = model.table(model.facts_[:, ::25])
    texts = {
        "labels": [*map(ascii, [*ends, *model.relations_.tolist()])],
        "facts": [ascii(row) for row in facts.to_numpy(object, na_value="").tolist()],
        "settings": [
            type(model).__name__,
            model.rank,
            model.dtype,
            model.options_,
            model.stop_reason_,
        ],
        "rules": [[rule.kind, *rule.relations] for rule in model.rules_],
        "symmetric": model.symmetric_.tolist(),
    }
    numbers = {
        "scores": model.score_triples(rows),
        "best": model.complete(ends[0], rows[0][1], k=3)["score"],
        "objectives": model.history_["objective"].to_numpy()[-3:],
        "values": [model.mean_value_, model.value_scale_, model.solver_.max_iter],
    }
    if model.calibration_:
        numbers["probabilities"] = tk.check(model, rows)["probability"]
    if not model.bilinear:  # ConvE's heads have parameters of their own
        numbers["heads"] = model.complete(None, rows[0][1], ends[0], k=3)["score"]
    if hasattr(model, "predict_weights"):
        numbers["weights"] = model.predict_weights(rows)
    if model.attributes_ is not None:
        numbers["attributes"] = model.score_attributes(ends[:3]).to_numpy().ravel()
    return texts, {name: [float(f"{x:.7g}") for x in each] for name, each in numbers.items()}


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.tkg")), ids=lambda x: f"{x.parent.name}/{x.stem}"
)
@pytest.mark.parametrize("mmap", [False, True])
def test_a_saved_model_gives_the_answers_that_it_gave(path, mmap):
    texts, numbers = answers(tk.load(path, mmap=mmap))
    expected_texts, expected = json.loads(path.with_suffix(".json").read_text())
    assert (texts, numbers.keys()) == (expected_texts, expected.keys())
    for name in numbers:
        np.testing.assert_allclose(numbers[name], expected[name], 1e-4, 1e-5, err_msg=name)


def test_each_model_has_a_file_of_the_present_format():
    assert {type(tk.load(path)).__name__ for path in SAVED.glob(f"format-{VERSION}/*.tkg")} == {
        *MODELS
    }


def test_the_files_pin_how_many_links_count(monkeypatch):
    monkeypatch.setattr("tensorkg.scoring.evidence._MOST_LINKS", 300)
    with pytest.raises(AssertionError, match="probabilities"):
        test_a_saved_model_gives_the_answers_that_it_gave(SAVED / "format-1/CP.tkg", False)


if __name__ == "__main__":
    (folder := SAVED / f"format-{VERSION}").mkdir(exist_ok=True)
    for name, model in models():
        if not (folder / f"{name}.tkg").exists():
            model.save(folder / f"{name}.tkg")
            (folder / f"{name}.json").write_text(json.dumps(answers(model)) + "\n")
