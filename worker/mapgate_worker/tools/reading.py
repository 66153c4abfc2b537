"""Reading a table's rows: some, all, or just how many."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
import shapely
from numpy.typing import NDArray

from mapgate_worker.model import INTEGER, Row
from mapgate_worker.plan.expressions import Expr, Field, Op, apply
from mapgate_worker.plan.relations import (
    Fence,
    Fields,
    Group,
    Join,
    Query,
    Rank,
    Relation,
    Rows,
    Slice,
    inputs_of,
    only,
)
from mapgate_worker.table import Table
from mapgate_worker.tools.context import Context

T = TypeVar("T")

ROW_NUMBER = "$row"
"""The name of the last field of kept rows, which holds their order."""

_BATCH_ROWS = 50_000


def is_kept(table: Table) -> bool:
    """Whether the worker holds the table's rows, in their order."""
    return (
        isinstance(table.relation, Rows)
        and len(table.order) == 1
        and table.order[0].by is table.relation.fields[-1]
        and table.relation.fields[-1].name == ROW_NUMBER
    )


def reads_everything(relation: Relation) -> bool:
    """Whether the first page costs as much as all rows, so that the same query should count them."""
    if isinstance(relation, Query):
        return False
    return isinstance(relation, Fence | Group | Join | Rank) or any(map(reads_everything, inputs_of(relation)))


def fetch(
    context: Context, table: Table, fields: Fields, limit: int, offset: int = 0, max_chars: int | None = None
) -> list[Row]:
    """Rows in the table's order."""
    if isinstance(table.relation, Rows) and is_kept(table):
        return pick(table.relation.rows[offset : offset + limit], table.relation.fields, fields)
    return run(context, table, only(table.sorted(limit, offset), *fields), max_chars)


def batches(
    context: Context, table: Table, *fields: Field, max_chars: int | None = None
) -> Generator[list[Row], None, None]:
    """Every row, in the order that the question asked for, if it asked for one."""
    if isinstance(table.relation, Rows) and is_kept(table):
        for offset in range(0, len(table.relation.rows), _BATCH_ROWS):
            yield fetch(context, table, fields, _BATCH_ROWS, offset)
    else:
        relation = table.sorted() if table.order else table.relation
        yield from table.source.engine.batches(context.call, only(relation, *fields), max_chars)


def run(context: Context, table: Table, relation: Relation, max_chars: int | None = None) -> list[Row]:
    """Run a relation that was built on the table, on the table's engine."""
    return table.source.engine.fetch(context.call, relation, max_chars)


def summarise(context: Context, table: Table, *metrics: Expr) -> Row:
    return run(context, table, Group(table.relation, (), {Field("", metric.type): metric for metric in metrics}))[0]


def count(context: Context, table: Table, at_most: int | None = None) -> int:
    if isinstance(table.relation, Rows):
        return min(len(table.relation.rows), at_most or len(table.relation.rows))
    if at_most is not None:
        table = table.but(relation=Slice(table.relation, limit=at_most))
    return int(summarise(context, table, apply(Op.COUNT_ROWS, to=INTEGER))[0])


def within_budget(context: Context, work: Callable[[Context], T]) -> T | None:
    """`Call.if_quick`, for work on a context."""
    return context.call.if_quick(lambda part: work(replace(context, call=part)))


def pick(rows: Sequence[Row], held: Fields, wanted: Fields) -> list[Row]:
    places = [held.index(field) for field in wanted]
    if places == list(range(len(places))):
        return list(map(itemgetter(slice(len(places))), rows))
    return list(zip(*(map(itemgetter(place), rows) for place in places), strict=True))


def kept_shapes(table: Table) -> NDArray[Any] | None:
    """The geometries of a table whose rows the worker holds, so that no engine need be asked about them."""
    rows = table.relation
    return shapes_in(rows.rows, rows.fields.index(table.shape)) if isinstance(rows, Rows) else None


def shapes_in(rows: Sequence[Row], place: int = 0) -> NDArray[Any]:
    """The geometries in one place of each row, with None for those that are missing or empty."""
    return shapes_of(list(map(itemgetter(place), rows)))


def shapes_of(encoded: Sequence[bytes | None]) -> NDArray[Any]:
    shapes: NDArray[Any] = shapely.from_wkb(np.array(encoded, dtype=object), on_invalid="fix")
    shapes[shapely.is_empty(shapes)] = None
    return shapes
