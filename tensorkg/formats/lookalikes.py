"""Labels that differ only in what a word processor or a web page puts in unasked."""

import unicodedata
from itertools import filterfalse

import pandas as pd

_PLAIN = str.maketrans(
    "\xa0\u2007\u2009\u202f\u2018\u2019\u201c\u201d\u2010\u2011\u2013",
    "    ''\"\"---",
    "\xad\u200b\u200e\u200f\u2060\ufeff",
)


def lookalikes(labels: pd.Index) -> list[tuple[str, str]]:
    r"""Pairs that a person would take for one label.

    >>> lookalikes(pd.Index(["New York", "Paris", "New\xa0York"]))
    [('New York', 'New\xa0York')]
    """
    if labels.inferred_type != "string":
        return []
    pairs = []
    first: dict[str, str] = {}
    for label in filterfalse(str.isascii, labels.to_numpy()):
        if (plain := unicodedata.normalize("NFC", label).translate(_PLAIN)) != label:
            other = plain if plain in labels else first.setdefault(plain, label)
            pairs += [(other, label)] * (other != label)
    return pairs
