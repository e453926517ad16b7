"""What default settings are worked out from: a few traits of the graph and of the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tensorkg.graph.coords import HEAD, TAIL, group, no_coords


@dataclass(frozen=True)
class Profile:
    """The defaults describe no graph. They serve to check settings that leave nothing out.

    Attributes:
        powers: By name, the power of `scale` that turns each factor of a solver's into the user's.
        scale: The root mean square of the values.
        degree: The mean number of triples that an entity is in.
        density: The share of all cells that are stated or unknown.
        freedom: The rank times the number of labels, per triple: how easily a fit can memorize.
    """

    powers: Mapping[str, float]
    scale: float = 1.0
    degree: float = 1.0
    density: float = 0.0
    freedom: float = 1.0
    facts: np.ndarray = field(default_factory=no_coords)

    @cached_property
    def novelty(self) -> float:
        """The share of facts that are the only link between their two entities.

        Where it is low, a missing fact mostly restates a known one, so a close fit predicts
        best. Where it is high, a fit must generalize.
        """
        ends = self.facts[HEAD], self.facts[TAIL]
        links = np.bincount(group([np.minimum(*ends), np.maximum(*ends)])[0])
        return float(np.count_nonzero(links == 1) / max(self.facts.shape[1], 1))
