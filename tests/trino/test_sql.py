"""What can be known of the Trino engine without a cluster. `make test-trino` runs the rest."""

import base64
import json

import numpy as np
import pytest
import shapely
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlglot import exp

from mapgate_protocol.errors import ToolError
from mapgate_worker.catalog.policy import Policy
from mapgate_worker.config import LayerSettings, SettingError, SourceSettings
from mapgate_worker.engines.compiler import compile_plan
from mapgate_worker.engines.dialect import MissingOperation, Statement
from mapgate_worker.engines.trino import literals
from mapgate_worker.engines.trino.address import read_address
from mapgate_worker.engines.trino.cells import NODES, STEPS, cells_over
from mapgate_worker.engines.trino.columns import columns_of
from mapgate_worker.engines.trino.dialect import TrinoDialect
from mapgate_worker.engines.trino.engine import _placed
from mapgate_worker.engines.trino.pruning import pruned
from mapgate_worker.guard.checking import Database, Visible, check_query
from mapgate_worker.guard.dialects import TRINO
from mapgate_worker.model import FLOAT, LONLAT, TEXT, Kind, Layer, Type
from mapgate_worker.plan import spatial
from mapgate_worker.plan.expressions import Field, Op, apply
from mapgate_worker.plan.relations import Compute, Join, Rows, Scan, where
from tests.support import footprints
from tests.support.client import serve
from tests.support.postgres import free_port
from tests.support.processes import CANARY

BBOX = ("bbox", "row(xmin real, xmax real, ymin real, ymax real)", None)
NAMES = ("names", "row(primary varchar, common map(varchar, varchar), a b row(c decimal(3, 1)))", None)
OVERTURE = [("id", "varchar", None), ("geometry", "varbinary", None), BBOX, ("version", "integer", None), NAMES]
OVERTURE.append(("sources", "array(row(dataset varchar))", None))


def layer_of(*described, **declared):
    return Layer("geo", "things", columns_of(described, LayerSettings(**declared)))


def scan_of(layer):
    scan = Scan(layer, {Field(column.name, column.type): column for column in layer.columns})
    return scan, next(field for field in scan.fields if field.name == "geometry")


def parsed(plan):
    return sqlglot.parse_one(compile_plan(pruned(plan), TrinoDialect("UTC")).text, dialect="trino")


def test_every_operation_has_sql():
    assert set(TrinoDialect.rules) == set(Op)


@settings(max_examples=200)
@given(st.text(st.sampled_from("'\"\\;-/*$?{}\n aé")))
def test_text_stays_text(text):
    assert sqlglot.parse_one(literals.literal(text, TEXT), dialect="trino") == exp.Literal.string(text)
    rows = sqlglot.parse_one(literals.rows([TEXT, Type(Kind.BYTES)], [(text, text.encode())]), dialect="trino")
    (cells,) = (literal.this for literal in rows.find_all(exp.Literal) if literal.is_string)
    assert json.loads(cells) == [[text, base64.b64encode(text.encode()).decode()]]


def test_nested_fields_are_columns_and_overture_is_in_lonlat():
    columns = {column.name: column for column in layer_of(*OVERTURE).columns}
    assert columns["names.primary"].type.kind is Kind.TEXT
    assert columns["names.common"].type.kind is Kind.JSON
    assert columns["names.a b.c"].path == ("names", "a b", "c")
    assert (columns["geometry"].type.frame, columns["geometry"].spatial_index) == (LONLAT, True)


@pytest.mark.parametrize(
    ("native", "names"),
    [
        ("row(pay bigint, wait interval day to second, extra variant)", ["r.pay", "r.wait", "r.extra"]),
        ('row("a, (b" integer, "say ""x""" row("at" time(3) with time zone))', ["r.a, (b", 'r.say "x".at']),
        ("row(size(m) decimal(3, 1), x varchar integer)", ["r.size(m)", "r.x varchar"]),
        ("row(integer, timestamp(3) with time zone)", ["r"]),
    ],
)
def test_fields_of_any_type_and_name_are_columns(native, names):
    assert [column.name for column in layer_of(("r", native, None)).columns] == names


