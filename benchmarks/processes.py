"""Whole processes: importing, compiling, and every command."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import wide
from operations import MOST_NUMBERS, cells
from report import at_most, row, table
from shapes import sample
from timing import seconds

COMMAND = str(Path(sys.executable).with_name("tensorkg"))
IMPORTS = "import numba, pandas, sklearn.base"
_FIT = "--rank 37 --unobserved 3 --reg 0.003 --max-iter 2 -q"
COMMANDS = [
    "info {graph}",
    "convert {graph} -o {out}/graph.parquet --force",
    "split {graph} -o {out}/parts --force",
    "suggest-rules {graph}",
    f"fit {{train}} -o {{out}}/new.tkg {_FIT}",
    "evaluate {model} {test}",
    "complete {model} --head {head} --relation {relation}",
    "check {model} {test}",
    "calibrate {model} {valid} -o {out}/new.tkg",
    "find-errors {model} -k 10",
    "discover {model} --relation {relation}",
    "similar {model} --entity {head}",
    "explain {model} --head {head} --relation {relation} --tail {tail}",
    "concepts {model}",
    "fold-in {model} {strangers} -o {out}/new.tkg",
    "export {model} -o {out}/vectors.tsv --force",
    "compare {train} --test {test} --model simple:unobserved=3,reg=0.003,max-iter=2 --rank 37 -q",
    f"select-rank {{train}} --restarts 2 {_FIT.replace('--rank', '--ranks')}",
    f"cross-validate {{train}} --folds 3 {_FIT}",
]
_SHAPES = "tiny", "codex-s", "large"
_FIRST_FITS = "simple", "complex", "cp", "rescal", "asalsan"


def run(*command, **environment):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | environment
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return done.stdout


def in_turn(*commands, rounds=8):
    """Each one's median seconds. They take turns, so that a busy moment strikes them alike."""
    times = [[seconds(lambda x=x: run(*x)) for x in commands] for _ in range(rounds)]
    return map(median, zip(*times[1:]))


def python(code):
    return sys.executable, "-c", code


def startup(p):
    table(f"Starting (P = {p:.1f} s)", "Process", "Seconds", "Unit", "In that unit (target)")
    numpy, ours, helped = in_turn(
        *map(python, ("import numpy", "import tensorkg")), (COMMAND, "--help")
    )
    row("`import tensorkg`", f"{ours:.3f}", "`import numpy`", at_most(ours / numpy, 1.5, 2))
    row("`tensorkg --help`", f"{helped:.3f}", "`import numpy`", at_most(helped / numpy, 3, 2))
    with TemporaryDirectory() as empty:
        cold = {"NUMBA_CACHE_DIR": empty}
        first, *later = (seconds(lambda: run(COMMAND, "demo", **cold)) for _ in range(6))
    row("`tensorkg demo`, first", f"{first:.1f}", "P", at_most(first / p, 3, 2))
    row("`tensorkg demo`, later", f"{median(later):.1f}", "P", at_most(median(later) / p, 0.5, 2))
    for model in _FIRST_FITS:
        with TemporaryDirectory() as empty:
            fit = "fit", sample("tiny").file(".tsv"), "-o", Path(empty, "m.tkg"), "--model", model
            took = seconds(lambda fit=fit: run(COMMAND, *fit, "--rank", 8, NUMBA_CACHE_DIR=empty))
        row(f"The first `fit --model {model}`", f"{took:.1f}", "P", f"{took / p:.2f}")


def commands():
    (floor,) = in_turn(python(IMPORTS))
    table(f"Every command: seconds (`{IMPORTS}` takes {floor:.2f})", "Command", *_SHAPES)
    for line in COMMANDS:
        row(f"`{line.split()[0]}`", *(_command_seconds(line, shape) for shape in _SHAPES))


def _command_seconds(line, shape):
    case = wide.case(shape, 37)
    if line.startswith("cross-validate") and cells(case) > MOST_NUMBERS:
        return ""
    files = {x: case.file(".tsv", x) for x in ("graph", "train", "valid", "test", "strangers")}
    names = files | dict(case.asked.iloc[0]) | {"model": case.saved, "out": case.folder}
    command = COMMAND, *(word.format(**names) for word in line.split())
    took = seconds(lambda: run(*command))
    return f"{took if shape == 'large' else min(took, seconds(lambda: run(*command))):.2f}"
