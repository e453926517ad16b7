"""Every public function, as a job on a `shapes.Case`, with its peers or its floor.

`job` does any preparation, and gives what is to be timed. So does `floor`: the bare work that the
operation cannot do without. wide_peers.py has the peers' jobs.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from wide_peers import BATCH, NEURAL, sweeps_at

import tensorkg as tk

RANKS = 3, 37, 600
QUIET = {"random_state": 0, "verbose": False}
MOST_NUMBERS = 2e8  # in a dense tensor, or in all of a model's cores


class Op(NamedTuple):
    name: str
    job: Callable
    peers: tuple[str, ...] = ()
    floor: Callable | None = None
    ranks: tuple[int, ...] = (37,)
    suits: Callable = lambda case: True


def cells(case):
    return int(np.prod(case.graph.shape))


def cores_fit(case):
    """A step with one negative touches a core per triple, in PyKEEN."""
    return max(case.graph.shape[2], BATCH / 4) * case.rank**2 < MOST_NUMBERS / 2


def is_modest(case):
    return len(case.graph) < 10**6


# The floors


def bytes_read(source):
    return lambda case: source(case).read_bytes


def bytes_written(source):
    """To the disk itself, as `tk.write` does."""

    def floor(case):
        content = source(case).read_bytes()

        def write():
            with (case.folder / "bare").open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())

        return write

    return floor


def one_sort(case):
    return partial(np.argsort, np.ravel_multi_index(case.graph.coords, case.graph.shape))


def product(rows, columns=lambda case: len(case.vectors)):
    """Of so many entities' vectors with so many others, a block at a time."""

    def floor(case):
        count, vectors = rows(case), case.vectors
        left, right = np.resize(vectors, (512, vectors.shape[1])), vectors[: columns(case)]
        out = np.empty((512, len(right)), vectors.dtype)
        blocks = [min(512, count - start) for start in range(0, count, 512)]
        return lambda: [np.matmul(left[:size], right.T, out=out[:size]).size for size in blocks]

    return floor


