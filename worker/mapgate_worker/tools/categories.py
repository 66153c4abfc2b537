"""The values of small layers' category columns, so that a search for pharmacies finds `category = 'pharmacy'`."""

import time
from collections.abc import Set
from functools import partial

from mapgate_protocol.errors import ToolError
from mapgate_worker.catalog.search.index import Entry, Index
from mapgate_worker.catalog.search.terms import terms_of
from mapgate_worker.model import INTEGER, Kind
from mapgate_worker.plan.expressions import Op, apply
from mapgate_worker.plan.relations import Group
from mapgate_worker.remembering import remembered
from mapgate_worker.tools.context import Context
from mapgate_worker.tools.facts import SMALL_ROWS
from mapgate_worker.tools.opening import open_table
from mapgate_worker.tools.reading import run, summarise, within_budget

MAX_LAYERS = 40
MAX_VALUES = 500

_MAX_COLUMNS = 20
_MAX_CHARS = 60
_PATIENCE_S = 3.0

Categories = list[tuple[frozenset[str], str, str]]
"""Each value's terms, its column, and the value."""


def named_values(context: Context, index: Index, terms: Set[str]) -> dict[int, dict[str, list[str]]]:
    """By layer and column, the values all of whose terms are among these."""
    shows_values = not context.settings.tools or "describe_layer" in context.settings.tools
    if not shows_values or len(index.entries) > MAX_LAYERS:
        return {}
    found: dict[int, dict[str, list[str]]] = {}
    until = time.monotonic() + _PATIENCE_S
    for place, entry in enumerate(index.entries):
        if time.monotonic() > until:
            context.call.note("The values of some layers were not searched. Ask again to include them.")
            break
        if 0 < (entry.layer.row_estimate or 0) <= SMALL_ROWS:
            key = ("categories", entry.source.name, entry.layer.qualified_name, entry.layer.revision)
            read = partial(within_budget, context, partial(_read, entry=entry))
            for own, column, value in remembered(key, read) or ():
                if own <= terms:
                    found.setdefault(place, {}).setdefault(column, []).append(value)
    return found


def _read(context: Context, entry: Entry) -> Categories:
    """A category column has few values, which repeat."""
    try:
        table = open_table(context, context.catalog.name_of(*entry))
        texts = [f for f in table.columns if f.type.kind is Kind.TEXT and f not in table.redacted][:_MAX_COLUMNS]
        counts = [apply(op, field, to=INTEGER) for field in texts for op in (Op.COUNT_DISTINCT, Op.COUNT)]
        found = summarise(context, table, *counts) if texts else ()
        return [
            (frozenset(terms_of(value)), field.name, value)
            for field, distinct, present in zip(texts, found[::2], found[1::2], strict=True)
            if 0 < distinct <= min(MAX_VALUES, present / 2)
            for (value,) in run(context, table, Group(table.relation, (field,), {}), _MAX_CHARS)
            if value and len(value) <= _MAX_CHARS and not value.isdigit() and terms_of(value)
        ]
    except ToolError:  # its names can still be searched
        return []
