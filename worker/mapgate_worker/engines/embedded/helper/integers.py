"""Puts checks round a query's arithmetic, since Sedona's integers wrap round and no setting stops that.

The types are not known yet. So Sedona still does the arithmetic, and a check hands on what is no integer as it is.
"""

from typing import Any

from sqlglot import exp

from mapgate_protocol.errors import ToolError

_OPERATIONS = {exp.Add: "add_checked", exp.Sub: "subtract_checked", exp.Mul: "multiply_checked"}
_TYPED_BY_OPERANDS = (*_OPERATIONS, exp.Div, exp.Neg, exp.Paren)
_CHECK = "mapgate_operand"
_MAX_NESTED_CHECKS = 3
_MAX_REPEATED_NODES = 20_000


def check_arithmetic(tree: Any) -> None:
    for node in reversed(list(tree.walk())):
        if type(node) in _OPERATIONS and _may_be_integer(node):
            _check_operation(node)
        elif isinstance(node, exp.Neg) and not node.is_number and _may_be_integer(node):
            _wrap(node.this, _CHECK, exp.Literal.string("from"), exp.Literal.number(0))
        elif isinstance(node, exp.Anonymous) and node.name.lower() == "sum" and len(node.expressions) == 1:
            _check_sum(node)


def _may_be_integer(node: Any) -> bool:
    """False only where the text shows it."""
    return not any(
        isinstance(part, exp.Interval | exp.Null)
        or (isinstance(part, exp.Literal) and not part.name.isdigit())
        or (isinstance(part, exp.Cast) and not part.to.is_type(*exp.DataType.INTEGER_TYPES))
        for part in node.walk(prune=lambda part: not isinstance(part, _TYPED_BY_OPERANDS))
    )


def _check_operation(node: Any) -> None:
    """`a + b` becomes `check(a, 'add', b) + b`. The smaller operand is the one that is repeated."""
    name, left, right = _OPERATIONS[type(node)], node.this, node.expression
    first = left
    while type(first) in _OPERATIONS:
        first = first.this
    if _is_check(first) and sum(map(_is_check, first.walk())) >= _MAX_NESTED_CHECKS:
        # The parser stops at 50 brackets. Short sums do nest, so that `a + b + 1` still holds the `a + b` of GROUP BY.
        first.set("expressions", [*first.expressions, exp.Literal.string(name), _repeated(right)])
    elif _size(left) >= _size(right):
        _wrap(left, _CHECK, exp.Literal.string(name), _repeated(right))
    else:
        _wrap(right, _CHECK, exp.Literal.string("from" if isinstance(node, exp.Sub) else name), _repeated(left))


def _check_sum(call: Any) -> None:
    """Beside a second sum, with the same FILTER and OVER, in a type that can't wrap round."""
    whole = call
    while isinstance(whole.parent, exp.Filter | exp.Window) and whole.arg_key == "this":
        whole = whole.parent
    second = _repeated(whole)
    value = second.find(exp.Anonymous, bfs=False).expressions[0]
    value = value.this if isinstance(value, exp.Order) else value
    if distinct := isinstance(value, exp.Distinct):
        value = value.expressions[0]
    if _may_be_integer(value):
        # Sedona refuses two sums that differ only in a cast, hence a factor that no user would write.
        # Floats are quicker than decimals, but DISTINCT would merge long integers.
        wide = exp.paren(value) if distinct else exp.cast(value, "double")
        value.replace(wide * (exp.cast("1 - 2", "decimal(1, 0)") if distinct else exp.paren("1 - 2")))
        _wrap(whole, "mapgate_total", second)


def _is_check(node: Any) -> bool:
    return isinstance(node, exp.Anonymous) and node.name == _CHECK


def _size(node: Any) -> int:
    """The same for `t.a` and `(a)`, so that an expression still matches its twin in GROUP BY."""
    return sum(not isinstance(part, exp.Identifier | exp.Paren) for part in node.walk())


def _repeated(node: Any) -> Any:
    if _size(node) > _MAX_REPEATED_NODES:
        raise ToolError("too_large", "The query nests arithmetic too deeply. Split it into steps with WITH.")
    return node.copy()


def _wrap(node: Any, name: str, *more: Any) -> None:
    call = node.replace(exp.Anonymous(this=name))
    call.set("expressions", [node.this if isinstance(node, exp.Paren) else node, *more])
