"""Factorize knowledge graphs and predict their missing links.

>>> import tensorkg as tk
>>> model = tk.SimplE(rank=12, random_state=0).fit(tk.datasets.demo())
>>> model.complete(head="Marie Curie", relation="lived in", k=1)["tail"].item()
'Paris'
"""

from typing import Any

import lazy_loader

__version__ = "0.1.0.dev0"

# Each name loads on first use: scikit-learn and Numba take a second to import.
_load, _, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "neural"]  # which needs torch
_NEURAL = "TransE", "TransH", "TransR", "STransE", "ConvE", "ConvKB", "ERMLP", "NTN", "WeExt"


def __getattr__(name: str) -> Any:
    if name in _NEURAL:
        raise AttributeError(f"module 'tensorkg' has no attribute {name!r}. It is tk.neural.{name}")
    return _load(name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
