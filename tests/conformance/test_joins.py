"""spatial_join and overlay, against shapely and pyproj.Geod."""

import random

import numpy as np
import pyproj
import pytest
import shapely
from pytest import approx

from tests.support.client import rows_of
from tests.support.demo import area_km2, features, length_km, metres, where

DISTRICTS = {feature["name"]: feature["shape"] for feature in features("helsinki_districts")}
CAFES = features("helsinki_pois", kind="cafe")
PHARMACIES = features("helsinki_pois", kind="pharmacy")
CAFE_COUNTS = {"Kluuvi": 45, "Kamppi": 22, "Kaartinkaupunki": 11, "Kruununhaka": 4, "Kallio": 1, "Punavuori": 1}


def pois(left, right):
    sides = {"left_layer": "helsinki_pois", "left_filters": where(kind=left)}
    return sides | {"right_layer": "helsinki_pois", "right_filters": where(kind=right)}


@pytest.fixture(scope="module")
def projected_districts(engine):
    to_grid = pyproj.Transformer.from_crs(4326, 3067, always_xy=True).transform
    shapes = shapely.transform(shapely.segmentize(list(DISTRICTS.values()), 1e-4), to_grid, interleaved=False)
    return engine.add_layer("districts_3067", {"name": list(DISTRICTS)}, shapes, crs=3067)


@pytest.mark.parametrize("stored", ["lonlat", "mercator", "geography"])
def test_a_centre_in_the_gap_between_far_islands_is_found(engine, client, stored):
    """The islands lie on both sides of 180°, so their centre is at 179° east, outside their box."""
    islands = shapely.MultiPolygon([shapely.box(171.5, 1, 172.5, 2), shapely.box(-174.5, 1, -173.5, 2)])
    shapes = [islands, *(shapely.box(lon, 1, lon + 1, 2) for lon in (10, 20, 30))]
    if stored == "mercator":
        to_grid = pyproj.Transformer.from_crs(4326, 3857, always_xy=True).transform
        shapes = list(shapely.transform(shapes, to_grid, interleaved=False))
    crs = 3857 if stored == "mercator" else 4326
    layer = engine.add_layer(f"islands_{stored}", {"id": [1, 2, 3, 4]}, shapes, crs, stored == "geography")
    box = [178.9, 1.4, 179.1, 1.6]
    for relation, expected in (("intersects", [1]), ("disjoint", [2, 3, 4])):
        found = client.rows("spatial_filter", layer=layer, bbox=box, by_centroid=True, relation=relation)
        assert sorted(row["id"] for row in found) == expected
    assert len(client.rows("spatial_filter", layer=layer, bbox=[178.9, 1.4, -179.9, 1.6], by_centroid=True)) == 1
    sea = engine.add_layer(f"sea_{stored}", {"id": [1]}, [shapely.box(*box)])
    near = [{"relation": "dwithin", "distance_m": 1000}] * (stored == "lonlat")
    for relation in ({}, *near):
        (row,) = client.rows("spatial_join", left_layer=sea, right_layer=layer, by_centroid="right", **relation)
        assert row["right_count"] == 1


@pytest.mark.engines("postgis", "embedded")
def test_a_centre_between_islands_north_and_south_of_the_equator_is_found(engine, client):
    islands = shapely.MultiPolygon([shapely.box(10, -20.1, 10.1, -20), shapely.box(10, 20, 10.1, 20.1)])
    layer = engine.add_layer("islands_north_south", {"id": [1]}, [islands], geography=True)
    assert len(client.rows("spatial_filter", layer=layer, bbox=[9, -1, 11, 1], by_centroid=True)) == 1


@pytest.mark.engines("postgis")
def test_far_islands_widen_no_search_that_is_away_from_their_centre(engine, client):
    """Or each zone of a join would cost the centroid of everything at its latitudes."""
    plots = [shapely.box(lon, 1, lon + 0.01, 1.01) for lon in np.linspace(0, 100, 1000)]
    islands = shapely.MultiPolygon([shapely.box(171.5, 1, 172.5, 2), shapely.box(-174.5, 1, -173.5, 2)])
    layer = engine.add_layer("plots_and_islands", {"id": range(1001)}, [*plots, islands])
    reply = client.call("spatial_filter", layer=layer, bbox=[10, 0, 11, 2], by_centroid=True)
    assert reply["total_count"] == sum(10 <= plot.centroid.x <= 11 for plot in plots)
    assert f"{layer}_geom_idx" in str(client.call("explain_sql", query=reply["result_id"])["indexes_used"])


