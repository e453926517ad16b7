"""Fetch a benchmark from its makers' repository, check it, and keep it."""

import csv
from pathlib import Path
from typing import NamedTuple

SPLITS = ("train", "valid", "test")


class Source(NamedTuple):
    """A file's address and hash. Three hashes are those of the splits inside an archive."""

    url: str
    hash: str


def sources() -> dict[str, list[Source]]:
    table: dict[str, list[Source]] = {}
    with Path(__file__).with_name("sources.tsv").open(encoding="utf-8") as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            table.setdefault(row["name"], []).append(Source(row["url"], row["hash"]))
    return table


def download(name: str) -> list[Path]:
    """The training, validation and test files, in the user's cache folder."""
    import pooch

    files: list[Path] = []
    for url, known_hash in sources()[name]:
        algorithm, _, digests = known_hash.partition(":")
        inner = digests.split(",") if "," in digests else []
        unpack = {".zip": pooch.Unzip(), ".gz": pooch.Untar()}.get(Path(url).suffix)
        try:
            fetched = pooch.retrieve(
                url,
                None if inner else known_hash,
                path=pooch.os_cache("tensorkg") / name,
                fname=Path(url).name,
                processor=unpack,
                progressbar=True,
            )
        except OSError as error:
            raise OSError(
                f"Could not download {url} ({type(error).__name__}). Try again, or put "
                f"train.tsv.gz, valid.tsv.gz and test.tsv.gz in $TENSORKG_DATA/{name}/."
            ) from error
        files += map(Path, fetched if unpack else [fetched])
        for file, digest in zip(_splits(files, name) if inner else [], inner):
            if pooch.file_hash(str(file), algorithm) != digest:
                raise ValueError(f"{file} does not have the expected hash. Delete its folder.")
    return _splits(files, name)


def _splits(files: list[Path], name: str) -> list[Path]:
    by_stem = {file.stem: file for file in files}
    if not by_stem.keys() >= set(SPLITS):
        raise ValueError(f"The download of {name} lacks a train, valid or test file.")
    return [by_stem[split] for split in SPLITS]
