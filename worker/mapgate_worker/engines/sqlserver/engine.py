"""The engine for SQL Server."""

import re
from contextlib import closing
from dataclasses import replace
from importlib.metadata import version
from itertools import chain, islice
from typing import Any

from mapgate_protocol.errors import ToolError
from mapgate_worker.call import Call
from mapgate_worker.engines.base import Explanation, Health, Visibility
from mapgate_worker.engines.dialect import Statement
from mapgate_worker.engines.refining.engine import RefiningEngine
from mapgate_worker.engines.refining.plans import Step, explanation
from mapgate_worker.engines.refining.reading import Batches
from mapgate_worker.engines.refining.values import Convert, converter, locator, whole
from mapgate_worker.engines.sqlserver import geometry
from mapgate_worker.engines.sqlserver.dialect import SqlServerDialect
from mapgate_worker.engines.sqlserver.dictionary import SqlServerDictionary
from mapgate_worker.engines.sqlserver.session import INVALID_SHAPE, SqlServerSession, declarations, numbered_error
from mapgate_worker.engines.sqlserver.srids import has_strays
from mapgate_worker.engines.sqlserver.types import type_of
from mapgate_worker.guard.dialects.sqlserver import SQLSERVER
from mapgate_worker.guard.names import function_refusal
from mapgate_worker.guard.outline import Names
from mapgate_worker.model import Column, Kind, Layer, Row, Type
from mapgate_worker.plan.relations import Query, Relation, leaves

_DESCRIBE = """
SELECT name, coalesce(TYPE_NAME(system_type_id), user_type_name, system_type_name), max_length,
    error_number, error_message
FROM sys.dm_exec_describe_first_result_set(@p1, @p2, 0) ORDER BY column_ordinal"""
_READING = """permission_name NOT LIKE 'VIEW %' AND permission_name NOT LIKE 'CONNECT%'
    AND permission_name NOT IN ('SELECT', 'SELECT ALL USER SECURABLES', 'REFERENCES', 'SHOWPLAN', 'UNMASK')"""
_MINE = "(SELECT principal_id FROM sys.user_token)"
# A function can't change anything, so leave to execute one is no power.
_POWERS = f"""
SELECT permission_name COLLATE DATABASE_DEFAULT FROM sys.fn_my_permissions(NULL, 'SERVER') WHERE {_READING}
UNION SELECT permission_name COLLATE DATABASE_DEFAULT FROM sys.fn_my_permissions(NULL, 'DATABASE') WHERE {_READING}
UNION SELECT permission_name COLLATE DATABASE_DEFAULT FROM sys.database_permissions
    WHERE state IN ('G', 'W') AND major_id >= 0 AND grantee_principal_id IN {_MINE} AND {_READING}
    AND NOT (class = 1 AND permission_name = 'EXECUTE'
        AND major_id IN (SELECT object_id FROM sys.objects WHERE type = 'FN'))
UNION SELECT 'OWNERSHIP' FROM sys.objects o JOIN sys.schemas s ON s.schema_id = o.schema_id
    WHERE coalesce(o.principal_id, s.principal_id) IN {_MINE}"""
# What x.STArea() would reach if x were a schema and no column.
_LIKE_METHODS = """
SELECT name COLLATE DATABASE_DEFAULT FROM sys.objects WHERE type IN ('FN', 'FS', 'AF', 'SN')
UNION SELECT name COLLATE DATABASE_DEFAULT FROM sys.databases"""
_OBJECT = re.compile(r"OBJECT:\(\[[^\]]*\]\.\[([^\]]*)\]\.\[([^\]]*)\](?:\.\[([^\]]*)\])?")
_SEARCHES = re.compile(r"\]\.(Filter|STDistance)\(geo")
_REMEDY = "Use a read-only login, as made by deploy/sqlserver-reader.sql."


