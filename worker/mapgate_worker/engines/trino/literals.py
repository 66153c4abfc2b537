"""Constants as SQL. Trino's protocol has no bound values: its own client writes them into the text too.

In a Trino string only the quote is special. Every other literal here is a string with a type before it.
"""

import base64
import math
from collections.abc import Sequence
from typing import Any

import msgspec

from mapgate_worker.model import Kind, Row, Type

SQL_TYPES = {
    Kind.BOOLEAN: "boolean",
    Kind.INTEGER: "bigint",
    Kind.FLOAT: "double",
    Kind.DATE: "date",
    Kind.TIMESTAMP: "timestamp(9)",
    Kind.TIMESTAMPTZ: "timestamp(9) with time zone",
    Kind.BYTES: "varbinary",
    Kind.GEOMETRY: "varbinary",
}
_MOST_DIGITS = 38


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def number(value: float) -> str:
    """A plain 0.1 would be a decimal."""
    return f"DOUBLE '{_spelled(float(value), Kind.FLOAT)}'"


def literal(value: Any, of: Type) -> str:
    sql_type = _sql_type(of, [value])
    if value is None:
        return f"CAST(NULL AS {sql_type})"
    written = text(_spelled(value, of.kind))
    return written if sql_type == "varchar" else _parsed(written, sql_type)


def rows(types: Sequence[Type], values: Sequence[Row]) -> str:
    """A SELECT of the rows. They travel as one JSON string, since Trino takes long to plan a long VALUES."""
    spelled = [
        [None if value is None else _spelled(value, of.kind) for value, of in zip(row, types, strict=True)]
        for row in values
    ]
    columns = [
        f"{_parsed(f'cells[{n + 1}]', _sql_type(of, [row[n] for row in values]))} AS c{n}" for n, of in enumerate(types)
    ]
    table = f"CAST(json_parse({text(msgspec.json.encode(spelled).decode())}) AS array(array(varchar)))"
    return f"SELECT {', '.join(columns) or '1 AS c'} FROM UNNEST({table}) kept (cells)"


def _parsed(sql: str, sql_type: str) -> str:
    return f"from_base64({sql})" if sql_type == "varbinary" else f"CAST({sql} AS {sql_type})"


def _sql_type(of: Type, values: Sequence[Any]) -> str:
    if of.kind is Kind.DECIMAL:
        halves = [value.lstrip("-0").partition(".") for value in values if value is not None]
        whole, scale = (max((len(half[side]) for half in halves), default=0) for side in (0, 2))
        return f"decimal({max(1, whole + scale)}, {scale})" if whole + scale <= _MOST_DIGITS else "double"
    return "real" if of.native == "real" else SQL_TYPES.get(of.kind, "varchar")


def _spelled(value: Any, kind: Kind) -> str:
    match kind:
        case Kind.BYTES | Kind.GEOMETRY:
            return base64.b64encode(value).decode()
        case Kind.FLOAT if not math.isfinite(value):
            return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        case Kind.TIMESTAMP | Kind.TIMESTAMPTZ:
            return str(value).replace("T", " ")
    return str(value)
