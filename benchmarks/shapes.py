"""The graphs of the wide tables, and what their operations start from."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from fits import data

import tensorkg as tk

QUESTIONS = 1000
scratch = TemporaryDirectory()


def named(graph, pattern="e{}"):
    """With text for labels, each of which is in some triple, and no values."""
    heads, tails, relations = graph.coords
    bare = tk.KnowledgeGraph.from_triples(np.column_stack([heads, relations, tails]))
    labels = map(pattern.format, bare.entities), map("r{}".format, bare.relations)
    entities, relations = (pd.Index([*each], object) for each in labels)
    return replace(bare, entities=entities, relations=relations)


def drawn(entities, relations, triples):
    return named(tk.datasets.power_law(entities, relations, triples, random_state=0))


def hub():
    """Every entity links to one, by each of five relations."""
    graph = tk.datasets.power_law(10_000, 10, 50_000, random_state=0)
    spokes = np.array([[head, link, 0] for head in range(10_000) for link in range(5)])
    return named(tk.KnowledgeGraph.from_triples(np.vstack([graph.coords[[0, 2, 1]].T, spokes])))


def dense():
    cells = np.random.default_rng(0).random((60, 60, 20)) < 0.5
    return named(tk.KnowledgeGraph.from_tensor(cells))


SHAPES = {
    "tiny": lambda: named(tk.datasets.demo()),
    "codex-s": lambda: named(data("codex-s").train),
    "nl27k": lambda: named(data("nl27k").train),
    "one relation": lambda: drawn(10_000, 1, 100_000),
    "3,000 relations": lambda: drawn(5_000, 3_000, 100_000),
    "hub": hub,
    "dense": dense,
    "long labels": lambda: named(drawn(10_000, 20, 100_000), "http://example.org/{:x>280}"),
    "large": lambda: drawn(100_000, 200, 1_500_000),
}
# The large graph with a tenth of its triples: over the same labels, or a tenth of the entities.
TENTHS = {
    "same entities": lambda: drawn(100_000, 200, 150_000),
    "a tenth": lambda: drawn(10_000, 200, 150_000),
}


class Sample:
    """A graph, its splits and its files. Each is made when it is first needed."""

    def __init__(self, shape):
        self.graph, self.folder = (SHAPES | TENTHS)[shape](), Path(scratch.name, shape)
        self.folder.mkdir(exist_ok=True)
        held = min(QUESTIONS, len(self.graph) // 7)
        self.train, self.valid, self.test = self.graph.split(held, held, random_state=0)

    @cached_property
    def frame(self):
        return self.graph.to_frame().iloc[:, :3]

    @cached_property
    def asked(self):
        return self.test.to_frame().iloc[:, :3]

    @cached_property
    def strangers(self):
        """The test triples, each with a new head."""
        return self.asked.assign(head="new " + self.asked["head"])

    @cached_property
    def wrong(self):
        """The test triples with each other's tails, less any that are facts."""
        mixed = self.asked.assign(tail=np.roll(self.asked["tail"], 1))
        return mixed.merge(self.frame, "left_anti")

    def file(self, suffix, part="graph"):
        if not (path := self.folder / f"{part}{suffix}").exists():
            tk.write(getattr(self, part), path)
        return path

    @cached_property
    def for_peers(self):
        """A folder with the splits as rows of integers, and the graph as TSV with no header."""
        parts = {"train": self.train, "valid": self.valid, "test": self.test}
        rows = {name: x.coords[[0, 2, 1]].T.astype(np.int64) for name, x in parts.items()}
        labels = {x: getattr(self.graph, x).to_numpy(str) for x in ("entities", "relations")}
        n, _, m = self.graph.shape
        np.savez(self.folder / "graph.npz", n=n, m=m, **rows, **labels)
        self.frame.to_csv(self.folder / "plain.tsv", sep="\t", header=False, index=False)
        return self.folder


@dataclass
class Case:
    """A sample, and a model of some rank that is fitted to it."""

    sample: Sample
    rank: int

    def __getattr__(self, name):
        return getattr(self.sample, name)

    def unfitted(self, sweeps=2):
        """With every setting given, so that no trial runs."""
        solver = tk.WeightedALS(3, reg=0.003, max_iter=sweeps, tol=0)
        return tk.SimplE(self.rank, solver, random_state=0, verbose=False)

    @cached_property
    def model(self):
        return self.unfitted().fit(self.train)

    @cached_property
    def calibrated(self):
        return tk.calibrate(self.model, self.valid)

    @cached_property
    def vectors(self):
        return self.model.entity_embeddings().to_numpy().copy(order="C")

    @cached_property
    def saved(self):
        self.model.save(path := self.folder / f"rank{self.rank}.tkg")
        return path


sample = cache(Sample)
