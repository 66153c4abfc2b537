"""Pages of a result with no order. An engine may give its rows in a new order each time, so once read they are held."""

import time
from collections import Counter
from operator import add

from mapgate_protocol.errors import ToolError
from mapgate_worker.model import INTEGER, Row
from mapgate_worker.plan.expressions import Expr, Field, Op, Value, apply
from mapgate_worker.plan.relations import Compute, Fields, Rank, Slice, extend, nodes, only, where
from mapgate_worker.results import Result
from mapgate_worker.table import Table
from mapgate_worker.tools.context import Context
from mapgate_worker.tools.keeping import holding
from mapgate_worker.tools.presenting import value_chars
from mapgate_worker.tools.reading import fetch, pick, reads_everything, run, within_budget

PAGEABLE_ROWS = 50_000
"""How far the pages can go."""
COUNTED_ROWS = 250_000
"""How many matches the first page's own query may count. It reads all their columns, which a plain count does not."""


def pinned_rows(
    context: Context, result: Result, table: Table, fields: Fields, offset: int, limit: int
) -> tuple[list[Row], int | None]:
    """A page, and the number of matches if reading it has shown that."""
    read, total = tuple(dict.fromkeys((*table.visible, *fields))), None
    names = tuple(field.name for field in read)
    if result.pinned and names != result.pinned_names:
        # Reading them again with other measured columns could reorder the rows.
        read = table.visible
        result.pinned = [row[: len(read)] for row in result.pinned]
    result.pinned_names = names[: len(read)]
    if offset + limit > len(result.pinned) and not result.pinned_all:
        if offset >= PAGEABLE_ROWS:
            raise ToolError(
                "too_large",
                f"A result with no order can be paged through its first {PAGEABLE_ROWS:,} rows. "
                "Give it one with find_features and order_by, or use export_result.",
            )
        wanted = max(offset + limit, 8 * len(result.pinned))
        rows, total = _first_rows(context, result, table, read, wanted)
        result.pinned_all = len(rows) < wanted
        result.pinned = result.pinned + _without(rows, result.pinned) if result.pinned else rows
    page = result.pinned[offset : offset + limit]
    if page and (lacking := tuple(field for field in fields if field not in read)):
        measures = _measured(context, table, pick(page, read, (table.shape,)), lacking)
        page, read = list(map(add, page, measures)), (*read, *lacking)
    return page and pick(page, read, fields), len(result.pinned) if result.pinned_all else total


def _measured(context: Context, table: Table, shapes: list[Row], fields: Fields) -> list[Row]:
    """Fields that the table works out from its geometry, for these shapes."""
    steps = (node.columns for node in nodes(table.relation) if isinstance(node, Compute))
    rules = {field: rule for step in steps for field, rule in step.items() if field in fields and rule is not field}
    return fetch(context, holding(table, (table.shape,), shapes).computing(rules), fields, len(shapes))


def _first_rows(context: Context, result: Result, table: Table, fields: Fields, n: int) -> tuple[list[Row], int | None]:
    if table.source.engine.dialect.counts_with_page and reads_everything(table.relation) and not result.pinned:
        started = time.monotonic()
        if counted := within_budget(context, lambda part: _with_count(part, table, fields, n)):
            return counted
        result.seconds = time.monotonic() - started  # too slow to count, so that is not tried again
    return fetch(context, table, fields, n, 0, value_chars(context)), None


def _with_count(context: Context, table: Table, fields: Fields, n: int) -> tuple[list[Row], int | None]:
    place, total = Field("place", INTEGER), Field("total", INTEGER)
    numbered = Rank(Slice(only(table.relation, *fields), limit=COUNTED_ROWS + 1), place, (), (), distinct=True)
    is_shown = apply(Op.LE, place, Value(n, INTEGER))
    # The count holds its rows in the engine's memory, so those past the page are emptied first.
    shown: dict[Field, Expr] = {
        Field(field.name, field.type): apply(Op.IF, is_shown, field, Value(None, field.type), to=field.type)
        for field in fields
    }
    counted = extend(Compute(numbered, {**shown, place: place}), {total: apply(Op.TOTAL_ROWS, to=INTEGER)})
    rows = run(context, table, only(where(counted, is_shown), *shown, total), value_chars(context))
    found = rows[0][-1] if rows else 0
    return [row[:-1] for row in rows], found if found <= COUNTED_ROWS else None


def _without(rows: list[Row], seen: list[Row]) -> list[Row]:
    remaining = Counter(map(repr, seen))  # by repr, since NaN never equals itself
    fresh = []
    for row in rows:
        remaining[key := repr(row)] -= 1
        if remaining[key] < 0:
            fresh.append(row)
    return fresh
