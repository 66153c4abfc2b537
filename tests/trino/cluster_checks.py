"""What only a real cluster can show. `make test-trino` runs these, beside the conformance suite."""

import shutil
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import psutil
import pyarrow as pa
import pyproj
import pytest
import shapely

from mapgate_protocol.errors import ToolError
from mapgate_worker.call import Call
from mapgate_worker.config import SourceSettings
from mapgate_worker.engines.dialect import Statement
from mapgate_worker.engines.registry import open_engine
from mapgate_worker.engines.trino import spatial as trino_spatial
from mapgate_worker.model import FLOAT, INTEGER, TEXT, Frame, Kind, Type, lonlat_geometry
from mapgate_worker.plan import spatial
from mapgate_worker.plan.expressions import Field, Op, apply
from mapgate_worker.plan.relations import Compute, Rows, only, where
from mapgate_worker.tools.pinning import COUNTED_ROWS
from tests.support import footprints
from tests.support.building_count import OnTrino, three_calls
from tests.support.client import serve
from tests.support.demo import GEOD, features
from tests.support.processes import CANARY, wait_until
from tests.support.trino import READER

ROWS, GROUP_ROWS = 20_000, 100
NUMBERS = "UNNEST(sequence(1, 10000))"
ENDLESS = f"SELECT count(*) FROM building, {NUMBERS} a (i), {NUMBERS} b (j) WHERE sin(height + i + j) > 0.5"


@pytest.fixture(scope="module")
def overture(trino_cluster, tmp_path_factory):
    return OnTrino(trino_cluster, tmp_path_factory.mktemp("overture"), ROWS, GROUP_ROWS)


@pytest.fixture(scope="module")
def served(overture):
    with overture.serve() as client:
        yield client


@pytest.fixture(scope="module")
def direct(overture):
    return open_engine(SourceSettings(backend="trino", database_url=overture.settings["database_url"]))


def running(cluster, sql_part):
    """Leaves out the query by which run_sql learns its columns."""
    texts = {key: query["query"] for key, query in cluster.queries().items() if query["state"] == "RUNNING"}
    return [key for key, text in texts.items() if sql_part in text and not text.endswith("LIMIT 0")]


def test_a_token_logs_in_and_a_rotated_one_is_read(trino_cluster, tmp_path):
    file, url = tmp_path / "url", trino_cluster.url("hive", login="")
    file.write_text(f"{url}&access_token={CANARY}")
    with serve(database_url_file=file) as client:
        assert "refused the login" in client.error("run_sql", query="SELECT 1")["message"]
        file.write_text(f"{url}&access_token={trino_cluster.token()}")
        assert client.call("run_sql", query="SELECT 1")["rows"] == [[1]]
        assert trino_cluster.token() not in str(client.call("server_info")) + client.worker.log.read_text()


def test_a_wrong_password_and_an_unknown_certificate_are_refused(trino_cluster):
    untrusting = trino_cluster.url("hive").partition("?")[0]
    for url, words in ((trino_cluster.url("hive", f"{READER}:wrong@"), "login"), (untrusting, "certificate")):
        with pytest.raises(ToolError, match=words):
            open_engine(SourceSettings(backend="trino", database_url=url)).layers(Call("test", 60))


def test_health_names_a_login_that_may_write(direct, overture, trino_cluster):
    assert direct.health(Call("test", 120)).problems == []
    url = f"trino://admin@127.0.0.1:{trino_cluster.port}/hive?sslmode=disable"
    admin = open_engine(SourceSettings(backend="trino", database_url=url, schemas=(overture.engine.schema,)))
    plain, writes = admin.health(Call("test", 120)).problems
    assert "not encrypted" in plain
    assert "may create tables" in writes
    with pytest.raises(ToolError, match="Only queries"):
        admin.run(Call("test", 60), Statement(f"DROP TABLE {overture.engine.table('building')}"))


