"""Facts that take a scan to learn. Each holds for a minute, or for longer if it was slow to learn."""

import threading
import time
from collections.abc import Callable, MutableMapping
from typing import Any, TypeVar

from cachetools import TLRUCache

T = TypeVar("T")
Known = MutableMapping[object, tuple[Any, float]]
"""Each fact with its lifetime."""

_LIFETIME_S = 60
_LIFETIME_PER_SECOND_SPENT = 200

_known: Known = TLRUCache(4096, lambda _key, entry, now: now + entry[1])
_lock = threading.Lock()


def remembered(key: object, learn: Callable[[], T], only_in: Known | None = None) -> T:
    """`only_in` is a store that ends sooner, such as what one call has learned."""
    known = _known if only_in is None else only_in
    with _lock:
        entry = known.get(key)
    if entry is None:
        started = time.monotonic()
        entry = learn(), max(_LIFETIME_S, (time.monotonic() - started) * _LIFETIME_PER_SECOND_SPENT)
        with _lock:
            known[key] = entry
    return entry[0]
