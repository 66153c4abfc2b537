"""SQL for areas, lengths and centroids."""

import math

from mapgate_worker.engines.dialect import Term
from mapgate_worker.engines.postgis.spatial.outline import densified, lonlat, planar
from mapgate_worker.engines.postgis.spatial.writer import Writer, has_edges, is_geography, is_wgs84
from mapgate_worker.geodesy.crs import system_of
from mapgate_worker.geodesy.measures import SEAM_WIDTHS

_EQUAL_AREA_SRID = 6933
_LENGTH_STEP_M = "20000"


def area(w: Writer, term: Term) -> str:
    """On an equal-area cylinder, since geography's own area fails on huge shapes and is rough on tiny ones."""
    st, of = w.st, term.type
    polygons = w.flat(term) if of.family == "polygon" else f"{st}CollectionExtract({w.flat(term)}, 3)"

    def on_cylinder(g: str) -> str:
        # Edges bend on the cylinder. This step keeps them within 1e-4 of the shape's mean width, even at a pole.
        cosine = f"greatest(cos(radians(greatest({st}YMax({g}), -{st}YMin({g})))), radians({w.extent(g, 'Y')}) / 8)"
        step = f"greatest(sqrt(0.02 * {cosine} * {st}Area({g}) / {st}Perimeter({g})), {st}Perimeter({g}) / 1e5)"
        centred = f"{st}Translate({st}Segmentize({g}, {step}), -({st}XMin({g}) + {st}XMax({g})) / 2, 0)"
        measured = f"{st}Area({st}Transform({centred}, {_EQUAL_AREA_SRID}))"
        return f"CASE WHEN {st}Area({g}) > 0 THEN {measured} ELSE {st}Area({g}) END"

    if is_geography(of):
        return w.let(w.valid(lonlat(w, Term(w.geography(polygons), term.expr), for_area=True)), on_cylinder)
    if not (of.valid and of.family == "polygon"):  # the polygons of a valid collection may overlap
        polygons = w.valid(polygons)
    return w.let(lonlat(w, Term(polygons, term.expr), for_area=True), on_cylinder)


def length(w: Writer, term: Term) -> str:
    of = term.type

    def in_degrees(g: str) -> str:
        return w.degrees(g, of) if is_geography(of) else densified(w, g, of, _LENGTH_STEP_M)

    def of_lines(g: str) -> str:
        return f"{w.st}LengthSpheroid({in_degrees(g)}, {w.spheroid})"

    def of_polygons(outline: str) -> str:
        seams = system_of(of.frame).seams if of.frame else [180.0]
        return w.let(
            outline,
            lambda d: f"({w.st}LengthSpheroid({d}, {w.spheroid}) - {' - '.join(_cut_m(w, d, seam) for seam in seams)})",
        )

    def merged(g: str) -> str:
        """Geography's polygons. Repair is slow, so it is for invalid ones, and those whose edges cross 180°."""
        st, repaired = w.st, w.valid(lonlat(w, Term(w.geography(g), term.expr), for_area=True))
        suspect = f"NOT {st}IsValid({g}, 0) OR {st}NPoints({st}Segmentize({g}, 180)) > {st}NPoints({g})"
        return f"CASE WHEN {st}NumGeometries({g}) > 1 AND ({suspect}) THEN {repaired} ELSE {in_degrees(g)} END"

    def by_kind(g: str) -> str:  # segmenting a collection fails on an empty member
        lines, polygons = (f"{w.st}CollectionExtract({g}, {kind})" for kind in (2, 3))
        if is_geography(of):
            outline = w.let(polygons, merged)
        else:  # the polygons of a valid collection may overlap. As one shape, they are merged by its repair
            is_collection = f"{w.st}GeometryType({g}) = 'ST_GeometryCollection'"
            outline = in_degrees(f"CASE WHEN {is_collection} THEN {w.valid(polygons)} ELSE {polygons} END")
        return f"({of_lines(lines)} + {of_polygons(outline)})"

    if of.family not in ("polygon", "any"):
        return of_lines(w.flat(term))
    valid = w.flat(term) if of.valid or is_geography(of) else w.valid(w.flat(term))
    return w.let(valid, by_kind) if of.family == "any" or is_geography(of) else of_polygons(in_degrees(valid))


def _cut_m(w: Writer, polygons: str, seam: float) -> str:
    """The metres of edge on both sides of a cut: where edges along that meridian cover it twice."""
    st, height, (least, widest) = w.st, w.extent("geom", "Y"), SEAM_WIDTHS

    def off(lon: str) -> str:
        return f"abs({lon} - {seam!r} - 360 * round(({lon} - {seam!r}) / 360))"

    def turn(end: str, sign: str) -> str:
        return f"floor(({st}{end}({polygons}) {sign} {widest!r} - {seam!r}) / 360)"

    on_seam = (
        f"SELECT {st}MakeLine({st}Point(0, {st}YMin(geom)), {st}Point(0, {st}YMax(geom))) AS edge "
        f"FROM {st}DumpSegments({polygons}) WHERE {height} > 0 "
        f"AND greatest({off(f'{st}XMin(geom)')}, {off(f'{st}XMax(geom)')}) "
        f"< least(greatest({height} / 100, {least!r}), {widest!r})"
    )
    every, once = (f"{st}LengthSpheroid({st}{joined}(edge), {w.spheroid})" for joined in ("Collect", "Union"))
    cut = f"(SELECT 2 * ({every} - {once}) FROM ({on_seam}) edges)"
    return f"coalesce(CASE WHEN {turn('XMin', '-')} < {turn('XMax', '+')} THEN {cut} END, 0)"


def centroid(w: Writer, term: Term) -> str:
    """A geometry. A shape that is split at the seam of its CRS is joined first."""
    st, of = w.st, term.type
    if of.family == "point":
        return w.flat(term)
    plane = planar(w, term) if is_geography(of) else w.flat(term)
    plane = w.valid(plane) if has_edges(of) else plane
    if of.frame is None:
        return f"{st}Centroid({plane})"
    frame, system = of.frame, system_of(of.frame)

    def beside(g: str) -> str:
        outline = g if is_geography(of) else lonlat(w, Term(g, term.expr))
        joined = f"{st}WrapX({outline}, {math.remainder(system.central_meridian, 360)!r}, 360)"

        def centre(j: str) -> str:
            point = f"{st}Centroid({j})"
            if not is_wgs84(of):
                point = f"{st}Transform({point}, {of.srid or w.bind(frame.crs)})"
            else:
                point = f"{st}WrapX({point}, {system.central_meridian + 180!r}, -360)"
            return f"CASE WHEN {w.extent(j, 'X')} < 180 THEN {st}SetSRID({point}, {st}SRID({g})) END"

        wide = f"{w.extent(g, 'X')} > {system.turn / 2!r}"
        return f"coalesce(CASE WHEN {wide} THEN {w.let(joined, centre)} END, {st}Centroid({g}))"

    return w.let(plane, beside)
