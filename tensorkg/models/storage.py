"""A model as a header and arrays, and back. docs/model-file.md has the format."""

from collections.abc import Callable
from dataclasses import fields
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tensorkg import archives
from tensorkg.checks import flag, non_negative, require_finite_model, share, whole_number
from tensorkg.files import FilePath
from tensorkg.graph.coords import require_positions
from tensorkg.graph.entity_info import FIELDS, EntityInfo
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.label_json import label_from_json, label_to_json, labels_to_json
from tensorkg.graph.labels import vocabulary
from tensorkg.graph.rules import KINDS
from tensorkg.models.training import history_frame
from tensorkg.scoring.calibration import Calibration, Odds
from tensorkg.scoring.evidence import FEATURES
from tensorkg.solvers.profile import Profile

if TYPE_CHECKING:
    from tensorkg.models.base import Model

_ASSUMED = ("true_share", "positives", "negatives")


def require_savable(graph: KnowledgeGraph) -> None:
    """Raise before a long fit what saving its labels would."""
    for labels in (graph.entities, graph.relations):
        labels_to_json(labels)


def contents(model: "Model", facts: bool) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays."""
    factors = model.checked_factors()
    arrays = {
        name: f.astype(factors[0].dtype, copy=False)
        for name, f in zip(model.as_fitted().layout._fields, factors)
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
        "model": type(model).__name__,
        "random_state": int(seed) if isinstance(seed, Integral) else None,
        "options": model.options_,
        "rules": [[rule.kind, *map(label_to_json, rule.relations)] for rule in model.rules_],
        "solver": model.solver and solver_to_json(model.solver),
        "solver_used": solver_to_json(model.solver_),
        "stop_reason": model.stop_reason_,
        "relative_error": model.relative_error_,
        "mean_value": model.mean_value_,
        "value_scale": model.value_scale_,
        "symmetric": np.flatnonzero(model.symmetric_),
        "history": model.history_.replace({np.nan: None}).to_dict("list"),
        "fact_count": model.fact_count_,
        "has_facts": "facts" in arrays,
        "entities": labels_to_json(model.entities_),
        "relations": labels_to_json(model.relations_),
    }
    if attributes is not None:
        header["attributes"] = labels_to_json(attributes.index)
    if model.entity_info_:
        header["entity_info"] = model.entity_info_.fields
    if model.calibration_:
        header["calibration"] = {name: getattr(model.calibration_, name) for name in _ASSUMED}
    return header, {name: np.ascontiguousarray(array) for name, array in arrays.items()}


def load(
    path: FilePath, named: Callable[[str], type["Model"]], mmap: bool | None, verify: bool
) -> "Model":
    with archives.opened(path, mmap, verify) as archive:
        header = archive.header
        if "model" in header or "checkpoint" not in header:
            return _restore(named(header["model"]), header, archive)
    raise ValueError(f"{path} is a checkpoint from before the first sweep. Resume its fit.")


def _restore(cls: type["Model"], header: dict[str, Any], archive: archives.Archive) -> "Model":
    entities, relations = (_labels(header[name], name) for name in ("entities", "relations"))
    n, m = len(entities), len(relations)
    model = cls(random_state=header["random_state"]).set_options(header.get("options", {}))
    model.options_ = model.checked_options()
    factors = [archive.array(name) for name in model.layout._fields]
    rank, dtype = whole_number("rank", factors[0].shape[-1]), factors[0].dtype
    for factor, (name, shape) in zip(factors, model.factor_shapes(n, m, rank).items()):
        _require_factor(factor, name, shape, dtype)
    reflexive = archive.array("reflexive")
    if reflexive.shape != (m,) or reflexive.dtype != bool:
        raise ValueError("reflexive does not hold a flag per relation")
    facts = archive.array("facts") if flag("has_facts", header["has_facts"]) else None
    if facts is not None:
        require_positions(facts := np.ascontiguousarray(facts), n, m, "facts")

    solvers = {solver.__name__: solver for solver in cls.solvers}
    given, used = (
        stored and solvers[stored["name"]](**stored["settings"])
        for stored in (header["solver"], header["solver_used"])
    )
    rules = [
        KINDS[kind](*map(label_from_json, labels)) for kind, *labels in header.get("rules", ())
    ]
    model.set_params(rank=rank, solver=given, dtype=dtype.name, rules=rules or ())
    model.rules_ = rules
    model.factors_, model.entities_, model.relations_ = model.layout(*factors), entities, relations
    model.solver_, model.stop_reason_ = (
        used.resolve(Profile(cls.powers)),
        header["stop_reason"],
    )
    error = header["relative_error"]
    model.relative_error_ = None if error is None else non_negative("relative_error", error)
    model.history_ = history_frame(header["history"])
    if not {"objective", "seconds"} <= {*model.history_}:
        raise ValueError("its history lacks a column")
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
        names = _labels(header["attributes"], "attributes")
        factor = archive.array("attributes")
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


def _calibration(stored: dict[str, Any], archive: archives.Archive, m: int) -> Calibration:
    odds = Odds(*(archive.array(f"calibration_{each.name}") for each in fields(Odds)))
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
    if factor.dtype != dtype or dtype not in ("f4", "f8") or not factor.flags.c_contiguous:
        raise ValueError(f"{name} does not hold rows of floats of the model's precision")


def _labels(stored: list[Any], name: str) -> pd.Index:
    if not isinstance(stored, list):
        raise ValueError(f"{name} is not a list")
    plain = {*map(type, stored)} <= {str, int}
    return vocabulary(stored if plain else [*map(label_from_json, stored)], name)


def solver_to_json(solver: Any) -> dict[str, Any]:
    """Without a given start, which is an input to the fit and as large as the model."""
    settings = {f.name: getattr(solver, f.name) for f in fields(solver)}
    if solver.start_method is None:
        del settings["init"]
    return {"name": type(solver).__name__, "settings": settings}
