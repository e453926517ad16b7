"""Graphs and models, as the commands open them."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import tensorkg as tk

if TYPE_CHECKING:
    from tensorkg.models.base import Model

Reader = Callable[..., "tk.KnowledgeGraph"]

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
        columns=[int(name) if name.strip().isdecimal() else name for name in names] or None,
        sep=sep,
        header=header,
        skip_rows=skip_rows,
        quotes=quotes,
        encoding=encoding,
        duplicates=duplicates,
    )


def reads_graphs(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `_reader`, and pass it the reader as its first argument."""
    options = signature(_reader).parameters
    _, *own = signature(command).parameters.values()

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        command(_reader(**{name: arguments.pop(name) for name in options}), **arguments)

    parameters = [*own, *options.values()]
    with_options.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options


def _as_text(label: object) -> str:
    """An array with a column of values makes floats of its whole-number labels."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def load_with_text_labels(path: Path, n_jobs: int | None) -> "Model":
    """The model, with its labels as text, which is all that a shell or a file can give."""
    from tensorkg.graph.labels import vocabulary

    model = tk.load(path).set_params(n_jobs=n_jobs)
    for name in ("entities", "relations"):
        labels = getattr(model, f"{name}_")
        if labels.inferred_type != "string":
            try:
                setattr(model, f"{name}_", vocabulary(map(_as_text, labels), name))
            except ValueError:
                raise ValueError(
                    f"{path} has {name} that are the same as text. Use it from Python."
                ) from None
    return model
