"""The embedded engine itself: its SQL, its joins and its helpers."""

import json
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyproj
import pytest
import shapely

from mapgate_worker.call import Call
from mapgate_worker.config import SourceSettings
from mapgate_worker.engines.embedded import EmbeddedEngine
from mapgate_worker.isolation import HelperFault, HelperPool
from mapgate_worker.model import INTEGER, Kind, Type, lonlat_geometry
from mapgate_worker.plan.expressions import Field, Op, apply
from mapgate_worker.plan.relations import Group, Join, Rows, only

pytestmark = pytest.mark.engines("embedded")

MIXED = f"GEOMETRYCOLLECTION (LINESTRING (0 60, 1 60){', POLYGON ((0 0, 1 0, 1 1, 0 0))' * 2})"
GEOD = pyproj.Geod(ellps="WGS84")
STATION = "ST_SetSRID(ST_MakePoint(24.9414566, 60.1713198), 4326)"
ENDLESS = "SELECT sum(a.population % (b.population + c.population)) FROM world_cities a, world_cities b, world_cities c"


@pytest.fixture(scope="module")
def bare():
    with closing(EmbeddedEngine(SourceSettings())) as engine:
        yield engine


def test_every_operation_has_a_rule(bare):
    assert set(bare.dialect.rules) == set(Op)


def test_kept_rows_come_back_in_their_forms_with_no_files(bare):
    values = {
        Kind.BOOLEAN: True,
        Kind.INTEGER: 2**63 - 1,
        Kind.FLOAT: 4.7,
        Kind.DECIMAL: "12345678901234567890123.000001",
        Kind.TEXT: "Töölö",
        Kind.DATE: "2024-02-29",
        Kind.TIMESTAMP: "2024-02-29T10:00:00.25",
        Kind.TIMESTAMPTZ: "2024-02-29T10:00:00+00:00",
        Kind.JSON: '{"a":[1]}',
        Kind.BYTES: b"\x00\xff",
        Kind.OTHER: "1 mon",
        Kind.GEOMETRY: shapely.Point(1, 2).wkb,
    }
    rows = [tuple(values.values()), (None,) * len(values)]
    assert bare.fetch(Call("test", 120), Rows(tuple(Field("", Type(kind)) for kind in values), rows)) == rows


def lattice_shapes(seed):
    """On a small lattice, so that many share edges and corners."""
    random = np.random.default_rng(seed)
    corners = random.integers(0, 6, (40, 3, 2)).astype(float)
    holed = shapely.box(0, 0, 5, 5).difference(shapely.box(2, 2, 3, 3))
    pair = shapely.MultiLineString([[(0, 0), (1, 1)], [(1, 1), (2, 2)]])
    shapes = np.array(
        [*shapely.points(corners[:, 0]), *shapely.linestrings(corners), *shapely.polygons(corners), holed, pair]
    )
    return shapes[shapely.is_valid(shapes)]


@pytest.mark.parametrize("name", ["intersects", "covers", "covered_by", "touches", "crosses", "overlaps"])
def test_joins_agree_with_shapely(bare, name):
    sides = lattice_shapes(1), lattice_shapes(2)
    left, right = (
        Rows((Field("n", INTEGER), Field("g", lonlat_geometry())), list(enumerate(shapely.to_wkb(shapes))))
        for shapes in sides
    )
    related = getattr(shapely, name)(sides[0][:, None], sides[1])
    on, call = (apply(Op[name.upper()], left.fields[1], right.fields[1]),), Call("test", 120)
    pairs = only(Join("inner", left, right, on), left.fields[0], right.fields[0])
    assert sorted(bare.fetch(call, pairs)) == list(zip(*np.nonzero(related), strict=True))
    assert "spatial join" in bare.explain(call, bare.compile(call, pairs), lambda *_: None).indexes_used
    for kind, expected in (("semi", related.any(1).sum()), ("anti", (~related.any(1)).sum())):
        counted = Group(Join(kind, left, right, on), (), {Field("n", INTEGER): apply(Op.COUNT_ROWS, to=INTEGER)})
        assert bare.fetch(call, counted) == [(expected,)]


