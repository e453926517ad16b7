"""Open a saved model of any class."""

from tensorkg.files import FilePath
from tensorkg.models import storage
from tensorkg.models.asalsan import ASALSAN
from tensorkg.models.base import Model
from tensorkg.models.complex import ComplEx
from tensorkg.models.cp import CP
from tensorkg.models.distmult import DistMult
from tensorkg.models.rescal import RESCAL
from tensorkg.models.simple import SimplE

MODELS: tuple[type[Model], ...] = (SimplE, ComplEx, DistMult, CP, RESCAL, ASALSAN)


def load(path: FilePath) -> Model:
    """Open a file that `model.save` wrote. It runs no code from the file."""
    return storage.load(path, MODELS)
