"""Σ_j weights[j] · max(a[i, j] + b[c, j], 0) for all rows i and c, and its slopes.

It is to an L1 distance, or to a layer of ReLUs, what a matrix product is to a bilinear score.
"""

import numpy as np

from tensorkg.compiling import kernel

_CACHED_BYTES = 2**18  # of b's rows, while all of a's pass by


@kernel
def hinge_sums(a: np.ndarray, b: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Two rows of a meet four of b at a time. At the edges the last row stands in again."""
    zero, step = a.dtype.type(0), 4 * max(_CACHED_BYTES // (4 * weights.nbytes), 1)
    for first in range(0, len(b), step):
        for i in range(0, len(a), 2):
            k = min(i + 1, len(a) - 1)
            x, y = a[i], a[k]
            for c in range(first, min(first + step, len(b)), 4):
                d, e, f = min(c + 1, len(b) - 1), min(c + 2, len(b) - 1), min(c + 3, len(b) - 1)
                p, q, r, s = b[c], b[d], b[e], b[f]
                xp = xq = xr = xs = yp = yq = yr = ys = zero
                for j in range(len(weights)):
                    w = weights[j]
                    xp += w * _hinge(x[j] + p[j], zero)
                    xq += w * _hinge(x[j] + q[j], zero)
                    xr += w * _hinge(x[j] + r[j], zero)
                    xs += w * _hinge(x[j] + s[j], zero)
                    yp += w * _hinge(y[j] + p[j], zero)
                    yq += w * _hinge(y[j] + q[j], zero)
                    yr += w * _hinge(y[j] + r[j], zero)
                    ys += w * _hinge(y[j] + s[j], zero)
                out[i, c], out[i, d], out[i, e], out[i, f] = xp, xq, xr, xs
                out[k, c], out[k, d], out[k, e], out[k, f] = yp, yq, yr, ys


@kernel
def _hinge(x: float, zero: float) -> float:
    return zero if x < zero else x  # which keeps a NaN


@kernel
def active_sums(a: np.ndarray, b: np.ndarray, slopes: np.ndarray, out: np.ndarray) -> None:
    """out[i, j] = Σ_c slopes[i, c], over the c where a[i, j] + b[c, j] is positive."""
    zero, last = a.dtype.type(0), len(b) - 1
    step = 4 * max(_CACHED_BYTES // (4 * a.shape[1] * a.itemsize), 1)
    out[:] = 0
    for first in range(0, len(b), step):
        for i in range(len(a)):
            x, own, sums = a[i], slopes[i], out[i]
            for c in range(first, min(first + step, len(b)), 4):
                d, e, f = min(c + 1, last), min(c + 2, last), min(c + 3, last)
                p, q, r, s = b[c], b[d], b[e], b[f]
                of_p, of_q = own[c], own[d] if d > c else zero
                of_r, of_s = own[e] if e > d else zero, own[f] if f > e else zero
                for j in range(len(x)):
                    bar, total = -x[j], sums[j]
                    total += of_p if p[j] > bar else zero
                    total += of_q if q[j] > bar else zero
                    total += of_r if r[j] > bar else zero
                    total += of_s if s[j] > bar else zero
                    sums[j] = total


@kernel
def own_hinge_sums(a: np.ndarray, b: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """`hinge_sums`, where row i of a meets only the rows b[i]."""
    zero = a.dtype.type(0)
    for i in range(len(a)):
        for c in range(b.shape[1]):
            x, y, total = a[i], b[i, c], zero
            for j in range(len(weights)):
                total += weights[j] * _hinge(x[j] + y[j], zero)
            out[i, c] = total


@kernel
def own_slopes(
    a: np.ndarray,
    b: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    of_a: np.ndarray,
    of_b: np.ndarray,
    of_weights: np.ndarray,
) -> None:
    """The gradients of Σ slopes · `own_hinge_sums`."""
    zero, of_weights[:] = a.dtype.type(0), 0
    for i in range(len(a)):
        x, of_x = a[i], of_a[i]
        of_x[:] = 0
        for c in range(b.shape[1]):
            y, of_y, slope = b[i, c], of_b[i, c], slopes[i, c]
            for j in range(len(weights)):
                of_y[j] = weights[j] * (slope if x[j] + y[j] > zero else zero)
            for j in range(len(weights)):
                of_x[j] += of_y[j]
                of_weights[j] += slope * _hinge(x[j] + y[j], zero)


@kernel
def filtered_sums(
    rows: np.ndarray, filters: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """out[i] = Σ_j,f weights[j, f] · max((rows[j, :, i], 1) · filters[:, f], 0), for three rows.

    The triples i are the inner axis, so that the loops are long and no map is ever stored.
    """
    zero, out[:] = rows.dtype.type(0), 0
    for j in range(len(rows)):
        x, y, z = rows[j, 0], rows[j, 1], rows[j, 2]
        for f in range(filters.shape[1]):
            (a, b, c, bias), w = filters[:, f], weights[j, f]
            for i in range(len(out)):
                out[i] += w * _hinge(a * x[i] + b * y[i] + c * z[i] + bias, zero)


@kernel
def filtered_slopes(
    rows: np.ndarray,
    filters: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    of_rows: np.ndarray,
    of_filters: np.ndarray,
    of_weights: np.ndarray,
) -> None:
    """The gradients of Σ slopes · `filtered_sums`."""
    zero, active = rows.dtype.type(0), np.empty_like(slopes)
    of_rows[:], of_filters[:] = 0, 0
    for j in range(len(rows)):
        x, y, z = rows[j, 0], rows[j, 1], rows[j, 2]
        for f in range(filters.shape[1]):
            (a, b, c, bias), w = filters[:, f], weights[j, f]
            by_x = by_y = by_z = total = zero
            for i in range(len(slopes)):
                slope = slopes[i] * rows.dtype.type(a * x[i] + b * y[i] + c * z[i] + bias > zero)
                active[i] = slope
                by_x, by_y, by_z = by_x + slope * x[i], by_y + slope * y[i], by_z + slope * z[i]
                total += slope
            of_weights[j, f] = a * by_x + b * by_y + c * by_z + bias * total
            for k, moment in enumerate((by_x, by_y, by_z, total)):
                of_filters[k, f] += w * moment
            for k in range(3):
                own, gain = of_rows[j, k], w * filters[k, f]
                for i in range(len(slopes)):
                    own[i] += gain * active[i]
