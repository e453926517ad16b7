"""Which format, and which compression, a file's name stands for."""

import bz2
import gzip
import lzma
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

TEXT = ("text", "tsv", "csv")
RDF = ("ntriples", "nquads", "turtle", "trig", "n3", "rdfxml", "jsonld")
BY_SUFFIX = {
    ".tsv": "tsv", ".tab": "tsv", ".csv": "csv",
    ".parquet": "parquet", ".pq": "parquet",
    ".xlsx": "excel", ".xlsm": "excel", ".xlsb": "excel", ".xls": "excel", ".ods": "excel",
    ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json",
    ".nt": "ntriples", ".nq": "nquads", ".ttl": "turtle", ".trig": "trig", ".n3": "n3",
    ".rdf": "rdfxml", ".owl": "rdfxml", ".xml": "rdfxml", ".jsonld": "jsonld",
    ".tns": "tns", ".mat": "mat",
}  # fmt: skip
WRITTEN = {
    BY_SUFFIX[suffix]: suffix
    for suffix in (".tsv", ".csv", ".parquet", ".xlsx", ".jsonl", ".nt", ".tns")
}
"""The formats that can be written, each with its usual extension."""
COMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": lambda file, mode: gzip.GzipFile("", mode, 3, file, mtime=0),  # no name, no time of day
    ".bz2": bz2.BZ2File,
    ".xz": lzma.LZMAFile,
}


def suffixes(name: str) -> tuple[str, str]:
    """The extension that tells the format, and any that tells the compression.

    >>> suffixes("Facts.NT.gz"), suffixes("facts.csv")
    (('.nt', '.gz'), ('.csv', ''))
    """
    path = PurePath(name.lower())
    return (
        (PurePath(path.stem).suffix, path.suffix)
        if path.suffix in COMPRESSORS
        else (path.suffix, "")
    )


def format_named(name: str) -> str:
    """A format's name, from itself or from an extension.

    >>> format_named("xlsx"), format_named(".nt"), format_named("turtle")
    ('excel', 'ntriples', 'turtle')
    """
    return BY_SUFFIX.get("." + name.lower().lstrip("."), name)
