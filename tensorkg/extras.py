"""Libraries that only some features need, and that load on first use."""

from importlib import import_module
from typing import Any


def optional(module: str, purpose: str, *packages: str, extra: str = "") -> Any:
    """The module, or an error that says what to install."""
    library = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in (library, module):
            raise
        way_out = f'install tensorkg with its "{extra}" extra, or ' if extra else ""
        raise ModuleNotFoundError(
            f"{purpose} needs {library}: {way_out}run pip install {' '.join(packages) or library}",
            name=library,
        ) from None
