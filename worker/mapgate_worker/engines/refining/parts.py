"""Rows from a database, in parts that the worker can hold."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Protocol

from mapgate_worker.call import Call
from mapgate_worker.engines.base import Engine
from mapgate_worker.engines.dialect import Statement
from mapgate_worker.engines.refining.reading import Batches
from mapgate_worker.model import INTEGER, Column, Layer, Row, Type
from mapgate_worker.plan.expressions import Expr, Field
from mapgate_worker.plan.relations import (
    Fields,
    Query,
    Relation,
    Rows,
    only,
)

MAX_HELD_ROWS = 1_000_000
MAX_HELD_BYTES = 256 * 2**20
PART_ROWS, _PART_BYTES = 50_000, 32 * 2**20

PLACE = Field("place", INTEGER)
"""Holds the order in which rows came, which the embedded engine would not keep."""

Parts = Generator[Relation, None, None]
"""Plans on kept rows alone. There is at least one, and their rows, one after the other, are a relation's."""


class Database(Protocol):
    worker: Engine

    def statement(self, plan: Relation, max_chars: int | None) -> Statement | None: ...
    def uses_index(self, call: Call, layer: Layer, column: Column) -> bool: ...
    def supports(self, condition: Expr) -> bool: ...
    def stream(self, call: Call, statement: Statement) -> Batches: ...
    def query_statement(self, call: Call, query: Query) -> Statement: ...
    def in_lonlat(self, call: Call, shapes: Sequence[bytes | None], of: Type) -> list[bytes | None]: ...


def size_of(rows: Sequence[Row]) -> int:
    return sum(len(value) if isinstance(value, str | bytes) else 8 for row in rows for value in row)


def numbered(fields: Fields, rows: Sequence[Row]) -> Rows:
    return Rows((*fields, PLACE), [(*row, place) for place, row in enumerate(rows)])


def unplaced(part: Relation) -> Relation:
    return only(part, *(field for field in part.fields if field is not PLACE)) if PLACE in part.fields else part


def in_parts(fields: Fields, batches: Batches, expected: int) -> Parts:
    rows: list[Row] = []
    size, started = 0, False
    with closing(batches):
        for batch in batches:
            rows += batch
            size += size_of(batch)
            if len(rows) >= expected or size >= _PART_BYTES:
                yield numbered(fields, rows)
                rows, size, started, expected = [], 0, True, min(8 * expected, PART_ROWS)
    if rows or not started:
        yield numbered(fields, rows)
