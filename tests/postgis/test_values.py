"""PostgreSQL's values, out to a client and back in as filters and kept rows."""

import random
from pathlib import Path

import pytest
import shapely

from mapgate_protocol.errors import ToolError
from mapgate_worker.model import FLOAT, INTEGER, TEXT, Kind, Type
from mapgate_worker.plan.expressions import Field, Op, Value, apply
from mapgate_worker.plan.relations import Compute, Group, Rows, Scan, only, where
from tests.postgis.direct import call, opened
from tests.support.client import rows_of, serve
from tests.support.demo import GEOD

# Each column's type, its SQL text, and what a reply shows.
VALUES = {
    "single": ("real", "4.7", 4.7),
    "double": ("float8", "0.30000000000000004", 0.30000000000000004),
    "big": ("bigint", "9223372036854775807", "9223372036854775807"),
    "digits": ("numeric", "12345678901234567890123", "12345678901234567890123"),
    "nested": ("jsonb", '{"n": 12345678901234567890123}', {"n": "12345678901234567890123"}),
    "plain_json": ("json", '{"b": 1, "a": [true]}', {"b": 1, "a": [True]}),
    "listed": ("bigint[]", "{9223372036854775807,NULL,1}", ["9223372036854775807", None, 1]),
    "pair": ("pair", "(1,x)", {"a": 1, "b": "x"}),
    "nan": ("float8", "NaN", "NaN"),
    "high": ("real", "Infinity", "Infinity"),
    "low": ("numeric", "-Infinity", "-Infinity"),
    "day": ("date", "2024-01-31", "2024-01-31"),
    "never": ("date", "infinity", "infinity"),
    "ides": ("date", "0044-03-15 BC", "0044-03-15 BC"),
    "noon": ("timestamp", "2024-01-31 12:00:00.000001", "2024-01-31T12:00:00.000001"),
    "zoned": ("timestamptz", "2024-01-31 12:00Z", "2024-01-31T14:00:00+02:00"),
    "always": ("timestamptz", "-infinity", "-infinity"),
    "ancient": ("timestamp", "0044-03-15 11:00 BC", "0044-03-15 11:00:00 BC"),
    "span": ("interval", "14 months 3 days", "1 year 2 mons 3 days"),
    "range": ("daterange", "[2024-01-01,2024-02-01)", "[2024-01-01,2024-02-01)"),
    "uid": ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    "mood": ("mood", "calm", "calm"),
    "size": ("positive", "3", 3),
    "padded": ("char(5)", "ab", "ab"),
    "spot": ("point", "(1,2)", "(1,2)"),
    "blob": ("bytea", r"\x00ff", r"\x00ff"),
    "flag": ("boolean", "false", False),
    "awkward": ("text", "a\"b\\,{NULL}%s $1 '", "a\"b\\,{NULL}%s $1 '"),
}


@pytest.fixture(scope="module")
def database(postgres):
    database = postgres.create_database()
    database.execute(
        f"""CREATE TYPE mood AS ENUM ('sad', 'calm'); CREATE TYPE pair AS (a int, b text);
        CREATE DOMAIN positive AS int CHECK (VALUE > 0);
        CREATE TABLE things (id int PRIMARY KEY, {", ".join(f"{name} {of[0]}" for name, of in VALUES.items())});
        INSERT INTO things (id) VALUES (2);
        ALTER DATABASE {database.name} SET DateStyle = 'German';
        ALTER DATABASE {database.name} SET extra_float_digits = -3;
        ALTER DATABASE {database.name} SET standard_conforming_strings = off;
        ALTER DATABASE {database.name} SET bytea_output = 'escape';
        ALTER DATABASE {database.name} SET TimeZone = 'America/Lima'"""
    )
    database.execute(f"INSERT INTO things VALUES (1{', %s' * len(VALUES)})", [of[1] for of in VALUES.values()])
    return database


@pytest.fixture(scope="module")
def reader(database):
    with serve(database_url=database.url, time_zone="Europe/Helsinki", statement_timeout_ms=120_000) as client:
        yield client


@pytest.fixture(scope="module")
def direct(database):
    with opened(database.url) as engine:
        yield engine


def scan(engine, name):
    layer = engine.layer(call(), "public", name)
    return Scan(layer, {Field(column.name, column.type): column for column in layer.columns})


def matching(client, layer, column, op, value):
    rows = client.rows("find_features", layer=layer, filters=[{"column": column, "op": op, "value": value}])
    return [row["id"] for row in rows]


def test_every_value_arrives_whole_whatever_the_database_settings(reader):
    expected = [{"id": 1} | {name: of[2] for name, of in VALUES.items()}, {"id": 2} | dict.fromkeys(VALUES)]
    assert reader.rows("find_features", layer="things") == expected
    assert reader.rows("run_sql", query="SELECT * FROM things ORDER BY id") == expected


