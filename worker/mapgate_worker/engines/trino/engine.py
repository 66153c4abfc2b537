"""One catalog of a Trino cluster as a source."""

import re
import threading
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from importlib.metadata import version
from itertools import groupby
from operator import itemgetter
from typing import Any

from cachetools import TTLCache

from mapgate_protocol.errors import ToolError
from mapgate_protocol.wire import RESULT_ID
from mapgate_worker.call import Call
from mapgate_worker.config import SourceSettings
from mapgate_worker.engines.base import Engine, Explanation, Health, Visibility
from mapgate_worker.engines.dialect import Statement
from mapgate_worker.engines.trino.client import Client
from mapgate_worker.engines.trino.columns import Covered, columns_of, type_of
from mapgate_worker.engines.trino.dialect import DECODERS, TrinoDialect
from mapgate_worker.engines.trino.literals import text
from mapgate_worker.engines.trino.pruning import pruned
from mapgate_worker.guard.dialects import TRINO
from mapgate_worker.model import Frame, Kind, Layer, Row, Type
from mapgate_worker.plan.relations import Relation

_ESTIMATE_LIFETIME_S = 600
_COLUMNS = """
    SELECT table_schema, table_name, ordinal_position, column_name, data_type, comment
    FROM information_schema.columns WHERE {}
"""
_CONSTRUCTORS = re.compile(
    rf'\b(st_(point|polygon|\w+fromtext)|from_(geojson|encoded)\w*|bing_tile_polygon)"?\s*\(|{RESULT_ID}', re.IGNORECASE
)
"""Geometry that may come from elsewhere than a layer: made in the query, or from a result."""
_PLAN_STEP = re.compile(r"([\s│├└─]*)([A-Z][A-Za-z]+)(?:\[.*| \d+ \[.*)")


