"""Cut delimited text into fields.

Arrow's parser takes each block whose rows are all alike. Python's `csv`, which is ten times slower,
takes the others: those with rows of several lengths, padding, or a field that spans lines.
"""

import csv
import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tensorkg.formats.dialect import QUOTED, TITLE_LINES
from tensorkg.formats.grid import BYTES_PER_ROW, Block, Grid
from tensorkg.formats.lines import LONGEST_LINE, Lines
from tensorkg.formats.source import Source

MOST_COLUMNS = 100_000
COMMENT = re.compile(r'(?m)^[ \t]*"?#.*')
_LEAST_WIDTH = 8
_STRAY_QUOTE = " If quotes are part of the labels, give quotes=False."


def split(
    source: Source, lines: Lines, sep: str, quotes: bool, comments: list[str] | None = None
) -> Grid:
    """A space as `sep` stands for any run of spaces and tabs.

    If `comments` is a list, the lines that start with # go there.
    """
    return Grid.of(_Splitter(source, lines, sep, quotes, comments).blocks(), source)


class _Splitter:
    def __init__(
        self, source: Source, lines: Lines, sep: str, quotes: bool, comments: list[str] | None
    ) -> None:
        self._source, self._lines = source, lines
        self._sep, self._quotes, self._comments = sep, quotes, comments
        # One long row must not widen all the others, so what it has too many stays in one field.
        first = [line for line in lines.sample.split("\n") if line.strip()][:TITLE_LINES]
        counts = (len(line.split()) if sep == " " else line.count(sep) + 1 for line in first)
        self._width = max(max(counts, default=0) + 1, _LEAST_WIDTH)
        if self._width > MOST_COLUMNS + 1:
            raise ValueError(f"it has more than {MOST_COLUMNS:,} columns, the limit.")
        mark = rf"\x{{{ord(sep):x}}}"
        self._plainly_quoted = rf'\A(?:(?:"(?:[^"\n]|"")*"|[^"\n{mark}]*)[\n{mark}])*\z'
        mark = re.escape(sep)
        field = rf'[ ]*+(?:{QUOTED}[^\S\n{mark}]*+|(?!")[^\n{mark}]*+)'
        self._well_quoted = re.compile(rf"{field}(?:{mark}{field})*+\n")
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))

    def blocks(self) -> Iterator[Block]:
        for text in self._lines.blocks(BYTES_PER_ROW):
            if self._comments is not None and "#" in text:
                self._comments += COMMENT.findall(text)
                emptied = COMMENT.sub("", text)
                text = emptied.lstrip("\n")  # or the whole block would be parsed line by line
                self._lines.number += len(emptied) - len(text)
                if not text:
                    continue
            quoted = self._quotes and '"' in text
            if self._sep == " " and not quoted and any(x in text for x in ("\t", "  ", "\n ")):
                text = re.sub(r"(?m)^ +| +(?= )", "", text.replace("\t", " "))
            yield self._alike(text, quoted) or self._one_by_one(text, quoted)

    def _alike(self, text: str, quoted: bool) -> Block | None:
        sep = self._sep
        names = [*map(str, range(text.count(sep, 0, text.find("\n")) + 1))]
        padded = sep == " " and (text.startswith(" ") or (quoted and re.search("[ \n] ", text)))
        if len(names) > self._width or not sep.isascii() or padded or text.startswith("\ufeff"):
            return None
        data = text.encode()
        if quoted and not pc.match_substring_regex(data, self._plainly_quoted).as_py():
            return None
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(data),
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
                arrow_csv.ParseOptions(
                    delimiter=sep, quote_char=quoted and '"', ignore_empty_lines=False
                ),
                arrow_csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
                ),
            )
        except pa.ArrowInvalid:
            return None
        first = self._lines.number
        self._lines.number += len(table)
        columns = [x.chunk(0) if x.num_chunks == 1 else x.combine_chunks() for x in table.columns]
        return Block(columns, range(first, self._lines.number))

    def _one_by_one(self, text: str, quoted: bool) -> Block:
        sep, width, lines = self._sep, self._width, self._lines
        rows, numbers, waiting = [], [], iter(text.split("\n")[:-1])
        for line in waiting:
            if quoted and ('"' in line or sep == " "):
                row, count = self._quoted_row(line + "\n", waiting)
            else:
                row, count = line.split(sep) if sep != " " else line.lstrip(" ").split(sep), 1
            if len(row) > width:
                row[width - 1 :] = [sep.join(row[width - 1 :]).strip(sep + " ")]
            rows.append(row)
            numbers.append(lines.number)
            lines.number += count
        self._source.require_room(16 * len(rows) * max(map(len, rows)))
        return Block.of_rows(rows, numbers)

    def _quoted_row(self, line: str, waiting: Iterator[str]) -> tuple[list[str], int]:
        """The row that starts on this line, and how many lines it takes."""
        place, taken = f"line {self._lines.number}", [line]

        def feed() -> Iterator[str]:
            yield line
            while more := next((x + "\n" for x in waiting), "") or self._lines.next_line():
                taken.append(more)
                yield more
            raise csv.Error

        try:
            row = next(csv.reader(feed(), delimiter=self._sep, skipinitialspace=True))
        except csv.Error:
            raise ValueError(f"{place} opens a quote that never closes.{_STRAY_QUOTE}") from None
        if not self._well_quoted.fullmatch(text := "".join(taken)):
            problem = f"has text after a closing quote.{_STRAY_QUOTE}"
            if len(taken) > 1:  # skipping it would take good rows along
                raise ValueError(f"{place} ({text!r:.80}) {problem}")
            self._source.reject(place, text[:-1], problem)
            row = []
        return row, len(taken)
