"""SQL for each geometry operation. Between operations geometry is WKB, since Trino can't sort or group its own type."""

import re
import struct
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import shapely

from mapgate_worker import geodesy
from mapgate_worker.engines.dialect import MissingOperation, Rule, Statement, Term
from mapgate_worker.engines.trino import centres, ellipsoid
from mapgate_worker.engines.trino.cells import Cells
from mapgate_worker.engines.trino.columns import SIDES
from mapgate_worker.engines.trino.lambdas import is_collection, let, parts, refusal
from mapgate_worker.engines.trino.literals import literal, number
from mapgate_worker.geodesy.crs import system_of
from mapgate_worker.model import Box, Frame, Kind, Type
from mapgate_worker.plan import spatial
from mapgate_worker.plan.expressions import Apply, Op, Value

_TO_WKB = "ST_AsBinary("
_OPEN_SIDE = 1e12
"""A side of a box that lies further out than any CRS reaches is not tested, which shortens the planning."""
_GREAT_CIRCLES = "Trino can't follow great-circle edges. Store the shapes densified, as plain lon/lat geometry"
_COLLECTIONS = ", ".join(
    f"X'{struct.pack(layout, order, code).hex()}'"
    for order, layout in enumerate((">BI", "<BI"))
    for code in (7, 1007, 2007, 3007)
)
"""How a collection's WKB begins, with or without Z and M."""
_FAMILIES = {
    "Point": "point",
    "MultiPoint": "multipoint",
    "LineString": "line",
    "MultiLineString": "line",
    "Polygon": "polygon",
    "MultiPolygon": "polygon",
}


def parsed(term: Term) -> str:
    """Trino's own geometry. It can't read a point that has Z or M, so those are cut off first."""
    if term.sql.startswith(_TO_WKB):
        return term.sql[len(_TO_WKB) : -1]
    if isinstance(term.expr, Value) or term.type.family not in ("point", "any"):
        return f"ST_GeomFromBinary({term})"
    header = "IF(substr($wkb, 1, 1) = X'01', X'0101000000', X'0000000001')"
    flat = f"ST_GeomFromBinary(IF(length($wkb) IN (29, 37), {header} || substr($wkb, 6, 16), $wkb))"
    is_column = re.fullmatch(r'\w+(\.(\w+|"[^"]*"))+', term.sql)
    return flat.replace("$wkb", term.sql) if is_column else let({"wkb": term.sql}, result=flat)


def _wkb(geometry: str) -> str:
    return f"{_TO_WKB}{geometry})"


def _planar(term: Term) -> str:
    if not (term.type.frame and term.type.frame.great_circles) or term.type.family in ("point", "multipoint"):
        return parsed(term)
    if isinstance(term.expr, Value):
        return parsed(_moved(term.expr, Frame(term.type.frame.crs)))
    if term.type.family != "any":
        raise MissingOperation(_GREAT_CIRCLES)
    return let({"g": parsed(term)}, result=f"IF(ST_Dimension($g) > 0, {refusal(_GREAT_CIRCLES)}, $g)")


def _lonlat(term: Term) -> str:
    if term.type.frame is None:
        raise MissingOperation("Trino's geometry carries no CRS. Declare one with the layer's crs setting")
    if not geodesy.is_lonlat(term.type.frame):
        raise MissingOperation(
            f"Trino can't transform coordinates, so it measures only in WGS84 lon/lat, and this layer is in "
            f"{geodesy.describe(term.type.frame)[0]}. Store it in lon/lat, or export it and serve the file"
        )
    return _planar(term)


def _moved(constant: Value, target: Frame) -> Term:
    (shape,) = geodesy.reframe(np.array([shapely.from_wkb(constant.value)]), spatial.frame_of(constant), target)
    moved = spatial.constant(shape, Type(Kind.GEOMETRY, frame=target))
    return Term(literal(moved.value, moved.type), moved)


def _native(template: str, read: Callable[[Term], str] = _planar) -> Rule:
    return lambda _statement, _node, args: template.format(*map(read, args))


