"""Workbooks. Every cell is read as text, so a sheet gives the graph that its CSV would."""

import datetime
import io
import math
import zipfile
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from tensorkg.extras import optional
from tensorkg.formats.columns import Columns, Labels, plain
from tensorkg.formats.dialect import TITLE_LINES
from tensorkg.formats.escaping import cell_writer
from tensorkg.formats.grid import Block, Grid
from tensorkg.formats.source import Source
from tensorkg.formats.table import Table
from tensorkg.graph.labels import label_text

MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT = 2**20, 2**14, 2**15 - 1
_BYTES_PER_CELL, _TIMES_ITS_XML, _BLOCK = 100, 3, 2**15
_PACKAGES = "python-calamine", "xlsxwriter"


def table(source: Source, is_header: Callable[[list[str]], Any]) -> Table:
    """The sheet that was named, or the only one that is filled, or the only one with a header."""
    calamine = optional("python_calamine", "Reading a workbook", *_PACKAGES, extra="excel")
    file, asked = source.whole(times=2), source.options.sheet
    merges = True
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                merges = "content.xml" not in archive.namelist()  # calamine has none for ODS
                source.require_room(_TIMES_ITS_XML * sum(x.file_size for x in archive.infolist()))
        file.seek(0)
        book = calamine.CalamineWorkbook.from_filelike(file)
        names = [
            x.name for x in book.sheets_metadata if x.visible == calamine.SheetVisibleEnum.Visible
        ]
        if asked is not None:
            names = [name for name in book.sheet_names if name.casefold() == str(asked).casefold()]
        if asked is not None and not names:
            raise ValueError(f"sheet={asked!r} is not among its sheets {book.sheet_names}.")
        sheets = [
            x
            for name in names
            if (x := book.get_sheet_by_name(name, load_merged_cells=merges)).height
        ]
        if not sheets:
            return Table(source, Grid.of([], source), None)
        sheet = sheets[0] if len(sheets) == 1 else _with_header(sheets, is_header)
        source.require_room(_BYTES_PER_CELL * sheet.height * sheet.width, sheet.height)
        rows = sheet.to_python()
        merged = sheet.merged_cell_ranges if merges else []
    except (calamine.CalamineError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise ValueError(f"it is not a workbook that can be opened: {error}.") from None
    others = [x.name for x in sheets if x is not sheet]
    source.report.understood["sheet"] = sheet.name
    source.report.leave_out(
        "sheets", [x for x in book.sheet_names if x not in names or x in others]
    )
    _fill_down(rows, sheet.start, merged)
    found = Table(
        source, Grid.of(_blocks(rows, sheet.start, source.options.skip_rows), source), None
    )
    found.real_points = any(type(x) is float and x % 1 for row in rows for x in row)
    return found


def _with_header(sheets: list[Any], is_header: Callable[[list[str]], Any]) -> Any:
    headed = [
        sheet
        for sheet in sheets
        if any(
            is_header([_text(x).strip() for x in row]) for row in sheet.to_python(nrows=TITLE_LINES)
        )
    ]
    if len(headed) != 1:
        names = [sheet.name for sheet in headed or sheets]
        raise ValueError(
            f"any of the sheets {names} could be the one to read. Name it with sheet=."
        )
    return headed[0]


def _fill_down(rows: list[list[Any]], start: tuple[int, int], merged: list[Any]) -> None:
    """A cell that is merged over several rows of one column belongs to each of them."""
    for (top, left), (bottom, right) in merged:
        first, column = top - start[0], left - start[1]
        if left == right and 0 <= first < len(rows) and 0 <= column < len(rows[0]):
            for row in rows[first + 1 : bottom - start[0] + 1]:
                row[column] = rows[first][column]


def _blocks(rows: list[list[Any]], start: tuple[int, int], skip_rows: int) -> Iterator[Block]:
    margin = [""] * start[1]  # so that column A is position 0
    for first in range(max(skip_rows - start[0], 0), len(rows), _BLOCK):
        texts = [[*margin, *map(_text, row)] for row in rows[first : first + _BLOCK]]
        yield Block.of_rows(texts, range(number := start[0] + first + 1, number + len(texts)))


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.replace("\r\n", "\n")
    if cell == datetime.time():  # calamine's answer for any date before 1900
        return ""
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return str(cell).upper() if isinstance(cell, bool) else label_text(cell)


class _AllDigits(float):
    """XlsxWriter formats a number to 16 digits, one short of what reads back the same."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def write(file: BinaryIO, columns: Columns) -> None:
    """Labels become cells of text, which no spreadsheet takes for a number or a formula."""
    xlsxwriter = optional("xlsxwriter", "Writing a workbook", *_PACKAGES, extra="excel")
    if columns.rows >= MOST_ROWS or len(columns.names) > MOST_COLUMNS:
        raise ValueError(
            f"A sheet holds {MOST_ROWS - 1:,} rows of {MOST_COLUMNS:,} columns, not "
            f"{columns.rows:,} of {len(columns.names):,}. Write CSV or Parquet."
        )
    columns = columns.as_text()
    cell = cell_writer(columns, None)
    if long := next((x for x in columns.labels() if len(cell(x, True)) > LONGEST_TEXT), None):
        raise ValueError(
            f"A cell holds {LONGEST_TEXT:,} characters, too few for {long!r:.40}…. "
            "Write CSV or Parquet."
        )
    book = xlsxwriter.Workbook(packed := io.BytesIO(), {"in_memory": True, "use_zip64": True})
    sheet, as_text = book.add_worksheet(), book.add_format({"num_format": "@"})
    sheet.freeze_panes(1, 0)
    for i, (name, array) in enumerate(zip(columns.names, columns.rendered(cell))):
        sheet.write_string(0, i, name)
        if isinstance(columns.columns[i], Labels):
            sheet.set_column(i, i, 24, as_text)  # also when someone edits a cell
        for row, x in enumerate(plain(array).to_pylist(), 1):
            if isinstance(x, bool):
                sheet.write_boolean(row, i, x)
            elif isinstance(x, float) and math.isfinite(x):
                sheet.write_number(row, i, _AllDigits(x))
            elif isinstance(x, int) and abs(x) < 10**15:
                sheet.write_number(row, i, x)
            elif x is not None:
                sheet.write_string(row, i, str(x))
    book.close()
    file.write(packed.getbuffer())
