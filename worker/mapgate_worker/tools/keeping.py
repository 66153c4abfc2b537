"""Rows that the worker holds, because a query may not repeat or the next step is not the engine's."""

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import chain, count
from operator import add, itemgetter
from typing import Any

import shapely

from mapgate_protocol.errors import ToolError
from mapgate_worker import geodesy
from mapgate_worker.catalog import Source
from mapgate_worker.model import INTEGER, LONG_KINDS, TEMPORAL, Kind, Row, Type, lonlat_geometry
from mapgate_worker.plan.expressions import Field
from mapgate_worker.plan.relations import Fields, Order, Rows, leaves
from mapgate_worker.table import Table
from mapgate_worker.tools.context import Context
from mapgate_worker.tools.reading import ROW_NUMBER, fetch, is_kept, shapes_in
from mapgate_worker.tools.values import longest

KEPT_ROWS = 250_000
KEPT_BYTES = 256 * 2**20
KEPT_VALUE_CHARS = 1_000_000

_ISO_DATE = re.compile(r"\d{4}-[-+:.\dTZ]+")
_PORTABLE_DIGITS = 38


def keep(context: Context, table: Table, limit: int | None = None) -> Table:
    """The same table, with its rows, or its first few, read once and held."""
    if is_kept(table) and limit is None:
        return table
    fields = table.essential
    rows = fetch(context, table, fields, limit or KEPT_ROWS + 1, max_chars=KEPT_VALUE_CHARS)
    for place, field in enumerate(fields):
        if field.type.kind in LONG_KINDS and longest(map(itemgetter(place), rows)) > KEPT_VALUE_CHARS:
            raise ToolError(
                "too_large",
                f"This step holds the rows of {table.name} in memory, and a value of {field.name} is longer than "
                f"{KEPT_VALUE_CHARS:,} characters. Leave that column out with run_sql, and use that result.",
            )
    return holding(table, fields, rows)


def holding(table: Table, fields: Fields, rows: Sequence[Row]) -> Table:
    """The table with these as its rows, in this order."""
    if len(rows) > KEPT_ROWS or size_of(rows) > KEPT_BYTES:
        raise too_many_rows(table)
    number = Field(ROW_NUMBER, INTEGER)
    return table.but(
        relation=Rows((*fields, number), list(map(add, rows, zip(count())))),
        key=table.key or (number,),
        order=(Order(number),),
        size=len(rows),
        repeatable=True,
        indexed=None,
    )


def too_many_rows(table: Table) -> ToolError:
    return ToolError(
        "too_large",
        f"This step holds the rows of {table.name} in memory, and the limit is {KEPT_ROWS:,} rows or "
        f"{KEPT_BYTES >> 20} MB. Narrow it with filters or a smaller area.",
    )


def held(table: Table) -> Rows:
    assert isinstance(table.relation, Rows), "only for a table that was kept"
    return table.relation


def move(context: Context, table: Table, source: Source) -> Table:
    """The table as kept rows that another source can read. Types and SRIDs are each engine's own, so they go plain."""
    if table.source is source:
        return table
    table = keep(context, table)
    kept = held(table)
    columns = [[row[place] for row in kept.rows] for place in range(len(kept.fields))]
    new, same_engine = {}, table.source.engine.name == source.engine.name
    for place, field in enumerate(kept.fields):
        new[field] = Field(field.name, replace(field.type, native=""))
        if field.type.kind is Kind.GEOMETRY and field.type.frame:
            new[field] = Field(field.name, lonlat_geometry(field.type.family))
            columns[place] = shapely.to_wkb(geodesy.to_lonlat(shapes_in(kept.rows, place), field.type.frame)).tolist()
        elif not (same_engine or _is_portable(field.type.kind, columns[place])):
            new[field] = Field(field.name, Type(Kind.OTHER))
            table = table.noting(
                f"{field.name} has values that not every engine can hold, such as infinity, so it went to source "
                f"{source.name} as text."
            )
    rows = Rows(tuple(new.values()), list(zip(*columns, strict=True)))
    table = table.in_fields(new).but(home_zone=table.time_zone, spellings=())
    return table.but(source=source, relation=rows, order=(Order(rows.fields[-1]),))


def _is_portable(kind: Kind, values: list[Any]) -> bool:
    if kind in TEMPORAL:
        return all(map(_ISO_DATE.fullmatch, filter(None, values)))
    if kind is Kind.DECIMAL:
        numbers = [Decimal(value) for value in values if value is not None]
        if not all(number.is_finite() for number in numbers):
            return False
        whole = max((number.adjusted() + 1 for number in numbers), default=0)
        fraction = max((-int(number.as_tuple().exponent) for number in numbers), default=0)
        return max(whole, 0) + max(fraction, 0) <= _PORTABLE_DIGITS
    return True


def size_of(rows: Sequence[Row]) -> int:
    """Roughly the memory that rows take, from an even sample."""
    sample = rows[:: len(rows) // 16 + 1]
    size = sum(map(sys.getsizeof, chain.from_iterable(sample)))
    return (size // len(sample) + 64) * len(rows) if rows else 0


def size_held(table: Table) -> int:
    """Roughly the memory that storing the table takes."""
    parts = {id(leaf.rows): leaf.rows for leaf in leaves(table.relation) if isinstance(leaf, Rows)}
    return 4096 + 256 * len(table.columns) + sum(map(size_of, parts.values()))