def _intersects(_statement: Statement, node: Apply, args: Sequence[Term]) -> str:
    """With `Cells` as its option, NULL where they don't settle it."""
    if isinstance(node.option, Cells):
        return node.option.verdict(_planar(args[0]))
    exact, indexed = f"ST_Intersects({_findable(args[0])}, {_findable(args[1])})", _indexed_test(args)
    if indexed == exact:
        return exact
    # By the WKB's header, since parsing both shapes again for each pair would undo the index.
    hulled = " OR ".join(f"substr({term}, 1, 5) IN ({_COLLECTIONS})" for term in args if term.type.family == "any")
    return f"({indexed} AND IF({hulled}, {exact}, true))"


def _indexed_test(args: Sequence[Term]) -> str:
    """Only a bare ST_Intersects makes a join a spatial join. Its index fails on a collection, so gets the hull."""
    may_join = not any(isinstance(term.expr, Value) for term in args)
    hull = f"IF({is_collection('$a')}, ST_ConvexHull($a), $a)"
    a, b = (
        let({"a": _findable(term)}, result=hull) if may_join and term.type.family == "any" else _findable(term)
        for term in args
    )
    return f"ST_Intersects({a}, {b})"


def _findable(term: Term) -> str:
    """Esri does not see a polygon with no net area, such as a bow-tie or a collapsed one, inside another."""
    if _is_sound(term) or isinstance(term.expr, Value):
        return _planar(term)
    flat = f"NOT {_HAS_JTS} AND ST_Area($a) = 0 AND ST_GeometryType($a) IN ('ST_Polygon', 'ST_MultiPolygon')"
    is_dot = "ST_XMin($a) = ST_XMax($a) AND ST_YMin($a) = ST_YMax($a)"
    drawn = f"IF({is_dot}, ST_Point(ST_XMin($a), ST_YMin($a)), geometry_union(ARRAY[$a, $a, ST_Boundary($a)]))"
    return let({"a": _planar(term)}, result=f"IF({flat}, {drawn}, $a)")


def _predicate(exact: str, on_collections: str) -> Rule:
    test = f"IF({is_collection('$a')} OR {is_collection('$b')}, {on_collections}, {exact})"

    def rule(_statement: Statement, _node: Apply, args: Sequence[Term]) -> str:
        a, b = map(_findable, args)
        return f"({_indexed_test(args)} AND {let({'a': a, 'b': b}, result=f'ST_Intersects($a, $b) AND {test}')})"

    return rule


def _covers(outer: str, inner: str) -> Rule:
    return _predicate(f"ST_Relate({outer}, {inner}, '******FF*')", f"ST_IsEmpty(ST_Difference({inner}, {outer}))")


def _simple_predicate(name: str) -> Rule:
    return _predicate(f"ST_{name}($a, $b)", refusal(f"Trino can't test whether a geometry collection {name.lower()}"))


# Trino also faults lines that cross themselves, and it fails on a polygon whose signed area is zero.
_FAULT = (
    "CASE WHEN ST_Dimension($a) < 2 OR coalesce(ST_IsEmpty($a), true) THEN NULL "
    "WHEN ST_Area($a) > 0 THEN geometry_invalid_reason($a) ELSE 'No net area' END"
)
_JTS_RELEASE = 481
_NO_REPAIR = f"Trino {_JTS_RELEASE} and later can't repair the invalid polygons here. Filter on $invalid_reason is_null"
_HAS_JTS = f"coalesce(TRY_CAST(regexp_extract(version(), '^[0-9]+') AS integer) >= {_JTS_RELEASE}, false)"
_REDRAWN = f"IF({_HAS_JTS}, {refusal(_NO_REPAIR)}, geometry_union(ARRAY[$a, $a]))"
"""Esri's union redraws a shape: crossings become vertices, and parts that overlap are merged. JTS's may lose parts."""
_COLLAPSED = f"IF(ST_Area($a) < 1e-9 AND NOT {is_collection('$a')}, ST_IsEmpty(geometry_union(ARRAY[$a, $a])))"
"""Redrawing would leave nothing of it. The area spares most shapes a second union."""
_REPAIRED = f"IF({_COLLAPSED}, ST_Boundary($a), {_REDRAWN})"
_VALID = f"IF({_FAULT} IS NULL, $a, {_REPAIRED})"


