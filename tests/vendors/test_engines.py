"""What is particular to Oracle and SQL Server, through a real worker on their stand-ins."""

import json
import os
import re
import shutil
import subprocess
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import shapely

from mapgate_worker.call import Call
from mapgate_worker.engines.sqlserver.srids import has_strays
from mapgate_worker.model import Column, Kind, Layer, Type
from tests.support.client import rows_of
from tests.support.demo import GEOD, STATION, features, metres, where
from tests.support.processes import BIN, CANARY, ROOT, Worker, environment

pytestmark = pytest.mark.engines("oracle", "sqlserver")

GRAMMAR = ROOT / ".cache" / "plsql-grammar"


@pytest.fixture
def standin(engine):
    """The database behind it, for what the loader can't make."""
    if engine.database is None:
        pytest.skip("This test looks behind the stand-in.")
    return engine.database


def schema(engine):
    return "gis" if engine.name == "oracle" else "dbo"


def test_sql_keeps_its_order_names_and_geometry(client):
    sql = """WITH big AS (SELECT name, population, geom FROM world_cities WHERE iso_a2 = 'FI')
        SELECT name, name, geom FROM big ORDER BY population DESC"""
    reply = client.call("run_sql", query=sql, limit=3)
    cities = sorted(features("world_cities", iso_a2="FI"), key=lambda city: -city["population"])
    assert (reply["columns"], reply["total_count"]) == (["name", "name_1", "lon", "lat"], len(cities))
    assert reply["rows"] == [
        [c["name"], c["name"], pytest.approx(c["shape"].x), pytest.approx(c["shape"].y)] for c in cities[:3]
    ]


def test_a_result_with_its_geometry_is_a_table_in_sql(client):
    near = client.call("nearest", layer="helsinki_pois", k=3, **STATION)
    sql = f"WITH far AS (SELECT * FROM {near['result_id']} WHERE distance_m > 0) SELECT osm_id, geom FROM far"
    expected = [[row["osm_id"], row["lon"], row["lat"]] for row in rows_of(near) if row["distance_m"]]
    assert sorted(client.call("run_sql", query=sql)["rows"]) == sorted(expected)


def test_explain_shows_the_plan_and_the_statement_behind_a_result(engine, client):
    reply = client.call("explain_sql", query="SELECT name FROM world_cities WHERE id = 7")
    assert (reply["verdict"], reply["tables"]) == ("allowed", [f"{schema(engine)}.world_cities"])
    assert len(reply["indexes_used"]) == 1
    near = client.call("within_distance", layer="helsinki_buildings_3067", distance_m=50, **STATION)
    assert re.search(r"SDO_FILTER|\.Filter", client.call("explain_sql", query=near["result_id"])["sql"])


def test_a_small_question_reads_little_of_a_large_table(engine, client, standin):
    """Far rows hold a shape that the stand-in can't send, so reading one would fail the call."""
    grid = np.mgrid[380_000:390_000:50, 6_660_000:6_670_000:50].reshape(2, -1).T
    layer = engine.add_layer("trapped", {"id": range(len(grid))}, shapely.points(grid), crs=3067)
    arc = "SRID=3067;CIRCULARSTRING (389000 6669950, 389010 6669960, 389020 6669950)"
    standin.execute(f"UPDATE {schema(engine)}.trapped SET geom = '{arc}' WHERE id % 200 = 199 AND id > 30000")
    corners = [shapely.box(x, 6_660_010, x + 200, 6_660_110) for x in (380_010, 389_010)]
    zones = engine.add_layer("trapped_zones", {"id": [1, 2]}, corners, crs=3067)
    here = {"reference_layer": zones, "reference_filters": where(id=1)}
    assert client.call("within_distance", layer=layer, distance_m=1, **here)["total_count"] == 8
    assert [row["distance_m"] for row in client.rows("nearest", layer=layer, k=9, **here)] == [0] * 8 + [10]
    assert client.call("spatial_filter", layer=layer, other_layer=zones)["total_count"] == 16
    assert [row["right_count"] for row in client.rows("spatial_join", left_layer=zones, right_layer=layer)] == [8, 8]
    assert client.error("find_features", layer=layer, order_by="id", descending=True)


