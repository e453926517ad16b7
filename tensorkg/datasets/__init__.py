"""Public benchmark graphs, and a small graph to try things on."""

import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tensorkg.datasets.downloads import SPLITS, download, sources
from tensorkg.graph.delimited import TextOptions
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.reading import as_frame, read, read_rows

__all__ = ["Dataset", "demo", "load", "names"]


class Dataset(NamedTuple):
    """Three graphs over one vocabulary."""

    train: KnowledgeGraph
    valid: KnowledgeGraph
    test: KnowledgeGraph


def demo() -> KnowledgeGraph:
    """Scientists, where they lived and what they studied, with a few facts left out.

    >>> demo()
    <KnowledgeGraph: ...>
    """
    return read(Path(__file__).with_name("scientists.tsv"))


def names() -> list[str]:
    """The data sets that `load` can download."""
    return sorted(sources())


def load(name: str) -> Dataset:
    """A benchmark's splits, from `$TENSORKG_DATA/<name>/` or else downloaded and cached.

    A triple that one split lists with several values gets their mean. A split that the
    local folder lacks is empty.
    """
    options = TextOptions(sep="\t", header=False)
    parts = [[read_rows(path, options)] if path.exists() else [] for path in _files(name)]
    whole = KnowledgeGraph.from_triples(
        as_frame([rows for part in parts for rows in part]).iloc[:, :3]
    )
    graphs = (
        KnowledgeGraph.from_triples(
            as_frame(part) if part else [],
            entities=whole.entities,
            relations=whole.relations,
            duplicates="mean",
        )
        for part in parts
    )
    return Dataset(
        *(replace(g, entities=whole.entities, relations=whole.relations) for g in graphs)
    )


def _files(name: str) -> list[Path]:
    if root := os.environ.get("TENSORKG_DATA"):
        for folder in (name, name.lower()):
            files = [Path(root, folder, f"{split}.tsv.gz").expanduser() for split in SPLITS]
            if files[0].exists():
                return files
    if name.lower() not in sources():
        raise ValueError(
            f"Unknown data set {name!r}. Choose from {', '.join(names())}, "
            f"or put train.tsv.gz in $TENSORKG_DATA/{name}/."
        )
    return download(name.lower())
