"""How many buildings have their centre in a city, and how large are they? The question, and its data on each engine."""

from abc import ABC, abstractmethod
from contextlib import contextmanager
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from tests.support import footprints
from tests.support.client import connect
from tests.support.processes import Worker, wait_until
from tests.support.trino_engine import TrinoHive


def three_calls(client, instead=None, **place) -> tuple[int, float]:
    """The count, and the km². `instead` is a shape to use in place of the boundary that was found."""
    places = client.rows("find_place", name=footprints.CITY, **place)
    (land,) = (place["result_id"] for place in places if place["details"]["class"] == "land")
    boundary = {"geojson_geometry": instead.__geo_interface__} if instead else {"other_layer": land}
    inside = client.call("spatial_filter", layer="building", by_centroid=True, **boundary)
    (row,) = client.rows("aggregate", layer=inside["result_id"], metrics=[{"fn": "count"}, {"fn": "area_km2"}])
    assert inside["total_count"] in (row["count"], None)
    return row["count"], row["area_km2"]


class Footprints(ABC):
    """The layers `building` and `division_area` on one engine."""

    settings: dict

    def __init__(self, folder: Path, rows: int, group_rows: int):
        self.folder, self.rows = folder, rows
        self.layers = footprints.write(folder, rows, group_rows)

    @contextmanager
    def serve(self):
        """A client whose calls wait, however long they take."""
        with (
            Worker(**self.settings, statement_timeout_ms=3_600_000) as worker,
            connect(worker, "--running-after-s=0", read_timeout_seconds=3600) as client,
        ):
            yield client

    @abstractmethod
    def share_read(self, client, work) -> float:
        """How much of `building` the work reads, by the count of the engine or of the system."""


class OnTrino(Footprints):
    def __init__(self, cluster, *data):
        super().__init__(*data)
        self.engine = TrinoHive(cluster)
        self.settings = self.engine.settings
        for name, folder in self.layers.items():
            self.engine.attach(name, folder)

    def share_read(self, client, work):
        before = self.engine.cluster.queries()
        work()
        ours = f'"{self.engine.schema}"."building"'

        def ended():
            new = [query for key, query in self.engine.cluster.queries().items() if key not in before]
            scans = [query for query in new if ours in query["query"]]
            return all(query["state"] in ("FINISHED", "FAILED") for query in scans) and scans

        return sum(query["queryStats"]["rawInputPositions"] for query in wait_until(ended, "the scans")) / self.rows


class OnFiles(Footprints):
    def __init__(self, *data):
        super().__init__(*data)
        self.settings = {"data": self.folder}

    def share_read(self, client, work):
        """In bytes: all that the helpers read, over the size of the files."""
        client.call("find_features", layer="division_area")  # so that they have imported their code

        def so_far():
            helpers = psutil.Process(client.worker.process.pid).children(recursive=True)
            return sum(helper.io_counters().read_chars for helper in helpers)

        before = so_far()
        work()
        return (so_far() - before) / sum(file.stat().st_size for file in self.layers["building"].iterdir())


class OnPostgis(Footprints):
    def __init__(self, server, *data):
        super().__init__(*data)
        name = f"footprints_{self.rows}"
        self.database = server.database(name)
        self.settings = {"database_url": self.database.url}
        if not server.has_database(name) or not self.database.execute("SELECT to_regclass('building')")[0][0]:
            server.drop_database(name)
            with server.create_database(name=name).connect() as connection, connection.transaction():
                for layer, folder in self.layers.items():
                    _load(connection, layer, folder)
            self.database.execute("VACUUM ANALYZE")

    def share_read(self, client, work):
        before = self._rows_read()
        work()
        return (self._rows_read() - before) / self.rows

    def _rows_read(self) -> int:
        """A session reports its counts for certain only as it ends."""
        sessions = "FROM pg_stat_activity WHERE usename = %s"
        self.database.execute(f"SELECT pg_terminate_backend(pid, 30000) {sessions}", [self.database.reader])
        counts = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'building'"
        return self.database.execute(counts)[0][0]


def _load(connection, layer: str, folder: Path):
    columns = "id text PRIMARY KEY, name text, class text, geometry geometry(Geometry, 4326)"
    connection.execute(f"CREATE TABLE {layer} ({columns})")
    with connection.cursor().copy(f"COPY {layer} FROM STDIN") as copy:
        for file in sorted(folder.iterdir()):
            table = pq.read_table(file, columns=["id", "names", "class", "geometry"]).flatten()
            for *values, wkb in zip(*(column.to_pylist() for column in table.columns), strict=True):
                copy.write_row([*values, wkb.hex()])
    connection.execute(f"CREATE INDEX ON {layer} USING gist (geometry)")