def test_geography_in_sql_is_measured_on_the_ellipsoid(client):
    query = f"""SELECT name, ST_Distance(geom::geography, {STATION}::geography) AS m, geom FROM helsinki_pois
        WHERE kind = 'cafe' AND ST_DWithin(geom::geography, {STATION}::geography, 300) ORDER BY m DESC"""
    rows = client.rows("run_sql", query=query)
    assert len(rows) == 23
    assert rows[0]["m"] == pytest.approx(GEOD.inv(24.9414566, 60.1713198, rows[0]["lon"], rows[0]["lat"])[2], abs=0.1)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("ST_Area('POLYGON((0 0, 2 0, 2 2, 0 0))'::geometry)", 2),
        ("ST_Length('LINESTRING(0 60, 1 60)'::geography)", GEOD.inv(0, 60, 1, 60)[2]),
        (f"ST_Length('{MIXED}'::geography)", GEOD.inv(0, 60, 1, 60)[2]),
        (f"ST_Perimeter('{MIXED}'::geography)", 2 * GEOD.line_length([0, 1, 1, 0], [0, 0, 1, 0])),
        ("ST_Area(ST_Buffer(ST_MakePoint(25, 60)::geography, 1000))", np.pi * 1e6),
        ("ST_AsEWKT('SRID=3067;POINT(1 2)'::geometry)", "SRID=3067;POINT(1 2)"),
        ("GeometryType(ST_Multi(ST_MakePoint(1, 2)))", "MULTIPOINT"),
        ("ST_Area(ST_Expand(ST_MakePoint(1, 2), 2))", 16),
        ("""ST_SRID(ST_GeomFromGeoJSON('{"type":"Point","coordinates":[1,2]}'))""", 4326),
        ("(SELECT count(*) FROM helsinki_districts d JOIN helsinki_pois p ON ST_Covers(d.geom, p.geom))", 1408),
        ("3.7::int + (-2.5)::bigint + CAST(9.9::numeric(2, 1) AS integer) + true::int + '1'::text::int", 13),
        ("ST_MakePoint(0, 0) <-> ST_MakePoint(3, 4)", 5),
        ("ST_MakePoint(0, 1) && 'LINESTRING(0 0, 1 1)'::geometry", True),
        ("ST_X(ST_MakePoint(1, 2)::geography::geometry)", 1),
        ("(SELECT ST_NumGeometries(ST_Collect(geom)) FROM helsinki_pois)", 1408),
        ("(SELECT GeometryType(ST_Union(geom)) FROM helsinki_districts)", "POLYGON"),
        ("(SELECT name FROM helsinki_districts ORDER BY name FETCH FIRST 1 ROWS ONLY)", "Kaartinkaupunki"),
    ],
)
def test_postgis_spellings(client, expression, expected):
    ((value,),) = client.call("run_sql", query=f"SELECT {expression}")["rows"]
    assert value == (pytest.approx(expected, rel=2e-3) if isinstance(expected, float) else expected)


LONGEST = 2**63 - 1


@pytest.fixture(scope="module")
def integers(engine):
    columns = {"id": [1, 2, 3], "long": [LONGEST, LONGEST - 1, None], "short": pa.array([2**31 - 1] * 3, pa.int32())}
    return engine.add_layer("long_integers", columns | {"share": [0.5] * 3}, ["POINT (1 2)"] * 3)


