"""Fetch a benchmark from its makers' repository, check it, and keep it."""

import csv
import hashlib
import tarfile
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

SPLITS = ("train", "valid", "test")
_PATIENCE = 30  # seconds without an answer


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


def download(name: str) -> list[bytes]:
    """The training, validation and test files. Their hashes are checked on every use."""
    contents: dict[str, bytes] = {}
    for url, known_hash in sources()[name]:
        algorithm, _, digests = known_hash.partition(":")
        inner = digests.split(",") if "," in digests else []
        file = _fetch(name, url, None if inner else known_hash)
        try:
            contents |= _splits_in(file)
            if inner and inner != [hashlib.new(algorithm, contents[x]).hexdigest() for x in SPLITS]:
                raise KeyError
        except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, KeyError):
            file.unlink()  # or the next try would find it in the cache
            raise ValueError(_failure(name, url, "it does not have the expected hash")) from None
    return [contents[split] for split in SPLITS]


def _fetch(name: str, url: str, known_hash: str | None) -> Path:
    """pooch puts a file in the cache only once it is whole, and has the right hash."""
    import pooch

    folder = pooch.os_cache("tensorkg") / name
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=_PATIENCE)
    try:
        return Path(pooch.retrieve(url, known_hash, Path(url).name, folder, downloader=downloader))
    except ValueError:
        raise ValueError(_failure(name, url, "it does not have the expected hash")) from None
    except OSError as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = (
            f"the server answered {status}" if status else "the connection failed or was cut off"
        )
        raise OSError(_failure(name, url, error.strerror if error.errno else cause)) from error


def _failure(name: str, url: str, cause: str | None) -> str:
    return (
        f"Could not download {url}: {cause}. Try again, or put train.tsv.gz, valid.tsv.gz and "
        f"test.tsv.gz in $TENSORKG_DATA/{name}/."
    )


def _splits_in(file: Path) -> dict[str, bytes]:
    """Nothing is unpacked to the disk, where a part of it could be left behind."""

    def splits(names: list[str]) -> dict[str, str]:
        return {stem: name for name in names if (stem := PurePosixPath(name).stem) in SPLITS}

    if file.suffix == ".zip":
        with zipfile.ZipFile(file) as archive:
            return {split: archive.read(x) for split, x in splits(archive.namelist()).items()}
    if file.suffix == ".gz":
        with tarfile.open(file) as tar:
            members = {split: tar.extractfile(x) for split, x in splits(tar.getnames()).items()}
            return {split: member.read() for split, member in members.items() if member}
    return {file.stem: file.read_bytes()}
