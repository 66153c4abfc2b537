"""export_result, read back with GDAL, Arrow and the standard library."""

import csv
import datetime
import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pyproj
import pytest
import shapely

from tests.support.client import serve

FORMATS = ["geojson", "gpkg", "parquet", "csv"]
CELLS = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=1", "-5.5", 'Töölö, "x"\nnext', None]


def read_back(reply):
    """The rows without their geometry, the geometries, and the CRS."""
    if reply["format"] == "parquet":
        table = pq.read_table(reply["path"])
        geo = json.loads(pq.read_metadata(reply["path"]).metadata[b"geo"])
        name = geo["primary_column"]
        crs = pyproj.CRS(geo["columns"][name]["crs"])
    else:
        meta, table = pyogrio.read_arrow(reply["path"])
        name, crs = table.column_names[-1], pyproj.CRS(meta["crs"])
    shapes = shapely.from_wkb(table[name].to_pylist())
    return table.drop_columns(name).to_pylist(), shapes, crs


@pytest.mark.parametrize("format", FORMATS)
def test_a_truncated_result_is_exported_whole_with_every_column(client, format):
    shown = client.call("find_features", layer="helsinki_pois", columns=["name"])
    assert shown["truncated"]
    reply = client.call("export_result", result_id=shown["result_id"], format=format)
    rows, shapes, crs = read_back(reply)
    assert reply["row_count"] == len(rows) == 1408
    assert Path(reply["path"]).parent == client.output_dir
    station = [row["name"] for row in rows].index("Helsinki")
    assert rows[station]["kind"] == "railway_station"
    assert shapes[station].coords[0] == (24.9414566, 60.1713198)
    assert crs.to_epsg() == 4326
    assert any("OpenStreetMap" in note for note in reply["notes"])


@pytest.mark.parametrize("format", FORMATS)
def test_crs_moves_the_coordinates_and_is_recorded(client, format):
    found = client.call("find_features", layer="helsinki_pois", filters=[{"column": "name", "value": "Helsinki"}])
    reply = client.call("export_result", result_id=found["result_id"], format=format, crs="EPSG:3067")
    _, (shape,), crs = read_back(reply)
    expected = pyproj.Transformer.from_crs(4326, 3067, always_xy=True).transform(24.9414566, 60.1713198)
    assert shape.coords[0] == pytest.approx(expected, abs=1e-3)
    assert (crs.to_epsg(), reply["crs"]) == (3067, "EPSG:3067")


def test_a_projected_layer_keeps_its_crs_except_in_text_formats(engine, client):
    square = shapely.box(385000, 6672000, 385100, 6672100)
    layer = engine.add_layer("export_plots", {"id": [1, 2]}, [square.wkt, None], crs=3067)
    for format in FORMATS:
        _, (shape, missing), crs = read_back(client.call("export_result", result_id=layer, format=format))
        assert missing is None
        if format in ("gpkg", "parquet"):
            assert (crs.to_epsg(), shape) == (3067, square)
        else:
            assert crs.to_epsg() == 4326
            assert abs(pyproj.Geod(ellps="WGS84").geometry_area_perimeter(shape)[0]) == pytest.approx(1e4, rel=1e-3)


def test_types_survive(client):
    query = """SELECT 9007199254740993 AS big, CAST(1.5 AS DOUBLE PRECISION) AS ratio, true AS open, '00100' AS zip,
        DATE '2024-02-29' AS day, TIMESTAMP '2024-02-29 10:00:00' AS seen, CAST('12.50' AS DECIMAL(10, 2)) AS price,
        CAST('12345678901234567890123' AS DECIMAL(30, 0)) AS huge, 'x' AS fid, 1 AS "ZIP",
        ST_SetSRID(ST_MakePoint(1, 2), 4326) AS geom"""
    result = client.call("run_sql", query=query)["result_id"]
    replies = {format: client.call("export_result", result_id=result, format=format) for format in FORMATS[:3]}
    common = {"big": 9007199254740993, "ratio": 1.5, "open": True, "zip": "00100", "fid": "x"}
    common |= {"day": datetime.date(2024, 2, 29), "seen": datetime.datetime(2024, 2, 29, 10)}
    exact = {"price": Decimal("12.50"), "huge": Decimal("12345678901234567890123"), "ZIP": 1}
    assert read_back(replies["parquet"])[0] == [common | exact]
    in_utc = {"seen": common["seen"].replace(tzinfo=datetime.UTC)}  # as GDAL reads every time in a GeoPackage
    assert read_back(replies["gpkg"])[0] == [
        common | in_utc | {"price": 12.5, "huge": "12345678901234567890123", "ZIP_1": 1}
    ]
    assert any("huge was written as text" in note for note in replies["gpkg"]["notes"])
    (feature,) = json.loads(Path(replies["geojson"]["path"]).read_text())["features"]
    assert feature["properties"] == common | exact | {"day": "2024-02-29", "seen": "2024-02-29T10:00:00"}


