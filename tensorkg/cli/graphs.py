"""The commands that describe, convert and split files."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import tensorkg as tk
from tensorkg.cli.inputs import Files, Reader, Seed, Symmetric, reads_graphs
from tensorkg.cli.output import Force, Json, check_replaceable, note, size_of
from tensorkg.files import check_writable

if TYPE_CHECKING:
    from tensorkg.models.base import Model

_FORMATS = "tsv, csv, parquet, xlsx, jsonl, nt or tns"


@reads_graphs
def info(
    read: Reader,
    files: Annotated[list[Path], Argument(help="Files of triples, or one model file.")],
    as_json: Json = False,
) -> None:
    """Describe a graph and how it was read, or a saved model."""
    from tensorkg.archives import is_model_file

    if len(files) == 1 and (files[0].suffix == ".tkg" or is_model_file(files[0])):
        summary = _summary(tk.load(files[0]))
        lines = (f"{name:<16}{value}" for name, value in summary.items())
        return print(json.dumps(summary) if as_json else "\n".join(lines))
    graph = read.as_stored(files)
    assert graph.report
    counts = _triples_by_relation(graph)
    if as_json:
        sizes = {"triples": len(graph), "entities": graph.shape[0], "relations": graph.shape[2]}
        more = {"unknown": graph.unknown.shape[1], "triples_by_relation": counts}
        return print(json.dumps(sizes | more | graph.report.to_dict()))
    print(size_of(graph))
    if len(graph):
        print(f"Values from {graph.values.min():g} to {graph.values.max():g}")
    if graph.unknown.size:
        print(f"Unknown cells: {graph.unknown.shape[1]:,}")
    if graph.attributes is not None:
        print(f"Attributes: {graph.attributes.shape[1]:,}, of {len(graph.attributes):,} entities")
    print(f"\n{graph.report}")
    if len(graph):
        print(f"\nFirst triples:\n{graph.head().to_string(index=False)}\n\nMost common relations:")
        print("\n".join(f"{count:>12,}  {name}" for name, count in [*counts.items()][:10]))


def _triples_by_relation(graph: "tk.KnowledgeGraph") -> dict[str, int]:
    import numpy as np

    counts = np.bincount(graph.coords[2], minlength=graph.shape[2])
    return {str(graph.relations[i]): int(counts[i]) for i in np.argsort(-counts, kind="stable")}


def _summary(model: "Model") -> dict[str, Any]:
    return {
        "model": model.title,
        "rank": model.rank,
        "entities": len(model.entities_),
        "relations": len(model.relations_),
        "facts": None if model.facts_ is None else model.facts_.shape[1],
        "solver": type(model.solver_).__name__,
        **{k: v for k, v in model.solver_.get_params().items() if k != "init"},
        **model.options_,
        "rules": len(model.rules_),
        "attributes": 0 if model.attributes_ is None else len(model.attributes_),
        "entity_info": list(model.entity_info_.fields) if model.entity_info_ else None,
        "true_share": model.calibration_ and model.calibration_.true_share,
        "sweeps": len(model.history_),
        "stop_reason": model.stop_reason_,
        "relative_error": model.relative_error_,
    }


@reads_graphs
def convert(
    read: Reader,
    files: Files,
    output: Annotated[Path, Option("--output", "-o", help="The file, or - for standard output.")],
    to: Annotated[str | None, Option(help=f"{_FORMATS}. By default, by extension.")] = None,
    force: Force = False,
) -> None:
    """Write the files' triples as one file, in any format."""
    from tensorkg.formats.writing import written_format

    place = "-" if str(output) == "-" else output
    to = written_format(place, to)
    check_replaceable([place], files, force)
    graph = read.as_stored(files)
    read.note_omissions(graph)
    tk.write(graph, place, to)
    note(f"Wrote {size_of(graph)}.")


@reads_graphs
def split(
    read: Reader,
    files: Files,
    output: Annotated[Path, Option("--output", "-o", help="The folder to write to.")],
    valid: Annotated[float, Option(help="A share below 1, or a count.")] = 0.05,
    test: Annotated[float, Option(help="A share below 1, or a count.")] = 0.05,
    relation: Annotated[list[str] | None, Option(help="Hold out only this. May repeat.")] = None,
    by: Annotated[
        str, Option(help="triple, or pair to keep two entities' links together.")
    ] = "triple",
    symmetric: Symmetric = None,
    seed: Seed = 0,
    to: Annotated[str, Option(help=f"The files' extension: {_FORMATS}.")] = "tsv",
    force: Force = False,
) -> None:
    """Write train.tsv, valid.tsv and test.tsv. Training keeps every label."""
    from tensorkg.formats import writing
    from tensorkg.formats.names import WRITTEN, suffixes

    packing = suffixes(f"x.{to}")[1]
    format = writing.written_format(output, to.removesuffix(packing))
    suffix = WRITTEN[format] + packing
    paths = [output / f"{name}{suffix}" for name in ("train", "valid", "test")]
    if output.exists():
        check_replaceable(paths, files, force)
    else:  # the first folder that is still to be made
        check_writable(next(x for x in (output, *output.parents) if x.parent.exists()))
    valid, test = (int(size) if size.is_integer() else size for size in (valid, test))
    parts = read(files, symmetric).split(valid, test, relation or None, by, seed)
    output.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:  # no file is replaced until all are written
        for part, path in zip(parts, paths):
            tk.write(part, drafts.enter_context(writing.output(path)), format)
    for part, path in zip(parts, paths):
        print(f"{path}: {len(part):,} triples")