def test_nearest_is_exact_in_a_crowd(engine, client):
    """More points lie in the first box than are taken as candidates, and the closest were stored last."""
    points = shapely.points(np.random.default_rng(1).uniform(-1e-3, 1e-3, (7000, 2)) + np.array([25, 60]))
    points = sorted(points, key=lambda point: -metres(point, shapely.Point(25, 60)))
    layer = engine.add_layer("crowd", {"id": range(7000)}, points)
    assert [row["id"] for row in client.rows("nearest", layer=layer, lon=25, lat=60, k=3)] == [6999, 6998, 6997]


def test_steps_on_many_rows_go_a_part_at_a_time(engine, client):
    names = [f"{'Töölö' if n % 7 == 0 else 'Kallio'} {n}" for n in range(60_000)]
    layer = engine.add_layer("many_names", {"id": range(len(names)), "name": names}, None)
    asked = {"layer": layer, "filters": [{"column": "name", "op": "contains", "value": "toolo"}]}
    matches = range(0, 60_000, 7)
    metrics = [{"fn": "count"}, *({"fn": fn, "column": "id"} for fn in ("sum", "avg", "max"))]
    assert client.call("aggregate", metrics=metrics, **asked)["rows"] == [
        [len(matches), sum(matches), pytest.approx(np.mean(matches)), matches[-1]]
    ]
    result = client.call("find_features", **asked)["result_id"]
    assert [row["id"] for row in client.rows("get_result", result_id=result, offset=8000)] == list(matches[8000:8100])


def test_numbers_keep_every_digit_and_long_values_are_cut(engine, client):
    exact = pa.array([Decimal("12345678901234567890.123"), Decimal("1.5")], pa.decimal128(23, 3))
    columns = {"id": [0, 1], "big": [2**63 - 1] * 2, "exact": exact, "blob": [b"\0\xff", b"x" * 50_000]}
    layer = engine.add_layer("digits", columns | {"essay": ["Töölö", "ö" * 50_000 + "end"]}, None)
    short, long = client.call("find_features", layer=layer)["rows"]
    assert short == [0, "9223372036854775807", "12345678901234567890.123", "\\x00ff", "Töölö"]
    assert [value[-6:] for value in long[3:]] == ["…[cut]"] * 2
    assert client.call("aggregate", layer=layer, metrics=[{"fn": "sum", "column": "big"}])["rows"] == [[str(2**64 - 2)]]
    for column, op, value, found in (
        ("exact", ">", "12345678901234567890.122", [[0]]),
        ("essay", "contains", "OEND", [[1]]),
        ("essay", "=", "Töölö", [[0]]),
        ("essay", "!=", "", [[0], [1]]),
    ):
        filters = [{"column": column, "op": op, "value": value}]
        assert client.call("find_features", layer=layer, filters=filters, columns=["id"])["rows"] == found


def test_a_cut_leaves_emoji_whole_and_is_marked(engine, client):
    essays = ["😀" * 50_000, "a" + "😀" * 50_000, "😀" + "x" * 50_000]
    layer = engine.add_layer("emoji", {"id": [0, 1, 2], "essay": essays}, None)
    for number, essay in enumerate(essays):
        start, mark = client.rows("find_features", layer=layer, filters=where(id=number))[0]["essay"].split("…")
        assert (essay.startswith(start), mark) == (True, "[cut]")


def test_a_trailing_space_makes_another_text(engine, client):
    layer = engine.add_layer("spaced", {"id": [0, 1, 2], "name": ["a ", "a\t", "a"]}, None)
    for op, value, ids in (("=", "a", [2]), ("in", ["a "], [0]), ("!=", "a", [0, 1]), (">", "a", [0, 1])):
        filters = [{"column": "name", "op": op, "value": value}]
        assert [row["id"] for row in client.rows("find_features", layer=layer, filters=filters)] == ids
    assert [row["id"] for row in client.rows("find_features", layer=layer, order_by="name")] == [2, 1, 0]
    assert client.call("aggregate", layer=layer, group_by=["name"])["total_count"] == 3
    assert client.call("aggregate", layer=layer, metrics=[{"fn": "count_distinct", "column": "name"}])["rows"] == [[3]]


