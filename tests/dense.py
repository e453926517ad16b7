"""Slow, dense statements of the mathematics, for the fast code to be held against."""

import numpy as np

import tensorkg as tk


def random_tensor(seed, n=7, m=3, density=0.3, weighted=True):
    rng = np.random.default_rng(seed)
    x = (rng.random((n, n, m)) < density).astype(float)
    x[0, -1, 0] = 1
    return x * rng.uniform(0.5, 3, x.shape) if weighted else x


def random_graph(seed, n, m, triples, hubs=False):
    rng = np.random.default_rng(seed)
    rows = (rng.random((triples, 3)) ** (4 if hubs else 1) * [n, m, n]).astype(int)
    return tk.KnowledgeGraph.from_triples(rows, entities=range(n), relations=range(m))


def tensor_of(graph):
    x = np.zeros(graph.shape)
    x[tuple(graph.coords)] = graph.values
    return x


def scores(model):
    """Every cell's score, by the model's defining formula."""
    factors = [factor.astype(float) for factor in model.factors_]
    if isinstance(model, tk.RESCAL):
        return rescal(*factors)
    if isinstance(model, tk.ASALSAN):
        return asalsan(*factors)
    if isinstance(model, tk.DistMult):
        return cp(factors[0], *factors)
    if isinstance(model, tk.ComplEx):
        entities, relations = factors[0] + 1j * factors[1], factors[2] + 1j * factors[3]
        return cp(entities, entities.conj(), relations).real
    forward = cp(*factors[:3])
    if isinstance(model, tk.CP) or model.ignr:
        return forward
    return (forward + cp(*factors[:2], factors[3]).transpose(1, 0, 2)) / 2


def cp(heads, tails, relations):
    return np.einsum("ic,jc,kc->ijk", heads, tails, relations, optimize=True)


def rescal(entities, cores):
    return np.einsum("ia,kab,jb->ijk", entities, cores, entities, optimize=True)


def asalsan(entities, core, relations):
    return rescal(entities, relations[:, :, None] * core * relations[:, None])


def with_inverses(x):
    return np.concatenate([x, x.transpose(1, 0, 2)], axis=2)


def cp_sweep(x, factors, reg):
    factors = list(factors)
    for axis in range(3):
        a, b = (factor for i, factor in enumerate(factors) if i != axis)
        design = np.einsum("ic,jc->ijc", a, b).reshape(-1, a.shape[1])
        normal = design.T @ design + reg[axis] * np.eye(a.shape[1])
        unfolded = np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)
        factors[axis] = np.linalg.solve(normal, design.T @ unfolded.T).T
    return factors


def rescal_cores(x, a, reg):
    design = np.kron(a, a)
    normal = design.T @ design + reg * np.eye(design.shape[1])
    solved = np.linalg.solve(normal, design.T @ x.reshape(-1, x.shape[2]))
    return solved.T.reshape(-1, a.shape[1], a.shape[1])


def rescal_entities(x, a, cores, reg):
    g, slices = a.T @ a, np.moveaxis(x, 2, 0)
    top = sum(xk @ a @ r.T + xk.T @ a @ r for xk, r in zip(slices, cores))
    bottom = sum(r @ g @ r.T + r.T @ g @ r for r in cores) + reg * np.eye(len(g))
    return top @ np.linalg.inv(bottom)


def pulls(stored, x, unobserved, background):
    """The weight with which the two pulls hold each cell to 0."""
    answers = (x != 0).sum(axis=1, keepdims=True)
    return unobserved * answers / len(x) + background * stored.sum() / x.size + 0 * x


def degrees(stored, axis):
    return np.moveaxis(stored, axis, 0).sum(axis=(1, 2))[:, None] + 1


def weighted_objective(x, stored, trust, pull, factors, square, cube, centre):
    s = cp(*factors)
    penalty = sum(
        (degrees(stored, axis) * (square * away**2 + cube * 2 / 3 * away**3)).sum()
        for axis, away in enumerate(abs(f - centre) for f in factors)
    )
    return (trust * (x - s) ** 2).sum() + (pull * s**2).sum() + penalty


def weighted_sweep(x, stored, trust, pull, factors, square, cube, centre):
    """Tails, heads, then relations: three Jacobi-preconditioned CG steps on each row."""
    factors = [factor.copy() for factor in factors]
    for axis in (1, 0, 2):
        a, b = (factor for i, factor in enumerate(factors) if i != axis)
        design = np.einsum("ic,jc->ijc", a, b).reshape(-1, a.shape[1])
        ridge = degrees(stored, axis) * (square + cube * abs(factors[axis] - centre))
        for i, row in enumerate(factors[axis]):
            matrix = design.T * (trust + pull).take(i, axis).ravel() @ design + np.diag(ridge[i])
            side = design.T @ (trust * x).take(i, axis).ravel() + ridge[i] * centre
            residual, direction, before = side - matrix @ row, 0 * row, 1
            for _ in range(3):
                scaled = residual / np.diag(matrix)
                progress = residual @ scaled
                if progress < 1e-28:
                    break
                direction, before = scaled + progress / before * direction, progress
                step = progress / (direction @ matrix @ direction)
                row += step * direction
                residual = residual - step * matrix @ direction
    return factors


def planted(model, seed, n, m, rank, nonnegative=False):
    """A tensor that the model can fit exactly at this rank."""
    rng = np.random.default_rng(seed)
    draw = rng.random if nonnegative else rng.standard_normal
    build = {tk.CP: cp, tk.RESCAL: rescal, tk.ASALSAN: asalsan}[model]
    return build(*map(draw, model().factor_shapes(n, m, rank).values()))


def rank(candidates, answer, true=()):
    rivals = np.delete(candidates, [answer, *true])
    return 1 + (rivals > candidates[answer]).sum() + (rivals == candidates[answer]).sum() / 2
