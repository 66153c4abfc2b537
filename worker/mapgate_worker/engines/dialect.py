"""What an engine tells the shared compiler: SQL for each operation, and how it spells names and values."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mapgate_worker.model import Column, Kind, Layer, Type
from mapgate_worker.plan.expressions import Apply, Expr, Op
from mapgate_worker.plan.relations import Query, Rows


class Term(NamedTuple):
    """SQL for an expression, safe to nest without further brackets. `expr` shows a rule the type, or a constant."""

    sql: str
    expr: Expr

    @property
    def type(self) -> Type:
        return self.expr.type

    def __str__(self) -> str:
        return self.sql


@dataclass(slots=True)
class Statement:
    """SQL with its bound values, the types of its output columns and the layers that it reads."""

    text: str = ""
    params: list[Any] = field(default_factory=list)
    types: tuple[Type, ...] = ()
    layers: list[Layer] = field(default_factory=list)
    tables: dict[str, Any] = field(default_factory=dict)
    """What the engine must provide under these names, where a dialect does not bind kept rows as values."""


Rule = str | Callable[[Statement, Apply, Sequence[Term]], str]
"""A template over the arguments, such as "abs({0})", or a function that may bind values to the statement."""


class MissingOperation(Exception):
    """The engine has no exact way to compute this."""


def _joined(word: str) -> Rule:
    return lambda _statement, _node, args: "(" + f" {word} ".join(arg.sql for arg in args) + ")"


def _in(_statement: Statement, _node: Apply, args: Sequence[Term]) -> str:
    return f"({args[0]} IN ({', '.join(arg.sql for arg in args[1:])}))"


STANDARD_RULES: Mapping[Op, Rule] = {
    Op.EQ: "({0} = {1})",
    Op.LT: "({0} < {1})",
    Op.LE: "({0} <= {1})",
    Op.GT: "({0} > {1})",
    Op.GE: "({0} >= {1})",
    Op.IN: _in,
    Op.IS_NULL: "({0} IS NULL)",
    Op.AND: _joined("AND"),
    Op.OR: _joined("OR"),
    Op.NOT: "(NOT {0})",
    Op.IF: "CASE WHEN {0} THEN {1} ELSE {2} END",
    Op.COALESCE: "coalesce({0}, {1})",
    Op.LIKE: "({0} LIKE {1} ESCAPE '\\')",
    Op.ASCII_SHORTCUT: "{0}",
    Op.REPLACE: "replace({0}, {1}, {2})",
    Op.ADD: "({0} + {1})",
    Op.SUBTRACT: "({0} - {1})",
    Op.MULTIPLY: "({0} * {1})",
    Op.DIVIDE: "({0} / nullif({1}, 0))",
    Op.FLOOR: "floor({0})",
    Op.ABS: "abs({0})",
    Op.SQRT: "sqrt({0})",
    Op.SIN: "sin({0})",
    Op.COS: "cos({0})",
    Op.AS_FLOAT: "CAST({0} AS DOUBLE PRECISION)",
    Op.COUNT_ROWS: "count(*)",
    Op.COUNT: "count({0})",
    Op.MIN: "min({0})",
    Op.MAX: "max({0})",
    Op.TOTAL_ROWS: lambda _statement, _node, args: f"count({args[0] if args else '*'}) OVER ()",
}


class Dialect(ABC):
    rules: Mapping[Op, Rule] = STANDARD_RULES

    fence: str = ""
    """A clause that keeps the planner from merging a subquery into the query around it."""

    kinds_with_nan: tuple[Kind, ...] = (Kind.FLOAT,)
    """These can hold NaN, which must equal itself and sort above every number."""

    nests: bool = True
    """Whether SQL may nest deeply. If not, each subquery, and each step of a calculation, is named in a WITH clause."""

    any_order: str = ""
    """An ORDER BY that asks for no order, where paging needs one."""

    joins: bool = True
    """Whether the database joins tables. If not, the worker does, and narrows one side by the other's boxes."""

    counts_with_page: bool = False
    """Whether a query costs so much before its first row that an unordered page should count the matches too."""

    wants_tiles: bool = False
    """Whether a join looks up each polygon in the points' index, and so gains from polygons cut into tiles."""

    @abstractmethod
    def value(self, statement: Statement, value: Any, of: Type) -> str:
        """Bind a constant (None too), and return SQL of that type. The SQL may be used many times, or never."""

    @abstractmethod
    def rows(self, statement: Statement, kept: Rows, alias: str) -> str:
        """A FROM item that holds kept rows (maybe none), in columns c0, c1 and so on."""

    @abstractmethod
    def output(self, term: Term, max_chars: int | None) -> str:
        """SQL that returns a value for its kind's Python form. Any but geometry is cut to `max_chars` + 1."""

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def table(self, statement: Statement, layer: Layer, alias: str, boxes: Sequence[tuple[Column, Any]]) -> str:
        """A FROM item for a layer. `boxes` repeats the IN_BOXES conditions on it, for an engine that prunes itself."""
        return ".".join(self.quote(part) for part in (layer.schema, layer.name) if part) + f" {alias}"

    def column(self, column: Column, alias: str) -> str:
        return f"{alias}.{self.quote(column.name)}"

    def query(self, statement: Statement, query: Query, inputs: Mapping[str, str]) -> str:
        """Guarded SQL, able to read each of these SELECTs as a table of its name."""
        tables = ", ".join(f"{self.quote(name)} AS ({select})" for name, select in inputs.items())
        return f"WITH {tables} SELECT * FROM ({query.text}) q" if inputs else query.text

    def subquery(self, text: str, alias: str, columns: Sequence[str]) -> str:
        """A FROM item for guarded SQL, whose columns are renamed by position."""
        return f"({text}) {alias} ({', '.join(columns)})"

    def exists(self, select: str) -> str:
        return f"EXISTS ({select})"

    def comparable(self, term: Term) -> str:
        """SQL by which values of any type, such as JSON and geometry, can be sorted and told apart."""
        return self.output(term, None) if term.type.kind in (Kind.JSON, Kind.GEOMETRY) else term.sql

    def group_key(self, term: Term) -> str:
        """What GROUP BY lists, to have a group for each value of the term."""
        return term.sql

    def order(self, sql: str, descending: bool) -> str:
        return f"{sql} {'DESC' if descending else 'ASC'} NULLS LAST"

    def page(self, limit: int | None, offset: int) -> str:
        return ("" if limit is None else f" LIMIT {limit:d}") + (f" OFFSET {offset:d}" if offset else "")