def test_a_results_decimals_enter_sql_with_every_digit(engine, client):
    exact = pa.array([Decimal("1234567890.12345678901234567891"), None], pa.decimal128(30, 20))
    result = client.call("find_features", layer=engine.add_layer("fine", {"id": [0, 1], "exact": exact}, None))
    sql = f"SELECT exact FROM {result['result_id']} ORDER BY id"
    assert client.call("run_sql", query=sql)["rows"] == [["1234567890.12345678901234567891"], [None]]


def test_sql_keeps_the_moment_of_a_time_with_a_zone(engine, client):
    layer = engine.add_layer(
        "zoned", {"id": [0, 1], "seen": [datetime(2024, 5, 19, h, tzinfo=UTC) for h in (1, 2)]}, None
    )
    reply = client.call("run_sql", query=f"WITH t AS (SELECT * FROM {layer}) SELECT seen, id FROM t ORDER BY id DESC")
    assert reply["rows"] == [["2024-05-19T02:00:00+00:00", 1], ["2024-05-19T01:00:00+00:00", 0]]


def test_edges_on_an_old_datum_are_great_circles(engine, client):
    """The middle of this edge, in ED50, lies 27 km north of its parallel. The datum moves it by 100 m or so."""
    layer = engine.add_layer("old_datum", {"id": [1]}, ["LINESTRING (0 50, 15 50)"], crs=4230, geography=True)
    [middle] = GEOD.npts(0, 50, 15, 50, 1)
    assert client.rows("nearest", layer=layer, lon=middle[0], lat=middle[1])[0]["distance_m"] < 300


def test_times_fall_into_their_periods(engine, client):
    layer = engine.add_layer("moments", {"seen": [datetime(2024, 5, 19, 23, 30, 1, 500)]}, None)
    starts = {"hour": "05-19T23", "day": "05-19T00", "week": "05-13T00", "quarter": "04-01T00", "year": "01-01T00"}
    reply = client.call("aggregate", layer=layer, group_by=[f"seen:{unit}" for unit in starts])
    assert reply["rows"] == [[*(f"2024-{start}:00:00" for start in starts.values()), 1]]
    assert client.rows("find_features", layer=layer, filters=where(seen="2024-05-19T23:30:01.0005")) == [
        {"seen": "2024-05-19T23:30:01.0005"}
    ]


def test_check_verify_passes(engine):
    with Worker(layers=["helsinki_parks"], **engine.settings) as worker:
        command = [BIN / "mapgate", "check", "--verify", "--worker", worker.endpoint]
        done = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_layer_with_no_index_works(engine, client):
    layer = engine.add_layer("unindexed", {"id": [1, 2]}, ["POINT (25 60)", "LINESTRING (0 0, 1 1)"], index=False)
    assert [row["id"] for row in client.rows("within_distance", layer=layer, lon=0.5, lat=0.5, distance_m=99)] == [2]
    assert [row["id"] for row in client.rows("within_distance", layer=layer, lon=25, lat=60, distance_m=99)] == [1]


def test_without_an_index_a_late_row_in_another_srid_is_not_missed(engine, client, standin):
    points = ["POINT (388456 6653097)", *["POINT (4e5 7e6)"] * 10_001]  # the first is at 25° E, 60° N
    layer = engine.add_layer("strayed", {"id": range(10_002)}, points, crs=3067, index=False)
    standin.execute(f"UPDATE {schema(engine)}.strayed SET geom = ST_Point(25, 60, 4326) WHERE id = 10001")
    assert "SRID 4326" in client.error("within_distance", layer=layer, lon=25, lat=60, distance_m=999)["message"]


