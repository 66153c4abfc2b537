"""Makes a query's integers signed and 64 bits wide, and checks their arithmetic, since Sedona's wraps round.

Few types are known yet. So Sedona still does the arithmetic, and a check passes over what is no integer.
"""

from collections.abc import Collection, Iterator
from typing import Any

from sqlglot import exp

from mapgate_protocol.errors import ToolError
from mapgate_worker.guard.profile import words

_SYMBOLS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Paren: ""}
# Beside a signed integer, an unsigned one would become a decimal, and so divide with a fraction.
_NARROW_OR_UNSIGNED = words(
    """
    approx_distinct array_indexof array_length array_ndims array_position ascii bit_length cardinality char_length
    character_length dense_rank find_in_set instr length levenshtein ntile octet_length rank regr_count row_number
    st_dimension st_npoints st_nrings st_numgeometries st_numinteriorring st_numinteriorrings st_numpoints st_srid
    st_zmflag strpos
    """
)
_MAX_REPEATED_NODES = 20_000


def check_arithmetic(tree: Any, not_integers: frozenset[str]) -> None:
    """`not_integers` names, in lower case, the tables' columns that need no check."""
    names = tree.find_all(exp.Identifier)
    not_integers -= {name.name.lower() for name in names if isinstance(name.parent, exp.Alias | exp.TableAlias)}
    # An interval can be negated, but not multiplied.
    spared = not_integers | {a.alias.lower() for a in tree.find_all(exp.Alias) if not _may_be_integer(a.this, ())}
    for node in reversed(list(tree.walk())):
        if _is_narrow_or_unsigned(node):
            whole = _with_clauses(node)
            whole.replace(exp.Cast(to=exp.DataType.build("bigint"))).set("this", whole)
        elif isinstance(node, exp.Neg) and not node.is_number and _may_be_integer(node.this, spared):
            # Sedona can't order a window or an aggregate by a negated call, which a check would be.
            node.replace(exp.Paren(this=exp.Mul(this=exp.Literal.number(-1), expression=node.this)))
    _check_formulas_and_sums(tree, not_integers)


def _check_formulas_and_sums(tree: Any, not_integers: Collection[str]) -> None:
    keys = {_outline(key) for select in tree.find_all(exp.Select) for key in _group_keys(select) if _is_operation(key)}
    operations = [node for node in tree.walk() if _is_operation(node) and _may_be_integer(node, not_integers)]
    # What is grouped by must stay whole, and be checked alike wherever it stands.
    joined = {id(node) for node in operations}
    inner = {id(node) for node in operations if id(node.parent) in joined and not (keys and _outline(node) in keys)}
    for node in reversed(list(tree.walk())):
        if id(node) in joined and id(node) not in inner:
            _check_formula(node, inner)
        elif isinstance(node, exp.Anonymous) and node.name.lower() == "sum" and len(node.expressions) == 1:
            _check_sum(node, not_integers)


def _is_narrow_or_unsigned(node: Any) -> bool:
    if not isinstance(node, exp.Anonymous):
        return isinstance(node, exp.Cast) and node.to.is_type("int", "smallint", "tinyint")
    if node.name.lower() in ("date_part", "datepart"):
        return any(part.is_string and "epoch" not in part.name.lower() for part in node.expressions[:1])
    return node.name.lower() in _NARROW_OR_UNSIGNED


def _group_keys(select: Any) -> Iterator[Any]:
    outputs = {str(place): output for place, output in enumerate(select.expressions, 1)}
    outputs |= {output.alias.lower(): output for output in select.expressions}
    group = select.args.get("group")
    for key in group.walk(prune=_is_operation) if group else ():
        yield key
        if isinstance(key, exp.Literal | exp.Column) and key.name.lower() in outputs:
            yield outputs[key.name.lower()].unalias()


def _is_operation(node: Any) -> bool:
    return type(node) in _SYMBOLS


def _may_be_integer(node: Any, not_integers: Collection[str]) -> bool:
    return not any(
        isinstance(part, exp.Interval | exp.Null)
        or (isinstance(part, exp.Literal) and not part.name.isdigit())
        or (isinstance(part, exp.Cast) and not part.to.is_type(*exp.DataType.INTEGER_TYPES))
        or (isinstance(part, exp.Column) and part.name.lower() in not_integers)
        for part in node.walk(prune=lambda part: not (_is_operation(part) or isinstance(part, exp.Neg)))
    )


def _check_formula(root: Any, inner: Collection[int]) -> None:
    """`a * b + c` becomes `check(a, '+*@xx', b, c) * b + c`. The largest operand, `@`, is not repeated.

    One check to a formula, since the time to plan nested checks grows exponentially.
    """

    def is_operand(node: Any) -> bool:
        return node is not root and id(node) not in inner

    nodes = list(root.dfs(prune=is_operand))
    operands = list(filter(is_operand, nodes))
    largest = max(operands, key=lambda operand: len(_outline(operand)))
    formula = "".join("@" if n is largest else "x" if is_operand(n) else _SYMBOLS[type(n)] for n in nodes)
    if formula.strip("/x@"):
        others = (_repeated(operand) for operand in operands if operand is not largest)
        _wrap(largest, "mapgate_operand", exp.Literal.string(formula), *others)


def _check_sum(call: Any, not_integers: Collection[str]) -> None:
    """Beside a second sum, with the same FILTER and OVER, in a type that can't wrap round."""
    whole = _with_clauses(call)
    second = _repeated(whole)
    value = second.find(exp.Anonymous, bfs=False).expressions[0]
    value = value.this if isinstance(value, exp.Order) else value
    if distinct := isinstance(value, exp.Distinct):
        value = value.expressions[0]
    if _may_be_integer(value, not_integers):
        # Sedona refuses two sums that differ only in a cast, hence a factor that no user would write.
        # Floats are quicker than decimals, but DISTINCT would merge long integers.
        wide = exp.paren(value) if distinct else exp.cast(value, "double")
        value.replace(wide * (exp.cast("1 - 2", "decimal(1, 0)") if distinct else exp.paren("1 - 2")))
        _wrap(whole, "mapgate_total", second)


def _with_clauses(call: Any) -> Any:
    while isinstance(call.parent, exp.Filter | exp.Window) and call.arg_key == "this":
        call = call.parent
    return call


def _outline(node: Any) -> tuple[tuple[type, str], ...]:
    """The same for `t.a` and `(A)`, so that an expression still matches its twin in GROUP BY."""
    parts = (part for part in node.dfs() if not isinstance(part, exp.Identifier | exp.Paren))
    return tuple((type(part), part.name.lower()) for part in parts)


def _repeated(node: Any) -> Any:
    if len(_outline(node)) > _MAX_REPEATED_NODES:
        raise ToolError("too_large", "The query nests arithmetic too deeply. Split it into steps with WITH.")
    return node.copy()


def _wrap(node: Any, name: str, *more: Any) -> None:
    node.replace(exp.Anonymous(this=name)).set("expressions", [node, *more])
