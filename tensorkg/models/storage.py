"""The model file: a zip of `model.json` and NumPy arrays. docs/model-file.md has the format."""

import datetime
import json
import math
import zipfile
import zlib
from collections.abc import Hashable, Iterable
from dataclasses import fields
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tensorkg.checks import flag, non_negative, require_finite_model, share, whole_number
from tensorkg.files import FilePath, replacing
from tensorkg.graph.coords import require_positions
from tensorkg.graph.entity_info import FIELDS, EntityInfo
from tensorkg.graph.labels import vocabulary
from tensorkg.graph.rules import KINDS
from tensorkg.models.training import history_frame
from tensorkg.scoring.calibration import Calibration, Odds
from tensorkg.scoring.evidence import FEATURES
from tensorkg.solvers.profile import Profile

if TYPE_CHECKING:
    from tensorkg.models.base import Model

FORMAT = "tensorkg model"
VERSION = 1
_HEADER = "model.json"
_ASSUMED = ("true_share", "positives", "negatives")

# The labels that JSON lacks are stored as {tag: content}. A subclass stands before its base.
_LABEL_TYPES: dict[str, tuple[Any, Any, Any]] = {
    "tuple": (tuple, lambda x: [*map(_to_json, x)], lambda x: tuple(map(_from_json, x))),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "period": (pd.Period, lambda x: [str(x), x.freqstr], lambda x: pd.Period(*x)),
}
_DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, OSError, LookupError, TypeError, ValueError,
    AttributeError, ArithmeticError, RuntimeError,
)  # fmt: skip


def is_model_file(path: FilePath) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return _HEADER in archive.namelist()


def save(model: "Model", path: FilePath, facts: bool) -> None:
    factors = model.checked_factors()
    arrays = {
        name: f.astype(factors[0].dtype, copy=False)
        for name, f in zip(model.layout._fields, factors)
    }
    if (attributes := model.attributes_) is not None:
        arrays["attributes"] = attributes.to_numpy(factors[0].dtype)
    require_finite_model(*arrays.values())
    arrays["reflexive"] = model.reflexive_
    if model.calibration_:
        arrays |= {f"calibration_{name}": x for name, x in vars(model.calibration_.odds).items()}
    if facts and model.facts_ is not None:
        arrays["facts"] = model.facts_
    seed = model.random_state
    header = {
        "format": FORMAT,
        "version": VERSION,
        "model": type(model).__name__,
        "random_state": int(seed) if isinstance(seed, Integral) else None,
        "options": model.options_,
        "rules": [[rule.kind, *map(_to_json, rule.relations)] for rule in model.rules_],
        "solver": model.solver and _solver_to_json(model.solver),
        "solver_used": _solver_to_json(model.solver_),
        "stop_reason": model.stop_reason_,
        "relative_error": model.relative_error_,
        "mean_value": model.mean_value_,
        "value_scale": model.value_scale_,
        "symmetric": np.flatnonzero(model.symmetric_),
        "history": model.history_.replace({np.nan: None}).to_dict("list"),
        "fact_count": model.fact_count_,
        "has_facts": "facts" in arrays,
        "entities": [*map(_to_json, model.entities_.tolist())],
        "relations": [*map(_to_json, model.relations_.tolist())],
    }
    if attributes is not None:
        header["attributes"] = [*map(_to_json, attributes.index.tolist())]
    if model.entity_info_:
        header["entity_info"] = model.entity_info_.fields
    if model.calibration_:
        header["calibration"] = {name: getattr(model.calibration_, name) for name in _ASSUMED}
    text = json.dumps(header, default=lambda number: number.tolist())
    # ZipInfo's fixed date keeps the time of day out of the file.
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), version=(1, 0))


def load(path: FilePath, classes: Iterable[type["Model"]]) -> "Model":
    with Path(path).expanduser().open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            header = json.loads(archive.read(_HEADER))
            version = header["format"] == FORMAT and header["version"]
            whole_number("version", version)
        except _DAMAGE:
            raise ValueError(f"{path} is not a tensorkg model file, or is cut off.") from None
        by_name = {cls.__name__: cls for cls in classes}
        if version > VERSION:
            raise ValueError(
                f"{path} has format version {version}, which is newer than this tensorkg "
                f"can read ({VERSION}). Upgrade tensorkg."
            )
        try:
            if header["model"] not in by_name:
                raise ValueError(f"its model, {header['model']!r}, is unknown")
            return _restore(by_name[header["model"]], header, archive)
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged: {error}.") from None