def test_cancelling_ends_the_query_in_the_cluster(served, trino_cluster):
    waiting = served.begin("run_sql", query=ENDLESS + " AND i <> 101")

    (key,) = wait_until(lambda: running(trino_cluster, "i <> 101"), "the query to run", 180)
    asked = datetime.now(UTC)
    waiting.cancel()
    wait_until(lambda: trino_cluster.queries()[key]["queryStats"].get("endTime"), "the query to end")
    query = trino_cluster.queries()[key]
    assert query["errorCode"]["name"] == "USER_CANCELED"
    assert (datetime.fromisoformat(query["queryStats"]["endTime"]) - asked).total_seconds() < 2


def test_the_deadline_ends_the_query_in_the_cluster(direct, trino_cluster):
    with pytest.raises(ToolError, match="did not finish within 3 s"):
        direct.run(Call("test", 3), Statement(ENDLESS + " AND i <> 102", types=(INTEGER,)))
    wait_until(lambda: not running(trino_cluster, "i <> 102"), "the query to end", 10)


def test_memory_stays_flat_and_closing_a_stream_ends_its_query(direct, trino_cluster):
    sql = f"SELECT rpad(id, 1000, 'x') AS padded FROM building, {NUMBERS} a (i)"
    pages, seen, sizes = direct.stream(Call("test", 300), Statement(sql, types=(TEXT,))), 0, []
    while seen < 200_000:  # 200 MB
        seen += len(next(pages))
        sizes.append(psutil.Process().memory_info().rss)
    pages.close()
    assert max(sizes) - sizes[0] < 60e6
    wait_until(lambda: not running(trino_cluster, "AS padded"), "the query to end", 10)


def test_nested_fields_work_as_columns(served):
    named = [{"column": "names.primary", "value": "150"}]
    (row,) = served.rows("find_features", layer="building", filters=named)
    assert (row["id"], row["height"], row["sources"]) == ("150", 33.0, [{"dataset": "generated"}])
    (row,) = served.rows("run_sql", query="SELECT id, geometry FROM building WHERE names.\"primary\" = '150'")
    assert shapely.Point(row["lon"], row["lat"]).distance(shapely.Point(footprints.CENTRE)) < 0.1


def test_policy_hides_a_nested_field_from_sql(overture):
    with overture.engine.serve(deny_columns=["names"], redact_columns=["bbox.xmin"]) as client:
        (row,) = client.rows("run_sql", query="SELECT * FROM building WHERE id = '150'")
        assert "names.primary" not in row
        assert (row["bbox.xmin"], round(row["bbox.xmax"])) == ("[REDACTED]", -122)
        assert client.error("run_sql", query="SELECT names FROM building")["error"] == "not_found"


def test_arrays_and_maps_of_any_type_are_json(served):
    values = {
        "ARRAY[from_hex('01ff'), NULL]": ["\\x01ff", None],
        "MAP(ARRAY[DATE '2024-01-31'], ARRAY[ARRAY[from_iso8601_timestamp('2024-01-31T12:00:00+02:00')]])": {
            "2024-01-31": ["2024-01-31T12:00:00.000+02:00"]
        },
        "ARRAY[CAST(ROW(1, TIME '12:30:00') AS ROW(n integer, opens time(0))), NULL]": [
            {"n": 1, "opens": "12:30:00"},
            None,
        ],
        "ROW(1, ST_Point(1, 2))": {"f1": 1, "f2": "POINT (1 2)"},
    }
    assert served.call("run_sql", query=f"SELECT {', '.join(values)}")["rows"] == [list(values.values())]


def test_an_unreadable_file_is_not_named(overture, served, tmp_path):
    shutil.copy(next(overture.layers["division_area"].iterdir()), file := tmp_path / "hidden_name.parquet")
    overture.engine.attach("spoilt", tmp_path)
    file.write_bytes(b"x" * file.stat().st_size)
    message = served.error("find_features", layer="spoilt")["message"]
    assert "look up its query" in message
    assert "hidden_name" not in message
    overture.engine.cluster.execute(f"DROP TABLE {overture.engine.table('spoilt')}")


