"""A column declares no SRID, and a search of its index passes over the rows that are in any but the one asked for."""

import threading
import time
from collections.abc import Callable

from cachetools import TLRUCache

from mapgate_protocol.errors import ToolError
from mapgate_worker.call import Call
from mapgate_worker.model import INTEGER, Column, Layer, Row
from mapgate_worker.plan.expressions import Field, Op, Value, apply, negate
from mapgate_worker.plan.relations import Relation, Scan, Slice, only, where
from mapgate_worker.plan.spatial import has_geometry

_LIFETIME_S, _LIFETIME_PER_SECOND_SPENT = 60, 200


class Strays:
    """Finds such rows. Its time limit, and how long it remembers, are those of the tools' facts about a layer."""

    def __init__(self, fetch: Callable[[Call, Relation], list[Row]]) -> None:
        self._fetch, self._lock = fetch, threading.Lock()
        self._known: TLRUCache[object, tuple[bool | None, float]] = TLRUCache(4096, lambda _, it, now: now + it[1])

    def any_in(self, call: Call, layer: Layer, column: Column) -> bool:
        key = layer.schema, layer.name, column.name, column.type.srid
        with self._lock:
            entry = self._known.get(key)
        if entry is None:
            started, found = time.monotonic(), self._scan(call, layer, column)
            entry = found, max(_LIFETIME_S, (time.monotonic() - started) * _LIFETIME_PER_SECOND_SPENT)
            with self._lock:
                self._known[key] = entry
        if entry[0] is None:
            call.note(
                f"{layer.name}.{column.name} declares no SRID and is too large to scan, so it was read from the first "
                "rows. Its index would miss rows in any other SRID."
            )
        return bool(entry[0])

    def _scan(self, call: Call, layer: Layer, column: Column) -> bool | None:
        """None if the time was too short."""
        shape = Field("shape", column.type)
        usual = apply(Op.EQ, apply(Op.SRID, shape, to=INTEGER), Value(column.type.srid, INTEGER))
        rows = where(Scan(layer, {shape: column}), negate(usual), has_geometry(shape))
        with call.limited(min(call.timeout_s / 5, call.seconds_left() / 2, 20.0)) as part:
            try:
                return bool(self._fetch(part, only(Slice(rows, limit=1))))
            except ToolError as error:
                if error.code != "timeout" or call.cancelled:
                    raise
                return None