@pytest.mark.parametrize("projected", [False, True])
def test_cafes_in_each_district(client, projected_districts, projected):
    left = projected_districts if projected else "helsinki_districts"
    reply = client.call("spatial_join", left_layer=left, right_layer="helsinki_pois", right_filters=where(kind="cafe"))
    assert [(row["name"], row["right_count"]) for row in rows_of(reply)] == list(CAFE_COUNTS.items())
    assert reply["notes"] == []


def test_sums_and_averages_keep_unmatched_rows(client):
    asked = {
        "left_layer": "world_countries",
        "left_filters": where(subregion="Northern Europe"),
        "relation": "contains",
    }
    asked |= {"right_layer": "world_cities", "right_column": "population", "columns": ["name"], "geometry": "none"}
    people = {
        country["name"]: [c["population"] for c in features("world_cities") if country["shape"].covers(c["shape"])]
        for country in features("world_countries", subregion="Northern Europe")
    }
    sums = client.call("spatial_join", mode="sum", **asked)["rows"]
    assert sorted(sums) == sorted([name, len(found), sum(found)] for name, found in people.items())
    assert [row[2] for row in sums] == sorted(map(sum, people.values()), reverse=True)
    means = {row[0]: row[2] for row in client.call("spatial_join", mode="avg", **asked)["rows"]}
    assert means == {name: approx(sum(found) / len(found)) if found else None for name, found in people.items()}
    assert None in means.values()
    many = client.call("spatial_join", mode="sum", min_count=5, **asked)
    assert many["total_count"] == sum(len(found) >= 5 for found in people.values())


def test_right_filters_that_match_nothing_give_zeros_and_a_note(client):
    reply = client.call(
        "spatial_join", left_layer="helsinki_districts", right_layer="helsinki_pois", right_filters=where(kind="Café")
    )
    assert {row["right_count"] for row in rows_of(reply)} == {0}
    assert "right_filters" in str(reply["notes"])
    assert "'cafe'" in str(reply["notes"])


def test_counts_within_a_distance(client):
    reply = client.call("spatial_join", relation="dwithin", distance_m=200, **pois("pharmacy", "cafe"))
    expected = {p["osm_id"]: sum(metres(p["shape"], c["shape"]) <= 200 for c in CAFES) for p in PHARMACIES}
    assert {row["osm_id"]: row["right_count"] for row in rows_of(reply)} == expected
    assert "counts overlap" in str(reply["notes"])


def test_a_self_join_leaves_each_feature_out(client):
    found = client.rows("spatial_join", relation="dwithin", distance_m=60, **pois("cafe", "cafe"))
    expected = {a["osm_id"]: sum(metres(a["shape"], b["shape"]) <= 60 for b in CAFES) - 1 for a in CAFES}
    assert {row["osm_id"]: row["right_count"] for row in found} == expected


def test_a_result_with_no_key_joins_itself(client):
    query = "SELECT name, geom FROM helsinki_pois WHERE kind = 'pharmacy'"
    result = client.call("run_sql", query=query)["result_id"]
    sides = {"left_layer": result, "right_layer": result}
    closest = sorted(min(metres(a["shape"], b["shape"]) for b in PHARMACIES if b is not a) for a in PHARMACIES)
    found = client.rows("spatial_join", mode="nearest", **sides)
    assert sorted(row["distance_m"] for row in found) == approx(closest, abs=0.051)
    counted = client.rows("spatial_join", relation="dwithin", distance_m=5000, **sides)
    assert [row["right_count"] for row in counted] == [len(PHARMACIES) - 1] * len(PHARMACIES)