def test_formulas_stay_text_and_negative_numbers_stay_numbers(engine, client):
    columns = {"id": list(range(len(CELLS))), "=name": CELLS, "depth": [-1.5] * len(CELLS)}
    layer = engine.add_layer("export_formulas", columns, ["POINT (-70.5 -33.25)"] * len(CELLS))
    reply = client.call("export_result", result_id=layer, format="csv")
    with Path(reply["path"]).open(encoding="utf-8-sig", newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["id"])
    assert [row["'=name"] for row in rows] == [f"'{cell}" for cell in CELLS[:5]] + [*CELLS[5:7], ""]
    assert {(row["depth"], row["lon"], row["lat"]) for row in rows} == {("-1.5", "-70.5", "-33.25")}
    assert any("formulas" in note for note in reply["notes"])


@pytest.mark.parametrize("format", FORMATS)
def test_no_rows_and_no_geometry_still_give_a_file(client, format):
    nothing = client.call("find_features", layer="helsinki_parks", filters=[{"column": "name", "value": "none"}])
    counts = client.call("aggregate", layer="helsinki_pois")
    for result, expected in ((nothing, 0), (counts, 1)):
        path = client.call("export_result", result_id=result["result_id"], format=format)["path"]
        table = pq.read_table(path) if format == "parquet" else pyogrio.read_arrow(path)[1]
        assert len(table) == expected
    assert int(table["count"][0].as_py()) == 1408


def test_a_failed_export_leaves_no_file_and_none_overwrites_another(client):
    first, second = (client.call("export_result", result_id="helsinki_parks")["path"] for _ in range(2))
    assert first != second
    before = set(client.output_dir.iterdir())
    assert client.error("export_result", result_id="helsinki_parks", crs="EPSG:0")["error"] == "invalid_request"
    assert client.error("export_result", result_id="no_such_layer")["error"] == "not_found"
    assert set(client.output_dir.iterdir()) == before


def test_redacted_and_denied_columns_stay_so(engine):
    with engine.serve(redact_columns=["street"], deny_columns=["cuisine"]) as client:
        for format in FORMATS:
            rows, _, _ = read_back(client.call("export_result", result_id="helsinki_pois", format=format))
            assert {row["street"] for row in rows} == {"[REDACTED]"}
            assert "cuisine" not in rows[0]


@pytest.mark.engines("postgis")
def test_values_that_no_file_type_holds_become_text(client):
    query = "SELECT d::date AS day, n::numeric AS n FROM (VALUES ('infinity', 'NaN'), ('2024-01-31', '1.5')) v (d, n)"
    reply = client.call("export_result", result_id=client.call("run_sql", query=query)["result_id"], format="parquet")
    assert pq.read_table(reply["path"]).to_pydict() == {"day": ["infinity", "2024-01-31"], "n": ["NaN", "1.5"]}


def test_a_large_export_reports_progress_and_can_be_served_again(tmp_path):
    count = 60_000
    table = pa.table({"n": range(count), "text": ["x" * 300] * count, "lon": [1.5] * count, "lat": [2.5] * count})
    pyogrio.write_arrow(table, tmp_path / "many.csv")
    steps = []

    async def on_progress(done, total, message):
        steps.append(done)

    with serve(data=[tmp_path]) as client:
        for format in ("parquet", "csv"):
            arguments = {"result_id": "many", "format": format}
            result = client.run(client.sdk.call_tool, "export_result", arguments, progress_callback=on_progress)
            Path(json.loads(result.content[0].text)["path"]).replace(tmp_path / f"again_{format}.{format}")
            (again,) = client.rows("aggregate", layer=f"again_{format}", metrics=[{"fn": "sum", "column": "n"}])
            assert int(again["sum_n"]) == count * (count - 1) // 2
            assert client.call("bbox_of", layer=f"again_{format}")["bbox"] == [1.5, 2.5, 1.5, 2.5]
    assert steps


