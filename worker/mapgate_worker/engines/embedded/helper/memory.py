"""A layer held in memory, with an index of its rows' bounds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from mapgate_worker.engines.embedded.helper.functions import Array, meets_boxes, planar, shapes_of
from mapgate_worker.engines.embedded.helper.sedona import context
from mapgate_worker.engines.embedded.orders import ROW_ID, Beside, Missing, Nearest, Read
from mapgate_worker.geodesy.parts import WKB_POINT
from mapgate_worker.model import Box, Frame, Kind, Layer
from mapgate_worker.plan.narrowing import boxes_round

_BLOCK = 2048
_MAX_BOXES = 2000
_SCANS = 12
"""Enough for the boxes of a first call, which should not wait for the sorting."""


def points_wkb(x: Array, y: Array, valid: Array) -> pa.Array:
    points = np.ones(len(x), WKB_POINT)
    points["xy"] = np.column_stack([x, y])
    packed = pa.Array.from_buffers(pa.binary(WKB_POINT.itemsize), len(x), [None, pa.py_buffer(points.tobytes())])
    return pc.if_else(valid, packed.cast(pa.binary()), None)


def boxes_of(narrowing: list[Box] | Beside) -> list[Box]:
    return boxes_round(narrowing.shapes, _MAX_BOXES) if isinstance(narrowing, Beside) else narrowing


def gaps(bounds: Sequence[Array], point: bytes) -> Array:
    """The squared distance from a point to each box."""
    ((x, y),) = shapely.get_coordinates(shapely.from_wkb(point))
    if bounds[0] is bounds[2]:
        return (bounds[0] - x) ** 2 + (bounds[1] - y) ** 2  # type: ignore[no-any-return]
    return (np.clip(x, bounds[0], bounds[2]) - x) ** 2 + (np.clip(y, bounds[1], bounds[3]) - y) ** 2  # type: ignore[no-any-return]


def bounds_of(wkb: pa.Array, frame: Frame | None) -> list[Array]:
    """xmin, ymin, xmax and ymax, which are NaN where there is no geometry."""
    _, offsets, data = wkb.buffers()
    ends = np.frombuffer(offsets, np.int32, len(wkb) + 1, wkb.offset * 4) if len(wkb) else np.zeros(1, int)
    if len(wkb) and not wkb.null_count and (np.diff(ends) == WKB_POINT.itemsize).all():
        points = np.frombuffer(data, WKB_POINT, len(wkb), ends[0])
        if (points["type"] == 1).all():
            return [*points["xy"].T] * 2
    if frame and frame.great_circles:
        return list(shapely.bounds(planar(shapes_of(wkb), frame)).T)
    sd = context()
    shape = sd.funcs.st_geomfromwkbunchecked(sd.col("g"))
    sides = (sd.funcs[f"st_{side}"](shape).alias(side) for side in ("xmin", "ymin", "xmax", "ymax"))
    table = sd.create_data_frame(pa.table({"g": wkb, "n": np.arange(len(wkb))})).select("n", *sides).to_arrow_table()
    order = np.argsort(table["n"].to_numpy(), kind="stable")
    return [column.to_numpy()[order] for column in table.columns[1:]]


class BoundsIndex:
    """The first searches scan, which is quicker than sorting. Later ones test only the blocks that can match."""

    def __init__(self, bounds: Sequence[Array]) -> None:
        self.bounds = bounds
        self._searches = 0

    @cached_property
    def _blocks(self) -> tuple[Array, list[Array]]:
        """Rows in tiles (strips by x, then runs by y), and each tile's bounds."""
        order = np.argsort(self.bounds[0])
        strip = _BLOCK * max(1, int((len(order) / _BLOCK) ** 0.5))
        for start in range(0, len(order), strip):
            rows = order[start : start + strip]
            rows[:] = rows[np.argsort(self.bounds[1][rows])]
        starts = np.arange(0, len(order), _BLOCK)
        extremes = (np.fmin, np.fmin, np.fmax, np.fmax)
        return order, [pick.reduceat(side[order], starts) for pick, side in zip(extremes, self.bounds, strict=True)]

    def _scans(self, searches: int) -> bool:
        self._searches += searches
        return self._searches <= _SCANS or len(self.bounds[0]) <= _BLOCK

    def nearest(self, point: bytes, count: int) -> Array:
        """About the `count` rows whose bounds are nearest, in order."""
        if count >= len(self.bounds[0]):
            return np.arange(len(self.bounds[0]))
        if self._scans(1):
            return np.sort(np.argpartition(gaps(self.bounds, point), count)[:count])
        order, tiles = self._blocks
        close = np.argsort(gaps(tiles, point))[: count // _BLOCK + 4]
        rows = np.concatenate([order[tile * _BLOCK : (tile + 1) * _BLOCK] for tile in close])
        return np.asarray(
            np.sort(rows[np.argpartition(gaps([side[rows] for side in self.bounds], point), count)[:count]])
        )

    def search(self, boxes: Sequence[Box], exactly: bool) -> Array:
        """The rows that meet any box, in order. Unless `exactly`, all rows where narrowing them would not pay."""
        if self._scans(len(boxes)):
            return np.flatnonzero(meets_boxes(self.bounds, boxes))
        order, tiles = self._blocks
        found = [np.empty(0, int)]
        hits = [np.flatnonzero(meets_boxes(tiles, [box])) for box in boxes]
        if not exactly and sum(map(len, hits)) > 4 * len(tiles[0]):
            return np.arange(len(order))
        for box, hit in zip(boxes, hits, strict=True):
            if len(hit) > len(tiles[0]) / 8:
                found.append(np.flatnonzero(meets_boxes(self.bounds, [box])))
            elif len(hit):
                rows = np.concatenate([order[tile * _BLOCK : (tile + 1) * _BLOCK] for tile in hit])
                found.append(np.sort(rows[meets_boxes([side[rows] for side in self.bounds], [box])]))
        return found[-1] if len(found) <= 2 else np.unique(np.concatenate(found))


class InMemory:
    def __init__(self, layer: Layer, table: pa.Table) -> None:
        self._table = table.append_column(ROW_ID, pa.array(np.arange(len(table))))
        self._indexes: dict[str, BoundsIndex] = {}
        self.layer = replace(layer, row_estimate=len(table))
        main = next((column.name for column in layer.columns if column.type.kind is Kind.GEOMETRY), None)
        if main and not layer.extent and np.isfinite((bounds := self.index(main).bounds)[0]).any():
            west, south, east, north = *map(np.nanmin, bounds[:2]), *map(np.nanmax, bounds[2:])
            self.layer = replace(self.layer, extent=(float(west), float(south), float(east), float(north)))

    def read(self, read: Read) -> pa.Table:
        table = self._table.select(read.columns or [ROW_ID])
        rows = None
        for column, by in read.narrowing:
            index = self.index(column)
            if isinstance(by, Nearest):
                found = index.nearest(by.point, by.count)
            elif isinstance(by, Missing):
                found = np.flatnonzero(np.isnan(index.bounds[0]))
            else:
                found = index.search(boxes_of(by), exactly=not isinstance(by, Beside))
            rows = found if rows is None else np.intersect1d(rows, found, assume_unique=True)
        return table if rows is None or len(rows) == len(table) else _take(table, rows)

    def rows_read(self, read: Read) -> int:
        return len(self.read(replace(read, columns=[])))

    def index(self, column: str) -> BoundsIndex:
        if column not in self._indexes:
            frame = next(c.type.frame for c in self.layer.columns if c.name == column)
            parts = [bounds_of(chunk, frame) for chunk in self._table[column].chunks] or [[np.empty(0)] * 4]
            x, y = (np.concatenate([part[side] for part in parts]) for side in (0, 1))
            if all(part[0] is part[2] for part in parts):
                self._indexes[column] = BoundsIndex([x, y, x, y])
            else:
                self._indexes[column] = BoundsIndex([x, y, *(np.concatenate([p[s] for p in parts]) for s in (2, 3))])
        return self._indexes[column]


def _take(table: pa.Table, rows: Array) -> pa.Table:
    """Batch by batch, because `Table.take` first copies each whole column into one piece."""
    taken, start = [], 0
    for batch in table.to_batches():
        first, last = np.searchsorted(rows, (start, start + len(batch)))
        if last > first:
            taken.append(batch.take(rows[first:last] - start))
        start += len(batch)
    result = pa.Table.from_batches(taken, table.schema)
    return result.combine_chunks() if len(rows) < 50_000 else result