@pytest.mark.parametrize(
    "expression",
    [
        "long + 1",
        "-2 - long",
        "id - (-long - id + 1)",
        "-(-long - 1)",
        "short * short * short",
        "id + id + id + id + id + id + long",
        "(long * 2)::float",
        "long / 2 * 3 * 0.5",
        "-(-long - 1) / 2",
        "(SELECT share * 2 FROM (SELECT max(long) AS share FROM long_integers))",
        "sum(long)",
        "sum(DISTINCT long - id)",
        "sum(long) FILTER (WHERE id < 3) OVER (ORDER BY id)",
    ],
)
def test_integers_in_sql_never_wrap_round(client, integers, expression):
    error = client.error("run_sql", query=f"SELECT {expression} FROM {integers}")
    assert error["error"] == "invalid_request"
    assert "out of range" in error["message"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("short::int * short::int FROM {} WHERE id = 1", (2**31 - 1) ** 2),
        ("y * y * y FROM (SELECT extract(year FROM '2024-01-01'::date) AS y)", 2024**3),
        ("rank() OVER (ORDER BY id) - rank() OVER (ORDER BY id DESC) FROM {} ORDER BY id LIMIT 1", -2),
        ("long - id + 1 FROM {} WHERE id = 1", LONGEST),
        ("long::numeric(20) * 2 FROM {} WHERE id = 1", 2 * LONGEST),
        ("sum(long) FILTER (WHERE id = 1) - sum(DISTINCT short) FROM {}", LONGEST - 2**31 + 1),
        ("sum(id) / 4 + max(CASE WHEN id = 3 THEN coalesce(long * 2, 7) END) FROM {}", 8),
        ("t.id - id % 10 + 9 FROM {} t GROUP BY id - (t.id % 10)", 9),
        (" + ".join(["id"] * 100) + " FROM {} WHERE id = 3", 300),
        ("day + id - day FROM (SELECT id, '2024-01-31'::date AS day FROM {}) WHERE id = 2", 2),
        ("(id - 1) / 2 * 2 + 1 + 9 FROM {} WHERE id = 3 GROUP BY (id - 1) / 2 * 2 + 1", 12),
        ("max(b) FROM (SELECT id * id * id * id AS a, id * id * id * id + 1 AS b FROM {} GROUP BY 1)", 82),
        ("max(b) FROM (SELECT id + id + id + id AS a, 2 * (id + id + id + id) AS b FROM {} GROUP BY a)", 24),
        ("rank() OVER (ORDER BY -id) FROM {} ORDER BY id LIMIT 1", 3),
        ("rank() OVER (ORDER BY -sum(id)) FROM {} GROUP BY id ORDER BY id LIMIT 1", 3),
        ("extract(day FROM '2024-01-31'::date + -week) FROM (SELECT interval '7 days' AS week)", 24),
        ("string_agg(id::text, '' ORDER BY -id) FROM {}", 321),
        ("1 + id * (" * 15 + "1" + ")" * 15 + " FROM {} WHERE id = 2", 2**16 - 1),
        ("(row_number() OVER (ORDER BY id) - 1) / 2 FROM {} ORDER BY id LIMIT 1 OFFSET 1", 0),
        ("sum(n / 2) FROM (SELECT dense_rank() OVER (ORDER BY id) AS n FROM {})", 2),
        ("ST_NPoints(geom) / 2 + cardinality(ARRAY[1, 2, 3]) / 2 FROM {} WHERE id = 1", 1),
    ],
)
def test_integers_in_sql_that_fit_are_exact(client, integers, query, expected):
    ((value,),) = client.call("run_sql", query="SELECT " + query.format(integers))["rows"]
    assert str(value) == str(expected)


def test_arithmetic_on_a_column_of_floats_is_spared_the_check(client, integers):
    def is_checked(expression):
        return "mapgate_operand" in str(client.call("explain_sql", query=f"SELECT {expression} FROM {integers}"))

    assert (is_checked("id * id"), is_checked("share * share - id")) == (True, False)


def test_sql_counts_rows_not_pairs_and_keeps_both_of_a_name(client):
    touching = "EXISTS (SELECT 1 FROM helsinki_districts d WHERE ST_Intersects(d.geom, p.geom))"
    assert client.rows("run_sql", query=f"SELECT count(*) FROM helsinki_pois p WHERE NOT {touching}") == [{"count": 0}]
    reply = client.call("run_sql", query="SELECT * FROM (SELECT 1 AS n) a, (SELECT 2 AS n) b")
    assert (reply["columns"], reply["rows"]) == (["n", "n_1"], [[1, 2]])


def test_a_spatial_join_is_no_cross_product(client):
    joined = client.call("spatial_join", left_layer="world_countries", right_layer="world_cities")
    plan = json.dumps(client.call("explain_sql", query=joined["result_id"]))
    assert "SpatialJoinExec" in plan
    assert "NestedLoop" not in plan


def test_a_slow_query_stalls_no_other_and_ends_when_cancelled(client):
    slow = client.begin("run_sql", query=ENDLESS)
    assert client.call("find_features", layer="helsinki_parks")["total_count"] == 13
    assert not slow.done()
    slow.cancel()
    assert client.call("find_features", layer="helsinki_water")["total_count"] == 9


def test_helpers_never_import_pandas(tmp_path, monkeypatch):
    (tmp_path / "pandas.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with closing(HelperPool("test", 1, [tmp_path])) as pool, pytest.raises(HelperFault, match="ModuleNotFoundError"):
        pool.run(Call("test", 60), "importlib:import_module", "pandas")


def test_sql_that_nests_too_deep_for_sedona_is_told_so(client):
    error = client.error("run_sql", query="SELECT * FROM (" * 30 + "SELECT 1" + ") a" * 30)
    assert (error["error"], "WITH" in error["message"]) == ("too_large", True)
