"""Follows edges from one plane to another, adding vertices only where the image of an edge bends."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mapgate_protocol.errors import ToolError
from mapgate_worker.geodesy.earth import DEGREE_M, GEOD, Array, directions, positions, wrapped
from mapgate_worker.geodesy.parts import Paths, places

TOLERANCE_M = 0.005
"""How far a traced edge may stray from the true one: a tenth of the least error that a distance may have."""
MOST_ADDED_VERTICES = 10_000_000

Test = Callable[[Array], Array]
Mapping = Callable[[Array, Array], Array]
"""The images of points, given the index of the part that each belongs to."""

_ROUGH_M = 100.0
_MOST_PIECES = 48
_MOST_ROUNDS = 8
_EDGES_AT_ONCE = 16_384
_SHORTEST_M = 0.001


def trace_to_lonlat(paths: Paths, mapping: Mapping, unit_m: float, tolerance_m: Array) -> Paths:
    """Lon/lat paths for edges that are straight in a plane. `tolerance_m` has a value for each part."""
    return _trace(paths, mapping(paths.xy, paths.part[paths.path]), mapping, unit_m, tolerance_m, to_lonlat=True)


def trace_great_circles(paths: Paths, tolerance_m: Array) -> Paths:
    # Seen from the centre of the sphere, a chord is its great circle.
    chords = replace(paths, xy=directions(paths.xy).T)
    return _trace(chords, paths.xy, lambda points, _: positions(points.T), GEOD.a, tolerance_m, to_lonlat=True)


def trace_from_lonlat(paths: Paths, mapping: Mapping, tolerance_m: Array, is_rough: Test | None = None) -> Paths:
    """Paths in a plane, for edges that are straight in lon/lat. `is_rough` picks unimportant ones by their middle."""
    image = mapping(paths.xy, paths.part[paths.path])
    return _trace(paths, image, mapping, DEGREE_M, tolerance_m, to_lonlat=False, is_rough=is_rough)


def _trace(
    paths: Paths,
    image: Array,
    mapping: Mapping,
    unit_m: float,
    tolerance_m: Array,
    to_lonlat: bool,
    is_rough: Test | None = None,
) -> Paths:
    source, path, edges = paths.xy, paths.path, paths.edges()

    def pieces_for(edges: Array) -> Array:
        step, part = source[edges + 1] - source[edges], paths.part[path[edges]]
        nominal_m = np.sqrt(np.einsum("ij,ij->i", step, step)) * unit_m
        lat = (image if to_lonlat else source)[edges, 1]
        # An edge bends no more sharply than a fraction of its parallel does, so short ones need no test.
        doubtful = ~(nominal_m**2 <= tolerance_m[part] * GEOD.a * np.cos(np.radians(lat))) & (nominal_m > _SHORTEST_M)
        pieces = np.ones(len(edges))
        if not doubtful.any():
            return pieces
        edges, step, part = edges[doubtful], step[doubtful], part[doubtful]
        # Two probes, since an edge that bends both ways passes through its chord's middle.
        probes = [mapping(source[edges] + step * share, part) for share in (1 / 3, 2 / 3)]
        curve = np.stack([image[edges], *probes, image[edges + 1]])
        stray = _stray_in_lonlat(curve) if to_lonlat else _stray_in_plane(curve, source[edges], step)
        allowed_m = tolerance_m[part]
        if is_rough:
            allowed_m = np.maximum(allowed_m, _ROUGH_M * is_rough(source[edges] + step / 2))
        placed = np.isfinite(curve[..., 0])
        leaves_the_map = placed.any(axis=0) & ~placed.all(axis=0)
        pieces[doubtful] = np.where(leaves_the_map, 8, np.ceil(np.sqrt(1.2 * stray / allowed_m)))
        return pieces

    for _ in range(_MOST_ROUNDS):
        batches = range(0, max(len(edges), 1), _EDGES_AT_ONCE)
        pieces = np.concatenate([pieces_for(edges[start : start + _EDGES_AT_ONCE]) for start in batches])
        bent = pieces > 1
        if not bent.any():
            break
        counts = np.ones(len(source), dtype=np.intp)
        counts[edges[bent]] = np.minimum(pieces[bent], _MOST_PIECES)
        if counts.sum() > len(paths.xy) + MOST_ADDED_VERTICES:
            raise ToolError(
                "too_large",
                f"Following these shapes' long edges exactly takes over {MOST_ADDED_VERTICES:,} vertices. "
                "Use fewer shapes, or a smaller area.",
            )
        origin, place = np.repeat(np.arange(len(source)), counts), places(counts)
        added = np.flatnonzero(place)
        start = origin[added]
        # From the middle, so that neighbours, which run along their shared edge in opposite ways, get the same points.
        share = (2 * place[added] - counts[start]) / counts[start]
        first, last = source[start], source[start + 1]
        points = (first + last + (last - first) * share[:, None]) / 2
        source, image, path = source[origin], image[origin], path[origin]
        source[added], image[added] = points, mapping(points, paths.part[path[added]])
        edges = np.flatnonzero(counts[origin] > 1)
    return replace(paths, xy=image, path=path).finite()


def _stray_in_lonlat(curve: Array) -> Array:
    """Metres between four points along an edge and the straight lon/lat line from the first to the last."""
    turns = wrapped(np.diff(curve[..., 0], axis=0))
    east, north = np.cumsum(turns, axis=0), curve[1:, :, 1] - curve[0, :, 1]
    narrowing = np.cos(np.radians(curve[1:3, :, 1]))
    stray = _off_chord(east[:2] * narrowing, north[:2], east[2] * narrowing, north[2]) * DEGREE_M
    # A step must be well under half a turn for its direction to be known.
    return np.where(np.abs(turns).sum(axis=0) > 100, np.inf, stray)


def _stray_in_plane(curve: Array, start: Array, step: Array) -> Array:
    """The same in a plane, whose scale is judged by the edge's own length on the ground."""
    x, y = np.moveaxis(curve[1:] - curve[0], 2, 0)
    ground_m = np.hypot(step[:, 0] * np.cos(np.radians(start[:, 1] + step[:, 1] / 2)), step[:, 1]) * DEGREE_M
    drawn = np.linalg.norm(np.diff(curve, axis=0), axis=2).sum(axis=0)
    return np.asarray(_off_chord(x[:2], y[:2], x[2], y[2]) * ground_m / np.maximum(drawn, 1e-300))


def _off_chord(x: Array, y: Array, end_x: Array, end_y: Array) -> Array:
    along = np.clip((x * end_x + y * end_y) / np.maximum(end_x**2 + end_y**2, 1e-300), 0, 1)
    return np.asarray(np.hypot(x - along * end_x, y - along * end_y).max(axis=0))