def test_every_type_can_be_sorted_grouped_and_described(reader):
    assert len(reader.call("describe_layer", layer="things")["columns"]) == len(VALUES) + 1
    for name in VALUES:
        assert [row["id"] for row in reader.rows("find_features", layer="things", order_by=name)] == [1, 2], name
        assert reader.call("aggregate", layer="things", group_by=[name])["total_count"] == 2, name


def test_every_value_binds_back_as_a_constant_and_as_a_kept_row(direct):
    things = scan(direct, "things")
    rows = sorted(direct.fetch(call(), things), key=lambda row: row[0])
    assert repr(direct.fetch(call(), Rows(things.fields, rows))) == repr(rows)
    assert direct.fetch(call(), Rows(things.fields, [])) == []
    for field, value in zip(things.fields, rows[0], strict=True):
        same = where(things, apply(Op.EQ, field, Value(value, field.type)))
        assert direct.fetch(call(), only(same, things.fields[0])) == [(1,)], field.name


def test_any_text_survives_as_a_kept_row(direct):
    chance = random.Random(3)
    pieces = ['"', "\\", ",", "{", "}", "NULL", " ", "\n", "'", "é", "😀", "$1"]
    rows = [("".join(chance.choices(pieces, k=chance.randint(0, 5))), chance.randbytes(n % 4)) for n in range(2000)]
    assert direct.fetch(call(), Rows((Field("a", TEXT), Field("b", Type(Kind.BYTES))), rows)) == rows


def test_a_quarter_of_a_million_kept_rows(direct):
    number = Field("n", INTEGER)
    total = Group(Rows((number,), [(n,) for n in range(250_000)]), (), {number: apply(Op.SUM, number, to=INTEGER)})
    assert direct.fetch(call(), total) == [(sum(range(250_000)),)]


def test_a_value_may_go_unused_and_a_foreign_type_name_is_never_sql(direct):
    unused, used = Field("a", TEXT), Field("b", Type(Kind.OTHER, "text); DROP TABLE things; --"))
    both = Compute(Rows((), [()]), {unused: Value("x", TEXT), used: Value("y", used.type)})
    assert direct.fetch(call(), only(both, used)) == [("y",)]


def test_filters_compare_as_the_column_does(reader):
    assert matching(reader, "things", "single", "=", 4.7) == [1]
    assert matching(reader, "things", "single", "in", [4.7, 1]) == [1]
    assert matching(reader, "things", "big", "=", "9223372036854775807") == [1]
    assert matching(reader, "things", "big", "=", "9223372036854775806") == []
    assert matching(reader, "things", "size", ">", -(10**12)) == [1]
    assert matching(reader, "things", "size", ">", 2.5) == [1]
    assert matching(reader, "things", "noon", "between", ["2024-01-01", "2024-01-31"]) == [1]
    assert matching(reader, "things", "mood", ">", "sad") == [1]
    assert matching(reader, "things", "mood", "!=", "calm") == [2]
    for column, value in (("mood", "glad"), ("awkward", "a\0b")):
        error = reader.error("find_features", layer="things", filters=[{"column": column, "value": value}])
        assert error["error"] == "invalid_request"


def test_a_typed_value_stays_on_the_index(database, reader):
    database.execute(
        """CREATE TABLE indexed AS SELECT n AS id, (n / 10.0)::real AS r, n::varchar(9) AS v, md5(n::text)::uuid AS u
            FROM generate_series(1, 20000) n;
        CREATE INDEX by_id ON indexed (id); CREATE INDEX by_r ON indexed (r); CREATE INDEX by_v ON indexed (v);
        CREATE INDEX by_u ON indexed (u); ANALYZE indexed"""
    )
    [(uid,)] = database.execute("SELECT u::text FROM indexed WHERE id = 47")
    for column, value in (("id", 47), ("r", 4.7), ("v", "47"), ("u", uid)):
        found = reader.call("find_features", layer="indexed", filters=[{"column": column, "value": value}])
        assert [row[0] for row in found["rows"]] == [47]
        assert f"by_{column}" in str(reader.call("explain_sql", query=found["result_id"]))


def test_reals_and_large_integers_add_up_exactly(database, reader):
    database.execute(
        "CREATE TABLE sums AS SELECT 4.7::real AS r, 9223372036854775807 AS n FROM generate_series(1, 100000)"
    )
    metrics = [{"fn": fn, "column": column} for fn, column in (("sum", "r"), ("median", "r"), ("sum", "n"))]
    assert reader.call("aggregate", layer="sums", metrics=metrics)["rows"] == [
        [pytest.approx(470_000, abs=1e-4), 4.7, str(9223372036854775807 * 100_000)]
    ]


