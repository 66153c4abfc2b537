"""A search by centroid looks up each shape's box. The centroid of a shape with parts far apart may stray from that.

Across 180° it lies in the gap between the box's ends, and an index of geography boxes the parts in three dimensions.
It is always within the shape's latitudes, so a search that would hold such a centroid goes right round the Earth.
"""

from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from mapgate_worker import geodesy
from mapgate_worker.geodesy.arcs import vectors
from mapgate_worker.geodesy.crs import system_of
from mapgate_worker.model import FLOAT, Box, Frame
from mapgate_worker.plan import spatial
from mapgate_worker.plan.expressions import Expr, Op, Value, apply
from mapgate_worker.plan.relations import Slice, only
from mapgate_worker.table import Table
from mapgate_worker.tools.context import Context
from mapgate_worker.tools.facts import fact
from mapgate_worker.tools.locating import SCANNED_ROWS
from mapgate_worker.tools.reading import run, shapes_in, within_budget

_WIDE_GEOGRAPHY_DEGREES = 1.0
_WIDE_SHAPES = 5000
_SLACK_TURNS = 1e-4
"""An engine may place a centroid a little differently."""


def stretched(context: Context, table: Table, boxes: NDArray[Any]) -> dict[int, Box]:
    """By their places, those of these boxes in the table's CRS that must be widened to find every centroid in them."""
    if table.shape.type.family == "point":
        return {}
    if table.base and table.base.geometry is table.shape:
        base = table.base
        strays = fact(context, base, "strays", lambda: _stray_centroids(context, base))
    else:
        strays = _stray_centroids(context, table)
    if strays == []:
        return {}
    turn = system_of(table.frame).turn
    holding = np.arange(len(boxes))
    if strays:
        # One on the seam is on both sides of the map.
        tree = shapely.STRtree(shapely.points([(x + shift, y) for x, y in strays for shift in (-turn, 0, turn)]))
        holding = tree.query(shapely.box(*boxes.T), "dwithin", _SLACK_TURNS * turn)[0]
    reach = turn / (2 if table.frame.great_circles else 1)
    return {
        place: (min(west, -reach), south, max(east, reach), north)
        for place, (west, south, east, north) in zip(holding.tolist(), boxes[holding].tolist(), strict=True)
    }


def _stray_centroids(context: Context, table: Table) -> list[tuple[float, float]] | None:
    """None if they could be anywhere."""
    if table.frame.great_circles and (table.size or 0) > SCANNED_ROWS:
        return []  # no index finds them
    wide = Slice(only(_wide(table).relation, table.shape), limit=_WIDE_SHAPES)
    rows = within_budget(context, lambda part: run(part, table, wide))
    if rows is None or len(rows) == _WIDE_SHAPES:
        return None
    shapes = shapes_in(rows)
    return [
        (centre.x, centre.y)
        for shape, centre in zip(shapes, geodesy.centroid(shapes, table.frame) if rows else (), strict=True)
        if centre and not _is_boxed(shapely.get_coordinates([centre, shape]), table.frame)
    ]


def _is_boxed(places: NDArray[Any], frame: Frame) -> bool:
    """Whether the first place lies inside the box of the others."""
    axes = np.vstack([places.T, vectors(places)]) if frame.great_circles else places.T
    return all(axis[1:].min() < axis[0] < axis[1:].max() for axis in axes)


def _wide(table: Table) -> Table:
    shape, system = table.shape, system_of(table.frame)
    if table.frame.great_circles:
        vertices = apply(Op.RETYPE, shape, to=spatial.planar(shape.type))  # tracing the edges would be slow
        ends = (Op.X_MIN, Op.X_MAX), (Op.Y_MIN, Op.Y_MAX)
        return table.where(apply(Op.OR, *(_spans(vertices, *pair, _WIDE_GEOGRAPHY_DEGREES) for pair in ends)))
    # Its box covers the middle of the map, and a quarter of a turn to one side or the other.
    middle, turn = system.even_turn or (0.0, system.turn)
    for places in ((middle - turn / 4, middle + turn / 4), (middle,)):
        table = table.where(apply(Op.IN_BOXES, shape, option=[(x, -system.turn, x, system.turn) for x in places]))
    return table.where(_spans(shape, Op.X_MIN, Op.X_MAX, system.turn / 2))


def _spans(shape: Expr, low: Op, high: Op, more_than: float) -> Expr:
    size = apply(Op.SUBTRACT, apply(high, shape, to=FLOAT), apply(low, shape, to=FLOAT), to=FLOAT)
    return apply(Op.GT, size, Value(more_than, FLOAT))
