"""Rewrites PostGIS's spellings in a user's query into Sedona's. A query that has none is left as it is."""

import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any, ClassVar

import sqlglot
from sqlglot import exp
from sqlglot.dialects.postgres import Postgres

from mapgate_protocol.errors import ToolError
from mapgate_worker.engines.embedded.helper.integers import check_arithmetic

COPY_MARK = re.compile(r"^mapgate_copy\d+_")
"""Begins the name of an output column whose own name an earlier column has."""

_MAX_REPEATED_NODES = 2000
_NO_SECONDS = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d")
_NOT_A_LIMIT = ("percent", "with_ties")
_SPELLINGS = {
    ("st_makepoint", 2): "st_point(:a, :b)",
    ("st_makepoint", 3): "st_pointz(:a, :b, :c)",
    ("st_collect", 1): "st_collect_agg(:a)",
    ("st_union", 1): "st_unaryunion(st_collect_agg(:a))",
    ("st_extent", 1): "st_envelope_agg(:a)",
    ("st_multi", 1): "mapgate_multi(:a)",
    ("st_expand", 2): "mapgate_expand(:a, :b)",
    ("st_geomfromgeojson", 1): "mapgate_from_geojson(:a)",
    ("st_asewkt", 1): "CASE st_srid(:a) WHEN 0 THEN '' ELSE 'SRID=' || st_srid(:a) || ';' END || st_astext(:a)",
    ("geometrytype", 1): "upper(replace(st_geometrytype(:a), 'ST_', ''))",
    ("st_distancesphere", 2): "mapgate_distance(mapgate_geography(:a), mapgate_geography(:b))",
    ("st_distancespheroid", 2): "mapgate_distance(mapgate_geography(:a), mapgate_geography(:b))",
    ("st_geogfromtext", 1): "mapgate_geography(:a)",
    # Sedona's own miss some cases or hang. ST_Intersects keeps its spatial join.
    **{
        (f"st_{name.replace('_', '')}", 2): f"st_intersects(:a, :b) AND mapgate_relate(:a, :b, '{name}') = 1"
        for name in ("contains", "within", "covers", "covered_by", "touches")
    },
}
# Sedona measures geography on a sphere, up to 0.56 % off. Its ST_DWithin stays as the filter of a spatial join.
_ON_THE_ELLIPSOID = {
    ("st_distance", 2): "mapgate_distance(:a, :b)",
    ("st_dwithin", 3): "st_dwithin(:a, :b, :c * 1.006) AND mapgate_distance(:a, :b) <= :c",
    ("st_area", 1): "mapgate_area(:a)",
    ("st_length", 1): "mapgate_length(:a)",
    ("st_perimeter", 1): "mapgate_perimeter(:a)",
    ("st_buffer", 2): "mapgate_buffer(:a, :b)",
}


class _Verbatim(Postgres):
    """Leaves every function under the name that it was given."""

    class Parser(Postgres.Parser):  # type: ignore[misc,valid-type]
        FUNCTIONS: ClassVar[dict[str, Callable[..., Any]]] = {}


@lru_cache(16)
def translated(text: str, dotted_columns: frozenset[str], not_integers: frozenset[str], has_geography: bool) -> str:
    try:
        original = sqlglot.parse_one(text, _Verbatim)
    except sqlglot.errors.SqlglotError:
        raise ToolError("invalid_request", "The embedded engine can't parse this query. Check its syntax.") from None
    if not isinstance(original, exp.Query | exp.Values) or original.find(exp.Into, exp.DML, exp.DDL):
        raise ToolError("refused", "Files are read-only. Send one SELECT.")
    tree = original.copy()
    for select in tree.find_all(exp.Select):
        _name_outputs(select)
    spellings = _SPELLINGS | (_ON_THE_ELLIPSOID if has_geography or "geog" in text.lower() else {})
    for node in reversed(list(tree.walk())):
        if (better := _rewritten(node, spellings, dotted_columns)) is not None:
            node.replace(better)
    check_arithmetic(tree, not_integers)
    return text if tree == original else tree.sql(_Verbatim, normalize_functions=False)


def _name_outputs(select: exp.Select) -> None:
    """As PostgreSQL names them. Sedona would name a column by its whole expression, and refuses a name twice."""
    taken: set[str] = set()
    for number, output in enumerate(list(select.expressions)):
        if output.is_star:
            continue
        name = _output_name(output)
        if name in taken:
            output.replace(exp.alias_(output.unalias().copy(), f"mapgate_copy{number}_{name}", quoted=True))
        elif not isinstance(output, exp.Alias | exp.Column):
            output.replace(exp.alias_(output.copy(), name, quoted=True))
        taken.add(name)


