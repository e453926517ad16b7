"""Gradient steps that never wait for the device: the host knows which rows each one uses."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tensorkg.engines.base import FIRST_SQUARE, Corrupted, Form, Objective, Shared, StepSize
from tensorkg.engines.pytorch import losses
from tensorkg.engines.pytorch.contracting import Contractions
from tensorkg.engines.pytorch.device import Device
from tensorkg.engines.pytorch.row_steps import TorchRowSteps
from tensorkg.graph.coords import HEAD, RELATION, TAIL


def step_numbers(size: StepSize, entity: int, relations: tuple[int, int]) -> int:
    rows = size.triples * (2 + size.corruptions) + size.entities
    pairs = (6 * size.triples + 2 * size.relations) * bool(size.relations)
    used = min(size.triples, relations[0]) + size.relations
    scores = 8 * size.triples * (size.entities + size.relations + size.corruptions)
    return 8 * rows * entity + (6 * used + pairs) * relations[1] + scores


class TorchLearner:
    """See `engines.base.Learner`."""

    def __init__(
        self, tables: Sequence[Tensor], form: Form, objective: Objective, device: Device
    ) -> None:
        self._tables, self._form, self._objective, self._device = tables, form, objective, device
        self._triples = device.positions(objective.triples)
        self._weights = device.floats(objective.weights)
        self._unknown = losses.Unknown(objective.unknown, device)
        self._parity, self._signs = device.floats(form.parity[:, None]), device.floats(form.signs)
        self._mirror = device.positions(form.mirror)
        penalty = objective.reg, objective.power
        self._steps = [
            TorchRowSteps(table.flatten(1), *penalty, frozen, device, form.paired, tied)
            for table, frozen, tied in zip(tables, objective.frozen, (None, self._tied))
        ]
        self.squares: Sequence[Tensor] = [steps.squares for steps in self._steps]
        relations = tables[1].flatten(1)
        relations.copy_(self._tied(relations, slice(None)))

    def forget(self) -> None:
        for squares in self.squares:
            squares.fill_(FIRST_SQUARE)

    def step(
        self, batch: np.ndarray, rivals: Corrupted | tuple[Shared, Shared], rates: Sequence[float]
    ) -> Tensor:
        device, (entities, relations), terms = self._device, self._tables, self._form.terms
        coords, chosen, size = (
            self._objective.triples[:, batch],
            device.positions(batch),
            len(batch),
        )
        triples, weights = self._triples[:, chosen], self._weights[:, chosen]
        used, counts = np.unique(coords[RELATION], return_counts=True)
        own = relations.index_select(0, device.positions(used))
        contract = Contractions(terms, own, counts, device)
        ends = entities.index_select(0, triples[:RELATION].flatten())
        queries, halves = torch.zeros_like(ends), (slice(size), slice(size, None))
        for given, half in zip((HEAD, TAIL), halves):
            contract.add_queries(ends[half], given, queries[half])

        taken = losses.Batch(triples, weights, ends.flatten(1), queries.flatten(1), self._unknown)
        drawn = rivals.entities if isinstance(rivals, Corrupted) else rivals[0].rows
        rows = device.positions(drawn)
        vectors = entities.flatten(1).index_select(0, rows.flatten())
        if isinstance(rivals, Corrupted):
            margin = self._objective.loss == "margin"
            found = losses.corrupted(taken, rows, device.put(rivals.axes), vectors, margin)
        else:
            found = losses.softmax(taken, rows, device.floats(rivals[0].offsets), vectors)

        loss, owed, slopes = found.loss, found.ends.view(ends.shape), found.queries.view(ends.shape)
        of_own = torch.zeros_like(own)
        for given, half in zip((TAIL, HEAD), halves):
            contract.add_queries(slopes[half], given, owed[half])
        contract.add_pairs(ends[:size], slopes[:size], of_own)
        contract.add_pairs(slopes[size:], ends[size:], of_own)
        of_relations = [(used, of_own.flatten(1))]
        if not isinstance(rivals, Corrupted) and len((others := rivals[1]).rows):
            rows = device.positions(others.rows)
            against = rows, device.floats(others.offsets), relations[rows]
            cost, *gradients = losses.relation_softmax(
                taken, terms, relations[triples[RELATION]], against, owed, device
            )
            loss, of_relations = (
                loss + cost,
                [*of_relations, *zip((coords[RELATION], others.rows), gradients)],
            )

        places = coords[:RELATION].ravel(), drawn.ravel()
        of_entities, uses = (
            [*zip(places, (owed.flatten(1), found.rivals))],
            [*zip(places, found.uses)],
        )
        loss = loss.double() + self._steps[0].add_up(of_entities, uses, rates[0])
        uses = [(coords[RELATION], found.uses[2])]
        return loss + self._steps[1].add_up(of_relations, uses, rates[1])

    def _tied(self, x: Tensor, relations: Tensor | slice) -> Tensor:
        """The nearest rows that obey these relations' ties."""
        if not len(self._parity):
            return x
        parity = self._parity[relations]
        return torch.where(parity == 0, x, (x + parity * self._signs * x[:, self._mirror]) / 2)