@pytest.mark.parametrize("relation", ["intersects", "within", "disjoint"])
def test_the_grid_over_a_boundary_changes_no_answer(served, relation):
    city = footprints.boundary()
    shapes = np.concatenate([shapes for _, shapes in footprints.towns(ROWS, GROUP_ROWS)])
    expected = getattr(shapely, relation)(shapes, city).sum()
    asked = {"layer": "building", "relation": relation, "geojson_geometry": city.__geo_interface__}
    assert served.call("spatial_filter", **asked)["total_count"] == expected


@pytest.mark.parametrize("scale", [1, 0.1, 0.01])
def test_centres_are_found_in_a_boundary_of_any_size(overture, served, scale):
    """The shapes range from far smaller than the grid's cells to larger than the boundary."""
    rng = np.random.default_rng(3)
    district = shapely.affinity.scale(footprints.boundary(), scale, scale)
    middles = footprints.CENTRE + rng.uniform(-0.07, 0.07, (3000, 1, 2)) * scale
    shapes = shapely.polygons(middles + rng.uniform(-1, 1, (3000, 3, 2)) * 10 ** rng.uniform(-5.5, -2, (3000, 1, 1)))
    layer = overture.engine.add_layer(f"triangles_{scale * 100:.0f}", {"id": range(3000)}, list(shapes))
    asked = {"layer": layer, "geojson_geometry": district.__geo_interface__, "by_centroid": True, "limit": 3000}
    found = served.call("spatial_filter", **asked)
    inside = np.flatnonzero(shapely.intersects(district, shapely.centroid(shapes)))
    totals = served.rows("aggregate", layer=found["result_id"], metrics=[{"fn": "sum", "column": "id"}])
    assert (found["total_count"], totals) == (len(inside), [{"sum_id": inside.sum()}])


def test_the_three_calls_scan_the_buildings_twice(overture, served, trino_cluster):
    three_calls(served)  # after which the layer's facts are known
    before = trino_cluster.queries()
    assert three_calls(served) == pytest.approx(footprints.truth(GROUP_ROWS), rel=1e-5)
    sent = [query["query"] for key, query in trino_cluster.queries().items() if key not in before]
    assert sum('"building"' in text and "from_base64" in text for text in sent) == 2


def test_a_listing_serves_the_rest_of_its_call(direct, overture, trino_cluster):
    call = Call("test", 120)
    direct.layers(call)
    before = trino_cluster.queries()
    assert direct.layer(call, overture.engine.schema, "building").row_estimate == ROWS
    sent = [query["query"] for key, query in trino_cluster.queries().items() if key not in before]
    assert not any("information_schema" in text for text in sent)


def test_pages_after_a_counted_one_neither_skip_nor_repeat(served):
    shapes = np.concatenate([shapes for _, shapes in footprints.towns(ROWS, GROUP_ROWS)])
    expected = np.flatnonzero(shapely.intersects(footprints.boundary(), shapes))
    reply = served.call("spatial_filter", layer="building", geojson_geometry=footprints.boundary().__geo_interface__)
    ids = [row[0] for row in reply["rows"]]
    while len(ids) < reply["total_count"]:
        ids += [row["id"] for row in served.rows("get_result", result_id=reply["result_id"], offset=len(ids))]
    assert sorted(map(int, ids)) == expected.tolist()
    assert len(ids) > reply["row_count"]