class SqlServerEngine(RefiningEngine):
    name = "sqlserver"
    profile = SQLSERVER
    dialect = SqlServerDialect()
    session_class, dictionary_class = SqlServerSession, SqlServerDictionary

    def converter(self, of: Type, max_chars: int | None) -> Convert:
        if of.kind is Kind.GEOMETRY:
            place = locator(of)
            return lambda value: place(*geometry.decode(whole(value), of.native == "geography"))
        return converter(of, self.settings.time_zone)

    def fetch(self, call: Call, plan: Relation, max_chars: int | None = None) -> list[Row]:
        try:
            return super().fetch(call, plan, max_chars)
        except ToolError as error:
            self._give_up_index(call, plan, error)
        return super().fetch(call, plan, max_chars)

    def batches(self, call: Call, plan: Relation, max_chars: int | None = None) -> Batches:
        with closing(super().batches(call, plan, max_chars)) as batches:
            try:
                first = list(islice(batches, 1))
            except ToolError as error:
                self._give_up_index(call, plan, error)
                yield from super().batches(call, plan, max_chars)
            else:
                yield from chain(first, batches)

    def uses_index(self, call: Call, layer: Layer, column: Column) -> bool:
        """Without it, a row in another SRID is read, and becomes a question."""
        if INVALID_SHAPE in call.learned:
            return False
        return column.type.srid is None or not has_strays(self, call, layer, column)

    def stream(self, call: Call, statement: Statement) -> Batches:
        if _SEARCHES.search(statement.text) and statement.params:
            # Planned for this very window, since a plan for any window would often pass over the index.
            statement = replace(statement, text=f"{statement.text} OPTION (RECOMPILE)")
        return super().stream(call, statement)

    def output_columns(self, call: Call, statement: Statement) -> list[tuple[str, Type]]:
        rows = self.session.query(call, _DESCRIBE, statement.text, ", ".join(declarations(statement.params)))
        for *_, number, message in rows:
            if number:
                raise numbered_error(number, message, "invalid_request")
        return [(name or f"column{n}", type_of(of or "", size)) for n, (name, of, size, *_) in enumerate(rows, 1)]

    def database_plan(self, call: Call, statement: Statement, visible: Visibility) -> Explanation:
        declared = "".join(f"DECLARE {declaration}; " for declaration in declarations(statement.params))
        rows: list[Any] = []
        with self.session.cursor(call) as (_, cursor):
            cursor.execute("SET SHOWPLAN_ALL ON", use_prepare=False)
            cursor.execute(declared + statement.text, use_prepare=False)
            while True:
                rows += cursor.fetchall() if cursor.description else []
                if not cursor.nextset():
                    break
            cursor.execute("SET SHOWPLAN_ALL OFF", use_prepare=False)
        steps: list[Step] = []
        depths: dict[int, int] = {}
        for _, _, node, parent, operation, _, argument, _, estimate, *_ in rows:
            if operation:
                depths[node] = depths.get(parent, -1) + 1
                schema, table, index = found.groups() if (found := _OBJECT.search(argument or "")) else ("", "", "")
                steps.append(Step(depths[node], operation, estimate, schema, index or table))
        return explanation(steps, statement.layers, visible)

    def search_path(self, call: Call) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.session.query(call, "SELECT SCHEMA_NAME()")[0][0] or "dbo", "dbo")))

    def vet(self, call: Call, names: Names) -> None:
        if powers := self._powers(call):
            raise ToolError(
                "refused",
                f"SQL is not allowed on this source: SQL Server has no read-only transaction, and the login holds "
                f"{powers}. The other tools work. Ask the operator for a login as in deploy/sqlserver-reader.sql.",
            )
        if methods := {name[-1][1:] for name in names.functions if name[-1].startswith(".")}:
            suspects = methods | {name.lower() for name in names.receivers}
            for (name,) in self.session.query(call, _LIKE_METHODS):
                if name.lower() in suspects:
                    raise function_refusal((name,), self.profile)

    def health(self, call: Call) -> Health:
        [(release,)] = self.session.query(call, "SELECT CAST(SERVERPROPERTY('ProductVersion') AS nvarchar(128))")
        powers = self._powers(call)
        problems = [f"The login holds {powers}, so run_sql is refused. {_REMEDY}"] if powers else []
        return Health({"sqlserver": release, "mssql-python": version("mssql-python")}, problems)

    def _give_up_index(self, call: Call, plan: Relation, error: ToolError) -> None:
        """One invalid shape can fail a search of the index. It is then made again without, on repaired shapes."""
        is_users_own = any(isinstance(leaf, Query) for leaf in leaves(plan))
        if error.message != INVALID_SHAPE or is_users_own or INVALID_SHAPE in call.learned:
            raise error
        call.note("A layer has invalid geometry, so its spatial index could not be used. MakeValid() repairs it.")
        call.learned[INVALID_SHAPE] = True

    def _powers(self, call: Call) -> str:
        """What the login may do besides reading."""
        powers = sorted(name for (name,) in self.session.query(call, _POWERS))
        return ", ".join(powers[:5]) + ", …" * (len(powers) > 5)
