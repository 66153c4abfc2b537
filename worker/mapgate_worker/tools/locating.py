"""Learning where a table's geometry is and what it is made of, where its type does not say."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from mapgate_protocol.errors import ToolError
from mapgate_worker import geodesy
from mapgate_worker.model import FLOAT, INTEGER, TEXT, Box, Family, lonlat_geometry
from mapgate_worker.plan import spatial
from mapgate_worker.plan.expressions import Expr, Field, Op, Value, apply, negate
from mapgate_worker.plan.relations import Compute, Group, Relation, Scan, Slice, leaves, where
from mapgate_worker.plan.spatial import has_geometry
from mapgate_worker.table import Table
from mapgate_worker.tools.context import Context
from mapgate_worker.tools.facts import fact, is_read_afresh
from mapgate_worker.tools.reading import count, kept_shapes, run, summarise, within_budget

SAMPLE_ROWS = 10_000
SCANNED_ROWS = 300_000

_LOADED_ROWS = 5_000_000
_CHECKED_IN_WORKER = 200
_FAR = 1e39
"""Past the largest single float, to which PostGIS cuts every box."""
_EARTH = (-363.0, -90.5, 363.0, 90.5)
_IN_RANGE = (-363.0, -90.5, 181.0, 90.5)


class Oddities(NamedTuple):
    missing: int | None
    """The rows with no geometry, unless counting them would be slow."""
    out_of_range: bool


class Survey(NamedTuple):
    srids: set[int]
    families: set[Family]
    complete: bool


def located(context: Context, table: Table) -> Table:
    """The table with a geometry whose frame is known, and fits its coordinates."""
    table = framed(context, table)
    return _fitted(context, table) if geodesy.is_lonlat(table.frame) else table


def framed(context: Context, table: Table) -> Table:
    """`located`, without its search of the layer for lon/lat that is out of range."""
    if table.geometry is None:
        raise ToolError(
            "invalid_request",
            f"{table.name} has no geometry. Choose a layer that has one (list_layers shows them); to give groups "
            "one, call aggregate with dissolve=true.",
        )
    return _surveyed(context, table) if table.shape.type.frame is None else table


def _surveyed(context: Context, table: Table) -> Table:
    base = table.base
    found = fact(context, base, "survey", lambda: _survey(context, base)) if base else _survey(context, table)
    mixed = len(found.srids) > 1
    if base and mixed:
        found = _survey(context, table)  # the filters may leave just one CRS
    frames = {srid: table.source.engine.frame_of(context.call, srid) if srid else None for srid in found.srids}
    if unknown := [srid for srid, frame in frames.items() if frame is None]:
        raise ToolError(
            "needs_clarification",
            f"{'Some rows of ' if len(frames) > 1 else ''}{table.name} have no known coordinate system (SRID "
            f"{unknown[0]}), and mapgate won't guess one. Ask the user which it is. Then declare it with the layer's "
            "crs setting, or select the rows in run_sql with ST_SetSRID(geometry, code) and use that result.",
        )
    if not found.complete:
        table = table.noting(
            f"{table.name} declares no SRID and is too large to scan, so its first {SAMPLE_ROWS:,} rows were sampled. "
            "Rows in any other SRID would be missed. Declare the SRID in the column's type to settle it."
        )
    certain = found.complete and len(found.families) == 1 and (base is None or is_read_afresh(base))
    family = next(iter(found.families)) if certain else table.shape.type.family
    if len(frames) == 1:
        ((srid, frame),) = frames.items()
        if frame and table.shape.type.native == "geography":  # SQL Server's declares no SRID
            frame = replace(frame, great_circles=True)
        known = apply(Op.RETYPE, table.shape, to=replace(table.shape.type, frame=frame, srid=srid, family=family))
        table = table.with_geometry(known)
        if base is None or mixed:
            return table
        return table.but(base=base.computing({table.shape: known}).but(geometry=table.shape))
    if frames:
        table = table.noting(
            f"{table.name} mixes the SRIDs {', '.join(map(str, sorted(frames)))}. Each row was read in its own, "
            "without the spatial index."
        )
    return table.with_geometry(apply(Op.TO_LONLAT, table.shape, to=lonlat_geometry(family)))


def _fitted(context: Context, table: Table) -> Table:
    """For lon/lat that is out of range: climate data runs from 0 to 360, and metres get mislabelled as degrees."""
    base = table.base
    if is_kept_and_sound(table):
        return table
    if base is None or base.shape is not table.shape or not _oddities(context, table, base).out_of_range:
        return table
    off_the_earth = _reaches_outside(base, _EARTH)
    sound = base.where(has_geometry(base.shape), negate(off_the_earth))
    if lost := fact(context, base, "lost", lambda: count(context, base.where(off_the_earth))):
        if not count(context, sound, at_most=1):
            raise ToolError(
                "needs_clarification",
                f"{base.name} claims to be in lon/lat, but its coordinates are far outside that range. Ask the user "
                "which coordinate system it is really in, and declare that with the layer's crs setting, or in run_sql "
                "with ST_SetSRID(geometry, code).",
            )
        table = table.with_geometry(
            apply(Op.IF, off_the_earth, Value(None, base.shape.type), base.shape, to=base.shape.type)
        )
        return table.noting(f"Impossible lon/lat in {_rows(lost)} of {base.name}: skipped, not measured or matched.")

    def bounds(part: Context) -> Box | None:
        box = summarise(part, sound, *spatial.bounds(base.shape))
        return None if box[0] is None else box

    frame = geodesy.fitted(table.frame, fact(context, base, "bounds", lambda: within_budget(context, bounds)))
    if frame == table.frame:
        return table
    return table.with_geometry(apply(Op.RETYPE, table.shape, to=replace(table.shape.type, frame=frame)))


def _reaches_outside(layer: Table, box: Box) -> Expr:
    """On the index, unless they are points few enough to scan: one at NaN or infinity may be in no box at all."""
    shape, (west, south, east, north) = layer.shape, box
    is_few = layer.is_result or (layer.size is not None and layer.size <= SCANNED_ROWS)
    if shape.type.family != "point" or not is_few:
        sides = (east, -_FAR, _FAR, _FAR), (-_FAR, -_FAR, west, _FAR)
        return apply(Op.IN_BOXES, shape, option=[*sides, (-_FAR, north, _FAR, _FAR), (-_FAR, -_FAR, _FAR, south)])
    x, y = (apply(axis, shape, to=FLOAT) for axis in (Op.X_MIN, Op.Y_MIN))
    limits = (Op.GT, x, west), (Op.GT, y, south), (Op.LT, x, east), (Op.LT, y, north)
    inside = apply(Op.AND, *(apply(op, axis, Value(limit, FLOAT)) for op, axis, limit in limits))
    return apply(Op.AND, has_geometry(shape), negate(apply(Op.COALESCE, inside, spatial.NEVER)))


def is_kept_and_sound(table: Table) -> bool:
    """Whether it is a few kept rows, such as a place, that each have a shape within the range of lon/lat."""
    shapes = kept_shapes(table) if table.size is not None and table.size <= _CHECKED_IN_WORKER else None
    return shapes is not None and bool((np.abs(shapely.bounds(shapes)) <= (180, 90, 180, 90)).all())


def _oddities(context: Context, table: Table, layer: Table) -> Oddities:
    """Searching all of a layer costs no more than the question will, unless that is about a few kept rows."""
    search_all = layer.indexed or any(isinstance(leaf, Scan) for leaf in leaves(table.relation))
    return fact(context, layer, f"oddities {search_all}", lambda: _find_oddities(context, layer, search_all))


def _find_oddities(context: Context, layer: Table, search_all: bool) -> Oddities:
    lacking, frame = apply(Op.NO_GEOMETRY, layer.shape), layer.shape.type.frame
    in_degrees = frame and geodesy.is_lonlat(frame) and not frame.great_circles
    outside = _reaches_outside(layer, _IN_RANGE) if in_degrees else spatial.NEVER
    if layer.is_result or (layer.size or 0) <= SCANNED_ROWS:
        is_view = layer.size is None and not layer.is_result  # which may well be small
        rows = layer.but(relation=Slice(layer.relation, limit=SCANNED_ROWS)) if is_view else layer
        counts = apply(Op.COUNT_ROWS, to=INTEGER), count_of(lacking), count_of(outside)
        found = within_budget(context, lambda part: summarise(part, rows, *counts))
        if found and not (is_view and found[0] == SCANNED_ROWS):
            return Oddities(found[1], bool(found[2]))
    searched = layer if search_all else layer.but(relation=Slice(layer.relation, limit=SCANNED_ROWS))
    any_outside = in_degrees and within_budget(context, lambda part: count(part, searched.where(outside), at_most=1))
    # A database reads its whole spatial index to find NULL or empty geometry. A loaded file's bounds show them at once.
    is_file = any(isinstance(leaf, Scan) and leaf.layer.kind == "file" for leaf in leaves(layer.relation))
    is_loaded = is_file and SCANNED_ROWS < (layer.size or 0) <= _LOADED_ROWS
    missing = within_budget(context, lambda part: count(part, layer.where(lacking))) if is_loaded else None
    return Oddities(missing, bool(any_outside))


def count_of(condition: Expr) -> Expr:
    return apply(Op.COUNT, apply(Op.IF, condition, Value(1, INTEGER), Value(None, INTEGER), to=INTEGER), to=INTEGER)


def families(context: Context, table: Table) -> set[Family]:
    """What kinds of shape the table's rows have."""
    declared = table.shape.type.family
    if declared != "any":
        return {declared}
    return {family for _, family in _distinct(context, table, table.relation)}


