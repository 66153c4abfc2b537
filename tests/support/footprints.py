"""Seeded building footprints and city boundaries in Overture's layout, and what shapely and pyproj make of them.

Each row group holds one town. The city and its surroundings are the same at every size, so a larger set only has more
rows elsewhere.
"""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import shapely

CITY = "San Francisco"
CENTRE = (-122.44, 37.76)
GROUP_ROWS = 10_000
_GROUPS_IN_A_FILE = 100
_TILE = 0.07
_SIDES = ("xmin", "ymin", "xmax", "ymax")
_OUTLINE = np.array([(0, 0), (1, 0), (1, 0.6), (0.5, 0.6), (0.5, 1), (0, 1), (0, 0)]) - 0.5
_CLASSES = np.array(["house", "apartments", "garage", "commercial", "school"])


@cache
def boundary(with_water: bool = False) -> shapely.Polygon:
    """A ragged shore of 1,000 vertices. As in Overture, the city has a second boundary that takes in its waters."""
    angles = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    radii = 0.055 + 0.006 * np.sin(5 * angles) + 0.002 * np.sin(61 * angles) + 0.004 * with_water
    return shapely.Polygon(np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None] + CENTRE)


def _town(number: int, rows: int) -> np.ndarray:
    """The first four towns tile the city's surroundings. The others lie east of it, in rows."""
    rng = np.random.default_rng([8, number])
    if number < 4:
        corner = np.array(CENTRE) - _TILE * np.array(divmod(number, 2))
    else:
        corner = np.array([-115 + number % 100 * 2.5, -40 + number // 100 * 0.45])
    turn = rng.uniform(0, np.pi, rows)
    rotation = np.stack([np.cos(turn), np.sin(turn), -np.sin(turn), np.cos(turn)], 1).reshape(-1, 2, 2)
    outlines = (_OUTLINE * rng.uniform(8e-5, 3e-4, (rows, 1, 2))) @ rotation
    return shapely.polygons((corner + rng.uniform(0, _TILE, (rows, 1, 2)) + outlines).round(7))


def towns(rows: int, group_rows: int = GROUP_ROWS) -> Iterator[tuple[dict, np.ndarray]]:
    """The columns and shapes of each row group."""
    for number in range(rows // group_rows):
        serial = np.arange(number * group_rows, (number + 1) * group_rows)
        ids = pa.array(serial).cast(pa.string())
        columns = {
            "id": ids,
            "names": pa.StructArray.from_arrays([ids], ["primary"], mask=pa.array(serial % 50 > 0)),
            "class": pa.array(_CLASSES[serial % len(_CLASSES)]),
            "height": pa.array(3.0 + serial % 40),
        }
        yield columns, _town(number, group_rows)


def divisions() -> tuple[dict, np.ndarray]:
    others = [shapely.box(-115 + n, -40, -114.5 + n, -39.5) for n in range(200)]
    names = [CITY, CITY, *(f"Town {n}" for n in range(len(others)))]
    columns = {
        "id": pa.array(map(str, range(len(names)))),
        "names": pa.array({"primary": name} for name in names),
        "class": pa.array(["land", "maritime", *["land"] * len(others)]),
    }
    return columns, np.array([boundary(), boundary(with_water=True), *others])


def truth(group_rows: int = GROUP_ROWS, within: shapely.Polygon | None = None) -> tuple[int, float]:
    """The number and km² of the footprints whose centre lies in the city's land, or in another shape there."""
    shapes = np.concatenate([_town(number, group_rows) for number in range(4)])
    inside = shapes[shapely.intersects(within or boundary(), shapely.centroid(shapes))]
    geod = pyproj.Geod(ellps="WGS84")
    return len(inside), sum(abs(geod.geometry_area_perimeter(shape)[0]) for shape in inside) / 1e6


def _table(columns: dict, shapes: np.ndarray) -> pa.Table:
    bounds = shapely.bounds(shapes).astype(np.float32)
    outwards = np.nextafter(bounds, np.float32([-np.inf, -np.inf, np.inf, np.inf]))
    sources = pa.StructArray.from_arrays([pa.repeat("generated", len(shapes))], ["dataset"])
    described = {
        "encoding": "WKB",
        "geometry_types": ["MultiPolygon", "Polygon"],
        "covering": {"bbox": {side: ["bbox", side] for side in _SIDES}},
    }
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": {"geometry": described}}
    common = {
        "geometry": pa.array(shapely.to_wkb(shapes), pa.binary()),
        "bbox": pa.StructArray.from_arrays(list(np.ascontiguousarray(outwards.T)), _SIDES),
        "version": pa.repeat(pa.scalar(1, pa.int32()), len(shapes)),
        "sources": pa.ListArray.from_arrays(np.arange(len(shapes) + 1, dtype=np.int32), sources),
    }
    return pa.table(columns | common, metadata={"geo": json.dumps(geo)})


def write(folder: Path, rows: int, group_rows: int = GROUP_ROWS) -> dict[str, Path]:
    """The folders of the layers `building` and `division_area`. They are written once."""
    layers = {"building": folder / "theme=buildings/type=building"}
    layers["division_area"] = folder / "theme=divisions/type=division_area"
    if not (folder / ".complete").exists():
        for each in layers.values():
            each.mkdir(parents=True, exist_ok=True)
        pq.write_table(_table(*divisions()), layers["division_area"] / "part-00000.zstd.parquet", compression="zstd")
        groups = (_table(*town) for town in towns(rows, group_rows))
        for part, first in enumerate(groups):
            file = layers["building"] / f"part-{part:05}.zstd.parquet"
            with pq.ParquetWriter(file, first.schema, compression="zstd", use_dictionary=["class"]) as writer:
                writer.write_table(first)
                for _, group in zip(range(_GROUPS_IN_A_FILE - 1), groups, strict=False):
                    writer.write_table(group)
        (folder / ".complete").touch()
    return layers
