"""A search by centroid looks up each shape's box. The centroid of a shape with parts far apart may lie outside that.

Across 180° it lies in the gap between the box's ends, and an index of geography boxes the parts in three dimensions.
It is always within the shape's latitudes, so in a layer with such a shape the search goes right round the Earth.
"""

from mapgate_worker.geodesy.crs import system_of
from mapgate_worker.model import FLOAT
from mapgate_worker.plan.expressions import Op, Value, apply
from mapgate_worker.table import Table
from mapgate_worker.tools.context import Context
from mapgate_worker.tools.facts import fact
from mapgate_worker.tools.locating import SCANNED_ROWS
from mapgate_worker.tools.reading import count, within_budget

_WIDE_GEOGRAPHY_DEGREES = 1.0


def search_span(context: Context, table: Table) -> tuple[float, float] | None:
    """The least and greatest x to which a box must be stretched to find every centroid in it. None if it need not."""
    if table.shape.type.family == "point":
        return None
    if table.base and table.base.shape.type.frame == table.frame:
        base = table.base
        wide = fact(context, base, "wide", lambda: _may_have_wide_shapes(context, base))
    else:
        wide = _may_have_wide_shapes(context, table)
    reach = system_of(table.frame).turn / (2 if table.frame.great_circles else 1)
    return (-reach, reach) if wide else None


def _may_have_wide_shapes(context: Context, table: Table) -> bool:
    shape, system = table.shape, system_of(table.frame)
    if table.frame.great_circles:
        if (table.size or 0) > SCANNED_ROWS:
            return False  # no index finds them
        widest = _WIDE_GEOGRAPHY_DEGREES
    else:
        # Its box covers the middle of the map, and a quarter of a turn to one side or the other.
        middle, turn = system.even_turn or (0.0, system.turn)
        for places in ((middle - turn / 4, middle + turn / 4), (middle,)):
            table = table.where(apply(Op.IN_BOXES, shape, option=[(x, -system.turn, x, system.turn) for x in places]))
        widest = system.turn / 2
    width = apply(Op.SUBTRACT, apply(Op.X_MAX, shape, to=FLOAT), apply(Op.X_MIN, shape, to=FLOAT), to=FLOAT)
    wide = table.where(apply(Op.GT, width, Value(widest, FLOAT)))
    return within_budget(context, lambda part: count(part, wide, at_most=1)) != 0
