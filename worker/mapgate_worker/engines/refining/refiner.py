"""Runs one plan: the database gives candidate rows, and the embedded engine does the rest, a part at a time."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain

import shapely

from mapgate_protocol.errors import ToolError
from mapgate_worker import geodesy
from mapgate_worker.call import Call
from mapgate_worker.engines.dialect import Statement
from mapgate_worker.engines.refining.joining import is_few, is_smaller, nearness
from mapgate_worker.engines.refining.parts import (
    MAX_HELD_BYTES,
    MAX_HELD_ROWS,
    PART_ROWS,
    PLACE,
    Database,
    Parts,
    in_parts,
    numbered,
    size_of,
    unplaced,
)
from mapgate_worker.engines.refining.reading import Batches, Read, read_of
from mapgate_worker.engines.refining.rewriting import (
    is_by_row,
    needed_below,
    pushed,
    substituted,
)
from mapgate_worker.engines.refining.stages import stages_of
from mapgate_worker.engines.refining.windows import padded
from mapgate_worker.model import Box, Row
from mapgate_worker.plan.expressions import Apply, Expr, Field, Op, Value, apply
from mapgate_worker.plan.relations import (
    Compute,
    Fields,
    Group,
    Join,
    Order,
    Query,
    Relation,
    Rows,
    Scan,
    Slice,
    Where,
    inputs_of,
    leaves,
    only,
    where,
)
from mapgate_worker.plan.spatial import NEVER, frame_of

_FIRST_RADIUS_M, _LAST_RADIUS_M, _GROWTH, _NEAR_CANDIDATES = 200.0, 2e7, 4, 5000


class Refiner:
    """`max_chars` cuts the long values that the database sends, for a plan that looks at none of them."""

    def __init__(self, database: Database, call: Call, max_chars: int | None) -> None:
        self._database, self._call, self._max_chars = database, call, max_chars

    def batches(self, plan: Relation) -> Batches:
        with closing(self._parts(plan, set(plan.fields))) as parts:
            for part in parts:
                if rows := self._rows(part, plan.fields):
                    yield rows

    def held(self, parts: Iterable[Relation], needed: set[Field]) -> Rows:
        rows: list[Row] = []
        fields: Fields = ()
        size = 0
        for part in parts:
            fields = tuple(field for field in part.fields if field in needed)
            rows += (more := self._rows(part, fields))
            size += size_of(more)
            if len(rows) > MAX_HELD_ROWS or size > MAX_HELD_BYTES:
                raise ToolError(
                    "too_large",
                    f"On this database, that step holds its rows in the worker, and the limit is {MAX_HELD_ROWS:,} "
                    f"rows or {MAX_HELD_BYTES >> 20} MB. Narrow it with filters or a smaller area.",
                )
        return Rows(fields, rows)

    def first_read(self, node: Relation, needed: set[Field]) -> Statement | None:
        """A statement that shows what the plan asks of the database. Nothing is run."""
        if read := self._read(node, needed, ()):
            return read.statements[0]
        below = (self.first_read(each, needed_below(node, needed)) for each in inputs_of(node))
        return next(filter(None, below), None)

    def _rows(self, part: Relation, fields: Fields) -> list[Row]:
        source, wanted = part, list[Expr](fields)
        while isinstance(source, Compute) and all(isinstance(field, Field) for field in wanted):
            wanted = [substituted(field, source.columns) for field in wanted]
            source = source.input
        if isinstance(source, Rows) and all(isinstance(field, Field) for field in wanted):
            places = [source.fields.index(field) for field in wanted]
            return [tuple([row[place] for place in places]) for row in source.rows]
        ordered = Slice(part, (Order(PLACE),)) if PLACE in part.fields else part
        rows = self._database.worker.fetch(self._call, only(ordered, *fields))
        return rows if fields else [()] * len(rows)

    def _parts(self, node: Relation, needed: set[Field], expected: int = PART_ROWS) -> Parts:
        """Parts start at the `expected` number of rows, and grow."""
        if parts := self._row_by_row(node, needed, (), expected):
            yield from parts()
        elif isinstance(node, Join):
            yield from self._joined(node, needed_below(node, needed))
        elif isinstance(node, Slice) and (sliced := self._sliced(node, needed)):
            yield from sliced
        else:
            yield self._at_once(node, needed)

    def _row_by_row(
        self, node: Relation, needed: set[Field], order: Sequence[Order], expected: int
    ) -> Callable[[], Parts] | None:
        """For a source and the conditions and columns on it. None for other nodes, and for an order out of reach."""
        if read := self._read(node, needed, order):
            return lambda: (
                where(part, *read.rest)
                for part in in_parts(read.fields, read.rows(lambda s: self._database.stream(self._call, s)), expected)
            )
        if isinstance(node, Query) and not order:
            statement = self._database.query_statement(self._call, node)
            return lambda: in_parts(node.fields, self._database.stream(self._call, statement), expected)
        if isinstance(node, Rows) and not order:
            return lambda: (rows for rows in [node])
        if not (isinstance(node, Where | Compute) and is_by_row(node)):
            return None
        step, below = node, needed_below(node, needed)
        if not order:
            return lambda: (self._on(step, part) for part in self._parts(step.input, below, expected))
        if isinstance(step, Compute):
            order = [replace(key, by=substituted(key.by, step.columns)) for key in order]
        elif isinstance(step.input, Scan):
            return None  # the database was offered these conditions with the order, and declined
        inner = self._row_by_row(step.input, below, order, expected)
        return inner and (lambda: (self._on(step, part) for part in inner()))

    def _read(self, node: Relation, needed: set[Field], order: Sequence[Order]) -> Read | None:
        if not all(isinstance(leaf, Scan) for leaf in leaves(node)):
            return None
        database = self._database
        compiled = partial(database.statement, max_chars=self._max_chars)
        return read_of(node, needed, order, compiled, database.supports, partial(database.uses_index, self._call))

    def _on(self, step: Where | Compute, part: Relation) -> Relation:
        if isinstance(step, Where):
            return replace(step, input=part)
        columns = dict(step.columns) | ({PLACE: PLACE} if PLACE in part.fields else {})
        for field, expr in step.columns.items():
            # Only the database knows what each row's own SRID means.
            if isinstance(expr, Apply) and expr.op is Op.TO_LONLAT and expr.args[0].type.frame is None:
                kept = self.held([part], set(part.fields))
                stored = self._rows(Compute(kept, {field: expr.args[0]}), (field,))
                shapes = self._database.in_lonlat(self._call, [shape for (shape,) in stored], expr.args[0].type)
                part = Rows((*kept.fields, field), [(*r, s) for r, s in zip(kept.rows, shapes, strict=True)])
                columns[field] = field
        return Compute(part, columns)

    def _sliced(self, node: Slice, needed: set[Field]) -> Parts | None:
        """Where rows come in the right order, reading stops at the last one wanted."""
        match node:
            case Slice(
                order=(Order(by=Apply(op=Op.INDEX_DISTANCE, args=(Field() as shape, Value() as point))),), limit=int(k)
            ):
                if any(
                    column.spatial_index
                    for leaf in leaves(node)
                    if isinstance(leaf, Scan) and not is_few(leaf)
                    for column in leaf.columns.values()
                ):
                    return self._nearest(node, needed, shape, point, k)
        end = None if node.limit is None else node.offset + node.limit
        expected = min(max(end or PART_ROWS, 1000), PART_ROWS)
        if not node.order:
            return self._between(self._parts(node.input, needed, expected), needed, node.offset, end)
        parts = self._row_by_row(node.input, needed, node.order, expected)
        return parts and self._between(parts(), needed, node.offset, end)

    def _between(self, parts: Parts, needed: set[Field], start: int, end: int | None) -> Parts:
        passed = 0
        with closing(parts):
            for part in parts:
                kept = self.held([part], needed)
                yield numbered(kept.fields, kept.rows[max(start - passed, 0) : None if end is None else end - passed])
                passed += len(kept.rows)
                if end is not None and passed >= end:
                    return

    def _nearest(self, node: Slice, needed: set[Field], shape: Field, point: Value, k: int) -> Parts:
        """The index is asked for ever larger boxes, until one holds k rows."""

        def closest(boxes: list[Box] | None, among: int | None = None) -> Rows:
            near = [] if boxes is None else [apply(Op.IN_BOXES, shape, option=boxes) if boxes else NEVER]
            rows = pushed(node.input, near, self._database.supports)
            ordered = replace(node, input=Slice(rows, limit=among) if among else rows)
            return self.held([self._at_once(ordered, needed | {shape})], needed | {shape})

        radius_m, centre = _FIRST_RADIUS_M, shapely.from_wkb(point.value)
        while True:
            boxes = geodesy.search_boxes(centre, frame_of(point), radius_m, frame_of(shape))
            if boxes is None or radius_m > _LAST_RADIUS_M:
                found = closest(None)
                break
            found = closest(boxes, _NEAR_CANDIDATES)
            if len(found.rows) >= k:
                # For points, the order must be the true one in the plane, and a closer row may lie outside the box.
                if shape.type.family == "point" and not frame_of(shape).great_circles:
                    reach = float(centre.distance(shapely.from_wkb(found.rows[-1][found.fields.index(shape)])))
                    found = closest([padded((centre.x - reach, centre.y - reach, centre.x + reach, centre.y + reach))])
                break
            radius_m *= _GROWTH
        yield numbered(found.fields, found.rows)

    def _at_once(self, node: Relation, needed: set[Field]) -> Relation:
        """A step that needs all of its input. Where it can, it reduces each part first, and so holds little."""
        assert not isinstance(node, Scan | Rows | Query | Join), "these come in parts"
        below, stages = needed_below(node, needed), stages_of(node)
        with closing(self._parts(node.input, below)) as parts:
            first, second = next(parts), next(parts, None)
            if second is None:
                return replace(node, input=unplaced(first))
            every = chain([first, second], parts)
            if stages is None:
                return replace(node, input=self.held(every, below))
            reduced = (stages.each(unplaced(part)) for part in every)
            return stages.last(self.held(reduced, set(stages.each(first).fields) if isinstance(node, Group) else below))

    def _joined(self, node: Join, needed: set[Field]) -> Parts:
        """The smaller side is held, and its boxes narrow the other."""
        if node.kind == "attach":
            left, right = (self.held(self._parts(side, needed), needed) for side in (node.left, node.right))
            yield replace(node, left=left, right=right)
        elif node.kind == "anti" or is_smaller(self._database, self._call, node.right, node.left):
            right = self.held(self._parts(node.right, needed), needed)
            for part in self._parts(node.left if node.kind == "anti" else self._near(node.left, right, node), needed):
                yield replace(node, left=unplaced(part), right=right)
        else:
            left = self.held(self._parts(node.left, needed), needed)
            parts = self._parts(self._near(node.right, left, node), needed)
            for part in parts if node.kind == "inner" else [self.held(parts, needed)]:
                yield replace(node, left=left, right=unplaced(part))

    def _near(self, side: Relation, other: Rows, join: Join) -> Relation:
        return pushed(side, nearness(side, other, join, self._rows), self._database.supports)
