"""Which tests Oracle and SQL Server run, and which are known to fail. Run it to write docs/engines.md's table."""

import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from tests.support.oracle import SITES
from tests.support.processes import ROOT

PAGE = ROOT / "docs" / "engines.md"
COLUMNS = {"postgis": "PostGIS", "embedded": "Files", "oracle": "Oracle", "sqlserver": "SQL Server", "trino": "Trino"}
LIVE = ("postgis", "embedded", "trino")

VENDOR_FILES = (
    *("test_tools.py", "test_filters.py", "test_joins.py", "test_results.py"),
    *("test_accuracy_cases.py", "test_accuracy_systems.py", "test_catalog_tools.py", "test_export.py"),
    *("test_chains.py", "test_coordinates.py", "test_empty_answers.py", "test_ordering.py", "test_repeats.py"),
)
"""The other files hold PostgreSQL's SQL, or test what no engine affects."""

SLOW = (
    *("test_accuracy_systems.py::*", "test_chains.py::*", "test_repeats.py::*", "test_empty_answers.py::*"),
    "*::test_nearest_join_into_a_large_clustered_layer",
    "*::test_a_place_in_a_large_layer",
    "*::test_places_forgive_case_accents_and_typos",
    "*::test_a_reply_stays_within_its_bytes",
    "*::test_nothing_is_cut_before_dissolving",
    "*::test_many_points_on_borders_count_as_with_whole_polygons",
    "*::test_mistakes_say_what_to_do",
    "*::test_bad_filters_never_run",
)
"""Left out on Oracle and SQL Server unless --vendors is given."""


class Limit(NamedTuple):
    """`engines` says what each that lacks the feature does instead. `tests` are globs on a test's name and id."""

    feature: str
    engines: dict[str, str]
    tests: tuple[str, ...]


def _at_sites(tests: tuple[str, ...], geography: bool) -> list[str]:
    sites = [site.name for site in SITES if (site.geography if geography else site.crs != 4326)]
    return [f"test_{test}[[]{site}-*" for test in tests for site in sites]


_MEASURING = ("within_distance_and_nearest", "joins_by_distance", "areas_and_lengths", "filters_and_overlays")

LIMITS = [
    Limit(
        "Measures and `bin_features` on a layer that is not in lon/lat",
        {"trino": "`unsupported`"},
        (
            *_at_sites((*_MEASURING, "bbox_and_cells"), geography=False),
            *(f"test_distance_is_on_the_ground*-{crs}-*" for crs in (3857, 3031, 5070)),
            "test_area_is_on_the_ground*",
            "test_contact_between_two_coordinate_systems_*",
            "test_points_are_ordered_filtered_and_summed_up_by_lon_and_lat*",
        ),
    ),
    Limit(
        "Lines and polygons with great-circle edges",
        {"trino": "`unsupported`"},
        (
            *_at_sites(_MEASURING, geography=True),
            "test_geography_goes_the_short_way_round*",
            "*_between_far_islands_is_found*geography*",
        ),
    ),
    Limit("A `%` in a table's name", {"trino": "Garbled by the tests' metastore"}, ("test_every_listed_name_works*",)),
    Limit(
        "`generate_series` in `run_sql`",
        dict.fromkeys(("oracle", "sqlserver", "trino"), "Its own dialect"),
        ("test_a_random_result_past_the_bound_*",),
    ),
    Limit(
        "`random()` and other PostgreSQL spellings that Trino shares, in `run_sql`",
        {"oracle": "Its own dialect", "sqlserver": "Its own dialect"},
        (
            "test_pages_neither_skip_nor_repeat*arguments3*",
            "test_a_random_choice_is_made_once*",
            "test_a_random_result_past_the_bound_*",
            "test_types_survive*",
        ),
    ),
    Limit(
        "Extents in `list_layers`",
        dict.fromkeys(("oracle", "sqlserver", "trino"), "Only in `describe_layer`"),
        ("test_pages_of_a_listing_make_up_the_whole*",),
    ),
    Limit(
        "Geometry type and SRID in `list_layers`",
        {"sqlserver": "Only in `describe_layer`"},
        ("test_a_listing_row_has_the_type_srid_and_rough_size*",),
    ),
    Limit(
        "Edges that are exactly straight in lon/lat",
        {"oracle": "Great circles"},
        (
            "test_points_on_the_border_of_a_large_polygon*",
            "test_many_points_on_borders_*",
            "test_contact_between_two_*",
        ),
    ),
    Limit(
        "Dates with no time of day",
        {"oracle": "Shown at midnight"},
        ("test_days_and_buckets_follow_the_time_zone*", "test_a_small_layer_is_described_exactly*"),
    ),
    Limit(
        "Arrays and empty binary values",
        {"oracle": "Arrays as JSON; empty is NULL", "sqlserver": "No arrays"},
        ("test_values_keep_every_digit*",),
    ),
    Limit("NaN", {"sqlserver": "Can't be stored"}, ("test_nan_is_*",)),
    Limit("A double quote in a name", {"oracle": "Can't be stored"}, ("test_every_listed_name_works*",)),
]


def matches(name: str, globs) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def expected_failure(engine: str, test: str) -> str | None:
    found = (limit for limit in LIMITS if engine in limit.engines and matches(test, limit.tests))
    return next((f"{limit.feature}: {limit.engines[engine]}" for limit in found), None)


def page() -> str:
    rows = [
        ["", *COLUMNS.values()],
        ["---"] * (len(COLUMNS) + 1),
        ["Has run against a live server", *("Yes" if engine in LIVE else "**Not yet**" for engine in COLUMNS)],
        *([limit.feature, *(limit.engines.get(engine, "Yes") for engine in COLUMNS)] for limit in LIMITS),
    ]
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return re.sub(r"(?<=<!-- support -->\n).*(?=<!-- end -->)", lambda _: table, PAGE.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(page())