@pytest.mark.parametrize("rows", [COUNTED_ROWS, COUNTED_ROWS + 7])
def test_more_matches_than_a_page_counts_are_counted_too(overture, served, trino_cluster, rows):
    table = overture.engine.table(name := f"many_{rows}")
    numbers = f"SELECT i * 100 + j AS id FROM {NUMBERS} a (i), UNNEST(sequence(1, 100)) b (j) LIMIT {rows}"
    trino_cluster.execute(f"CREATE TABLE {table} AS SELECT id, ST_AsBinary(ST_Point(1, 2)) AS geom FROM ({numbers})")
    trino_cluster.execute(f"COMMENT ON COLUMN {table}.geom IS 'geometry(Point, 4326)'")
    reply = served.call("spatial_filter", layer=name, bbox=[0, 0, 3, 3])
    assert (reply["total_count"], reply["row_count"]) == (rows, 100)


def test_sql_that_measures_in_degrees_gets_a_note(served):
    reply = served.call("run_sql", query="SELECT max(ST_Area(ST_GeomFromBinary(geometry))) FROM division_area")
    assert any("ground metres" in note for note in reply["notes"])


def test_explain_tells_that_the_bbox_prunes(served):
    inside = served.call("spatial_filter", layer="building", bbox=[-122.5, 37.7, -122.4, 37.8])
    assert served.call("explain_sql", query=inside["result_id"])["indexes_used"] == ["bbox"]


def test_an_iceberg_table_gives_the_same_count(overture, trino_cluster):
    schema = f"{overture.engine.schema}_iceberg"
    trino_cluster.execute(f"CREATE SCHEMA iceberg.{schema}")
    for name in overture.layers:
        trino_cluster.execute(f"CREATE TABLE iceberg.{schema}.{name} AS SELECT * FROM {overture.engine.table(name)}")
    with serve(database_url=trino_cluster.url("iceberg"), schemas=schema) as client:
        assert three_calls(client) == pytest.approx(footprints.truth(GROUP_ROWS), rel=1e-5)


def test_distances_between_any_two_places_match_pyproj(direct):
    rng = np.random.default_rng(0)
    starts = rng.uniform((-180, -90), (180, 90), (3000, 2))
    lengths = np.concatenate([10 ** rng.uniform(0, 7.3, 1500), rng.uniform(19.9e6, 20.01e6, 1500)])
    ends = np.column_stack(GEOD.fwd(*starts.T, rng.uniform(0, 360, 3000), lengths)[:2])
    a, b, truth = Field("a", lonlat_geometry("point")), Field("b", lonlat_geometry("point")), Field("truth", FLOAT)
    encoded = (shapely.to_wkb(shapely.points(places)) for places in (starts, ends))
    rows = Rows((a, b, truth), list(zip(*encoded, GEOD.inv(*starts.T, *ends.T)[2].tolist(), strict=True)))
    found = direct.fetch(Call("test", 120), Compute(rows, {Field("m", FLOAT): spatial.distance_m(a, b), truth: truth}))
    measured, expected = np.array(found).T
    assert measured == pytest.approx(expected, rel=5e-4)


def test_centroids_match_shapely(direct):
    shapes = [building["shape"] for building in features("helsinki_buildings") if building["shape"].is_valid]
    others = ["LINESTRING (0 0, 0 3, 1 3)", "MULTIPOINT (0 0, 1 0, 5 3)", "POINT (1 2)"]
    shapes += list(shapely.from_wkt([*others, "GEOMETRYCOLLECTION (POINT (9 9), POLYGON ((0 0, 3 0, 0 3, 0 0)))"]))
    rng = np.random.default_rng(1)
    for corners in rng.uniform(0, 1e-4, (100, 9, 2)) + rng.uniform((-170, -80), (170, 80), (100, 1, 2)):
        pieces = shapely.make_valid(shapely.Polygon(corners), method="structure")
        shapes += [pieces, shapely.box(*shapely.buffer(pieces, 1e-5).bounds).difference(pieces).reverse()]
        shapes += [pieces.boundary, shapely.GeometryCollection([shapely.Point(0, 0), shapely.LineString(corners[:2])])]
    split = shapely.MultiPolygon([shapely.box(179, 0, 180, 1), shapely.box(-180, 0, -177, 1)])
    shape, place = Field("shape", lonlat_geometry()), Field("place", INTEGER)
    rows = Rows((shape, place), [(each and each.wkb, n) for n, each in enumerate([*shapes, split, None])])
    centre = spatial.centroid(shape)
    *found, (_, missing) = sorted(
        direct.fetch(Call("test", 120), Compute(rows, {place: place, Field("", centre.type): centre}))
    )
    expected = np.array([*shapely.get_coordinates(shapely.centroid(shapes)), (-179, 0.5)])
    assert shapely.get_coordinates(shapely.from_wkb([wkb for _, wkb in found])) == pytest.approx(expected, abs=1e-9)
    assert missing is None