def noting_missing_geometry(context: Context, table: Table) -> Table:
    if is_kept_and_sound(table):
        return table
    counted = table.base or table
    missing = _oddities(context, table, table.base).missing if table.base else None
    if table.base is None or (missing and (table.base.size or 0) <= SCANNED_ROWS):  # the filters may leave fewer
        lacking = table.where(apply(Op.NO_GEOMETRY, table.shape))
        counted, missing = table, within_budget(context, lambda part: count(part, lacking))
    if missing is None:
        return table.noting(f"Rows of {counted.name} with no geometry, if it has any, are skipped.")
    if missing:
        return table.noting(f"No geometry in {_rows(missing)} of {counted.name}: skipped, not measured or matched.")
    return table


def noting_repairs(context: Context, table: Table) -> Table:
    if table.shape.type.family not in ("polygon", "any"):
        return table
    return noting_invalid(table, within_budget(context, lambda part: count(part, table.where(_is_invalid(table)))))


def invalid_rows(table: Table) -> Expr:
    """An aggregate, for a query that reads the rows anyway."""
    return count_of(_is_invalid(table))


def _is_invalid(table: Table) -> Expr:
    return negate(apply(Op.IS_NULL, apply(Op.INVALID_REASON, table.shape, to=TEXT)))


def noting_invalid(table: Table, invalid: int | None) -> Table:
    return table.noting(*repair_notes(table.name, invalid))