def _restore(cls: type["Model"], header: dict[str, Any], archive: zipfile.ZipFile) -> "Model":
    entities, relations = (
        vocabulary([*map(_from_json, header[name])], name) for name in ("entities", "relations")
    )
    n, m = len(entities), len(relations)
    factors = [_read_array(archive, name) for name in cls.layout._fields]
    rank, dtype = whole_number("rank", factors[0].shape[-1]), factors[0].dtype
    for factor, (name, shape) in zip(factors, cls.factor_shapes(n, m, rank).items()):
        _require_factor(factor, name, shape, dtype)
    reflexive = _read_array(archive, "reflexive")
    if reflexive.shape != (m,) or reflexive.dtype != bool:
        raise ValueError("reflexive does not hold a flag per relation")
    facts = _read_array(archive, "facts") if header["has_facts"] else None
    if facts is not None:
        require_positions(facts, n, m, "facts")

    solvers = {solver.__name__: solver for solver in cls.solvers}
    given, used = (
        stored and solvers[stored["name"]](**stored["settings"])
        for stored in (header["solver"], header["solver_used"])
    )
    options = {name: flag(name, header.get("options", {}).get(name, False)) for name in cls.options}
    rules = [KINDS[kind](*map(_from_json, labels)) for kind, *labels in header.get("rules", ())]
    model = cls(rank, given, dtype=dtype.name, random_state=header["random_state"])
    model.set_params(rules=rules or (), **options)
    model.rules_, model.options_ = rules, options
    model.factors_, model.entities_, model.relations_ = cls.layout(*factors), entities, relations
    model.solver_, model.stop_reason_ = (
        used.resolve(Profile(cls.powers)),
        header["stop_reason"],
    )
    model.relative_error_ = header["relative_error"]
    model.history_ = history_frame(header["history"])
    model.fact_count_ = whole_number("fact_count", header["fact_count"], least=0)
    model.facts_, model.reflexive_ = facts, reflexive
    model.mean_value_ = float(header.get("mean_value", 1))
    model.value_scale_ = non_negative("value_scale", header.get("value_scale", 1)) or 1.0
    model.symmetric_ = np.zeros(m, bool)
    model.symmetric_[[whole_number("symmetric", x, 0) for x in header.get("symmetric", ())]] = True
    if "entity_info" in header:
        model.entity_info_ = _entity_info(header["entity_info"], n)
    if "calibration" in header:
        model.calibration_ = _calibration(header["calibration"], archive, m)
    if "attributes" in header:
        names = vocabulary([*map(_from_json, header["attributes"])], "attributes")
        factor = _read_array(archive, "attributes")
        _require_factor(factor, "attributes", (len(names), rank), dtype)
        model.attributes_ = pd.DataFrame(factor, names.rename("attribute"))
    return model


def _entity_info(stored: dict[str, list[str | None]], n: int) -> EntityInfo:
    if not stored:
        raise ValueError("entity_info is empty")
    for field, texts in stored.items():
        if field not in FIELDS or len(texts) != n or {*map(type, texts)} - {str, type(None)}:
            raise ValueError(f"entity_info's {field} does not hold a text per entity")
    return EntityInfo({field: np.fromiter(texts, object) for field, texts in stored.items()})


def _calibration(stored: dict[str, Any], archive: zipfile.ZipFile, m: int) -> Calibration:
    odds = Odds(*(_read_array(archive, f"calibration_{each.name}") for each in fields(Odds)))
    keys, double = odds.answers, np.dtype(np.float64)
    if keys.dtype != np.int64 or keys.ndim != 1 or (np.diff(keys) <= 0).any():
        raise ValueError("calibration_answers does not hold sorted keys")
    _require_factor(odds.weights, "calibration_weights", (2, m, len(FEATURES)), double)
    _require_factor(odds.offsets, "calibration_offsets", keys.shape, double)
    counts = (whole_number(name, stored[name], least=0) for name in _ASSUMED[1:])
    return Calibration(odds, share("true_share", stored["true_share"]), *counts)


def _require_factor(factor: np.ndarray, name: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    if factor.shape != shape:
        raise ValueError(f"{name} has shape {factor.shape}, not {shape}")
    if factor.dtype != dtype or dtype not in ("f4", "f8") or not np.isfinite(factor).all():
        raise ValueError(f"{name} does not hold finite floats of the model's precision")


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    info = archive.getinfo(f"{name}.npy")
    with archive.open(info) as member:
        # The header alone would decide how much memory is taken, so it is checked first.
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        if member.tell() + math.prod(shape) * dtype.itemsize != info.file_size:
            raise ValueError(f"{name} is not as long as its shape says")
        member.seek(0)
        return np.ascontiguousarray(np.lib.format.read_array(member, allow_pickle=False))


def _solver_to_json(solver: Any) -> dict[str, Any]:
    """Without a given start, which is an input to the fit and as large as the model."""
    settings = {f.name: getattr(solver, f.name) for f in fields(solver)}
    if solver.start_method is None:
        del settings["init"]
    return {"name": type(solver).__name__, "settings": settings}


def _to_json(label: Hashable) -> Any:
    if isinstance(label, np.generic) and label.dtype.kind in "biuf":
        label = label.item()
    elif isinstance(label, np.datetime64):
        label = pd.Timestamp(label)
    if label is None or isinstance(label, str | int | float):
        return label
    for tag, (kind, encode, _) in _LABEL_TYPES.items():
        if isinstance(label, kind):
            return {tag: encode(label)}
    raise TypeError(
        f"Cannot save the label {label!r}, a {type(label).__name__}. "
        "Use text, numbers, bytes, dates or tuples of these."
    )


def _from_json(stored: Any) -> Hashable:
    if not isinstance(stored, dict):
        return stored
    ((tag, content),) = stored.items()
    return _LABEL_TYPES[tag][2](content)