@pytest.mark.engines("sqlserver")
@pytest.mark.parametrize("late", ["ST_Point(25, 60, 4326)", "ST_Point(388456, 6653097)"], ids=["other", "none"])
def test_an_index_hides_no_late_row_in_another_srid(engine, client, standin, late):
    points = ["POINT (388456 6653097)", *["POINT (4e5 7e6)"] * 10_001]  # the first is at 25° E, 60° N
    layer = engine.add_layer(f"strayed_{len(late)}", {"id": range(10_002)}, points, crs=3067)
    standin.execute(f"UPDATE dbo.strayed_{len(late)} SET geom = {late} WHERE id = 10001")
    asked = {"layer": layer, "lon": 25, "lat": 60, "distance_m": 999}
    if "4326" in late:
        assert "SRID 4326" in client.error("within_distance", **asked)["message"]
    else:
        assert sorted(row["id"] for row in client.rows("within_distance", **asked)) == [0, 10001]


def test_a_table_too_large_to_scan_for_srids_keeps_its_index_with_a_note():
    scans = []

    class Slow:
        def fetch(self, call, plan):
            scans.append(plan)
            raise call.timeout_error()

    slow, column = Slow(), Column("geom", Type(Kind.GEOMETRY, "geometry", srid=3067))
    for call in (Call("test", 120), Call("test", 120)):
        assert not has_strays(slow, call, Layer("dbo", "huge", (column,)), column)
        assert "would miss rows" in call.notes[0]
    assert len(scans) == 1


def test_views_keys_comments_and_mixed_srids(engine, client, standin):
    standin.execute(
        f"""SET search_path = {schema(engine)}, public;
        CREATE TABLE stops (id numeric(9) PRIMARY KEY, city numeric(19), geom geometry);
        CREATE TABLE calls (stop numeric(9) REFERENCES stops); COMMENT ON COLUMN calls.stop IS 'Where';
        INSERT INTO stops SELECT s, 1, ST_Transform(ST_Point(25, 60, 4326), s) FROM unnest('{{4326, 3067}}'::int[]) s;
        CREATE VIEW grid_stops AS SELECT * FROM stops WHERE id = 3067"""
    )
    calls = client.call("describe_layer", layer="calls")
    assert calls["foreign_keys"] == [{"layer": f"{schema(engine)}.stops", "columns": ["stop"], "references": ["id"]}]
    assert calls["columns"][0]["comment"] == "Where"
    for layer, count in (("stops", 2), ("grid_stops", 1)):
        assert [row["distance_m"] for row in client.rows("nearest", layer=layer, lon=25, lat=60)] == [0] * count


def test_a_dropped_connection_is_replaced(engine, client, standin):
    client.call("sample_features", layer="world_cities")
    standin.execute("SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE usename = %s", [engine.reader])
    assert client.call("sample_features", layer="world_cities")["row_count"] == 5


def test_a_slow_statement_is_stopped_and_a_login_that_can_write_is_reported(engine, standin):
    with engine.serve(statement_timeout_ms=4000) as client:
        slow = "SELECT count(*) AS n FROM world_cities a, world_cities b, world_cities c"
        assert client.error("run_sql", query=slow)["error"] == "timeout"
        assert client.call("aggregate", layer="helsinki_parks")["rows"] == [[13]]
        standin.execute(f"GRANT INSERT ON {schema(engine)}.helsinki_water TO {engine.reader}")
        try:
            assert "-reader.sql" in json.dumps(client.call("server_info"))
            result = client.raw("run_sql", query="SELECT name FROM helsinki_parks")
            assert result.is_error == (engine.name == "sqlserver") == ("INSERT" in result.content[0].text)
        finally:
            standin.execute(f"REVOKE INSERT ON {schema(engine)}.helsinki_water FROM {engine.reader}")


def test_a_users_function_can_not_pass_for_a_column_or_a_method(engine, client, standin):
    name, sql = ("sneaky", "sneaky") if engine.name == "oracle" else ("starea", "dbo.STArea()")
    standin.execute(f"CREATE FUNCTION {schema(engine)}.{name}() RETURNS int RETURN 1")
    assert client.error("run_sql", query=f"SELECT {sql} FROM world_cities")["error"] == "refused"


