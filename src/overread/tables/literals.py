"""Lists and objects that a cell or a model writes in Python's notation."""

import ast
import warnings

from overread.tables import limits


def python_literal(text: str) -> object:
    """The value that `text` spells, or None. This reads literals only, and runs nothing."""
    if len(text) > limits.MAX_LITERAL_CHARACTERS:
        return None
    try:
        # Python would warn about the backslashes of a Windows path as if they were in a program.
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
        # A hexadecimal number can have more digits than Python agrees to print.
        repr(value)
    except (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
        return None
    return value