@pytest.mark.parametrize("kind", ["text", 'text COLLATE "C"', "text COLLATE ignoring_case", "citext"])
def test_text_matching_is_the_same_under_any_collation(database, reader, kind):
    database.execute(
        f"""CREATE EXTENSION IF NOT EXISTS citext; DROP TABLE IF EXISTS places;
        CREATE COLLATION IF NOT EXISTS ignoring_case
            (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
        CREATE TABLE places (id int PRIMARY KEY, name {kind});
        INSERT INTO places VALUES (1, 'Kızılay'), (2, 'İstanbul'), (3, 'Straße'), (4, 'Töölö'), (5, 'Café')"""
    )
    for number, text in enumerate(["KIZILAY", "istanbul", "STRASSE", "toolo", "e\u0301"], 1):
        assert number in matching(reader, "places", "name", "contains", text)
    assert matching(reader, "places", "name", "like", "Ca%") == [5]
    assert matching(reader, "places", "name", "like", "ca%") == []


def test_text_reads_as_a_number_or_as_null(direct):
    text, number = Field("t", TEXT), Field("n", FLOAT)
    cases = {"50": 50, " -1.5e3 ": -1500, ".5": 0.5, "": None, "1,5": None, "NaN": None, "1e999": None, "٣": None}
    cases |= {"9" * 200 + "e99": 1e299, "0." + "0" * 199 + "1e-99": 1e-299}
    read = Compute(Rows((text,), [(case,) for case in cases]), {number: apply(Op.AS_NUMBER, text, to=FLOAT)})
    assert [value for (value,) in direct.fetch(call(), read)] == list(cases.values())


def test_curves_and_surfaces_come_as_wkb_that_shapely_reads(database, direct):
    database.execute(
        """CREATE TABLE shapes (geom geometry); INSERT INTO shapes VALUES
        ('SRID=3067;CURVEPOLYGON(CIRCULARSTRING(-1 0, 1 0, -1 0))'), ('SRID=3067;TRIANGLE((0 0, 2 0, 0 2, 0 0))'),
        ('SRID=3067;TIN(((0 0 1, 2 0 1, 0 2 1, 0 0 1)))'), ('SRID=3067;POINT EMPTY'),
        ('SRID=3067;GEOMETRYCOLLECTION(POINT M (0 0 1), CIRCULARSTRING M (0 0 1, 1 1 1, 2 0 1))')"""
    )
    shapes = shapely.from_wkb([wkb for (wkb,) in direct.fetch(call(), scan(direct, "shapes"))])
    assert shapely.area(shapes) == pytest.approx([3.14159, 2, 2, 0, 0], rel=1e-3)
    assert set(shapely.get_srid(shapes)) == {3067}


def test_a_value_of_500_mb_is_cut_in_the_database(database, reader, direct):
    database.execute(
        """CREATE TABLE heavy (body text COMPRESSION lz4, blob bytea);
        INSERT INTO heavy VALUES (repeat(repeat('x', 10000), 50000), convert_to(repeat('y', 1000000), 'UTF8'))"""
    )

    def peak_kb():
        return int(Path(f"/proc/{reader.worker.process.pid}/status").read_text().split("VmHWM:")[1].split()[0])

    before = peak_kb()
    reply = reader.call("find_features", layer="heavy")
    [(body, blob)] = reply["rows"]
    assert body.startswith("xxx") and body.endswith("[cut]") and blob.startswith("\\x7979") and blob.endswith("[cut]")
    assert peak_kb() - before < 50_000
    with pytest.raises(ToolError, match="over 64 MB"):
        direct.fetch(call(), scan(direct, "heavy"))


def test_a_layer_in_a_crs_of_its_owners_own(database, reader):
    database.execute(
        """INSERT INTO spatial_ref_sys (srid, auth_name, auth_srid, proj4text)
            VALUES (990001, 'EPSG', 990001, '+proj=aeqd +lat_0=60 +lon_0=25 +datum=WGS84');
        CREATE TABLE local_grid (geom geometry(Point, 990001)); INSERT INTO local_grid VALUES ('POINT(0 0)')"""
    )
    assert reader.rows("find_features", layer="local_grid") == [{"lon": 25, "lat": 60}]


def test_unordered_rows_keep_their_places_when_a_page_asks_for_other_measures(database, reader):
    database.execute(
        """CREATE VIEW shuffled AS SELECT n, ST_MakeEnvelope(0, 0, n / 1e3, 1, 4326)::geometry(Polygon, 4326) AS geom
        FROM generate_series(1, 350) n ORDER BY random()"""
    )
    first = reader.call("find_features", layer="shuffled", columns=["n", "$length_km"])
    rows = rows_of(first)
    for measures in ([], ["$area_km2"], ["$length_km", "$area_km2"], ["$area_km2"]):
        rows += reader.rows("get_result", result_id=first["result_id"], offset=len(rows), columns=["n", *measures])
    assert sorted(row["n"] for row in rows) == list(range(1, 351))
    strip_km2 = GEOD.geometry_area_perimeter(shapely.box(0, 0, 1e-3, 1))[0] / 1e6
    assert [row["$area_km2"] / row["n"] for row in rows[200:]] == pytest.approx([strip_km2] * 150, rel=5e-4)