@pytest.mark.parametrize(
    ("stored", "centre"),
    [
        ("POLYGON ((0 0, 2 2, 2 0, 0 2, 0 0))", (1, 1)),
        ("GEOMETRYCOLLECTION (POLYGON ((0 0, 3 0, 3 1, 0 1, 0 0)), POLYGON ((2 0, 4 0, 4 1, 2 1, 2 0)))", (2, 0.5)),
        ("GEOMETRYCOLLECTION (LINESTRING (50 50, 60 60), POINT EMPTY, POLYGON ((0 0, 3 0, 0 3, 0 0)))", (1, 1)),
        ("GEOMETRYCOLLECTION (GEOMETRYCOLLECTION (MULTIPOINT (0 0, 2 4)))", (1, 2)),
        ("POLYGON ((385000 6672000, 385000.3 6672000, 385000 6672000.3, 385000 6672000))", (385000.1, 6672000.1)),
        ("GEOMETRYCOLLECTION EMPTY", None),
        ("POLYGON EMPTY", None),
    ],
)
def test_the_centre_of_an_odd_shape(direct, stored, centre):
    shape = Field("shape", Type(Kind.GEOMETRY, frame=Frame("EPSG:3067"), srid=3067))
    made = spatial.centroid(shape)
    plan = Compute(Rows((shape,), [(shapely.from_wkt(stored).wkb,)]), {Field("", made.type): made})
    ((found,),) = direct.fetch(Call("test", 120), plan)
    assert (found and shapely.from_wkb(found).coords[0]) == (centre and pytest.approx(centre, abs=1e-8))


@pytest.mark.parametrize("crs", ["EPSG:4269", "EPSG:3857", "EPSG:3832", "EPSG:8857"])
def test_a_shape_split_at_a_seam_is_joined_or_refused(direct, crs):
    """NAD83, Mercator, Mercator centred on 150° east, and Equal Earth, whose meridians curve."""
    seam = -30 if crs == "EPSG:3832" else 180
    to_grid = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform
    halves = [shapely.box(west, 50, west + 1, 51) for west in (seam - 8, (seam + 5 + 180) % 360 - 180)]
    stored = shapely.transform(shapely.MultiPolygon(halves), to_grid, interleaved=False)
    shape = Field("shape", Type(Kind.GEOMETRY, frame=Frame(crs)))
    made = spatial.centroid(shape)
    plan = Compute(Rows((shape,), [(stored.wkb,)]), {Field("", made.type): made})
    if crs == "EPSG:8857":
        with pytest.raises(ToolError, match="half the Earth"):
            direct.fetch(Call("test", 120), plan)
    else:
        ((found,),) = direct.fetch(Call("test", 120), plan)
        assert shapely.from_wkb(found).coords[0] == pytest.approx(to_grid(seam - 1, 50.5), rel=1e-4)


