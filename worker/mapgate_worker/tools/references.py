"""What distances are measured from: a point, a place, or features of a layer."""

from typing import Any, NamedTuple

import numpy as np
import shapely

from mapgate_protocol.errors import ToolError
from mapgate_protocol.requests import Reference
from mapgate_worker import geodesy
from mapgate_worker.model import LONLAT, Frame, Type, lonlat_geometry
from mapgate_worker.plan import spatial
from mapgate_worker.plan.expressions import Expr, Value
from mapgate_worker.table import Table
from mapgate_worker.tools import geojson, places
from mapgate_worker.tools.candidates import MAX_CANDIDATES, features_of, which_one
from mapgate_worker.tools.context import Context
from mapgate_worker.tools.keeping import held, keep
from mapgate_worker.tools.locating import located
from mapgate_worker.tools.opening import nothing_matches, open_features
from mapgate_worker.tools.pairs import not_itself, same_layer
from mapgate_worker.tools.reading import shapes_in


class Origin(NamedTuple):
    """One or more shapes. `features` holds them as kept rows, unless they were given as coordinates."""

    shapes: Any
    type: Type
    features: Table | None = None

    @property
    def frame(self) -> Frame:
        return self.type.frame or LONLAT

    def lonlat(self) -> Any:
        shapes = self.shapes if self.features is None else geodesy.to_lonlat(self.shapes, self.frame)
        return shapes[0] if len(shapes) == 1 else shapely.geometrycollections(shapes)

    def constant_for(self, table: Table) -> Value:
        """A single shape, as the table's engine can read it."""
        if self.features is None or self.features.source is table.source:
            return spatial.constant(self.shapes[0], self.type)
        return spatial.constant(self.lonlat(), lonlat_geometry())

    def others_in(self, table: Table, place: int = 0) -> list[Expr]:
        """The condition that leaves one of the features out of its own layer."""
        if self.features is None or not same_layer(table, self.features):
            return []
        kept = held(self.features)
        return not_itself(table, self.features, dict(zip(kept.fields, kept.rows[place], strict=True)))


def origin_of(context: Context, request: Reference) -> Origin:
    by_point = request.lon is not None or request.lat is not None
    by_features = request.place is not None or request.reference_layer is not None
    if by_point and by_features:
        raise ToolError("invalid_request", "Give one reference: lon and lat, or place, or reference_layer.")
    if request.reference_filters and request.reference_layer is None:
        raise ToolError("invalid_request", "reference_filters need a reference_layer to filter. Name one.")
    if by_point:
        return Origin(np.array([geojson.point(request.lon, request.lat)]), lonlat_geometry("point"))
    if not by_features:
        raise ToolError(
            "needs_clarification",
            "Near what? Ask the user, and give lon and lat, or place (a name in the data), or reference_layer with "
            "reference_filters.",
            ask_for="place",
        )
    table = _by_filters(context, request) if request.place is None else _by_name(context, request, request.place)
    kept = held(table)
    return Origin(shapes_in(kept.rows, kept.fields.index(table.shape)), table.shape.type, table)


def _by_filters(context: Context, request: Reference) -> Table:
    assert request.reference_layer is not None
    table = open_features(context, request.reference_layer, request.reference_filters, "reference_layer")
    if request.use_all_matches:
        everything = _all_of(context, table)
        if everything.size:
            return everything
    elif features := features_of(context, table, MAX_CANDIDATES + 1):
        if len(features) == 1:
            return features[0].table
        raise which_one(context, f"The reference matches several features of {table.name}.", features, one_layer=True)
    raise nothing_matches(context, table, "reference_filters")


def _by_name(context: Context, request: Reference, name: str) -> Table:
    layer = request.reference_layer
    hits = places.search(context, name, layer, "reference_layer", request.reference_filters)
    if hits and hits[0].score >= places.CERTAIN:
        least = places.EXACT if hits[0].score == places.EXACT else places.CERTAIN
        hits = [hit for hit in hits if hit.score >= least]
    features = [feature for feature, _ in places.best_features(context, hits, MAX_CANDIDATES + 1)]
    if not features:
        raise places.no_such_place(name, layer)
    if hits[0].score < places.CERTAIN:
        raise which_one(context, f"Nothing is named {name!r}, but some names resemble it.", features, one_layer=False)
    one_layer = len({hit.table for hit in hits}) == 1
    if len(features) > 1 and not (request.use_all_matches and one_layer):
        problem = f"Several features are named {name!r}." + (
            "" if one_layer else " reference_layer narrows the search."
        )
        raise which_one(context, problem, features, one_layer)
    table = features[0].table
    if len(features) > 1:
        table = _all_of(context, located(context, places.features_named(hits)[0]))
    return table.noting(f"The place {name!r} was taken as {features[0].name!r} in {table.name}.")


def _all_of(context: Context, table: Table) -> Table:
    return keep(context, table.where(spatial.has_geometry(table.shape)))