def test_points_keep_their_heights_in_another_crs(files, folder):
    (folder / "masts.csv").write_text("n,shape\n1,SRID=3067;POINT Z (500000 6651411.19 42.5)\n")
    (mast,) = json.loads(Path(files.call("export_result", result_id="masts")["path"]).read_text())["features"]
    assert mast["geometry"]["coordinates"] == pytest.approx([27, 60, 42.5])
    assert (
        "does not record" in files.call("export_result", result_id="masts", format="csv", crs="ESRI:54009")["notes"][0]
    )


def test_a_late_row_that_needs_other_types_changes_the_whole_geopackage(engine, client):
    rows = 60_000
    amounts = pa.array([Decimal(1)] * (rows - 1) + [Decimal("12345678901234567890.5")], pa.decimal128(25, 1))
    shapes = [shapely.Point(1, 2)] * (rows - 1) + [shapely.box(0, 0, 1, 1)]
    layer = engine.add_layer("late_surprise", {"id": range(rows), "amount": amounts, "pad": ["x" * 99] * rows}, shapes)
    ordered = client.call("find_features", layer=layer, order_by="id")["result_id"]
    reply = client.call("export_result", result_id=ordered, format="gpkg")
    found, geometries, _ = read_back(reply)
    assert (len(found), found[-1]["amount"], geometries[-1].geom_type) == (rows, "12345678901234567890.5", "Polygon")
    assert pyogrio.read_info(reply["path"])["geometry_type"] == "Unknown"


def test_lines_and_walls_keep_their_heights_in_another_crs(files, folder):
    line = shapely.LineString([(500000, 6650000, 10), (600000, 6650000, 20)])
    wall = shapely.Polygon([(500000, 6650000, 0), (500010, 6650000, 0), (500010, 6650000, 9), (500000, 6650000, 9)])
    (folder / "raised.csv").write_text(f'n,shape\n1,"SRID=3067;{line}"\n2,"SRID=3067;{wall}"\n')
    reply = files.call("export_result", result_id="raised")
    back = pyproj.Transformer.from_crs(4326, 3067, always_xy=True).transform
    along, upright = (np.column_stack(back(*shapely.get_coordinates(s, include_z=True).T)) for s in read_back(reply)[1])
    assert len(along) > 100
    assert along[:, 2] == pytest.approx(10 + (along[:, 0] - 500000) / 1e4)
    assert set(map(tuple, upright.round(3).tolist())) == set(wall.exterior.coords)
    assert not reply["notes"]


def test_a_shape_with_heights_may_have_an_empty_part(files, folder):
    ring = "400000 7000000 5, 410000 7000000 5, 410000 7010000 5, 400000 7000000 5"
    (folder / "gapped.csv").write_text(f'n,shape\n1,"SRID=3067;MULTIPOLYGON Z (EMPTY, (({ring})))"\n')
    shapes = read_back(files.call("export_result", result_id="gapped"))[1]
    assert set(shapely.get_coordinates(shapes, include_z=True)[:, 2]) == {5}


def test_a_shape_with_heights_is_still_cut_at_the_date_line(files, folder):
    (folder / "flight.csv").write_text('n,shape\n1,"SRID=3832;LINESTRING Z (3000000 0 5, 3600000 0 5)"\n')
    reply = files.call("export_result", result_id="flight")
    assert read_back(reply)[1][0].length < 6
    assert "lost their heights" in reply["notes"][0]


@pytest.mark.parametrize("format", ["csv", "gpkg"])
def test_a_nul_ends_no_value_and_each_loss_is_told(files, folder, format):
    moment = datetime.datetime(2024, 1, 2, 3, 4, 5, 123456)
    table = pa.table({"text": ["a\0b"], "ratio": [float("nan")], "seen": [moment], "last": ["z"]})
    pq.write_table(table, folder / "awkward.parquet")
    reply = files.call("export_result", result_id="awkward", format=format)
    (row,) = pyogrio.read_arrow(reply["path"])[1].to_pylist()
    assert (row["text"], row["last"]) == ("a␀b", "z")
    assert all(
        word in " ".join(reply["notes"]) for word in (["NUL", "NaN", "millisecond"] if format == "gpkg" else ["NUL"])
    )