def _output_name(node: Any) -> str:
    while isinstance(node, exp.Cast | exp.Paren | exp.Window | exp.Filter | exp.WithinGroup):
        node = node.this
    if isinstance(node, exp.Alias | exp.Column):
        name = node.args["alias"] if isinstance(node, exp.Alias) else node.this
        return str(name.name if name.args.get("quoted") else name.name.lower())
    if isinstance(node, exp.Func) and not isinstance(node, exp.Binary):
        return (node.name if isinstance(node, exp.Anonymous) else node.sql_name()).lower()
    return "?column?"


def _rewritten(node: Any, spellings: dict[tuple[str, int], str], dotted_columns: Collection[str]) -> Any:
    match node:
        case exp.Anonymous(name=name, expressions=args):
            if name.lower() == "st_geomfromewkt" and len(args) == 1 and args[0].is_string:
                return _geometry_literal(args[0])
            if name.lower() == "substr":
                return _call("substr", *args)
            if template := spellings.get((name.lower(), len(args))):
                return _filled(template, *args)
        case exp.Cast() if node.to.is_type("geography"):
            return _filled("mapgate_geography(:a)", node.this)
        case exp.Cast() if node.to.is_type("geometry"):
            return _geometry_literal(node.this) if node.this.is_string else _filled("st_togeometry(:a)", node.this)
        case exp.Cast() if node.to.is_type(*exp.DataType.INTEGER_TYPES) and not node.this.is_string:
            # Sedona would cut the fraction off.
            return type(node)(this=_filled("mapgate_rounded(:a)", node.this), to=node.to.copy())
        case exp.Cast() if node.to.is_type("timestamp", "timestamptz") and _NO_SECONDS.fullmatch(node.this.name):
            return exp.Cast(this=exp.Literal.string(f"{node.this.name}:00"), to=node.to.copy())
        case exp.ArrayOverlaps() if not node.find(exp.Array):
            return _filled("st_intersects(st_envelope(:a), st_envelope(:b))", node.this, node.expression)
        case exp.Distance():
            return _filled(spellings.get(("st_distance", 2), "st_distance(:a, :b)"), node.this, node.expression)
        case exp.NullSafeEQ() | exp.NullSafeNEQ():
            # Sedona would take all that follows for the right operand.
            return exp.paren(node)
        case exp.Dot(this=exp.Paren(), expression=exp.Identifier() as field):
            return _call("get_field", node.this, exp.Literal.string(field.name))
        case exp.Fetch() if not any(getattr(node.args.get("limit_options"), "args", {}).get(k) for k in _NOT_A_LIMIT):
            return exp.Limit(expression=node.args.get("count") or exp.Literal.number(1))
        case exp.Substring():
            return _call("substr", node.this, node.args.get("start") or exp.Literal.number(1), node.args.get("length"))
        case exp.StrPosition():
            return _call("strpos", node.this, node.args["substr"])
        case exp.Extract():
            return _call("date_part", exp.Literal.string(node.name.lower()), node.expression)
        case exp.Exists():
            # Sedona miscounts a bare spatial semi join.
            return _filled("(:a) IS TRUE", node)
        case exp.Column() if node.table:
            parts = [part.name for part in node.parts]
            for start in (0, 1):
                if (name := ".".join(parts[start:])) in dotted_columns and len(parts) - start > 1:
                    return exp.column(exp.to_identifier(name, quoted=True), node.parts[0].name if start else None)
    return None


def _call(name: str, *args: Any) -> Any:
    """The quotes keep Sedona from taking the name for SQL's special syntax, which it parses but can't run."""
    return exp.Anonymous(this=exp.to_identifier(name, quoted=True), expressions=[a.copy() for a in args if a])


def _geometry_literal(literal: Any) -> Any:
    if tagged := re.match(r"(?is)SRID=(\d+);(.*)", literal.name):
        return _filled("st_geomfromtext(:a, :b)", exp.Literal.string(tagged[2]), exp.Literal.number(tagged[1]))
    return _filled("st_geomfromtext(:a)", literal)


def _filled(template: str, *args: Any) -> Any:
    values = {
        name: exp.paren(arg) if isinstance(arg, exp.Binary) else arg for name, arg in zip("abc", args, strict=False)
    }
    if any(template.count(f":{name}") > 1 and len(list(v.walk())) > _MAX_REPEATED_NODES for name, v in values.items()):
        raise ToolError("too_large", "The query nests spatial functions too deeply. Split it into steps with WITH.")
    tree = sqlglot.parse_one(template, _Verbatim)
    for hole in list(tree.find_all(exp.Placeholder)):
        hole.replace(values[hole.name].copy())
    return tree if isinstance(tree, exp.Anonymous) else exp.paren(tree, copy=False)
