"""Shapes at 180°, at the poles, and of the whole world; invalid, empty and mixed ones; and near ties."""

import numpy as np
import pyproj
import pytest
import shapely
from shapely import from_wkt

from mapgate_worker import geodesy
from mapgate_worker.model import FLOAT, LONLAT, Frame
from mapgate_worker.plan.expressions import Op
from tests.support import oracle
from tests.support.oracle import GEOD, Site

GEOGRAPHY = Frame("EPSG:4326", great_circles=True)
GLOBE = Site("globe", geography=True)
EARTH_M2 = 510_065_621_724_088
WORLD = shapely.box(-180, -90, 180, 90)
FIJI = from_wkt("POLYGON ((179 -18, -179 -18, -179 -16, 179 -16, 179 -18))")
BOW_TIE = from_wkt("POLYGON ((0 0, 0.01 0.01, 0.01 0, 0 0.01, 0 0))")


def metres(*coordinates):
    return GEOD.inv(*coordinates)[2]


@pytest.mark.parametrize("frame", [LONLAT, GEOGRAPHY, Frame("EPSG:3857")], ids=["lonlat", "geography", "projected"])
@pytest.mark.parametrize("kind", ["POINT", "LINESTRING", "POLYGON", "MULTIPOLYGON", "GEOMETRYCOLLECTION"])
def test_missing_and_empty_shapes_have_no_distance_and_no_size(ruler, frame, kind):
    nothing = [None, from_wkt(f"{kind} EMPTY")]
    for other in (shapely.Point(1, 1), shapely.box(0, 0, 1, 1)):
        assert np.isnan(ruler.distance(nothing, frame, [other], LONLAT)).all()
    assert ruler.area(nothing, frame) == pytest.approx([np.nan, 0], nan_ok=True)
    assert ruler.length(nothing, frame) == pytest.approx([np.nan, 0], nan_ok=True)
    for shapes in (ruler.to_lonlat(nothing, frame), ruler.centroid(nothing, frame)):
        assert not shapely.get_num_coordinates(shapes).any()


def test_heights_are_ignored(ruler):
    ends = [from_wkt("POINT Z (33 0 0)")], [from_wkt("POINT Z (33.001 0 100)")]
    slope = [from_wkt("LINESTRING Z (33.001 0 100, 33.002 0 900)")]
    expected = pytest.approx([metres(33, 0, 33.001, 0)], abs=1e-3)
    assert ruler.distance(ends[0], LONLAT, ends[1], LONLAT) == expected
    assert ruler.distance(ends[0], LONLAT, slope, LONLAT) == expected
    assert ruler.length(slope, LONLAT) == expected


def test_invalid_polygons_are_repaired(ruler):
    overlapping = shapely.MultiPolygon([shapely.box(0, 0, 2, 1), shapely.box(1, 0, 3, 1)])
    flat = from_wkt("POLYGON ((0 0, 1 0, 2 0, 0 0))")
    expected = [oracle.area(shapely.box(0, 0, 0.01, 0.01)) / 2, oracle.area(shapely.box(0, 0, 3, 1)), 0]
    assert ruler.area([BOW_TIE, overlapping, flat], LONLAT) == pytest.approx(expected, rel=1e-4)
    assert ruler.area([BOW_TIE], GEOGRAPHY) == pytest.approx(expected[:1], rel=1e-4)
    points = shapely.points([(0.001, 0.005), (1.5, 0.5), (1, 1)])
    found = ruler.distance([BOW_TIE, overlapping, flat], LONLAT, points, LONLAT)
    assert found == pytest.approx([0, 0, metres(1, 0, 1, 1)], rel=1e-5)


