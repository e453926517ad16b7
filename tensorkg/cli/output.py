"""Results go to standard output, and progress to standard error."""

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Context, Option

import tensorkg as tk
from tensorkg.cli.options import with_options
from tensorkg.files import FilePath, check_writable, is_stream

if TYPE_CHECKING:
    import pandas as pd

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Force = Annotated[bool, Option("--force", help="Replace earlier output.")]


def size_of(graph: "tk.KnowledgeGraph") -> str:
    def count(number: int, one: str, many: str) -> str:
        return f"{number:,} {one if number == 1 else many}"

    n, _, m = graph.shape
    triples, entities = count(len(graph), "triple", "triples"), count(n, "entity", "entities")
    return f"{triples}, {entities} and {count(m, 'relation', 'relations')}"


def _shower(
    context: Context,
    as_json: Json = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write the table: .tsv, .csv, .xlsx, .parquet or .jsonl."),
    ] = None,
    force: Force = False,
) -> "Show":
    if output is None or str(output) == "-":
        return Show(as_json, None, force)
    from tensorkg.formats.writing import written_format

    if as_json:
        raise ValueError("Give either --json or --output. For JSON in a file, end it in .jsonl.")
    written_format(output, None)
    given = (
        x if isinstance(x, list | tuple) else [x]
        for k, x in context.params.items()
        if k != "output"
    )
    check_replaceable([output], [Path(str(x)) for values in given for x in values], force)
    return Show(False, output, force)


shows_table = with_options(_shower)


class Show(NamedTuple):
    as_json: bool
    path: Path | None
    force: bool

    def __call__(self, frame: "pd.DataFrame") -> None:
        """Aligned on a terminal, and tab-separated in a pipe."""
        if self.as_json:
            print(json.dumps(frame.astype(object).where(frame.notna(), None).to_dict("records")))
        elif self.path is None and sys.stdout.isatty() and len(frame):
            print(frame.to_string(index=False, float_format="{:.4g}".format))
        else:
            tk.write(frame, self.path or "-")


def check_model_output(path: Path) -> None:
    """A model may replace another model, and nothing else."""
    from tensorkg.archives import is_model_file

    if str(path) == "-":
        raise ValueError("A model needs a file. It cannot go to standard output.")
    taken = check_writable(path).exists() and path.stat().st_size
    if taken and path.suffix != ".tkg" and not is_model_file(path):
        raise ValueError(f"{path} exists and is not a model file. Choose another --output.")


def check_replaceable(
    paths: Sequence[FilePath], inputs: list[Path], force: bool, option: str = "--output"
) -> None:
    for path in paths:
        if is_stream(path) or not (target := check_writable(path)).exists():
            continue
        if any(map(target.samefile, filter(os.path.exists, inputs))):
            raise ValueError(f"{path} is also an input. Choose another {option}.")
        if not force:
            raise ValueError(f"{path} exists. Choose another {option}, or replace it with --force.")


def note(text: object) -> None:
    print(text, file=sys.stderr)
