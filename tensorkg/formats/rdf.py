"""RDF, through Oxigraph's parsers. An IRI's label is the IRI, without its angle brackets."""

import hashlib
import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

import numpy as np

from tensorkg.extras import optional
from tensorkg.formats.columns import Columns, write_lines
from tensorkg.formats.lines import lines_of
from tensorkg.formats.source import Source
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.labels import label_array, label_index
from tensorkg.graph.statements import Statements

_SYNTAXES = {
    "ntriples": "N_TRIPLES", "nquads": "N_QUADS", "turtle": "TURTLE", "trig": "TRIG", "n3": "N3",
    "rdfxml": "RDF_XML", "jsonld": "JSON_LD",
}  # fmt: skip
_BASE = "tensorkg:/"
"""What makes an IRI of any other label, and of a relative IRI. No label shows it."""

_BYTES_PER_LINE, _TIMES_ITS_SIZE = 120, 4
_MADE_UP = re.compile("[0-9a-f]{20,32}")  # the parser's random name for a node that has none
_XSD = "http://www.w3.org/2001/XMLSchema#"
_NUMERIC = re.compile(rf"{_XSD}(decimal|double|float|\w*(integer|int|long|short|byte))", re.I)
_TRUTHS = {"true": 1.0, "1": 1.0, "false": 0.0, "0": 0.0}


def _oxigraph() -> Any:
    return optional("pyoxigraph", "RDF", extra="rdf")


class _Blanks:
    """A blank node belongs to its file alone. So its label is its name, or else its number, and
    then a digest of all that the file says of such nodes."""

    def __init__(self, kind: Any) -> None:
        self._kind, self._digest = kind, hashlib.sha256()
        self._names: dict[Any, str] = {}

    def note(self, terms: Iterable[Any]) -> None:
        self._digest.update(" ".join(map(self._name, terms)).encode())

    def label(self, node: Any) -> str:
        return f"{self._names[node]}.{self._digest.hexdigest()[:12]}"

    def _name(self, term: Any) -> str:
        if type(term) is not self._kind:
            return str(term)
        name = f"_:[{len(self._names) + 1}]" if _MADE_UP.fullmatch(term.value) else str(term)
        return self._names.setdefault(term, name)


def read(source: Source) -> Statements:
    ox, literals = _oxigraph(), source.options.literals
    named, blank, literal = ox.NamedNode, ox.BlankNode, ox.Literal
    terms: dict[Any, int] = {}
    codes, described, counts = array("i"), [], {"literals": 0, "statements about statements": 0}
    number, blanks = terms.setdefault, _Blanks(blank)
    for quad in _quads(source):
        head, link, tail = quad.subject, quad.predicate, quad.object
        if (kind := type(tail)) not in (named, blank, literal):
            counts["statements about statements"] += 1
            continue
        if kind is blank or type(head) is blank:
            blanks.note((head, link, tail))
        if kind is not literal or literals == "entities":
            codes.append(number(head, len(terms)))
            codes.append(number(link, len(terms)))
            codes.append(number(tail, len(terms)))
        elif literals == "attributes":
            described.append((number(head, len(terms)), _label(link), _value(tail)))
        else:
            counts["literals"] += 1
    for what, count in counts.items():
        source.report.leave_out(what, count)
    source.report.understood["literals"] = "left out" if literals == "drop" else f"as {literals}"
    spellings = {named: _label, blank: blanks.label, literal: str}
    labels = label_array(spellings[type(term)](term) for term in terms)
    source.literals += [(labels[code], name, value) for code, name, value in described]
    stated = Statements.of_codes([*np.asarray(codes).reshape(-1, 3).T], labels.take, None)
    entities = [*stated.entities, *(row[0] for row in source.literals)]  # some may have no link
    # This also merges repeats there, and two IRIs that spell one label.
    return stated._replace(entities=label_index(label_array(entities))).relabelled(str)


def _quads(source: Source) -> Iterator[Any]:
    ox, name = _oxigraph(), source.format
    syntax = getattr(ox.RdfFormat, _SYNTAXES[name])
    if name not in ("ntriples", "nquads"):
        data = source.whole(_TIMES_ITS_SIZE).read()
        text = data.decode(source.options.encoding).removeprefix("\ufeff")
        text = re.sub(r"\A<\?xml[^>]*>", "", text)  # its encoding no longer holds
        try:
            yield from ox.parse(text, syntax, base_iri=_BASE)
        except SyntaxError as error:
            raise ValueError(
                f"it is not {syntax.name}: {error.msg}. If it is other RDF, name that with format=."
            ) from None
        return
    with lines_of(source, source.options.skip_rows) as lines:
        for block in lines.blocks(_BYTES_PER_LINE):
            try:
                quads = list(ox.parse(block, syntax))
            except SyntaxError:  # alone, a bad line cannot take the next one along
                quads = []
                for number, line in enumerate(block.split("\n"), lines.number):
                    try:
                        quads += list(ox.parse(line, syntax))
                    except SyntaxError as error:
                        problem = f"is not {syntax.name}: {error.msg.partition(': ')[2]}."
                        source.reject(f"line {number}", line, problem)
            lines.number += block.count("\n")
            yield from quads


def _label(term: Any) -> str:
    iri = term.value
    return unquote(iri[len(_BASE) :], errors="surrogatepass") if iri.startswith(_BASE) else iri


def _value(literal: Any) -> float | str:
    """A number, if its type says so and it is one. Otherwise its text."""
    text, kind = literal.value, literal.datatype.value
    if kind == f"{_XSD}boolean":
        return _TRUTHS.get(text, text)
    try:
        return float(text) if _NUMERIC.fullmatch(kind) and np.isfinite(float(text)) else text
    except ValueError:
        return text


def write(file: BinaryIO, graph: KnowledgeGraph) -> None:
    node = _oxigraph().NamedNode
    if (graph.values != 1).any():
        raise ValueError(
            "N-Triples has no place for the triples' values. Choose another format, or write "
            "only the columns head, relation and tail of those that hold."
        )

    def iri(label: str, _: bool) -> str:
        if ":" in label and not label.startswith(_BASE):
            with suppress(ValueError):
                return str(node(label))
        return f"<{_BASE}{quote(label, safe='', errors='surrogatepass')}>"

    heads, relations, tails = Columns.of(graph).as_text().rendered(iri)
    write_lines(file, [heads, " ", relations, " ", tails, " ."])
