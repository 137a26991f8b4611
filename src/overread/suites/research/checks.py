"""Reading a step's code for a check of its prediction, which leaves no trace in files if it is made in memory.

Nothing is run. The *prediction* is the value that the code saves, or that the batch goes on to save. Names are followed
through assignments and the code's own functions, whatever their order. A function that nothing uses does not count.
"""

import ast
import re
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain

from overread.core.texts import data_of
from overread.imaging.volume import NPY_LOCK

_WORDS = data_of(__package__, "rubrics.toml")["code"]
_HERE_DOCUMENT = re.compile(r"<<-?[ \t]*(['\"]?)(\w+)\1[^\n]*\n(?P<code>.*?)\n[ \t]*\2\b", re.S)
_ARGUMENT = re.compile(r"""\bpython[\d.]*(?: +-\w)* +-c +(?:'(?P<single>[^']*)'|"(?P<double>(?:[^"\\]|\\.)*)")""", re.S)
_SHELL_READ = re.compile(r"\bhead +-c *(?P<size>\d+)\b|\b(?:cat|zcat|jq|head|tail|grep)\b")
_LARGEST_PEEK = 16  # bytes
_MOST_NODES = 50_000

_Variable = tuple[str, str]
"""The function in which a name is local, or "", and the name. A function's result has the name ""."""
_Scoped = tuple[str, ast.AST]


def python_in(shell: str) -> list[str]:
    """The programs that a shell script gives to Python in its own text. What it only writes to a file is left out."""
    found = []
    for match in _HERE_DOCUMENT.finditer(shell):
        line = shell[shell.rfind("\n", 0, match.start()) + 1 : match.start()]
        if re.search(r"\bpython[\d.]*\b[^;&|]*$", line):
            found.append(textwrap.dedent(match["code"]))
    for match in _ARGUMENT.finditer(shell):
        found.append(match["single"] or re.sub(r'\\(["$`\\])', r"\1", match["double"] or ""))
    return found


def _called(node: ast.AST) -> str:
    """The last name of what a call calls, or "" for any other node."""
    function = node.func if isinstance(node, ast.Call) else None
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def _is_peek(call: ast.AST) -> bool:
    size = getattr(call.args[0], "value", None) if isinstance(call, ast.Call) and call.args else None
    return _called(call) == "read" and isinstance(size, int) and 0 <= size <= _LARGEST_PEEK


def _is_test(node: ast.AST) -> bool:
    """An assertion, or a condition under which the code stops or says something."""
    if isinstance(node, ast.If):
        reactions = (getattr(statement, "value", statement) for statement in (*node.body, *node.orelse))
        return any(isinstance(each, ast.Raise) or _called(each) in _WORDS["reactions"] for each in reactions if each)
    return isinstance(node, ast.Assert) or _called(node).startswith("assert_")


