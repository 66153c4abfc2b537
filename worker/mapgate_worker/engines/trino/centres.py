"""Centres of mass, as SQL over coordinates. Trino's own for a building can be hundreds of metres off."""

from mapgate_worker.engines.trino.lambdas import refusal, signed_paths
from mapgate_worker.engines.trino.literals import number
from mapgate_worker.geodesy.crs import System

_NO_JOIN = "Trino can't find the centre of a shape that spans half the Earth in this CRS. Store the layer in lon/lat"

# What is known of a path after each vertex. Places are from the corner of its box, which keeps the digits.
_SIGN, _WEST, _SOUTH, _EAST, _UX, _UY, _WEIGHT, _XS, _YS = (f"s[{n}]" for n in range(1, 10))
_VX, _VY = f"(ST_X(v) - {_WEST})", f"(ST_Y(v) - {_SOUTH})"
# An edge weighs as its triangle with that corner, or as its length. Any polygon outweighs all lines, and they points.
_LENGTH = f"sqrt(pow({_VX} - {_UX}, 2) + pow({_VY} - {_UY}, 2))"
_EDGE = f"IF({_SIGN} = 0, {_LENGTH} * 1e-30, {_UX} * {_VY} - {_VX} * {_UY})"
_NONE = "CAST(NULL AS double)"
_START = f"ROW(path[1], ST_XMin(path[2]), ST_YMin(path[2]), ST_XMax(path[2]), {', '.join([_NONE] * 5)})"
_STEP = (
    f"ROW({_SIGN}, {_WEST}, {_SOUTH}, {_EAST}, {_VX}, {_VY}, coalesce({_WEIGHT} + {_EDGE}, 1e-60), "
    f"coalesce({_XS} + {_EDGE} * ({_UX} + {_VX}), 0e0), coalesce({_YS} + {_EDGE} * ({_UY} + {_VY}), 0e0))"
)
_MASS = f"IF({_SIGN} < 0, -1e0, 1e0) * abs({_WEIGHT})"
_CORNERS = f"IF({_SIGN} = 0, 2e0, 3e0)"


def centroid(valid_parts: str, system: System | None) -> str:
    """That of a shape split at the seam of its system lies beside it."""
    axes = (_WEST, _XS), (_SOUTH, _YS)
    moments = (f"{_MASS} * ({corner} + {sums} / {_WEIGHT} / {_CORNERS})" for corner, sums in axes)
    totals, x = [(term, "{} + {}") for term in (_MASS, *moments)], "s[2] / s[1]"
    if system:
        totals += [(_WEST, "least({}, {})"), (_EAST, "greatest({}, {})")]
        is_wide = f"s[5] - s[4] > {number(system.turn / 2)}"
        if system.even_turn:
            middle, turn = system.even_turn
            shift = f"IF({_WEST} < {number(middle)}, {number(turn)}, 0e0)"
            totals += [(f"{_WEST} + {shift}", "least({}, {})"), (f"{_EAST} + {shift}", "greatest({}, {})")]
            totals.append((f"{_MASS} * {shift}", "{} + {}"))
            joined = "(s[2] + s[8]) / s[1]"
            joined += f" - IF({joined} > {number(middle + turn / 2)}, {number(turn)}, 0e0)"
            x = f"IF({is_wide} AND s[7] - s[6] < {number(turn / 2)}, {joined}, {x})"
        else:
            x = f"IF({is_wide}, {refusal(_NO_JOIN)}, {x})"
    of_path = f"reduce(ST_Points(path[2]), {_START}, (s, v) -> {_STEP}, s -> ROW({', '.join(t for t, _ in totals)}))"
    added = ", ".join(add.format(f"s[{n}]", f"p[{n}]") for n, (_, add) in enumerate(totals, 1))
    return (
        f"reduce(transform({signed_paths(valid_parts)}, path -> {of_path}), "
        f"CAST(NULL AS row({', '.join(['double'] * len(totals))})), (s, p) -> IF(s IS NULL, p, ROW({added})), "
        f"s -> IF(s[1] > 0e0, ST_Point({x}, s[3] / s[1])))"
    )
