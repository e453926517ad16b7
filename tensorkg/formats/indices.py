"""What the formats share that list triples as positions, with spaces between."""

import numpy as np

from tensorkg.formats.table import Table


def index_columns(table: Table, positions: range, sizes: tuple[int, ...]) -> np.ndarray:
    """These columns as whole numbers from 0, each below its size. Other rows are bad ones."""
    numbers = np.array([table.floats(i) for i in positions])
    fine = (numbers == np.floor(numbers)) & (numbers >= 0) & (numbers < np.array(sizes)[:, None])

    def problem(index: int) -> str:
        most = sizes[int(fine[:, index].argmin())] - 1
        return f"has an index that is not a whole number from 0 to {most:,}."

    kept = fine.all(axis=0)
    table.reject(~kept, problem)
    return numbers.compress(kept, axis=1).astype(np.int32)
