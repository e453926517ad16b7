"""Numbers as people and spreadsheets write them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tensorkg.formats.grid import flags

TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_GAP = r"[ '’\x{a0}\x{202f}]"  # between thousands, whatever the decimal mark  # noqa: RUF001


class Numbers(NamedTuple):
    """NaN stands for a text that is no number. `doubt` finishes a sentence about `doubted`."""

    values: np.ndarray
    doubted: np.ndarray | None = None
    doubt: str = ""


def parse_numbers(texts: pa.Array, sep: str | None = None, real_points: bool = False) -> Numbers:
    """One column's texts, which share a decimal mark.

    A point or a comma separates thousands only if some text proves it, as 1,234.5 does. Between
    semicolons, 1,234 is otherwise a fraction. `real_points` says that some texts were made from
    numbers, whose point is a decimal mark.
    """
    try:
        plain = Numbers(texts.cast(pa.float64()).to_numpy().copy())
        return _doubting_points(plain, texts) if sep == ";" else plain
    except pa.ArrowInvalid:
        texts = pc.replace_substring(texts, "−", "-")
    truths = pc.index_in(pc.utf8_lower(texts), pa.array(TRUTHS, texts.type))
    if not truths.null_count:
        return Numbers(np.array([*TRUTHS.values()], float)[truths.to_numpy()])
    if not pc.any(pc.match_substring_regex(texts, r"^[-+]?[.,]?\d")).as_py():
        return Numbers(np.full(len(texts), np.nan))
    (point, point_proven), (comma, comma_proven) = (
        _parsed(texts, ".", ","),
        _parsed(texts, ",", "."),
    )
    only_point, only_comma = np.isnan(comma) & ~np.isnan(point), np.isnan(point) & ~np.isnan(comma)
    points = real_points and comma_proven and not np.isnan(point).all()
    if (only_point.any() or points) and only_comma.any():
        mixed = "has a comma in its value, but other values have a point. Use one decimal mark."
        return Numbers(point, only_comma, mixed)
    if point_proven or comma_proven or not only_comma.any():
        return Numbers(comma if comma_proven else point)
    thousands = flags(pc.match_substring_regex(texts, r"^[-+]?[1-9]\d{0,2},\d{3}$"))
    if sep != ";" and thousands[only_comma].all():
        return Numbers(comma, only_comma, "has a comma that may mark decimals or thousands.")
    return Numbers(comma)


def _doubting_points(numbers: Numbers, texts: pa.Array) -> Numbers:
    """Where semicolons are used, 999 and 1.234 may both be whole."""
    grouped, small = (
        flags(pc.match_substring_regex(texts, f"^-?{pattern}$"))
        for pattern in (r"[1-9]\d{0,2}\.\d{3}", r"\d{1,3}")
    )
    if not (grouped.any() and small.any() and (grouped | small).all()):
        return numbers
    doubt = "has a point that may mark decimals or thousands. Write 1234, or 1,234 for a fraction."
    return Numbers(numbers.values, grouped, doubt)


def _parsed(texts: pa.Array, mark: str, other: str) -> tuple[np.ndarray, bool]:
    """The numbers under this decimal mark, and whether they prove that the other one groups."""
    lead = r"[1-9]\d{0,2}"
    proof = rf"^[-+]?{lead}[{other}]\d{{3}}(?:(?:[{other}]\d{{3}})+(?:[{mark}]\d*)?|[{mark}]\d*)$"
    proven = bool(pc.any(pc.match_substring_regex(texts, proof)).as_py())
    gap = f"(?:{_GAP}|[{other}])" if proven else _GAP
    digits = rf"(?:(?:\d+|{lead}(?:{gap}\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    fits = pc.match_substring_regex(texts, rf"^[-+]?{digits}(?:[eE][-+]?\d+|{_GAP}?%)?$")
    plain = pc.replace_substring(pc.replace_substring_regex(texts, gap, ""), mark, ".")
    plain = pc.if_else(fits, pc.replace_substring(plain, "%", "e-2"), None)
    return plain.cast(pa.float64()).to_numpy(zero_copy_only=False).copy(), proven
