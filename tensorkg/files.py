"""Output files that are written whole or not at all."""

import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

FilePath = str | os.PathLike[str]


def is_stream(path: FilePath) -> bool:
    """Standard output, a pipe or a device: something to write into, and never to replace."""
    place = Path(path)
    return path == "-" or place == Path("/dev/stdout") or place.is_fifo() or place.is_char_device()


def check_writable(path: FilePath) -> Path:
    """The file that `path` stands for, or the error that writing it would meet."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(Path(path).parent))
    if target.exists() and not target.is_file():
        raise OSError(errno.EISDIR, "A folder or a device, not a file", str(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "Not writable", str(path))
    with _naming(path), TemporaryFile(buffering=0, dir=target.parent) as probe:
        probe.write(b"x")  # permissions alone would miss a full disk, a quota or a network share
    return target


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once it is complete."""
    target = check_writable(path)
    draft = target.with_name(f"{_draft_prefix(target)}{uuid.uuid4().hex[:12]}.part")
    try:
        with _naming(path, unless_named=True), draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(target: Path) -> None:
    """Those that killed processes left. No other process may be writing this file."""
    for draft in target.parent.glob(f"{_draft_prefix(target)}*.part"):
        draft.unlink(missing_ok=True)


def _draft_prefix(target: Path) -> str:
    return f".tensorkg-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}-"


@contextmanager
def _naming(path: FilePath, unless_named: bool = False) -> Iterator[None]:
    """The system's error would name no file, or one that the user has never heard of."""
    try:
        yield
    except OSError as error:
        if error.errno and not (unless_named and error.filename):
            error.filename = str(path)
        raise
