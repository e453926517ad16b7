"""A bilinear model as a sum of components, each the outer product of three vectors."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorkg.graph.coords import HEAD, RELATION, TAIL


@dataclass(frozen=True)
class Components:
    """Component c is coefficients[c] times, for each axis, column `columns[axis, c]` of a factor.

    Attributes:
        factors: A NumPy matrix per axis, with a row per label.
        paired: Whether a component is named by its head's and its tail's column, as the entries
            of a core are, and not by its own position.
    """

    factors: tuple[np.ndarray, np.ndarray, np.ndarray]
    columns: np.ndarray
    coefficients: np.ndarray
    paired: bool = False

    def names(self, which: np.ndarray) -> list[Any]:
        return [*zip(*self.columns[:RELATION, which].tolist())] if self.paired else which.tolist()

    def strengths(self) -> np.ndarray:
        """Each component's norm, as a tensor."""
        squares = (np.einsum("ij,ij->j", f, f, dtype=np.float64) for f in self.factors)
        lengths = [np.sqrt(each)[columns] for each, columns in zip(squares, self.columns)]
        return abs(self.coefficients) * np.prod(lengths, axis=0)

    def of_triple(self, triple: np.ndarray) -> np.ndarray:
        """Each component's part of the triple's score."""
        entries = [f[i, columns] for f, i, columns in zip(self.factors, triple, self.columns)]
        return self.coefficients * np.prod(entries, axis=0, dtype=np.float64)

    def directions(self, component: int) -> list[np.ndarray]:
        """Its three vectors, of length 1. The heads and the tails lean to the positive side."""
        vectors = [f[:, c].astype(float) for f, c in zip(self.factors, self.columns[:, component])]
        vectors = [vector / (np.linalg.norm(vector) or 1) for vector in vectors]
        signs = [-1 if vectors[end] ** 2 @ vectors[end] < 0 else 1 for end in (HEAD, TAIL)]
        signs.append(signs[HEAD] * signs[TAIL] * np.sign(self.coefficients[component]))
        return [sign * vector for sign, vector in zip(signs, vectors)]

    def singular(self) -> "Components":
        """For one relation, the SVD of its matrix. Any turn of the factors would fit as well."""
        heads, tails, relation = (factor.astype(np.float64) for factor in self.factors)
        middle = np.zeros((heads.shape[1], tails.shape[1]))
        entries = self.coefficients * relation[0, self.columns[RELATION]]
        np.add.at(middle, tuple(self.columns[:RELATION]), entries)
        (heads, left), (tails, right) = np.linalg.qr(heads), np.linalg.qr(tails)
        u, values, vt = np.linalg.svd(left @ middle @ right.T, full_matrices=False)
        values[values < values[0] * np.finfo(self.factors[0].dtype).eps] = 0
        factors = heads @ u, tails @ vt.T, np.ones((1, len(values)))
        return Components(factors, np.tile(np.arange(len(values)), (3, 1)), values)
