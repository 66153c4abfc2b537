from typing import Any, Literal

import shapely

from mapgate_protocol.errors import ToolError
from mapgate_protocol.requests import SpatialFilter
from mapgate_worker import geodesy
from mapgate_worker.model import LONLAT, Frame
from mapgate_worker.plan import spatial
from mapgate_worker.plan.expressions import Op, apply, equal_fields, negate
from mapgate_worker.plan.relations import Join, only
from mapgate_worker.table import Table
from mapgate_worker.tools import geojson, pairs
from mapgate_worker.tools.boundaries import FEW_FEATURES, single_shape, union_of, usable
from mapgate_worker.tools.centres import stretched
from mapgate_worker.tools.context import Answer, Context
from mapgate_worker.tools.direction import direction_notes
from mapgate_worker.tools.extents import swap_notes
from mapgate_worker.tools.opening import noting_missing_index, open_features
from mapgate_worker.tools.reading import shapes_of
from mapgate_worker.tools.reply import answer
from mapgate_worker.tools.tiles import gains_from_tiles

_ON_THE_UNION = ("intersects", "within", "disjoint")
_INTRICATE_VERTICES = 2000


def spatial_filter(context: Context, request: SpatialFilter) -> Answer:
    if sum(given is not None for given in (request.other_layer, request.bbox, request.geojson_geometry)) != 1:
        raise ToolError("invalid_request", "Give exactly one of other_layer, bbox and geojson_geometry.")
    if request.other_filters and request.other_layer is None:
        raise ToolError("invalid_request", "other_filters need an other_layer to filter. Name one.")
    table = noting_missing_index(open_features(context, request.layer, request.filters))
    if request.other_layer is not None:
        return answer(context, _by_layer(context, table, request, request.other_layer), request)
    shapes = [geojson.box(*request.bbox)] if request.bbox else _argument_shapes(context, request)
    reply = answer(context, _by_shapes(context, table, request, shapes, LONLAT), request)
    if context.call.row_count == 0:
        middle = shapely.point_on_surface(shapes[0])
        context.call.note(*swap_notes(context, table, middle.x, middle.y))
    return reply


def _argument_shapes(context: Context, request: SpatialFilter) -> list[Any]:
    shapes, _ = geojson.read_geojson(request.geojson_geometry or {})
    shapes = shapes[~shapely.is_missing(shapes) & ~shapely.is_empty(shapes)]
    if not len(shapes):
        raise ToolError("invalid_request", "geojson_geometry is empty. Give a shape with coordinates.")
    if not shapely.is_valid(shapes).all():
        context.call.note("geojson_geometry was invalid (it may cross itself), and was repaired.")
    shapes = geodesy.to_lonlat(shapes, LONLAT)
    if request.relation in _ON_THE_UNION:
        return [shapes[0] if len(shapes) == 1 else shapely.union_all(shapes)]
    if len(shapes) > FEW_FEATURES:
        raise ToolError("too_large", f"{request.relation} takes at most {FEW_FEATURES} GeoJSON features. Use a layer.")
    return list(shapes)


def _by_shapes(context: Context, table: Table, request: SpatialFilter, shapes: list[Any], frame: Frame) -> Table:
    tested = pairs.side(table, request.by_centroid).tested
    op = spatial.RELATIONS.get(request.relation, Op.INTERSECTS)
    placed = [(shape, constant) for shape in shapes if (constant := spatial.constant_beside(table.shape, shape, frame))]
    on_index = [spatial.meeting(table.shape, shape, frame, constant) for shape, constant in placed]
    if request.by_centroid:
        boxes = shapely.bounds(shapes_of([constant.value for _, constant in placed]))
        for place, wider in stretched(context, table, boxes).items():
            on_index[place] = [apply(Op.IN_BOXES, table.shape, option=[wider])]
    tests = [[*near, apply(op, tested, constant)] for near, (_, constant) in zip(on_index, placed, strict=True)]
    any_holds = apply(Op.OR, *(apply(Op.AND, *test) for test in tests)) if tests else spatial.NEVER
    if request.relation == "disjoint":
        return table.where(spatial.has_geometry(table.shape), negate(any_holds))
    table = table.where(*tests[0]) if len(tests) == 1 else table.where(any_holds)
    # Unfenced, a planner may walk the whole key in order to fill the first page.
    return table.computing_once({})


def _is_plain(shape: Any, table: Table) -> bool:
    return bool(shapely.get_num_coordinates(shape) < _INTRICATE_VERTICES) or not gains_from_tiles(table)


def _by_layer(context: Context, table: Table, request: SpatialFilter, other_layer: str) -> Table:
    other = open_features(context, other_layer, request.other_filters, "other_layer")
    if (place := single_shape(other)) is not None and _is_plain(place, table):
        return _by_shapes(context, table.drawing_on(other), request, [place], other.frame)
    other, found = usable(context, other)
    table = table.drawing_on(other).noting(*direction_notes(table, request.relation, other, request.by_centroid))
    of_points = request.by_centroid or table.shape.type.family == "point"
    if found == 1 or (request.relation == "within" and not of_points):
        union, frame = union_of(context, other)
        if _is_plain(union, table):
            return _by_shapes(context, table, request, [union], frame)
    op = Op.INTERSECTS if request.relation in _ON_THE_UNION else spatial.RELATIONS[request.relation]
    pairing = pairs.related(context, pairs.side(table, request.by_centroid), pairs.side(other), op)
    kind: Literal["semi", "anti"] = "anti" if request.relation == "disjoint" else "semi"
    table = pairing.left.table
    if table.key and table.source.engine.dialect.joins:
        # By key, so that the planner is free to start from the smaller side.
        same = table.copy()
        keys = only(pairing.pairs, *table.key)
        table = same.but(relation=Join(kind, same.relation, keys, equal_fields(same.key, table.key)))
    else:
        table = table.but(relation=Join(kind, table.relation, pairing.right.table.relation, pairing.conditions))
    return table.where(spatial.has_geometry(table.shape)) if kind == "anti" else table
