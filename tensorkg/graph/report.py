"""What `tk.read` understood of its files, and what it merged or left out."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple


class SkippedRow(NamedTuple):
    """`place` is such as "line 7", and `problem` finishes a sentence about the row."""

    place: str
    text: str
    problem: str

    def __str__(self) -> str:
        return f"{self.place} ({self.text!r:.80}) {self.problem}"


@dataclass
class FileReport:
    """`understood` has the choices that reading took, and `left_out` counts or names things."""

    name: str
    format: str
    understood: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, int | list[str]] = field(default_factory=dict)
    skipped: list[SkippedRow] = field(default_factory=list)

    def leave_out(self, kind: str, which: int | list[str]) -> None:
        if which:
            self.left_out[kind] = which + self.left_out.get(kind, type(which)())  # type: ignore[operator]

    def omissions(self) -> str:
        return "; ".join(
            f"{kind}: {which:,}" if isinstance(which, int) else f"{kind}: {_shown(which)}"
            for kind, which in self.left_out.items()
        )

    def __str__(self) -> str:
        lines = {"format": self.format} | {k: _shown(x) for k, x in self.understood.items()}
        lines |= {"left out": self.omissions()} if self.left_out else {}
        lines |= {"bad rows": f"{len(self.skipped):,} skipped"} if self.skipped else {}
        return "\n".join([self.name, *(f"  {name:<13}{text}" for name, text in lines.items())])


@dataclass(frozen=True)
class Report:
    """Of the `rows` that the files state, `merged` repeat a triple. Symmetry added `mirrored`."""

    files: list[FileReport]
    rows: int
    merged: int
    mirrored: int

    def to_dict(self) -> dict[str, Any]:
        files = [asdict(x) | {"skipped": [row._asdict() for row in x.skipped]} for x in self.files]
        return vars(self) | {"files": files}

    def __repr__(self) -> str:
        total = f"Rows read: {self.rows:,}. Repeats merged: {self.merged:,}."
        total += f" Mirrored triples added: {self.mirrored:,}." * bool(self.mirrored)
        return "\n".join([*map(str, self.files), total])


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(repr, value))
    return "none" if value is None else str(value)
