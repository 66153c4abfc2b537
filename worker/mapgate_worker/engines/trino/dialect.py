"""Trino's SQL. Arrays, maps and types without a kind of their own are text from the moment that they are read."""

import base64
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mapgate_worker.engines.dialect import STANDARD_RULES, Dialect, Rule, Statement, Term
from mapgate_worker.engines.trino import literals, nested
from mapgate_worker.engines.trino.columns import Covered
from mapgate_worker.engines.trino.lambdas import let
from mapgate_worker.engines.trino.pruning import MAX_BOXES
from mapgate_worker.engines.trino.spatial import SPATIAL_RULES, may_meet
from mapgate_worker.model import TEMPORAL, Column, Kind, Layer, Type
from mapgate_worker.plan.expressions import Apply, Op, Value
from mapgate_worker.plan.relations import Query, Rows

_PRUNED_FROM_ROWS = 100_000
_TEXTUAL = (Kind.TEXT, Kind.JSON, Kind.OTHER)
_NUMBER = r"'^\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{{1,3}})?\s*$'"
_PADDING = r"\.0+\b|(\.\d*[1-9])0+\b"
"""The zeros to which Trino pads a time's fraction, after what is to stay of it."""


def _double(term: Term) -> str:
    """A real goes by its text, so that 4.7 stays 4.7."""
    return f"CAST(CAST({term} AS varchar) AS double)" if term.type.native == "real" else f"CAST({term} AS double)"


def _of_doubles(template: str) -> Rule:
    return lambda _statement, _node, args: template.format(*map(_double, args))


def _widened(term: Term, result: Kind) -> str:
    if result is Kind.DECIMAL and term.type.kind is Kind.INTEGER:
        return f"CAST({term} AS decimal(38, 0))"
    return _double(term) if result is Kind.FLOAT else term.sql


def _arithmetic(template: str) -> Rule:
    return lambda _statement, node, args: template.format(*(_widened(arg, node.type.kind) for arg in args))


def _equal_to_any(_statement: Statement, _node: Apply, args: Sequence[Term]) -> str:
    """In Trino NaN equals nothing, not even itself."""
    tested, *others = args
    plain = [term.sql for term in others if not _is_nan(term)]
    tests = [f"{tested} IN ({', '.join(plain)})" if len(plain) > 1 else f"{tested} = {plain[0]}"] if plain else []
    return "(" + " OR ".join(tests + [f"is_nan({tested})"] * (len(plain) < len(others))) + ")"


def _is_nan(term: Term) -> bool:
    return isinstance(term.expr, Value) and isinstance(term.expr.value, float) and math.isnan(term.expr.value)


def _median(_statement: Statement, _node: Apply, args: Sequence[Term]) -> str:
    """Trino's percentiles are approximate, so the values are sorted."""
    values = f"array_sort(array_agg({_double(args[0])}) FILTER (WHERE {args[0]} IS NOT NULL))"
    return let({"all": values}, result="($all[(cardinality($all) + 1) / 2] + $all[cardinality($all) / 2 + 1]) / 2")


def _as_text(_statement: Statement, _node: Apply, args: Sequence[Term]) -> str:
    (term,) = args
    if term.type.kind is Kind.BYTES:
        return nested.as_text(term.sql, "varbinary")
    if term.type.kind is Kind.FLOAT:  # the cast would give 1.5E0
        return f"regexp_replace(json_format(CAST({term} AS json)), '\\.0$|\"')"
    if term.type.kind in (Kind.TIMESTAMP, Kind.TIMESTAMPTZ):  # one text for a time, whatever its precision and zone
        local = f"at_timezone({term}, current_timezone())" if term.type.kind is Kind.TIMESTAMPTZ else term
        return f"regexp_replace(CAST({local} AS varchar), '{_PADDING}', '$1')"
    return term.sql if term.type.kind in _TEXTUAL else f"CAST({term} AS varchar)"


def _start_of(_statement: Statement, node: Apply, args: Sequence[Term]) -> str:
    unit, zone = node.option
    (time,) = args
    if time.type.kind is Kind.DATE and unit == "hour":
        return time.sql
    local = f"at_timezone({time}, {literals.text(zone)})" if time.type.kind is Kind.TIMESTAMPTZ else time.sql
    return f"date_trunc({literals.text(unit)}, {local})"