class StepCode:
    """The Python that one step ran, and its shell commands. `arrays` says whether the outputs are arrays or text."""

    def __init__(self, programs: Sequence[str], shell: str = "", *, arrays: bool) -> None:
        self._shell = shell
        self._savers = _WORDS["save_arrays" if arrays else "save_text"]
        modules = []
        for program in programs:
            # The parser is not safe across threads, and warns of the agent's escape sequences.
            with NPY_LOCK, warnings.catch_warnings(), suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                warnings.simplefilter("ignore", SyntaxWarning)
                warnings.filterwarnings("ignore", "invalid .*escape")
                modules.append(ast.parse(program))
        nodes = (node for module in modules for node in ast.walk(module))
        self._functions = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
        # Inside `def save`, `nib.save(...)` is a library's function that has the same name.
        self._namesakes = {
            node
            for name, function in self._functions.items()
            for node in ast.walk(function)
            if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == name
        }
        self._locals: dict[str, set[str]] = {"": set()}
        self._nodes: list[_Scoped] = []
        with suppress(RecursionError):
            for module in modules:
                self._visit("", module)

    def _visit(self, scope: str, node: ast.AST) -> None:
        """List the nodes in about the order in which they run. A function's come where it is first used."""
        if isinstance(node, ast.FunctionDef) or len(self._nodes) > _MOST_NODES:
            return
        for child in ast.iter_child_nodes(node):
            self._visit(scope, child)
        self._nodes.append((scope, node))
        name = getattr(node, "id", None) or getattr(node, "attr", None)
        if name in self._functions and name not in self._locals:
            function = self._functions[name]
            bound = (each for each in ast.walk(function) if isinstance(getattr(each, "ctx", None), ast.Store))
            self._locals[name] = {getattr(each, "id", "") for each in bound} | set(_parameters(function))
            for statement in function.body:
                self._visit(name, statement)

    def _own_call(self, node: ast.AST) -> str:
        """The name of the code's own function that `node` calls, or ""."""
        return _called(node) if _called(node) in self._functions and node not in self._namesakes else ""

    def _variable(self, scope: str, node: ast.AST) -> _Variable | None:
        """The name that `node` is, or the result of the code's own function that it calls."""
        if isinstance(node, ast.Name):
            return (scope if node.id in self._locals[scope] else ""), node.id
        return (name, "") if (name := self._own_call(node)) else None

    @cached_property
    def _values(self) -> dict[_Variable | None, list[_Scoped]]:
        """The expressions that each variable gets."""
        values: dict[_Variable | None, list[_Scoped]] = defaultdict(list)
        for scope, node in self._nodes:
            pairs: list[tuple[ast.AST, ast.AST | None]] = []
            if isinstance(node, ast.Assign):
                pairs = [(target, node.value) for target in node.targets]
            elif isinstance(node, ast.AnnAssign | ast.NamedExpr):
                pairs = [(node.target, node.value)]
            elif isinstance(node, ast.For | ast.comprehension):
                pairs = [(node.target, node.iter)]
            elif isinstance(node, ast.Return) and node.value:
                values[scope, ""].append((scope, node.value))
            elif isinstance(node, ast.Call) and (name := self._own_call(node)):
                for parameter, value in _arguments(node, self._functions[name]):
                    values[name, parameter].append((scope, value))
            for target, assigned in pairs:
                for each in getattr(target, "elts", [target]):
                    field = getattr(getattr(each, "slice", None), "value", None)
                    holder = (
                        each.value if isinstance(each, ast.Subscript) and field in _WORDS["answer_fields"] else each
                    )
                    if assigned and isinstance(holder, ast.Name):
                        values[self._variable(scope, holder)].append((scope, assigned))
        return values

    def _saved(self, node: ast.AST) -> list[ast.AST]:
        """The expression that `node` writes to a file, if it is such a call."""
        if not isinstance(node, ast.Call) or (place := self._savers.get(_called(node))) is None:
            return []
        owner = getattr(node.func, "value", None)
        if self._own_call(node) or getattr(owner, "attr", "") in ("stdout", "stderr"):
            return []
        # NumPy takes the path first, and nibabel the image.
        if _called(node) == "save" and getattr(owner, "id", "") in ("np", "numpy"):
            place = 1
        return ([owner] if owner else []) if place < 0 else list(node.args[place : place + 1])

    @cached_property
    def _prediction(self) -> list[_Scoped]:
        """The saved values, and what they were before they were converted and packed for saving."""
        pending = [(scope, value) for scope, node in self._nodes for value in self._saved(node)]
        found: dict[_Scoped, None] = {}
        while pending:
            scope, node = scoped = pending.pop()
            if scoped not in found and scope in self._locals:
                found[scoped] = None
                variable = self._variable(scope, node)
                pending += self._values.get(variable, []) if variable else [(scope, each) for each in _packed(node)]
        return list(found)

    @cached_property
    def makers(self) -> set[str]:
        """The functions and formulas whose results are saved."""
        return {self._maker(node) for _, node in self._prediction if not _packed(node)} - {""}

    def _maker(self, node: ast.AST) -> str:
        """What tells a computation from others: its text, or the name of the code's own function. Loading is none."""
        if _called(node) in (*_WORDS["loaders"], "dict") or not isinstance(node, ast.Call | ast.BinOp | ast.Compare):
            return ""
        return self._own_call(node) or _text(node)

    @cached_property
    def _reads_after_saving(self) -> list[ast.AST]:
        first = next((n for n, (_, node) in enumerate(self._nodes) if self._saved(node)), None)
        later = self._nodes[first:] if first is not None else []
        return [node for _, node in later if _called(node) in _WORDS["loaders"]]

    @cached_property
    def only_peeks(self) -> bool:
        """Whether the code reads a few bytes, and nothing more, once it has saved whatever it saves."""
        saves = any(self._saved(node) for _, node in self._nodes)
        reads = self._reads_after_saving if saves else [n for _, n in self._nodes if _called(n) in _WORDS["loaders"]]
        sizes = (match["size"] for match in _SHELL_READ.finditer(self._shell))
        peeks = [*map(_is_peek, reads), *(bool(size) and int(size[:9]) <= _LARGEST_PEEK for size in sizes)]
        return bool(peeks) and all(peeks)

    def check(self, *, saved_a_prediction: bool, makers: Iterable[str], or_prints: bool = True) -> str:
        """The line that tests the prediction or else prints it, or "". `makers` are those of the batch."""
        known = set(makers)
        seeds = [(scope, node) for scope, node in self._nodes if known and self._maker(node) in known]
        seeds += self._prediction if saved_a_prediction else []
        holding = {node for _, node in seeds if not isinstance(node, ast.Constant)}
        names = {variable for scoped in seeds if (variable := self._variable(*scoped))}

        def uses(scope: str, node: ast.AST) -> bool:
            return any(each in holding or self._variable(scope, each) in names for each in ast.walk(node))

        def spread() -> None:
            while new := {
                variable
                for variable, values in self._values.items()
                if variable and variable not in names and any(uses(*value) for value in values)
            }:
                names.update(new)

        spread()
        if any(uses(scope, value) for scope, node in self._nodes for value in self._saved(node)):
            holding |= {node for node in self._reads_after_saving if not _is_peek(node)}
            spread()
        tests = [(scope, getattr(node, "test", node)) for scope, node in self._nodes if _is_test(node)]
        shown = [(scope, node) for scope, node in self._nodes if or_prints and _called(node) in _WORDS["printers"]]
        return next((_text(node)[:100] for scope, node in (*tests, *shown) if uses(scope, node)), "")


