"""Background knowledge: rules about relations, and the ties between parameters that they imply."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from tensorkg.graph.coords import RELATION, reverse, without_repeats
from tensorkg.graph.labels import locate


@dataclass(frozen=True, repr=False)
class Rule:
    """score(h, first, t) = sign · score(h, last, t), with h and t swapped if the rule `flips`."""

    flips: ClassVar[bool] = True
    sign: ClassVar[int] = 1

    @property
    def kind(self) -> str:
        return type(self).__name__.lower()

    @property
    def relations(self) -> tuple[Hashable, ...]:
        return tuple(vars(self).values())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.relations))})"


@dataclass(frozen=True, repr=False)
class Symmetric(Rule):
    """(h, relation, t) scores the same as (t, relation, h)."""

    relation: Hashable


@dataclass(frozen=True, repr=False)
class Antisymmetric(Rule):
    """(h, relation, t) scores the negative of (t, relation, h)."""

    relation: Hashable
    sign = -1


@dataclass(frozen=True, repr=False)
class Inverse(Rule):
    """(h, relation, t) scores the same as (t, other, h)."""

    relation: Hashable
    other: Hashable


@dataclass(frozen=True, repr=False)
class Equivalent(Rule):
    """(h, relation, t) scores the same as (h, other, t)."""

    relation: Hashable
    other: Hashable
    flips = False


KINDS: dict[str, Any] = {
    kind.__name__.lower(): kind for kind in (Symmetric, Antisymmetric, Inverse, Equivalent)
}


def as_rules(rules: Any) -> list[Rule]:
    """From one rule, several, or the table that `suggest_rules` gives."""
    if isinstance(rules, pd.DataFrame) and "rule" in rules:
        rules = rules["rule"]
    if not isinstance(rules, Iterable) or isinstance(rules, str):
        rules = [] if rules is None else [rules]
    elif iter(rules) is rules:
        raise ValueError("rules= takes a list. An iterator would be empty at the second fit.")
    for rule in rules:
        if not isinstance(rule, Rule):
            raise ValueError(
                "rules= takes a list of tk.Symmetric, tk.Antisymmetric, tk.Inverse and "
                f"tk.Equivalent, such as [tk.Inverse(a, b)], not {rule!r:.60}."
            )
    return list(rules)


class Ties(NamedTuple):
    """Per relation: the leader whose parameters it uses, and whether with head and tail swapped.

    A leader's `parity` is 1 if it is symmetric, −1 if it is antisymmetric, and otherwise 0.
    """

    leaders: np.ndarray
    flipped: np.ndarray
    parity: np.ndarray

    @classmethod
    def none(cls, m: int) -> "Ties":
        return cls(np.arange(m, dtype=np.int32), np.zeros(m, bool), np.zeros(m, np.int8))

    @classmethod
    def of(cls, rules: list[Rule], relations: pd.Index) -> "Ties":
        ties = cls.none(len(relations))
        ends = [locate(relations, list(rule.relations), "relation")[[0, -1]] for rule in rules]
        for count, (rule, (first, last)) in enumerate(zip(rules, ends)):
            if not ties.add(rule, first, last):
                tied = ties.leaders[[first, last]]
                others = [r for r, (a, _) in zip(rules[:count], ends) if ties.leaders[a] in tied]
                raise ValueError(
                    f"{rule} contradicts {' and '.join(map(repr, others))}: together they make "
                    f"{rule.relations[0]!r} both symmetric and antisymmetric. Drop one."
                )
        return ties

    def add(self, rule: Rule, first: int, last: int) -> bool:
        """Tie the relations at these positions, unless that contradicts the ties so far."""
        leader, follower = sorted(self.leaders[[first, last]])
        flips = rule.flips ^ self.flipped[first] ^ self.flipped[last]
        parities = {self.parity[leader], self.parity[follower]}
        if leader == follower and flips:
            parities.add(rule.sign)
        if parities >= {1, -1}:
            return False
        if leader != follower:
            members = self.leaders == follower
            self.leaders[members], self.parity[follower] = leader, 0
            self.flipped[members] ^= flips
        self.parity[leader] = sum(parities)
        return True

    @property
    def binding(self) -> bool:
        return bool(self.parity.any() or (self.leaders != np.arange(len(self.leaders))).any())

    @property
    def members(self) -> np.ndarray:
        """For each relation, how many it leads."""
        return np.bincount(self.leaders, minlength=len(self.leaders))

    def count_implied(self, facts: np.ndarray) -> int:
        """How many triples follow from the facts, and are not among them."""
        if not self.binding:
            return 0
        restated = self.restate(facts)
        mirrored = reverse(restated.compress(self.parity[restated[RELATION]] > 0, axis=1))
        closed = np.hstack([restated, mirrored])
        return int(self.members[without_repeats(closed)[RELATION]].sum()) - facts.shape[1]

    def restate(self, coords: np.ndarray) -> np.ndarray:
        """The same facts, as facts of the leaders."""
        restated = np.where(self.flipped[coords[RELATION]], reverse(coords), coords)
        restated[RELATION] = self.leaders[coords[RELATION]]
        return restated