@pytest.mark.parametrize(
    ("native", "rules", "outcome"),
    [
        ("array(row(pay bigint))", {"deny_columns": ("r.pay",)}, []),
        ("map(varchar, row(job row(pay bigint)))", {"redact_columns": ("things.r.job.pay",)}, [True]),
        ("array(row(password varchar))", {}, [True]),
        ("array(row(pay bigint))", {"deny_columns": ("r.age",)}, [False]),
        ("array(row(pay bigint))", {"allow_columns": ("id", "r")}, [False]),
        ("row(pay bigint, a,b integer)", {"deny_columns": ("r.pay",)}, [True]),
        ("row(pay bigint, a) integer)", {"deny_columns": ("r.pay",)}, [True]),
    ],
)
def test_policy_reaches_fields_that_are_no_columns(native, rules, outcome):
    layer, _ = Policy(SourceSettings(**rules)).apply(layer_of(("id", "bigint", None), ("r", native, None)))
    assert [column.redacted for column in layer.columns[1:]] == outcome


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(0, 1000))
def test_the_square_round_each_node_is_wholly_on_its_side(seed):
    corners = np.random.default_rng(seed).uniform((-122, 37), (-121, 37.1), (12, 2))
    polygon = shapely.make_valid(shapely.Polygon(corners), method="structure")
    cells = cells_over(polygon.wkb)
    steps = np.frombuffer(cells.clearances, np.int8)
    nodes = np.indices((NODES, NODES)).reshape(2, -1).T * cells.size + cells.origin
    reach = np.abs(steps)[:, None] / STEPS * cells.size
    squares = shapely.box(*(nodes - reach).T, *(nodes + reach).T)
    shapely.prepare(polygon)
    assert shapely.contains_properly(polygon, squares[steps > 0]).all()
    assert not shapely.intersects(polygon, squares[steps < 0]).any()
    assert np.mean(steps == 0) < 0.05
    rim = np.concatenate([steps.reshape(NODES, NODES)[[0, -1]], steps.reshape(NODES, NODES).T[[0, -1]]])
    assert (rim < 0).all()


def test_a_boundary_that_no_grid_would_settle_gets_none():
    turns = np.linspace(0, 2 * np.pi, 4000, endpoint=False)
    spikes = shapely.Polygon(np.column_stack([np.cos(turns), np.sin(turns)]) * np.tile([1, 0.1], 2000)[:, None])
    assert cells_over(spikes.wkb) is None


@pytest.mark.parametrize("made", [spatial.area_km2, spatial.centroid])
def test_areas_and_centres_hold_nothing_that_trino_would_compile_again(made):
    scan, shape = scan_of(layer_of(*OVERTURE))
    value = made(shape)
    query = parsed(Compute(scan, {Field("value", value.type): value}))
    for function in query.find_all(exp.Lambda):
        own = {parameter.name for inner in function.find_all(exp.Lambda) for parameter in inner.expressions}
        assert {name.name for name in function.this.find_all(exp.Identifier)} <= own
    lists = [*query.find_all(exp.Array, exp.Struct), *(f for f in query.find_all(exp.Anonymous) if f.name == "ROW")]
    assert len(lists) > 5
    assert all(each.find(exp.Identifier) for each in lists)


def test_a_filter_by_a_western_city_is_one_scan_with_no_join():
    scan, shape = scan_of(layer_of(*OVERTURE))
    city = spatial.constant_beside(shape, footprints.boundary(), LONLAT)
    near = spatial.meeting(shape, footprints.boundary(), LONLAT, city)
    query = parsed(where(scan, *near, apply(Op.INTERSECTS, spatial.centroid(shape), city)))
    assert not query.find(exp.Union, exp.Join)


def test_no_other_crs_is_guessed():
    shape, *_ = layer_of(("geometry", "varbinary", None), BBOX).columns
    assert (shape.type.kind, shape.type.frame) == (Kind.GEOMETRY, None)
    (photo,) = layer_of(("photo", "varbinary", None)).columns
    assert photo.type.kind is Kind.BYTES
    (shape,) = layer_of(("outline", "varbinary", "The plot. geometry(MultiPolygonZ, 3067)")).columns
    assert (shape.type.frame.crs, shape.type.family) == ("EPSG:3067", "polygon")


@pytest.mark.parametrize("measure", [spatial.area_km2, spatial.length_km, lambda g: spatial.distance_m(g, g)])
def test_a_projected_layer_is_not_measured(measure):
    scan, shape = scan_of(layer_of(("geometry", "varbinary", "geometry(Polygon, 3857)")))
    with pytest.raises(MissingOperation, match="only in WGS84 lon/lat"):
        parsed(Compute(scan, {Field("size", FLOAT): measure(shape)}))


@pytest.mark.parametrize(
    "measure", [spatial.area_km2, spatial.length_km, lambda g: spatial.distance_m(spatial.centroid(g), g)]
)
def test_lambdas_are_not_nested_so_deeply_that_planning_never_ends(measure):
    scan, shape = scan_of(layer_of(*OVERTURE))

    def depth(node):
        return 0 if node is None else 1 + depth(node.find_ancestor(exp.Lambda))

    assert max(map(depth, parsed(Compute(scan, {Field("size", FLOAT): measure(shape)})).find_all(exp.Lambda))) <= 3


@pytest.mark.parametrize(
    ("made", "srid"),
    [("ST_Envelope(ST_GeomFromBinary(geometry))", 3857), ('"st_point"(1, 2)', None), ("bing_tile_polygon(t)", None)],
)
def test_only_derived_geometry_takes_its_layers_crs(made, srid):
    layer = layer_of(("geometry", "varbinary", "geometry(Polygon, 3857)"))
    assert _placed(Type(Kind.GEOMETRY), Statement(f"SELECT {made} FROM things", layers=[layer])).srid == srid