_RULES: Mapping[Op, Rule] = {
    **STANDARD_RULES,
    **SPATIAL_RULES,
    Op.EQ: _equal_to_any,
    Op.IN: _equal_to_any,
    Op.MATCHES: "regexp_like({0}, '(?s)' || {1})",
    Op.ADD: _arithmetic("({0} + {1})"),
    Op.SUBTRACT: _arithmetic("({0} - {1})"),
    Op.MULTIPLY: _arithmetic("({0} * {1})"),
    Op.DIVIDE: _of_doubles("({0} / nullif({1}, 0e0))"),
    Op.FLOOR: _of_doubles("(floor({0}) + 0e0)"),  # adding zero keeps -0.0 from forming a group of its own
    Op.AS_FLOAT: _of_doubles("{0}"),
    Op.AS_TEXT: _as_text,
    Op.AS_NUMBER: f"IF(regexp_like({{0}}, {_NUMBER}), TRY_CAST(trim({{0}}) AS double))",
    Op.START_OF: _start_of,
    Op.COUNT_DISTINCT: "count(DISTINCT {0})",
    Op.SUM: _arithmetic("sum({0})"),
    Op.AVG: _of_doubles("avg({0})"),
    Op.MEDIAN: _median,
}


def _plain(sql: str, of: Type) -> str:
    """A stored value, in the SQL type that stands for its kind."""
    match of.kind:
        case Kind.JSON:
            return nested.as_json(sql, of.native)
        case Kind.OTHER:
            return f"CAST({sql} AS varchar)"
        case Kind.TEXT if of.native.startswith("char"):
            return f"rtrim(CAST({sql} AS varchar))"
        case Kind.GEOMETRY if of.native == "geometry":
            return f"ST_AsBinary({sql})"
        case Kind.GEOMETRY if of.native == "sphericalgeography":
            return f"ST_AsBinary(to_geometry({sql}))"
    return sql


class TrinoDialect(Dialect):
    rules = _RULES
    counts_with_page = True

    def __init__(self, time_zone: str) -> None:
        self._time_zone = time_zone

    def value(self, statement: Statement, value: Any, of: Type) -> str:
        return literals.literal(value, of)

    def rows(self, statement: Statement, kept: Rows, alias: str) -> str:
        return f"({literals.rows([field.type for field in kept.fields], kept.rows)}) {alias}"

    def table(self, statement: Statement, layer: Layer, alias: str, boxes: Sequence[tuple[Column, Any]]) -> str:
        """Records, under each geometry column's SQL, that of its covering."""
        for column in layer.columns:
            if isinstance(column, Covered):
                statement.tables[self.column(column, alias)] = [self._path(alias, side) for side in column.sides()]
        whole = super().table(statement, layer, alias, boxes)
        small = layer.row_estimate is not None and layer.row_estimate < _PRUNED_FROM_ROWS
        for column, several in () if small else boxes:
            if isinstance(column, Covered) and 1 < len(several) <= MAX_BOXES:
                # Trino prunes by one range for each column, which says nothing of boxes on either side of 180°.
                tests = [may_meet(statement.tables[self.column(column, alias)], [box]) for box in several]
                apart = (" AND NOT ".join([test, *tests[:n]]) for n, test in enumerate(tests))
                return f"({' UNION ALL '.join(f'SELECT * FROM {whole} WHERE {test}' for test in apart)}) {alias}"
        return whole

    def column(self, column: Column, alias: str) -> str:
        return _plain(self._path(alias, column.path or (column.name,)), column.type)

    def query(self, statement: Statement, query: Query, inputs: Mapping[str, str]) -> str:
        text = super().query(statement, query, inputs)
        names = [f"c{n}" for n in range(len(query.fields))]
        plain = [_plain(name, field.type) for name, field in zip(names, query.fields, strict=True)]
        return text if plain == names else f"SELECT {', '.join(plain)} FROM {self.subquery(text, 'q', names)}"

    def output(self, term: Term, max_chars: int | None) -> str:
        kind = term.type.kind
        if kind in TEMPORAL:
            zoned = kind is Kind.TIMESTAMPTZ
            return f"to_iso8601({f'at_timezone({term}, {literals.text(self._time_zone)})' if zoned else term})"
        if max_chars is not None and kind in (*_TEXTUAL, Kind.BYTES):
            return f"substr({term}, 1, {max_chars + 1:d})"
        return term.sql

    def comparable(self, term: Term) -> str:
        return term.sql

    def page(self, limit: int | None, offset: int) -> str:
        return (f" OFFSET {offset:d}" if offset else "") + ("" if limit is None else f" LIMIT {limit:d}")

    def _path(self, alias: str, path: Sequence[str]) -> str:
        return ".".join([alias, *map(self.quote, path)])


def _time(text: str) -> str:
    return re.sub(_PADDING, r"\1", text.replace("Z", "+00:00"))


DECODERS: Mapping[Kind, Callable[[Any], Any]] = {
    Kind.FLOAT: float,
    Kind.DECIMAL: str,
    Kind.TIMESTAMP: _time,
    Kind.TIMESTAMPTZ: _time,
    Kind.BYTES: base64.b64decode,
    Kind.GEOMETRY: base64.b64decode,
}
"""From the protocol's JSON to each kind's Python form, where those differ."""
