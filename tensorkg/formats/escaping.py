"""Labels that a table's cell would not give back as they are, or that a spreadsheet would run.

A formula gets an apostrophe in front. Any other such label is written as an apostrophe and a JSON
string: one that is empty, has spaces at an end, holds a control character, or looks escaped itself.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from tensorkg.formats.columns import Columns, Labels
from tensorkg.formats.roles import ROLE_OF

# Spreadsheets open CSV files directly, so there every start of a formula is guarded. TSV mostly
# goes to programs, which need @name and -ing unchanged, and those can call nothing.
_FORMULAS = {
    ",": re.compile(r"(?![-+]?\d+(\.\d+)?\Z)\s*[-+=@]"),
    "\t": re.compile(r"\s*(=|[-+@].*[(|!])", re.DOTALL),
}
_FRAGILE = re.compile(
    r"""\A(?:\Z|\s|'"|'\s*[=@+-]|:?---+:?\Z|<r>|\#\s)|\s\Z|_x[\da-fA-F]{4}_"""
    r"|[\0-\x08\x0b-\x1f\ufeff\ud800-\udfff\ufffe\uffff]"
)


def guarded(text: str, sep: str | None) -> str:
    """`sep` is None for a workbook, whose cells know that they are text."""
    return f"'{text}" if sep and _FORMULAS[sep].match(text) else text


def cell_writer(table: Columns, sep: str | None) -> Callable[[str, bool], str]:
    """For `Columns.rendered`."""
    taken = _names_in_a_triple(table)

    def cell(text: str, exact: bool) -> str:
        special = exact and (text in taken or _is_fragile(text))
        return _escaped(text) if special else guarded(text, sep)

    return cell


def unguarder(texts: Sequence[str], sep: str | None) -> Callable[[str], str]:
    """What undoes `guarded`. Beside an unguarded formula, an apostrophe is part of its text."""
    formula = _FORMULAS.get(sep or "")
    if not formula or any(map(formula.match, texts)):
        return str
    return lambda text: text[1:] if text[:1] == "'" and formula.match(text[1:]) else text


def unescaper(labels: Sequence[str], sep: str | None) -> Callable[[str], str]:
    """What undoes `cell_writer`."""
    unguarded = unguarder(labels, sep)

    def unescaped(text: str) -> str:
        if text.startswith("'\""):
            with suppress(ValueError):
                label = json.loads(text[1:])
                if text == _escaped(label) and (_is_fragile(label) or label.lower() in ROLE_OF):
                    return label
        return unguarded(text)

    return unescaped


def _names_in_a_triple(table: Columns) -> set[str]:
    """The relations of the triples that would be taken for a header."""
    triple = [x for x in table.columns if isinstance(x, Labels) and x.exact]
    roles = []
    for codes, labels, _ in sorted(triple, key=lambda x: len(x.labels)):
        named = [ROLE_OF.get(label.lower(), 0) for label in labels.tolist()]
        if not any(named):
            return set()
        roles.append(np.array([*named, 0], np.int8)[codes])
    return {*triple[1].labels[triple[1].codes[sum(roles) == 7]]} if triple else set()


def _is_fragile(text: str) -> bool:
    # Lines with as many commas as a row has look like rows that a stray quote has swallowed.
    return bool(_FRAGILE.search(text)) or ("\n" in text and text.count(",") > 1)


def _escaped(text: str) -> str:
    return "'" + json.dumps(text).replace("_x", r"\u005fx")  # a workbook has escapes of its own
