"""Trino's array lambdas, as the means to name values and to walk a geometry's parts and edges in SQL.

Each level of nested lambdas multiplies the time that Trino takes to plan, so steps are chained and never nested.
Trino compiles an expression anew for each query if it holds a constant array or row, or a lambda that uses a name from
outside itself. So those that run for most rows, such as areas and centres, have neither.
"""

import re
from string import Template

from mapgate_worker.engines.trino.literals import text

UNSUPPORTED_MARK = "mapgate can't: "
"""Begins the message with which a query fails on a row that has no exact answer."""

_PIECE_DEGREES = 1


def each(array: str, names: str, *steps: dict[str, str], result: str) -> str:
    """An array with the result for each element. `names` are an element's, or those of its fields.

    Each step works out further values. It, and the result, write those that came before as $name.
    """
    known = names.split()
    for place, step in enumerate(steps):
        used = {name for later in (*steps[place + 1 :], {"": result}) for name in _names_in(*later.values())}
        values = {name: f"${name}" for name in known if name in used} | step
        array, known = _transformed(array, known, _row(*values.values())), list(values)
    return _transformed(array, known, result)


def let(values: dict[str, str], *steps: dict[str, str], result: str) -> str:
    """The same for one set of values. Trino would work out a repeated expression again."""
    return each(f"ARRAY[{_row(*values.values())}]", " ".join(values), *steps, result=result) + "[1]"


def _names_in(*templates: str) -> list[str]:
    return re.findall(r"\$(\w+)", " ".join(templates))


def _row(*values: str) -> str:
    return values[0] if len(values) == 1 else f"ROW({', '.join(values)})"


def _transformed(array: str, names: list[str], body: str) -> str:
    """Only `body` is a template, and it holds nothing that came from a user."""
    item = "_".join(names)[:24] + "_"
    fields = {name: item if len(names) == 1 else f"{item}[{place}]" for place, name in enumerate(names, 1)}
    return f"transform({array}, {item} -> {Template(body).safe_substitute(fields)})"


def total(numbers: str) -> str:
    return f"reduce({numbers}, 0e0, (so_far, term) -> so_far + term, so_far -> so_far)"


def refusal(reason: str) -> str:
    return f"fail({text(UNSUPPORTED_MARK + reason)})"


def is_collection(g: str) -> str:
    return f"ST_GeometryType({g}) = 'ST_GeomCollection'"


def parts(g: str) -> str:
    """The single points, lines and polygons of a geometry. NULL has one part, which is NULL."""
    members = f"flatten(transform(ST_Geometries({g}), member -> ST_Geometries(member)))"
    members = f"IF(ST_Dimension({g}) = 0, ST_Points({g}), {members})"  # ST_Geometries fails on points with Z or M
    several = f"ST_GeometryType({g}) NOT IN ('ST_Point', 'ST_LineString', 'ST_Polygon')"
    return f"CASE WHEN ST_IsEmpty({g}) THEN repeat({g}, 0) WHEN {several} THEN {members} ELSE ARRAY[{g}] END"


def signed_paths(single_parts: str) -> str:
    """Rows of a sign and a geometry with one path. The sign is 1 for a shell, -1 for a hole, and otherwise 0."""
    holes = "transform(ST_InteriorRings(part), hole -> ROW(-1, hole))"
    rings = f"WHEN ST_NumInteriorRing(part) > 0 THEN concat(ARRAY[ROW(1, ST_ExteriorRing(part))], {holes})"
    signed = (
        f"CASE WHEN coalesce(ST_Dimension(part), 0) < 2 THEN ARRAY[ROW(0, part)] {rings} ELSE ARRAY[ROW(1, part)] END"
    )
    return f"flatten(transform({single_parts}, part -> {signed}))"


def paths(single_parts: str) -> str:
    """Rows of each path's sign, and the x and y of each of its vertices."""
    vertices = "transform(ST_Points(path[2]), vertex -> ROW(ST_X(vertex), ST_Y(vertex)))"
    return f"transform({signed_paths(single_parts)}, path -> ROW(path[1], {vertices}))"


def along(vertices: str, value: str) -> str:
    """A value for each edge from `u` to `v`. After the last vertex, `v` is NULL."""
    return f"zip_with({vertices}, slice({vertices}, 2, cardinality({vertices})), (u, v) -> {value})"


def pieces(single_parts: str) -> str:
    """Rows of x, y, dx and dy: lon/lat edges, cut so short that the ellipsoid's scale is nearly even along each.

    The last vertex of a path starts one of no length, so a point has one too.
    """
    edge = "ROW(u[1], u[2], coalesce(v[1] - u[1], 0e0), coalesce(v[2] - u[2], 0e0))"
    edges = f"coalesce({along('path[2]', edge)}, ARRAY[NULL])"
    n = f"ceil((abs(e[3]) + abs(e[4])) / {_PIECE_DEGREES})"
    piece = f"ROW(e[1] + e[3] * i / {n}, e[2] + e[4] * i / {n}, e[3] / {n}, e[4] / {n})"
    cut = f"IF({n} > 1, transform(sequence(0, CAST({n} AS bigint) - 1), i -> {piece}), ARRAY[e])"
    return f"flatten(transform(flatten(transform({paths(single_parts)}, path -> {edges})), e -> {cut}))"