def test_attach_gives_a_row_for_each_pair(client):
    found = client.rows(
        "spatial_join",
        left_layer="helsinki_pois",
        left_filters=where(category="tourism"),
        right_layer="helsinki_parks",
        relation="within",
        mode="attach",
        right_columns=["osm_id"],
        columns=["osm_id"],
        limit=500,
    )
    expected = []
    for poi in features("helsinki_pois", category="tourism"):
        parks = [park["osm_id"] for park in features("helsinki_parks") if park["shape"].covers(poi["shape"])]
        expected += [(poi["osm_id"], park, 1) for park in parks] or [(poi["osm_id"], "", 0)]
    assert sorted((row["osm_id"], row["right_osm_id"] or "", row["right_count"]) for row in found) == sorted(expected)
    assert {count for _, _, count in expected} == {0, 1}


@pytest.mark.parametrize(("right", "cap"), [("pharmacy", None), ("pharmacy", 100), ("cafe", None)])
def test_nearest_join(client, right, cap):
    asked = {"mode": "nearest", "k": 2, "distance_m": cap, "right_columns": ["name"], "columns": ["osm_id"]}
    found = client.rows("spatial_join", limit=500, **pois("cafe", right), **asked)
    for cafe in CAFES:
        others = sorted(
            metres(cafe["shape"], o["shape"]) for o in features("helsinki_pois", kind=right) if o is not cafe
        )
        expected = [approx(m, abs=0.051) for m in others[:2] if cap is None or m <= cap] or [None]
        assert [row["distance_m"] for row in found if row["osm_id"] == cafe["osm_id"]] == expected


def test_nearest_join_into_a_large_clustered_layer(engine, client):
    rng = random.Random(7)
    points = [shapely.Point(rng.gauss(x, 0.05), rng.gauss(y, 0.05)) for x, y in [(25, 60), (179.7, -17)] * 10_500]
    starts = [shapely.Point(xy) for xy in [(25, 60), (25.4, 60.3), (-179.5, -17), (-60, 10)]]
    found = client.rows(
        "spatial_join",
        left_layer=engine.add_layer("far_starts", {"id": range(4)}, starts),
        right_layer=engine.add_layer("two_clusters", {"id": range(len(points))}, points),
        mode="nearest",
        k=3,
    )
    closest = [sorted((metres(start, point), n) for n, point in enumerate(points))[:3] for start in starts]
    assert [(row["distance_m"], row["right_id"]) for row in found] == [
        (approx(m, rel=1e-5, abs=0.051), n) for three in closest for m, n in three
    ]


def test_by_centroid_counts_each_building_once(client):
    reply = client.call(
        "spatial_join", left_layer="helsinki_districts", right_layer="helsinki_buildings", by_centroid="right"
    )
    centres = [building["shape"].centroid for building in features("helsinki_buildings")]
    expected = {name: shapely.intersects(shape, centres).sum() for name, shape in DISTRICTS.items()}
    assert {row["name"]: row["right_count"] for row in rows_of(reply)} == expected


@pytest.mark.parametrize("projected", [False, True])
@pytest.mark.parametrize(("operation", "cut"), [("clip", shapely.intersection), ("difference", shapely.difference)])
def test_roads_cut_by_a_district(client, projected_districts, operation, cut, projected):
    other = {
        "other_layer": projected_districts if projected else "helsinki_districts",
        "other_filters": where(name="Kluuvi"),
    }
    result = client.call(
        "overlay", layer="helsinki_roads", filters=where(**{"class": "footway"}), operation=operation, **other
    )
    (found,) = client.rows("aggregate", layer=result["result_id"], metrics=[{"fn": "sum", "column": "length_km"}])
    roads = [road["shape"] for road in features("helsinki_roads", **{"class": "footway"})]
    expected = sum(length_km(cut(road, DISTRICTS["Kluuvi"])) for road in roads)
    assert found["sum_length_km"] == approx(expected, rel=5e-3 if projected else 5e-4)  # some paths follow the border


