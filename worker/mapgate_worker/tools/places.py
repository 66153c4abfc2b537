"""Finding features by name in the user's own layers, forgiving case, accents and typos."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA

from mapgate_protocol.arguments import Filter
from mapgate_protocol.errors import ToolError
from mapgate_worker import geodesy
from mapgate_worker.catalog.names import words
from mapgate_worker.model import INTEGER, TEXT, Kind
from mapgate_worker.plan.expressions import Expr, Field, Op, Value, apply, negate
from mapgate_worker.plan.folding import fold, folded_like, like_literal
from mapgate_worker.plan.relations import Group, Order, Slice, where
from mapgate_worker.table import Table
from mapgate_worker.tools.candidates import Feature, features_of
from mapgate_worker.tools.context import Context
from mapgate_worker.tools.facts import is_small
from mapgate_worker.tools.locating import framed, is_kept_and_sound, located
from mapgate_worker.tools.opening import open_table
from mapgate_worker.tools.reading import run, within_budget

MAX_LAYERS = 60
EXACT = 1.0
CERTAIN = 0.8
"""A score from here up is the same name, give or take a typo. Below it, the name only resembles or contains it."""

_LEAST_SCORE = 0.6
_SCANNED_ROWS = 1_500_000
_MAX_NAMES = 100_000
_MAX_NAME_CHARS = 200
_MAX_COLUMNS = 4
_WORD = re.compile(r"[^\s\-_.,;:/()'’\"]+")
_NAME_WORDS = frozenset(
    {"name", "names", "title", "label", "toponym", "placename", "fullname", "namelsad", "nimi", "namn", "navn", "naam"}
    | {"nom", "nome", "nombre", "nazwa", "nazev", "naziv", "nev", "ad", "adi", "isim", "bezeichnung", "libelle"}
)


class Hit(NamedTuple):
    """A stored name that resembles the one sought."""

    score: float
    table: Table
    column: Field
    name: str
    keys: Sequence[int]
    """The least and greatest key of its rows, if the key is a number. They spare a second scan."""


def search(context: Context, name: str, layer: str | None, argument: str, filters: Sequence[Filter] = ()) -> list[Hit]:
    """Best first. `argument` is the one by which the caller can name a layer."""
    if "\0" in name or not _plain(name) or len(name) > _MAX_NAME_CHARS:
        raise ToolError("invalid_request", f"Give a name of letters or digits, at most {_MAX_NAME_CHARS} characters.")
    if layer is None:
        tables = sorted(_named_layers(context, argument), key=_is_huge)
    else:
        tables = [open_table(context, layer, filters, argument)]
    hits: list[Hit] = []
    for conditions in (_holding, _resembling):  # typos are looked for only if nothing has that very name
        for table in list(tables):
            look = partial(_hits, table=table, name=name, conditions=conditions)
            if _is_huge(table) and _has_exact(hits):
                context.call.note(f"{table.name} is too large to search with the others. Name it as {argument}.")
            elif (found := look(context) if layer else within_budget(context, look)) is None:
                context.call.note(f"{table.name} is too slow to search with the others. Name it as {argument}.")
                tables.remove(table)
            else:
                hits += found
        if _has_exact(hits):
            break
    return sorted({(hit.column, hit.name): hit for hit in hits}.values(), key=lambda hit: -hit.score)


def _has_exact(hits: list[Hit]) -> bool:
    return any(hit.score == EXACT for hit in hits)


def features_named(hits: list[Hit]) -> list[Table]:
    """For each layer, its features that have one of these names."""
    tests: dict[Table, list[Expr]] = {}
    for hit in hits:
        ends = zip((Op.GE, Op.LE), hit.keys, strict=False)
        between = (apply(op, hit.table.key[0], Value(key, INTEGER)) for op, key in ends)
        tests.setdefault(hit.table, []).append(apply(Op.AND, apply(Op.EQ, hit.column, Value(hit.name, TEXT)), *between))
    return [table.where(apply(Op.OR, *any_of)) for table, any_of in tests.items()]


def best_features(context: Context, hits: list[Hit], limit: int) -> list[tuple[Feature, float]]:
    """Up to `limit` features with their scores. One that has several matching names is listed once."""
    by_column: dict[Field, list[Hit]] = {}
    for hit in hits[: _MAX_COLUMNS * limit]:
        by_column.setdefault(hit.column, []).append(hit)
    scored = [pair for alike in by_column.values() for pair in _ranked_features(context, alike[:limit], limit)]
    found: dict[object, tuple[Feature, float]] = {}
    for feature, score in sorted(scored, key=lambda pair: -pair[1]):
        found.setdefault((feature.table.name, feature.row[:-1]), (feature, score))
    return list(found.values())[:limit]


def _ranked_features(context: Context, hits: list[Hit], limit: int) -> list[tuple[Feature, float]]:
    """For hits in one column, with one query."""
    (table,), column = features_named(hits), hits[0].column
    rank: Expr = Value(len(hits), INTEGER)
    for place, hit in reversed(list(enumerate(hits[:-1]))):
        rank = apply(Op.IF, apply(Op.EQ, column, Value(hit.name, TEXT)), Value(place, INTEGER), rank, to=INTEGER)
    table = table.but(order=(Order(rank),)) if len(hits) > 1 else table
    scores = {hit.name: hit.score for hit in hits}
    table = framed(context, table)
    features = features_of(context, table, limit, column.name)
    if geodesy.is_lonlat(table.frame) and not all(is_kept_and_sound(feature.table) for feature in features):
        features = features_of(context, located(context, table), limit, column.name)
    # A collation may take another spelling as equal.
    return [(feature, scores.get(feature.value_of(column), hits[-1].score)) for feature in features]


def no_such_place(name: str, layer: str | None) -> ToolError:
    return ToolError(
        "not_found",
        f"Nothing in {layer or 'the layers'} is named like {name!r}. mapgate searches only the user's own data: ask "
        "for another name or for coordinates, or filter a layer's own columns.",
    )


def _named_layers(context: Context, argument: str) -> list[Table]:
    names = [
        context.catalog.name_of(source, layer)
        for source, layers in context.catalog.listed(context.call)
        for layer in layers
        if source.geometry_of(layer)
        and any(c.type.kind is Kind.TEXT and not c.redacted and _is_name(c.name) for c in layer.columns)
    ]
    if len(names) > MAX_LAYERS:
        raise ToolError(
            "needs_clarification",
            f"{len(names)} layers have names, and a search covers at most {MAX_LAYERS}. Say which to search with "
            f"{argument}; search_schema helps to choose.",
            ask_for=argument,
        )
    return [open_table(context, name) for name in names]


def _is_huge(table: Table) -> bool:
    """No index finds a name, so such a layer is scanned only if no other has that very name."""
    return (table.size or 0) > _SCANNED_ROWS


def _is_name(column: str) -> bool:
    return not _NAME_WORDS.isdisjoint(words(column))


def _text_columns(table: Table) -> list[Field]:
    return [f for f in table.columns if f.type.kind is Kind.TEXT and f not in table.redacted][: 2 * _MAX_COLUMNS]


def _name_columns(table: Table) -> list[Field]:
    """A feature's own names. Beside a plain `name`, a `district_name` names something else."""
    names = [f for f in table.columns if f.type.kind is Kind.TEXT and f not in table.redacted and _is_name(f.name)]
    own = [f for f in names if words(f.name)[0] in (*_NAME_WORDS, "alt", "short", "official", "ascii")]
    return (own or names)[:_MAX_COLUMNS]


