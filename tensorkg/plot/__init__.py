"""Pictures of models and of results. They need matplotlib, which the "plot" extra installs.

A function that draws one panel takes `ax=` and returns the axes. The others return a figure.
"""

from tensorkg.plot.quality import calibration, comparison, convergence, rank_selection
from tensorkg.plot.structure import activity, concepts, cores, entity_map

__all__ = [
    "activity", "calibration", "comparison", "concepts", "convergence", "cores", "entity_map",
    "rank_selection",
]  # fmt: skip
