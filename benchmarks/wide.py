"""Every operation on every shape of graph: beside its peers or its floor, and as it grows."""

import ctypes
import gc
import json
import re
import subprocess
import warnings
from functools import cache, lru_cache
from pathlib import Path
from time import sleep

import pyarrow
from operations import RANKS, WITH_FLOORS, WITH_PEERS, is_modest
from report import duration, row, table
from shapes import SHAPES, TENTHS, Case, sample
from timing import usual_seconds
from wide_peers import OTHERS

_LEAST_PATIENCE, _PATIENCE = 1.0, 4  # seconds, and times our own

_LOG = Path(__file__).parents[1] / "build" / "peers.log"


@lru_cache(len(SHAPES))
def case(shape, rank):
    return Case(sample(shape), rank)


def applies(operation, shape, rank):
    return operation.suits(Case(sample(shape), rank)) and (is_modest(sample(shape)) or rank < 100)


def timed(prepare, shape, rank):
    with warnings.catch_warnings(action="ignore"):
        return usual_seconds(prepare(case(shape, rank)))


@cache
def _compile(operation):
    with warnings.catch_warnings(action="ignore"):
        operation.job(case("tiny", RANKS[0]))()


def ours(operation, shape, rank):
    _compile(operation)
    sleep(0.15 * bool(operation.floor))  # BLAS's threads spin for a while after a floor's product
    return timed(operation.job, shape, rank)


@cache
def _server(python, pykeen):
    command = python, Path(__file__).with_name("wide_peers.py"), *["pykeen"] * pykeen
    _LOG.parent.mkdir(exist_ok=True)
    log = _LOG.open("a")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
    return subprocess.Popen(command, text=True, **pipes)


def peer_seconds(python, name, shape, rank, patience):
    """Or else the reason that wide_peers.py gives. `patience` if it was stopped then."""
    server, folders = _server(python, name not in OTHERS), ("tiny", shape)
    request = name, *(str(sample(x).for_peers) for x in folders), rank, patience
    print(json.dumps(request), file=server.stdin, flush=True)
    found = next(line.split()[1] for line in server.stdout if line.startswith("answer "))
    return patience if found == "slower" else found if found.isalpha() else float(found)


def beside_peers(python, operation, shape, rank):
    took = ours(operation, shape, rank)
    patience = max(_PATIENCE * took, _LEAST_PATIENCE)
    found = [peer_seconds(python, name, shape, rank, patience) for name in operation.peers]
    failed = "†" * ("fails" in found)
    if not (times := [x for x in found if isinstance(x, float)]):
        return f"{duration(took)}, none{failed}"
    ratio = min(times) / took
    text = f"{'>' * (min(times) == patience)}{ratio:,.{1 if ratio < 10 else 0}f}×"
    return f"{duration(took)}, {text if ratio >= 2 else f'**{text}**'}{failed}"


def beside_floor(operation, shape, rank):
    took = ours(operation, shape, rank)
    ratio = took / timed(operation.floor, shape, rank)
    return f"{duration(took)}, {ratio:,.{1 if ratio < 10 else 0}f}"


def _by_shape(title, operations, cell):
    table(title, "Operation", "Rank", *SHAPES)
    for rank in sorted({rank for operation in operations for rank in operation.ranks}):
        for operation in (x for x in operations if rank in x.ranks):
            cells = (
                cell(operation, x, rank) if applies(operation, x, rank) else "" for x in SHAPES
            )
            row(operation.name, rank, *cells)


def wide(python):
    title = "Every operation that a peer has: our time, and how many times faster (target 2×)"
    _by_shape(title, WITH_PEERS, lambda *where: beside_peers(python, *where))


def floors():
    _by_shape(
        "Every other operation: our time, and that over its floor's", WITH_FLOORS, beside_floor
    )


def peak(job):
    """How far it raises the resident bytes, and at least a megabyte. This needs Linux and glibc."""

    def resident(field):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    gc.collect()
    pyarrow.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = resident("VmRSS")
    with warnings.catch_warnings(action="ignore"):
        job()
    return max(resident("VmHWM") - before, 10**6)


def _marked(ratio, most):
    return f"{ratio:.1f}" if ratio <= most else f"**{ratio:.1f}**"


def growth():
    columns = (f"{what}, {x}" for x in TENTHS for what in ("Time (13)", "Memory (11)"))
    table(
        "Ten times the triples: the large graph over a tenth of it",
        "Operation",
        "Peak, MB",
        *columns,
    )
    rank = RANKS[1]
    for operation in WITH_PEERS + WITH_FLOORS:
        if rank in operation.ranks and applies(operation, "large", rank):
            took, most = ours(operation, "large", rank), peak(operation.job(case("large", rank)))
            cells = []
            for shape in TENTHS:
                cells.append(_marked(took / ours(operation, shape, rank), 13))
                cells.append(_marked(most / peak(operation.job(case(shape, rank))), 11))
            row(operation.name, f"{most / 1e6:,.0f}", *cells)
