"""The calculator tool. It walks a syntax tree and compiles nothing, and its size limits bound its time."""

import ast
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

from overread.core.scene import ToolError

_MAX_CHARACTERS = 1000
_MAX_DEPTH = 100
_MAX_BITS = 4096
_MAX_COUNT = 1000

_Number = int | float

_MATH = """acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees dist erf erfc exp exp2 expm1
fabs factorial floor fmod fsum gamma gcd hypot isclose isqrt lcm lgamma log log10 log1p log2 perm pow prod radians
remainder sin sinh sqrt tan tanh trunc"""
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _MATH.split()},
    "abs": abs,
    "max": max,
    "min": min,
    "round": round,
    "sum": sum,
}
_TAKE_LISTS = {"dist", "fsum", "max", "min", "prod", "sum"}
_CONSTANTS = {"e": math.e, "pi": math.pi, "tau": math.tau}
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_TOO_LARGE = "A number in this calculation is too large."


def calculate(expression: str) -> str:
    if len(expression) > _MAX_CHARACTERS:
        raise ToolError(f"The expression is longer than {_MAX_CHARACTERS} characters.")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(expression.strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ToolError("This is not one expression in Python syntax, such as (12 + 3) * 0.5.") from error
    try:
        return str(_number(tree.body, _MAX_DEPTH))
    except OverflowError as error:
        raise ToolError(_TOO_LARGE) from error
    except ZeroDivisionError as error:
        raise ToolError("The expression divides by zero.") from error
    except (ValueError, TypeError) as error:
        # Python's own wording changes between versions, and a replay compares the text.
        raise ToolError("A function got arguments for which it is not defined.") from error


def _number(node: ast.expr, depth: int) -> _Number:
    if not depth:
        raise ToolError("The expression is nested too deeply.")
    value = _value(node, depth - 1)
    if not isinstance(value, int | float):
        raise ToolError("Only real numbers can be calculated with.")
    if value.bit_length() > _MAX_BITS if isinstance(value, int) else not math.isfinite(value):
        raise ToolError(_TOO_LARGE)
    return value


def _value(node: ast.expr, depth: int) -> object:
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_number(operand, depth))
        case ast.BinOp(op=ast.BitXor()):
            raise ToolError("Write a power as **, not ^.")
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            a, b = _number(left, depth), _number(right, depth)
            whole_power = isinstance(op, ast.Pow) and isinstance(a, int) and isinstance(b, int)
            if whole_power and (int(a).bit_length() - 1) * max(b, 0) > _MAX_BITS:
                raise ToolError(_TOO_LARGE)
            return _OPERATORS[type(op)](a, b)
        case ast.Compare(left, ops, others) if all(type(op) in _OPERATORS for op in ops):
            values = [_number(side, depth) for side in (left, *others)]
            return all(_OPERATORS[type(op)](a, b) for op, a, b in zip(ops, values, values[1:], strict=False))
        case ast.Call(function, arguments, []) if _name(function) in _FUNCTIONS:
            return _call(_name(function), arguments, depth)
        case _ if _name(node) in _CONSTANTS:
            return _CONSTANTS[_name(node)]
    raise ToolError("Use only numbers, arithmetic, comparisons, math's functions, and abs, max, min, round and sum.")


def _name(node: ast.expr) -> str:
    match node:
        case ast.Name(name) | ast.Attribute(ast.Name("math"), name):
            return name
    return ""


def _call(name: str, nodes: list[ast.expr], depth: int) -> object:
    arguments: list[Any] = [
        [_number(entry, depth) for entry in node.elts]
        if name in _TAKE_LISTS and isinstance(node, ast.List | ast.Tuple)
        else _number(node, depth)
        for node in nodes
    ]
    # These take time in proportion to an argument's value, not its length.
    counts = arguments if name in ("comb", "factorial", "perm") else arguments[1:] if name == "round" else []
    if any(abs(count) > _MAX_COUNT for count in counts):
        raise ToolError(_TOO_LARGE)
    return _FUNCTIONS[name](*arguments)
