"""Areas and lengths, integrated on the ellipsoid along edges that are straight in lon/lat; and centroids."""

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely

from mapgate_worker.geodesy.crs import system_of
from mapgate_worker.geodesy.earth import DEGREE_M, GEOD, Array, wrapped, zone_area
from mapgate_worker.geodesy.outline import lonlat_paths, to_lonlat
from mapgate_worker.geodesy.parts import COLLECTION, Paths, as_shapes, firsts, parts_of, repaired, single_parts
from mapgate_worker.geodesy.reframing import reframe
from mapgate_worker.geodesy.tracing import TOLERANCE_M
from mapgate_worker.model import LONLAT, Frame

_SHORT_RULE, _LONG_RULE = np.polynomial.legendre.leggauss(2), np.polynomial.legendre.leggauss(24)
_AREA_ERROR = 1e-5
SEAM_WIDTHS = 1.1e-5, 1.1e-4
"""Published data stops short of a seam. An edge is on it within 1 % of its height, kept between these degrees."""


def area(shapes: Any, frame: Frame) -> Array:
    """Square metres of the polygonal parts, repaired first; NaN where a shape is missing."""
    shapes = as_shapes(shapes)
    # An outline that strays by a share of the shape's mean width changes its area by no more than that share.
    width_m = shapely.area(shapes) / np.maximum(shapely.length(shapes), 1e-300) * system_of(frame).unit_m
    if frame.great_circles:  # across 180°, only the latitudes tell anything of the size
        west, south, east, north = shapely.bounds(shapes).T
        width_m = np.where(east - west > 180, (north - south) * DEGREE_M / 100, width_m)
    tolerance_m = np.where(width_m > 1e-3, np.clip(width_m * _AREA_ERROR, 1e-5, 1.0), TOLERANCE_M)
    parts, owner = single_parts(to_lonlat(parts_of(shapes, 2), frame, tolerance_m))
    polygonal = shapely.get_dimensions(parts) == 2  # a repair may leave lines
    paths = Paths.of(parts[polygonal])
    edges = paths.edges()
    ring = paths.path[edges]
    # Measuring from a ring's own latitude keeps the digits of a small parcel.
    base = zone_area(paths.xy[np.searchsorted(paths.path, np.arange(len(paths.part))), 1])[ring]
    step = paths.xy[edges + 1] - paths.xy[edges]
    strips = (_mean_along(paths.xy[edges], step, lambda lat, _: zone_area(lat)) - base) * step[:, 0]
    rings = np.abs(np.bincount(ring, strips, len(paths.part))) * np.where(firsts(paths.part), 1, -1)
    return _totals(shapes, owner[polygonal][paths.part], rings)


def length(shapes: Any, frame: Frame) -> Array:
    """Metres of the lines, and of polygons' outlines but for their cuts; NaN where a shape is missing."""
    shapes = as_shapes(shapes)
    # The polygons of a valid collection may overlap. As one shape, they are merged by its repair.
    mixed = shapely.get_type_id(shapes) == COLLECTION
    if frame.great_circles:
        several = ~mixed & (shapely.get_dimensions(shapes) == 2) & (shapely.get_num_geometries(shapes) > 1)
        mixed[several] = _may_overlap(shapes[several])
    if not mixed.any():
        return _length(shapes, frame)
    totals = _length(np.where(mixed, parts_of(shapes, 1), shapes), frame)
    polygons = parts_of(shapes[mixed], 2)
    outlines = _length(to_lonlat(polygons, frame), LONLAT) if frame.great_circles else _length(polygons, frame)
    totals[mixed] = np.nan_to_num(totals[mixed]) + outlines
    return totals


def _may_overlap(polygons: Array) -> Array:
    """Of geography, whose repair is slow. With an edge across 180°, its coordinates can't show that it is valid."""
    parts, owner = single_parts(polygons)
    paths = Paths.of(parts)
    edges = paths.edges()
    across = edges[np.abs(paths.xy[edges + 1, 0] - paths.xy[edges, 0]) > 180]
    suspect: Array = ~shapely.is_valid(polygons)
    suspect[owner[paths.part[paths.path[across]]]] = True
    return suspect


