"""What PROJ knows about a frame's coordinate system."""

import math
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np
import pyproj

from mapgate_protocol.errors import ToolError
from mapgate_worker.geodesy.earth import DEGREE_M, GEOD, Array
from mapgate_worker.model import LONLAT, Box, Frame

pyproj.network.set_network_enabled(False)  # type: ignore[attr-defined]

LONLAT_360 = Frame("+proj=longlat +datum=WGS84 +lon_wrap=180 +type=crs")
"""WGS84 with longitudes from 0 to 360."""

_CENTRAL_MERIDIAN_CODES = ("8802", "8812", "8822", "8833")
_PYTHON_THREADS = ThreadPoolExecutor(thread_name_prefix="proj")

_T = TypeVar("_T")


def _with_proj(use: Callable[..., _T], *args: Any) -> _T:
    """Moves the call off a thread that a native library owns.

    There Python drops its thread-local state after each callback, and pyproj would go on to use a freed PROJ context.
    """
    if isinstance(threading.current_thread(), threading._DummyThread):
        return _PYTHON_THREADS.submit(use, *args).result()
    return use(*args)


class System:
    """A horizontal CRS, with x the easting or longitude. pyproj gives each thread its own copy of a transformer."""

    def __init__(self, definition: str) -> None:
        crs = self._crs = pyproj.CRS(definition).to_2d()
        if not (crs.is_geographic or crs.is_projected):
            raise pyproj.exceptions.CRSError(f"{crs.name} is a {crs.type_name}")
        self.geographic = crs.is_geographic
        self.wraps_at_zero = definition == LONLAT_360.crs
        self.is_wgs84 = self.wraps_at_zero or crs.equals(LONLAT.crs, ignore_axis_order=True)
        self.name = "WGS 84" if self.is_wgs84 else crs.name
        self.unit_name, factor = crs.axis_info[0].unit_name, crs.axis_info[0].unit_conversion_factor
        self.unit_m = math.degrees(factor) * DEGREE_M if self.geographic else factor
        """The nominal size of one unit."""
        self.turn = round(math.tau / factor, 6) if self.geographic else math.tau * GEOD.a / factor
        """The nominal length of the equator, in units."""
        self.central_meridian = 180.0 if self.wraps_at_zero else _central_meridian(crs)
        """Degrees east of Greenwich. If the system has a seam, it is opposite."""
        self.seams = sorted({180.0, (self.central_meridian + 180) % 360})
        """The meridians at which its shapes may have been cut, here or while they were in lon/lat."""
        self.area_of_use = crs.area_of_use
        modern = crs.ellipsoid is not None and abs(crs.ellipsoid.semi_major_metre - GEOD.a) < 1
        self.doubt_m = 0.0 if self.is_wgs84 else 5.0 if modern else 500.0
        """How far another installation of PROJ, with other datum grids, may place the same coordinates."""
        if not self.is_wgs84:
            self._inverse = pyproj.Transformer.from_crs(crs, LONLAT.crs, always_xy=True)

    @cached_property
    def _forward(self) -> pyproj.Transformer:
        return _with_proj(lambda: pyproj.Transformer.from_crs(LONLAT.crs, self._crs, always_xy=True))

    @cached_property
    def even_turn(self) -> tuple[float, float] | None:
        """The x of the central meridian, and how far x goes in a whole turn. None if that varies with latitude."""
        if self.geographic:
            return self.turn / 2 if self.wraps_at_zero else 0.0, self.turn
        places = np.array([(self.central_meridian + east, lat) for east in (0, 90) for lat in (0.0, 60.0)])
        middle, middle_north, quarter, quarter_north = self.from_lonlat(places)[:, 0].tolist()
        upright = math.isclose(quarter - middle, quarter_north - middle_north, rel_tol=1e-6)
        return (middle, 4 * (quarter - middle)) if upright and quarter > middle else None

    def to_lonlat(self, xy: Array) -> Array:
        """NaN where there is no such place. Longitudes may lie beyond 180."""
        return xy if self.is_wgs84 else _with_proj(_transformed, self._inverse, xy)

    def from_lonlat(self, lonlat: Array) -> Array:
        return lonlat if self.is_wgs84 else _with_proj(_transformed, self._forward, lonlat)


def _central_meridian(crs: pyproj.CRS) -> float:
    crs = crs.source_crs if crs.is_bound and crs.source_crs else crs
    prime, operation = crs.prime_meridian, crs.coordinate_operation
    radians = prime.longitude * float(prime.unit_conversion_factor) if prime else 0.0
    for parameter in operation.params if operation else ():
        if parameter.code in _CENTRAL_MERIDIAN_CODES:
            radians += float(parameter.value) * parameter.unit_conversion_factor
    return round(math.degrees(radians), 10)


def _transformed(transformer: pyproj.Transformer, xy: Array) -> Array:
    result = np.empty((len(xy), 2))
    # pyproj would take an array of one element for a scalar.
    result[:, 0], result[:, 1] = transformer.transform(*(xy[0].tolist() if len(xy) == 1 else xy.T))
    result[np.isinf(result)] = np.nan
    return result


@lru_cache(maxsize=256)
def _system(definition: str) -> System:
    try:
        return _with_proj(System, definition)
    except pyproj.exceptions.ProjError as error:
        raise ToolError(
            "unsupported",
            f"The coordinate system {definition[:80]!r} cannot be placed on the Earth, so nothing can be measured "
            "in it. Ask the operator to declare the layer's real CRS.",
        ) from error


def system_of(frame: Frame) -> System:
    return _system(frame.crs)


def is_lonlat(frame: Frame) -> bool:
    """Whether coordinates are WGS84 longitudes and latitudes, whatever the edges are."""
    return system_of(frame).is_wgs84


def describe(frame: Frame) -> tuple[str, str]:
    """The name of the CRS, and of its unit."""
    system = system_of(frame)
    return system.name, system.unit_name


def fitted(frame: Frame, extent: Box | None) -> Frame:
    """The frame of data with this extent: LONLAT_360 where its longitudes run from 0 to 360."""
    stored_eastward = extent is not None and extent[0] > -1 and 181 < extent[2] < 363
    return LONLAT_360 if stored_eastward and not frame.great_circles and is_lonlat(frame) else frame
