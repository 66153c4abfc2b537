"""Reshapes a plan so that Trino prunes files before a join, and tests rows quickly against a large shape."""

from dataclasses import replace

from mapgate_worker.engines.trino.cells import cells_over
from mapgate_worker.model import BOOLEAN
from mapgate_worker.plan.expressions import Apply, Expr, Field, Op, Value, apply
from mapgate_worker.plan.narrowing import boxes_round, kept_beside
from mapgate_worker.plan.relations import Fence, Join, Query, Relation, Rows, Scan, Where, extend, only, where
from mapgate_worker.plan.spatial import RELATIONS

MAX_BOXES = 4
"""Each takes a scan of its own."""
_INTRICATE_BYTES = 2000
_MAX_GRIDDED_BYTES = 100_000


def pruned(node: Relation) -> Relation:
    match node:
        case Scan() | Rows() | Query():
            return node
        case Join():
            left = node.left if node.kind in ("attach", "anti") else _beside(node.left, node.right, node)
            return replace(node, left=pruned(left), right=pruned(_beside(node.right, node.left, node)))
        case Where():
            return _with_quick_tests(replace(node, input=pruned(node.input)))
        case _:
            return replace(node, input=pruned(node.input))


def _beside(side: Relation, other: Relation, join: Join) -> Relation:
    """Trino's spatial join would read all of this side."""
    found = kept_beside(side, other, join.conditions)
    if found is None or isinstance(side, Rows) or not (boxes := boxes_round(found[1], MAX_BOXES)):
        return side
    return where(side, apply(Op.IN_BOXES, found[0], option=boxes))


def _with_quick_tests(node: Where) -> Relation:
    """A plain condition decodes the whole shape for each row. A grid spares most rows, or a join indexes its edges."""
    quick = [_on_cells(test) for test in node.conditions]
    for test in node.conditions:
        match test:
            case Apply(args=(tested, Value(value=bytes(wkb)) as constant)) if test.op in RELATIONS.values():
                others = (each for each, other in zip(quick, node.conditions, strict=True) if other is not test)
                rows, verdict = where(node.input, *others), _verdict(test)
                if verdict and isinstance(tested, Apply):
                    return only(_apart(rows, test, verdict), *node.fields)
                if not verdict and len(wkb) > _INTRICATE_BYTES:
                    shape = Field("shape", constant.type)
                    pairs = Join("inner", rows, Rows((shape,), [(wkb,)]), (apply(test.op, tested, shape),))
                    return only(pairs, *node.fields)
    return where(node.input, *quick)


def _apart(rows: Relation, test: Apply, verdict: Expr) -> Relation:
    """Works out the tested shape in a step with no constant, which Trino then compiles once for all boundaries.

    It merges no step whose value is used twice.
    """
    tested, constant = test.args
    settled, shape = Field("settled", BOOLEAN), Field("shape", tested.type)
    if_needed = apply(Op.IF, apply(Op.IS_NULL, settled), tested, Value(None, tested.type), to=tested.type)
    rows = Fence(extend(Fence(extend(rows, {settled: verdict})), {shape: if_needed}))
    return where(rows, apply(Op.IF, apply(Op.IS_NULL, shape), settled, apply(test.op, shape, constant)))


def _on_cells(test: Expr) -> Expr:
    if isinstance(test, Apply) and test.op in (Op.NOT, Op.AND, Op.OR):
        return replace(test, args=tuple(map(_on_cells, test.args)))
    verdict = _verdict(test)
    return apply(Op.COALESCE, verdict, test) if verdict else test


def _verdict(test: Expr) -> Expr | None:
    """What a grid makes of the test, if one helps. It is NULL for a row that the grid does not settle."""
    match test:
        case Apply(op=Op.INTERSECTS | Op.COVERED_BY, args=(tested, Value(value=bytes(wkb)) as constant)):
            # A centre is costly to work out. It lies in its shape's box, unless that is too wide to be settled.
            whole = tested.args[0] if isinstance(tested, Apply) and tested.op is Op.CENTROID else tested
            costly = whole is not tested or len(wkb) > _INTRICATE_BYTES
            fits = constant.type.family == "polygon" and len(wkb) < _MAX_GRIDDED_BYTES
            if costly and fits and (cells := cells_over(wkb)):
                return apply(Op.INTERSECTS, whole, constant, option=cells)
    return None
