"""Results go to standard output, and progress to standard error."""

import json
import sys
from typing import TYPE_CHECKING

import tensorkg as tk

if TYPE_CHECKING:
    import pandas as pd


def size_of(graph: "tk.KnowledgeGraph") -> str:
    return f"{len(graph):,} triples, {graph.shape[0]:,} entities and {graph.shape[2]:,} relations"


def print_table(frame: "pd.DataFrame", as_json: bool) -> None:
    """Aligned on a terminal, and tab-separated in a pipe or a file."""
    if as_json:
        print(json.dumps(frame.to_dict("records")))
    elif sys.stdout.isatty() and len(frame):
        print(frame.to_string(index=False, float_format="{:.4g}".format))
    else:
        print(frame.to_csv(sep="\t", index=False, lineterminator="\n"), end="")


def note(text: object) -> None:
    print(text, file=sys.stderr)
