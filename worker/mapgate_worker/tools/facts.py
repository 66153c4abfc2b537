"""Facts about a whole layer that take a scan to learn. A small one's hold until its data may have changed, and a
large one's for a minute, or until it is redefined or its file changes. One that was slow to learn holds for longer.
"""

from collections.abc import Callable
from typing import TypeVar

from mapgate_worker.plan.relations import Scan, leaves
from mapgate_worker.remembering import remembered
from mapgate_worker.table import Table
from mapgate_worker.tools.context import Context

T = TypeVar("T")

SMALL_ROWS = 20_000


def is_small(table: Table) -> bool:
    return table.size is not None and table.size <= SMALL_ROWS


def is_read_afresh(layer: Table) -> bool:
    """Whether its facts are never out of date."""
    return is_small(layer) or layer.is_result


def fact(context: Context, layer: Table, subject: str, learn: Callable[[], T]) -> T:
    key = layer.source.name, layer.name, layer.shape.name, layer.shape.type, subject
    if layer.is_result:
        return remembered(key, learn, context.call.learned)
    (stored,) = (leaf.layer for leaf in leaves(layer.relation) if isinstance(leaf, Scan))
    version: object = stored.revision
    if version is None and is_small(layer):
        version = layer.source.engine.data_version(context.call)
    only_in = context.call.learned if is_small(layer) and version is None else None
    return remembered((*key, stored.definition, version), learn, only_in)