def repair_notes(name: str, invalid: int | None) -> list[str]:
    if invalid is None:
        return [f"Any invalid geometry in {name} was repaired for this answer."]
    repaired = f"Invalid geometry in {_rows(invalid)} of {name} was repaired for this answer."
    return [f"{repaired} The column $invalid_reason says why."] if invalid else []


def _rows(n: int) -> str:
    return "1 row" if n == 1 else f"{n:,} rows"


def _survey(context: Context, table: Table) -> Survey:
    def everything(part: Context) -> list[tuple[int, Family]]:
        return _distinct(part, table, table.relation)

    found = within_budget(context, everything) if table.layer else everything(context)
    complete = found is not None
    if found is None:
        found = _distinct(context, table, Slice(where(table.relation, has_geometry(table.shape)), limit=SAMPLE_ROWS))
    return Survey({srid for srid, _ in found}, {family for _, family in found}, complete)


def _distinct(context: Context, table: Table, rows: Relation) -> list[tuple[int, Family]]:
    srid, family = Field("srid", INTEGER), Field("family", TEXT)
    kinds = {srid: apply(Op.SRID, table.shape, to=INTEGER), family: apply(Op.FAMILY, table.shape, to=TEXT)}
    return run(context, table, Group(Compute(where(rows, has_geometry(table.shape)), kinds), (srid, family), {}))
