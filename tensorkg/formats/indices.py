"""What the formats share that list triples as positions, with spaces between."""

import numpy as np

from tensorkg.formats.table import Table
from tensorkg.graph.coords import MAX_LABELS


def index_columns(table: Table, positions: range, sizes: tuple[int, ...]) -> np.ndarray:
    """These columns as whole numbers from 0, each below its size. Other rows are bad ones."""
    numbers = np.array([table.floats(i) for i in positions])
    fine = (numbers == np.floor(numbers)) & (numbers >= 0) & (numbers < np.array(sizes)[:, None])

    def problem(index: int) -> str:
        column = int(fine[:, index].argmin())
        most = min(sizes[column], MAX_LABELS + 1) - 1
        return f"has an index that is not a whole number from 0 to {most:,}."

    table.reject(~fine.all(axis=0), problem)
    return numbers.compress(fine.all(axis=0), axis=1).astype(np.int32)
