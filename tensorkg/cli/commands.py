"""The commands. Each parses its arguments, calls the library and prints the result."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import tensorkg as tk
from tensorkg.cli import asking, deriving, fitting
from tensorkg.cli.inputs import (
    Files,
    Jobs,
    Json,
    Known,
    ModelFile,
    Reader,
    Seed,
    Symmetric,
    load_with_text_labels,
    read_each,
    reads_graphs,
)
from tensorkg.cli.output import check_replaceable, note, print_table, size_of
from tensorkg.files import replacing

app = typer.Typer(
    help="Factorize knowledge graphs and predict their missing links.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_DEMO_QUESTIONS = [
    ("Marie Curie", "lived in"),
    ("Emmy Noether", "field of work"),
    ("Otto Hahn", "worked at"),
]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tensorkg {tk.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", help="Show the version.", callback=_show_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command()
def demo() -> None:
    """Fit a small graph of scientists, and predict facts that it lacks."""
    graph = tk.datasets.demo()
    print(f"A graph of {size_of(graph)}, such as:\n")
    print(graph.to_frame().iloc[:6, :3].to_string(index=False), flush=True)
    note("\nFitting SimplE. The first run also compiles the kernels, which takes some seconds.")
    model = tk.SimplE(rank=12, random_state=0, verbose=False).fit(graph)
    print("\nIts best answers to three questions that the graph leaves open:")
    for head, relation in _DEMO_QUESTIONS:
        print(f"\n{head} / {relation} / ?")
        for answer in model.complete(head, relation, k=3).itertuples():
            print(f"  {answer.score:5.2f}  {answer.tail}")
    print("\nNext, on your own triples: tensorkg fit facts.tsv -o facts.tkg")


@app.command()
@reads_graphs
def info(
    read: Reader,
    files: Annotated[list[Path], Argument(help="Files of triples, or one model file.")],
    as_json: Json = False,
) -> None:
    """Describe a graph or a saved model."""
    from zipfile import is_zipfile

    if len(files) == 1 and (files[0].suffix == ".tkg" or is_zipfile(files[0])):
        model = tk.load(files[0])
        summary = {
            "model": type(model).__name__,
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
        print(
            json.dumps(summary) if as_json else "\n".join(f"{k:<16}{v}" for k, v in summary.items())
        )
        return
    graph = read(files)
    frame = graph.to_frame()
    counts = frame["relation"].value_counts()
    if as_json:
        sizes = {"triples": len(graph), "entities": graph.shape[0], "relations": graph.shape[2]}
        print(json.dumps({**sizes, "triples_by_relation": counts.to_dict()}))
        return
    print(size_of(graph))
    if len(graph):
        print(f"Values from {graph.values.min():g} to {graph.values.max():g}")
        print(f"\nFirst triples:\n{frame.head().to_string(index=False)}")
        common = counts.head(10).rename("triples").reset_index()
        print(f"\nMost common relations:\n{common.to_string(index=False)}")


@app.command()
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
    force: Annotated[bool, Option("--force", help="Replace an earlier split.")] = False,
) -> None:
    """Write train.tsv, valid.tsv and test.tsv. Training keeps every label."""
    from tensorkg.graph.reading import write_tsv

    paths = [output / f"{name}.tsv" for name in ("train", "valid", "test")]
    check_replaceable(paths, files, force)
    valid, test = (int(size) if size.is_integer() else size for size in (valid, test))
    parts = read(files, symmetric=symmetric or ()).split(valid, test, relation or None, by, seed)
    output.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:  # no file is replaced until all are written
        for part, path in zip(parts, paths):
            write_tsv(part, drafts.enter_context(replacing(path)))
    for part, path in zip(parts, paths):
        print(f"{path}: {len(part):,} triples")


app.command()(fitting.fit)


@app.command()
@reads_graphs
def evaluate(
    read: Reader,
    model: ModelFile,
    test: Annotated[Path, Argument(help="The held-out triples.")],
    known: Known = None,
    relation: Annotated[list[str] | None, Option(help="Rank only this. May repeat.")] = None,
    side: Annotated[str, Option(help="The end to predict: head, tail or both.")] = "both",
    by_relation: Annotated[bool, Option("--by-relation", help="A row per relation.")] = False,
    as_json: Json = False,
    n_jobs: Jobs = None,
) -> None:
    """Rank held-out triples, and print the filtered MRR and Hits@k, and the error of values."""
    fitted, others = load_with_text_labels(model, n_jobs), read_each(read, known)
    result = tk.evaluate(fitted, read([test]), others, relation or None, side)
    if by_relation:
        print_table(result.by_relation().reset_index(), as_json)
    else:
        print(json.dumps(result.to_dict()) if as_json else result)


for _command in (
    asking.complete, asking.check, deriving.calibrate, asking.find_errors, asking.discover,
    asking.similar, asking.explain, asking.concepts, deriving.fold_in, deriving.export,
):  # fmt: skip
    app.command()(_command)
app.command()(fitting.select_rank)
app.command()(fitting.cross_validate)


@app.command()
@reads_graphs
def suggest_rules(
    read: Reader,
    files: Files,
    min_confidence: Annotated[float, Option(help="The least share of facts that agree.")] = 0.8,
    min_support: Annotated[int, Option(help="The least number of facts that agree.")] = 10,
    kind: Annotated[list[str] | None, Option(help="List only this kind. May repeat.")] = None,
    as_json: Json = False,
) -> None:
    """List the rules that the facts support. Saved to a file, the list serves as --rules."""
    found = tk.suggest_rules(read(files), min_confidence, min_support, kind or None)
    print_table(found.drop(columns="rule"), as_json)
