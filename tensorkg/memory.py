"""Refuse a job that would not fit in the memory that this process may still take."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each version of Linux's control groups: the folder, and the names of the limit, of the use,
# and of the cached files that count as used but give way.
_V1 = "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"
_V2 = "", "memory.max", "memory.current", ""
_TRIFLE = 2**24  # asking takes longer than so small a job


def require_memory(
    size: float, job: str, way_out: str, room: Callable[[], float] | None = None
) -> None:
    """`size` is in bytes. The message starts with `job` and ends with `way_out`.

    `room` gives the free bytes, if they are not this process's.
    """
    if (room or size > _TRIFLE) and size > (free := (room or free_memory)()):
        raise MemoryError(
            f"{job} needs about {_amount(size)} of memory, and {_amount(free)} is free. {way_out}"
        )


def free_memory() -> int:
    """The least that the machine, any container and `ulimit -v` leave."""
    rooms = [psutil.virtual_memory().available, *_container_rooms()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            rooms.append(limit - process.memory_info().vms)
    return max(min(rooms), 0)


def _container_rooms() -> Iterator[int]:
    """What the process's control group leaves, and each one above it."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, place = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit, used, prefix = _V1 if controllers else _V2
        own = PurePosixPath(place.lstrip("/"))
        # A container often sees its own group at the top, and none of the named folders.
        for folder in (_GROUPS / mount / level for level in (own, *own.parents)):
            with suppress(OSError, ValueError):  # no such group, or the limit "max"
                room = int((folder / limit).read_text()) - int((folder / used).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                cached = (counts.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                yield room + sum(map(int, cached))


def _amount(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
