"""The model file's container: a zip of one JSON header, and arrays that can be mapped in place."""

import json
import math
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from mmap import ACCESS_COPY, ALLOCATIONGRANULARITY
from mmap import mmap as MemoryMap
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from tensorkg.checks import whole_number
from tensorkg.files import FilePath, replacing
from tensorkg.memory import require_memory

FORMAT = "tensorkg model"
VERSION = 1
_HEADER = "model.json"
_ALIGNMENT, _PADDING_FIELD = 64, 0xD935
_LOCAL_HEADER, _ZIP64_FIELD = 30, 20  # their sizes in the zip format
_WORTH_MAPPING, _CHUNK, _TIMES_ITS_JSON = 2**27, 2**16, 8
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, TypeError, ValueError,
    AttributeError, ArithmeticError, RuntimeError, SyntaxError, TokenError, struct.error,
)  # fmt: skip


def is_model_file(path: Path) -> bool:
    if not path.is_file():  # looking into a pipe would use it up
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return _HEADER in archive.namelist()
    except _DAMAGE:
        return False


def write(path: FilePath, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    text = json.dumps(
        {"format": FORMAT, "version": VERSION, **header}, default=lambda x: x.tolist()
    )
    # ZipInfo's fixed date keeps the time of day out of the file.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in arrays.items():
            info = zipfile.ZipInfo(f"{name}.npy")
            gap = (
                -(file.tell() + _LOCAL_HEADER + len(info.filename) + _ZIP64_FIELD + 4) % _ALIGNMENT
            )
            info.extra = struct.pack("<HH", _PADDING_FIELD, gap) + bytes(gap)
            with archive.open(info, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)


@contextmanager
def opened(path: FilePath, mmap: bool | None = False, verify: bool = True) -> Iterator["Archive"]:
    """Whatever goes wrong meanwhile counts as damage to the file. See `tk.load` for the flags."""
    with Path(path).expanduser().open("rb") as file:
        try:
            archive = Archive(file, mmap, verify)
            version = archive.header["format"] == FORMAT and archive.header["version"]
            whole_number("version", version)
        except _DAMAGE:
            raise ValueError(f"{path} is not a tensorkg model file, or is cut off.") from None
        if version > VERSION:
            raise ValueError(
                f"{path} has format version {version}, which is newer than this tensorkg "
                f"can read ({VERSION}). Upgrade tensorkg."
            )
        try:
            yield archive
        except _DAMAGE as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(f"{path} is damaged: {problem}.") from None


class Archive:
    def __init__(self, file: BinaryIO, mmap: bool | None, verify: bool) -> None:
        self._file, self._zip, self._verify = file, zipfile.ZipFile(file), verify
        self._members = {info.filename: info for info in self._zip.infolist()}
        if any(x.compress_type not in (0, zipfile.ZIP_DEFLATED) for x in self._members.values()):
            raise zipfile.BadZipFile
        size = sum(info.file_size for info in self._members.values())
        self._mmap = size > _WORTH_MAPPING if mmap is None else mmap
        self._require_room(_TIMES_ITS_JSON * self._members[_HEADER].file_size)
        self.header = json.loads(self._zip.read(_HEADER))

    def array(self, name: str) -> np.ndarray:
        """Numbers, all finite. Changes to a mapped array stay in this process."""
        info = self._members[f"{name}.npy"]
        with self._zip.open(info) as member:
            # The header alone would decide how much memory is taken, so it is checked first.
            np.lib.format.read_magic(member)
            shape, fortran, dtype = np.lib.format.read_array_header_1_0(member)
            if dtype.kind not in "biuf" or not dtype.isnative:
                raise ValueError(f"{name} does not hold plain numbers")
            if member.tell() + (count := math.prod(shape)) * dtype.itemsize != info.file_size:
                raise ValueError(f"{name} is not as long as its shape says")
            start = self._start(info) + member.tell()
            mapped = self._mmap and count and not info.compress_type and not start % _ALIGNMENT
            self._require_room(0 if mapped else info.file_size)
            flat = self._mapped(dtype, count, start) if mapped else np.empty(count, dtype)
            for first in range(0, count if self._verify or not mapped else 0, _CHUNK):
                size = min(_CHUNK, count - first)  # the last read compares the checksum
                chunk = np.frombuffer(member.read(size * dtype.itemsize), dtype, size)
                if dtype.kind == "f" and not np.isfinite(chunk).all():
                    raise ValueError(f"{name} holds numbers that are not finite")
                if not mapped:
                    flat[first : first + size] = chunk
        return flat.reshape(shape, order="F" if fortran else "C")

    def _mapped(self, dtype: np.dtype, count: int, start: int) -> np.ndarray:
        """With no file name, by which joblib's workers would open whatever is there by then."""
        first = start - start % ALLOCATIONGRANULARITY
        length = start - first + count * dtype.itemsize
        pages = MemoryMap(self._file.fileno(), length, access=ACCESS_COPY, offset=first)
        return np.frombuffer(pages, dtype, count, start - first).view(np.memmap)

    def _start(self, info: zipfile.ZipInfo) -> int:
        """Where a member's bytes begin. Its own header ends in the lengths of what lies between."""
        self._file.seek(info.header_offset + _LOCAL_HEADER - 4)
        return info.header_offset + _LOCAL_HEADER + sum(struct.unpack("<HH", self._file.read(4)))

    def _require_room(self, size: int) -> None:
        require_memory(size, f"Opening {self._file.name}", "If the file is whole, give mmap=True.")