def _hits(context: Context, table: Table, name: str, conditions: Callable[[Table, Field, str], Expr]) -> list[Hit]:
    hits, spelt = [], _plain(name)
    for column in _name_columns(table) or _text_columns(table):
        stored = _stored_names(context, table, column, conditions(table, column, spelt))
        if len(stored) >= _MAX_NAMES - 1000:  # so many hold it that the name itself may have been cut off
            stored |= _stored_names(context, table, column, folded_like(column, _pattern(spelt)))
        hits += [Hit(score, table, column, text, stored[text]) for text, score in _scored(name, list(stored))]
    return hits


def _stored_names(context: Context, table: Table, column: Field, condition: Expr) -> dict[str, Sequence[int]]:
    """Each with its `Hit.keys`."""
    numbered = table.key and table.key[0].type.kind is Kind.INTEGER
    ends = {Field("", INTEGER): apply(op, table.key[0], to=INTEGER) for op in (Op.MIN, Op.MAX) if numbered}
    names = Slice(Group(where(table.relation, condition), (column,), dict(ends)), limit=_MAX_NAMES)
    return {row[0]: row[1:] for row in run(context, table, names, _MAX_NAME_CHARS) if len(row[0]) <= _MAX_NAME_CHARS}


def _pattern(spelt: str) -> str:
    return like_literal(spelt).replace(" ", "%")


def _holding(_table: Table, column: Field, *parts: str) -> Expr:
    return folded_like(column, *(f"%{_pattern(part)}%" for part in parts))


def _resembling(table: Table, column: Field, spelt: str) -> Expr:
    if is_small(table):
        return negate(apply(Op.IS_NULL, column))
    # One typo, even two swapped letters, leaves the start or the end of a name as it is.
    half = len(spelt) // 2
    return _holding(table, column, spelt[: max(2, half - 1)], spelt[-max(2, half) :])


def _scored(name: str, stored: list[str]) -> list[tuple[str, float]]:
    wanted, plain = _plain(name), list(map(_plain, stored))
    similar = process.extract(wanted, plain, scorer=OSA.normalized_similarity, score_cutoff=_LEAST_SCORE, limit=None)
    # A wrong digit is another place, not a typo.
    digits = re.findall(r"\d+", wanted)
    scores = {
        place: score if re.findall(r"\d+", text) == digits else min(score, CERTAIN - 0.01)
        for text, score, place in similar
    }
    for place, text in enumerate(plain):
        if f" {wanted}" in f" {text}" and text != wanted:
            part = _LEAST_SCORE + (CERTAIN - 0.01 - _LEAST_SCORE) * len(wanted) / len(text)
            scores[place] = max(scores.get(place, 0.0), part)
    return [(stored[place], score) for place, score in sorted(scores.items(), key=lambda item: stored[item[0]])]


def _plain(name: str) -> str:
    return " ".join(_WORD.findall(fold(name)))