@pytest.mark.parametrize(("operation", "cut"), [("clip", shapely.intersection), ("difference", shapely.difference)])
def test_districts_cut_by_many_buildings(client, operation, cut):
    built = shapely.union_all([building["shape"] for building in features("helsinki_buildings")])
    found = client.rows("overlay", layer="helsinki_districts", other_layer="helsinki_buildings", operation=operation)
    pieces = {name: area_km2(cut(shape, built)) for name, shape in DISTRICTS.items() if cut(shape, built).area}
    assert {row["name"]: row["area_km2"] for row in found} == approx(pieces, rel=5e-4)
    assert {r["name"]: r["share"] for r in found} == approx(
        {n: a / area_km2(DISTRICTS[n]) for n, a in pieces.items()}, 5e-4
    )


def test_intersection_apportions_and_drops_contact(engine, client):
    boxes = [shapely.box(0, 0, 2, 1), shapely.box(1.5, 0, 3, 1), shapely.box(3, 0, 4, 1)]
    tracts = engine.add_layer("tracts", {"id": [1, 2, 3], "people": [1000, 300, 50]}, boxes)
    zones = engine.add_layer("zones", {"zone": ["a", "b"]}, [shapely.box(0, 0, 1, 1), shapely.box(1, 0, 3, 1)])
    found = client.rows("overlay", layer=tracts, other_layer=zones, operation="intersection", apportion=["people"])
    assert [(row["id"], row["other_zone"], row["people"], row["share"]) for row in found] == [
        (1, "a", approx(500, 1e-4), approx(0.5, 1e-4)),
        (1, "b", approx(500, 1e-4), approx(0.5, 1e-4)),
        (2, "b", 300, 1),
    ]
    (pair,) = client.rows("overlay", layer=tracts, other_layer=tracts, operation="intersection")
    assert (pair["id"], pair["other_id"]) == (1, 2)
    assert pair["area_km2"] == approx(area_km2(shapely.box(1.5, 0, 2, 1)), rel=5e-4)


def test_overlay_of_mixed_shapes_keeps_each_in_its_dimension(engine, client):
    shapes = ["POINT (0.5 0.5)", "LINESTRING (0 0.5, 2 0.5)", "POLYGON ((0 0, 4 0, 4 1, 0 1, 0 0))", "POINT (5 5)"]
    mixed = engine.add_layer("mixed_shapes", {"id": [1, 2, 3, 4]}, shapes)
    square = engine.add_layer("unit_square", {"id": [1]}, [shapely.box(0, 0, 1, 1)])
    found = client.rows("overlay", layer=mixed, other_layer=square)
    assert [(row["area_km2"], row["length_km"], row["share"]) for row in found] == [
        (None, None, 1),
        (None, approx(length_km(shapely.LineString([(0, 0.5), (1, 0.5)])), 5e-4), approx(0.5, 5e-4)),
        (approx(area_km2(shapely.box(0, 0, 1, 1)), 5e-4), None, approx(0.25, 5e-4)),
    ]
    assert "Swap the layers" in client.error("overlay", layer=square, other_layer="helsinki_roads")["message"]


def test_polygons_that_overlap_in_a_collection_count_once(engine, client):
    both = shapely.GeometryCollection([shapely.box(0, 0, 0.02, 0.02), shapely.box(0.01, 0, 0.03, 0.02)])
    shapes = [both, shapely.GeometryCollection([*both.geoms, shapely.Point(0.05, 0.05)])]
    layer = engine.add_layer("overlapping_parts", {"id": [1, 2]}, shapes)
    around = engine.add_layer("around_parts", {"id": [1]}, [shapely.box(-1, -1, 1, 1)])
    expected = approx([area_km2(shapely.box(0, 0, 0.03, 0.02))] * 2, rel=1e-3)
    assert [row["$area_km2"] for row in client.rows("find_features", layer=layer, columns=["$area_km2"])] == expected
    clipped = client.call("overlay", layer=layer, other_layer=around, operation="clip")
    assert [row["area_km2"] for row in rows_of(clipped)] == expected
    pieces = client.rows("find_features", layer=clipped["result_id"], columns=["$invalid_reason"])
    assert [row["$invalid_reason"] for row in pieces] == [None, None]


