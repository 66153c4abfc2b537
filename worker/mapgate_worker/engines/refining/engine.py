"""An engine whose database runs what it can of a plan, and whose worker runs the rest."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
import shapely

from mapgate_protocol.errors import ToolError
from mapgate_worker import geodesy
from mapgate_worker.call import Call
from mapgate_worker.config import SourceSettings
from mapgate_worker.engines.base import Engine, Explanation, Visibility
from mapgate_worker.engines.compiler import compile_plan
from mapgate_worker.engines.dialect import MissingOperation, Statement
from mapgate_worker.engines.embedded import EmbeddedEngine
from mapgate_worker.engines.refining.dialect import MAX_BOUND_VALUES, PlainDialect, is_condition
from mapgate_worker.engines.refining.layers import Dictionary
from mapgate_worker.engines.refining.parts import MAX_HELD_BYTES, size_of
from mapgate_worker.engines.refining.reading import Batches
from mapgate_worker.engines.refining.refiner import Refiner
from mapgate_worker.engines.refining.rewriting import expressions_of, fields_in, pushed, trimmed
from mapgate_worker.engines.refining.session import Session
from mapgate_worker.engines.refining.values import Convert, cut
from mapgate_worker.model import Column, Frame, Layer, Row, Type
from mapgate_worker.plan.expressions import Expr, Field, Op, apply
from mapgate_worker.plan.relations import (
    Compute,
    Group,
    Query,
    Relation,
    Rows,
    Scan,
    Slice,
    Where,
    inputs_of,
    leaves,
    only,
)

MAX_INPUT_ROWS = 100_000
"""The most rows of a result that SQL can read as a table."""


@dataclass(slots=True)
class _Statement(Statement):
    max_chars: int | None = None


class RefiningEngine(Engine):
    dialect: PlainDialect
    session_class: type[Session]
    dictionary_class: type[Dictionary]

    def __init__(self, settings: SourceSettings) -> None:
        self.settings = settings
        self.session = self.session_class(settings)
        self.dictionary = self.dictionary_class(self.session, self.fetch)
        self.worker: Engine = EmbeddedEngine(
            SourceSettings(backend="embedded", time_zone=settings.time_zone, pool_size=settings.pool_size)
        )

    @abstractmethod
    def converter(self, of: Type, max_chars: int | None) -> Convert:
        """From the driver's form of a value that is not NULL. A long one may be cut to `max_chars` + 1."""

    @abstractmethod
    def database_plan(self, call: Call, statement: Statement, visible: Visibility) -> Explanation: ...

    def fetch(self, call: Call, plan: Relation, max_chars: int | None = None) -> list[Row]:
        return _gathered(self.batches(call, plan, max_chars))

    def batches(self, call: Call, plan: Relation, max_chars: int | None = None) -> Batches:
        call.tables_read.update(layer.qualified_name for layer in _layers(plan))
        plan = self._prepared(plan)
        if statement := self.statement(plan, max_chars):
            batches = self.stream(call, statement)
        else:
            whole = any(self.dialect.is_long(field.type) for field in _examined(plan))
            batches = Refiner(self, call, None if whole else max_chars).batches(plan)
        with closing(batches):
            for batch in batches:
                yield cut(batch, [field.type for field in plan.fields], max_chars)

    def compile(self, call: Call, plan: Relation, max_chars: int | None = None) -> Statement:
        """The first statement that the plan would send, if it needs several or the worker's help."""
        plan = self._prepared(plan)
        statement = self.statement(plan, max_chars)
        if statement is None:
            call.note("The database only selects candidate rows, and the worker does the rest. This is its first step.")
            query = next((leaf for leaf in leaves(plan) if isinstance(leaf, Query)), None)
            first = (
                self.compile_query(query)
                if query
                else Refiner(self, call, max_chars).first_read(plan, set(plan.fields))
            )
            statement = replace(first or Statement(), layers=_layers(plan))
        return statement

    def compile_query(self, query: Query) -> Statement:
        return self.dialect.user_query(query, {name: Rows(each.fields, []) for name, each in query.inputs.items()})

    def query_statement(self, call: Call, query: Query) -> Statement:
        inputs = {}
        for name, relation in query.inputs.items():
            inputs[name] = Rows(relation.fields, self.fetch(call, Slice(relation, limit=MAX_INPUT_ROWS + 1)))
            if len(inputs[name].rows) > MAX_INPUT_ROWS:
                raise ToolError(
                    "too_large",
                    f"On this database, SQL can read a result of up to {MAX_INPUT_ROWS:,} rows, and {name} has more. "
                    "Narrow it, or query its layer.",
                )
        try:
            return self.dialect.user_query(query, inputs)
        except MissingOperation:
            raise ToolError("unsupported", "A result holds a value that this database can't. Filter it out.") from None

    def statement(self, plan: Relation, max_chars: int | None) -> Statement | None:
        """None unless the database can run all of the plan."""
        try:
            # A dialect may remember what it learns of one statement's columns.
            plain = compile_plan(self._checked(plan), type(self.dialect)(), max_chars)
        except MissingOperation:
            return None
        if len(plain.params) > MAX_BOUND_VALUES:
            return None
        return _Statement(plain.text, plain.params, plain.types, plain.layers, plain.tables, max_chars)

    def uses_index(self, call: Call, layer: Layer, column: Column) -> bool:
        return True

    def supports(self, condition: Expr) -> bool:
        table = Scan(Layer("", "", ()), {field: Column("", field.type) for field in fields_in([condition])})
        return self.statement(only(Where(table, (condition,))), None) is not None

    def run(self, call: Call, statement: Statement) -> list[Row]:
        return _gathered(self.stream(call, statement))

    def stream(self, call: Call, statement: Statement) -> Batches:
        max_chars = statement.max_chars if isinstance(statement, _Statement) else None
        converters = [self.converter(of, max_chars) for of in statement.types]
        return self.session.stream(call, statement.text, statement.params, converters)

    def explain(self, call: Call, statement: Statement, visible: Visibility) -> Explanation:
        if not statement.text:
            return Explanation(["The worker holds these rows"], [])
        return self.database_plan(call, statement, visible)

    def in_lonlat(self, call: Call, shapes: Sequence[bytes | None], of: Type) -> list[bytes | None]:
        """Shapes that each carry their own SRID."""
        parsed = shapely.from_wkb(np.array(shapes, dtype=object), on_invalid="fix")
        srids, moved = shapely.get_srid(parsed), np.full(len(parsed), None)
        for srid in np.unique(srids[srids > 0]).tolist():
            if frame := self.dictionary.frame_of(call, srid, of):
                moved[srids == srid] = geodesy.to_lonlat(parsed[srids == srid], frame)
        return list(shapely.to_wkb(moved))

    def layers(self, call: Call) -> list[Layer]:
        return self.dictionary.all(call)

    def layer(self, call: Call, schema: str, name: str) -> Layer | None:
        return self.dictionary.one(call, (schema, name))

    def frame_of(self, call: Call, srid: int) -> Frame | None:
        return self.dictionary.frame_of(call, srid)

    def close(self) -> None:
        self.session.close()
        self.worker.close()

    def _prepared(self, plan: Relation) -> Relation:
        return pushed(trimmed(plan, set(plan.fields)), (), self.supports)

    def _checked(self, node: Relation) -> Relation:
        """A plan on one table, whose conditions are spelt as conditions."""
        match node:
            case Scan():
                return node
            case Where():
                return Where(self._checked(node.input), (apply(Op.AND, *node.conditions),))
            case Compute() if not any(map(is_condition, node.columns.values())):
                return replace(node, input=self._checked(node.input))
            case Group() if all(self.dialect.can_compare(field.type) for field in node.by):
                return replace(node, input=self._checked(node.input))
            case Slice() if node.limit != 0:
                return replace(node, input=self._checked(node.input))
        raise MissingOperation(type(node).__name__)


def _layers(plan: Relation) -> list[Layer]:
    read = (leaf for leaf in leaves(plan) if not isinstance(leaf, Rows))
    return [layer for leaf in read for layer in (leaf.layers if isinstance(leaf, Query) else [leaf.layer])]


def _examined(node: Relation) -> set[Field]:
    """The fields whose values decide something, rather than just pass through."""
    own = [expr for expr in expressions_of(node) if not (isinstance(node, Compute) and isinstance(expr, Field))]
    return fields_in(own).union(*map(_examined, inputs_of(node)))


def _gathered(batches: Batches) -> list[Row]:
    rows: list[Row] = []
    size = 0
    with closing(batches):
        for batch in batches:
            rows += batch
            size += size_of(batch)
            if size > MAX_HELD_BYTES:
                raise ToolError("too_large", f"The rows take more than {MAX_HELD_BYTES >> 20} MB. Ask for fewer.")
    return rows
