"""Features that a name or a filter could mean, described so that a person can choose one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mapgate_protocol.errors import Candidate, ToolError
from mapgate_worker import geodesy
from mapgate_worker.model import Kind, Row
from mapgate_worker.plan import spatial
from mapgate_worker.plan.expressions import Field
from mapgate_worker.plan.relations import Rows
from mapgate_worker.results import Result
from mapgate_worker.table import Table
from mapgate_worker.tools.context import Context
from mapgate_worker.tools.keeping import held, keep
from mapgate_worker.tools.presenting import rounded
from mapgate_worker.tools.reading import shapes_in
from mapgate_worker.tools.reply import store
from mapgate_worker.tools.values import presenter

MAX_CANDIDATES = 10
_MAX_DETAILS = 6
_MAX_DETAIL_CHARS = 80


@dataclass(frozen=True, slots=True)
class Feature:
    """A table of one kept row, and the name that it goes by."""

    table: Table
    name: str

    @property
    def row(self) -> Row:
        return held(self.table).rows[0]

    def value_of(self, field: Field) -> Any:
        return self.row[held(self.table).fields.index(field)]

    def attributes(self) -> dict[str, Any]:
        values = dict(zip(held(self.table).fields, self.row, strict=True))
        shown = (f for f in self.table.columns if f.type.kind not in (Kind.GEOMETRY, Kind.BYTES, Kind.JSON))
        return {f.name: presenter(f.type)(_short(values[f])) for f in shown if f not in self.table.redacted}


def features_of(context: Context, table: Table, limit: int, name_column: str | None = None) -> list[Feature]:
    """The first features that have a geometry, each as a table of its own."""
    table = table.where(spatial.has_geometry(table.shape))
    kept = keep(context, table.but(spellings=()), limit)
    rows = held(kept)
    texts = [f for f in table.columns if f.type.kind is Kind.TEXT and f not in table.redacted]
    naming = [
        rows.fields.index(f) for f in sorted(texts, key=lambda f: f.name.lower() != (name_column or "name").lower())
    ]
    return [
        Feature(
            kept.but(relation=Rows(rows.fields, [row]), size=1),
            _short(next((row[place] for place in naming if row[place]), table.name)),
        )
        for row in rows.rows
    ]


def describe(context: Context, features: Sequence[Feature]) -> list[dict[str, Any]]:
    """For each feature: a result of its own, where it is, its area, and the attributes that set it apart."""
    attributes = [feature.attributes() for feature in features]
    described = []
    for feature, own in zip(features, attributes, strict=True):
        table, shapes = feature.table, shapes_in([(feature.value_of(feature.table.shape),)])
        peers = [other for f, other in zip(features, attributes, strict=True) if f.table.name == table.name]
        telling = [
            (column, value)
            for column, value in own.items()
            if value not in (None, feature.name) and (len(peers) == 1 or any(peer[column] != value for peer in peers))
        ]
        lon, lat = rounded([axis[0] for axis in geodesy.points_on(shapes, table.frame)])
        area = float(geodesy.area(shapes, table.frame)[0]) / 1e6
        described.append(
            {
                "layer": (table.base or table).name,
                "name": feature.name,
                "result_id": store(context, Result(table, table, total=1)),
                "lon": lon,
                "lat": lat,
                "area_km2": presenter(spatial.SQUARE_KM)(area) or None,
                "details": dict(telling[:_MAX_DETAILS]),
            }
        )
    return described


def which_one(context: Context, problem: str, features: Sequence[Feature], one_layer: bool) -> ToolError:
    """The question for a reference that could be several features."""
    candidates = []
    for about in describe(context, features[:MAX_CANDIDATES]):
        result_id, details = about.pop("result_id"), about.pop("details")
        about = details | {key: value for key, value in about.items() if value is not None}
        telling = ", ".join(f"{column} {value}" for column, value in list(details.items())[:3])
        label = (
            f"{about['name']} ({telling + '; ' if telling else ''}{about['layer']}, at {about['lon']}, {about['lat']})"
        )
        candidates.append(Candidate(label, _choosing(result_id), result_id, about))
    advice = "Ask the user which is meant, and pass its result_id as reference_layer"
    if one_layer:
        advice += ", or set use_all_matches=true to measure to the closest of them"
    more = f" The first {MAX_CANDIDATES} are listed." if len(features) > MAX_CANDIDATES else ""
    return ToolError("needs_clarification", f"{problem}{more} {advice}.", candidates)


def _choosing(result_id: str) -> dict[str, Any]:
    return {"reference_layer": result_id, "reference_filters": None, "place": None}


def _short(value: Any) -> Any:
    return value[:_MAX_DETAIL_CHARS] if isinstance(value, str) else value