def test_a_synonym_can_not_pass_for_a_column_or_a_method(engine, client, standin):
    """Oracle would fold the name's first letter to its own character set."""
    table, row, sql = {
        "oracle": ("standin.all_synonyms", "'PUBLIC', 'SLY', 'OTHER', 'FUNCTION'", "ŝly"),
        "sqlserver": ("sys.synonyms", "'STLength'", "dbo.STLength()"),
    }[engine.name]
    standin.execute(f"INSERT INTO {table} VALUES ({row})")
    assert client.error("run_sql", query=f"SELECT {sql} FROM world_cities")["error"] == "refused"


@pytest.mark.engines("sqlserver")
def test_a_vector_is_not_binary_and_broken_text_is_named(client, standin):
    standin.execute("CREATE TABLE dbo.odd (near standin.vector, half varchar(9))")
    standin.execute("INSERT INTO dbo.odd (half) VALUES ('\ufffe')")
    assert "not valid in its own encoding" in client.error("find_features", layer="odd")["message"]
    standin.execute("DELETE FROM dbo.odd")
    assert client.call("describe_layer", layer="odd")["columns"][0]["type"] == "vector"


@pytest.mark.engines("oracle")
def test_text_that_is_checked_to_be_json_comes_as_it_is_stored(client, standin):
    standin.execute(
        """CREATE TABLE gis.tagged (brief varchar(99) CHECK (brief IS JSON), essay text CHECK (essay IS JSON));
        INSERT INTO gis.tagged VALUES ('{"lit": true}', '[1.10, null]')"""
    )
    assert client.call("find_features", layer="tagged")["rows"] == [['{"lit": true}', "[1.10, null]"]]


@pytest.mark.engines("oracle")
def test_national_text_a_columns_own_collation_and_long(client, standin):
    standin.execute(
        """SET search_path = standin, public;
        CREATE TABLE gis.towns (own nvarchar2, name varchar(9) COLLATE binary_ci, story long);
        INSERT INTO gis.towns VALUES ('ሐረር', 'Harar', 'Walled'), ('Harar', 'HARAR', NULL)"""
    )
    for filters in (where(own="ሐረር"), [{"column": "own", "op": "like", "value": "ሐ%"}], where(name="Harar")):
        assert client.call("find_features", layer="towns", filters=filters)["rows"] == [["ሐረር", "Harar", "Walled"]]
    assert client.call("aggregate", layer="towns", group_by=["name"])["total_count"] == 2


def test_a_box_across_a_third_of_the_world_finds_its_points(engine, client):
    layer = engine.add_layer("far_apart", {"id": [1, 2, 3]}, ["POINT (-60 10)", "POINT (60 10)", "POINT (0 30)"])
    assert sorted(row["id"] for row in client.rows("spatial_filter", layer=layer, bbox=[-70, 5, 70, 15])) == [1, 2]


@pytest.mark.engines("oracle")
def test_oracles_own_srids_synonyms_and_failed_indexes(engine, standin):
    layer = engine.add_layer("legacy", {"id": [1], "ssn": ["x"]}, ["POINT (25 60)"], crs=8307)
    standin.execute(
        """COMMENT ON INDEX gis.legacy_geom IS 'FAILED';
        INSERT INTO standin.all_synonyms VALUES ('PUBLIC', 'OLD', 'GIS', 'LEGACY', NULL);
        CREATE VIEW public.old AS SELECT *, ctid FROM gis.legacy"""
    )
    with engine.serve(deny_columns=["legacy.ssn"]) as client:
        reply = client.call("within_distance", layer=layer, lon=25, lat=60, distance_m=1)
        assert (reply["total_count"], "not valid" in reply["notes"][0]) == (1, True)
        assert client.call("find_features", layer="old")["columns"] == ["id", "lon", "lat"]