def test_areas_of_small_shapes_match_pyproj(direct):
    rng = np.random.default_rng(0)
    corners = rng.uniform((-179, -89), (179, 89), (500, 1, 2)) + rng.random((500, 3, 2)) * 10 ** rng.uniform(
        -4, -2.5, (500, 1, 1)
    )
    shape, truth = Field("shape", lonlat_geometry("polygon")), Field("truth", FLOAT)
    triangles = shapely.polygons(corners)
    expected = [abs(GEOD.geometry_area_perimeter(each)[0]) / 1e6 for each in shapely.segmentize(triangles, 1e-4)]
    rows = Rows((shape, truth), list(zip(shapely.to_wkb(triangles), expected, strict=True)))
    found = direct.fetch(Call("test", 120), Compute(rows, {Field("km2", FLOAT): spatial.area_km2(shape), truth: truth}))
    measured, expected = np.array(found).T
    assert measured == pytest.approx(expected, rel=2e-5, abs=1e-9)


def test_only_a_rounding_error_puts_a_point_on_an_edge(direct):
    point, gap = Field("point", lonlat_geometry("point")), Field("gap", FLOAT)
    rows = Rows((point, gap), [(shapely.Point(170.5, 80.5 + off).wkb, off) for off in (0.0, 1e-10)])
    triangle = spatial.constant(shapely.Polygon([(170, 80), (171, 80), (171, 81)]), lonlat_geometry())
    inside = only(where(rows, apply(Op.INTERSECTS, point, triangle)), gap)
    assert direct.fetch(Call("test", 120), inside) == [(0.0,)]


def test_a_release_that_cannot_repair_says_so(direct, monkeypatch):
    shape = Field("shape", lonlat_geometry("polygon"))
    later = trino_spatial._REDRAWN.replace("version()", "'481'")
    monkeypatch.setattr(trino_spatial, "_REDRAWN", later)

    def area(polygon):
        plan = Compute(Rows((shape,), [(polygon.wkb,)]), {Field("km2", FLOAT): spatial.area_km2(shape)})
        return direct.fetch(Call("test", 120), plan)[0][0]

    assert area(shapely.box(0, 0, 1, 1)) == pytest.approx(12_308, rel=5e-4)
    with pytest.raises(ToolError, match="can't repair"):
        area(shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 2)]))


@pytest.mark.parametrize("relation", ["intersects", "within"])
def test_a_polygon_with_no_net_area_is_found(overture, served, relation):
    flat = ["POLYGON ((0 0, 1 1, 1 0, 0 1, 0 0))", "POLYGON ((0 0, 1 1, 2 2, 0 0))", "POLYGON ((7 7, 8 8, 9 9, 7 7))"]
    flat += ["POLYGON EMPTY", "POLYGON ((1 1, 1 1, 1 1, 1 1))"]
    layer = overture.engine.add_layer(f"flat_{relation}", {"id": [1, 2, 3, 4, 5]}, flat)
    found = served.rows("spatial_filter", layer=layer, relation=relation, bbox=[-5, -5, 5, 5])
    assert sorted(row["id"] for row in found) == [1, 2, 5]


@pytest.mark.parametrize("relation", ["intersects", "within"])
def test_a_join_is_a_spatial_join(served, relation):
    joined = served.call("spatial_join", left_layer="building", right_layer="division_area", relation=relation)
    assert "SpatialInnerJoin" in str(served.call("explain_sql", query=joined["result_id"])["plan"])


def test_a_collapsed_polygon_counts_as_its_line(overture, served):
    flat = ["POLYGON ((0 0, 1 1, 2 2, 0 0))", "POLYGON ((1 1, 1 1, 1 1, 1 1))", shapely.box(5, 5, 6, 6)]
    layer = overture.engine.add_layer("collapsed", {"id": [1, 2, 3]}, flat)
    centred = served.rows("spatial_filter", layer=layer, bbox=[0.9999, 0.9999, 3, 3], by_centroid=True)
    assert sorted(row["id"] for row in centred) == [1, 2]
    nearest = served.rows("nearest", layer=layer, lon=0, lat=-1, k=2, columns=["id", "$area_km2"])
    assert [(row["id"], row["$area_km2"]) for row in nearest] == [(1, 0), (2, 0)]
    expected = [GEOD.inv(0, -1, *place)[2] for place in ((0, 0), (1, 1))]
    assert [row["distance_m"] for row in nearest] == pytest.approx(expected, rel=5e-4)