def test_boxes_on_either_side_of_180_are_pruned_apart():
    scan, shape = scan_of(layer_of(*OVERTURE))
    union = parsed(where(scan, *spatial.near(shape, shapely.Point(179.99, -17), LONLAT, 5000))).find(exp.Union)
    assert all('"bbox"."xmin"' in branch.args["where"].sql() for branch in union.find_all(exp.Select))


def test_a_join_with_kept_shapes_prunes_the_other_side():
    scan, shape = scan_of(layer_of(*OVERTURE))
    zone = Field("zone", shape.type)
    kept = Rows((zone,), [(shapely.box(10, 20, 11, 21).wkb,)])
    condition = parsed(Join("inner", scan, kept, (apply(Op.INTERSECTS, shape, zone),))).args["where"].sql()
    assert '"bbox"."xmin" <= CAST(\'11.0000' in condition


@pytest.mark.parametrize(
    "url",
    [
        "trino://me@host",
        "trino://host/hive",
        f"trino://me:{CANARY}@host/hive?sslmode=disable",
        f"trino://host/hive?sslmode=disable&access_token={CANARY}",
        f"trino://me:{CANARY}@host/hive?sslmode=require",
        f"trino://me:{CANARY}@host:port/hive",
        f"trino://me@host/hive?{CANARY}=1",
    ],
)
def test_a_bad_url_is_refused_and_not_quoted(url):
    with pytest.raises(SettingError, match="database_url") as raised:
        read_address(url)
    assert CANARY not in str(raised.value)


def test_tls_is_the_default():
    address = read_address("trino://me:p%40ss@host/Hive/geo")
    assert (address.tls, address.port, address.catalog, address.password) == (True, 443, "hive", "p@ss")


def guarded(sql):
    return check_query(sql, Database(TRINO, (), lambda _: Visible(layer_of(*OVERTURE)), lambda _: None)).text


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT names.\"primary\", names.common['fi'] FROM things WHERE bbox.xmin < 1",
        "SELECT transform(sources, s -> s.dataset), reduce(ARRAY[1], 0, (a, b) -> a + b, a -> a) FROM things",
        "SELECT s.dataset FROM things CROSS JOIN UNNEST(sources) AS s (dataset)",
        "SELECT CAST(ROW(1) AS ROW(a bigint)), TRY(1 / 0), IF(true, 1, 2), TRY_CAST(id AS double) FROM things",
        "SELECT ST_AsText(ST_GeomFromBinary(geometry)), DATE '2024-01-31' + INTERVAL '1' DAY FROM things",
    ],
)
def test_the_guard_passes_trinos_own_sql(sql):
    assert '"geo"."things"' in guarded(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM system.runtime.queries",
        "SELECT * FROM information_schema.columns",
        'SELECT * FROM "things$files"',
        'SELECT "$path" FROM things',
        "SELECT * FROM TABLE(system.query(query => 'SELECT 1'))",
        "SELECT * FROM things FOR VERSION AS OF 1",
        "SELECT current_user",
        "SELECT current_groups(), version()",
        "SELECT transform(ARRAY[1], x -> (SELECT version()))",
        "WITH FUNCTION f() RETURNS int RETURN 1 SELECT f()",
        "WITH RECURSIVE t (a) AS (WITH b AS (SELECT * FROM t) SELECT * FROM b UNION ALL SELECT 1) SELECT * FROM t",
        "EXECUTE IMMEDIATE 'SELECT 1'",
        "SET SESSION query_max_run_time = '1h'",
        "CALL system.flush_metadata_cache()",
        "DELETE FROM things",
    ],
)
def test_the_guard_refuses_the_rest(sql):
    with pytest.raises(ToolError) as raised:
        guarded(sql)
    assert raised.value.code in ("refused", "invalid_request")


@pytest.mark.parametrize(
    ("sql", "tables"),
    [
        ("WITH RECURSIVE things (id) AS {union} SELECT * FROM things", 0),
        ("WITH things (id) AS {union} (WITH RECURSIVE b (x) AS (SELECT 1) SELECT * FROM things)", 1),
        ("WITH RECURSIVE b (x) AS (SELECT 1) (WITH things (id) AS {union} SELECT * FROM things)", 1),
    ],
)
def test_only_its_own_recursive_lets_a_cte_stand_for_a_table(sql, tables):
    assert guarded(sql.format(union="(SELECT 'a' UNION ALL SELECT id FROM things)")).count('"geo"."things"') == tables


def test_a_coordinator_that_is_down_is_unavailable():
    with serve(database_url=f"trino://127.0.0.1:{free_port()}/hive?access_token={CANARY}") as client:
        error = client.error("run_sql", query="SELECT 1")
    assert error["error"] == "unavailable"
    assert "127.0.0.1" not in error["message"]
