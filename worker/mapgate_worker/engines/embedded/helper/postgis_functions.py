"""The functions that a rewritten query calls. They measure geography on the ellipsoid, and geometry on its plane."""

from collections.abc import Sequence
from typing import Any

import geoarrow.pyarrow as ga
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely
from sedonadb.udf import arrow_udf

from mapgate_worker import geodesy
from mapgate_worker.engines.arrow import storage
from mapgate_worker.engines.embedded.helper.frames import frame_of, is_geometry
from mapgate_worker.engines.embedded.helper.functions import Array, numbers, planar, relate, shapes_of
from mapgate_worker.geodesy.parts import COLLECTORS, single_parts
from mapgate_worker.model import Frame

_OUT_OF_RANGE = "an integer is out of range for its type, of 64 bits at most. Cast a value to numeric or float first"
_CHECKED = {"+": pc.add_checked, "-": pc.subtract_checked, "*": pc.multiply_checked, "/": pc.divide_checked}
_GEOGRAPHY = Frame("EPSG:4326", great_circles=True)
_LONLAT_TYPE = ga.wkb().with_crs("EPSG:4326")
_GEOGRAPHY_TYPE = _LONLAT_TYPE.with_edge_type(ga.EdgeType.SPHERICAL)


def _is_geography(arg: Any) -> bool:
    of = pa.array(arg).type
    return is_geometry(of) and of.edge_type != ga.EdgeType.PLANAR


def _shapes(arg: Any) -> Array:
    return shapes_of(pa.array(arg))


def _encoded(shapes: Array, return_type: Any, num_rows: int) -> pa.Array:
    of = pa.field(return_type).type
    return of.wrap_array(pa.array(np.broadcast_to(shapely.to_wkb(shapes, flavor="iso"), num_rows), of.storage_type))


def _like_first(arg_types: Sequence[Any], _constants: Any) -> Any:
    of = pa.field(arg_types[0]).type
    return ga.wkb().with_crs(of.crs).with_edge_type(of.edge_type) if is_geometry(of) else None


def _require_lonlat(arg: Any) -> None:
    frame = frame_of(pa.array(arg).type)
    if frame and not geodesy.is_lonlat(frame):
        raise ValueError("geography takes lon/lat coordinates. Write ST_Transform(geometry, 4326)::geography")


def mapgate_geography(value: Any, *, return_type: Any, num_rows: int) -> pa.Array:
    array = pa.array(value.to_array())
    if is_geometry(array.type):
        _require_lonlat(value)
        return _GEOGRAPHY_TYPE.wrap_array(storage(array).cast(pa.binary()))
    text = pc.replace_substring_regex(array.cast(pa.string()), "(?i)^SRID=4326;", "")
    return _encoded(shapely.from_wkt(text.to_numpy(zero_copy_only=False)), return_type, num_rows)


def mapgate_distance(a: Any, b: Any, *, num_rows: int) -> pa.Array:
    if _is_geography(a) or _is_geography(b):
        _require_lonlat(a)
        _require_lonlat(b)
        return numbers(geodesy.distance(_shapes(a), _GEOGRAPHY, _shapes(b), _GEOGRAPHY), num_rows)
    frames = (frame_of(pa.array(arg).type) for arg in (a, b))
    if len({frame and geodesy.describe(frame) for frame in frames}) > 1:
        raise ValueError("the two geometries have different CRSs. Use ST_Transform or ST_SetSRID on one")
    return numbers(shapely.distance(_shapes(a), _shapes(b)), num_rows)


def mapgate_relate(a: Any, b: Any, name: Any, *, num_rows: int) -> pa.Array:
    first, second = (planar(_shapes(arg), _GEOGRAPHY if _is_geography(arg) else None) for arg in (a, b))
    return numbers(relate(first, second, pa.array(name)[0].as_py()) if num_rows else np.empty(0), num_rows)


def mapgate_area(shape: Any, *, num_rows: int) -> pa.Array:
    shapes = _shapes(shape)
    return numbers(geodesy.area(shapes, _GEOGRAPHY) if _is_geography(shape) else shapely.area(shapes), num_rows)


def _length(shape: Any, dimension: int, num_rows: int) -> pa.Array:
    """As in PostGIS, the sum of the parts of that dimension, whether or not they overlap."""
    shapes = _shapes(shape)
    parts, owner = single_parts(geodesy.parts_of(shapes, dimension))
    lengths = geodesy.length(parts, _GEOGRAPHY) if _is_geography(shape) else shapely.length(parts)
    return numbers(np.where(shapely.is_missing(shapes), np.nan, np.bincount(owner, lengths, len(shapes))), num_rows)


def mapgate_length(shape: Any, *, num_rows: int) -> pa.Array:
    return _length(shape, 1, num_rows)