def test_collections(ruler):
    box, line = shapely.box(10, 50, 11, 51), from_wkt("LINESTRING (12 50, 12 51)")
    inner = shapely.GeometryCollection([shapely.MultiLineString([line]), shapely.Polygon()])
    shapes = [shapely.GeometryCollection([shapely.Point(14, 50), box, inner])]
    assert ruler.area(shapes, LONLAT) == pytest.approx([oracle.area(box)], rel=1e-4)
    assert ruler.length(shapes, LONLAT) == pytest.approx([oracle.length(box) + oracle.length(line)], rel=1e-4)
    points = shapely.points([(10.5, 50.5), (12, 52), (14, 49)])
    expected = [0, metres(12, 51, 12, 52), metres(14, 50, 14, 49)]
    assert ruler.distance(shapes, LONLAT, points, LONLAT) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("frame", "west", "south", "size"),
    [(LONLAT, 10, 50, 1), (GEOGRAPHY, 10, 50, 0.1), (GEOGRAPHY, 179.82, 50, 0.1), (Frame("EPSG:3067"), 4e5, 7e6, 1e3)],
    ids=["lonlat", "geography", "across_180", "projected"],
)
def test_the_outline_of_a_collection_is_that_of_its_merged_polygons(ruler, frame, west, south, size):
    def placed(shape):
        return shapely.transform(shape, lambda xy: xy * size + (west, south))

    def stored(shape):
        turned = shapely.transform(placed(shape), lambda xy: xy - (xy[:, :1] > 180) * (360, 0))
        return turned if frame.great_circles else placed(shape)

    def expected(shape):
        to_lonlat = pyproj.Transformer.from_crs(frame.crs, 4326, always_xy=True).transform
        dense = shapely.get_coordinates(placed(shapely.segmentize(shape, 0.1)))
        return GEOD.line_length(*to_lonlat(*dense.T))

    box, line = shapely.box(0, 0, 2, 2), from_wkt("LINESTRING (0 5, 1 6)")
    others = [
        shapely.box(1, 1, 3, 3),
        shapely.box(0.5, 0.5, 1, 1),
        box,
        shapely.box(2, 0, 4, 2),
        shapely.box(0, 2, 2, 4),
    ]
    shapes = [shapely.GeometryCollection([box, line, shapely.GeometryCollection([other])]) for other in others]
    lengths = [expected(box | other) + expected(line) for other in others]
    found = ruler.length([*map(stored, [*shapes, line, box]), None], frame)
    assert found == pytest.approx([*lengths, expected(line), expected(box), np.nan], rel=5e-4, nan_ok=True)
    invalid = [stored(shapely.MultiPolygon([box, other])) for other in others]
    outlines = [expected(box | other) for other in others]
    assert ruler.length(invalid, frame) == pytest.approx(outlines, rel=5e-4)
    assert ruler.length([*invalid, stored(line)], frame) == pytest.approx([*outlines, expected(line)], rel=5e-4)


def test_an_empty_part_of_a_multipolygon_has_no_outline(ruler):
    shape = from_wkt("MULTIPOLYGON (EMPTY, ((0 0, 1 0, 1 1, 0 0)))")
    assert ruler.length([shape], GEOGRAPHY) == pytest.approx([GEOD.line_length([0, 1, 1, 0], [0, 0, 1, 0])], rel=5e-4)


def test_a_great_circle_that_two_polygons_of_a_collection_share_is_no_outline(ruler):
    random, square = np.random.default_rng(0), np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    sizes, places = 10 ** random.uniform(-3, 1, (30, 1, 1)), random.uniform(-60, 60, (30, 1, 2))
    corners = (square + random.uniform(-0.2, 0.2, (30, 4, 2))) * sizes + places
    halves = shapely.geometrycollections(shapely.polygons(corners[:, [[0, 1, 2], [0, 2, 3]]]))
    expected = [GEOD.line_length(*each[[0, 1, 2, 3, 0]].T) for each in corners]
    assert ruler.length(halves, GEOGRAPHY) == pytest.approx(expected, rel=5e-4)


def test_the_whole_world(ruler):
    assert ruler.area([WORLD, shapely.box(-180, 0, 180, 90)], LONLAT) == pytest.approx([EARTH_M2, EARTH_M2 / 2])
    edge = 20037508.342789244
    band = EARTH_M2 - 2 * oracle.area(shapely.box(-180, 85.0511287798, 180, 90), steps=3000)
    assert ruler.area([shapely.box(-edge, -edge, edge, edge)], Frame("EPSG:3857")) == pytest.approx([band], rel=1e-5)
    assert ruler.distance([WORLD], LONLAT, shapely.points([(0, 90), (180, 0)]), GEOGRAPHY) == pytest.approx([0, 0])


@pytest.mark.parametrize("sign", [1, -1])
def test_geography_round_a_pole(ruler, sign):
    ring = [(lon, sign * (70 + 5 * (lon % 60 > 0))) for lon in range(-180, 181, 30)]
    closed_by_hand = shapely.Polygon([*ring, (180, sign * 90), (-180, sign * 90)])
    polygons = [shapely.Polygon(ring), shapely.Polygon(ring[::-1]), closed_by_hand]
    expected = oracle.area(polygons[0], GLOBE)
    assert ruler.area(polygons, GEOGRAPHY) == pytest.approx([expected] * 3, rel=1e-4)
    assert ruler.distance(polygons, GEOGRAPHY, [shapely.Point(77, sign * 88)], LONLAT) == pytest.approx([0] * 3)


