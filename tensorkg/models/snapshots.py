"""Nested state as JSON and arrays, and back."""

import hashlib
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorkg.archives import Archive
from tensorkg.engines.base import Engine
from tensorkg.solvers.sweeps import RECORDS


def frozen(state: Any, arrays: dict[str, np.ndarray], engine: Engine) -> dict[str, Any]:
    """The JSON. Each array is added to `arrays`, unless it is there already."""
    names = {id(array): name for name, array in arrays.items()}

    def stored(x: Any) -> dict[str, Any]:
        array = engine.to_numpy(x)
        name = names.setdefault(id(x), f"checkpoint/{len(arrays)}")
        arrays.setdefault(name, array)
        return {"array": name, "shape": [*array.shape], "dtype": array.dtype.name}

    content = _as_json(state, stored)
    return {"content": content, "digest": _digest(content)}


def _as_json(x: Any, stored: Callable[[Any], Any]) -> Any:
    if isinstance(x, list):
        return [_as_json(item, stored) for item in x]
    if isinstance(x, tuple):
        return {"record": type(x).__name__, "items": _as_json([*x], stored)}
    if isinstance(x, dict):
        return {key: _as_json(value, stored) for key, value in x.items()}
    if getattr(x, "shape", ()):
        return stored(x)
    return x.item() if hasattr(x, "item") else x


def checked(snapshot: dict[str, Any]) -> Any:
    """Its JSON. Kernels check no bounds, so that must be as it was saved, shapes and all."""
    if _digest(snapshot["content"]) != snapshot["digest"]:
        raise ValueError("its state does not agree with its digest")
    return snapshot["content"]


def thawed(x: Any, archive: Archive, engine: Engine) -> Any:
    """Each use of an array gets an engine array of its own, since solvers work in place."""
    if isinstance(x, list):
        return [thawed(item, archive, engine) for item in x]
    if not isinstance(x, dict):
        return x
    if "record" in x:
        items = thawed(x["items"], archive, engine)
        return tuple(items) if x["record"] == "tuple" else RECORDS[x["record"]](*items)
    if "array" not in x:
        return {key: thawed(value, archive, engine) for key, value in x.items()}
    array = archive.array(x["array"])
    if [*array.shape] != x["shape"] or array.dtype.name != x["dtype"]:
        raise ValueError(f"{x['array']} does not have the shape that was saved")
    return engine.exactly(array)


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()
