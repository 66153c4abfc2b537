"""Spatial expressions, with the types that follow from their arguments."""

from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from mapgate_worker import geodesy
from mapgate_worker.model import BOOLEAN, FLOAT, METRES, Box, Family, Frame, Kind, Type
from mapgate_worker.plan.expressions import Expr, Op, Value, apply, negate

NEVER = Value(False, BOOLEAN)
SQUARE_KM = Type(Kind.FLOAT, unit="km2")
KM = Type(Kind.FLOAT, unit="km")

# `within` and `contains` include the boundary.
RELATIONS = {
    "intersects": Op.INTERSECTS,
    "within": Op.COVERED_BY,
    "contains": Op.COVERS,
    "touches": Op.TOUCHES,
    "crosses": Op.CROSSES,
    "overlaps": Op.OVERLAPS,
}
DIMENSIONS: dict[Family, int] = {"point": 0, "multipoint": 0, "line": 1, "polygon": 2}
FAMILY_OF_DIMENSION: tuple[Family, ...] = ("multipoint", "line", "polygon")
_FAMILY_OF_TYPE_ID: dict[int, Family] = {0: "point", 1: "line", 3: "polygon", 4: "multipoint", 5: "line", 6: "polygon"}


def frame_of(shape: Expr) -> Frame:
    assert shape.type.frame is not None, "tools locate a geometry before they use it"
    return shape.type.frame


def family_of(shape: Any) -> Family:
    return _FAMILY_OF_TYPE_ID.get(int(shapely.get_type_id(shape)), "any")


def planar(of: Type, family: Family | None = None, valid: bool = False) -> Type:
    """The type of a planar operation's result: the same CRS, with straight edges."""
    frame = of.frame and Frame(of.frame.crs)
    return Type(Kind.GEOMETRY, frame=frame, srid=of.srid, family=family or of.family, valid=valid)


def constant(shape: Any, of: Type) -> Value:
    return Value(shapely.to_wkb(shape, output_dimension=2), Type(of.kind, "", of.frame, of.srid, family_of(shape)))


def constant_beside(column: Expr, shape: Any, frame: Frame) -> Value | None:
    """The shape in a column's CRS, for planar operations. None where no part of it can be there."""
    moved = geodesy.reframe(np.array([shape]), frame, frame_of(column))[0]
    return None if moved is None or moved.is_empty else constant(moved, planar(column.type))


def near(column: Expr, shape: Any, frame: Frame, distance_m: float = 0.0) -> list[Expr]:
    """The index's filter for what may lie within a distance of the shape."""
    return _in_boxes(column, geodesy.search_boxes(shape, frame, distance_m, frame_of(column)))


def meeting(column: Expr, shape: Any, frame: Frame, beside: Value) -> list[Expr]:
    """`near`, for a planar test against the shape's `constant_beside`: only the boxes that reach that can matter."""
    boxes = geodesy.search_boxes(shape, frame, 0.0, frame_of(column))
    if boxes and len(boxes) > 1:
        west, south, east, north = shapely.bounds(shapely.from_wkb(beside.value))
        boxes = [box for box in boxes if box[0] <= east and box[2] >= west and box[1] <= north and box[3] >= south]
    return _in_boxes(column, boxes)


def _in_boxes(column: Expr, boxes: list[Box] | None) -> list[Expr]:
    if boxes is None:
        return [has_geometry(column)]
    return [apply(Op.IN_BOXES, column, option=boxes) if boxes else NEVER]


def has_geometry(shape: Expr) -> Expr:
    return negate(apply(Op.NO_GEOMETRY, shape))


def distance_m(a: Expr, b: Expr, threshold_m: float | None = None) -> Expr:
    """With a threshold, it need only fall on the right side of that."""
    return apply(Op.DISTANCE, a, b, to=METRES, option=threshold_m)


def area_km2(shape: Expr) -> Expr:
    return apply(Op.MULTIPLY, apply(Op.AREA, shape, to=FLOAT), Value(1e-6, FLOAT), to=SQUARE_KM)


def length_km(shape: Expr) -> Expr:
    return apply(Op.MULTIPLY, apply(Op.LENGTH, shape, to=FLOAT), Value(1e-3, FLOAT), to=KM)


def centroid(shape: Expr) -> Expr:
    return shape if shape.type.family == "point" else apply(Op.CENTROID, shape, to=replace(shape.type, family="point"))


def repaired(shape: Expr) -> Expr:
    family = shape.type.family if shape.type.family in ("point", "multipoint") else "any"
    return shape if shape.type.valid else apply(Op.REPAIRED, shape, to=planar(shape.type, family, valid=True))


def union(shape: Expr) -> Expr:
    """An aggregate."""
    family = shape.type.family
    return apply(Op.UNION, repaired(shape), to=planar(shape.type, "multipoint" if family == "point" else family))


def bounds(shape: Expr) -> list[Expr]:
    """Four aggregates, which make a box in the shape's own CRS."""
    extremes = ((Op.MIN, Op.X_MIN), (Op.MIN, Op.Y_MIN), (Op.MAX, Op.X_MAX), (Op.MAX, Op.Y_MAX))
    return [apply(extreme, apply(bound, shape, to=FLOAT), to=FLOAT) for extreme, bound in extremes]
