"""The standard reply: a result is stored, and one page of it is shown."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from mapgate_protocol.errors import ToolError
from mapgate_protocol.requests import Output
from mapgate_worker.model import INTEGER, Kind, Row
from mapgate_worker.plan.expressions import Field, Op, apply
from mapgate_worker.plan.relations import Fields
from mapgate_worker.results import RECOUNT_BELOW_S, Result
from mapgate_worker.table import Table
from mapgate_worker.tools.columns import PLACE_COLUMNS, with_shown_column
from mapgate_worker.tools.context import Answer, Context
from mapgate_worker.tools.keeping import KEPT_ROWS, held, keep, size_held, size_of
from mapgate_worker.tools.pinning import pinned_rows
from mapgate_worker.tools.presenting import present, value_chars
from mapgate_worker.tools.reading import count, fetch, is_kept, reads_everything, within_budget
from mapgate_worker.tools.spelling import spelling_notes


class Tally(NamedTuple):
    """Rows for the first page's own query to count: those where `marked` is not NULL. `notes` tells of so many."""

    marked: Field
    notes: Callable[[int], Sequence[str]]


def answer(
    context: Context,
    table: Table,
    output: Output,
    added: Sequence[Field] = (),
    known: Table | None = None,
    tally: Tally | None = None,
) -> Answer:
    """`added` are the tool's own columns, which are shown whatever `output.columns` says.

    `known` is the same table as kept rows, if the tool has them already. They serve for this reply only.
    A `tally` needs a table that has an order.
    """
    started = time.monotonic()
    result = Result(table if output.limit is None else table.first(output.limit), table, output.limit)
    result.shown, result.geometry = chosen_columns(table, output.columns, added), output.geometry
    if not result.table.repeatable:
        _run_once(context, result)
    now = result if known is None else replace(result, table=known, matches=known)
    body, result.total = page(context, now, 0, output.limit, tally)
    if body["row_count"] == 0:
        context.call.note(*spelling_notes(context, table))
    result.seconds = time.monotonic() - started
    return Answer({"result_id": store(context, result, context.call.result_id), **body})


def store(context: Context, result: Result, result_id: str | None = None) -> str:
    size = size_held(result.table) + size_of(result.pinned)
    return context.results.put(context.call.caller, result, size, result_id)


def chosen_columns(table: Table, names: Sequence[str] | None, added: Sequence[Field] = ()) -> tuple[str, ...] | None:
    if not names:
        return None
    own = {field.name for field in table.columns}
    placing = (*PLACE_COLUMNS, table.geometry.name) if table.geometry else ()
    return (*(name for name in names if name in own or name not in placing), *(field.name for field in added))


def page(
    context: Context, result: Result, offset: int, size: int | None, tally: Tally | None = None
) -> tuple[dict[str, Any], int | None]:
    """A reply's body, and the number of matches now."""
    size = min(size or context.settings.default_limit, context.settings.max_rows)
    if result.limit is not None:
        size = max(0, min(size, result.limit - offset))
    table, fields = _with_shown(context, result.table if is_kept(result.table) else result.matches, result.shown)
    geometry = result.geometry if table.geometry else "none"
    if not fields and geometry == "none":
        raise ToolError("invalid_request", "The reply would have no columns. Name some, or don't set geometry to none.")
    context.call.note(*table.notes)
    wanted = fields if geometry == "none" else (*fields, table.shape)
    if tally:
        marked = Field("marked", INTEGER)
        table = table.computing({marked: apply(Op.TOTAL_ROWS, tally.marked, to=INTEGER)})
        rows, total = _ordered_rows(context, table, (*wanted, marked), offset, size + 1)
        notes = tally.notes(rows[0][len(wanted)] if rows else 0)
        context.call.note(*notes)
        result.table, result.matches = result.table.noting(*notes), result.matches.noting(*notes)
    elif table.is_ordered:
        rows, total = _ordered_rows(context, table, wanted, offset, size + 1)
    else:
        rows, total = pinned_rows(context, result, table, wanted, offset, size + 1)
    if total is None and len(rows) <= size and (rows or not offset):
        total = offset + len(rows)
    if total == result.limit and is_kept(result.table):
        total = None  # only the rows up to the limit were kept, and more may match
    if total is None and result.seconds > RECOUNT_BELOW_S:
        total = result.total
    elif total is None:
        total = within_budget(context, lambda part: count(part, result.matches))
    shown = present(context, table, fields, rows[:size], geometry)
    end = offset + shown.row_count
    if total is None:
        context.call.note("Counting every match would be slow, so total_count is null. aggregate counts them.")
    if shown.row_count < len(rows) and end != result.limit and not result.refusal:
        context.call.note(
            f"Only rows {offset + 1} to {end} are shown{', and bbox covers just those' if shown.bbox else ''}. The "
            f"result_id stands for them all; get_result with offset={end} gives the next."
        )
    context.call.row_count = shown.row_count
    body = {
        "total_count": total,
        "row_count": shown.row_count,
        "truncated": total is None or shown.row_count < total,
        "bbox": shown.bbox,
        "columns": shown.columns,
        "rows": shown.rows,
    }
    return body, total


def _run_once(context: Context, result: Result) -> None:
    try:
        # One row past the limit shows whether more match, which may save running the query again to count them.
        kept = keep(context, result.matches if result.limit is None else result.matches.first(result.limit + 1))
    except ToolError as error:
        if error.code != "too_large":
            raise
        result.refusal = (
            f"This query may give other rows each time it runs, and it has too many to keep (the limit is {KEPT_ROWS:,}"
            " rows), so its result can't be used again. Remove random(), the sample or the LIMIT, or ask for fewer."
        )
        context.call.note(result.refusal)
    else:
        rows = held(kept)
        if result.limit is None or len(rows.rows) <= result.limit:
            result.table = result.matches = kept
        else:
            result.table = kept.but(relation=replace(rows, rows=rows.rows[: result.limit]), size=result.limit)


def _with_shown(context: Context, table: Table, names: tuple[str, ...] | None) -> tuple[Table, Fields]:
    if names is None:
        # A layer's further geometry columns are too long to show unasked, but SQL asked for its own.
        return table, tuple(f for f in table.columns if f.type.kind is not Kind.GEOMETRY or table.layer is None)
    fields: dict[str, Field] = {}
    for name in names:
        table, field = with_shown_column(context, table, name)
        fields[field.name] = field
    return table, tuple(fields.values())


def _ordered_rows(
    context: Context, table: Table, fields: Fields, offset: int, limit: int
) -> tuple[list[Row], int | None]:
    if not reads_everything(table.relation):
        rows = fetch(context, table, fields, limit, offset, value_chars(context))
        return rows, table.size if is_kept(table) else None
    total = Field("total", INTEGER)
    counted = table.computing({total: apply(Op.TOTAL_ROWS, to=INTEGER)})
    rows = fetch(context, counted, (*fields, total), limit, offset, value_chars(context))
    return rows, rows[0][-1] if rows else None
