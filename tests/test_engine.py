"""The CPU engine's kernels against einsum, and its threads."""

import threading

import dense
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tensorkg.engines.base import Hals, Solve
from tensorkg.engines.cells import Cells
from tensorkg.engines.cpu.engine import CpuEngine
from tensorkg.engines.cpu.layout import balanced_blocks, uniform_blocks
from tensorkg.engines.cpu.solving import gather_rows
from tensorkg.engines.cpu.threads import Threads
from tensorkg.engines.spans import even_blocks

precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def close(ours, theirs):
    assert_allclose(ours, theirs, atol=2e-5 * np.abs(theirs).max())


def cells_of(x):
    coords = np.array(np.nonzero(x), np.int32)
    return Cells(x.shape, coords, x[x != 0], np.ones(coords.shape[1]))


@pytest.mark.kernels
@precisions
def test_the_gather_handles_every_width_and_writes_only_its_rows(dtype):
    rng = np.random.default_rng(0)
    pointers, weights = np.array([0, 0, 1, 30]), rng.random(30).astype(dtype)
    i, j = rng.integers(5, size=(2, 30), dtype=np.int32)
    for rank in range(1, 140):
        a, b = rng.random((2, 5, rank)).astype(dtype)
        out = np.full((5, rank), 7, dtype)
        gather_rows(pointers, (i, j), weights, (a, b), 0, out[1:4])
        terms = weights[:, None] * a[i] * b[j]
        close(out[1:4], [0 * terms[0], terms[0], terms[1:].sum(0)])
        assert (out[[0, 4]] == 7).all()


# The large shapes have rows and slices that are cut across blocks. The last has empty slices.
SHAPES = [(5, 3, 0.4, 2), (300, 2, 0.5, 37), (60, 40, 0.02, 70), (9, 300, 0.002, 101)]


@pytest.mark.kernels
@precisions
@pytest.mark.parametrize(("n", "m", "density", "rank"), SHAPES)
def test_solving_rows(dtype, n, m, density, rank):
    rng, x = np.random.default_rng(0), dense.random_tensor(0, n, m, density)
    matrices = list(rng.standard_normal((2, rank, rank)))
    with CpuEngine(dtype, 2) as engine:
        tensor = engine.tensor(cells_of(x), rank)
        for axis, formula in enumerate(["ijk,jc,kc->ic", "ijk,ic,kc->jc", "ijk,ic,jc->kc"]):
            factors = [engine.array(rng.standard_normal((size, rank))) for size in x.shape]
            side = np.einsum(formula, x, *factors[:axis], *factors[axis + 1 :], optimize=True)
            expected = side @ matrices[0] @ matrices[1]
            factor, gram, inner = tensor.solve(axis, factors, Solve(matrices, 0))
            close(factor, expected)
            close(gram, expected.T @ expected)
            assert inner == pytest.approx(
                (side * expected).sum(), abs=1e-5 * abs(side * expected).sum()
            )


@pytest.mark.kernels
@precisions
@pytest.mark.parametrize(("n", "m", "density", "rank"), SHAPES)
@pytest.mark.parametrize("kept_rows", [0, 10**9], ids=["streamed", "kept"])
def test_projecting_slices(dtype, n, m, density, rank, kept_rows, monkeypatch):
    monkeypatch.setattr("tensorkg.engines.cpu.engine.fibre_rows", lambda *_: kept_rows)
    monkeypatch.setattr("tensorkg.engines.cpu.streaming._TILE_NUMBERS", 1000)
    rng, x = np.random.default_rng(0), dense.random_tensor(0, n, m, density)
    x[:, 2:, 1] = 0  # few columns, so this slice is kept flipped
    with CpuEngine(dtype, 2) as engine:
        slices = engine.slices(cells_of(x), rank)
        for _ in range(2):
            a = engine.array(rng.standard_normal((n, rank)))
            cores = engine.array(rng.standard_normal((m, rank, rank)))
            projection = slices.project(a)
            close(projection, np.einsum("ia,ijk,jb->kab", a, x, a, optimize=True))
            projection.fill(np.nan)
            close(
                slices.solve_entities(cores, Solve([np.eye(rank)], 0)).factor,
                sum(xk @ a @ r.T + xk.T @ a @ r for xk, r in zip(np.moveaxis(x, 2, 0), cores)),
            )


@pytest.mark.kernels
@pytest.mark.parametrize("overshoot", [0, 0.5])
def test_the_non_negative_step_takes_each_entry_in_turn(overshoot):
    rng, x = np.random.default_rng(0), dense.random_tensor(0, 9, 3, 0.4)
    heads, tails, relations = factors = [rng.random((size, 4)) for size in x.shape]
    side = np.einsum("ijk,jc,kc->ic", x, tails, relations)
    normal, plain = (tails.T @ tails) * (relations.T @ relations), heads.copy()
    for c in range(4):
        plain[:, c] = (plain[:, c] + (side - plain @ normal)[:, c] / normal[c, c]).clip(0)
    beyond = (plain + overshoot * (plain - heads)).clip(0)
    before, after = (np.sum(rows * (rows @ normal / 2 - side), axis=1) for rows in (heads, beyond))
    with CpuEngine(float) as engine:
        found = engine.tensor(cells_of(x), 4).solve(0, factors, Hals(normal, 1, 0, overshoot))
    close(found.factor, np.where((after < before)[:, None], beyond, plain))


def test_a_layout_serves_factors_that_are_narrower_than_its_rank():
    rng, x = np.random.default_rng(0), dense.random_tensor(0, 900, 1, 0.01)
    with CpuEngine(np.float64, 2) as engine:
        factors = [rng.standard_normal((size, 3)) for size in x.shape]
        solved = engine.tensor(cells_of(x), 70).solve(0, factors, Solve([np.eye(3)], 0))
    close(solved.factor, x[:, :, 0] @ factors[1] * factors[2])


@given(st.lists(st.floats(1, 1e8), min_size=1, max_size=200), st.integers(1, 50))
def test_blocks_cover_every_row_once(work, size):
    count = len(work)
    for blocks in (
        balanced_blocks(np.array(work)),
        uniform_blocks(count, work[0]),
        even_blocks(0, count, size),
    ):
        assert sorted(row for span in blocks for row in range(*span)) == list(range(count))


def test_sums_keep_their_order_whichever_job_finishes_first():
    last_done = threading.Event()

    def job(value):
        if value == 1e16:
            assert last_done.wait(30)
        elif value == 3:
            last_done.set()
        return [value]

    with Threads(2) as threads:
        assert threads.add_up(job, [1e16, 1.0, -1e16, 3.0]) == [3.0]


def test_an_error_in_a_job_is_raised_and_leaves_no_thread():
    before = threading.active_count()
    with pytest.raises(ZeroDivisionError), Threads(3) as threads:
        threads.map(lambda i: 1 / (i - 50), range(100))
    assert threading.active_count() == before
