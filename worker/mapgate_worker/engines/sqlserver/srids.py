"""A column declares no SRID, and a search of its index passes over the rows that are in any but the one asked for."""

from mapgate_worker.call import Call
from mapgate_worker.engines.base import Engine
from mapgate_worker.model import INTEGER, Column, Layer
from mapgate_worker.plan.expressions import Field, Op, Value, apply, negate
from mapgate_worker.plan.relations import Scan, Slice, only, where
from mapgate_worker.plan.spatial import has_geometry
from mapgate_worker.remembering import remembered


def has_strays(engine: Engine, call: Call, layer: Layer, column: Column) -> bool:
    """Whether any row is in another SRID than the column's first rows."""

    def scan(part: Call) -> bool:
        shape = Field("shape", column.type)
        usual = apply(Op.EQ, apply(Op.SRID, shape, to=INTEGER), Value(column.type.srid, INTEGER))
        rows = where(Scan(layer, {shape: column}), negate(usual), has_geometry(shape))
        return bool(engine.fetch(part, only(Slice(rows, limit=1))))

    found = remembered((engine, layer.schema, layer.name, column.name, column.type.srid), lambda: call.if_quick(scan))
    if found is None:
        call.note(
            f"{layer.name}.{column.name} declares no SRID and is too large to scan, so it was read from the first "
            "rows. Its index would miss rows in any other SRID."
        )
    return bool(found)