def _length(shapes: Array, frame: Frame) -> Array:
    shapes = shapes if frame.great_circles else repaired(shapes)
    parts, owner = single_parts(shapes)
    nominal_m = np.nan_to_num(shapely.length(parts)) * system_of(frame).unit_m
    paths = lonlat_paths(parts, frame, np.clip(nominal_m * 1e-7, TOLERANCE_M, 1.0))
    edges = paths.edges()
    start, end, part = paths.xy[edges], paths.xy[edges + 1], paths.part[paths.path[edges]]
    step = end - start
    totals = _totals(shapes, owner[part], _mean_along(start, step, _speed))
    width = np.where(paths.dimension[part] == 2, np.clip(np.abs(step[:, 1]) / 100, *SEAM_WIDTHS), 0)
    for seam in system_of(frame).seams:
        off = wrapped(start[:, 0] - seam)
        on_seam = np.flatnonzero(np.maximum(np.abs(off), np.abs(off + step[:, 0])) < width)
        for shape in np.unique(owner[part[on_seam]]):
            own = on_seam[owner[part[on_seam]] == shape]
            totals[shape] -= 2 * _overlap_m(start[own, 1], end[own, 1])
    return totals


def _overlap_m(lats_a: Array, lats_b: Array) -> float:
    """Of edges along one meridian, the metres that an earlier one has covered. A cut has an edge on either side."""
    order = np.argsort(np.minimum(lats_a, lats_b))
    south, north = np.minimum(lats_a, lats_b)[order], np.maximum(lats_a, lats_b)[order]
    reached = np.clip(np.maximum.accumulate(north)[:-1], south[1:], north[1:])
    return float(_mean_along(np.outer(south[1:], (0, 1)), np.outer(reached - south[1:], (0, 1)), _speed).sum())


def centroid(shapes: Any, frame: Frame) -> Array:
    """The centre of mass in the frame's plane. That of a shape split at 180° lies beside it, not half a world away."""
    shapes, plane = as_shapes(shapes), Frame(frame.crs)
    shapes = repaired(reframe(shapes, frame, plane))
    centres: Array = shapely.centroid(shapes)
    west, _, east, _ = shapely.bounds(shapes).T
    wide = np.flatnonzero(east - west > system_of(frame).turn / 2)
    if len(wide):
        seam = system_of(frame).central_meridian + 180
        joined = to_lonlat(shapes[wide], plane, centre=seam)
        west, _, east, _ = shapely.bounds(joined).T
        split = east - west < 180
        centres[wide[split]] = reframe(to_lonlat(shapely.centroid(joined[split]), LONLAT), LONLAT, plane)
    return centres


def _speed(lat: Array, step: Array) -> Array:
    """Metres that a whole step would cover at this latitude."""
    squared_sine = np.sin(np.radians(lat)) ** 2
    w = 1 - GEOD.es * squared_sine
    east, north = np.radians(step.T)
    return np.asarray(GEOD.a * np.sqrt((east**2 * (1 - squared_sine) + (north * (1 - GEOD.es) / w) ** 2) / w))


def _mean_along(start: Array, step: Array, value: Callable[[Array, Array], Array]) -> Array:
    """The mean of a function of latitude over each edge, by Gauss's rule."""
    means = np.empty(len(start))
    long = np.abs(step[:, 0]) + np.abs(step[:, 1]) > 1
    for chosen, (nodes, weights) in ((~long, _SHORT_RULE), (long, _LONG_RULE)):
        lat, steps = start[chosen, 1], step[chosen]
        means[chosen] = weights @ value(lat + steps[:, 1] * (nodes[:, None] + 1) / 2, steps) / 2
    return means


def _totals(shapes: Array, owner: Array, values: Array) -> Array:
    return np.where(shapely.is_missing(shapes), np.nan, np.bincount(owner, values, len(shapes)))
