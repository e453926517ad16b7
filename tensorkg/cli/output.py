"""Results go to standard output, and progress to standard error."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import tensorkg as tk
from tensorkg.files import check_writable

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


def check_model_output(path: Path) -> None:
    """A model may replace another model, and nothing else."""
    from tensorkg.models.storage import is_model_file

    taken = check_writable(path).exists() and path.stat().st_size
    if taken and path.suffix != ".tkg" and not is_model_file(path):
        raise ValueError(f"{path} exists and is not a model file. Choose another --output.")


def check_replaceable(paths: list[Path], inputs: list[Path], force: bool) -> None:
    for path in filter(Path.exists, paths):
        if any(map(path.samefile, inputs)):
            raise ValueError(f"{path} is also an input. Choose another --output.")
        if not force:
            raise ValueError(f"{path} exists. Choose another --output, or replace it with --force.")


def note(text: object) -> None:
    print(text, file=sys.stderr)