def test_points_with_heights_are_read_or_refused_with_the_reason(overture, served):
    layer = overture.engine.add_layer("masts", {"id": [1, 2]}, ["MULTIPOINT Z (1 1 9, 3 3 9)", "MULTIPOINT Z (3 1 9)"])
    centred = served.rows("spatial_filter", layer=layer, bbox=[1.9, 1.9, 3, 3], by_centroid=True)
    assert [row["id"] for row in centred] == [1]
    (nearest,) = served.rows("nearest", layer=layer, lon=0, lat=1, k=1)
    assert nearest["distance_m"] == pytest.approx(GEOD.inv(0, 1, 1, 1)[2], rel=5e-4)
    layer = overture.engine.add_layer("sites", {"id": [1]}, ["GEOMETRYCOLLECTION Z (POINT Z (1 1 9))"])
    error = served.error("spatial_filter", layer=layer, bbox=[0, 0, 3, 3])
    assert (error["error"], "Z or M" in error["message"]) == ("unsupported", True)


@pytest.mark.parametrize(("relation", "holds"), [("intersects", shapely.intersects), ("within", shapely.covered_by)])
def test_collections_are_joined_by_their_members(overture, served, relation, holds):
    ring = shapely.Point(2, 2).buffer(1, 64)
    zones = [shapely.GeometryCollection([ring, shapely.LineString([(8, 0), (8, 8)])]), shapely.box(4, 4, 6, 6)]
    members = ["POINT (2 2)", "POINT (5 5), POINT (2 2)", "POINT (0 2), LINESTRING (5 5, 5 5.5)", "POINT (9 9)"]
    things = shapely.from_wkt([*(f"GEOMETRYCOLLECTION ({each})" for each in members), "POINT (8 1)", "POINT (6 2)"])
    left = overture.engine.add_layer(f"things_{relation}", {"id": range(len(things))}, list(things))
    right = overture.engine.add_layer(f"zones_{relation}", {"id": range(len(zones))}, zones)
    expected = np.array([[holds(thing, zone) for zone in zones] for thing in things])
    joined = served.rows("spatial_join", left_layer=left, right_layer=right, relation=relation)
    assert {row["id"]: row["right_count"] for row in joined} == dict(enumerate(expected.sum(1)))
    found = served.rows("spatial_filter", layer=left, relation=relation, geojson_geometry=zones[0].__geo_interface__)
    assert sorted(row["id"] for row in found) == np.flatnonzero(expected[:, 0]).tolist()


@pytest.mark.parametrize(
    ("name", "value", "of"),
    [
        ("time", datetime(2024, 1, 31, 12, 0, 0, 250_000), pa.timestamp("us")),
        ("zoned", datetime(2024, 1, 31, 12, tzinfo=UTC), pa.timestamp("us", "UTC")),
        ("fraction", Decimal("0." + "1" * 38), pa.decimal128(38, 38)),
    ],
)
def test_a_feature_is_not_its_own_neighbour_whatever_its_columns(overture, served, name, value, of):
    columns = {"id": [1, 2], "value": pa.array([value] * 2, of)}
    layer = overture.engine.add_layer(f"stops_{name}", columns, ["POINT (1 1)", "POINT (1 2)"])
    first = [{"column": "id", "value": 1}]
    nearest = served.rows("nearest", layer=layer, reference_layer=layer, reference_filters=first, k=1)
    assert [row["id"] for row in nearest] == [2]
    joined = served.rows("spatial_join", left_layer=layer, right_layer=layer, relation="dwithin", distance_m=10)
    assert [row["right_count"] for row in joined] == [0, 0]
