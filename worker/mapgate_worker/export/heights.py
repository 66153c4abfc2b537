"""Moves shapes to another CRS with their heights, which `geodesy` ignores."""

import numpy as np
import shapely

from mapgate_worker.geodesy.crs import system_of
from mapgate_worker.geodesy.domain import domain_of
from mapgate_worker.geodesy.earth import Array
from mapgate_worker.geodesy.parts import gathered, single_parts
from mapgate_worker.model import Frame

_LONGEST_EDGE_M = 500
"""A change of CRS bends such an edge by a few millimetres."""


def with_heights(shapes: Array, source: Frame, target: Frame) -> Array:
    """Vertex by vertex, for shapes that are not empty. None for one that must be cut, or traced along great circles."""
    system, domain = system_of(source), domain_of(system_of(target))

    def to_lonlat(xyz: Array) -> Array:
        lon, lat = system.to_lonlat(xyz[:, :2]).T
        return np.column_stack([lon - 360 * np.rint((lon - domain.centre) / 360), lat, xyz[:, 2]])

    def from_lonlat(xyz: Array) -> Array:
        return np.column_stack([domain.project(xyz[:, :2]), xyz[:, 2]])

    lonlat, owner = shapely.get_coordinates(shapes, include_z=True, return_index=True)
    lonlat, starts = to_lonlat(lonlat)[:, :2], np.searchsorted(owner, np.arange(len(shapes)))
    boxes = np.hstack([np.minimum.reduceat(lonlat, starts), np.maximum.reduceat(lonlat, starts)])
    whole = (boxes[:, 2] - boxes[:, 0] < 180) & ~(source.great_circles & (shapely.get_dimensions(shapes) > 0))
    whole[whole] = domain.covers(boxes[whole])
    result = np.where(whole, shapes, None)  # type: ignore[call-overload]
    # Seen from above, a wall is an invalid polygon, which GEOS would drop.
    dense = shapely.is_valid(result) & (shapely.length(result) * system.unit_m > _LONGEST_EDGE_M)
    filled = gathered(*single_parts(result[dense]), result[dense])  # an empty part would crash GEOS
    result[dense] = shapely.segmentize(filled, _LONGEST_EDGE_M / system.unit_m)
    return shapely.transform(result, lambda xyz: from_lonlat(to_lonlat(xyz)), include_z=True)  # type: ignore[no-any-return]
