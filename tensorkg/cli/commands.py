"""The commands. Each parses its arguments, calls the library and prints the result."""

import json
from contextlib import ExitStack
from dataclasses import fields
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import typer
from typer import Argument, Option

import tensorkg as tk
from tensorkg.cli.inputs import Reader, load_with_text_labels, reads_graphs
from tensorkg.cli.output import note, print_table, size_of
from tensorkg.files import check_writable, replacing

app = typer.Typer(
    help="Factorize knowledge graphs and predict their missing links.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Files = Annotated[list[Path], Argument(help="Triples as delimited text, plain or gzip.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file written by `tensorkg fit`.")]
Known = Annotated[list[Path] | None, Option(help="More true triples to leave out. May repeat.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Symmetric = Annotated[list[str] | None, Option(help="A relation that holds both ways. May repeat.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option(help="Threads. By default, every core.")]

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
            "sweeps": len(model.history_),
            "stop_reason": model.stop_reason_,
        }
        print(
            json.dumps(summary) if as_json else "\n".join(f"{k:<13}{v}" for k, v in summary.items())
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
    for path in filter(Path.exists, paths):
        if any(map(path.samefile, files)):
            raise ValueError(f"{path} is also an input. Choose another folder with --output.")
        if not force:
            raise ValueError(f"{path} exists. Choose another folder, or replace it with --force.")
    valid, test = (int(size) if size.is_integer() else size for size in (valid, test))
    parts = read(files, symmetric=symmetric or ()).split(valid, test, relation or None, by, seed)
    output.mkdir(parents=True, exist_ok=True)
    with ExitStack() as drafts:  # no file is replaced until all are written
        for part, path in zip(parts, paths):
            write_tsv(part, drafts.enter_context(replacing(path)))
    for part, path in zip(parts, paths):
        print(f"{path}: {len(part):,} triples")


@app.command()
@reads_graphs
def fit(
    read: Reader,
    files: Files,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    model: Annotated[str, Option(help="simple, cp or rescal.")] = "simple",
    rank: Annotated[int, Option(help="The number of components.")] = 200,
    valid: Annotated[
        Path | None, Option(help="A file of held-out triples, to stop at the best sweep.")
    ] = None,
    symmetric: Symmetric = None,
    seed: Seed = 0,
    solver: Annotated[
        str | None, Option(help="weighted-als or als. By default, the model's.")
    ] = None,
    reg: Annotated[float | None, Option(help="The weight of the penalty.")] = None,
    max_iter: Annotated[int | None, Option(help="The most sweeps to run.")] = None,
    tol: Annotated[float | None, Option(help="The relative change to stop at.")] = None,
    unobserved: Annotated[float | None, Option(help="weighted-als: the pull on rivals.")] = None,
    background: Annotated[float | None, Option(help="weighted-als: the pull on all cells.")] = None,
    penalty: Annotated[str | None, Option(help="weighted-als: n3 or l2.")] = None,
    dtype: Annotated[str, Option(help="float32 or float64.")] = "float32",
    n_jobs: Jobs = None,
    facts: Annotated[bool, Option(help="Whether the model file holds the triples.")] = True,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress.")] = False,
) -> None:
    """Fit a model to a graph, and save it."""
    from tensorkg.loading import MODELS
    from tensorkg.models.storage import is_model_file

    taken = check_writable(output).exists() and output.stat().st_size
    if taken and output.suffix != ".tkg" and not is_model_file(output):
        raise ValueError(f"{output} exists and is not a model file. Choose another --output.")
    model_class = _named("--model", model, MODELS)
    solver_class = (
        _named("--solver", solver, model_class.solvers) if solver else model_class.solvers[0]
    )
    given: dict[str, Any] = {"reg": reg, "max_iter": max_iter, "tol": tol}
    given |= {"unobserved": unobserved, "background": background, "penalty": penalty}
    settings = {name: value for name, value in given.items() if value is not None}
    for name in sorted(settings.keys() - {field.name for field in fields(solver_class)}):
        raise ValueError(f"{solver_class.__name__} has no --{name}. Use --solver weighted-als.")
    estimator = model_class(
        rank,
        solver_class(**settings),
        dtype=dtype,
        n_jobs=n_jobs,
        random_state=seed,
        verbose=False if quiet else None,
    )
    graph, held = read(files, symmetric=symmetric or ()), read([valid]) if valid else None
    began = perf_counter()
    estimator.fit(graph, held)
    seconds = perf_counter() - began
    estimator.save(output, facts=facts)
    if not quiet:
        sweeps = len(estimator.history_)
        note(
            f"Fitted {model_class.__name__} to {size_of(graph)}: {sweeps} sweeps, {seconds:.1f} s."
        )
        note(f"Saved {output}")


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
    """Rank held-out triples, and print the filtered MRR and Hits@k."""
    fitted, others = load_with_text_labels(model, n_jobs), [read([path]) for path in known or ()]
    result = tk.evaluate(fitted, read([test]), others, relation or None, side)
    if by_relation:
        print_table(result.by_relation().reset_index(), as_json)
    else:
        print(json.dumps(result.to_dict()) if as_json else result)


@app.command()
@reads_graphs
def complete(
    read: Reader,
    model: ModelFile,
    head: Annotated[list[str] | None, Option(help="Give any two of head, relation, tail.")] = None,
    relation: Annotated[list[str] | None, Option(help="Each may repeat, for a batch.")] = None,
    tail: list[str] | None = None,
    k: Annotated[int, Option("-k", help="How many answers.")] = 10,
    candidate: Annotated[list[str] | None, Option(help="An answer to weigh. May repeat.")] = None,
    include_known: Annotated[bool, Option("--include-known", help="List facts too.")] = False,
    known: Known = None,
    as_json: Json = False,
    n_jobs: Jobs = None,
) -> None:
    """List the best new answers to a query."""
    others = [read([path]) for path in known or ()]
    h, r, t = (x[0] if x and len(x) == 1 else x or None for x in (head, relation, tail))
    answers = load_with_text_labels(model, n_jobs).complete(
        h, r, t, k, candidate or None, include_known=include_known, known=others
    )
    print_table(answers, as_json)


def _named(option: str, name: str, classes: tuple[Any, ...]) -> Any:
    choices = {cls.__name__.lower(): cls for cls in classes}
    if (plain := name.lower().replace("-", "").replace("_", "")) not in choices:
        names = " or ".join(cls.__name__ for cls in classes)
        raise ValueError(f"{option} must be {names} here, not {name!r}.")
    return choices[plain]
