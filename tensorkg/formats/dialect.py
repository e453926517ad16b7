"""The separator and the quoting of delimited text, from its first lines."""

import re

from tensorkg.graph.rows import named_columns

QUOTED = r'"[^"]*+(?:""[^"]*+)*+"'
TITLE_LINES = 20
"""How many lines may stand above a header, for it to be found."""

SEPARATORS = {"\t": "tab", ";": "semicolon", ",": "comma", "|": "bar", " ": "spaces"}
_SAMPLE_LINES = 200


def separator(text: str) -> str:
    """The one that a header uses, or else most of the first lines."""
    sample = [line for line in text.split("\n") if line.strip(" \t,;")][:_SAMPLE_LINES]
    if not sample:
        return ";" if ";" in text else ","
    if declared := re.fullmatch('"?sep=([\t;,|])"?', sample[0]):  # a line that Excel obeys
        return declared[1]
    unquoted = [re.sub(QUOTED, "", line) for line in sample]

    def share(lines: list[str], sep: str, least: int) -> float:
        return sum(line.count(sep) >= least for line in lines) / len(lines)

    for line in sample[:TITLE_LINES]:
        for sep in "\t;,|":
            if _is_header(line, sep):
                return sep
    # A tab after a comma only lines up the columns.
    if share([line.strip().replace(",\t", ",") for line in sample], "\t", 1) >= 0.5:
        return "\t"
    fitting = [sep for sep in ";,|" if share(unquoted, sep, 2) >= 0.5]
    steady = [sep for sep in fitting if len({line.count(sep) for line in unquoted}) == 1]
    if len(steady) > 1:
        raise ValueError(f"both {steady[0]!r} and {steady[1]!r} could separate fields. Give sep=.")
    # A separator that every line has just once still beats the space: the rows are then short.
    lone = [sep for sep in ";,|" if share(unquoted, sep, 1) == 1]
    return (steady or fitting or lone or [" "])[0]


def quotes_are_syntax(text: str, sep: str) -> bool:
    """In CSV, always. Between tabs, only if the header has them, or no label lacks them."""
    if sep != "\t":
        return True
    lines = text.split("\n", TITLE_LINES)
    start = next((i + 1 for i, line in enumerate(lines[:-1]) if _is_header(line, sep)), 0)
    if start and '"' in lines[start - 1]:
        return True
    below = "\n".join(lines[start:])
    field = rf"[ ]*+(?:{QUOTED}|True|False|NA|[-+.,\deE]*+)[ ]*+"
    cut_off = r'(?:"[^"]*+(?:""[^"]*+)*+)?'  # the sample may end inside a field
    if not re.fullmatch(rf"(?:{field}[\t\n])*+{cut_off}", below):
        return False
    return bool(re.search(QUOTED, below))


def _is_header(line: str, sep: str) -> bool:
    return named_columns(line.replace('"', "").split(sep)) is not None
