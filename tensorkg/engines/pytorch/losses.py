"""The losses of a batch, and their gradients.

A batch of b triples has 2b queries: first those that start from the heads and ask for the tails,
then those that start from the tails. `ends` are the rows that they start from.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tensorkg.engines.base import WIDEST_GAP, Term
from tensorkg.engines.pytorch.contracting import Contractions, pair_queries
from tensorkg.engines.pytorch.device import Device
from tensorkg.graph.coords import HEAD, RELATION, TAIL


class Unknown:
    """The cells that are never rivals."""

    def __init__(self, coords: np.ndarray, device: Device) -> None:
        heads, tails, relations = device.positions(coords)
        self._queries, numbers = (heads << 32 | relations).unique(return_inverse=True)
        self._keys = (numbers << 32 | tails).sort().values

    def __len__(self) -> int:
        return len(self._keys)

    def has(self, heads: Tensor, tails: Tensor, relations: Tensor) -> Tensor:
        numbers, asked = _find(self._queries, heads << 32 | relations)
        return asked & _find(self._keys, numbers << 32 | tails)[1]


def _find(keys: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    places = torch.searchsorted(keys, wanted.contiguous()).clamp_(max=len(keys) - 1)
    return places, keys[places] == wanted


class Batch(NamedTuple):
    """`triples` and `weights` have a row per axis."""

    triples: Tensor
    weights: Tensor
    ends: Tensor
    queries: Tensor
    unknown: Unknown


class Gradients(NamedTuple):
    """Of the loss, in the batch's queries, its ends and the rivals' rows.

    `uses` is how much the penalty counts for each end, each rival and each triple's relation.
    """

    loss: Tensor
    queries: Tensor
    ends: Tensor
    rivals: Tensor
    uses: tuple[Tensor, Tensor, Tensor]


def softmax(batch: Batch, rows: Tensor, offsets: Tensor, vectors: Tensor) -> Gradients:
    """Against rivals that the batch shares, and against the entity that each query starts from."""
    triples, weights, ends, queries, unknown = batch
    size, given = triples.shape[1], triples[:RELATION].reshape(-1, 1)
    answers, opposite = given.roll(size, 0), ends.roll(size, 0)
    scores = torch.addmm(offsets, queries, vectors.T)
    spared, loops = (rows == given) | (rows == answers), given == answers
    if unknown:
        (heads, tails), relations = given.chunk(2), triples[RELATION, :, None]
        spared |= torch.cat(
            [unknown.has(heads, rows, relations), unknown.has(rows, tails, relations)]
        )
        loops |= unknown.has(given, given, relations.repeat(2, 1))
    true, loop = ((queries * each).sum(1, keepdim=True) for each in (opposite, ends))
    rivals = torch.cat([scores.masked_fill_(spared, -np.inf), loop.masked_fill_(loops, -np.inf)], 1)
    loss, pull, slopes = softmax_slopes(
        true, rivals, torch.cat([weights[TAIL], weights[HEAD]])[:, None]
    )
    slopes, looping, uses = slopes[:, :-1], slopes[:, -1:], weights[HEAD] + weights[TAIL]
    return Gradients(
        loss,
        (slopes @ vectors).addcmul_(pull, opposite).addcmul_(looping, ends),
        (pull * queries).roll(size, 0).addcmul_(looping, queries),
        slopes.T @ queries,
        (uses.repeat(2), torch.zeros_like(offsets), uses),
    )


def relation_softmax(
    batch: Batch,
    terms: Sequence[Term],
    own: Tensor,
    rivals: tuple[Tensor, Tensor, Tensor],
    owed: Tensor,
    device: Device,
) -> tuple[Tensor, Tensor, Tensor]:
    """Each triple's relation, whose row is in `own`, against the rivals in both directions.

    It adds the ends' gradients to `owed`, and gives the loss and those of `own` and the rivals.
    """
    (triples, weights, ends, _, unknown), (rows, offsets, vectors) = batch, rivals
    size, ends, vectors = len(own), ends.view(owed.shape), vectors.flatten(1)
    given, opposite = triples[:RELATION].reshape(-1, 1), ends.roll(size, 0)
    pairs = pair_queries(terms, ends, opposite, own.shape[1]).flatten(1)
    spared = (rows == triples[RELATION].repeat(2)[:, None]) & (given == given[:size].repeat(2, 1))
    if unknown:
        spared |= unknown.has(given, given.roll(size, 0), rows)
    scores = torch.addmm(offsets, pairs, vectors.T).masked_fill_(spared, -np.inf)
    true = (pairs[:size] * own.flatten(1)).sum(1, keepdim=True)
    loss, pull, slopes = softmax_slopes(
        true, torch.cat(scores.chunk(2), 1), weights[RELATION, :, None]
    )
    slopes = torch.cat(slopes.chunk(2, 1))
    of_pairs = slopes @ vectors
    of_pairs[:size].addcmul_(pull, own.flatten(1))
    back = Contractions(terms, of_pairs.view(-1, *own.shape[1:]), np.ones(2 * size, int), device)
    of_opposite = torch.zeros_like(owed)
    back.add_queries(opposite, TAIL, owed)
    back.add_queries(ends, HEAD, of_opposite)
    owed += of_opposite.roll(size, 0)
    return loss, pull * pairs[:size], slopes.T @ pairs


def corrupted(batch: Batch, rows: Tensor, axes: Tensor, vectors: Tensor, margin: bool) -> Gradients:
    """The logistic or margin loss, against each triple's own rivals."""
    triples, weights, ends, queries, unknown = batch
    size, weight = triples.shape[1], (weights[HEAD] + weights[TAIL])[:, None]
    as_head, shares = axes == HEAD, weight.expand(rows.shape)
    if unknown:
        heads, tails, relations = triples[:, :, None]
        cells = torch.where(as_head, rows, heads), torch.where(as_head, tails, rows), relations
        shares = shares * ~unknown.has(*cells)
    sides = torch.stack([~as_head, as_head], 2).to(queries)  # triples × rivals × their query
    both, vectors = torch.stack(queries.chunk(2), 1), vectors.view(*rows.shape, -1)
    scores = (vectors @ both.mT).mul_(sides).sum(2)
    true = (queries[:size] * ends[size:]).sum(1, keepdim=True)
    loss, pull, slopes = corrupted_slopes(true, scores, weight, shares, margin)
    slopes = slopes[:, :, None] * sides
    of_queries, of_ends = torch.cat((slopes.mT @ vectors).unbind(1)), torch.zeros_like(ends)
    of_queries[:size].addcmul_(pull, ends[size:])
    torch.mul(pull, queries[:size], out=of_ends[size:])
    kept = (shares[:, :, None] * sides).sum(1)  # the head's uses by rivals, and the tail's
    uses = (weight + kept).T.flatten(), shares.flatten(), weight[:, 0] + kept.sum(1)
    return Gradients(loss, of_queries, of_ends, (slopes @ both).flatten(0, 1), uses)


