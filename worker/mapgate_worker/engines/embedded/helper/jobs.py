"""Runs one statement. Only the tables that it lists exist while it runs."""

import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import pyproj
from sedonadb._lib import SedonaError

from mapgate_protocol.errors import Code, ToolError
from mapgate_worker.engines.arrow import from_rows, to_values
from mapgate_worker.engines.embedded.helper.datasets import opened
from mapgate_worker.engines.embedded.helper.frames import geometry_type
from mapgate_worker.engines.embedded.helper.functions import PARAMS
from mapgate_worker.engines.embedded.helper.sedona import context, use_zone
from mapgate_worker.engines.embedded.orders import Job, Kept, Nearest, Read, UserQuery
from mapgate_worker.model import Frame, Kind, Type

_WIDENING = 32
_BATCH_BYTES = 8 * 2**20


def ready() -> None:
    """Does what a first statement would wait for."""
    context().sql("SELECT 1").to_arrow_table()


def run(job: Job) -> list[list[Any]]:
    """The answer, column by column."""
    searches = [by for read in _reads(job) for _, by in read.narrowing if isinstance(by, Nearest)]
    wanted = searches[0].count if searches else 0
    while True:
        for search in searches:
            search.count *= _WIDENING
        with _Views(job).holding() as views:
            table = views.statement().to_arrow_table()
            if len(table) >= wanted or searches[0].count >= max(_size(job, read) for read in _reads(job)):
                return _values(job, table)


def stream(job: Job) -> Generator[list[list[Any]], None, None]:
    with _Views(job).holding() as views:
        for batch in views.statement().to_arrow_reader():
            step = max(1, len(batch) * _BATCH_BYTES // max(batch.nbytes, _BATCH_BYTES))
            for start in range(0, len(batch), step):
                yield _values(job, pa.Table.from_batches([batch.slice(start, step)]))


def output_columns(job: Job) -> list[tuple[str, Type]]:
    with _Views(job).holding() as views:
        views.statement()
        return views.user_columns


def explain(job: Job) -> tuple[list[str], list[str]]:
    with _Views(job).holding() as views:
        plan = views.statement().explain().to_arrow_table()["plan"][-1].as_py().splitlines()
    scans = [
        f"Read {opened(job.origins[read.layer]).rows_read(read):,} of the {_size(job, read):,} rows of {read.layer}"
        for read in _reads(job)
    ]
    used = [f"{read.layer} bounds" for read in _reads(job) if read.narrowing]
    used += ["spatial join"] * any("SpatialJoinExec" in line for line in plan)
    # A scan's line would show the server's paths, and columns that policy hides.
    return [*scans, *(re.sub("(DataSourceExec).*", r"\1", line)[:300] for line in plan)], used


def frame_of_srid(srid: int) -> Frame | None:
    try:
        return geometry_type(f"EPSG:{srid}").frame
    except pyproj.exceptions.CRSError:
        return None


def _reads(job: Job) -> list[Read]:
    return [table for table in job.tables.values() if isinstance(table, Read)]


def _size(job: Job, read: Read) -> int:
    return opened(job.origins[read.layer]).layer.row_estimate or 0


def _values(job: Job, table: pa.Table) -> list[list[Any]]:
    if not job.types:
        return [[1] * len(table)]
    return [
        [value for chunk in column.chunks for value in to_values(chunk, of.kind, job.max_chars, job.zone)]
        for column, of in zip(table.columns, job.types, strict=True)
    ]


class _Views:
    def __init__(self, job: Job) -> None:
        self._job, self._sd = job, context()
        self._names: list[str] = []
        self.user_columns: list[tuple[str, Type]] = []

    @contextmanager
    def holding(self) -> Iterator["_Views"]:
        try:
            yield self
        except MemoryError:
            raise
        except (SedonaError, pa.ArrowException, OSError, ValueError) as error:
            raise _coded(error, self._job) from None
        finally:
            for name in self._names:
                self._sd.drop_view(name)

    def statement(self) -> Any:
        PARAMS[:] = [value for value, _ in self._job.params]
        for alias, table in self._job.tables.items():
            match table:
                case Read():
                    frame = self._sd.create_data_frame(opened(self._job.origins[table.layer]).read(table))
                case Kept():
                    typed = zip(from_rows(table.rows, table.types), table.types, strict=True)
                    arrays = [a.cast(pa.binary_view()) if of.kind is Kind.GEOMETRY else a for a, of in typed]
                    frame = self._sd.create_data_frame(pa.table(arrays, [f"c{i}" for i in range(len(arrays))]))
                case UserQuery():
                    frame = self._user_query(table)
            self._add(f"mapgate_{alias}", frame)
        return self._sql(self._job.text)

    def _sql(self, text: str) -> Any:
        used = {int(number) for number in re.findall(r"\$(\d+)", text)}
        params = [
            from_rows([(value,)], [of])[0] if number in used else None
            for number, (value, of) in enumerate(self._job.params, 1)
        ]
        return self._sd.sql(text, params=params or None)

    def _add(self, name: str, frame: Any) -> None:
        quoted = '"' + name.replace('"', '""') + '"'
        frame.to_view(quoted, overwrite=True)
        self._names.append(quoted)

    def _user_query(self, query: UserQuery) -> Any:
        from mapgate_worker.engines.embedded.helper import postgis_sql, user_query  # sqlglot is slow to import

        use_zone(self._job.zone)
        tables = []
        for name, columns in query.layers.items():
            tables.append(user_query.layer_frame(opened(self._job.origins[name]), columns, self._job.zone))
            self._add(name, tables[-1])
        for name, (text, types) in query.inputs.items():
            tables.append(user_query.input_frame(self._sql(text), types, self._job.zone))
            self._add(name, tables[-1])
        seen = [column for columns in query.layers.values() for column in columns]
        frames = [c.type.frame for c in seen] + [of.frame for _, types in query.inputs.values() for of in types]
        dotted = frozenset(column.name for column in seen if "." in column.name)
        has_geography = any(frame and frame.great_circles for frame in frames)
        text = postgis_sql.translated(query.text, dotted, user_query.not_integers(tables), has_geography)
        frame, self.user_columns = user_query.plain_outputs(self._sd.sql(text))
        return frame


def _coded(error: Exception, job: Job) -> ToolError:
    text = " ".join(str(error).split())
    for origin in job.origins.values():
        text = text.replace(origin.path.parent.as_posix().lstrip("/"), "…")
    text = re.sub(
        r"type_coercion caused by |Error during planning: |datafusion\.public\.| Valid fields are .*", "", text
    )
    if "Resources exhausted" in text:
        return ToolError("too_large", "The query needs more memory than the engine may use. Narrow it with filters.")
    if "RecursionLimitExceeded" in text:
        return ToolError(
            "too_large",
            "On files, SQL may nest about 20 subqueries deep. Split it into steps with WITH.",
        )
    if any(isinstance(table, UserQuery) for table in job.tables.values()):
        code: Code = "not_found" if "No field named" in text else "invalid_request"
        return ToolError(code, f"{text[:600].rstrip('.')}. Correct the query: describe_layer shows a layer's columns.")
    return ToolError("database_error", f"The embedded engine failed: {text[:600].rstrip('.')}. Check the layer's file.")
