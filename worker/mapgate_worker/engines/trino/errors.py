"""What goes wrong on Trino, as coded errors that don't show where the data or the cluster's nodes are."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import requests
from trino import exceptions

from mapgate_protocol.errors import Code, ToolError
from mapgate_worker.call import Call
from mapgate_worker.engines.trino.lambdas import UNSUPPORTED_MARK

_NARROW = "Narrow the question with filters or a smaller area."
_LATER = "Try again shortly."
_SHORTEN = "Rows and shapes that the worker holds travel in the query's text. Use fewer, or ask the operator to raise"
_CHECK = "Ask the operator to run `mapgate check`."
_BY_NAME: dict[str, tuple[Code, str]] = {
    "PERMISSION_DENIED|QUERY_REJECTED": ("refused", "Ask the operator for access."),
    "(CATALOG|SCHEMA|TABLE|COLUMN)_NOT_FOUND": ("not_found", "list_layers and describe_layer show what there is."),
    "QUERY_TEXT_TOO_LARGE": ("too_large", f"{_SHORTEN} Trino's query.max-length."),
    "EXCEEDED_TIME_LIMIT|ABANDONED_QUERY": ("timeout", _NARROW),
    ".*EXCEEDED_.*|CLUSTER_OUT_OF_MEMORY|QUERY_HAS_TOO_MANY_STAGES|COMPILER_ERROR": ("too_large", _NARROW),
    "QUERY_QUEUE_FULL": ("busy", _LATER),
    "SERVER_(STARTING_UP|SHUTTING_DOWN)|NO_NODES_AVAILABLE|REMOTE_.*": ("unavailable", _LATER),
    "TOO_MANY_REQUESTS_FAILED|PAGE_TRANSPORT_.*|ADMINISTRATIVELY_.*": ("unavailable", _LATER),
    "NOT_SUPPORTED": ("unsupported", "Ask in another way."),
}
_BY_STATUS: dict[str, tuple[Code, str]] = {
    "40[13]": ("unavailable", f"The coordinator refused the login. {_CHECK}"),
    "413": ("too_large", f"A proxy before Trino refused so long a query. {_SHORTEN} its limit."),
    "429": ("busy", f"A proxy before Trino limits the rate of requests. {_LATER}"),
}
_UNREACHABLE: tuple[Code, str] = (
    "unavailable",
    f"The coordinator can't be reached, or does not answer as Trino. {_CHECK}",
)
_QUOTABLE = ("USER_ERROR", "INSUFFICIENT_RESOURCES")
"""The other kinds come from storage and from the cluster itself, and name files, buckets and nodes."""
_LOCATION = re.compile(r"\b[a-z][\w+.-]*:/[^\s'\",]+|\b\d{1,3}(\.\d{1,3}){3}(:\d+)?", re.IGNORECASE)
_NOT_WKB = re.compile("invalid shape type|Invalid WKB.*")


@contextmanager
def coded(call: Call) -> Iterator[None]:
    try:
        yield
    except exceptions.TrinoQueryError as error:
        raise call.timeout_error() if call.cancelled else _query_error(error) from None
    except requests.exceptions.SSLError:
        advice = "Name its authority's file as sslrootcert, or set sslmode=disable if it has no TLS."
        raise ToolError("unavailable", f"Trino's certificate could not be verified. {advice}") from None
    except (OSError, ValueError, KeyError, exceptions.HttpError, exceptions.TrinoConnectionError) as error:
        call.seconds_left()
        known = (found for status, found in _BY_STATUS.items() if re.match(f"error {status}", str(error)))
        raise ToolError(*next(known, _UNREACHABLE)) from None


def _query_error(error: exceptions.TrinoQueryError) -> ToolError:
    name, message = error.error_name or "", error.message
    if message.startswith(UNSUPPORTED_MARK):
        return ToolError("unsupported", f"{message.removeprefix(UNSUPPORTED_MARK)}.")
    if _NOT_WKB.fullmatch(message):
        return ToolError("database_error", "A geometry column holds bytes that are not plain WKB. Store it as that.")
    if message.startswith("Only 2D points"):
        return ToolError("unsupported", "Trino can't hold points with Z or M here. Store the shapes in two dimensions.")
    if error.error_type in _QUOTABLE and "VIEW" not in name:  # a broken view's error names what lies behind it
        # A position is one in the compiled statement, which the caller has not seen.
        said = _LOCATION.sub("[hidden]", re.sub(r"^line \d+:\d+: ", "", message)[:500])
        problem, advice = f"Trino says: {said.rstrip('.')}.", "Correct the query or its values, and try again."
    else:
        problem, advice = f"Trino failed with {name}.", f"Ask the operator to look up its query {error.query_id}."
    known = (found for pattern, found in _BY_NAME.items() if re.fullmatch(pattern, name))
    code, advice = next(known, ("database_error", advice))
    return ToolError(code, f"{problem} {advice}")