@pytest.mark.parametrize(
    "box",
    [(-50, -50, 50, 50), (0, 0, 1e5, 1e5), (-1e5, 0, 1e5, 1e5), (-2e7, -2e7, 2e7, 2e7), (-10, -9000, 10, -8000)],
    ids=["round", "corner", "edge", "past the equator", "across 180"],
)
def test_projected_polygons_at_the_pole(ruler, box):
    polygon = shapely.box(*box)
    expected = oracle.area(polygon, Site("polar", 3031))
    expected = EARTH_M2 - expected if box[2] > 1.3e7 else expected
    assert ruler.area([polygon], Frame("EPSG:3031")) == pytest.approx([expected], rel=3e-4)


def test_geography_across_180(ruler):
    (outline,) = ruler.to_lonlat([FIJI], GEOGRAPHY)
    assert shapely.get_num_geometries(outline) == 2
    assert shapely.contains_xy(outline, [179.5, -179.5, 0], -17).tolist() == [True, True, False]
    assert abs(ruler.centroid([FIJI], GEOGRAPHY)[0].x) == pytest.approx(180)


def test_the_centroid_of_a_split_shape_lies_beside_it(ruler):
    split = shapely.MultiPolygon([shapely.box(179, -1, 180, 1), shapely.box(-180, -1, -177, 1)])
    wide = shapely.box(-100, 0, 120, 10)
    assert shapely.get_x(ruler.centroid([split, wide], LONLAT)) == pytest.approx([-179, 10])
    mercator = Site("mercator", 3857)
    projected = shapely.transform(split, lambda xy: mercator.from_lonlat(*xy.T))
    assert ruler.centroid([projected], Frame("EPSG:3857"))[0].x == pytest.approx(mercator.from_lonlat(-179, 0)[0])


@pytest.mark.parametrize("frame", [LONLAT, geodesy.LONLAT_360], ids=["undeclared", "fitted"])
def test_longitudes_from_0_to_360(ruler, frame):
    box, east = shapely.box(170, 10, 200, 20), shapely.box(300, 10, 301, 11)
    assert ruler.area([box, east], frame) == pytest.approx([oracle.area(box), oracle.area(east)], rel=1e-4)
    across, moved, point = ruler.to_lonlat([box, east, shapely.Point(350, 0)], frame)
    assert across.equals(shapely.box(170, 10, 180, 20) | shapely.box(-180, 10, -160, 20))
    assert moved.equals(shapely.box(-60, 10, -59, 11))
    assert point.equals(shapely.Point(-10, 0))
    points = shapely.points([(-170, 15), (-170, 21)])
    assert ruler.distance([box], frame, points, LONLAT) == pytest.approx([0, metres(0, 20, 0, 21)], rel=1e-5)


@pytest.mark.parametrize("frame", [LONLAT, GEOGRAPHY], ids=["lonlat", "geography"])
@pytest.mark.parametrize("radius_m", [900, 2e5, 3e6, 9e6, 1.5e7])
def test_the_nearer_of_two_almost_equally_near_parts(ruler, frame, radius_m):
    """A sphere would rank them wrongly in one of these cases."""
    for lat, azimuths in ((5, (0, 90)), (5, (90, 0)), (40, (180, 100)), (40, (100, 180))):
        lons, lats, _ = GEOD.fwd([20, 20], [lat, lat], azimuths, [radius_m, radius_m * 1.0007])
        parts = shapely.MultiLineString([[(x, y), (x + 1e-7, y)] for x, y in zip(lons, lats, strict=True)])
        found = ruler.distance([parts], frame, [shapely.Point(20, lat)], LONLAT)
        assert found == pytest.approx([radius_m], rel=1e-4)


