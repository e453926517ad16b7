"""Factorize knowledge graphs and predict their missing links.

>>> import tensorkg as tk
>>> model = tk.SimplE(rank=12, random_state=0).fit(tk.datasets.demo())
>>> model.complete(head="Marie Curie", relation="lived in", k=1)["tail"].item()
'Paris'
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0.dev0"

if TYPE_CHECKING:
    from tensorkg import datasets as datasets
    from tensorkg import neural as neural
    from tensorkg import plot as plot
    from tensorkg.formats.reading import read as read
    from tensorkg.formats.side_tables import read_attributes as read_attributes
    from tensorkg.formats.side_tables import read_entity_info as read_entity_info
    from tensorkg.formats.side_tables import read_rules as read_rules
    from tensorkg.formats.writing import write as write
    from tensorkg.graph.knowledge_graph import KnowledgeGraph as KnowledgeGraph
    from tensorkg.graph.labels import UnknownLabelError as UnknownLabelError
    from tensorkg.graph.rules import Antisymmetric as Antisymmetric
    from tensorkg.graph.rules import Equivalent as Equivalent
    from tensorkg.graph.rules import Inverse as Inverse
    from tensorkg.graph.rules import Symmetric as Symmetric
    from tensorkg.graph.spread import SpreadGraph as SpreadGraph
    from tensorkg.loading import load as load
    from tensorkg.models.asalsan import ASALSAN as ASALSAN
    from tensorkg.models.checkpoints import Checkpoint as Checkpoint
    from tensorkg.models.complex import ComplEx as ComplEx
    from tensorkg.models.cp import CP as CP
    from tensorkg.models.distmult import DistMult as DistMult
    from tensorkg.models.rescal import RESCAL as RESCAL
    from tensorkg.models.simple import SimplE as SimplE
    from tensorkg.solvers.settings import ALS as ALS
    from tensorkg.solvers.settings import SGD as SGD
    from tensorkg.solvers.settings import WeightedALS as WeightedALS
    from tensorkg.tasks.checking import calibrate as calibrate
    from tensorkg.tasks.checking import check as check
    from tensorkg.tasks.comparison import compare as compare
    from tensorkg.tasks.concepts import concepts as concepts
    from tensorkg.tasks.cross_validation import cross_validate_cells as cross_validate_cells
    from tensorkg.tasks.discovery import discover as discover
    from tensorkg.tasks.errors import find_errors as find_errors
    from tensorkg.tasks.evaluation import evaluate as evaluate
    from tensorkg.tasks.explanation import explain as explain
    from tensorkg.tasks.exporting import export as export
    from tensorkg.tasks.folding import fold_in as fold_in
    from tensorkg.tasks.folds import TripleKFold as TripleKFold
    from tensorkg.tasks.rank_selection import select_rank as select_rank
    from tensorkg.tasks.rule_mining import suggest_rules as suggest_rules
    from tensorkg.tasks.similarity import similar as similar

# Each name loads on first use: scikit-learn and Numba take a second to import.
_HOMES = {
    "ALS": "solvers.settings",
    "ASALSAN": "models.asalsan",
    "Antisymmetric": "graph.rules",
    "CP": "models.cp",
    "Checkpoint": "models.checkpoints",
    "ComplEx": "models.complex",
    "DistMult": "models.distmult",
    "Equivalent": "graph.rules",
    "Inverse": "graph.rules",
    "KnowledgeGraph": "graph.knowledge_graph",
    "RESCAL": "models.rescal",
    "SGD": "solvers.settings",
    "SimplE": "models.simple",
    "SpreadGraph": "graph.spread",
    "Symmetric": "graph.rules",
    "TripleKFold": "tasks.folds",
    "UnknownLabelError": "graph.labels",
    "WeightedALS": "solvers.settings",
    "calibrate": "tasks.checking",
    "check": "tasks.checking",
    "compare": "tasks.comparison",
    "concepts": "tasks.concepts",
    "cross_validate_cells": "tasks.cross_validation",
    "discover": "tasks.discovery",
    "evaluate": "tasks.evaluation",
    "explain": "tasks.explanation",
    "export": "tasks.exporting",
    "find_errors": "tasks.errors",
    "fold_in": "tasks.folding",
    "load": "loading",
    "read": "formats.reading",
    "read_attributes": "formats.side_tables",
    "read_entity_info": "formats.side_tables",
    "read_rules": "formats.side_tables",
    "select_rank": "tasks.rank_selection",
    "similar": "tasks.similarity",
    "suggest_rules": "tasks.rule_mining",
    "write": "formats.writing",
}
_NEURAL = "TransE", "TransH", "TransR", "STransE", "ConvE", "ConvKB", "ERMLP", "NTN", "WeExt"
_MODULES = ["datasets", "plot"]
__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES or name == "neural":  # which is not listed, since it needs torch
        return import_module(f"tensorkg.{name}")
    if name in _HOMES:
        return getattr(import_module(f"tensorkg.{_HOMES[name]}"), name)
    hint = f". It is tk.neural.{name}" if name in _NEURAL else ""
    raise AttributeError(f"module 'tensorkg' has no attribute {name!r}{hint}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
