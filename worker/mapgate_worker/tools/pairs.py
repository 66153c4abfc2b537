"""Pairs of features that are related in space, found on the spatial index of the larger side."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import shapely

from mapgate_worker import geodesy
from mapgate_worker.model import FLOAT, TEXT, lonlat_geometry
from mapgate_worker.plan import spatial
from mapgate_worker.plan.expressions import Expr, Field, Op, Value, apply, equal_fields, negate
from mapgate_worker.plan.relations import Fence, Fields, Group, Join, Rank, Relation, Rows, Slice, nodes, where
from mapgate_worker.table import Table
from mapgate_worker.tools.centres import stretched
from mapgate_worker.tools.context import Context
from mapgate_worker.tools.keeping import KEPT_ROWS, held, keep, move, too_many_rows
from mapgate_worker.tools.reading import count, shapes_in
from mapgate_worker.tools.tiles import gains_from_tiles, tiled_pairs

ANYWHERE_M = 20_100_000.0
_FEW_ROWS = 2000


class Side(NamedTuple):
    """`tested` is what stands for each feature in the test: its geometry, or its centroid."""

    table: Table
    tested: Expr


class Pairing(NamedTuple):
    """Two tables of one source that share no field, and what makes a pair. Either may have become kept rows."""

    left: Side
    right: Side
    conditions: tuple[Expr, ...]
    tiled: Relation | None = None
    """The same pairs as the conditions give, by a quicker way."""

    @property
    def pairs(self) -> Relation:
        return self.tiled or Join("inner", self.left.table.relation, self.right.table.relation, self.conditions)

    def also(self, *conditions: Expr) -> "Pairing":
        tiled = self.tiled and where(self.tiled, *conditions)
        return self._replace(conditions=(*self.conditions, *conditions), tiled=tiled)


def side(table: Table, by_centroid: bool = False) -> Side:
    return Side(table, spatial.centroid(table.shape) if by_centroid else table.shape)


def related(context: Context, left: Side, right: Side, op: Op, in_left_frame: bool = False) -> Pairing:
    """Pairs for which a planar relation holds. Their `tested` shapes come back in one CRS."""
    pairing = _related(context, left, right, op, in_left_frame)
    for polygons, points, holding in (
        (pairing.left, pairing.right, Op.COVERS),
        (pairing.right, pairing.left, Op.COVERED_BY),
    ):
        if op in (Op.INTERSECTS, holding) and polygons.tested.type.family != "point" and gains_from_tiles(points.table):
            return pairing._replace(tiled=tiled_pairs(context, polygons.table, polygons.tested, points.table))
    return pairing


def _related(context: Context, left: Side, right: Side, op: Op, in_left_frame: bool) -> Pairing:
    a, b = left.tested.type, right.tested.type
    if left.table.source is right.table.source and (a.frame, a.srid) == (b.frame, b.srid):
        # An index knows neither centroids nor the outlines of great-circle shapes, but boxes from a few rows reach it.
        plain = left.tested is left.table.shape and right.tested is right.table.shape
        on_index = plain and not left.table.frame.great_circles
        if on_index or not (_is_few(context, right.table) or (not in_left_frame and _is_few(context, left.table))):
            return Pairing(left, right, (apply(op, left.tested, right.tested),))
    if in_left_frame or _should_keep_right(context, left.table, right.table):
        right, on_box = _brought_to(context, right, left, 0.0, reframed=True)
    else:
        left, on_box = _brought_to(context, left, right, 0.0, reframed=True)
    return Pairing(left, right, (on_box, apply(op, left.tested, right.tested)))


def near(context: Context, left: Side, right: Side, distance_m: float, keeping_left: bool = False) -> Pairing:
    """Pairs within a ground distance."""
    if not keeping_left and _should_keep_right(context, left.table, right.table):
        right, on_box = _brought_to(context, right, left, distance_m)
    else:
        left, on_box = _brought_to(context, left, right, distance_m)
    within = apply(Op.LE, spatial.distance_m(left.tested, right.tested, distance_m), Value(distance_m, FLOAT))
    return Pairing(left, right, (on_box, within))


def same_layer(a: Table, b: Table) -> bool:
    return a.base is not None and b.base is not None and a.base.name == b.base.name


def not_itself(a: Table, b: Table, row_of_b: Mapping[Field, Any] | None = None) -> list[Expr]:
    """The condition that leaves out a feature's pair with itself: for a join, or for one known row of `b`."""
    if not same_layer(a, b):
        return []

    def theirs(field: Field) -> Expr:
        return field if row_of_b is None else Value(row_of_b[field], field.type)

    others = [theirs(field) for field in b.base_key]
    if a.base and a.base.key:
        return [negate(apply(Op.AND, *equal_fields(a.base_key, others)))]
    equal = equal_fields([as_text(field) for field in a.base_key], [as_text(other) for other in others])
    return [negate(apply(Op.AND, *equal, *_same_shape(a.shape, theirs(b.shape))))]


