"""A user's own SQL: its tables with their CRSs going in, and plain columns coming out."""

import math
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from mapgate_worker.engines.embedded.helper.frames import is_geometry, sedona_crs, type_of
from mapgate_worker.engines.embedded.helper.memory import InMemory
from mapgate_worker.engines.embedded.helper.parquet import Parquet
from mapgate_worker.engines.embedded.helper.postgis_sql import COPY_MARK
from mapgate_worker.engines.embedded.helper.sedona import context
from mapgate_worker.engines.embedded.orders import Read
from mapgate_worker.model import Column, Kind, Type


def layer_frame(dataset: InMemory | Parquet, columns: Sequence[Column], zone: str) -> Any:
    """Only the columns that policy shows, so that a hidden one is out of reach whatever the SQL."""
    sd, stored = context(), [column for column in columns if not column.redacted]
    if isinstance(dataset, Parquet):
        frame, values = dataset.native_scan(stored)
    else:
        frame = sd.create_data_frame(dataset.read(Read("", [column.name for column in stored], [])))
        values = [frame[place] for place in range(len(stored))]
    found = dict(zip((column.name for column in stored), values, strict=True))
    typed = {field.name: type_of(field.type) for field in pa.schema(frame.schema) if is_geometry(field.type)}
    aliased = frame.select(*(value.alias(name) for name, value in found.items())) if found else frame
    stored_as = {field.name: field for field in pa.schema(aliased.schema)}
    shown = []
    for column in columns:
        value = found.get(column.name, sd.lit(pa.scalar(None, pa.string())))
        # Sedona prunes row groups only by a geometry column that it reads as it is.
        if not column.redacted and (column.name not in typed or typed[column.name].frame != column.type.frame):
            value = _located(sd.funcs.st_asbinary(value) if column.name in typed else value, column.type)
        if not column.redacted and column.name in stored_as:
            value = _widened(value, stored_as[column.name], zone)
        shown.append(value.alias(column.name))
    return frame.select(*shown)


def input_frame(frame: Any, types: Sequence[Type], zone: str) -> Any:
    fields = enumerate(zip(pa.schema(frame.schema), types, strict=True))
    return frame.select(*(_located(_widened(frame[n], f, zone), of).alias(f.name) for n, (f, of) in fields))


def not_integers(frames: Sequence[Any]) -> frozenset[str]:
    """The names, in lower case, of the columns that are an integer in none of the frames."""
    kinds = {(field.name.lower(), pa.types.is_integer(field.type)) for f in frames for field in pa.schema(f.schema)}
    return frozenset(name for name, _ in kinds if (name, True) not in kinds)


def plain_outputs(frame: Any) -> tuple[Any, list[tuple[str, Type]]]:
    """The frame in columns c0, c1 and so on, as plans expect them, and their own names and types."""
    funcs, values, described = context().funcs, [], []
    for place, field in enumerate(pa.schema(frame.schema)):
        value, of = frame[place], type_of(field.type)
        if of.kind is Kind.GEOMETRY:
            value = funcs.st_asbinary(value)
        elif pa.types.is_struct(field.type) and [child.name for child in field.type] == ["item", "crs"]:
            value, of = funcs.st_asewkb(value), Type(Kind.GEOMETRY, "geometry")  # each row has its own CRS
        elif of.kind in (Kind.JSON, Kind.OTHER):
            value = funcs.mapgate_as_text(value)
        values.append(value.alias(f"c{place}"))
        described.append((COPY_MARK.sub("", field.name), of))
    return frame.select(*values), described


def _widened(value: Any, field: pa.Field, zone: str) -> Any:
    """Short integers would wrap round in arithmetic, and a time's day and hour are those of its column's zone."""
    name, stored = field.name, field.type
    if pa.types.is_integer(stored) and stored.bit_width < 64:
        return value.cast(pa.int64())
    if pa.types.is_floating(stored) and not name.startswith("bbox."):  # which must stay fit for pruning
        # As `as_double` and `canonical` do for a file that is loaded.
        double = value if pa.types.is_float64(stored) else value.cast(pa.string()).cast(pa.float64())
        return context().funcs.nanvl(double + 0.0, math.nan)
    if pa.types.is_timestamp(stored) and stored.tz not in (None, zone):
        return value.cast(pa.timestamp(stored.unit, zone))
    return value


def _located(value: Any, of: Type) -> Any:
    if of.kind is not Kind.GEOMETRY:
        return value
    funcs = context().funcs
    value = funcs.st_geogfromwkb(value) if of.frame and of.frame.great_circles else funcs.st_geomfromwkbunchecked(value)
    return funcs.st_setcrs(value, sedona_crs(of.frame)) if of.frame else value
