"""Reading and writing files, and what survives when a process is killed."""

import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from fits import data
from report import at_least, at_most, row, table
from timing import median_seconds, seconds

import tensorkg as tk

# For each shape of file: its labels, and the entities that go with a count of rows.
SHAPES = {
    "Short ids": ("/m/{:08x}", lambda rows: rows // 10),
    "IRIs": ("http://example.org/resource/Entity_{}", lambda rows: rows // 5),
    "50,000 entities": ("Q{}", lambda _: 50_000),
}
KILLED_FITS = (
    "--model simple --rank 100",
    "--model complex --rank 32",
    "--model rescal --rank 100 --max-iter 60 --tol 0",
    "--model cp --solver als --rank 100 --max-iter 100 --tol 0",
    "--model asalsan --rank 32 --nonnegative --max-iter 40 --tol 0",
)
SAVING = """
import sys, tensorkg as tk
models = [tk.load(path, mmap=False) for path in sys.argv[2:]]
print(flush=True)
while True:
    for model in models:
        model.save(sys.argv[1])
"""


def generated(rows, pattern, entities):
    """Labels are drawn with the square of an even draw, so that some are hubs."""
    rng, n = np.random.default_rng(0), entities(rows)
    coords = ([[n], [n], [200]] * rng.random((3, rows)) ** 2).astype(np.int32)
    labels = map(pattern.format, rng.permutation(n) * 41), map("property_{}".format, range(200))
    return tk.KnowledgeGraph(*(pd.Index([*x], object) for x in labels), coords, np.ones(rows))


def read_once(python, library, path):
    command = python, Path(__file__).with_name("read_once.py"), library, path
    return [*map(float, subprocess.check_output(command, stderr=subprocess.DEVNULL).split())]


def reading(peer_python):
    columns = (
        "MB",
        "PyKEEN, s",
        "tensorkg, s",
        "Faster (target)",
        "PyKEEN's peak, MB",
        "Our peak, MB",
    )
    table(
        "Reading 10 million rows of TSV",
        "Labels",
        *columns,
        "Share (target)",
        "÷ 1 million rows (target)",
    )
    for name, shape in SHAPES.items():
        with TemporaryDirectory() as folder:
            small, large = Path(folder, "small.tsv"), Path(folder, "large.tsv")
            tk.write(generated(10**6, *shape), small)
            tk.write(generated(10**7, *shape), large)
            runs = [
                [read_once(sys.executable, "tensorkg", x) for x in (small, large)] for _ in range(6)
            ]
            (tenth, _), (ours, peak) = np.median(runs[1:], axis=0)
            theirs, their_peak = read_once(peer_python, "pykeen", large)
            row(
                name, f"{large.stat().st_size / 1e6:,.0f}", f"{theirs:.1f}", f"{ours:.2f}",
                at_least(theirs / ours, 5), f"{their_peak:,.0f}", f"{peak:,.0f}",
                at_most(peak / their_peak, 0.5, 2), at_most(ours / tenth, 12, 1),
            )  # fmt: skip


def formats():
    table("A million triples in each format", "File", "Write, s", "Read, s")
    graph = generated(10**6, *SHAPES["IRIs"])
    with TemporaryDirectory() as folder:
        for name in (".tsv", ".csv", ".tsv.gz", ".parquet", ".tns", ".nt", ".jsonl", ".xlsx"):
            path, repeats = Path(folder, f"graph{name}"), 1 if name == ".xlsx" else 3
            jobs = partial(tk.write, graph, path), partial(tk.read, path)
            row(f"`{name}`", *(f"{median_seconds(job, repeats):.2f}" for job in jobs))


def opening():
    table("Opening a model of 1 GB", "Keywords", "Seconds")
    graph = generated(10**6, *SHAPES["Short ids"])
    model = tk.CP(1, tk.ALS(max_iter=1), verbose=False).fit(graph)
    model.factors_ = model.layout(*(np.tile(x, 1250) for x in model.factors_))
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder, "large.tkg"))
        for options in ({"mmap": False}, {}, {"verify": False}):
            shown = ", ".join(f"`{name}={x}`" for name, x in options.items()) or "None"
            row(shown, f"{median_seconds(partial(tk.load, path, **options), 3):.2f}")


def kills():
    """Each fit is killed once or twice, at a moment drawn evenly from when it has work to lose."""
    columns = "Fits", "Kills", "Of those, SIGKILL", "Equal to the undisturbed fit"
    table("Fits on FB15k-237, killed and resumed", "Options", *columns)
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as folder:
        tk.write(data("fb15k-237").train, train := Path(folder, "train.parquet"))
        output, checkpoint = Path(folder, "m.tkg"), Path(folder, "m.tkg.checkpoint")

        def until_saved(fit):
            before = checkpoint.exists() and checkpoint.stat().st_mtime_ns
            with suppress(FileNotFoundError):
                while fit.poll() is None and before == (
                    checkpoint.exists() and checkpoint.stat().st_mtime_ns
                ):
                    time.sleep(0.005)

        for options in KILLED_FITS:
            command = [sys.executable, "-m", "tensorkg", "fit", train, "-o", output, "-q"]
            command += options.split()
            subprocess.run(command, check=True)
            expected = tk.load(output, mmap=False).factors_
            command += ["--resume", "--checkpoint-every", "0.1"]
            with subprocess.Popen(command) as fit:
                until_saved(fit)
                span = seconds(fit.wait)
            kills, equal = [], 0
            for _ in range(4):
                hits = []
                while not (hits and checkpoint.exists()):  # a kill after the end does not count
                    hits = []
                    for share in (0.9, 0.3)[: rng.integers(1, 3)]:
                        number = rng.choice([signal.SIGKILL] * 2 + [signal.SIGTERM, signal.SIGINT])
                        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as fit:
                            until_saved(fit)
                            time.sleep(rng.uniform(0, share * span))
                            fit.send_signal(number)
                        hits = [*hits, number] if checkpoint.exists() else []
                output.unlink()
                subprocess.run(command, check=True)
                kills += hits
                equal += all(map(np.array_equal, tk.load(output, mmap=False).factors_, expected))
            row(f"`{options}`", 4, len(kills), kills.count(signal.SIGKILL), equal)

        table("Saves that are killed", "Kills", "While writing", "Files that open whole")
        paths = [Path(folder, f"{seed}.tkg") for seed in range(2)]
        for seed, path in enumerate(paths):
            tk.CP(100, tk.ALS(max_iter=1), random_state=seed).fit(data("wn18").train).save(path)
        intact, versions = 0, [path.read_bytes() for path in paths]
        output.write_bytes(versions[0])
        drafts = len([*Path(folder).glob("*.part")])
        for _ in range(50):
            command = [sys.executable, "-c", SAVING, output, *paths]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as saver:
                saver.stdout.readline()
                time.sleep(rng.uniform(0, 0.3))
                saver.kill()
            intact += output.read_bytes() in versions
        row(50, len([*Path(folder).glob("*.part")]) - drafts, intact)


TABLES = formats, opening, kills
