"""One file as it is being read: its bytes, what the user said of it, and what was understood."""

import io
import lzma
import os
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from tensorkg.checks import one_of, whole_number
from tensorkg.files import FilePath
from tensorkg.formats.names import BY_SUFFIX, COMPRESSORS, format_named, suffixes
from tensorkg.graph.report import FileReport, SkippedRow
from tensorkg.memory import require_memory

Origin = FilePath | BinaryIO

FORMATS = ("text", *dict.fromkeys(BY_SUFFIX.values()), "openke")
OPENKE_FILES = ("train2id.txt", "valid2id.txt", "test2id.txt")
_ARCHIVE, _UNREAD = "an archive. Unpack it first", "a format that cannot be read. Save it as TSV"
# These would pass for delimited text and give a wrong graph, or a puzzling error.
_REFUSED = {
    ".tkg": "a model, not a graph",
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".zst", ".rar"), _ARCHIVE),
    **dict.fromkeys((".graphml", ".gml", ".gexf"), "for NetworkX, and then from_networkx"),
    **dict.fromkeys((".npy", ".npz", ".pkl", ".pt", ".feather", ".arrow", ".hdt", ".mtx"), _UNREAD),
}  # fmt: skip


@dataclass
class Options:
    """The keywords of `tk.read` that concern a single file, checked."""

    format: str | None = None
    columns: Sequence[str | int] | None = None
    sep: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    quotes: bool | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    variable: str | None = None
    first_index: int | None = None
    literals: str = "drop"
    on_bad_rows: str = "error"
    needs_values: bool = True
    """Whether to ask about a column that may hold them."""

    def __post_init__(self) -> None:
        if self.format is not None:
            self.format = one_of("format", format_named(str(self.format)), FORMATS)
        if self.first_index not in (None, 0, 1):
            raise ValueError(f"first_index= takes 0 or 1, not {self.first_index!r}.")
        one_of("literals", self.literals, ("drop", "entities", "attributes"))
        one_of("on_bad_rows", self.on_bad_rows, ("error", "skip"))
        if (columns := self.columns) is not None and (
            isinstance(columns, str) or len(columns) not in (3, 4) or len({*columns}) < len(columns)
        ):
            raise ValueError(
                f"columns= takes head, relation, tail and perhaps value, not {columns!r}."
            )
        self.sep = "\t" if self.sep == r"\t" else self.sep  # as it is typed in a shell
        if self.sep is not None and (len(self.sep) != 1 or self.sep in '"\r\n\0'):
            raise ValueError(f"sep= takes one character between fields, not {self.sep!r}.")
        for name, choice in (("header", self.header), ("quotes", self.quotes)):
            if choice is not None and not isinstance(choice, bool):
                raise ValueError(f"{name}= takes True, False or None, not {choice!r}.")
        self.skip_rows = whole_number("skip_rows", self.skip_rows, least=0)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"encoding={self.encoding!r} is not a known encoding.") from None


@dataclass
class Source:
    """`size` is the stream's length, if that is known. A folder has an empty stream."""

    stream: BinaryIO
    path: Path | None
    size: int | None
    format: str
    options: Options
    report: FileReport
    literals: list[tuple[str, str, Any]] = field(default_factory=list)
    """The entity, name and value of each literal that is to become an attribute."""
    may_skip: bool = True
    """Whether its reader takes `on_bad_rows`."""

    @property
    def skips(self) -> bool:
        return self.options.on_bad_rows == "skip"

    def reject(self, place: str, text: str, problem: str) -> None:
        """Stop at a bad row, or take note that it is skipped."""
        row = SkippedRow(place, text[:200], problem)
        if not self.skips:
            way_out = ' To leave out such rows, give on_bad_rows="skip".' * self.may_skip
            raise ValueError(f"{row}{way_out}")
        self.report.skipped.append(row)

    def require_room(self, size: float, rows: float | None = None) -> None:
        job = self.report.name if rows is None else f"{rows:,.0f} rows of {self.report.name}"
        require_memory(size, f"Reading {job}", "Read a part of it, or free some memory.")

    def whole(self, times: int) -> BinaryIO:
        """The bytes for a library that seeks in them, and takes `times` as much memory."""
        copy = io.BytesIO()
        self.require_room(times * (self.size or 0))
        if self.size is not None:
            return self.stream
        while block := self.stream.read(2**24):
            copy.write(block)
            self.require_room((times - 1) * copy.tell())
        copy.seek(0)
        return copy


@contextmanager
def opened(origin: Origin, options: Options) -> Iterator[Source]:
    """A path, "-" for standard input, or a binary file. Errors meanwhile get its name."""
    path, size = None, None
    with ExitStack() as stack:
        if isinstance(origin, str) and origin == "-":
            if sys.stdin.closed:
                raise ValueError("Standard input can be read only once. Save it to a file.")
            name, stream = "standard input", stack.enter_context(sys.stdin).buffer
        elif isinstance(origin, str | os.PathLike):
            name, path = str(origin), Path(origin).expanduser()
            stream = io.BytesIO() if path.is_dir() else stack.enter_context(path.open("rb"))
            size = path.stat().st_size if path.is_file() else None
        elif hasattr(origin, "read") and not isinstance(origin, io.TextIOBase):
            name, stream = str(getattr(origin, "name", "the file")), origin
        else:
            raise TypeError(
                f"Give a path or a file opened in binary mode, not {origin!r:.60}. "
                "For rows or a DataFrame, use KnowledgeGraph.from_triples."
            )
        suffix, packing = suffixes(name)
        if packing and isinstance(stream, io.BufferedReader):  # unlike what gzip.open gives
            stream, size = stack.enter_context(COMPRESSORS[packing](stream, "rb")), None
        try:
            format = options.format or _format(path, suffix)
            yield Source(stream, path, size, format, options, FileReport(name, format))
        except UnicodeError as error:
            raise ValueError(
                f"{name} is not {options.encoding} text{_around(error)}. Name its encoding with "
                "encoding=. If it is not text, give format=. If it is compressed, end its name in "
                ".gz, .bz2 or .xz, or unpack it."
            ) from None
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            if not packing or getattr(error, "errno", None):
                raise
            raise ValueError(f"{name} is not a whole {packing} file: {error}.") from None
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None


def _around(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return f", near {error.object[max(error.start - 12, 0) : error.start + 12]!r}"


def _format(path: Path | None, suffix: str) -> str:
    if path and path.is_dir():
        if (path / OPENKE_FILES[0]).exists():
            return "openke"
        if next(path.rglob("*.parquet"), None):
            return "parquet"
        raise ValueError("this folder holds neither OpenKE's files nor Parquet. Name its files.")
    if path and path.name.endswith(OPENKE_FILES):
        return "openke"
    if suffix in _REFUSED:
        raise ValueError(f"a {suffix} file is {_REFUSED[suffix]}.")
    return BY_SUFFIX.get(suffix, "text")
