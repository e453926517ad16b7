"""The entities' display names and types."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

from tensorkg.graph.labels import find, label_array, locate, several, unknown_label
from tensorkg.views import Table

FIELDS = ("name", "type")


@dataclass(frozen=True, eq=False)
class EntityInfo:
    """For "name", "type" or both, an array with each entity's text, or None where it has none."""

    fields: dict[str, np.ndarray]

    @classmethod
    def of(cls, frame: Any, entities: pd.Index, name: Hashable, type: Hashable) -> Self:
        """The arguments of `with_entity_info`, checked and matched to the entities."""
        frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(f"Give a DataFrame with a row per entity, not {frame!r:.60}.")
        columns = {
            field: column
            for field, given in zip(FIELDS, (name, type))
            if (column := _column(frame, field, given)) is not None
        }
        if not columns:
            way_out = "Rename them." if frame.index.name not in entities else "Add a header above."
            raise ValueError(f'None of the columns {list(frame)} is "name" or "type". {way_out}')
        key = _column(frame, "entity", None)
        labels = label_array(frame.index if key is None else frame[key])
        places = find(entities, labels)
        if len(entities) and (places < 0).all():
            problem = unknown_label(entities, labels.tolist()[0], "entity") if len(labels) else ""
            raise ValueError(
                'The entities must be the index, or a column named "entity", but no row has one '
                f"of the graph's. {problem}"
            )
        known = places >= 0
        return cls(
            {
                field: _per_entity(frame[column][known], places[known], entities, field)
                for field, column in columns.items()
            }
        )

    def over(self, older: "EntityInfo | None") -> "EntityInfo":
        """With the older text wherever this has none. It may know more entities."""
        fields = dict(self.fields)
        count = len(next(iter(fields.values())))
        for field, texts in (older.padded(count).fields if older else {}).items():
            newer = fields.get(field, texts)
            fields[field] = np.where(pd.isna(newer), texts, newer)
        return EntityInfo({field: fields[field] for field in FIELDS if field in fields})

    def padded(self, count: int) -> "EntityInfo":
        """For this many entities, of which the added ones have no text."""
        return self.taken(np.arange(count))

    def taken(self, places: np.ndarray) -> "EntityInfo":
        """For the entities at these positions. A position outside has no text."""
        fields = {}
        for field, texts in self.fields.items():
            inside = (places >= 0) & (places < len(texts))
            fields[field] = np.full(len(places), None, object)
            fields[field][inside] = texts[places[inside]]
        return EntityInfo(fields)

    @cached_property
    def types(self) -> tuple[np.ndarray, pd.Index] | None:
        """Each entity's position among the distinct types (−1 if it has none), and those."""
        if "type" not in self.fields:
            return None
        codes, names = pd.factorize(self.fields["type"])
        return codes, pd.Index(names, object)


def of_type(info: EntityInfo | None, wanted: Any) -> np.ndarray:
    """The positions of the entities of one type, or of several."""
    if info is None or info.types is None:
        raise ValueError("The entities have no types. Give them through with_entity_info.")
    codes, names = info.types
    return np.flatnonzero(np.isin(codes, locate(names, [*map(str, several(wanted))], "type")))


def described(
    columns: dict[str, Any],
    info: EntityInfo | None,
    places: dict[str, np.ndarray],
) -> Table:
    """A table of results, with the name and type of the entities in some of its columns.

    `places` has the positions of those columns' entities.
    """
    more = {
        f"{column}_{field}": pd.Index(texts, object)
        for column, positions in (places.items() if info else ())
        for field, texts in info.taken(positions).fields.items()  # type: ignore[union-attr]
    }
    columns = columns | more
    table = Table(dict(enumerate(columns.values())), copy=False)
    table.columns = _header(*columns).view()
    return table


@lru_cache
def _header(*names: str) -> pd.Index:
    """pandas takes longer over these names than over all the rest of a small table."""
    return pd.Index(names)


def display_names(entities: pd.Index, info: EntityInfo | None, places: Iterable[int]) -> list[str]:
    """These entities' names, or else their labels as text."""
    names = info.fields.get("name") if info else None
    return [(None if names is None else names[i]) or str(entities[i]) for i in places]


def _column(frame: pd.DataFrame, usual: str, given: Hashable) -> Hashable:
    """The column that was given, or else any of the usual name."""
    if given is not None and given not in frame.columns:
        raise ValueError(f"{usual}={given!r} is not among the columns {list(frame)}.")
    found = [
        column
        for column in frame.columns
        if (str(column).strip().casefold() == usual if given is None else column == given)
    ]
    if len(found) > 1:
        raise ValueError(f"The columns {found} could each be the {usual}. Keep one.")
    return found[0] if found else None


def _per_entity(
    column: pd.Series, places: np.ndarray, entities: pd.Index, field: str
) -> np.ndarray:
    given = column.notna().to_numpy()
    values = column[given].convert_dtypes()  # gaps make floats of whole numbers
    if values.dtype == object and any(map(pd.api.types.is_list_like, values)):
        raise ValueError(f"The column {column.name!r} holds lists. Give each entity one {field}.")
    own = np.array([*map(str, values)], object)
    own, places = own[own != ""], places[given][own != ""]
    texts = np.full(len(entities), None, object)
    texts[places] = own
    if (clash := np.flatnonzero(texts[places] != own)).size:
        place = places[clash[0]]
        raise ValueError(
            f"{entities[[place]].tolist()[0]!r} has the {field}s {own[clash[0]]!r} and "
            f"{texts[place]!r}. Give each entity one."
        )
    return texts
