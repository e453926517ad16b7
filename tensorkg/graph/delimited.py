"""Delimited text: find its separator, quoting and header, and parse it with pandas."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NoReturn

import numpy as np
import pandas as pd

from tensorkg.graph.rows import COLUMN_NAMES, Rows, as_rows, named_columns
from tensorkg.graph.rules import KINDS, Rule

_SAMPLE_LINES = 200
_TITLE_LINES = 20
_SPARE_FIELDS = 50  # beyond the first line's, since each one widens every row
_QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
_NO_NUMBER = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?")
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_DRESSED_NUMBER = r"[-+]?[$€£]?\s?\d[\d.,'\s]*[%$€£]?"
_ROLES = [names[0] for names in COLUMN_NAMES]
# Words that make a first row look like a header. They never make us drop it, only ask.
_HEADER_WORD = re.compile(
    r"(from|to|src|dst|dest|start|end|sub|subj|pred|obj|rel|relationship|property|link|edge|"
    r"type|label|entity|ent|node|item|name|id|col|column|field|unnamed|"
    + "|".join(name for names in COLUMN_NAMES for name in names)
    + r")(?![a-z])",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TextOptions:
    """What a user may say about a file. See `tk.read`."""

    sep: str | None = None
    header: bool | None = None
    columns: Sequence[str | int] | None = None
    skip_rows: int = 0
    quotes: bool | None = None


def parse(text: str, options: TextOptions) -> Rows:
    """The rows of a text whose lines end in newlines. Errors name the line."""
    if (table := _open_table(text, options)) is None:
        return as_rows([])
    positions = table.take_header(options)
    table.refuse_stray_rows(positions, check_quotes=options.quotes is None and table.sep != "\t")
    heads, relations, tails = (table.labels(i, role) for i, role in zip(positions[:3], _ROLES))
    return Rows(heads, relations, tails, table.numbers(positions[3]) if positions[3:] else None)


def parse_attributes(text: str, options: TextOptions, numbers: bool = True) -> pd.DataFrame:
    """A table under a header, indexed by its entities. Any other column holds numbers, or text."""
    if (table := _open_table(text, options)) is None or len(table.lines) < 2:
        raise ValueError("there is no header with rows below it.")
    names = table.row(0)
    first = next((i for i in table.used if names[i].casefold() == "entity"), table.used[0])
    others = [i for i in table.used if i != first]
    if not others:
        table.fail(0, "has one column. Attributes follow the entity. Give sep= if they are there.")
    for filled in (table.columns[i] != "" for i in others if not names[i]):
        if 2 * filled.sum() < len(filled) - 1:
            table.fail(int(filled.argmax()), "has a field that the header does not name.")
        table.fail(0, "does not name every column. If it is a title, skip it with skip_rows=.")
    if len({names[i] for i in others}) < len(others):
        table.fail(0, "names a column twice.")
    table.drop_header(names, table.used, check_width=False)
    index = pd.Index(table.labels(first, "entity"), object, name=names[first] or None)
    if not index.is_unique:
        table.fail(int(index.duplicated().argmax()), "repeats an entity. Give each one row.")
    column = table.attribute if numbers else table.texts
    return pd.DataFrame({names[i]: column(i) for i in others}, index)


def parse_rules(text: str, options: TextOptions) -> list[Rule]:
    """A kind of rule and its one or two relations per line. A header may name other columns."""
    if (table := _open_table(re.sub(r'(?m)^[ \t]*"?#.*', "", text), options)) is None:
        return []
    names, used, rules = [name.casefold() for name in table.row(0)], table.used, []
    if header := "kind" in names and "relation" in names:
        used = [names.index(name) for name in ("kind", "relation", "other") if name in names]
    for index in range(header, len(table.lines)):
        word, *fields = (table.columns[i][index] for i in used)
        if (kind := KINDS.get(re.sub("[-_ ]", "", word.casefold()))) is None:
            table.fail(
                index,
                f"does not start with one of {', '.join(KINDS)}, when split at {table.sep!r}. "
                "A header must name the columns kind, relation and other.",
            )
        wanted, labels = len(kind.__match_args__), [field for field in fields if field]
        if len(labels) != wanted:
            table.fail(index, f"must name {('one relation', 'two relations')[wanted - 1]}.")
        rules.append(kind(*labels))
    return rules


def _open_table(text: str, options: TextOptions) -> "_Table | None":
    *skipped, body = (text + "\n" * options.skip_rows).split("\n", options.skip_rows)
    start = re.match(r"(?:[ \t,;]*+\n)*+", body).end()  # type: ignore[union-attr]
    first_line = len(skipped) + body.count("\n", 0, start) + 1
    body = body[start:]
    if not body or body.isspace():
        return None
    sep = options.sep or _separator(body)
    quotes = _quotes_are_syntax(body, sep) if options.quotes is None else options.quotes
    table = _Table(body, sep, quotes, first_line)
    return table if table.lines.size else None


def _separator(text: str) -> str:
    """The separator that most of the first lines use."""
    lines = (line for line in io.StringIO(text[:1_000_000]) if line.strip())
    sample = list(islice(lines, _SAMPLE_LINES))
    unquoted = [re.sub(_QUOTED, "", line) for line in sample]

    def share(lines: list[str], sep: str, least: int) -> float:
        return sum(line.count(sep) >= least for line in lines) / len(lines)

    if share([line.strip() for line in sample], "\t", 1) >= 0.5:
        return "\t"
    fitting = [sep for sep in ";,|" if share(unquoted, sep, 2) >= 0.5]
    steady = [sep for sep in fitting if len({line.count(sep) for line in unquoted}) == 1]
    if len(steady) > 1:
        raise ValueError(f"both {steady[0]!r} and {steady[1]!r} could separate fields. Give sep=.")
    # A separator that every line has just once still beats the space: the rows are then short.
    lone = [sep for sep in ";,|" if share(unquoted, sep, 1) == 1]
    return (steady or fitting or lone or [" "])[0]


def _quotes_are_syntax(text: str, sep: str) -> bool:
    """In CSV, always. Between tabs, only if no label below the first line lacks them."""
    if sep != "\t":
        return True
    field = rf"[ ]*+(?:{_QUOTED}|[-+.,\deE]*+)[ ]*+"
    line = rf"{field}(?:\t{field})*+"
    first, _, rest = text.partition("\n")
    below = rest if named_columns(first.split("\t")) else text
    return '"' in below and re.fullmatch(rf"{line}(?:\n{line})*+", below) is not None


class _Table:
    """The fields of a text, as one array per column, without its empty rows and columns."""

    def __init__(self, text: str, sep: str, quotes: bool, first_line: int) -> None:
        self.sep, self.quotes = sep, quotes
        self.first_line = first_line
        self.columns = self._split(text)
        self.quoted_breaks = len(self.columns[0]) <= text.count("\n", 0, -1)
        empty = [column == "" for column in self.columns]
        filled = ~np.logical_and.reduce(empty)
        self.lines = np.flatnonzero(filled)
        self.raw = self.columns
        self.columns = [column[filled] for column in self.columns]
        self.used = [i for i, blank in enumerate(empty) if not blank.all()]

    def _split(self, text: str) -> list[np.ndarray]:
        # pandas pads a row that is shorter than the first, and refuses a longer one. So the
        # table is made as wide as the widest row that it has met.
        width = text.partition("\n")[0].count(self.sep) + 1
        most = width + _SPARE_FIELDS
        quoting = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        while True:
            try:
                frame = pd.read_csv(
                    io.StringIO(self.sep.join(map(str, range(width))) + "\n" + text),
                    sep=r"\s+" if self.sep == " " else self.sep,
                    header=None,
                    dtype=object,
                    quoting=quoting,
                    na_filter=False,
                    skip_blank_lines=False,
                    skipinitialspace=True,
                )
            except pd.errors.ParserError as error:
                if wider := re.search(r"line (\d+), saw (\d+)", str(error)):
                    if (width := int(wider[2])) <= most:
                        continue
                    line = self.first_line + int(wider[1]) - 2
                    raise ValueError(f"line {line} has {width} fields, far too many.") from None
                if unclosed := re.search(r"string starting at row (\d+)", str(error)):
                    line = self.first_line + int(unclosed[1]) - 1
                    raise ValueError(
                        f"line {line} opens a quote that never closes. "
                        "If quotes are part of the labels, give quotes=False."
                    ) from None
                raise
            fields = (frame[name].to_numpy()[1:] for name in frame)
            return [np.fromiter(map(str.strip, field), object, len(field)) for field in fields]

    def row(self, index: int) -> list[str]:
        return [column[index] for column in self.columns]

    def fail(self, index: int, problem: str) -> NoReturn:
        above = self.lines[index]
        breaks = sum(field.count("\n") for column in self.raw for field in column[:above])
        shown = self.sep.join(self.row(index)).strip(self.sep)
        if not self.quotes and '"' in shown:
            problem += " Its quotes count as text. If they enclose fields, give quotes=True."
        raise ValueError(f"line {self.first_line + above + breaks} ({shown!r:.80}) {problem}")

    def take_header(self, options: TextOptions) -> list[int]:
        """Drop the header, if there is one, and say where head, relation, tail and value are."""
        names = self.row(0)
        header = options.header
        recognised = None if header is False else named_columns(names)
        if header is None and not recognised:
            below = range(1, min(len(self.lines), _TITLE_LINES))
            if any(named_columns(self.row(index)) for index in below):
                self.fail(0, "stands above the header. Skip a title with skip_rows=.")
        if options.columns is not None:
            positions = [self._position(column, names) for column in options.columns]
            by_name = any(isinstance(column, str) for column in options.columns)
            header = header or by_name
        else:
            positions = recognised or self._plain_columns()
        if header or recognised:
            self.drop_header(names, positions, check_width=options.columns is None)
            if options.columns is None and len(positions) == 3:
                self._refuse_unnamed_values(names, positions)
        elif header is None and self._may_be_header(positions):
            self.fail(
                0,
                "looks like a header. Name its columns with columns=, "
                "or give header=True to drop it or header=False to keep it.",
            )
        return positions

    def drop_header(self, names: list[str], positions: list[int], check_width: bool) -> None:
        last = max(i for i, name in enumerate(names) if name or i in positions)
        if check_width:
            self._refuse_fields_beyond(last, "has more fields than the header.")
        # Exports that were joined end to end repeat their header.
        repeats = np.logical_and.reduce([self.columns[i] == names[i] for i in positions])
        self.lines = self.lines[~repeats]
        self.columns = [column[~repeats] for column in self.columns]

    def _refuse_unnamed_values(self, names: list[str], positions: list[int]) -> None:
        """Numbers after the triple may be its value, or a year. Only the user knows."""
        for i in range(max(positions) + 1, len(names)):
            truths = {field.casefold() for field in self.columns[i][:_SAMPLE_LINES]}
            if truths and truths <= _TRUTHS.keys():
                raise ValueError(
                    f"the column {names[i]!r} may say which rows are true. Write it as 1 and 0 "
                    'under the name "value", or leave it out with columns=.'
                )
            if truths and np.isfinite(self._floats(self.columns[i])).all():
                raise ValueError(
                    f"the column {names[i]!r} holds numbers. Give columns= with it, as the "
                    "values to fit, or without it, to leave it out."
                )

    def _position(self, column: str | int, names: list[str]) -> int:
        folded = [name.casefold() for name in names]
        if isinstance(column, str) and column.strip().casefold() in folded:
            return folded.index(column.strip().casefold())
        if isinstance(column, int) and 0 <= column < len(names):
            return column
        self.fail(0, f"has no column {column!r}. columns= takes names, or positions from 0.")

    def _plain_columns(self) -> list[int]:
        """Without a known header, the columns in order. Most rows must fill three or four."""
        filled = np.sum([self.columns[i][:_SAMPLE_LINES] != "" for i in self.used], axis=0)
        usual = int(np.median(filled) + 0.5)
        if filled[0] < min(usual, 3):
            self.fail(0, "is too short for a triple. If it is a title, skip it with skip_rows=.")
        if usual not in (3, 4):
            self.fail(
                int(np.argmax(filled != 3)),
                f"is not head, relation, tail and perhaps a value, when split at {self.sep!r}. "
                "Pick the columns with columns=, or the separator with sep=.",
            )
        self._refuse_fields_beyond(self.used[usual - 1], f"has more than the {usual} usual fields.")
        return self.used[:usual]

    def _refuse_fields_beyond(self, last: int, problem: str) -> None:
        extra = [np.argmax(self.columns[i] != "") for i in self.used if i > last]
        if extra:
            self.fail(int(min(extra)), problem)

    def _may_be_header(self, positions: list[int]) -> bool:
        """Whether the first row has the marks of a header: unlike the rest, or its vocabulary."""
        heads, relations, tails = (self.columns[i] for i in positions[:3])
        if positions[3:] and len(heads) > 1:
            first, second = np.isnan(self._floats(self.columns[positions[3]][:2]))
            if first and not second:
                return True
        if relations[0] in relations[1:]:
            return False
        first_row = (heads[0] + relations[0] + tails[0]).casefold()
        if len(heads) > 1 and (
            relations[0].casefold() in COLUMN_NAMES[1] or first_row in ("spo", "hrt")
        ):
            return True
        ends = {heads[0], tails[0]}
        if not ends.isdisjoint(heads[1:]) or not ends.isdisjoint(tails[1:]):
            return False
        if sum(bool(_HEADER_WORD.match(name)) for name in (heads[0], relations[0], tails[0])) > 1:
            return True
        # The row shares nothing with the others. That says little if others are like it.
        lone = ~pd.Series(relations).duplicated(keep=False).to_numpy()
        shared = pd.Series(np.append(heads, tails)).duplicated(keep=False).to_numpy()
        return len(heads) > 3 and (lone & ~shared.reshape(2, -1).any(axis=0)).sum() == 1

    def refuse_stray_rows(self, positions: list[int], check_quotes: bool) -> None:
        """Comments, rules, and rows that a stray quote has swallowed, would pass for triples."""
        heads, relations, _ = triple = [self.columns[i] for i in positions[:3]]
        for mark in ("#", "//") if self.sep == " " else ():
            if (comments := heads == mark).any():
                self.fail(int(comments.argmax()), "is a comment, not a triple. Remove it.")
        if len(heads) and re.fullmatch(r"(:?-{3,}:?){2}", heads[0] + relations[0]):
            self.fail(0, "is a rule, not a triple. Remove it.")
        for column in triple if check_quotes and self.quoted_breaks else ():
            for index, label in enumerate(column):
                if label.count(self.sep) == (len(self.used) - 1) * label.count("\n") > 0:
                    self.fail(
                        index,
                        "has a quote that seems to swallow other rows. Give quotes=False if "
                        "it is part of a label, or quotes=True if the label spans lines.",
                    )

    def labels(self, position: int, role: str) -> np.ndarray:
        column = self.columns[position]
        if not all(column):
            self.fail(int(np.argmax(column == "")), f"has no {role}: a field is empty or missing.")
        return column

    def attribute(self, position: int) -> np.ndarray:
        """Numbers if most of the fields are, or else text. What is missing is NaN or None."""
        column = self.columns[position]
        folded = pd.Series(column, dtype=object).str.casefold()
        gaps = folded.isin(_NO_NUMBER).to_numpy()
        if (truths := folded.map(_TRUTHS))[~gaps].notna().all() and not gaps.all():
            return truths.to_numpy(np.float64)
        numeric = np.isfinite(self._floats(column)) | folded.str.fullmatch(
            _DRESSED_NUMBER
        ).to_numpy(bool)
        if 2 * numeric.sum() > np.sum(~gaps):
            return self.numbers(position, gaps)
        return self.texts(position)

    def texts(self, position: int) -> np.ndarray:
        return np.where(self.columns[position] == "", np.array(None), self.columns[position])

    def numbers(self, position: int, gaps: np.ndarray | bool = False) -> np.ndarray:
        column = self.columns[position]
        numbers = self._floats(column)
        if not (fine := np.isfinite(numbers) | gaps).all():
            index = int(fine.argmin())
            self.fail(index, f"has the value {column[index]!r}, which is not a finite number.")
        if "," in (joined := "".join(column)):
            commas = [i for i, field in enumerate(column) if "," in field]
            # Between semicolons a comma is a decimal mark. Elsewhere 1,234 may be a thousand.
            thousands = (re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", column[i]) for i in commas)
            if self.sep != ";" and all(thousands):
                self.fail(commas[0], "has a comma that may mark decimals or thousands.")
            if "." in joined:
                self.fail(
                    commas[0],
                    "has a comma in its value, but other values have a point. "
                    "Use one decimal mark.",
                )
        return numbers

    @staticmethod
    def _floats(column: np.ndarray) -> np.ndarray:
        def number(field: str) -> float:
            try:
                return np.nan if "_" in field else float(field.replace(",", "."))
            except ValueError:
                return np.nan

        positions, fields = pd.factorize(column)
        return np.fromiter(map(number, fields), np.float64, len(fields))[positions]
