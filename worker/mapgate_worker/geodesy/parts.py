"""Takes arrays of shapes apart into flat arrays of vertices, and puts them together again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from mapgate_worker.geodesy.earth import Array

POINT, MULTIPOINT, COLLECTION = 0, 4, 7
COLLECTORS = (shapely.multipoints, shapely.multilinestrings, shapely.multipolygons)
WKB_POINT = np.dtype([("order", "u1"), ("type", "<u4"), ("xy", "<f8", 2)])


def as_shapes(shapes: Any) -> Array:
    """A flat array, from an array, a list or one shape."""
    return np.asarray(shapes, dtype=object).reshape(-1)


def wkb_coordinates(encoded: Sequence[Any]) -> Array | None:
    """A row for each, if all are plain points. This is many times as quick as making shapes of them."""
    if not encoded or not all(encoded) or len(encoded[0]) != WKB_POINT.itemsize:
        return None
    joined = b"".join(encoded)
    if len(joined) != len(encoded) * WKB_POINT.itemsize:
        return None
    points = np.frombuffer(joined, WKB_POINT)
    return points["xy"] if ((points["order"] == 1) & (points["type"] == 1)).all() else None


def present(shapes: Array) -> Array:
    return np.asarray(shapely.get_num_coordinates(shapes) > 0)


def point_coordinates(shapes: Array) -> Array | None:
    """A row for each shape, NaN where it is missing, if all are single points."""
    kinds = shapely.get_type_id(shapes)
    if kinds.max(initial=POINT) > POINT:
        return None
    xy: Array = shapely.get_coordinates(shapes)
    if len(xy) == len(shapes):
        return xy
    rows = np.full((len(shapes), 2), np.nan)
    rows[present(shapes)] = xy
    return rows


def repaired(shapes: Array) -> Array:
    """Valid shapes. Parts that overlap are merged, and a polygon with no area becomes its line."""
    broken = ~shapely.is_valid(shapes) & present(shapes)
    if broken.any():
        shapes = shapes.copy()
        shapes[broken] = shapely.make_valid(shapes[broken], method="structure")
    return shapes


def single_parts(shapes: Array) -> tuple[Array, Array]:
    """Every point, line and polygon that is not empty, in order, and the index of its shape."""
    parts, owner = shapes, np.arange(len(shapes))
    while (shapely.get_type_id(parts) >= MULTIPOINT).any():
        parts, index = shapely.get_parts(parts, return_index=True)
        owner = owner[index]
    kept = present(parts)
    return parts[kept], owner[kept]


def parts_of(shapes: Array, dimension: int) -> Array:
    """Each shape's parts of one dimension, as one shape; None or empty where it has none."""
    found: Array = np.where(shapely.get_dimensions(shapes) == dimension, shapes, None)  # type: ignore[call-overload]
    for index in np.flatnonzero(shapely.get_type_id(shapes) == shapely.GeometryType.GEOMETRYCOLLECTION):
        parts, _ = single_parts(shapes[index : index + 1])
        found[index] = COLLECTORS[dimension](parts[shapely.get_dimensions(parts) == dimension])
    return found


def blanks(like: Array, empty: Any) -> Array:
    """The empty shape, or None where `like` has None."""
    shapes = np.full(len(like), None)
    shapes[~shapely.is_missing(like)] = empty
    return shapes


def gathered(parts: Array, owner: Array, like: Array) -> Array:
    """The inverse of `single_parts`. Shapes stay missing, or multi-part, where they are so in `like`."""
    kinds = shapely.get_type_id(like)
    shapes = blanks(like, shapely.GeometryCollection())
    dimension = shapely.get_dimensions(parts)
    count = np.bincount(owner, minlength=len(like))
    alone = ((count == 1) & (kinds < MULTIPOINT))[owner]
    shapes[owner[alone]] = parts[alone]
    left = ~alone
    for wanted, collect in enumerate(COLLECTORS):
        uniform = left & (np.bincount(owner[dimension == wanted], minlength=len(like)) == count)[owner]
        if uniform.any():
            collect(parts[uniform], indices=owner[uniform], out=shapes)
        left &= ~uniform
    if left.any():
        shapely.geometrycollections(parts[left], indices=owner[left], out=shapes)
    return shapes


def firsts(groups: Array) -> Array:
    """Marks the first of each run of equal values."""
    marks = np.ones(len(groups), dtype=bool)
    marks[1:] = groups[1:] != groups[:-1]
    return marks


def places(counts: Array) -> Array:
    """0 to count - 1 for each count, end to end."""
    return np.asarray(np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts))


@dataclass(frozen=True, slots=True)
class Paths:
    """Vertices belong to paths (points, lines and rings), and paths to single parts. A shell precedes its holes."""

    xy: Array
    path: Array  # of each vertex
    part: Array  # of each path
    dimension: Array  # of each part

    @classmethod
    def of(cls, parts: Array) -> "Paths":
        holes = shapely.get_num_interior_rings(parts)
        part = np.repeat(np.arange(len(parts)), holes + 1)
        paths = parts[part]
        paths[(holes > 0)[part]] = shapely.get_rings(parts[holes > 0])
        xy, path = shapely.get_coordinates(paths, return_index=True)
        return cls(xy, path, part, shapely.get_dimensions(parts))

    def edges(self) -> Array:
        """The first vertex of each edge."""
        return np.flatnonzero(self.path[1:] == self.path[:-1])

    def finite(self) -> "Paths":
        kept = np.isfinite(self.xy[:, 0] + self.xy[:, 1])
        return self if kept.all() else replace(self, xy=self.xy[kept], path=self.path[kept])

    def parts(self) -> Array:
        """A shape for each part; None where too few vertices are left."""
        dimension = self.dimension[self.part]
        enough = np.bincount(self.path, minlength=len(self.part)) > dimension
        enough &= enough[firsts(self.part)][self.part]
        paths = np.full(len(self.part), None)
        for wanted, build in enumerate((shapely.points, shapely.linestrings, shapely.linearrings)):
            chosen = (enough & (dimension == wanted))[self.path]
            if chosen.any():
                build(self.xy[chosen], indices=self.path[chosen], out=paths)
        parts = paths[firsts(self.part)]
        rings = enough & (dimension == 2)
        if rings.any():
            shapely.polygons(paths[rings], indices=self.part[rings], out=parts)
        return np.asarray(parts)
