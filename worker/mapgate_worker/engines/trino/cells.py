"""A grid over a polygon, which settles whether most shapes lie in it without a look at its edges."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import shapely

from mapgate_worker.engines.trino.lambdas import let
from mapgate_worker.engines.trino.literals import literal, number
from mapgate_worker.model import Kind, Type

NODES = 128
STEPS = 8
"""The distance between two nodes, in the steps by which clearances are counted."""
_MARGIN = 3
"""Keeps the outermost nodes clear of the polygon, so that they can stand for all that lies beyond."""
_BYTES_FOR_A_JOIN = 8000
"""A join takes about as long for each row as a test against so much of a shape."""


@dataclass(frozen=True, slots=True)
class Cells:
    """Each node has a signed byte, its clearance: a square that reaches so many steps from it is clear of the outline.

    It is positive inside the polygon. A shape whose box stays within a node's square is on that node's side.
    """

    origin: tuple[float, float]
    size: tuple[float, float]
    clearances: bytes

    def verdict(self, geometry: str) -> str:
        """SQL: true for a shape that is wholly inside, false for one wholly outside, and NULL where it can't tell."""
        box: dict[str, str] = {}
        for axis, start, size in zip("XY", self.origin, self.size, strict=True):
            low, high, across = f"ST_{axis}Min($a)", f"ST_{axis}Max($a)", number(2 * size)
            middle = f"({low} + {high} - {number(2 * start)}) / {across}"
            box |= {
                axis: f"least({NODES - 1}e0, greatest(0e0, {middle}))",
                f"half{axis}": f"({high} - {low}) / {across}",
            }
        reach = "greatest(abs($X - round($X)) + $halfX, abs($Y - round($Y)) + $halfY)"
        place = f"TRY_CAST(round($X) * {NODES}e0 + round($Y) + 1e0 AS bigint)"
        byte = f"substr({literal(self.clearances, Type(Kind.BYTES))}, {place}, 1)"
        clearance = f"from_big_endian_32({byte} || X'000000') / {number(2**24 * STEPS)}"
        side = f"CASE sign(truncate({clearance} / ({reach} + 1e-9))) WHEN 1e0 THEN true WHEN -1e0 THEN false END"
        return let({"a": geometry}, box, result=side)


@lru_cache(32)
def cells_over(wkb: bytes) -> Cells | None:
    """None where it would leave so many shapes unsettled that a join is quicker."""
    from scipy.ndimage import distance_transform_cdt

    polygon = shapely.from_wkb(wkb)
    if not polygon.area:
        return None
    low, high = shapely.bounds(polygon).reshape(2, 2)
    size = (high - low) / (NODES - 2 * _MARGIN)
    origin = low - _MARGIN * size
    in_steps = shapely.transform(polygon, lambda xy: (xy - origin) / size * STEPS)
    if min(1, STEPS * in_steps.length / in_steps.area) * len(wkb) > _BYTES_FOR_A_JOIN:
        return None
    clear = np.ones((NODES * STEPS, NODES * STEPS), bool)
    x, y = shapely.get_coordinates(shapely.segmentize(shapely.boundary(in_steps), 0.5)).round().astype(int).T
    clear[x, y] = False  # all of the outline is within 0.75 of one of these
    steps = np.clip(distance_transform_cdt(clear, "chessboard")[::STEPS, ::STEPS] - 1, 0, 127)
    shapely.prepare(in_steps)
    signed = np.where(shapely.contains_xy(in_steps, *np.indices((NODES, NODES)) * STEPS), steps, -steps)
    return Cells(tuple(origin.tolist()), tuple(size.tolist()), signed.astype(np.int8).tobytes())
