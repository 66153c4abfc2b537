"""The statements that a plan needs from the database, and their rows."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from hashlib import blake2b

from mapgate_worker.engines.dialect import Statement
from mapgate_worker.engines.refining.rewriting import Supports, fields_in, stored_as, uses
from mapgate_worker.engines.refining.windows import ByEnvelope, Window, few_boxes, implied_boxes, padded, smallest
from mapgate_worker.model import Column, Layer, Row
from mapgate_worker.plan.expressions import Apply, Expr, Field, Op, apply
from mapgate_worker.plan.relations import Fields, Order, Relation, Scan, Slice, Where, only, where

Batches = Generator[list[Row], None, None]
Compile = Callable[[Relation], Statement | None]
UsesIndex = Callable[[Layer, Column], bool]


@dataclass(frozen=True, slots=True)
class Read:
    """Statements whose rows are a relation's once the worker has tested them against `rest`."""

    statements: list[Statement]
    fields: Fields
    rest: tuple[Expr, ...] = ()

    def rows(self, stream: Callable[[Statement], Batches]) -> Batches:
        """A row that several windows find comes once. Rows that are equal, shape and all, are found by the same."""
        earlier: set[bytes] = set()
        for statement in self.statements:
            found: set[bytes] = set()
            with closing(stream(statement)) as batches:
                for batch in batches:
                    if len(self.statements) > 1:
                        digests = [blake2b(repr(row).encode(), digest_size=16).digest() for row in batch]
                        found.update(digests)
                        batch = [row for row, digest in zip(batch, digests, strict=True) if digest not in earlier]
                    yield batch
            earlier |= found


def read_of(
    node: Relation,
    needed: set[Field],
    order: Sequence[Order],
    compiled: Compile,
    supports: Supports,
    uses_index: UsesIndex,
) -> Read | None:
    """None unless the database can give the node's rows in that order, or those with a few too many."""

    def read(candidates: Iterable[Relation], rest: tuple[Expr, ...]) -> Read | None:
        wanted = needed | fields_in(rest)
        fields = tuple(field for field in node.fields if field in wanted)
        statements = [compiled(only(Slice(each, tuple(order)) if order else each, *fields)) for each in candidates]
        return None if None in statements else Read(list(filter(None, statements)), fields, rest)

    if not isinstance(node, Where):
        return read([node], ())
    rest = tuple(condition for condition in node.conditions if not supports(condition))
    exact = where(node.input, *(condition for condition in node.conditions if condition not in rest))
    on_index, anyhow = _windows(node.input, rest, supports, uses_index)
    if on_index:
        # The index finds few enough to sort here, and an order might tempt the database from it.
        return None if order else read([where(exact, window) for window in on_index], rest)
    return read([where(exact, *filter(supports, anyhow))], rest)


def _windows(
    table: Relation, conditions: Sequence[Expr], supports: Supports, uses_index: UsesIndex
) -> tuple[list[Expr], list[Expr]]:
    """Conditions for the index, one to a statement, and those that narrow a single statement without it."""
    by_envelope = any(uses(op, conditions) for op in (Op.CENTROID, Op.X_MIN)) or any(
        isinstance(c, Apply) and c.op is Op.IN_BOXES and isinstance(c.option, ByEnvelope) for c in conditions
    )
    anyhow = [rough for condition in conditions if (rough := _roughly(condition, by_envelope))]
    found = smallest([each for each in map(implied_boxes, conditions) if each])
    if found is None or not isinstance(table, Scan):
        return [], anyhow
    shape, boxes = found
    field = stored_as(shape)
    if not (isinstance(field, Field) and table.columns[field].spatial_index):
        return [], anyhow
    windows = [Window((padded(box),), True, by_envelope) for box in few_boxes(boxes)]
    on_index: list[Expr] = [apply(Op.IN_BOXES, shape, option=window) for window in windows]
    usable = on_index and all(map(supports, on_index)) and uses_index(table.layer, table.columns[field])
    return on_index if usable else [], anyhow


def _roughly(condition: Expr, by_envelope: bool) -> Expr | None:
    """A condition that follows from this one, and tests boxes without the index."""
    if found := implied_boxes(condition):
        return apply(Op.IN_BOXES, found[0], option=Window(tuple(map(padded, few_boxes(found[1]))), False, by_envelope))
    if isinstance(condition, Apply) and condition.op is Op.OR:
        return apply(Op.OR, *(_roughly(part, by_envelope) or part for part in condition.args))
    return None
