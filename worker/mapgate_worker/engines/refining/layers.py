"""Layers, put together from the rows of a database's dictionary."""

import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from cachetools import TTLCache

from mapgate_protocol.errors import ToolError
from mapgate_worker.call import Call
from mapgate_worker.engines.refining.session import Session
from mapgate_worker.engines.refining.values import MODERN_DATUM_M
from mapgate_worker.geodesy.crs import system_of
from mapgate_worker.model import INTEGER, TEXT, Column, ForeignKey, Frame, Index, Kind, Layer, Row, Type
from mapgate_worker.plan.expressions import Field, Op, apply
from mapgate_worker.plan.relations import Compute, Group, Relation, Scan, Slice, where
from mapgate_worker.plan.spatial import has_geometry

TableName = tuple[str, str]

SAMPLE_ROWS = 10_000
_LIFETIME_S = 60


class Dictionary(ABC):
    """A layer's columns are read for each call. Its keys, indexes and statistics are kept for a minute."""

    def __init__(self, session: Session, fetch: Callable[[Call, Relation], list[Row]]) -> None:
        self.session, self._fetch = session, fetch
        self._known: TTLCache[object, Any] = TTLCache(maxsize=4096, ttl=_LIFETIME_S)
        self._lock = threading.Lock()

    @abstractmethod
    def columns(self, call: Call, table: TableName | None) -> dict[TableName, list[Column]]:
        """Of one table, or of all."""

    @abstractmethod
    def described(self, call: Call, table: TableName | None, columns: dict[TableName, list[Column]]) -> list[Layer]: ...

    @abstractmethod
    def frame_of(self, call: Call, srid: int, of: Type | None = None) -> Frame | None: ...

    def all(self, call: Call) -> list[Layer]:
        with self._lock:
            self._known.clear()
        return self.described(call, None, self.columns(call, None))

    def one(self, call: Call, table: TableName) -> Layer | None:
        key = self, table
        if key not in call.learned:
            call.learned[key] = self._one(call, table)
        return call.learned[key]  # type: ignore[no-any-return]

    def _one(self, call: Call, table: TableName) -> Layer | None:
        columns = self.columns(call, table)
        if table not in columns:
            return None
        key = table, tuple(columns[table])
        with self._lock:
            layer: Layer | None = self._known.get(key)
        if layer is None and (layer := next(iter(self.described(call, table, columns)), None)):
            with self._lock:
                self._known[key] = layer
        return layer and self._sampled(call, layer)

    def _sampled(self, call: Call, layer: Layer) -> Layer:
        """With what a table's first rows tell of its geometry. A view may be slow, so the tools sample that."""
        columns = list(layer.columns)
        for place, column in enumerate(columns):
            of = column.type
            large = (layer.row_estimate or 0) > SAMPLE_ROWS
            if of.kind is not Kind.GEOMETRY or layer.kind != "table" or (of.frame and (large or of.family != "any")):
                continue
            kinds = self._kinds(call, layer, column)
            complete = sum(count for _, _, count in kinds) <= SAMPLE_ROWS
            srids, families = {srid for srid, _, _ in kinds}, {family for _, family, _ in kinds}
            if complete and len(families) == 1:
                of = replace(of, family=families.pop())
            if of.srid is None and len(srids) == 1:
                srid = srids.pop()
                of = replace(of, srid=srid, frame=self.frame_of(call, srid, of) if srid else None)
            columns[place] = replace(column, type=of)
        layer = replace(layer, columns=tuple(columns))
        return replace(layer, notes=(*layer.notes, *_edge_notes(layer)))

    def _kinds(self, call: Call, layer: Layer, column: Column) -> list[Row]:
        shape, srid, family = Field("shape", column.type), Field("srid", INTEGER), Field("family", TEXT)
        first = Slice(where(Scan(layer, {shape: column}), has_geometry(shape)), limit=SAMPLE_ROWS + 1)
        kinds = Compute(first, {srid: apply(Op.SRID, shape, to=INTEGER), family: apply(Op.FAMILY, shape, to=TEXT)})
        return self._fetch(call, Group(kinds, (srid, family), {Field("", INTEGER): apply(Op.COUNT_ROWS, to=INTEGER)}))


def epsg_frame(code: object, geodetic: bool) -> Frame | None:
    """`geodetic` says that the database takes lon/lat edges for great circles."""
    try:
        system = system_of(Frame(f"EPSG:{code}"))
    except ToolError:
        return None
    # The worker traces great circles in WGS84, where an older datum's boxes would not fit them.
    traced = system.geographic and system.unit_name == "degree" and system.doubt_m <= MODERN_DATUM_M
    return Frame(f"EPSG:{code}", geodetic and traced)


def _edge_notes(layer: Layer) -> list[str]:
    return [
        f"{layer.name}.{column.name} is not in degrees, so its edges are taken as straight, not as great circles."
        for column in layer.columns
        if (frame := column.type.frame) and column.type.native != "geometry" and column.type.family != "point"
        if system_of(frame).geographic and system_of(frame).unit_name != "degree"
    ]


def by_table(rows: Iterable[Sequence[Any]], shown: Callable[[str], str] = str) -> dict[TableName, list[Row]]:
    """Rows that begin with a schema and a table's name, without those."""
    tables: dict[TableName, list[Row]] = defaultdict(list)
    for schema, name, *rest in rows:
        tables[shown(schema), shown(name)].append(tuple(rest))
    return tables


def foreign_keys(rows: Iterable[Row]) -> tuple[ForeignKey, ...]:
    """From ordered rows of a constraint's name, the schema and table that it refers to, a column and its match."""
    keys = []
    for (_, schema, table), group in groupby(rows, key=lambda row: row[:3]):
        own, referenced = zip(*(row[3:] for row in group), strict=True)
        keys.append(ForeignKey(own, schema, table, referenced))
    return tuple(keys)


def indexes(rows: Iterable[Row]) -> tuple[Index, ...]:
    """From ordered rows of an index's name, its method, whether it is unique, and a column."""
    return tuple(
        Index(name, tuple(row[3] for row in group), method, bool(unique))
        for (name, method, unique), group in groupby(rows, key=lambda row: row[:3])
    )
