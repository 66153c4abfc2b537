"""run_sql: one guarded query, as a table like any other."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from mapgate_protocol.errors import ToolError
from mapgate_protocol.requests import RunSql
from mapgate_worker.catalog import Source
from mapgate_worker.catalog.gathering import why_absent
from mapgate_worker.engines.dialect import Statement
from mapgate_worker.guard.advice import spatial_warnings
from mapgate_worker.guard.checking import Checked, check_query
from mapgate_worker.guard.origins import evident_columns, selected_columns
from mapgate_worker.model import Column, Kind, Type
from mapgate_worker.plan.expressions import Field
from mapgate_worker.plan.relations import Compute, Query, Relation
from mapgate_worker.table import Table, distinct_names
from mapgate_worker.tools.context import Answer, Context
from mapgate_worker.tools.keeping import move
from mapgate_worker.tools.locating import located
from mapgate_worker.tools.repeats import sql_repeat_notes
from mapgate_worker.tools.reply import answer
from mapgate_worker.tools.sql_tables import SqlTables, sql_columns


@dataclass(frozen=True, slots=True)
class Guarded:
    tables: SqlTables
    checked: Checked

    def warnings(self) -> list[str]:
        engine, call = self.tables.source.engine, self.tables.context.call
        return spatial_warnings(self.checked.outline, engine.profile, partial(engine.frame_of, call))

    def query(self) -> Query:
        """With no fields yet: only the engine can tell them."""
        tables = self.tables
        inputs = {name: _as_input(tables.context, table, tables.source) for name, table in tables.results.items()}
        return Query(self.checked.text, (), inputs, tuple(tables.layers), tables.recheck(self.checked.outline.names))

    def statement(self, query: Query) -> Statement:
        self.tables.context.call.tables_read.update(layer.qualified_name for layer in query.layers)
        return self.tables.source.engine.compile_query(query)


def run_sql(context: Context, request: RunSql) -> Answer:
    guarded = guard(context, request.query, request.source)
    warnings = guarded.warnings()
    with _advising(warnings):
        return answer(context, _table(context, guarded).noting(*warnings), request)


def query_table(context: Context, sql: str, source: str | None = None) -> Table:
    guarded = guard(context, sql, source)
    return _table(context, guarded).noting(*guarded.warnings())


def guard(context: Context, sql: str, source: str | None) -> Guarded:
    """With several sources and none named, the query goes to the only one that has its tables."""
    if source is None and len(context.catalog.sources) > 1 and (only := _guard_anywhere(context, sql)):
        return only
    return _guard_on(context, sql, context.catalog.source(source))


def _guard_on(context: Context, sql: str, source: Source) -> Guarded:
    tables = SqlTables(context, source)
    return Guarded(tables, check_query(sql, tables.database))


def _guard_anywhere(context: Context, sql: str) -> Guarded | None:
    passed, errors, answering = [], [], context.catalog.answering(context.call)
    for source in context.catalog.sources:
        try:
            if source not in answering:
                raise ToolError("unavailable", f"Source {source.name}: {why_absent(source)}")
            passed.append(_guard_on(context, sql, source))
        except ToolError as error:
            errors.append(error)
            if error.code == "unavailable":
                context.call.note(f"Source {source.name} has not answered, so its layers were not considered.")
    if not passed:
        raise min(errors, key=lambda error: (error.code == "not_found", error.code == "unavailable"))
    if len(passed) > 1:  # a query on results alone belongs where they are
        homes = {table.source for table in passed[0].tables.results.values()}
        passed = [one for one in passed if not one.tables.layers and homes == {one.tables.source}]
    return passed[0] if passed else None


def _table(context: Context, guarded: Guarded) -> Table:
    tables, outline, query = guarded.tables, guarded.checked.outline, guarded.query()
    engine = tables.source.engine
    described = evident_columns(outline) if engine.profile.has_evident_columns else None
    described = described or engine.output_columns(context.call, guarded.statement(query))
    if not described:
        raise ToolError("invalid_request", "The query selects no columns. Name at least one after SELECT.")
    names = [name for name, _ in described]
    origins = selected_columns(outline, names)
    fields = tuple(
        Field(name, _with_declared_crs(of, origin))
        for name, (_, of), origin in zip(distinct_names(names), described, origins, strict=True)
    )
    geometry = next((field for field in fields if field.type.kind is Kind.GEOMETRY), None)
    table = Table(
        source=tables.source,
        relation=replace(query, fields=fields),
        name="the query",
        columns=tuple(field for field in fields if field is not geometry),
        geometry=geometry,
        redacted=frozenset(field for field, origin in zip(fields, origins, strict=True) if origin and origin.redacted),
        notes=tuple(dict.fromkeys(note for layer in query.layers for note in layer.notes)),
        credits=tuple(dict.fromkeys(layer.credit for layer in query.layers if layer.credit)),
        repeatable=outline.repeatable,
    )
    for used in tables.results.values():
        table = table.drawing_on(used)
    return table.noting(*sql_repeat_notes(context, outline, tables.results)) if tables.results else table


def _with_declared_crs(of: Type, origin: Column | None) -> Type:
    """The engine does not know a CRS that only the settings declare, and Trino takes WKB for plain bytes."""
    if of.kind is Kind.BYTES and origin and origin.type.kind is Kind.GEOMETRY and not origin.redacted:
        return origin.type
    if of.kind is Kind.GEOMETRY and of.frame is None and origin:
        return replace(of, frame=origin.type.frame, srid=origin.type.srid)
    return of


def _as_input(context: Context, table: Table, source: Source) -> Relation:
    if table.source is not source and table.geometry:
        table = located(context, table)
        context.call.note(f"{table.name} comes from another source, so its geometry is in lon/lat (SRID 4326).")
    table = move(context, table, source)
    return Compute(table.relation, {Field(name, field.type): field for name, field in sql_columns(table)})


@contextmanager
def _advising(warnings: list[str]) -> Iterator[None]:
    """An error has no notes, and a warning may be its very cause: mixed SRIDs, or a radius of 500 degrees."""
    try:
        yield
    except ToolError as error:
        if not warnings:
            raise
        raise ToolError(error.code, " ".join([error.message, *warnings]), error.candidates, error.ask_for) from None
