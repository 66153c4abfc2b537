"""What differs between SQL dialects, as far as the guard cares. An engine names its profile."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from mapgate_worker.guard.outline import Outline, TableUse


def double_quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def single_quoted(text: str, national: bool = False) -> str:
    return "N" * national + "'" + text.replace("'", "''") + "'"


@dataclass(frozen=True, slots=True)
class Pin:
    """What a table's name must become. With `columns`, a select list, it becomes that projection of the table."""

    use: TableUse
    name: tuple[str, ...]
    columns: str | None = None


class Parsed(Protocol):
    """One statement, of which every node is known."""

    outline: Outline

    def rewritten(self, pins: list[Pin]) -> str:
        """The statement with its tables pinned, safe to put inside brackets."""


@dataclass(frozen=True, slots=True)
class Profile:
    """Names are in lower case."""

    parser: str
    """`postgres` for PostgreSQL's own, or else `sqlglot:` and a dialect."""
    functions: frozenset[str]
    types: frozenset[str]
    quote: Callable[[str], str]
    string: Callable[[str, bool], str] = single_quoted
    """Writes a string, given whether the user put N before it."""
    operators: frozenset[str] = frozenset()
    """For PostgreSQL's parser. To sqlglot, each operator is a node type."""
    syntax: frozenset[str] = frozenset()
    """sqlglot's node types that are allowed besides the standard ones."""
    system_schemas: str = "information_schema"
    """A regular expression."""
    system_tables: str = "(?!)"
    """A regular expression, for a whole dotted name."""
    open_tables: frozenset[str] = frozenset()
    """These can be read whatever the policy, and never changed."""
    keeps_order: str = ""
    """A clause without which the engine drops the ORDER BY of a subquery."""
    on_a_sphere: frozenset[str] = frozenset()
    """Functions that measure geography on a sphere, and not on the ellipsoid."""
    off_the_ground: Mapping[str, str] = field(default_factory=dict)
    """Functions that are not exact on the ground on this engine, with what they do."""
    one_row_table: str = ""
    """A table of the engine's own that holds nothing, such as DUAL."""
    shown: Callable[[str], str] = str
    """Turns a stored name into the one that the catalog shows, and back."""
    reserved: frozenset[str] = frozenset()
    """Words that are refused anywhere outside quotes."""
    hidden_columns: str = "(?!)"
    """A regular expression, for quoted names that every table answers to."""
    bare_calls: bool = False
    """Whether a name with no brackets may call a function. The engine is then asked about every name."""
    recursive_unasked: bool = False
    """Whether a CTE can refer to itself without the word RECURSIVE."""
    table_functions: frozenset[str] | None = None
    """If not all may, the functions that may stand in FROM. SQL Server reads `log (nolock)` as a table and a hint."""
    renames_columns: bool = True
    """Whether brackets after a table's alias hold names for its columns. To SQL Server they hold hints."""
    own_functions: bool = True
    """Whether a database can hold functions of the operator's own, for `allow_functions` to name."""
    has_evident_columns: bool = False
    """Whether `evident_columns` names and types a plain query's columns as the engine would, which saves asking it."""
    instead: Mapping[str, str] = field(default_factory=dict)
    """What to use in place of a function or type that users expect."""


def words(text: str, prefix: str = "") -> frozenset[str]:
    return frozenset(prefix + word for word in text.split())