def gathers(count):
    """So many times, a row of the rank's length for each triple."""

    def floor(case):
        rows, heads = case.vectors[:, : case.rank].copy(), case.train.coords[0]
        blocks = np.array_split(heads, len(heads) // 1024 + 1)
        return lambda: [rows.take(block, axis=0).size for block in blocks * count]

    return floor


def fits(count):
    return lambda case: lambda: [case.unfitted().fit(case.train) for _ in range(count)]


def factors_copied(case):
    return case.vectors.copy


def empty_figure(case):
    from matplotlib import pyplot

    return drawing(lambda: pyplot.subplots()[1])


# The jobs


def drawing(plot):
    from matplotlib import pyplot

    def draw():
        figure = plot().figure
        figure.canvas.draw()
        pyplot.close(figure)

    return draw


def least_squares(model, **settings):
    def job(case):
        options = {"max_iter": sweeps_at(case.rank), "tol": 0, "accelerate": False} | settings
        estimator = model(case.rank, tk.ALS(**options), dtype="float64", **QUIET)
        return partial(estimator.fit, case.train)

    return job


def learned(name, case, loss="margin"):
    """After two epochs, with one negative."""
    solver = tk.SGD(loss, 1, 0.1, BATCH, reg=0, max_iter=2, init="random", decay=False)
    model = getattr(tk.neural if loss == "margin" else tk, name)(**NEURAL.get(name, {}))
    return model.set_params(rank=case.rank, solver=solver, **QUIET).fit(case.train)


def epoch(name, loss="margin"):
    return lambda case: lambda: float(learned(name, case, loss).history_["seconds"].iloc[-1])


def ranking(name):
    return lambda case: partial(tk.evaluate, learned(name, case), case.test)


def softmax(case):
    solver = tk.SGD(reg=0.01, balance=0.1, max_iter=1)
    return partial(tk.ComplEx(case.rank, solver, **QUIET).fit, case.train)


def default_fit(case):
    return partial(tk.SimplE(case.rank, **QUIET).fit, case.train)


def settled_fit(case):
    model = default_fit(case)()
    return partial(model.set_params(solver=model.solver_).fit, case.train)


def first_query(case):
    head, relation, _ = case.asked.iloc[0]
    return partial(case.model.complete, head, relation)


def exhaustive(case):
    return partial(tk.discover, case.model, case.graph.relations[0], exhaustive=True, by="score")


def usual_pairs(case):
    ends = case.train.to_frame().groupby("relation")[["head", "tail"]].nunique()
    return int((ends["head"] * ends["tail"]).sum() // len(case.vectors)) + 1


def side_table(read, table):
    def path(case):
        table(case).to_csv(place := case.folder / f"{read.__name__}.csv", index=False)
        return place

    return Op(f"`{read.__name__}`", lambda c: partial(read, path(c)), (), bytes_read(path))


def entity_table(case, **columns):
    return pd.DataFrame({"entity": case.graph.entities, **columns})


def exported(case, suffix):
    tk.export(case.model, path := case.folder / f"vectors{suffix}")
    return path


def call(function, *names, **keywords):
    """With these attributes of the case as its first arguments."""
    return lambda case: partial(function, *(getattr(case, name) for name in names), **keywords)


def of_graph(method, *names):
    return call(getattr(tk.KnowledgeGraph, method), "graph", *names)


def built(constructor, source):
    return lambda case: partial(getattr(tk.KnowledgeGraph, constructor), source(case))


def sparse_tensor(case):
    from scipy.sparse import coo_array

    return coo_array((case.graph.values, tuple(case.graph.coords)), case.graph.shape)


def plot(name, *names):
    return lambda case: drawing(call(getattr(tk.plot, name), *names)(case))


def plot_of(name, source):
    return lambda case: drawing(partial(getattr(tk.plot, name), source(case)()))


def entities(case):
    return len(case.vectors)


def questions(case):
    return len(case.test)


def both_ways(suffix):
    """Reading and writing one format."""
    suits = is_modest if suffix == ".xlsx" else lambda case: True

    def path(case):
        return case.file(suffix)

    def write(case):
        return partial(tk.write, case.graph, case.folder / f"new{suffix}")

    yield Op(
        f"`read`, {suffix}", lambda c: partial(tk.read, path(c)), (), bytes_read(path), suits=suits
    )
    yield Op(f"`write`, {suffix}", write, (), bytes_written(path), suits=suits)


def calibrating(case):
    model = case.model
    return lambda: tk.calibrate(model.altered(_index=None), case.valid)


def one_rank(case):
    return partial(tk.select_rank, case.unfitted(), case.train, [case.rank], 2)


def comparing(case):
    return partial(tk.compare, [case.unfitted()], (case.train, case.test))


BILINEAR = {"SimplE": RANKS, "ComplEx": RANKS, "DistMult": (37,), "CP": (37,), "RESCAL": (37,)}
FORMATS = ".csv", ".tsv.gz", ".parquet", ".tns", ".nt", ".jsonl", ".xlsx"

WITH_PEERS = [
    Op("`read`, TSV", lambda c: partial(tk.read, c.for_peers / "plain.tsv"), ("read",)),
    Op("`from_triples`", built("from_triples", lambda c: c.frame.to_numpy()), ("from_triples",)),
    Op("`to_frame`", of_graph("to_frame"), ("to_frame",)),
    Op("`split`", lambda c: partial(c.graph.split, 0.05, 0.05), ("split",)),
    Op("`suggest_rules`", call(tk.suggest_rules, "graph"), ("rules",)),
    Op("RESCAL, ALS", least_squares(tk.RESCAL, reg=1), ("rescal",), None, RANKS, cores_fit),
    Op("CP, ALS", least_squares(tk.CP, reg=0), ("genten", "parafac"), None, RANKS),
    Op(
        "CP, non-negative", least_squares(tk.CP, reg=0, nonnegative=True), ("hals",), None, RANKS,
        lambda case: cells(case) <= MOST_NUMBERS,
    ),
    *(
        Op(f"{name}, an epoch", epoch(name, "logistic"), (f"epoch {name}",), None, ranks)
        for name, ranks in BILINEAR.items()
    ),
    *(
        Op(
            f"{name}, an epoch", epoch(name), (f"epoch {name}",), None,
            RANKS if name == "TransE" else (36,) if name == "ConvE" else (37,),
            (lambda case: True) if name == "TransE" else is_modest,
        )
        for name in NEURAL
    ),
    Op("`score_triples`", call(tk.SimplE.score_triples, "model", "train"), ("score",), None, RANKS),
    Op("`score_triples`, labels", call(tk.SimplE.score_triples, "model", "frame"), ("labels",)),
    Op("`complete`, one", first_query, ("complete",), None, RANKS),
    Op(
        "`complete`, a batch",
        lambda c: partial(c.model.complete, c.asked["head"], c.asked["relation"]),
        ("top_k",), None, RANKS,
    ),
    Op("`evaluate`", call(tk.evaluate, "model", "test"), ("evaluate ComplEx",), None, RANKS),
    Op("`evaluate`, TransE", ranking("TransE"), ("evaluate TransE",)),
    Op("`discover`, exhaustive", exhaustive, ("predict_all",), None, (3, 37), is_modest),
    Op("`save`", lambda c: partial(c.model.save, c.folder / "again.tkg"), ("save",), None, RANKS),
    Op("`load`", call(tk.load, "saved"), ("load",), None, RANKS),
]  # fmt: skip

WITH_FLOORS = [
    *(operation for suffix in FORMATS for operation in both_ways(suffix)),
    side_table(tk.read_entity_info, lambda c: entity_table(c, name=c.graph.entities, type="thing")),
    side_table(tk.read_attributes, lambda c: entity_table(c, size=1.5, colour="red")),
    side_table(
        tk.read_rules, lambda c: pd.DataFrame({"kind": "symmetric", "relation": c.graph.relations})
    ),
    Op("`from_slices`", built("from_slices", lambda c: c.graph.to_slices()), (), one_sort),
    Op("`from_tensor`", built("from_tensor", sparse_tensor), (), one_sort),
    Op("`from_networkx`", built("from_networkx", lambda c: c.graph.to_networkx()), (), one_sort,
      suits=is_modest),
    Op("`to_slices`", of_graph("to_slices"), (), one_sort),
    Op("`to_networkx`", of_graph("to_networkx"), (), one_sort, suits=is_modest),
    Op("`with_unknown`", of_graph("with_unknown", "asked"), (), one_sort),
    Op("`with_entity_info`", lambda c: partial(c.graph.with_entity_info, entity_table(c, type="x")),
      (), one_sort),
    Op("`TripleKFold`", lambda c: lambda: [*tk.TripleKFold().split(c.frame)], (), one_sort),
    Op("`power_law`", lambda c: partial(tk.datasets.power_law, *c.graph.shape[1:], len(c.graph)),
      (), one_sort, suits=lambda case: len(case.graph) < cells(case) / 10),
    Op("SimplE, WeightedALS", lambda c: partial(c.unfitted(3).fit, c.train), (), gathers(3), RANKS),
    Op("SimplE, the default", default_fit, (), settled_fit),
    Op("ComplEx, softmax", softmax, (), product(lambda c: 6 * len(c.train), lambda c: 512)),
    Op("ASALSAN, ALS", least_squares(tk.ASALSAN, reg=1), (), least_squares(tk.RESCAL, reg=1)),
    Op("STransE, an epoch", epoch("STransE"), (), epoch("TransR"),
      suits=is_modest),
    Op("WeExt, an epoch", epoch("WeExt"), (), epoch("TransH"), suits=is_modest),
    Op("`check`", call(tk.check, "calibrated", "asked"), (), product(questions), RANKS),
    Op("`calibrate`", calibrating, (), one_sort),
    Op("`find_errors`", call(tk.find_errors, "model"), (), fits(5)),
    Op("`discover`", call(tk.discover, "model"), (), product(usual_pairs)),
    Op("`similar`", lambda c: partial(tk.similar, c.model, c.graph.entities[0]), (),
      factors_copied, RANKS),
    Op("`similar`, duplicates", call(tk.similar, "model"), (), product(entities), suits=is_modest),
    Op("`explain`", lambda c: partial(tk.explain, c.model, *c.asked.iloc[0]), (), factors_copied,
      RANKS),
    Op("`concepts`", call(tk.concepts, "model"), (), factors_copied, RANKS),
    Op("`fold_in`", call(tk.fold_in, "model", "strangers"), (), fits(1)),
    Op("`select_rank`", one_rank, (), fits(2)),
    Op("`cross_validate_cells`", lambda c: partial(tk.cross_validate_cells, c.unfitted(), c.train),
      (), fits(10), suits=lambda case: cells(case) <= MOST_NUMBERS),
    Op("`compare`", comparing, (), fits(1)),
    Op("`entity_embeddings`", call(tk.SimplE.entity_embeddings, "model"), (), factors_copied),
    Op("`to_tensorly`", call(tk.SimplE.to_tensorly, "model"), (), factors_copied),
    *(
        Op(f"`export`, {x}", lambda c, x=x: partial(exported, c, x), (),
          bytes_written(lambda c, x=x: exported(c, x)))
        for x in (".tsv", ".txt", ".bin")
    ),
    *(
        Op(f"`plot.{name}`", plot(name, "model"), (), empty_figure)
        for name in ("convergence", "entity_map", "concepts", "activity")
    ),
    Op("`plot.calibration`", plot("calibration", "calibrated", "test", "wrong"), (), empty_figure),
    Op("`plot.cores`", plot_of("cores", least_squares(tk.RESCAL, max_iter=1)), (), empty_figure),
    Op("`plot.rank_selection`", plot_of("rank_selection", one_rank), (), empty_figure),
    Op("`plot.comparison`", plot_of("comparison", comparing), (), empty_figure),
]  # fmt: skip