def corrupted_slopes(
    true: Tensor, rivals: Tensor, weights: Tensor, shares: Tensor, margin: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The loss, and its slopes in the true scores and the rivals'. `shares` weighs each rival."""
    if margin:
        costs = (1 + rivals - true).clamp_(min=0)
        slopes = shares * (costs > 0)
        return (shares * costs).sum(), -slopes.sum(1, keepdim=True), slopes
    (costs, slopes), (cost, slope) = _softplus(rivals), _softplus(-true)
    return (shares * costs).sum() + (weights * cost).sum(), -weights * slope, shares * slopes


def softmax_slopes(true: Tensor, rivals: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The loss, and its slopes in the true scores and in the rivals', which they overwrite."""
    level = torch.maximum(true, rivals.amax(1, keepdim=True))
    own, powers = (true - level).exp_(), rivals.sub_(level).clamp_(min=-WIDEST_GAP).exp_()
    rest = powers.sum(1, keepdim=True)
    shares = weights / (own + rest)
    loss = (weights * (level - true + torch.log1p(own - 1 + rest))).sum()
    return loss, -shares * rest, powers.mul_(shares)


def _softplus(x: Tensor) -> tuple[Tensor, Tensor]:
    """log(1 + eˣ), and its slope."""
    near = x.clamp(-WIDEST_GAP, WIDEST_GAP)
    return x.clamp(min=0) + (-near.abs()).exp_().log1p_(), near.sigmoid()
