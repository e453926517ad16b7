"""The commands. Each parses its arguments, calls the library and prints the result."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import tensorkg as tk
from tensorkg.cli import asking, comparing, deriving, fitting, graphs
from tensorkg.cli.inputs import (
    Device,
    Files,
    Jobs,
    Known,
    ModelFile,
    Reader,
    load_with_text_labels,
    reads_graphs,
)
from tensorkg.cli.output import Show, note, shows_table, size_of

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


for _command in (graphs.info, graphs.convert, graphs.split, fitting.fit):
    app.command()(_command)


@app.command()
@reads_graphs
@shows_table
def evaluate(
    show: Show,
    read: Reader,
    model: ModelFile,
    test: Annotated[Path, Argument(help="The held-out triples.")],
    known: Known = None,
    relation: Annotated[list[str] | None, Option(help="Rank only this. May repeat.")] = None,
    side: Annotated[str, Option(help="The end to predict: head, tail or both.")] = "both",
    by_relation: Annotated[bool, Option("--by-relation", help="A row per relation.")] = False,
    n_jobs: Jobs = None,
    device: Device = None,
) -> None:
    """Rank held-out triples, and print the filtered MRR and Hits@k, and the error of values."""
    fitted, others = load_with_text_labels(model, n_jobs, device), read.each(known)
    result = tk.evaluate(fitted, read([test]), others, relation or None, side)
    if by_relation:
        show(result.by_relation().reset_index())
    elif show.path:
        import pandas as pd

        show(pd.json_normalize(result.to_dict(), sep="_"))
    else:
        print(json.dumps(result.to_dict()) if show.as_json else result)


for _command in (
    asking.complete, asking.check, deriving.calibrate, asking.find_errors, asking.discover,
    asking.similar, asking.explain, asking.concepts, deriving.fold_in, deriving.export,
):  # fmt: skip
    app.command()(_command)
app.command()(comparing.compare)
app.command()(fitting.select_rank)
app.command()(fitting.cross_validate)


@app.command()
@reads_graphs
@shows_table
def suggest_rules(
    show: Show,
    read: Reader,
    files: Files,
    min_confidence: Annotated[float, Option(help="The least share of facts that agree.")] = 0.8,
    min_support: Annotated[int, Option(help="The least number of facts that agree.")] = 10,
    kind: Annotated[list[str] | None, Option(help="List only this kind. May repeat.")] = None,
) -> None:
    """List the rules that the facts support. Saved to a file, the list serves as --rules."""
    found = tk.suggest_rules(read(files), min_confidence, min_support, kind or None)
    show(found.drop(columns="rule"))