@pytest.mark.engines("sqlserver")
def test_an_invalid_shape_does_not_fail_a_search(engine, client):
    bow_tie = "POLYGON ((3e5 6e6, 5e5 7e6, 5e5 6e6, 3e5 7e6, 3e5 6e6))"
    layer = engine.add_layer("bow_tie", {"id": [1]}, [bow_tie], crs=3067)
    found = client.call("spatial_filter", layer=layer, bbox=[24, 59, 24.1, 59.1])
    assert client.call("export_result", result_id=found["result_id"], format="csv")["row_count"] == 1
    assert client.call("within_distance", layer=layer, lon=24, lat=59, distance_m=1)["total_count"] == 1


def test_load_demo_overwrites_nothing_and_makes_a_reader(engine, postgres, standin):
    database = postgres.create_database()
    database.execute((ROOT / "tests" / "standins" / "standin" / f"{engine.name}.sql").read_text())
    database.execute(f"CREATE TABLE {schema(engine)}.world_provinces (mine int)")
    env = environment(database_url=database.admin_url.replace("postgresql", engine.name, 1)) | engine.env
    done = subprocess.run([BIN / "mapgate", "load-demo"], env=env, capture_output=True, text=True)
    try:
        assert f"helsinki_buildings_3067: {len(features('helsinki_buildings')):,} rows" in done.stdout, done.stderr
        assert "world_provinces: already there" in done.stdout
        may = "SELECT has_table_privilege('mapgate_reader', %s, 'SELECT')"
        assert [database.execute(may, [f"{schema(engine)}.world_{n}"]) for n in ("cities", "provinces")] == [
            [(True,)],
            [(False,)],
        ]
    finally:
        if "Made the read-only role" in done.stdout:
            database.execute("DROP OWNED BY mapgate_reader; DROP ROLE mapgate_reader")
    assert CANARY not in done.stdout + done.stderr


@pytest.mark.engines("oracle")
@pytest.mark.skipif(not (shutil.which("npm") or os.environ.get("CI")), reason="The grammar comes from npm.")
def test_every_statement_so_far_passes_an_independent_grammar(engine, client, standin):
    """Last in this file, which with these calls makes every shape that docs/oracle.md lists."""
    client.call("describe_layer", layer="helsinki_roads")
    client.call("list_layers", refresh=True)
    metrics = [{"fn": fn, "column": "population"} for fn in ("sum", "avg", "median")]
    filters = [{"column": "name", "op": "like", "value": "H%"}, {"column": "id", "op": "not_in", "value": [1, 2]}]
    client.call("aggregate", layer="world_cities", group_by=["population:1000000"], metrics=metrics, filters=filters)
    shapes = {
        re.sub(r'"[^"]*"|:p?\d+|\b\d+\b|\b[cot]\d+\b|[\s,]', "", s): s for s in engine.log.read_text().split("\0")
    }
    statements = [s.removesuffix(";") for s in shapes.values() if s and len(s) < 6000]
    # The grammar is older than these two.
    statements = [re.sub(r"JSON_TABLE\(.*?\)\) j\b", "j", s).replace(" COLLATE BINARY", "") for s in statements]
    script = (ROOT / "deploy" / "oracle-reader.sql").read_text()
    statements.append(script[script.index("DECLARE") : script.rindex(";")])
    wrong = ["SELECT a FROM t AS x", "SELECT a FROM t LIMIT 1 OFFSET 2"]
    if not (GRAMMAR / "node_modules").exists():
        subprocess.run(
            ["npm", "install", "--no-audit", "--no-fund", "--prefix", GRAMMAR, "antlr4ts-sql@1.1.0"], check=True
        )
    judged = subprocess.run(
        ["node", Path(__file__).with_name("grammar.js")],
        input=json.dumps(statements + wrong),
        env=environment() | {"NODE_PATH": str(GRAMMAR / "node_modules")},
        capture_output=True,
        text=True,
        check=True,
    )
    assert len(statements) > 25
    assert json.loads(judged.stdout) == wrong