@pytest.mark.engines("postgis", "embedded", "trino")
def test_polygons_that_overlap_in_a_collection_have_one_outline(engine, client):
    line = shapely.LineString([(0, 0.05), (0.02, 0.05)])
    both = shapely.GeometryCollection([shapely.box(0, 0, 0.02, 0.02), shapely.box(0.01, 0, 0.03, 0.02)])
    layer = engine.add_layer("one_outline", {"id": [1, 2]}, [both, shapely.GeometryCollection([*both.geoms, line])])
    outline = length_km(shapely.box(0, 0, 0.03, 0.02).exterior)
    rows = client.rows("find_features", layer=layer, columns=["$length_km"], order_by="id")
    assert [row["$length_km"] for row in rows] == approx([outline, outline + length_km(line)], rel=1e-3)


@pytest.mark.parametrize(
    "mode", [{"mode": "nearest"}, {"mode": "attach", "relation": "dwithin"}], ids=lambda m: m["mode"]
)
def test_a_right_column_named_count_is_not_taken_for_the_number_of_matches(engine, client, mode):
    left = engine.add_layer(f"stops_{mode['mode']}", {"id": [1, 2]}, ["POINT (1 1)", "POINT (5 5)"])
    right = engine.add_layer(f"counters_{mode['mode']}", {"count": [70]}, ["POINT (1 1.001)"])
    reply = client.call("spatial_join", left_layer=left, right_layer=right, distance_m=1000, columns=["id"], **mode)
    assert [(row["right_count"], row["right_count_1"]) for row in rows_of(reply)] == [(1, 70), (0, None)]
    sums = [{"fn": "sum", "column": name} for name in ("right_count", "right_count_1")]
    assert client.call("aggregate", layer=reply["result_id"], metrics=sums)["rows"] == [[1, 70]]


def test_many_points_on_borders_count_as_with_whole_polygons(engine, client):
    countries = features("world_countries", continent="Africa")
    corners = shapely.get_coordinates([country["shape"] for country in countries])
    halfway = (corners[1:] + corners[:-1]) / 2
    along_grid = (corners[1:] == corners[:-1]).any(axis=1)  # elsewhere, engines round a midpoint to either side
    off = [*(corners + 0.3), *(corners - np.array([0.01, 0.0137]))]  # not along a border that runs at 45°
    points = shapely.points([*corners, *halfway[along_grid], *off])
    layer = engine.add_layer("border_points", {"id": range(len(points))}, points)
    expected = {country["name"]: shapely.intersects(country["shape"], points).sum() for country in countries}
    found = client.rows(
        "spatial_join", left_layer="world_countries", left_filters=where(continent="Africa"), right_layer=layer
    )
    assert len(points) > 20_000
    assert {row["name"]: row["right_count"] for row in found} == expected
    inside = client.call(
        "spatial_filter", layer=layer, other_layer="world_countries", other_filters=where(continent="Africa")
    )
    assert inside["total_count"] == sum(shapely.intersects(c["shape"], points) for c in countries).astype(bool).sum()


def test_a_map_forgets_the_reference_once_distance_m_means_something_else(client):
    near = client.call("nearest", layer="helsinki_pois", filters=where(kind="cafe"), lon=24.94, lat=60.17)["result_id"]
    sides = {"left_layer": near, "right_layer": "helsinki_water"}
    for mode, drawn in (("count", True), ("nearest", False)):
        joined = client.call("spatial_join", mode=mode, **sides)["result_id"]
        assert ("reference" in client.call("render_map", result_ids=[joined], basemap=False)["description"]) == drawn


def test_a_map_names_a_chain_of_overlays_briefly(client):
    dry = client.call("overlay", layer="helsinki_districts", other_layer="helsinki_water", operation="difference")
    green = client.call("overlay", layer=dry["result_id"], other_layer="helsinki_parks")["result_id"]
    (layer,) = client.call("render_map", result_ids=[green], basemap=False)["layers"]
    assert layer["name"].count("overlay of") == 1


def test_an_unknown_column_lists_the_geometry_too(client):
    message = client.error("find_features", layer="helsinki_parks", filters=where(outline="x"))["message"]
    assert message.endswith(", geom.")
