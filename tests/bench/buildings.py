"""Times the building count, in three calls, beside SQL on the same engine. Prints Markdown; exits 1 if one is wrong."""

import argparse
import math
import statistics
import sys
from contextlib import ExitStack, closing
from functools import partial

import shapely

from tests.bench.ways import timed
from tests.support import footprints, trino
from tests.support.building_count import Footprints, OnFiles, OnPostgis, OnTrino, three_calls
from tests.support.postgres import SERVER_CACHE, OwnPostgres

ROWS = 20_000_000
_HEADINGS = [
    *("Engine", "Rows", "Count", "km²", "Read", "Three calls", "A tenth of the rows"),
    *("Plain join", "Hand-pruned, one query", "Hand-pruned, three queries", "A new boundary each time"),
]


class Sql:
    """What a person would write, without and with the city's box."""

    def __init__(self, engine: str):
        west, south, east, north = footprints.boundary().bounds
        self.box = (
            f"b.bbox.xmin <= {east} AND b.bbox.xmax >= {west} AND b.bbox.ymin <= {north} AND b.bbox.ymax >= {south}"
        )
        name, building, city, self.area = 'd.names."primary"', "b.geometry", "d.geometry", "b.geometry::geography"
        if engine == "trino":
            building, city = (f"ST_GeomFromBinary({column})" for column in (building, city))
            self.area = f"to_spherical_geography({building})"
        elif engine == "postgis":
            name, self.box = "d.name", f"b.geometry && ST_MakeEnvelope({west}, {south}, {east}, {north}, 4326)"
        self.places = f"SELECT d.id, d.class, d.geometry FROM division_area d WHERE {name} = '{footprints.CITY}'"
        self.join = (
            f"FROM building b JOIN division_area d ON ST_Intersects({city}, ST_Centroid({building})) "
            f"WHERE {name} = '{footprints.CITY}' AND d.class = 'land'"
        )

    def totals(self, client, pruned: bool = True) -> int:
        query = f"SELECT count(*) AS n, sum(ST_Area({self.area})) AS m2 {self.join}" + f" AND {self.box}" * pruned
        return client.call("run_sql", query=query)["rows"][0][0]

    def three_queries(self, client) -> int:
        """What the three calls show: the candidates, a page of the matches with their count, and the totals."""
        client.call("run_sql", query=self.places)
        client.call("run_sql", query=f"SELECT b.* {self.join} AND {self.box}")
        return self.totals(client)


def medians(ways: list, rounds: int) -> list[float]:
    """Interleaved, after as many rounds that warm up the caches and the JVM."""
    turns = [[timed(way)[0] for way in ways] for _ in range(2 * rounds)]
    return [statistics.median(seconds) for seconds in zip(*turns[rounds:], strict=True)]


def line(engine: str, whole: Footprints, tenth: Footprints, group_rows: int, flags) -> tuple[list[str], bool]:
    sql, answers = Sql(engine), {}

    def with_a_new_boundary():
        """For which the engine has compiled nothing, and the worker has no grid."""
        turned = shapely.affinity.rotate(footprints.boundary(), 7 * len(answers))
        answers[turned] = three_calls(client, turned)

    with whole.serve() as client, tenth.serve() as other:
        share = whole.share_read(client, lambda: answers.update({None: three_calls(client)}))
        ways = [partial(three_calls, client), partial(three_calls, other)]
        ways += [partial(sql.totals, client), partial(sql.three_queries, client)]
        ours, small, one, three = medians(ways, flags.rounds)
        # Apart, since a JVM goes on compiling for each boundary while the next way is timed.
        new = medians([with_a_new_boundary], flags.rounds)[0]
        counts = {sql.totals(client)}
        plain = ""
        if not flags.no_plain_join:
            seconds, count = timed(sql.totals, client, pruned=False)
            counts.add(count)
            plain = _beside(seconds, f"{seconds / ours:.1f} times as long", seconds >= 5 * ours)
    count, km2 = answers[None]
    right = all(_is_right(found, footprints.truth(group_rows, within)) for within, found in answers.items())
    miscounts = " and ".join(f"{other:,}" for other in sorted(counts - {count}))
    return [
        *(
            engine,
            f"{whole.rows:,}",
            f"{count:,}" + f" (SQL: {miscounts})" * bool(miscounts),
            f"{km2}" + " **wrong**" * (not right),
        ),
        f"{share:.2%}" + " **missed**" * (share >= 0.02),
        f"{ours:.3g} s",
        _beside(small, f"{ours / small:.2f}", ours < 2 * small),
        plain,
        *(_beside(seconds, f"{ours / seconds:.2f}", ours <= 1.25 * seconds) for seconds in (one, three)),
        _beside(new, f"{new / one:.2f}", new <= 1.25 * one),
    ], right


def _is_right(found: tuple[int, float], true: tuple[int, float]) -> bool:
    return found[0] == true[0] and math.isclose(found[1], true[1], rel_tol=1e-5)


def _beside(seconds: float, ratio: str, met: bool) -> str:
    return f"{seconds:.3g} s ({ratio}{'' if met else ', **missed**'})"


def main() -> int:
    parser = argparse.ArgumentParser("make bench-buildings ARGS=", description=__doc__)
    parser.add_argument("--engine", action="append", choices=["embedded", "postgis", "trino"], help="Default: all.")
    parser.add_argument("--rounds", type=int, default=7, help="Default: 7.")
    parser.add_argument("--no-plain-join", action="store_true", help="Leave out the join that reads every row.")
    flags, sound = parser.parse_args(), True
    print(f"| {' | '.join(_HEADINGS)} |\n|{'---|' * len(_HEADINGS)}", flush=True)
    for engine in flags.engine or ["embedded", "postgis", "trino"]:
        with ExitStack() as stack:
            place, scale = OnFiles, 1
            if engine == "trino":
                place = partial(OnTrino, stack.enter_context(closing(trino.cluster())))
            elif engine == "postgis":
                server = OwnPostgres(SERVER_CACHE / "footprints-database", shared_buffers="1GB", max_wal_size="4GB")
                place, scale = partial(OnPostgis, stack.enter_context(closing(server))), 10
            group_rows = footprints.GROUP_ROWS // scale
            whole, tenth = (
                place(SERVER_CACHE / f"footprints-{rows}-{group_rows}", rows, group_rows)
                for rows in (ROWS // scale, ROWS // scale // 10)
            )
            cells, right = line(engine, whole, tenth, group_rows, flags)
        print(f"| {' | '.join(cells)} |", flush=True)
        sound &= right
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
