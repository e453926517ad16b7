# The public names. Type checkers read this file, and so does the lazy loader.

from . import datasets as datasets
from . import neural as neural
from . import plot as plot
from .formats.reading import read as read
from .formats.side_tables import read_attributes as read_attributes
from .formats.side_tables import read_entity_info as read_entity_info
from .formats.side_tables import read_rules as read_rules
from .formats.writing import write as write
from .graph.knowledge_graph import KnowledgeGraph as KnowledgeGraph
from .graph.labels import UnknownLabelError as UnknownLabelError
from .graph.rules import Antisymmetric as Antisymmetric
from .graph.rules import Equivalent as Equivalent
from .graph.rules import Inverse as Inverse
from .graph.rules import Symmetric as Symmetric
from .graph.spread import SpreadGraph as SpreadGraph
from .loading import load as load
from .models.asalsan import ASALSAN as ASALSAN
from .models.checkpoints import Checkpoint as Checkpoint
from .models.complex import ComplEx as ComplEx
from .models.cp import CP as CP
from .models.distmult import DistMult as DistMult
from .models.rescal import RESCAL as RESCAL
from .models.simple import SimplE as SimplE
from .solvers.settings import ALS as ALS
from .solvers.settings import SGD as SGD
from .solvers.settings import WeightedALS as WeightedALS
from .tasks.checking import calibrate as calibrate
from .tasks.checking import check as check
from .tasks.comparison import compare as compare
from .tasks.concepts import concepts as concepts
from .tasks.cross_validation import cross_validate_cells as cross_validate_cells
from .tasks.discovery import discover as discover
from .tasks.errors import find_errors as find_errors
from .tasks.evaluation import evaluate as evaluate
from .tasks.explanation import explain as explain
from .tasks.exporting import export as export
from .tasks.folding import fold_in as fold_in
from .tasks.folds import TripleKFold as TripleKFold
from .tasks.rank_selection import select_rank as select_rank
from .tasks.rule_mining import suggest_rules as suggest_rules
from .tasks.similarity import similar as similar

__version__: str
_NEURAL: tuple[str, ...]