def _same_shape(a: Expr, b: Expr) -> list[Expr]:
    """Shapes that have been through another source are no longer exactly equal, and need only meet."""
    if a.type.family == "point" or (a.type.frame, a.type.srid) != (b.type.frame, b.type.srid):
        return [apply(Op.LE, spatial.distance_m(a, b), Value(1e-6, FLOAT))]
    return [apply(op, spatial.repaired(a), spatial.repaired(b)) for op in (Op.COVERS, Op.COVERED_BY)]


def identity(table: Table) -> Fields:
    """The fields that tell a layer's features apart: its key, or else its columns and the geometry."""
    return table.base_key if table.base and table.base.key else (*table.base_key, table.shape)


def as_text(field: Expr) -> Expr:
    return apply(Op.COALESCE, apply(Op.AS_TEXT, field, to=TEXT), Value("", TEXT), to=TEXT)


def _is_few(context: Context, table: Table) -> bool:
    return _size(context, table, _FEW_ROWS) <= _FEW_ROWS


def _size(context: Context, table: Table, at_most: int) -> int:
    return table.size if table.size is not None and table.size <= _FEW_ROWS else count(context, table, at_most + 1)


def _may_use_index(table: Table) -> bool:
    hidden = any(isinstance(node, Rows | Rank | Fence | Group | Slice) for node in nodes(table.relation))
    return table.indexed is not False and not hidden


def _should_keep_right(context: Context, left: Table, right: Table) -> bool:
    """The smaller side is kept, and looked up in the other's index, unless both are large and only it has one."""
    for at_most in (_FEW_ROWS, KEPT_ROWS):
        left_size, right_size = _size(context, left, at_most), _size(context, right, at_most)
        if at_most == KEPT_ROWS >= max(left_size, right_size) and _may_use_index(left) != _may_use_index(right):
            return _may_use_index(left)
        if min(left_size, right_size) <= at_most:
            return right_size <= left_size
    raise too_many_rows(left.but(name=f"the smaller of {left.name} and {right.name}"))


def _brought_to(
    context: Context, small: Side, searched: Side, distance_m: float, reframed: bool = False
) -> tuple[Side, Expr]:
    """The small side as kept rows in the large side's source, each with a box to look up in its index."""
    table, large = keep(context, small.table), searched.table
    kept, frame = held(table), table.frame
    shapes = shapes_in(kept.rows, kept.fields.index(table.shape))
    if small.tested is not small.table.shape:
        shapes = geodesy.centroid(shapes, frame)
    boxes = geodesy.search_box_each(shapes, frame, distance_m, large.frame)
    if searched.tested is not large.shape:
        for place, wider in stretched(context, large, boxes).items():
            boxes[place] = wider
    family = small.tested.type.family
    if reframed:
        tested = Field("tested", spatial.planar(large.shape.type, family if family == "point" else "any"))
        shapes = geodesy.reframe(shapes, frame, large.frame)
    elif table.source is large.source:
        tested = Field("tested", replace(table.shape.type, family=family))
    else:
        tested, shapes = Field("tested", lonlat_geometry(family)), geodesy.to_lonlat(shapes, frame)
    box = Field("box", spatial.planar(large.shape.type, "polygon"))
    table = move(context, table, large.source)
    kept = held(table)
    added = zip(shapely.to_wkb(shapes, output_dimension=2), shapely.to_wkb(shapely.box(*boxes.T)), strict=True)
    rows = [(*row[:-1], *pair, row[-1]) for row, pair in zip(kept.rows, added, strict=True)]
    table = table.but(relation=Rows((*kept.fields[:-1], tested, box, kept.fields[-1]), rows))
    return Side(table, tested), apply(Op.MEETS_BOX, large.shape, box)
