"""Results go to standard output, and progress to standard error."""

import json
import sys
from typing import TYPE_CHECKING

import tensorkg as tk

if TYPE_CHECKING:
    import pandas as pd


def size_of(graph: "tk.KnowledgeGraph") -> str:
    def count(number: int, one: str, many: str) -> str:
        return f"{number:,} {one if number == 1 else many}"

    n, _, m = graph.shape
    triples, entities = count(len(graph), "triple", "triples"), count(n, "entity", "entities")
    return f"{triples}, {entities} and {count(m, 'relation', 'relations')}"


def print_table(frame: "pd.DataFrame", as_json: bool) -> None:
    """Aligned on a terminal, and tab-separated in a pipe or a file."""
    if as_json:
        print(json.dumps(frame.astype(object).where(frame.notna(), None).to_dict("records")))
    elif sys.stdout.isatty() and len(frame):
        print(frame.to_string(index=False, float_format="{:.4g}".format))
    else:
        print(frame.to_csv(sep="\t", index=False, lineterminator="\n"), end="")


def note(text: object) -> None:
    print(text, file=sys.stderr)
