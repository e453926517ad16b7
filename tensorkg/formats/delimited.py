"""Delimited text: TSV, CSV and their kin."""

import re
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from tensorkg.formats import dialect
from tensorkg.formats.columns import Columns, write_lines
from tensorkg.formats.escaping import cell_writer, guarded
from tensorkg.formats.grid import Grid
from tensorkg.formats.lines import lines_of
from tensorkg.formats.source import Source
from tensorkg.formats.splitting import COMMENT, split
from tensorkg.formats.table import Table


def table(source: Source, comments: list[str] | None = None) -> Table:
    options = source.options
    with lines_of(source, options.skip_rows) as lines:
        sample = lines.sample if comments is None else COMMENT.sub("", lines.sample)
        sep = options.sep or dialect.separator(sample)
        quotes = (
            dialect.quotes_are_syntax(sample, sep) if options.quotes is None else options.quotes
        )
        grid = split(source, lines, sep, quotes, comments)
    if not quotes and options.quotes is None and _quoted_where_needed(grid):
        inner = pc.replace_substring_regex(grid.texts, '^"(.*)"$', r"\1")
        grid, quotes = grid.reworded(pc.replace_substring(inner, '""', '"')), True
    source.report.format = "delimited text"
    source.report.understood |= {
        "separator": dialect.SEPARATORS.get(sep, sep),
        "quotes": "enclose fields" if quotes else "are part of the labels",
    }
    return Table(source, grid, sep, quotes)


def _quoted_where_needed(grid: Grid) -> bool:
    """Spreadsheets quote between tabs too, but only a field that holds a quote or a comma."""

    def having(texts: pa.Array, pattern: str) -> int:
        return pc.sum(pc.match_substring_regex(texts, pattern), min_count=0).as_py()

    quoted = grid.texts.filter(pc.match_substring(grid.texts, '"'))
    if not len(quoted) or having(quoted, '^"([^"]|"")*"$') < len(quoted):
        return False
    bare_commas = having(grid.texts, r'^[^"]*,[^"]*$') - having(grid.texts, r"^[-\d.]+,[\d,]+$")
    return bool(having(quoted, '."".')) or (having(quoted, ",") == len(quoted) and not bare_commas)


def write(file: BinaryIO, columns: Columns, sep: str) -> None:
    columns = columns.as_text()
    if sep == "\t":  # between tabs, a reader takes quotes for syntax only if every label has them
        texts = "".join([*columns.names, *columns.labels()])
        needed = re.compile("" if re.search('[\t\n\r"]', texts) else "(?!)")
    else:
        needed = re.compile('[,;\t\n\r"]')

    def quoted(text: str) -> str:
        return '"' + text.replace('"', '""') + '"' if needed.search(text) else text

    cell = cell_writer(columns, sep)
    file.write(f"{sep.join(quoted(guarded(name, sep)) for name in columns.names)}\n".encode())
    arrays = columns.rendered(lambda *label: quoted(cell(*label)))
    write_lines(file, [piece for array in arrays for piece in (sep, array)][1:])
