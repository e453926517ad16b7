"""Ranges of rows, as a start and a stop."""

from itertools import pairwise

Span = tuple[int, int]


def even_blocks(start: int, stop: int, size: int) -> list[Span]:
    """The fewest ranges of about equal length that are no longer than `size`."""
    count = -((start - stop) // size)
    return list(pairwise(start + (stop - start) * i // count for i in range(count + 1) if count))