class TrinoEngine(Engine):
    name = "trino"
    profile = TRINO

    def __init__(self, settings: SourceSettings) -> None:
        self.dialect = TrinoDialect(settings.time_zone)
        self._settings, self._client = settings, Client(settings)
        self._estimates: TTLCache[tuple[str, str], int | None] = TTLCache(4096, _ESTIMATE_LIFETIME_S)
        self._lock = threading.Lock()

    def compile(self, call: Call, plan: Relation, max_chars: int | None = None) -> Statement:
        return super().compile(call, pruned(plan), max_chars)

    def run(self, call: Call, statement: Statement) -> list[Row]:
        return [row for rows in self.stream(call, statement) for row in rows]

    def stream(self, call: Call, statement: Statement) -> Generator[list[Row], None, None]:
        decoders = [DECODERS.get(of.kind) for of in statement.types]
        with closing(self._client.pages(call, _reading(statement))) as pages:
            for page in pages:
                columns = [
                    [None if value is None else decode(value) for value in values] if decode else values
                    for decode, values in zip(decoders, zip(*page.rows, strict=True), strict=False)
                ]
                if page.rows:
                    yield list(zip(*columns, strict=True)) if columns else [()] * len(page.rows)

    def output_columns(self, call: Call, statement: Statement) -> list[tuple[str, Type]]:
        *_, last = self._client.pages(call, f"SELECT * FROM ({statement.text}) q LIMIT 0")
        return [(column["name"], _placed(type_of(column["type"]), statement)) for column in last.columns]

    def explain(self, call: Call, statement: Statement, visible: Visibility) -> Explanation:
        """Only the names of the steps: their details would show the tables and columns behind a view."""
        ((plan,),) = self._client.rows(call, f"EXPLAIN (TYPE DISTRIBUTED) {_reading(statement)}")
        steps = [step[1] + step[2] for line in plan.splitlines() if (step := _PLAN_STEP.fullmatch(line))]
        covered = (c for layer in statement.layers for c in layer.columns if isinstance(c, Covered))
        pruning = (c.covering for c in covered if re.search(rf"filterPredicate = .*\b{re.escape(c.covering)}#", plan))
        return Explanation(steps, list(dict.fromkeys(pruning)))

    def search_path(self, call: Call) -> tuple[str, ...]:
        return tuple(filter(None, [self._client.address.schema]))

    def layers(self, call: Call) -> list[Layer]:
        plain = [name.lower() for name in self._settings.schemas if re.fullmatch(r"\w+", name)]
        named = plain and len(plain) == len(self._settings.schemas)  # then the metastore is asked about no others
        wanted = f"table_schema IN ({', '.join(map(text, plain))})" if named else "table_schema <> 'information_schema'"
        layers = self._layers(self._client.rows(call, _COLUMNS.format(wanted)))
        call.learned.update({(self, layer.schema, layer.name): layer for layer in layers})  # each is as fresh as can be
        return layers

    def layer(self, call: Call, schema: str, name: str) -> Layer | None:
        key = (self, schema, name)
        if key not in call.learned:
            wanted = f"table_schema = {text(schema)} AND table_name = {text(name)}"
            listed = schema and schema != "information_schema" and "$" not in name
            found = self._layers(self._client.rows(call, _COLUMNS.format(wanted))) if listed else []
            call.learned[key] = found[0] if found else None
        layer: Layer | None = call.learned[key]
        return layer and replace(layer, row_estimate=self._estimate(call, layer))

    def frame_of(self, call: Call, srid: int) -> Frame | None:
        return Frame(f"EPSG:{srid}")

    def health(self, call: Call) -> Health:
        ((server,),) = self._client.rows(call, "SELECT version()")
        layers, problems = self.layers(call), []
        if not self._client.address.tls:
            problems.append("The connection is not encrypted. Give the coordinator TLS, and remove sslmode=disable.")
        if layers and self._may_write(call, layers[0].schema):
            problems.append("The login may create tables. Give it read-only access in Trino's access control.")
        return Health({"trino": server, "trino client": version("trino")}, problems)

    def close(self) -> None:
        self._client.close()

    def _layers(self, described: Iterable[list[Any]]) -> list[Layer]:
        layers = []
        for (schema, name), rows in groupby(sorted(described, key=itemgetter(0, 1, 2)), key=itemgetter(0, 1)):
            columns = columns_of(list(map(itemgetter(3, 4, 5), rows)), self._settings.for_layer(schema, name))
            with self._lock:
                layers.append(Layer(schema, name, columns, row_estimate=self._estimates.get((schema, name))))
        return layers

    def _estimate(self, call: Call, layer: Layer) -> int | None:
        """Iceberg always knows its rows, and Hive once the table has been analysed."""
        key, estimate = (layer.schema, layer.name), None
        with self._lock:
            if key in self._estimates:
                return self._estimates[key]
        table = ".".join(map(self.dialect.quote, key))
        try:
            # Of no column, since their statistics take long to gather.
            rows = self._client.rows(call, f"SHOW STATS FOR (SELECT 1 AS one FROM {table})")[-1][4]
            estimate = None if rows is None else round(rows)
        except ToolError as error:
            if error.code in ("timeout", "unavailable"):
                raise
        with self._lock:
            self._estimates[key] = estimate
        return estimate

    def _may_write(self, call: Call, schema: str) -> bool:
        """Validating a statement checks the rights to it, and runs nothing."""
        with suppress(ToolError):
            table = f"{self.dialect.quote(schema)}.mapgate_check"
            return bool(self._client.rows(call, f"EXPLAIN (TYPE VALIDATE) CREATE TABLE {table} AS SELECT 1 AS one"))
        return False


def _reading(statement: Statement) -> str:
    """Trino takes one statement at a time, and no query can write."""
    if not re.match(r"[\s(]*(SELECT|WITH|VALUES)\b", statement.text, re.IGNORECASE):
        raise ToolError("refused", "Only queries run on Trino. Write a SELECT.")
    return statement.text


def _placed(of: Type, statement: Statement) -> Type:
    """Trino can't change a CRS, so geometry that a query derives from its layers is in theirs."""
    if of.kind is not Kind.GEOMETRY or of.frame or _CONSTRUCTORS.search(statement.text):
        return of
    read = {(c.type.frame, c.type.srid) for each in statement.layers for c in each.columns if c.type.kind is of.kind}
    if len(read) != 1:
        return of
    ((frame, srid),) = read
    return replace(of, frame=frame, srid=srid)