def _is_sound(term: Term) -> bool:
    return term.type.valid or term.type.family in ("point", "multipoint", "line")


def _valid(term: Term, read: Callable[[Term], str]) -> str:
    return read(term) if _is_sound(term) else let({"a": read(term)}, result=_VALID)


def _invalid_reason(_statement: Statement, _node: Apply, args: Sequence[Term]) -> str:
    """A repeated vertex is a fault only to Trino."""
    harmless = f"IF(starts_with($fault, 'Degenerate'), abs(ST_Area({_REDRAWN}) / ST_Area($a) - 1) < 1e-9)"
    return let({"a": parsed(args[0])}, {"fault": _FAULT}, result=f"IF({harmless}, NULL, $fault)")


def _gathered(dimension: int) -> str:
    return f"geometry_union(filter({parts('$a')}, part -> ST_Dimension(part) = {dimension}))"


def _parts(_statement: Statement, node: Apply, args: Sequence[Term]) -> str:
    chosen = f"IF({is_collection('$a')}, {_gathered(node.option)}, IF(ST_Dimension($a) = {node.option:d}, $a))"
    return _wkb(let({"a": _planar(args[0])}, result=chosen))


def _merged_parts(term: Term, read: Callable[[Term], str], repaired: str) -> str:
    """The single parts of a shape, none of which overlap. Those of a valid collection may."""
    merged = f"IF({is_collection('$a')}, geometry_union(ARRAY[$a, $a]), $a)"
    sound = merged if _is_sound(term) else f"IF({_FAULT} IS NULL, {merged}, {repaired})"
    return let({"a": read(term)}, {"g": sound}, result=parts("$g"))


def _area(_statement: Statement, _node: Apply, args: Sequence[Term]) -> str:
    small = ellipsoid.small_area("$a", f"NOT ({is_collection('$a')}) AND {_FAULT} IS NULL")
    whole = ellipsoid.area(_merged_parts(args[0], _lonlat, _REDRAWN))
    return f"coalesce({let({'a': _lonlat(args[0])}, result=small)}, {whole})"


def _length(_statement: Statement, _node: Apply, args: Sequence[Term]) -> str:
    single = parts("$a")
    if args[0].type.family == "any":  # the polygons of a valid collection may overlap
        merged = f"flatten(ARRAY[filter({single}, part -> ST_Dimension(part) < 2), ST_Geometries({_gathered(2)})])"
        single = f"IF({is_collection('$a')} AND ST_Dimension($a) = 2, {merged}, {single})"
    single = let({"a": _valid(args[0], _lonlat)}, result=single)
    seams = system_of(spatial.frame_of(args[0].expr)).seams if args[0].type.family in ("polygon", "any") else ()
    return "(" + " - ".join([ellipsoid.length(single), *(ellipsoid.cut_length(single, seam) for seam in seams)]) + ")"


def _centroid(_statement: Statement, _node: Apply, args: Sequence[Term]) -> str:
    frame = args[0].type.frame
    return _wkb(centres.centroid(_merged_parts(args[0], _planar, _REPAIRED), system_of(frame) if frame else None))


def _distance(_statement: Statement, _node: Apply, args: Sequence[Term]) -> str:
    first, second = args
    _lonlat(first)
    if isinstance(second.expr, Value) and second.expr.value and first.type.frame != second.type.frame:
        second = _moved(second.expr, Frame(spatial.frame_of(first.expr).crs))
    if first.type.family == second.type.family == "point":
        return ellipsoid.between_points(_lonlat(first), _lonlat(second))
    shapes = _valid(first, _lonlat), _valid(second, _lonlat)
    if len({system_of(spatial.frame_of(term.expr)).central_meridian for term in (first, second)}) > 1:
        raise MissingOperation("Trino can't measure between shapes stored from 0 to 360 and from -180 to 180")
    return ellipsoid.between_shapes(*shapes)