def _parameters(function: ast.FunctionDef) -> list[str]:
    given = function.args
    return [each.arg for each in (*given.posonlyargs, *given.args, *given.kwonlyargs) if each.arg != "self"]


def _arguments(call: ast.Call, function: ast.FunctionDef) -> list[tuple[str, ast.AST]]:
    """Each parameter with what `call` gives it. A starred argument fills the places that the others leave."""
    named = {each.arg or "*": each.value for each in call.keywords}
    places = [name for name in _parameters(function) if name not in named]
    spare = max(1, len(places) - len(call.args) + 1)
    spread = ([each.value] * spare if isinstance(each, ast.Starred) else [each] for each in call.args)
    return [*zip(places, chain.from_iterable(spread), strict=False), *named.items()]


def _packed(node: ast.AST) -> list[ast.AST]:
    """What `node` merely converts or wraps. Of a record, only the fields that hold the answer are given."""
    fields: Iterator[tuple[object, ast.AST]] | None = None
    if isinstance(node, ast.Dict):
        fields = ((key and getattr(key, "value", ""), value) for key, value in zip(node.keys, node.values, strict=True))
    elif isinstance(node, ast.Call) and _called(node) == "dict":
        fields = ((each.arg, each.value) for each in node.keywords)
    if fields is not None:
        return [value for key, value in fields if key is None or key in _WORDS["answer_fields"]]
    if isinstance(node, ast.Call) and _called(node) in _WORDS["wrappers"]:
        return list(node.args[:1])
    if isinstance(node, ast.Call) and _called(node) in _WORDS["conversions"] and isinstance(node.func, ast.Attribute):
        return [node.func.value]
    if isinstance(node, ast.JoinedStr):
        return [each.value for each in node.values if isinstance(each, ast.FormattedValue)]
    if isinstance(node, ast.BinOp) and any(map(_is_record_or_text, (node.left, node.right))):
        return [node.left, node.right]
    return list(node.elts) if isinstance(node, ast.Tuple) else []


def _is_record_or_text(node: ast.AST) -> bool:
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return is_text or isinstance(node, ast.Dict) or _called(node) == "dict"


def _text(node: ast.AST) -> str:
    with suppress(RecursionError, ValueError):
        return ast.unparse(node)
    return ""
