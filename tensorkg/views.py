"""How results show in a notebook. Users' text is never read as HTML or as mathematics."""

from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd


class Table(pd.DataFrame):
    """A DataFrame of results. A notebook would take a plain one's `$x$` for mathematics."""

    @property
    def _constructor(self) -> type["Table"]:
        return Table

    def _repr_html_(self) -> str | None:
        html = super()._repr_html_()
        return html and _without_mathematics(html)


def _without_mathematics(html: str) -> str:
    """For MathJax 2, and for its later versions."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def summary_html(title: str, rows: Mapping[str, Any]) -> str:
    """A title above a line per row."""
    left = 'style="text-align: left"'
    lines = (
        f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(str(text))}</td></tr>"
        for name, text in rows.items()
    )
    return _without_mathematics(f"<b>{escape(title)}</b><table>{''.join(lines)}</table>")


def shortened(text: Any, length: int = 32) -> str:
    """On one line, and cut to this length."""
    line = " ".join(str(text).split())
    return line if len(line) <= length else line[: length - 1] + "…"


def first_few(labels: pd.Index, most: int = 4) -> str:
    """How many labels there are, and the first of them.

    >>> first_few(pd.Index(["a", "b", "c", "d", "e"]))
    '5: a, b, c, d, …'
    """
    shown = [*map(shortened, labels[:most]), *["…"] * (len(labels) > most)]
    return f"{len(labels):,}: {', '.join(shown)}" if shown else "0"