def _to_lonlat(_statement: Statement, _node: Apply, args: Sequence[Term]) -> str:
    shape = _lonlat(args[0])
    if args[0].type.family == "point":
        return _wkb(let({"a": shape}, result="IF(ST_X($a) > 180, ST_Point(ST_X($a) - 360, ST_Y($a)), $a)"))
    if system_of(spatial.frame_of(args[0].expr)).central_meridian:
        raise MissingOperation("Trino can't split shapes at 180°. Store them with longitudes from -180 to 180")
    return _wkb(shape)


def _meets(sides: Sequence[str], boxes: Sequence[Box], nullable: bool = False) -> str:
    def meets(box: Box) -> str:
        limits = zip(sides, ("<=", "<=", ">=", ">="), (*box[2:], *box[:2]), strict=True)
        tests = (
            f"({side} {op} {number(limit)}" + f" OR {side} IS NULL" * nullable + ")"
            for side, op, limit in limits
            if abs(limit) < _OPEN_SIDE
        )
        return " AND ".join(tests) or "true"

    return "(" + " OR ".join(f"({meets(box)})" for box in boxes) + ")"


def may_meet(covering: Sequence[str], boxes: Sequence[Box]) -> str:
    """Never NULL: a row with no box passes. A box of short floats may have been rounded inwards."""
    padded = np.array(boxes) + np.abs(boxes) * [-2e-7, -2e-7, 2e-7, 2e-7]
    return _meets(covering, padded.tolist(), nullable=True)


def _in_boxes(statement: Statement, node: Apply, args: Sequence[Term]) -> str:
    """By the covering columns where there are some: their statistics prune files and row groups."""
    boxes = list(node.option)
    exact = let({"a": _planar(args[0])}, result=_meets([f"ST_{side}($a)" for side in SIDES], boxes))
    covering = statement.tables.get(args[0].sql)
    if covering is None:
        return exact
    return f"({may_meet(covering, boxes)} AND IF({covering[0]} IS NULL, {exact}, true))"


SPATIAL_RULES: Mapping[Op, Rule] = {
    Op.UNION: _native("ST_AsBinary(geometry_union_agg({0}))"),
    Op.NO_GEOMETRY: _native("coalesce(ST_IsEmpty({0}), true)", parsed),
    Op.IN_BOXES: _in_boxes,
    Op.MEETS_BOX: _native("ST_Intersects(ST_Envelope({0}), {1})"),
    Op.INTERSECTS: _intersects,
    Op.COVERS: _covers("$a", "$b"),
    Op.COVERED_BY: _covers("$b", "$a"),
    Op.TOUCHES: _simple_predicate("Touches"),
    Op.CROSSES: _simple_predicate("Crosses"),
    Op.OVERLAPS: _simple_predicate("Overlaps"),
    Op.DISTANCE: _distance,
    Op.INDEX_DISTANCE: _native("ST_Distance({0}, {1})", parsed),
    Op.AREA: _area,
    Op.LENGTH: _length,
    Op.CENTROID: _centroid,
    Op.REPAIRED: lambda _statement, _node, args: _wkb(_valid(args[0], _planar)),
    Op.INVALID_REASON: _invalid_reason,
    Op.INTERSECTION: _native("ST_AsBinary(ST_Intersection({0}, {1}))"),
    Op.DIFFERENCE: _native("ST_AsBinary(ST_Difference({0}, {1}))"),
    Op.DIMENSION: _native("ST_Dimension({0})", parsed),
    Op.POINT_COUNT: _native("cardinality(array_distinct(transform(ST_Points({0}), p -> ST_AsBinary(p))))", parsed),
    Op.PARTS: _parts,
    Op.SRID: "0",
    Op.FAMILY: _native(
        "CASE ST_GeometryType({0}) "
        + " ".join(f"WHEN 'ST_{name}' THEN '{family}'" for name, family in _FAMILIES.items())
        + " ELSE 'any' END",
        parsed,
    ),
    Op.RETYPE: "{0}",
    Op.TO_LONLAT: _to_lonlat,
    Op.X_MIN: _native("ST_XMin({0})"),
    Op.Y_MIN: _native("ST_YMin({0})"),
    Op.X_MAX: _native("ST_XMax({0})"),
    Op.Y_MAX: _native("ST_YMax({0})"),
}