def mapgate_perimeter(shape: Any, *, num_rows: int) -> pa.Array:
    return _length(shape, 2, num_rows)


def _with_amounts(shape: Any, amount: Any) -> Sequence[Array]:
    return np.broadcast_arrays(_shapes(shape), pa.array(amount).cast(pa.float64()).to_numpy(zero_copy_only=False))


def mapgate_buffer(shape: Any, distance: Any, *, return_type: Any, num_rows: int) -> pa.Array:
    shapes, distances = _with_amounts(shape, distance)
    if not _is_geography(shape):
        return _encoded(shapely.buffer(shapes, distances), return_type, num_rows)
    result = np.full(len(shapes), None)
    for metres in np.unique(distances[np.isfinite(distances)]):
        result[distances == metres] = geodesy.buffer(shapes[distances == metres], _GEOGRAPHY, float(metres))
    return _encoded(result, return_type, num_rows)


def mapgate_expand(shape: Any, margin: Any, *, return_type: Any, num_rows: int) -> pa.Array:
    shapes, margins = _with_amounts(shape, margin)
    return _encoded(shapely.box(*(shapely.bounds(shapes) + np.outer(margins, (-1, -1, 1, 1))).T), return_type, num_rows)


def mapgate_multi(shape: Any, *, return_type: Any, num_rows: int) -> pa.Array:
    shapes = _shapes(shape)
    for single, collect in zip((0, 1, 3), COLLECTORS, strict=True):
        if (rows := shapely.get_type_id(shapes) == single).any():
            shapes[rows] = collect(shapes[rows, None])
    return _encoded(shapes, return_type, num_rows)


def mapgate_from_geojson(text: Any, *, return_type: Any, num_rows: int) -> pa.Array:
    return _encoded(shapely.from_geojson(pa.array(text).to_numpy(zero_copy_only=False)), return_type, num_rows)


def mapgate_rounded(value: Any) -> pa.Array:
    array = pa.array(value.to_array())
    if pa.types.is_decimal(array.type):  # with room for the digit that 9.9 gains
        array = array.cast(pa.decimal256(76, array.type.scale))
    elif not pa.types.is_floating(array.type):
        return array
    return pc.round(array, round_mode="half_towards_infinity").cast(pa.int64())


def _whole(arg_types: Sequence[Any], _constants: Any) -> Any:
    of = pa.field(arg_types[0]).type
    return pa.int64() if pa.types.is_decimal(of) or pa.types.is_floating(of) else of


def mapgate_operand(value: Any, formula: Any, *others: Any) -> Any:
    """`value`, if no integer in the formula overflows. It is in prefix form: `@` is `value`, and each `x` another."""
    stack: list[pa.Array | None] = []
    unread = list(others)
    for symbol in reversed(pa.array(formula)[0].as_py()):
        if symbol in "@x":
            operand = value if symbol == "@" else unread.pop()
            stack.append(pa.array(operand.to_array()) if pa.types.is_integer(pa.field(operand.type).type) else None)
        else:
            stack.append(_checked(symbol, stack.pop(), stack.pop()))
    return value.to_array()


def _checked(symbol: str, *operands: pa.Array | None) -> pa.Array | None:
    """None for what is no integer. Sedona makes a decimal of an unsigned long beside a signed integer."""
    types = [pa.null() if operand is None else operand.type for operand in operands]
    if pa.null() in types or (pa.uint64() in types and any(map(pa.types.is_signed_integer, types))):
        return None
    try:
        return _CHECKED[symbol](*operands)
    except pa.ArrowInvalid:
        if symbol == "/":  # Sedona reports its own
            return None
        raise ValueError(_OUT_OF_RANGE) from None


def mapgate_total(total: Any, negated: Any) -> pa.Array:
    """`negated` is summed in a type that can't wrap round. Each wrap parts the two by 2**64."""
    array = pa.array(total.to_array())
    if pa.types.is_integer(array.type):
        gaps = pc.add(*(each.cast(pa.float64(), safe=False) for each in (array, pa.array(negated.to_array()))))
        if pc.greater(pc.abs(gaps), 2.0**63).true_count:
            raise ValueError(_OUT_OF_RANGE)
    return array


UDFS = [
    *map(arrow_udf(lambda arg_types, _constants: arg_types[0]), (mapgate_operand, mapgate_total)),
    arrow_udf(_whole)(mapgate_rounded),
    *map(arrow_udf(pa.float64()), (mapgate_distance, mapgate_relate, mapgate_area, mapgate_length, mapgate_perimeter)),
    *map(arrow_udf(_like_first), (mapgate_buffer, mapgate_expand, mapgate_multi)),
    arrow_udf(_GEOGRAPHY_TYPE)(mapgate_geography),
    arrow_udf(_LONLAT_TYPE)(mapgate_from_geojson),
]
