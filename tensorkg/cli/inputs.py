"""Graphs and models, as the commands open them."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import tensorkg as tk

if TYPE_CHECKING:
    import pandas as pd

    from tensorkg.models.base import Model

Reader = partial["tk.KnowledgeGraph"]
Command = Callable[..., None]

Files = Annotated[list[Path], Argument(help="Triples as delimited text, plain or gzip.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file written by `tensorkg fit`.")]
Known = Annotated[
    list[Path] | None, Option(help="More true triples: first any that the model was saved without.")
]
EntityInfo = Annotated[Path | None, Option(help="A table with the columns entity, name and type.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Symmetric = Annotated[list[str] | None, Option(help="A relation that holds both ways. May repeat.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option(help="Threads. By default, every core.")]

Columns = Annotated[
    str | None, Option(help="Head,relation,tail[,value], by name or by position from 0.")
]
Sep = Annotated[str | None, Option(help=r"The field separator. \t is a tab.")]
Header = Annotated[bool | None, Option(help="Whether the first row holds column names.")]
SkipRows = Annotated[int, Option(help="Lines above the table.")]
Encoding = Annotated[str, Option(help="The text's encoding.")]
Duplicates = Annotated[str, Option(help="For a triple with several values: mean, sum or max.")]
Quotes = Annotated[bool | None, Option(help="Whether double quotes enclose fields.")]


def _reader(
    columns: Columns = None,
    sep: Sep = None,
    header: Header = None,
    skip_rows: SkipRows = 0,
    quotes: Quotes = None,
    encoding: Encoding = "utf-8",
    duplicates: Duplicates = "error",
) -> Reader:
    names = columns.split(",") if columns else []
    return partial(
        tk.read,
        columns=[*map(_column, names)] or None,
        sep=sep,
        header=header,
        skip_rows=skip_rows,
        quotes=quotes,
        encoding=encoding,
        duplicates=duplicates,
    )


def with_options(build: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command the options of `build`, and pass it the result as its first argument."""
    options = signature(build).parameters

    def decorate(command: Command) -> Command:
        first, *own = signature(command).parameters.values()

        @wraps(command)
        def run(**arguments: Any) -> None:
            built = build(**{name: arguments.pop(name) for name in options})
            command(**{first.name: built}, **arguments)

        parameters = [*own, *options.values()]
        run.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


reads_graphs = with_options(_reader)


def _column(name: str) -> int | str:
    return int(name) if name.strip().isdecimal() else name


def reading_triples(read: Reader, values: str | None = None) -> Reader:
    """A reader of the same triples with no values, or with their values from another column."""
    columns = read.keywords["columns"]
    if values is None:
        return partial(read, columns=columns and columns[:3])
    if columns is None:
        raise ValueError(
            "With --sample-weight, also say which columns hold the triples and any values, "
            "as in --columns head,relation,tail."
        )
    return partial(read, columns=[*columns[:3], _column(values)], duplicates="mean")


def read_each(read: Reader, paths: list[Path] | None) -> list["tk.KnowledgeGraph"]:
    return [read([path]) for path in paths or ()]


def read_stated(read: Reader, path: Path) -> "pd.DataFrame":
    """A file's rows in their order. Unlike a graph, they keep their repeats."""
    from tensorkg.graph.reading import as_frame, read_rows, text_options

    options = {
        name: x for name, x in read.keywords.items() if name not in ("encoding", "duplicates")
    }
    return as_frame([read_rows(path, text_options(**options), read.keywords["encoding"])])


def with_entity_info(
    graph: "tk.KnowledgeGraph", read: Reader, path: Path | None
) -> "tk.KnowledgeGraph":
    """Such a file has a layout of its own, so it shares only the triples' encoding."""
    if path is None:
        return graph
    return graph.with_entity_info(tk.read_entity_info(path, encoding=read.keywords["encoding"]))


def read_attributes(read: Reader, path: Path | None) -> "pd.DataFrame | None":
    shared = {name: read.keywords[name] for name in ("sep", "skip_rows", "quotes", "encoding")}
    return tk.read_attributes(path, **shared) if path else None


def read_rules(read: Reader, paths: list[Path] | None) -> list[Any]:
    """Such a file is typed apart from the triples, so it shares only their encoding."""
    files = (tk.read_rules(path, encoding=read.keywords["encoding"]) for path in paths or ())
    return [rule for rules in files for rule in rules]


def _as_text(label: object) -> str:
    """An array with a column of values makes floats of its whole-number labels."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def load_with_text_labels(path: Path, n_jobs: int | None) -> "Model":
    return with_text_labels(tk.load(path).set_params(n_jobs=n_jobs), path)


def with_text_labels(model: "Model", path: Path) -> "Model":
    """The model, with its labels as text, which is all that a shell or a file can give."""
    from tensorkg.graph.labels import vocabulary

    texts: dict[str, Any] = {}
    for name in ("entities", "relations"):
        labels = getattr(model, f"{name}_")
        if labels.inferred_type != "string":
            try:
                texts[f"{name}_"] = vocabulary(map(_as_text, labels), name)
            except ValueError:
                raise ValueError(
                    f"{path} has {name} that are the same as text. Use it from Python."
                ) from None
    rules = [type(rule)(*map(_as_text, rule.relations)) for rule in model.rules_]
    return model.altered(rules_=rules, **texts)