def test_a_polygon_of_many_vertices(ruler):
    rng, count = np.random.default_rng(3), 20_000
    azimuths = np.linspace(0, 360, count, endpoint=False)
    radii = 2e5 + np.cumsum(rng.normal(0, 60, count))
    lon, lat, _ = GEOD.fwd(np.full(count, 25), np.full(count, 62), azimuths, radii)
    polygon, places = shapely.Polygon(np.c_[lon, lat]), [(31, 62), (25, 40), (-120, -30)]
    expected = [metres(lon, lat, np.full(count, x), np.full(count, y)).min() for x, y in places]
    assert ruler.distance([polygon], LONLAT, shapely.points(places), LONLAT) == pytest.approx(expected, rel=1e-5)
    facing = shapely.transform(polygon, lambda xy: xy * (-1, 1) + (60, 0))
    gap = metres(lon, lat, 60 - lon, lat).min()
    assert ruler.distance([polygon], LONLAT, [facing], LONLAT) == pytest.approx([gap], rel=1e-5)


def test_shapes_that_touch_in_their_own_plane_are_0_apart(ruler):
    a, b = shapely.box(3e5, 66e5, 4e5, 67e5), shapely.Point(4e5, 6_637_123)
    assert ruler.distance([a], Frame("EPSG:3067"), [b], Frame("EPSG:3067")).tolist() == [0]


def test_thin_and_tiny_parcels(ruler):
    for site in (Site("utm", 32635), Site("mercator", 3857), oracle.LONLAT, GLOBE):
        corners = [(25, 70), (25.02, 70.001), (25.01, 70.00053)], [(25, 70), (25.00002, 70), (25, 70.00001)]
        parcels = [shapely.Polygon(site.from_lonlat(*np.transpose(xy))) for xy in corners]
        expected = [oracle.area(parcels[0], site), oracle.area(parcels[1], site, steps=2)]
        assert ruler.area(parcels, Frame(f"EPSG:{site.crs}", site.geography)) == pytest.approx(expected, rel=3e-4)


def test_a_threshold_leaves_each_distance_on_its_own_side(database):
    polygon, lats = shapely.box(0, 0, 10, 10), np.linspace(-1.02, -0.98, 41)
    points = shapely.points(np.full(len(lats), 5), lats)
    found = database.evaluate(Op.DISTANCE, FLOAT, ([polygon], GEOGRAPHY), (points, GEOGRAPHY), option=110_600.0)
    assert (found <= 110_600).tolist() == [metres(5, 0, 5, lat) <= 110_600 for lat in lats]


@pytest.mark.parametrize(
    ("frame", "seam"),
    [(LONLAT, 180), (GEOGRAPHY, 180), (Frame("EPSG:3857"), 180), (Frame("EPSG:3832"), -30)],
    ids=["lonlat", "geography", "mercator", "pacific"],
)
def test_a_cut_at_the_seam_is_no_part_of_an_outline(ruler, frame, seam):
    """The two sides meet from 10° to 10.1°. The rest of the western one's edge is a true border."""
    short = 1e-9
    west, east = shapely.box(seam - 0.1, 10, seam - short, 10.3), shapely.box(seam + short, 10, seam + 0.1, 10.1)
    whole = shapely.union(shapely.box(seam - 0.1, 10, seam, 10.3), shapely.box(seam, 10, seam + 0.1, 10.1))
    both = shapely.MultiPolygon([west, east])
    to_frame = pyproj.Transformer.from_crs(4326, frame.crs, always_xy=True).transform

    def stored(shapes):
        return shapely.transform(shapes, lambda xy: np.column_stack(to_frame((xy[:, 0] + 180) % 360 - 180, xy[:, 1])))

    def true(shape):
        return GEOD.geometry_length(shape.boundary)

    assert ruler.length(stored([both, west]), frame) == pytest.approx([true(whole), true(west)], rel=1e-5)
    assert ruler.length(stored([both, both.boundary]), frame) == pytest.approx([true(whole), true(both)], rel=1e-5)


def test_an_outline_is_of_the_repaired_shape_and_a_cut_may_stop_short(ruler):
    """Natural Earth cuts Russia at -179.99995. But a hut on the seam has no cut."""
    adjacent = shapely.MultiPolygon([shapely.box(0, 0, 0.1, 0.1), shapely.box(0.1, 0, 0.2, 0.1)])
    cut = shapely.MultiPolygon([shapely.box(179.9, 0, 180, 0.1), shapely.box(-179.99995, 0, -179.9, 0.1)])
    hut = shapely.box(179.99995, 0, 180, 0.00005)
    whole, small = (GEOD.geometry_length(shape.boundary) for shape in (shapely.box(0, 0, 0.2, 0.1), hut))
    assert ruler.length([adjacent, cut, hut], LONLAT) == pytest.approx([whole, whole, small], rel=5e-4)
