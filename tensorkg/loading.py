"""Open a saved model of any class."""

from importlib import import_module

from tensorkg import _NEURAL
from tensorkg.checks import flag
from tensorkg.files import FilePath
from tensorkg.models import storage
from tensorkg.models.asalsan import ASALSAN
from tensorkg.models.base import Model
from tensorkg.models.complex import ComplEx
from tensorkg.models.cp import CP
from tensorkg.models.distmult import DistMult
from tensorkg.models.rescal import RESCAL
from tensorkg.models.simple import SimplE

_BILINEAR = {cls.__name__: cls for cls in (SimplE, ComplEx, DistMult, CP, RESCAL, ASALSAN)}
MODELS = (*_BILINEAR, *_NEURAL)


def model_class(name: str) -> type[Model]:
    """Only a neural model's name loads torch."""
    if name not in MODELS:
        raise ValueError(f"its model, {name!r}, is unknown")
    return _BILINEAR.get(name) or getattr(import_module("tensorkg.neural"), name)


def load(path: FilePath, *, mmap: bool | None = None, verify: bool = True) -> Model:
    """Open a file that `model.save` wrote, or a checkpoint's model. It runs no code from the file.

    Args:
        mmap: Whether to leave the factors in the file, where processes share them and only the
            parts in use take memory. By default, if they are larger than 128 MiB.
        verify: Whether to read mapped factors through once, to compare their checksums.
    """
    mmap = None if mmap is None else flag("mmap", mmap)
    return storage.load(path, model_class, mmap, flag("verify", verify))
