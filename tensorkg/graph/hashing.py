"""A hash table of texts that stays fast once it has outgrown the cache.

A lookup reads a slot and then a record, both from anywhere in memory. Arrow's own table waits for
each in turn. This one hashes a whole batch first, and so can fetch them ahead of need.
"""

import secrets
from typing import Any

import numpy as np
import pyarrow as pa

from tensorkg.compiling import kernel, prefetch

_AHEAD = 16
_BATCH = 2**16
_SLAB = 2**23  # numbers. A large array gets huge pages, which are several times faster to fill
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_ONE, _HALF = np.uint64(1), np.uint64(32)
_PLACE, _LOW_HALF = np.uint64(2**40 - 1), np.uint64(2**32 - 1)


class TextTable:
    """Numbers texts from 0, as they first appear.

    A *record* is a word with a text's number and length, and then its bytes, padded to whole
    words. A *slot* is 0, or the top of the text's hash and the place of its record.
    """

    def __init__(self) -> None:
        self._seed = np.uint64(secrets.randbits(64))  # so that no file is slow every time
        self._slots, self._records = np.zeros(1, np.uint64), np.zeros(1, np.uint64)
        self._count, self._end, self._spare = 0, 1, np.empty(0, np.int32)

    def number(self, texts: pa.LargeStringArray) -> np.ndarray:
        if len(texts) > len(self._spare):
            self._spare = np.empty(max(len(texts), _SLAB), np.int32)
        numbers, self._spare = np.split(self._spare, [len(texts)])
        _, offsets, data = texts.buffers()
        for start in range(0, len(texts), _BATCH):
            out = numbers[start : start + _BATCH]
            bounds = np.frombuffer(offsets, np.int64, len(out) + 1, 8 * (texts.offset + start))
            size = int(bounds[-1] - bounds[0])
            padded = np.zeros(size + 8, np.uint8)
            padded[:size] = np.frombuffer(data or b"", np.uint8, size, bounds[0])
            words = np.ndarray(size + 1, "<u8", padded, strides=(1,))  # one starts at every byte
            batch = _records_of(words, bounds - bounds[0])
            self._make_room(len(out), len(batch))
            self._count, self._end = _look_up(
                batch, self._seed, self._slots, self._records, self._count, self._end, out
            )
        return numbers

    def texts(self) -> pa.LargeStringArray:
        offsets, data = _unpadded(self._records[1 : self._end], self._count)
        return pa.LargeStringArray.from_buffers(self._count, *map(pa.py_buffer, (offsets, data)))

    def _make_room(self, texts: int, words: int) -> None:
        if self._end + words > len(self._records):
            records = np.empty(2 * (self._end + words), np.uint64)
            records[: self._end] = self._records[: self._end]
            self._records = records
        if 2 * (self._count + texts) > len(self._slots):
            self._slots = np.zeros(4 << (self._count + texts).bit_length() - 1, np.uint64)
            # Entered again in order, each record is copied onto itself.
            every, numbers = self._records[1 : self._end], np.empty(self._count, np.int32)
            _look_up(every, self._seed, self._slots, self._records, 0, 1, numbers)


@kernel
def _size(first: np.uint64) -> Any:
    """How many words the record has that starts with this one."""
    return (np.int64(first & _LOW_HALF) + 15) >> 3


@kernel
def _records_of(words: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    records, end = np.empty(2 * len(bounds) + len(words) // 8, np.uint64), 0
    for i in range(len(bounds) - 1):
        length = bounds[i + 1] - bounds[i]
        records[end] = length
        for start in range(bounds[i], bounds[i + 1], 8):
            end += 1
            records[end] = words[start]
        if length & 7:
            records[end] &= (_ONE << np.uint64(8 * (length & 7))) - _ONE
        end += 1
    return records[:end]


@kernel
def _look_up(
    batch: np.ndarray,
    seed: np.uint64,
    slots: np.ndarray,
    records: np.ndarray,
    count: int,
    end: int,
    out: np.ndarray,
) -> tuple[int, int]:
    """Number a batch of records, and enter the new ones. Gives the new count and end."""
    hashes, start = np.zeros(len(out) + 2 * _AHEAD, np.uint64), 0
    for i in range(len(out)):
        mixed, size = seed ^ (batch[start] & _LOW_HALF), _size(batch[start])
        for j in range(start + 1, start + size):
            mixed *= _MIXER
            mixed ^= (mixed >> _HALF) ^ batch[j]
        for _ in range(2):
            mixed *= _MIXER
            mixed ^= mixed >> _HALF
        hashes[i], start = mixed, start + size

    mask, start = np.uint64(len(slots) - 1), 0
    for i in range(len(out)):
        prefetch(slots[hashes[i + 2 * _AHEAD] & mask :][:1])
        prefetch(records[slots[hashes[i + _AHEAD] & mask] & _PLACE :][:9])
        slot, size, length = hashes[i] & mask, _size(batch[start]), batch[start] & _LOW_HALF
        while True:
            if not slots[slot]:
                slots[slot] = (hashes[i] & ~_PLACE) | np.uint64(end)
                for j in range(1, size):
                    records[end + j] = batch[start + j]
                records[end] = (np.uint64(count) << _HALF) | length
                out[i], count, end = count, count + 1, end + size
                break
            place = np.int64(slots[slot] & _PLACE)
            if slots[slot] ^ hashes[i] <= _PLACE and records[place] & _LOW_HALF == length:
                differences = np.uint64(0)
                for j in range(1, size):
                    differences |= records[place + j] ^ batch[start + j]
                    if differences:
                        break
                if not differences:
                    out[i] = records[place] >> _HALF
                    break
            slot = (slot + _ONE) & mask
        start += size
    return count, end


@kernel
def _unpadded(records: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    source, start = records.view(np.uint8), 0
    offsets, data = np.zeros(count + 1, np.int64), np.empty(len(source), np.uint8)
    for i in range(count):
        length = np.int64(records[start] & _LOW_HALF)
        for j in range(length):
            data[offsets[i] + j] = source[8 * start + 8 + j]
        offsets[i + 1], start = offsets[i] + length, start + _size(records[start])
    return offsets, data[: offsets[count]]
