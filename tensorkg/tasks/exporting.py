"""Embeddings as files for other tools."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from tensorkg.checks import flag, one_of, require_finite_model
from tensorkg.files import FilePath, replacing
from tensorkg.formats.names import WRITTEN, suffixes
from tensorkg.formats.writing import TABLE_WRITERS, output, write
from tensorkg.graph.coords import RELATION
from tensorkg.graph.entity_info import EntityInfo, display_names
from tensorkg.models.base import Model
from tensorkg.scoring.families import vectors_of
from tensorkg.tasks.arguments import require_model

FORMATS = (*TABLE_WRITERS, "word2vec", "word2vec-binary", "projector")
_BY_SUFFIX = {WRITTEN[format]: format for format in TABLE_WRITERS} | {
    ".txt": "word2vec", ".vec": "word2vec", ".bin": "word2vec-binary", "": "projector",
}  # fmt: skip
_PROJECTOR_FILES = ("vectors.tsv", "metadata.tsv", "projector_config.pbtxt")
_PROJECTOR_CONFIG = """embeddings {
  tensor_name: "tensorkg"
  tensor_path: "vectors.tsv"
  metadata_path: "metadata.tsv"
}"""


def export(
    model: Model, path: FilePath, format: str | None = None, *, relations: bool = False
) -> None:
    """Write the entities' vectors, whole or not at all.

    Args:
        format: One of `tk.write`'s for tables, "word2vec" or "word2vec-binary" for gensim, or
            "projector" for TensorBoard, which is a folder. By default the extension decides: a
            table's, .txt or .vec, .bin, or none.
        relations: Write the relations' vectors instead.
    """
    format = chosen_format(path, format)
    kind, vectors, labels, info = _embeddings(require_model("export", model), relations)
    require_finite_model(vectors)
    columns: dict[str, Any] = {kind: [*map(str, labels)], **(info.fields if info else {})}
    if format == "projector":
        names = display_names(labels, info, range(len(labels)))
        return _write_projector(
            path, vectors, {"name": names, **{k: x for k, x in columns.items() if k != "name"}}
        )
    if format in TABLE_WRITERS:
        texts = pd.DataFrame({name: pd.Series(x, dtype=object) for name, x in columns.items()})
        return write(pd.concat([texts, pd.DataFrame(vectors, copy=False)], axis=1), path, format)
    words = _words(labels)
    with output(path) as file:
        _write_lines(file, [f"{len(words)} {vectors.shape[1]}"])
        if format == "word2vec":
            _write_lines(file, map(" ".join, zip(words, _numbers(vectors, " "))))
        else:
            rows = zip(words, vectors.astype("<f4"))
            file.writelines(f"{word} ".encode() + row.tobytes() + b"\n" for word, row in rows)


def chosen_format(path: FilePath, format: str | None) -> str:
    if format is None and (format := _BY_SUFFIX.get(suffixes(str(path))[0])) is None:
        raise ValueError(
            f"Cannot tell the format of {path}. End it in {', '.join(filter(None, _BY_SUFFIX))}, "
            "or give format=."
        )
    return one_of("format", format, FORMATS)


def written_files(path: FilePath, format: str) -> list[Path]:
    path = Path(path).expanduser()
    return [path / name for name in _PROJECTOR_FILES] if format == "projector" else [path]


def _embeddings(
    model: Model, relations: bool
) -> tuple[str, np.ndarray, pd.Index, EntityInfo | None]:
    if not flag("relations", relations):
        return "entity", model.entity_embeddings().to_numpy(), model.entities_, model.entity_info_
    with model.scoring() as family:
        vectors = vectors_of(family, RELATION)
    return "relation", vectors, model.relations_, None


def _words(labels: pd.Index) -> pd.Index:
    """The format ends a word at the first space."""
    words = pd.Index([re.sub(r"\s|\A\Z", "_", str(label)) for label in labels], object)
    if not words.is_unique:
        first, second, *_ = labels[words == words[words.duplicated()][0]].tolist()
        raise ValueError(
            f"{first!r} and {second!r} would be the same word, since word2vec's words are text "
            'without spaces. Use format="tsv".'
        )
    return words


def _write_projector(
    folder: FilePath, vectors: np.ndarray, columns: dict[str, Iterable[str | None]]
) -> None:
    # The projector knows no quotes, and skips a blank line.
    rows = [columns, *zip(*columns.values())]
    lines = ("\t".join(" ".join((x or "").split()) or "-" for x in row) for row in rows)
    Path(folder).expanduser().mkdir(exist_ok=True)
    with ExitStack() as drafts:
        contents = _numbers(vectors, "\t"), lines, [_PROJECTOR_CONFIG]
        for path, content in zip(written_files(folder, "projector"), contents):
            _write_lines(drafts.enter_context(replacing(path)), content)


def _numbers(vectors: np.ndarray, sep: str) -> Iterator[str]:
    """Each row, with digits enough to read back the same. One format for a row is the fastest."""
    template = sep.join(["%.9g" if vectors.dtype == np.float32 else "%r"] * vectors.shape[1])
    return (template % tuple(row.tolist()) for row in vectors)


def _write_lines(file: BinaryIO, lines: Iterable[str]) -> None:
    file.writelines(f"{line}\n".encode() for line in lines)
