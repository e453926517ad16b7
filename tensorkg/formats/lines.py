"""Text, in blocks of whole lines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

from tensorkg.formats.names import TEXT
from tensorkg.formats.source import Source

LONGEST_LINE = 2**24
_FIRST_BLOCK, _BLOCK = 2**17, 2**21
_BLOCKS_PER_CHECK = 16


class Lines:
    """Every line ends in "\\n". Whoever takes lines adds their count to `number`.

    Attributes:
        sample: The first block, after any lines that `skip_rows` leaves out.
        number: That of the next line, from 1.
    """

    def __init__(self, text: io.TextIOWrapper, source: Source, skip_rows: int) -> None:
        self._text, self._source, self.number = text, source, 1
        while self.number <= skip_rows and self.next_line():
            self.number += 1
        self.sample = self._block(_FIRST_BLOCK)

    def blocks(self, bytes_per_line: int) -> Iterator[str]:
        """A file is refused at once if its size shows that it will not fit, or else as it grows."""
        if size := self._source.size:
            lines = self.sample.count("\n") * size / max(len(self.sample.encode()), 1)
            self._source.require_room(bytes_per_line * lines, float(f"{lines:.2g}"))
        block, count = self.sample, 0
        while block:
            yield block
            block, count = self._block(_BLOCK), count + 1
            if not size and count % _BLOCKS_PER_CHECK == 0:
                self._source.require_room(bytes_per_line * self.number, self.number)

    def next_line(self) -> str:
        return self._block(0)

    def _block(self, size: int) -> str:
        start, end = self._text.read(size), self._text.readline(LONGEST_LINE + 1)
        if len(end) > LONGEST_LINE:
            line = self.number + start.count("\n")
            raise ValueError(f"line {line} is longer than {LONGEST_LINE:,} characters, the limit.")
        block = start + end
        if self._source.format in TEXT and "\0" in block:
            line = self.number + block.count("\n", 0, block.index("\0"))
            raise ValueError(
                f"line {line} holds a NUL character. If the text is UTF-16, say so with encoding=."
            )
        # Files that were joined end to end have a byte-order mark at each joint.
        ended = block if block.endswith("\n") or not block else block + "\n"
        return ended.removeprefix("\ufeff").replace("\n\ufeff", "\n")


@contextmanager
def lines_of(source: Source, skip_rows: int = 0) -> Iterator[Lines]:
    text = io.TextIOWrapper(source.stream, source.options.encoding)
    try:
        yield Lines(text, source, skip_rows)
    finally:
        text.detach()  # or it would close a caller's file
